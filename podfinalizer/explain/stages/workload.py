"""The third stage, first part: whether the job has a Workload, and the Workload has a job."""

from collections.abc import Sequence

from podfinalizer.core.group import Group
from podfinalizer.core.roles import roles_of
from podfinalizer.core.verdicts import Hold
from podfinalizer.explain.cures import ask_kueue, delete_pods, remove_the_finalizer
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, trouble, trouble_once_long
from podfinalizer.explain.job import JobKind
from podfinalizer.explain.status import JobStatus, earliest, latest
from podfinalizer.explain.wording import (
    WORKLOADS,
    Advice,
    Commands,
    is_or_are,
    listed,
    owner_of,
    pod_names,
    quoted,
)
from podfinalizer.objects.workloads import Workload

_MOST_ROLES = 8  # in a Workload of the oldest Kueue that is supported


# workload-unknown


def _find_workload_unknown(status: JobStatus) -> Finding[Group] | None:
    group = status.job.group
    if group is None or status.workload_known:
        return None
    if any(verdict.hold is Hold.WORKLOAD_UNKNOWN for verdict in status.verdicts):
        return trouble(group)
    if not status.live or status.runs_whole:
        return None
    return trouble_once_long(status, group, latest(pod.created_at for pod in status.live))


def _advise_workload_unknown(group: Group, status: JobStatus, commands: Commands) -> Advice:
    if group.may_be_counted_elsewhere:
        return Advice(
            "A pod names one group in its annotation pod-group-name, and another in its label."
            " The label's group has a Workload. Kueue goes by the label before 0.18, and is not"
            " known to be that new.",
            "give new pods one group name. `podfinalizer release` frees the old ones.",
        )
    if group.looked_up:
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
    "foreign-workload", _find_foreign_workload, _advise_foreign_workload, symptom=False
)


# no-pods


def _find_no_pods(status: JobStatus) -> Finding[Workload] | None:
    workload = status.own_workload
    if status.pods or workload is None or workload.finished:
        return None
    if status.job.other_kind:
        is_idle = status.admitted and not workload.remote and not status.job.may_have_pods
        return trouble_once_long(status, workload, status.admitted_at) if is_idle else None
    if not workload.usage and (workload.has_other_owners or workload.copied or workload.deleting):
        return None  # such as that of a StatefulSet with no replicas, which reserves nothing
    since = latest([status.admitted_at, status.progress.created_at])
    return trouble_once_long(status, workload, since)


def _advise_no_pods(workload: Workload, status: JobStatus, commands: Commands) -> Advice:
    if not status.job.other_kind:
        state = "reserves quota" if workload.usage else "waits for quota"
        why = f"Workload {workload.name} {state} and has no pods."
        return _delete_workloads([workload], commands, why)
    where = "the dump" if commands.from_files else "its namespace"
    return Advice(
        f"It is admitted and reserves quota, but {where} has no pod that could be its own.",
        "its status and Events say why it makes no pods:",
        commands.kubectl("describe", owner_of(workload)),
        otherwise=Advice(
            "",
            "to free the quota meanwhile, deactivate its Workload:",
            commands.patch([WORKLOADS, workload.name], {"spec": {"active": False}}),
            "Kueue suspends it, and it stays out of the queue until spec.active is true again.",
        ),
    )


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
    of_any_kind=True,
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
    in_the_cache=False,
    has_pods=False,
)


# not-queued


def _find_not_queued(status: JobStatus) -> Finding[str] | None:
    """The evidence is the message of Kueue's last Event on a pod. It may be empty."""
    if not status.workload_known or not status.gated or status.own_workload or status.name_is_taken:
        return None
    messages = (event.message for event in status.job.pod_events if "kueue" in event.reporter)
    message = next(messages, "")
    before = Severity.YOUNG if message or status.disagreement else Severity.PASSING
    since = latest(pod.created_at for pod in status.gated)
    return trouble_once_long(status, message, since, before)


def _advise_not_queued(message: str, status: JobStatus, commands: Commands) -> Advice:
    gated = status.gated
    why = f"{pod_names(gated)} {is_or_are(gated)} gated, and Kueue has made no Workload."
    said = quoted("Kueue's Event", message)
    describe = commands.kubectl("describe", "pod", gated[0].name)
    if status.prebuilt:
        why += " The pods name a prebuilt Workload, which is missing."
        cure = "see to whatever should make it. The pod shows its name:"
        return Advice(why + said, cure, describe)
    if status.disagreement:
        setting, values = status.disagreement
        why += f" The pods disagree on their {setting}: {listed(sorted(values))}."
        return Advice(why, "create the odd ones again, with the same value as the others.")
    roles = len(roles_of(status.live, None))
    if roles > _MOST_ROLES:
        why += f" The pods are of {roles} kinds, and a Workload takes 18, or 8 to 10 before"
        why += " Kueue 0.19."
        cure = "create them again with fewer differences in resources, selectors and tolerations."
        return Advice(why + said, cure)
    if running := [pod for pod in status.live if pod.phase == "Running"]:
        return Advice(
            f"{why} It makes none while a pod of the group runs, and {pod_names(running)}"
            f" {is_or_are(running)} running, with no quota.",
            "delete the pods that run:",
            delete_pods(commands, running),
            "they stop, logs and all, and new pods must take their places. One that exits 0"
            " is counted into the new Workload.",
        )
    if name := gated[0].traits.priority_class:
        return Advice(
            f"{why} The pod names the WorkloadPriorityClass {name}, which may not exist.{said}",
            "create that class if this does not find it, or name another in new pods:",
            commands.cluster_wide("get", "workloadpriorityclasses.kueue.x-k8s.io", name),
            otherwise=ask_kueue(commands, "", "if it exists, read Kueue's log:"),
        )
    return Advice(
        why + (said or " Kueue is down, has stalled, or refuses the pods."),
        "fix what Kueue's Events on the pod name:",
        describe,
        otherwise=ask_kueue(commands, "", "if there are none, read Kueue's log:"),
    )


NOT_QUEUED = Diagnosis("not-queued", _find_not_queued, _advise_not_queued, symptom=True)
