"""Where a job stands on its way to admission. Two stages ask this."""

from collections.abc import Sequence

from podfinalizer.explain.status import JobStatus, earliest, latest
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import Word
from podfinalizer.scheduling.forecast import Cause
from podfinalizer.scheduling.line import Absence


def is_stranded(status: JobStatus) -> bool:
    """Return True for a single pod that Kueue has preempted while it was gated.

    Kueue 0.19 requeues no single pod that it preempts, and deletes it only if it was ungated.
    """
    was_preempted = status.progress.condition("Requeued").reason == "Preempted"
    return bool(status.gated) and was_preempted and Absence.NOT_REQUEUED in status.absences


def is_taken_for_short(status: JobStatus) -> bool:
    """Return True if Kueue believes that the group lacks a pod, though it lacks none."""
    return Absence.AWAITS_REPLACEMENT in status.absences and not status.short


def backs_off(status: JobStatus) -> bool:
    """Return True if Kueue has evicted the job as unready, and has not yet tried it again."""
    progress = status.progress
    return status.active and status.evicted and progress.timed_out and progress.word is Word.NONE


def has_its_new_pods(status: JobStatus) -> bool:
    if status.job.is_suspendable:  # its pods come only after admission
        return True
    return len(status.gated) >= (1 if status.starts_in_order else status.size)


def needs_only_quota(status: JobStatus) -> bool:
    """Return True if the job has its pods, and no other diagnosis says why it has no quota."""
    if not status.waits_for_quota or status.waits_for(Cause.NOT_IN_LINE):
        return False
    if is_stranded(status) or is_taken_for_short(status) or backs_off(status):
        return False
    if Absence.GATED in status.absences:
        return False
    is_at_its_start = bool(status.gated or status.copied) and not status.evicted
    return has_its_new_pods(status) or is_at_its_start


def owed_admission_since(status: JobStatus) -> float | None:
    """Return since when the job fits and is first, or None if it is not so. 0 is "no date"."""
    forecast = status.forecast
    if forecast is None or forecast.cause is not Cause.NOTHING or not needs_only_quota(status):
        return None
    moments = [0.0, forecast.since, status.waiting_since, status.progress.since("Requeued")]
    return latest([*moments, *(pod.created_at for pod in status.gated)])


def since_admission(status: JobStatus, pods: Sequence[Pod]) -> float | None:
    """Return since when these pods have both existed and been admitted."""
    return latest([status.admitted_at, earliest(pod.created_at for pod in pods)])
