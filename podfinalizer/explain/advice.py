"""Says in plain sentences why a pod has its verdict, and what would free it."""

import shlex
from collections import Counter

from msgspec import Struct

from podfinalizer.core.manual import Cost
from podfinalizer.core.model import Pod
from podfinalizer.core.report import Report, stuck_for
from podfinalizer.core.rules import HeadStart, Hold, Rule, Verdict
from podfinalizer.explain import costs
from podfinalizer.text import counted

_SILENT_AFTER = 300.0  # past the grace period; a healthy kubelet needs seconds


class Advice(Struct, frozen=True):
    why: str
    cure: str = ""
    command: str = ""
    cost: str = ""


class Context(Struct, frozen=True):
    """Where the objects came from."""

    kubectl_flags: tuple[str, ...] = ()  # so that a command reaches the cluster that was explained
    from_files: bool = False


_RELEASE = {
    Rule.EVICTED: "It was evicted and has terminated, and a serving group counts no successes.",
    Rule.STATEFULSET: "It is a StatefulSet's pod, and its replacement needs its name.",
    Rule.SINGLE_POD: "It is deleted and in no group; Kueue cleans up its Workload.",
    Rule.WORKLOAD_FINISHED: "Its Workload has finished, so the counting is over.",
    Rule.WORKLOAD_DELETED: "It is being deleted, and so is its Workload.",
    Rule.NO_WORKLOAD: "Its group has no Workload, so nothing counts it.",
    Rule.SERVING_GONE: "It will never run again, and a serving group counts no successes.",
    Rule.CANCELLED: "The whole group was deleted before it ran.",
    Rule.ABANDONED: "The whole group has been gone for longer than `abandoned-after`.",
    Rule.NAMESPACE_DELETED: "Its Namespace is being deleted, so no replacement can come.",
    Rule.SAME_NAME: "It is gone, and `same-name` says that its replacement needs its name.",
    Rule.DRAINED: "A drain evicted it and waits for it to vanish, and Kueue counts no failures.",
}
_WAIT = {
    None: "",
    HeadStart.KUBELET: " Its kubelet gets a head start to finish with it.",
    HeadStart.ADOPTION: " As the Workload's last owner, it first gives Kueue a head start to adopt"
    " a replacement.",
    HeadStart.KUEUE: " Kueue gets a head start to release it.",
}


