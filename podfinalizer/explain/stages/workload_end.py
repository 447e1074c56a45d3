"""The third stage, third part: a Workload that is finished, deleted or deactivated."""

from collections.abc import Sequence

from msgspec.structs import replace

from podfinalizer.core.policy import has_same_name
from podfinalizer.explain import owners
from podfinalizer.explain.cures import end_the_group, remove_the_finalizer, workload_of
from podfinalizer.explain.diagnosis import Diagnosis, Finding, trouble, trouble_once_long, waiting
from podfinalizer.explain.job import JobKind
from podfinalizer.explain.status import JobStatus, earliest, latest
from podfinalizer.explain.wording import Advice, Commands, listed, pod_names, quoted
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.workloads import IN_USE, Workload

_BY_KUEUE = "DeactivatedDueTo"
# v1beta2 and v1beta1 name this field differently. Clearing a field that is absent changes nothing.
_TIME_USED = ("accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds")


# finished-workload


def _find_finished_workload(status: JobStatus) -> Finding[Condition] | None:
    workload = status.own_workload
    if workload is None or not workload.finished or workload.deleting or not status.gated:
        return None
    first_pod = min(pod.created_at for pod in status.gated)
    since = latest([status.progress.since("Finished"), first_pod])
    return trouble_once_long(status, status.progress.condition("Finished"), since)


def _advise_finished_workload(finished: Condition, status: JobStatus, commands: Commands) -> Advice:
    why = f"The Workload has finished, so Kueue will never start {pod_names(status.gated)}."
    why += quoted("Kueue", finished.reason, finished.message)
    owner = status.kueues_statefulset
    if owner and owner.replicas:
        return owners.scale_to_zero_and_back(status, commands, why, owner)
    # Without the annotation, a new Workload would finish in the same way.
    if status.lacks_serving and all(share.editable and share.wants for share in status.shares):
        cure = "have a new one made, for a serving group."
        return owners.start_afresh(status, commands, why, cure)

    command = commands.kubectl("delete", *workload_of(status), "--wait=false")
    if ended := [pod.name for pod in status.pods if pod.terminated and pod.group]:
        why += f" A new Workload would count {listed(ended)} again."
        first = commands.kubectl("delete", "pod", *ended, "--ignore-not-found", "--wait=false")
        command = f"{first} && {command}"
    if status.job.kind is JobKind.POD_GROUP:
        cure = "give the new pods another group name, or delete that Workload:"
    else:
        cure = "delete it:"
    cost = "Kueue queues the pods anew or deletes them, the finished ones and their logs too."
    return Advice(why, cure, command, cost)


FINISHED_WORKLOAD = Diagnosis(
    "finished-workload",
    _find_finished_workload,
    _advise_finished_workload,
    symptom=False,
    of_gated_pods=True,
    cured_by_the_manager=True,
)


# leftover-workload


def _find_leftover(status: JobStatus) -> Finding[Sequence[Workload]] | None:
    kept_since = earliest(workload.progress.kept_since for workload in status.workloads)
    if kept_since is None:
        return None
    grace_ends = (pod.deleted_at for pod in status.pods if pod.deleting and not pod.gone)
    return trouble_once_long(status, status.workloads, latest([kept_since, *grace_ends]))


def _advise_leftover(kept: Sequence[Workload], status: JobStatus, commands: Commands) -> Advice:
    names = listed(sorted(workload.name for workload in kept))
    may_run = status.live or status.job.may_have_other_pods
    return Advice(
        f"Kueue has not removed its finalizer {IN_USE} from the deleted Workload {names}.",
        "bring Kueue back, which removes it. If Kueue is gone for good, remove it yourself:",
        remove_the_finalizer(commands, kept),
        "any live pod is left as it is, outside any quota." if may_run else "none.",
    )


LEFTOVER_WORKLOAD = Diagnosis(
    "leftover-workload",
    _find_leftover,
    _advise_leftover,
    symptom=False,
    has_pods=False,
)


# deactivated


def _find_deactivated(status: JobStatus) -> Finding[Condition | None] | None:
    """The evidence is the condition that gives Kueue's reason, or None if a person did it."""
    if status.workload is None:
        return None
    if status.active and not _blocks_requeuing(status.progress.condition("Requeued")):
        return None
    conditions = map(status.progress.condition, ("Evicted", "Requeued"))
    by_kueue = next((found for found in conditions if found.reason.startswith(_BY_KUEUE)), None)
    since = status.progress.since("Evicted")
    if status.keeps_running and status.is_long(since):
        return None  # that is `kueue-stalled`, and to reactivate it would be no cure
    if status.copied:  # the manager deactivates its copy at an eviction, and then deletes it
        return trouble_once_long(status, by_kueue, since)
    return trouble(by_kueue, since) if by_kueue else waiting(None, since)


def _blocks_requeuing(condition: Condition) -> bool:
    # Kueue requeues a reactivated Workload only after the plain reason Deactivated.
    is_not_requeued = condition.type == "Requeued" and not condition.is_true
    return is_not_requeued and condition.reason.startswith(_BY_KUEUE)


def _can_run_again(status: JobStatus) -> bool:
    """Return True if the job has a pod that could start, or something that would create one."""
    group = status.job.group
    if status.live or status.job.is_suspendable or any(share.wants != 0 for share in status.shares):
        return True
    # A launcher can create its only pod once the old pod has gone, which waits for reactivation.
    return bool(
        group and status.size == 1 and any(has_same_name(pod, group) for pod in status.pods)
    )


def _advise_deactivated(
    by_kueue: Condition | None, status: JobStatus, commands: Commands
) -> Advice:
    said = quoted("Kueue", by_kueue.reason, by_kueue.message) if by_kueue else ""
    why = f"The Workload is deactivated{', by Kueue' if by_kueue else ''}, so no pod starts.{said}"
    if not _can_run_again(status):
        cure = "to run it again, create new pods, and ask again for the next step. Else end it:"
        ending = end_the_group(status, commands, cure)
        return replace(ending, why=f"{why} No pod is left that could start.")

    cure = "fix what kept it from running, and" if by_kueue else "if it should run,"
    its_status = [*workload_of(status), "--subresource=status"]
    steps = []
    if "MaximumExecutionTimeExceeded" in said:
        why += " The time that it has used must be cleared, or Kueue deactivates it again at once."
        cure = "if it may run for as long again,"
        steps.append(commands.patch(its_status, {"status": dict.fromkeys(_TIME_USED)}))
    edits = []
    # From the end of the list, so that a removal moves no entry that is still to be edited.
    for index, condition in reversed(list(enumerate(status.progress.conditions))):
        entry = f"/status/conditions/{index}"
        check = {"op": "test", "path": f"{entry}/type", "value": condition.type}
        if _blocks_requeuing(condition):
            why += " Kueue will not put it back in the queue until its condition Requeued is reset."
            edits += [check, {"op": "replace", "path": f"{entry}/reason", "value": "Deactivated"}]
        elif condition.type == "DeactivationTarget" and condition.is_true:
            # In a race, Kueue can set this condition a second time.
            why += " Its DeactivationTarget condition would deactivate it again, and must go."
            edits += [check, {"op": "remove", "path": entry}]
    if edits:
        steps.append(commands.patch(its_status, edits, "json"))
    steps.append(commands.patch(workload_of(status), {"spec": {"active": True}}))
    return Advice(why, f"{cure} reactivate it:", " && ".join(steps), "it queues for quota again.")


DEACTIVATED = Diagnosis(
    "deactivated",
    _find_deactivated,
    _advise_deactivated,
    symptom=False,
    cured_by_the_manager=True,
)
