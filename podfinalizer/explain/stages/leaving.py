"""The first stage: pods that should have vanished."""

from collections.abc import Mapping

from msgspec.structs import replace

from podfinalizer.core.policy import abandoned_at
from podfinalizer.core.timers import blocks_end_by
from podfinalizer.core.verdicts import Hold, Verdict, decide
from podfinalizer.core.waits.wait import LONGEST_BLOCK
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, trouble, trouble_once_long
from podfinalizer.explain.status import JobStatus, earliest, latest, stopped_at
from podfinalizer.explain.wording import Advice, Commands, listed, pod_names
from podfinalizer.objects.pods import Pod

_SWEEP_COST = "this frees every pod that is marked `to release`. Any cost is listed under the pod."


# unreleased


def _find_unreleased(status: JobStatus) -> Finding[list[Verdict]] | None:
    due = [found for found in status.verdicts if found.releases or found.hold is Hold.DISABLED]
    if not due or status.job.group is None:
        return None
    # When each rule's own condition came true, where that is later than the pod's stop.
    matched_at = {
        "workload-finished": status.progress.since("Finished"),
        "workload-deleted": status.progress.deleted_at,
        "replaced": latest(pod.created_at for pod in status.live),
        "abandoned": abandoned_at(status.job.group, status.policy),
    }
    due_since = {verdict.pod.uid: _due_since(verdict, status, matched_at) for verdict in due}
    overdue = [verdict for verdict in due if status.was_long_ago(due_since[verdict.pod.uid])]
    return trouble_once_long(status, overdue, min(due_since.values()))


def _due_since(
    verdict: Verdict, status: JobStatus, matched_at: Mapping[str, float | None]
) -> float:
    """Return since when a pod that a rule releases has waited for nobody."""
    pod = verdict.pod
    moments = [pod.created_at, pod.deleted_at if pod.deleting else stopped_at(pod)]
    if verdict.rule:
        moments.append(matched_at.get(verdict.rule.name))
    # A reclaimed pod's wait begins when its group loses its quota.
    if verdict.waits and status.own_workload and status.own_workload.reclaimed:
        moments.append(status.progress.since("QuotaReserved", is_true=False))
    return blocks_end_by(verdict.waits, latest(moments) or 0.0)


def _advise_unreleased(overdue: list[Verdict], status: JobStatus, commands: Commands) -> Advice:
    names = pod_names(verdict.pod for verdict in overdue)
    why = f"A rule frees {names}, but no podfinalizer has acted."
    if not any(verdict.releases for verdict in overdue):
        return Advice(why, "switch that rule on.")
    flags = [f"--disable-rule={rule}" for rule in sorted(status.policy.disabled)]
    if status.policy.abandoned_after is not None:
        seconds = f"{status.policy.abandoned_after:.3f}".removesuffix(".000")
        flags.append(f"--abandoned-after={seconds}s")
    cure = "install podfinalizer, or if it runs, ask `podfinalizer check`. For one sweep now:"
    return Advice(why, cure, commands.podfinalizer("--once", *flags), _SWEEP_COST)


UNRELEASED = Diagnosis(
    "unreleased", _find_unreleased, _advise_unreleased, symptom=False, of_gated_pods=True
)


# silent-node


def _stopping_pods(status: JobStatus, node_is_down: bool) -> list[Pod]:
    """Return the deleted pods that their kubelets have not finished with."""
    down = {node.name for node in status.job.nodes if node.ready != "True"}
    stopping = []
    for pod in status.pods:
        is_unfinished = not pod.gone or (pod.in_grace_period and pod.started)
        if pod.deleting and pod.node and is_unfinished and (pod.node in down) == node_is_down:
            stopping.append(pod)
    return stopping


def _find_silent_node(status: JobStatus) -> Finding[list[Pod]] | None:
    pods = _stopping_pods(status, node_is_down=True)
    if not pods:
        return None
    return trouble(pods, earliest([status.now, *(pod.deleted_at for pod in pods)]))


