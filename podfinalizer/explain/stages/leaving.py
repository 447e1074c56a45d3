"""Pods that should have vanished."""

from msgspec.structs import replace

from podfinalizer.core.policy import abandoned_at
from podfinalizer.core.timers import blocks_end_by
from podfinalizer.core.verdicts import Hold, Verdict, decide
from podfinalizer.core.waits.wait import LONGEST_BLOCK
from podfinalizer.explain.census import Census, earliest, latest, stopped_at
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, once_long, trouble_if
from podfinalizer.explain.wording import Advice, Commands, listed
from podfinalizer.objects.pods import Pod

_SWEEP_COSTS = "this frees every pod that is marked `to release`. Any cost is listed under the pod."


def _due(census: Census) -> list[tuple[Verdict, float]]:
    """Each pod that a rule frees, and since when it has waited for nobody."""
    due = [v for v in census.verdicts if v.releases or v.hold is Hold.DISABLED]
    if not due:
        return []
    progress = census.progress
    causes = {
        "workload-finished": progress.since("Finished"),
        "workload-deleted": progress.deleted_at,
        "replaced": latest(pod.created_at for pod in census.live),
        "abandoned": abandoned_at(census.group, census.policy),
    }

    def since(verdict: Verdict) -> float:
        pod, cause = verdict.pod, causes.get(verdict.rule.name if verdict.rule else "")
        stopped = pod.deleted_at if pod.deleting else stopped_at(pod)
        # A reclaimed pod's wait begins when its group loses its quota.
        reclaimed = verdict.waits and census.own_workload and census.own_workload.reclaimed
        lost_quota = progress.since("QuotaReserved", is_true=False) if reclaimed else None
        began = latest([stopped, cause, lost_quota, pod.created_at]) or 0.0
        return blocks_end_by(verdict.waits, began)

    return [(verdict, since(verdict)) for verdict in due]


def _is_unreleased(census: Census) -> Finding | None:
    due = _due(census)
    return once_long(census, min(since for _, since in due)) if due else None


def _unreleased(census: Census, commands: Commands) -> Advice:
    overdue = [verdict for verdict, since in _due(census) if census.is_long(since)]
    why = (
        f"A rule frees {listed(each.pod.name for each in overdue)}, but no podfinalizer has acted."
    )
    if not any(verdict.releases for verdict in overdue):
        return Advice(why, "switch that rule on.")
    cure = "install podfinalizer, or if it runs, ask `podfinalizer check`. For one sweep now:"
    flags = [f"--disable-rule={rule}" for rule in sorted(census.policy.disabled)]
    if (after := census.policy.abandoned_after) is not None:
        flags.append(f"--abandoned-after={after:.3f}s".replace(".000", ""))
    sweep = commands.podfinalizer("--once", *flags)
    return Advice(why, cure, sweep, _SWEEP_COSTS)


def _stopping(census: Census, node_is_down: bool) -> list[Pod]:
    """The deleted pods that their kubelets have not finished with."""
    down = {node.name for node in census.group.nodes if node.ready != "True"}
    deleted = (pod for pod in census.pods if pod.deleting and pod.node)
    unfinished = (pod for pod in deleted if not pod.gone or (pod.in_grace_period and pod.started))
    return [pod for pod in unfinished if (pod.node in down) == node_is_down]


def _is_on_a_silent_node(census: Census) -> Finding | None:
    pods = _stopping(census, node_is_down=True) if census.group.nodes else []
    return trouble_if(pods, earliest([census.now, *(pod.deleted_at for pod in pods)]))


