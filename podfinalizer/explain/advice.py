"""Says in plain sentences why a pod has its verdict, and what would free the pod."""

from collections.abc import Sequence
from functools import cached_property

from podfinalizer.core import manual
from podfinalizer.core.costs import Cost
from podfinalizer.core.last_owner import last_owner
from podfinalizer.core.state import GroupState
from podfinalizer.core.timers import first_look
from podfinalizer.core.verdicts import Hold, Verdict
from podfinalizer.explain.costs import describe_costs
from podfinalizer.explain.cures import end_the_group
from podfinalizer.explain.report import Report
from podfinalizer.explain.stages import DIAGNOSES
from podfinalizer.explain.wording import Advice, Commands
from podfinalizer.objects.pods import Pod
from podfinalizer.text import counted


class Adviser:
    """Advises on the pods of one pod group, or on one single pod."""

    def __init__(self, report: Report, commands: Commands) -> None:
        self._status = report.status
        self._troubles = report.troubles
        self._commands = commands.within(report.job.namespace)

    def on(self, verdict: Verdict, names: Sequence[str]) -> Advice:
        """Advise on a pod. The command is for `names`, which are the pods in the same state."""
        return self._commands.permitted(self._on(verdict, names))

    def _on(self, verdict: Verdict, names: Sequence[str]) -> Advice:
        pod = verdict.pod
        causes = [name for name in self._troubles if DIAGNOSES[name].answers is verdict.hold]
        see_above = f"see {causes[0]} above." if causes else ""
        match verdict.hold:
            case None:
                return self._due(verdict)
            case Hold.LIVE if pod.gated and not pod.started:
                return Advice("It waits for Kueue to let it start.")
            case Hold.LIVE:
                return Advice("It is neither deleted nor terminated, so the finalizer belongs.")
            case Hold.WORKLOAD_UNKNOWN:
                return Advice("No rule acts without its Workload.", "see workload-unknown above.")
            case Hold.DISABLED:
                rule = verdict.rule.name if verdict.rule else ""
                why = f"Only the rule {rule} would release it, and that is off."
                cure = f"run without --disable-rule {rule}, or release it:"
                return self._release(pod, names, why, cure)
            case Hold.STOPPING:
                why = f"It is still shutting down on node {pod.node}."
                return Advice(why, see_above or "wait for its kubelet.")
            case Hold.AWAITING_REPLACEMENT | Hold.COUNTED if self._status.lacks_serving:
                why = "Kueue takes it for a batch pod, in a group that will never finish."
                return Advice(why, "see not-serving above.")
            case Hold.COUNTED if see_above:
                return Advice("Kueue has given back its quota.", see_above)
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
                return self._counted(pod, names) if pod.group else self._counted_single(names)

    def _due(self, verdict: Verdict) -> Advice:
        why = verdict.rule.why if verdict.rule else ""
        timer = first_look(verdict.waits, self._status.now)
        if timer.wait:
            awaits = f"for {timer.block.awaits}" if timer.block else "a few seconds"
            why += f" First it waits {awaits} (the wait `{timer.wait.name}`). {timer.wait.why}"
        if not verdict.last_owner:
            return Advice(why)
        cost = f"unless a new pod is adopted first, {describe_costs([Cost.WORKLOAD])}"
        return Advice(why, cost=cost)

    def _last_owner(self, pod: Pod, names: Sequence[str]) -> Advice:
        why = "It is the Workload's last owner: without it the Workload would be garbage collected."
        if self._status.workload and not self._status.workload.active:
            why += " The Workload is deactivated, and that would be lost."
            return self._release(pod, names, why, "see deactivated above, or release it:")
        cure = "a new pod in the group, once Kueue has adopted it. If none will come, release it:"
        return self._release(pod, names, why, cure)

    def _awaiting_replacement(self, pod: Pod, names: Sequence[str]) -> Advice:
        status = self._status
        role = status.roles[pod.traits.role]
        can_be_replaced = bool(role.name) and role.size is not None
        if can_be_replaced:
            filled = f"{status.filled[role.name]} of {counted(role.places, 'pod')}"
            why = f"Kueue keeps its place for a replacement: its role has {filled}."
        elif role.name:
            why = "The Workload has no count for its role, so no pod can replace it."
        else:
            why = "It has no role, so no pod can replace it."
        why += self._state_of_the_workload() + self._how_it_ends_by_itself
        cure = "a new pod like it." if can_be_replaced else ""
        otherwise = self._ending if status.workload and self._troubles else None
        if not pod.deleting:
            return Advice(why, cure or "delete it, and then release it.", otherwise=otherwise)
        if can_be_replaced:
            cure += " If that needs this pod's name, annotate the pod or its Namespace"
            cure += " podfinalizer/same-name=true."
        if self._all_gone:
            cure += " If the group was given up, set podfinalizer/abandoned-after there."
        return self._release(pod, names, why, f"{cure} To free it now:".strip(), otherwise)

    def _counted(self, pod: Pod, names: Sequence[str]) -> Advice:
        size = counted(self._status.size, "pod")
        why = f"Its success still counts: {self._succeeded} of {size} succeeded."
        why += self._state_of_the_workload()
        cure = "none is needed: it goes when the group has finished."
        if not pod.deleting:
            return Advice(why, cure)
        if self._all_gone:
            cure = "new pods that finish the group. If it was given up, set"
            cure += " podfinalizer/abandoned-after on the pod or its Namespace."
        return self._release(pod, names, why, f"{cure} Only if it must go now, as for a drain:")

    def _counted_single(self, names: Sequence[str]) -> Advice:
        workloads = self._status.workloads
        if any(workload.finished for workload in workloads):
            why = "It has terminated and its Workload has finished, but Kueue has not let go of it."
        elif workloads:
            why = "It has terminated, and Kueue has yet to finish its Workload."
        else:
            why = "It has terminated, and is left to Kueue until it is deleted."
        return self._delete(names, why)

    def _delete(self, names: Sequence[str], why: str) -> Advice:
        command = self._commands.kubectl("delete", "pod", *names, "--wait=false")
        return Advice(why, "delete it:", command, "its logs and its status go with it.")

    def _release(
        self, pod: Pod, names: Sequence[str], why: str, cure: str, otherwise: Advice | None = None
    ) -> Advice:
        if len(names) > 1:
            chosen = set(names)
            uids = {member.uid for member in self._status.pods if member.name in chosen}
            costs_the_workload = last_owner(self._state.group, uids) is not None
        else:
            costs_the_workload = pod is self._sole_owner
        cost = describe_costs(manual.costs(self._state, pod, costs_the_workload))
        return Advice(why, cure, self._commands.podfinalizer("release", *names), cost, otherwise)

    def _state_of_the_workload(self) -> str:
        workload = self._status.workload
        if workload and not workload.active:
            return " The Workload is deactivated, so nothing starts until it is active again."
        if workload and workload.evicted:
            return " The group was evicted, and waits for quota."
        return ""

    # What follows is the same for every pod, and a group can have thousands.

    @cached_property
    def _state(self) -> GroupState:
        group = self._status.job.group
        assert group  # only a group's pods have verdicts
        return GroupState(group, self._status.policy, self._status.now)

    @cached_property
    def _ending(self) -> Advice:
        return end_the_group(self._status, self._commands)

    @cached_property
    def _all_gone(self) -> bool:
        return all(pod.gone for pod in self._status.pods)

    @cached_property
    def _succeeded(self) -> int:
        return sum(pod.succeeded for pod in self._status.pods)

    @cached_property
    def _how_it_ends_by_itself(self) -> str:
        pods = self._status.pods
        if all(pod.traits.retriable for pod in pods) or any(pod.traits.serving for pod in pods):
            return ""
        left = counted(sum(not pod.terminated for pod in pods), "pod")
        return f" The group is not retriable: Kueue ends it once all have terminated, {left} to go."

    @cached_property
    def _sole_owner(self) -> Pod | None:
        """The pod, if any, whose release alone would cost the Workload."""
        group = self._state.group
        last = last_owner(group, {pod.uid for pod in group.pods if pod.has_finalizer})
        return last_owner(group, {last.uid}) if last else None