class Adviser:
    """Speaks of one group, with that group's own numbers."""

    def __init__(self, report: Report, context: Context) -> None:
        self._report = report
        self._context = context
        self._key = report.group.key
        self._pods = report.group.pods
        self._workload = report.group.workload
        self._sizes = dict(self._workload.roles) if self._workload else {}
        self._active = Counter(pod.role for pod in self._pods if not pod.inactive)
        self._succeeded = sum(pod.succeeded for pod in self._pods)
        self._unfinished = sum(not pod.terminated for pod in self._pods)
        self._live = sum(pod.live for pod in self._pods)
        self._retriable = all(pod.retriable for pod in self._pods)

    def on(self, verdict: Verdict) -> Advice:
        pod = verdict.pod
        match verdict.reason:
            case Rule.REPLACED:
                why = f"Another pod has taken its place: {self._filled(pod.role)}."
                return Advice(why + _WAIT[verdict.waits_for])
            case Rule() as rule:
                lost = costs.spelled([Cost.WORKLOAD] * verdict.last_owner)
                return Advice(_RELEASE[rule] + _WAIT[verdict.waits_for], cost=lost)
            case Hold.LIVE:
                return Advice("It is neither deleted nor terminated, so it is not stuck.")
            case Hold.WORKLOAD_UNKNOWN:
                return self._workload_unknown()
            case Hold.DISABLED:
                why = f"Only the rule {verdict.overruled} would release it, and that is off."
                return Advice(why, f"running without --disable-rule {verdict.overruled}.")
            case Hold.LAST_OWNER:
                return self._last_owner()
            case Hold.STOPPING:
                why = f"It is still shutting down on node {pod.node}."
                return Advice(why, "its kubelet; if the node is lost, by deleting the Node.")
            case Hold.AWAITING_REPLACEMENT:
                return self._awaiting_replacement(pod)
            case Hold.UNDELETED:
                why = "It has succeeded, and nothing will release it until it is deleted."
                return self._delete_pod(pod, why, "deleting it")
            case Hold.COUNTED:
                return self._counted(pod)

    def beyond_reach(self) -> list[Advice]:
        """What is wrong with this group that lifting Kueue's finalizer will not mend."""
        notes = []
        for pod in sorted(self._pods, key=lambda pod: pod.name):
            if pod.other_finalizers and not pod.live:
                names = ", ".join(pod.other_finalizers)
                why = f"Pod {pod.name} will also be kept by another finalizer: {names}."
                notes.append(Advice(why, "the controller that owns that finalizer."))
            if not pod.gone and (stuck_for(pod, self._report.now) or 0) > _SILENT_AFTER:
                notes.append(self._silent_node(pod))
        if not self._pods and self._report.booked:
            why = f"Workload {self._key.group} books quota and has no pods."
            notes.append(self._delete_workload(why, "new pods for the group"))
        return notes

    def _filled(self, role: str) -> str:
        return f"role {role} has {self._active[role]} of {counted(self._sizes[role] or 0, 'pod')}"

    def _workload_unknown(self) -> Advice:
        if self._report.group.looked_up:
            why = "Its Workload holds a field of the wrong type, so it cannot be judged."
            return Advice(why, "mending that Workload.")
        if self._context.from_files:
            return Advice(
                "The dump has no Workload at all, so they may have been left out.",
                "passing --no-workloads if there are none, or a dump that has them:",
                self._kubectl("get", "pods,workloads", "-o", "yaml"),
            )
        why = "Its Workload cannot be read, and no rule acts without it."
        return Advice(why, "access to the Workloads; `podfinalizer check` says what is missing.")

    def _last_owner(self) -> Advice:
        why = "It is the Workload's last owner: without it the Workload would be garbage collected"
        if self._workload and not self._workload.active:
            return Advice(
                f"{why}, which would undo its deactivation.",
                "an adopted replacement, deleting the Workload, or reactivating it:",
                self._kubectl(
                    "patch",
                    "workload",
                    self._key.group,
                    "--type=merge",
                    "-p",
                    '{"spec":{"active":true}}',
                ),
                "the group queues for quota again.",
            )
        why = f"{why}, and the group would lose its quota."
        return self._delete_workload(why, "Kueue adopting its replacement")

    def _awaiting_replacement(self, pod: Pod) -> Advice:
        if not self._retriable:
            left = counted(self._unfinished, "pod")
            why = f"Its group is not retriable, and has {left} yet to terminate."
            return self._delete_workload(
                why, "Kueue, which ends the group once all have terminated"
            )
        if not pod.role or pod.role not in self._sizes:
            role = f"Its role {pod.role} is not in the Workload" if pod.role else "It has no role"
            return self._delete_workload(f"{role}, so no pod can replace it.")
        if self._sizes[pod.role] is None:
            return self._delete_workload(f"The Workload's count for role {pod.role} is no number.")
        why = f"Kueue keeps its place for a replacement: {self._filled(pod.role)}."
        return self._delete_workload(why, f"a new pod in role {pod.role}")

    def _counted(self, pod: Pod) -> Advice:
        if not pod.group:
            why = "It has terminated, and Kueue has yet to finish its Workload."
            return self._delete_pod(pod, why, "Kueue, or by deleting it")
        wanted = sum(size or 0 for size in self._sizes.values())
        why = f"Its success still counts: {self._succeeded} of {counted(wanted, 'pod')} succeeded."
        return self._delete_workload(why, "the rest of the group finishing")

    def _silent_node(self, pod: Pod) -> Advice:
        return Advice(
            f"Pod {pod.name} is long past its grace period, and node {pod.node} is silent.",
            "the node coming back; or, only if it is really shut down, by deleting it:",
            shlex.join(["kubectl", "delete", "node", pod.node, *self._context.kubectl_flags]),
            "every pod on that node is failed, and if it still runs, its work may run twice.",
        )

    def _delete_pod(self, pod: Pod, why: str, cure: str) -> Advice:
        command = self._kubectl("delete", "pod", pod.name)
        return Advice(why, f"{cure}:", command, "its logs and its status go with it.")

    def _delete_workload(self, why: str, gentler: str = "") -> Advice:
        # Every caller has the group's own Workload: a foreign one makes other verdicts.
        stopped = f", Kueue deletes its {counted(self._live, 'live pod')}" if self._live else ""
        return Advice(
            why,
            f"{gentler}, or by ending the group:" if gentler else "ending the group:",
            self._kubectl("delete", "workload", self._key.group),
            f"the group ends{stopped}, and its quota and its place in the queue are lost.",
        )

    def _kubectl(self, *words: str) -> str:
        flags = ["-n", self._key.namespace, *self._context.kubectl_flags]
        return shlex.join(["kubectl", *words, *flags])