def _silent_node(census: Census, commands: Commands) -> Advice:
    pods = _stopping(census, node_is_down=True)
    theirs = {pod.node for pod in pods}
    nodes = [node for node in census.group.nodes if node.name in theirs]
    present = [node.name for node in nodes if node.ready]
    state = "not Ready" if present else "missing"
    why = f"{listed(p.name for p in pods)} cannot stop: {listed(n.name for n in nodes)} is {state}."
    if ended := [pod.name for pod in pods if pod.terminated]:
        why = f"{listed(ended)} terminated, but {listed(n.name for n in nodes)} is {state}, so no"
        force = commands.kubectl("delete", "pod", *ended, "--force", "--wait=false")
        cost = "none for the work, which has ended. The node may keep the pod's volumes mounted."
        return Advice(f"{why} kubelet confirms the deletion.", "force-delete:", force, cost)
    follows = f"within about a minute {pods[0].name} is marked Failed, and {_then(census, pods)}"
    if not present:
        cure = f"once a Node is deleted, {follows}. If that is overdue, see whether"
        cure += " kube-controller-manager is running:"
        lease = ("describe", "lease", "kube-controller-manager")
        return Advice(why, cure, commands.spell("kubectl", *lease, namespace="kube-system"))
    delete = Advice(
        why,
        f"bring the node back. Only if it is really shut down, delete it; {follows}:",
        commands.spell("kubectl", "delete", "node", *present),
        "every pod on that node is failed, and if it still runs, its work may run twice.",
    )
    if all(node.ready != "False" for node in nodes):
        return delete
    look = commands.spell("kubectl", "describe", "node", *present)
    cure = "its kubelet still reports, so mend what it names:"
    return Advice(why, cure, look, otherwise=replace(delete, why=""))


def _then(census: Census, lost: list[Pod]) -> str:
    """What follows once the pod garbage collector has failed them."""
    uids = {pod.uid for pod in lost}
    pods = tuple(replace(pod, phase="Failed") if pod.uid in uids else pod for pod in census.pods)
    for verdict in decide(replace(census.group, pods=pods), census.policy, census.now):
        if verdict.pod.uid == lost[0].uid:
            return f"is {'released' if verdict.releases else 'held'} as {verdict.reason}"
    return "vanishes"


def _does_not_stop(census: Census) -> Finding | None:
    since = earliest(pod.deleted_at for pod in _stopping(census, node_is_down=False))
    if since is None:
        return None
    return trouble_if(census.has_come(since + LONGEST_BLOCK), since) or Finding(Severity.PASSING)


def _will_not_stop(census: Census, commands: Commands) -> Advice:
    pods = _stopping(census, node_is_down=False)
    pods = [pod for pod in pods if census.has_come((pod.deleted_at or 0) + LONGEST_BLOCK)]
    nodes = sorted({pod.node for pod in pods})
    known = set(nodes) <= {node.name for node in census.group.nodes}
    state = "The Node is Ready" if known else "Whether the Node is up is not known"
    return Advice(
        f"Long past the grace period, the kubelet of {listed(nodes)} has not finished with"
        f" {listed(pod.name for pod in pods)}. {state}.",
        "see what keeps it, such as a volume that does not unmount or a process that does not die:",
        commands.kubectl("describe", "pod", pods[0].name),
        otherwise=Advice(
            "", "see the Node:", commands.spell("kubectl", "describe", "node", *nodes)
        ),
    )


def _kept(census: Census) -> list[Pod]:
    return [pod for pod in census.pods if pod.other_finalizers and not pod.live]


def _has_another_finalizer(census: Census) -> Finding | None:
    if not (pods := _kept(census)):
        return None
    since = earliest(pod.deleted_at for pod in pods)
    return trouble_if(census.is_long(since), since) or Finding(Severity.NOTE)


def _other_finalizer(census: Census, commands: Commands) -> Advice:
    pods = _kept(census)
    names = listed(sorted(name for pod in pods for name in pod.other_finalizers))
    why = f"{listed(pod.name for pod in pods)} will also be kept by another finalizer: {names}."
    return Advice(why, "the controller that owns that finalizer must lift it.")


DIAGNOSES = (
    Diagnosis("unreleased", _is_unreleased, _unreleased, symptom=False),
    Diagnosis(
        "silent-node", _is_on_a_silent_node, _silent_node, symptom=False, answers=Hold.STOPPING
    ),
    Diagnosis(
        "will-not-stop", _does_not_stop, _will_not_stop, symptom=False, answers=Hold.STOPPING
    ),
    Diagnosis("other-finalizer", _has_another_finalizer, _other_finalizer, symptom=False),
)
