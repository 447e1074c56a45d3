"""The cures that several diagnoses share."""

import shlex
from collections.abc import Iterable, Sequence

from podfinalizer.explain.job import JobKind
from podfinalizer.explain.status import JobStatus
from podfinalizer.explain.wording import WORKLOADS, Advice, Commands
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import IN_USE, Workload
from podfinalizer.text import counted

NO_SURGE = {
    "spec": {
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    }
}
NEEDS_THE_CONTROLLER = (
    "This needs podfinalizer to be running, which `podfinalizer check` tells. Without it, Kueue"
    " up to 0.19.2 lets an old pod that exits 0 keep its place, and the rollout can leave no"
    " replica serving."
)
HOLD_THE_LAUNCHER = (
    "Let no new pod be made until the old ones have vanished: Kueue would count one that exits 0"
    " into the next Workload, and can then stall on the group or never fill that place."
)


def workload_of(status: JobStatus) -> tuple[str, str]:
    """Return kubectl's words for the job's own Workload. No cure may touch a foreign Workload."""
    assert status.own_workload
    return WORKLOADS, status.own_workload.name


def describe_the_workload(status: JobStatus, commands: Commands) -> str:
    return commands.kubectl("describe", *workload_of(status)) if status.job.is_submitted else ""


def delete_pods(commands: Commands, pods: Iterable[Pod]) -> str:
    return commands.kubectl("delete", "pod", *(pod.name for pod in pods), "--wait=false")


def end_the_group(status: JobStatus, commands: Commands, cure: str = "end the group:") -> Advice:
    lost = []
    if status.live:
        lost.append(counted(len(status.live), "live pod"))
    if finished := sum(pod.terminated for pod in status.pods):
        lost.append(f"{counted(finished, 'finished pod')}, logs and all")
    deletion = f", Kueue deletes its {' and its '.join(lost)}" if lost else ""
    cost = f"the group ends{deletion}, and its quota and its place in the queue are lost."
    may_linger = (pod for pod in status.pods if pod.node and (pod.live or pod.in_grace_period))
    if status.job.kind is JobKind.POD_GROUP and not all(pod.failed for pod in may_linger):
        cost += f" {HOLD_THE_LAUNCHER}"
    return Advice("", cure, commands.kubectl("delete", *workload_of(status), "--wait=false"), cost)


def ask_kueue(commands: Commands, why: str, cure: str) -> Advice:
    """Advise reading Kueue's log, and only then restarting Kueue.

    Kueue can wait for good on a pod that has vanished, and its search for the flavors of several
    roles can go round in a circle. Both states are only in its memory.
    """
    namespace, name = commands.kueue_deployment
    at_kueue = commands.within(namespace)
    log = at_kueue.kubectl("logs", f"deployment/{name}", "--tail=20000")
    restart = Advice(
        "",
        "if it names no such cause, restart Kueue:",
        at_kueue.kubectl("rollout", "restart", f"deployment/{name}"),
        "admissions pause for some seconds. Running pods are not touched.",
    )
    command = f"{log} | grep -F -- {shlex.quote(commands.namespace)} | tail"
    return Advice(why, cure, command, otherwise=restart)


def remove_the_finalizer(commands: Commands, workloads: Sequence[Workload]) -> str:
    """Return a command that removes Kueue's finalizer from Workloads, and no other finalizer."""
    entry = f"/metadata/finalizers/{workloads[0].progress.in_use_index or 0}"
    steps = [{"op": "test", "path": entry, "value": IN_USE}, {"op": "remove", "path": entry}]
    names = sorted(workload.name for workload in workloads)
    return commands.patch([WORKLOADS, *names], steps, "json")
