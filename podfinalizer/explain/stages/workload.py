"""The third stage, first part: whether the job has a Workload, and the Workload has a job."""

from collections.abc import Sequence

from podfinalizer.core.group import Group
from podfinalizer.core.verdicts import Hold
from podfinalizer.explain.cures import remove_the_finalizer
from podfinalizer.explain.diagnosis import Diagnosis, Finding, trouble, trouble_once_long
from podfinalizer.explain.job import JobKind
from podfinalizer.explain.status import JobStatus, earliest, latest
from podfinalizer.explain.wording import (
    WORKLOADS,
    Advice,
    Commands,
    listed,
    owner_of,
)
from podfinalizer.objects.workloads import Workload

# workload-unknown


def _find_workload_unknown(status: JobStatus) -> Finding[Group | None] | None:
    group = status.job.group
    if status.workload_known:
        return None
    if group is None:
        owner = status.job.owner_object
        return (
            trouble_once_long(status, None, owner.created_at) if owner and owner.suspended else None
        )
    if any(verdict.hold is Hold.WORKLOAD_UNKNOWN for verdict in status.verdicts):
        return trouble(group)
    if not status.live or status.runs_whole:
        return None
    return trouble_once_long(status, group, latest(pod.created_at for pod in status.live))


def _advise_workload_unknown(group: Group | None, status: JobStatus, commands: Commands) -> Advice:
    if group and group.may_be_counted_elsewhere:
        return Advice(
            "A pod names one group in its annotation pod-group-name, and another in its label."
            " The label's group has a Workload. Kueue goes by the label before 0.18, and is not"
            " known to be that new.",
            "give new pods one group name. `podfinalizer release` frees the old ones.",
        )
    if group and group.looked_up:
        return Advice(
            "Its Workload holds a field that cannot be read, so no pod can be judged.",
            "fix that Workload:",
            commands.kubectl("get", WORKLOADS, group.key.group, "-o", "yaml"),
        )
    if commands.from_files:
        return Advice(
            "The dump has no Workload of this namespace, so they may have been left out.",
            "pass --no-workloads if there are none, or save a dump that has them:",
            commands.kubectl("get", f"pods,{WORKLOADS}", "-o", "yaml"),
        )
    return Advice(
        "Workloads cannot be read, so no pod can be judged.",
        "get access to them; this says what is missing:",
        commands.podfinalizer("check"),
    )


WORKLOAD_UNKNOWN = Diagnosis(
    "workload-unknown", _find_workload_unknown, _advise_workload_unknown, symptom=False
)


# foreign-workload


def _find_foreign_workload(status: JobStatus) -> Finding[str] | None:
    is_foreign = status.workload_known and status.name_is_taken and not status.own_workload
    if not is_foreign or not status.live:
        return None
    return trouble(status.job.group_name, earliest(pod.created_at for pod in status.live))


def _advise_foreign_workload(name: str, status: JobStatus, commands: Commands) -> Advice:
    return Advice(
        f"Another job's Workload is named {name}, so Kueue cannot make this group's.",
        "create the pods again under another pod-group-name, or wait until that job has gone.",
        cost="none for the other job, whose Workload must be left alone.",
    )


FOREIGN_WORKLOAD = Diagnosis(
    "foreign-workload",
    _find_foreign_workload,
    _advise_foreign_workload,
    symptom=False,
    of_gated_pods=True,
)


# no-pods


def _find_no_pods(status: JobStatus) -> Finding[Workload] | None:
    workload = status.own_workload
    if status.pods or workload is None or workload.finished:
        return None
    if status.job.is_suspendable:
        has_none = _is_still_suspended(status) or not status.job.may_have_other_pods
        is_idle = status.admitted and has_none and not workload.remote
        return trouble_once_long(status, workload, status.admitted_at) if is_idle else None
    if not workload.usage and (workload.has_other_owners or workload.copied or workload.deleting):
        return None  # such as that of a StatefulSet with no replicas, which reserves nothing
    since = latest([status.admitted_at, status.progress.created_at])
    return trouble_once_long(status, workload, since)


def _is_still_suspended(status: JobStatus) -> bool:
    return status.job.owner_object is not None and status.job.owner_object.suspended


def _advise_no_pods(workload: Workload, status: JobStatus, commands: Commands) -> Advice:
    if not status.job.is_suspendable and not _would_be_made_again(workload, status):
        state = "reserves quota" if workload.usage else "waits for quota"
        why = f"Workload {workload.name} {state} and has no pods."
        return _delete_workloads([workload], commands, why)
    where = "the dump" if commands.from_files else "its namespace"
    why = f"It is admitted and reserves quota, but {where} has no pod that could be its own."
    if _is_still_suspended(status):
        why = f"It is admitted and reserves quota, but {owner_of(workload)} is still suspended."
    return Advice(
        why,
        "its status and Events say why it makes no pods:",
        commands.kubectl("describe", owner_of(workload)),
        otherwise=Advice(
            "",
            "to free the quota meanwhile, deactivate its Workload:",
            commands.patch([WORKLOADS, workload.name], {"spec": {"active": False}}),
            "Kueue suspends it, and it stays out of the queue until spec.active is true again.",
        ),
    )


def _would_be_made_again(workload: Workload, status: JobStatus) -> bool:
    """Return True for a LeaderWorkerSet's Workload, which it is no use to delete."""
    kind, _, _ = workload.made_for.partition("/")
    was_listed = status.backlog.snapshot.has_every("leaderworkersets", workload.namespace)
    may_exist = status.job.owner_object is not None or not was_listed
    return kind == "LeaderWorkerSet" and may_exist and not workload.deleting


def _delete_workloads(workloads: Sequence[Workload], commands: Commands, why: str) -> Advice:
    cost = "none: no pod is left to use the quota."
    if commands.from_files:
        cost = "none, if the dump has every pod of the namespace. A pod that it lacks is stopped."
    remove = remove_the_finalizer(commands, workloads)
    if all(workload.deleting for workload in workloads):
        return Advice(why, "remove Kueue's finalizer, which is all that keeps them:", remove, cost)
    names = sorted(workload.name for workload in workloads)
    return Advice(
        why,
        "delete them:",
        commands.kubectl("delete", WORKLOADS, *names, "--wait=false"),
        cost,
        Advice("", "if they stay after that, remove Kueue's finalizer from them:", remove),
    )


NO_PODS = Diagnosis(
    "no-pods",
    _find_no_pods,
    _advise_no_pods,
    symptom=True,
    cured_by_the_manager=True,
)


# vanished-pods


def _find_vanished_pods(status: JobStatus) -> Finding[Sequence[Workload]] | None:
    if status.job.kind is not JobKind.LEAKED_WORKLOADS:
        return None
    with_quota = (found for found in status.workloads if found.usage and not found.finished)
    since = earliest(workload.admitted_at for workload in with_quota)
    return trouble(status.workloads, since) if status.is_long(since) else None


def _advise_vanished_pods(
    leaked: Sequence[Workload], status: JobStatus, commands: Commands
) -> Advice:
    names = listed(sorted(workload.name for workload in leaked))
    why = f"These Workloads reserve quota for pods that have vanished: {names}."
    return _delete_workloads(leaked, commands, why)


VANISHED_PODS = Diagnosis(
    "vanished-pods",
    _find_vanished_pods,
    _advise_vanished_pods,
    symptom=False,
    of_gated_pods=True,
    in_the_cache=False,
    has_pods=False,
)