def _advise_silent_node(pods: list[Pod], status: JobStatus, commands: Commands) -> Advice:
    node_names = {pod.node for pod in pods}
    nodes = [node for node in status.job.nodes if node.name in node_names]
    existing = [node.name for node in nodes if node.ready]
    state = f"{listed(node.name for node in nodes)} is {'not Ready' if existing else 'missing'}"
    if ended := [pod.name for pod in pods if pod.terminated]:
        return Advice(
            f"{listed(ended)} terminated, but {state}, so no kubelet confirms the deletion.",
            "force-delete:",
            commands.kubectl("delete", "pod", *ended, "--force", "--wait=false"),
            "none for the work, which has ended. The node may keep the pod's volumes mounted.",
        )

    why = f"{pod_names(pods)} cannot stop: {state}."
    follows = f"within about a minute {pods[0].name} is marked Failed, and {_then(status, pods)}"
    if not existing:
        return Advice(
            why,
            f"once a Node is deleted, {follows}. If that is overdue, see whether"
            " kube-controller-manager is running:",
            commands.within("kube-system").kubectl("describe", "lease", "kube-controller-manager"),
        )
    delete = Advice(
        why,
        f"bring the node back. Only if it is really shut down, delete it; {follows}:",
        commands.cluster_wide("delete", "node", *existing),
        "every pod on that node is failed, and if it still runs, its work may run twice.",
    )
    if all(node.ready != "False" for node in nodes):
        return delete
    return Advice(
        why,
        "its kubelet still reports, so fix what it names:",
        commands.cluster_wide("describe", "node", *existing),
        otherwise=replace(delete, why=""),
    )


def _then(status: JobStatus, lost: list[Pod]) -> str:
    """Say what becomes of the first lost pod, once the pod garbage collector has failed them."""
    if status.job.group:
        uids = {pod.uid for pod in lost}
        pods = tuple(
            replace(pod, phase="Failed") if pod.uid in uids else pod for pod in status.pods
        )
        for verdict in decide(replace(status.job.group, pods=pods), status.policy, status.now):
            if verdict.pod.uid == lost[0].uid:
                return f"is {'released' if verdict.releases else 'held'} as {verdict.reason}"
    return "vanishes"


SILENT_NODE = Diagnosis(
    "silent-node", _find_silent_node, _advise_silent_node, symptom=False, answers=Hold.STOPPING
)


# will-not-stop


def _find_will_not_stop(status: JobStatus) -> Finding[list[Pod]] | None:
    pods = _stopping_pods(status, node_is_down=False)
    since = earliest(pod.deleted_at for pod in pods)
    if since is None:
        return None
    if not status.has_come(since + LONGEST_BLOCK):
        return Finding(Severity.PASSING, [])
    overdue = [pod for pod in pods if (pod.deleted_at or 0) + LONGEST_BLOCK <= status.now]
    return trouble(overdue, since)


def _advise_will_not_stop(pods: list[Pod], status: JobStatus, commands: Commands) -> Advice:
    nodes = sorted({pod.node for pod in pods})
    are_known = set(nodes) <= {node.name for node in status.job.nodes}
    state = "The Node is Ready" if are_known else "Whether the Node is up is not known"
    return Advice(
        f"Long past the grace period, the kubelet of {listed(nodes)} has not finished with"
        f" {pod_names(pods)}. {state}.",
        "see what keeps it, such as a volume that does not unmount or a process that does not die:",
        commands.kubectl("describe", "pod", pods[0].name),
        otherwise=Advice("", "see the Node:", commands.cluster_wide("describe", "node", *nodes)),
    )


WILL_NOT_STOP = Diagnosis(
    "will-not-stop",
    _find_will_not_stop,
    _advise_will_not_stop,
    symptom=False,
    answers=Hold.STOPPING,
)


# other-finalizer


def _find_other_finalizer(status: JobStatus) -> Finding[list[Pod]] | None:
    pods = [pod for pod in status.pods if pod.other_finalizers and not pod.live]
    if not pods:
        return None
    since = earliest(pod.deleted_at for pod in pods)
    return trouble(pods, since) if status.is_long(since) else Finding(Severity.NOTE, pods)


def _advise_other_finalizer(pods: list[Pod], status: JobStatus, commands: Commands) -> Advice:
    finalizers = listed(sorted(name for pod in pods for name in pod.other_finalizers))
    why = f"{pod_names(pods)} will also be kept by another finalizer: {finalizers}."
    return Advice(why, "the controller that owns that finalizer must remove it.")


OTHER_FINALIZER = Diagnosis(
    "other-finalizer",
    _find_other_finalizer,
    _advise_other_finalizer,
    symptom=False,
    of_gated_pods=True,
)
