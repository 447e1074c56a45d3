"""Says in plain sentences why a pod has its verdict, and what would free it."""

from collections.abc import Sequence
from functools import cached_property

from podfinalizer.core import manual
from podfinalizer.core.costs import Cost
from podfinalizer.core.last_owner import last_owner
from podfinalizer.core.state import GroupState
from podfinalizer.core.timers import first_look
from podfinalizer.core.verdicts import Hold, Verdict
from podfinalizer.explain import costs
from podfinalizer.explain.report import Report
from podfinalizer.explain.stages import DIAGNOSES
from podfinalizer.explain.wording import Advice, Commands, end_the_group
from podfinalizer.objects.pods import Pod
from podfinalizer.text import counted


class Adviser:
    def __init__(self, report: Report, commands: Commands) -> None:
        self.census, self.troubles = report.census, report.troubles
        self.commands = commands.within(report.group.key.namespace)

    def on(self, verdict: Verdict, names: Sequence[str]) -> Advice:
        """`names` are the pods of which the same is true, for the command."""
        pod = verdict.pod
        causes = (name for name in self.troubles if DIAGNOSES[name].answers is verdict.hold)
        see = next((f"see {name} above." for name in causes), "")
        match verdict.hold:
            case None:
                why = verdict.rule.why if verdict.rule else ""
                lost = costs.spelled([Cost.WORKLOAD] * verdict.last_owner)
                return Advice(
                    why + self._wait(verdict),
                    cost=lost and f"unless a new pod is adopted first, {lost}",
                )
            case Hold.LIVE if pod.gated and not pod.started:
                return Advice("It waits for Kueue to let it start.")
            case Hold.LIVE:
                return Advice("It is neither deleted nor terminated, so the finalizer belongs.")
            case Hold.WORKLOAD_UNKNOWN:
                return Advice("No rule acts without its Workload.", "see workload-unknown above.")
            case Hold.DISABLED:
                rule = verdict.rule and verdict.rule.name
                why = f"Only the rule {rule} would release it, and that is off."
                cure = f"run without --disable-rule {rule}, or release it:"
                return self._release(pod, names, why, cure)
            case Hold.STOPPING:
                why = f"It is still shutting down on node {pod.node}."
                return Advice(why, see or "wait for its kubelet.")
            case Hold.AWAITING_REPLACEMENT | Hold.COUNTED if self.census.lacks_serving:
                why = "Kueue takes it for a batch pod, in a group that will never finish."
                return Advice(why, "see not-serving above.")
            case Hold.COUNTED if see:
                return Advice("Kueue has given back its quota.", see)
            case Hold.REMOTE_COPY:
                why = "It is MultiKueue's copy, and keeps the manager from running its pod again."
                cure = "once the manager cluster has no pod of this name, release it:"
                return self._release(pod, names, why, cure)
            case Hold.LAST_OWNER:
                return self._last_owner(pod, names)
            case Hold.AWAITING_REPLACEMENT:
                return self._awaiting_replacement(pod, names)
            case Hold.UNDELETED:
                why = "It has succeeded, and nothing will release it until it is deleted."
                return self._delete(names, why)
            case Hold.COUNTED:
                return self._counted(pod, names) if pod.group else self._single(names)

    def _wait(self, verdict: Verdict) -> str:
        timer = first_look(verdict.waits, self.census.now)
        if timer.wait is None:
            return ""
        awaits = f"for {timer.block.awaits}" if timer.block else "a few seconds"
        return f" First it waits {awaits} (the wait `{timer.wait.name}`). {timer.wait.why}"

    @cached_property
    def _decision(self) -> GroupState:
        return GroupState(self.census.group, self.census.policy, self.census.now)

    @cached_property
    def _ending(self) -> Advice:
        return end_the_group(self.census, self.commands)

    @cached_property
    def _all_gone(self) -> bool:
        return all(pod.gone for pod in self.census.pods)

    @cached_property
    def _ends_by_itself(self) -> str:
        pods = self.census.pods
        if all(pod.traits.retriable for pod in pods) or any(pod.traits.serving for pod in pods):
            return ""
        left = counted(sum(not pod.terminated for pod in pods), "pod")
        return f" The group is not retriable: Kueue ends it once all have terminated, {left} to go."

    @cached_property
    def _succeeded(self) -> int:
        return sum(pod.succeeded for pod in self.census.pods)

    @cached_property
    def _sole_owner(self) -> Pod | None:
        """The pod, if any, whose release alone would cost the Workload."""
        group = self.census.group
        last = last_owner(group, {pod.uid for pod in group.pods if pod.has_finalizer})
        return last and last_owner(group, {last.uid})

    def _filled(self, role: str) -> str:
        size = counted(self.census.booked.get(role) or 0, "pod")
        return f"its role has {self.census.filled[role]} of {size}"

    def _state(self) -> str:
        workload = self.census.workload
        if workload and not workload.active:
            return " The Workload is deactivated, so nothing starts until it is active again."
        return (
            " The group was evicted, and waits for quota." if workload and workload.evicted else ""
        )

    def _last_owner(self, pod: Pod, names: Sequence[str]) -> Advice:
        why = "It is the Workload's last owner: without it the Workload would be garbage collected."
        if self.census.workload and not self.census.workload.active:
            why += " The Workload is deactivated, and that would be lost."
            return self._release(pod, names, why, "see deactivated above, or release it:")
        cure = "a new pod in the group, once Kueue has adopted it. If none will come, release it:"
        return self._release(pod, names, why, cure)

    def _awaiting_replacement(self, pod: Pod, names: Sequence[str]) -> Advice:
        census = self.census
        if replaceable := bool(pod.traits.role) and census.booked.get(pod.traits.role) is not None:
            why = f"Kueue keeps its place for a replacement: {self._filled(pod.traits.role)}."
        else:
            role = "The Workload has no count for its role" if pod.traits.role else "It has no role"
            why = f"{role}, so no pod can replace it."
        why += self._state() + self._ends_by_itself
        cure = "a new pod like it." if replaceable else ""
        dearer = self._ending if census.workload and self.troubles else None
        if not pod.deleting:
            return Advice(why, cure or "delete it, and then release it.", otherwise=dearer)
        if replaceable:
            cure += " If that needs this pod's name, annotate the pod or its Namespace"
            cure += " podfinalizer/same-name=true."
        if self._all_gone:
            cure += " If the group was given up, set podfinalizer/abandoned-after there."
        return self._release(pod, names, why, f"{cure} To free it now:".strip(), dearer)

    def _counted(self, pod: Pod, names: Sequence[str]) -> Advice:
        size = counted(self.census.size, "pod")
        why = f"Its success still counts: {self._succeeded} of {size} succeeded.{self._state()}"
        cure = "none is needed: it goes when the group has finished."
        if not pod.deleting:
            return Advice(why, cure)
        if self._all_gone:
            cure = "new pods that finish the group. If it was given up, set"
            cure += " podfinalizer/abandoned-after on the pod or its Namespace."
        return self._release(pod, names, why, f"{cure} Only if it must go now, as for a drain:")

    def _single(self, names: Sequence[str]) -> Advice:
        workloads = self.census.group.single_workloads
        if any(workload.finished for workload in workloads):
            why = "It has terminated and its Workload has finished, but Kueue has not let go of it."
        elif workloads:
            why = "It has terminated, and Kueue has yet to finish its Workload."
        else:
            why = "It has terminated, and is left to Kueue until it is deleted."
        return self._delete(names, why)

    def _delete(self, names: Sequence[str], why: str) -> Advice:
        command = self.commands.kubectl("delete", "pod", *names, "--wait=false")
        return Advice(why, "delete it:", command, "its logs and its status go with it.")

    def _release(
        self, pod: Pod, names: Sequence[str], why: str, cure: str, dearer: Advice | None = None
    ) -> Advice:
        group = self.census.group
        if len(names) > 1:
            wanted = set(names)
            last = last_owner(group, {each.uid for each in group.pods if each.name in wanted})
        else:
            last = pod if pod is self._sole_owner else None
        cost = costs.spelled(manual.costs(self._decision, pod, last is not None))
        command = self.commands.podfinalizer("release", *names)
        return Advice(why, cure, command, cost or "nothing that Kueue counts.", dearer)
