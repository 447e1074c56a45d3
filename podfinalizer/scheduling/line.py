"""Says whether a Workload is in line for quota, and in which order Kueue takes the line."""

from enum import Enum, auto

from podfinalizer.objects.queues import Queues
from podfinalizer.objects.workloads import Workload


class Absence(Enum):
    """Why Kueue keeps a Workload out of the line, though it is active and has no quota."""

    AWAITS_REPLACEMENT = auto()  # Kueue admits no group while it believes that a pod is missing
    ON_HOLD = auto()
    GATED = auto()  # by `admission-gated-by`
    CHECK_IN_RETRY = auto()
    NOT_REQUEUED = auto()
    LOCAL_QUEUE_STOPPED = auto()


def absences(workload: Workload, queues: Queues) -> set[Absence]:
    progress = workload.progress
    requeued = progress.condition("Requeued")
    local_queue = queues.local_queue_of(workload)
    applies = {
        Absence.AWAITS_REPLACEMENT: progress.condition("WaitingForReplacementPods").is_true,
        Absence.ON_HOLD: progress.condition("QuotaReserved").reason == "OnHold",
        Absence.GATED: bool(progress.gated_by),
        Absence.CHECK_IN_RETRY: progress.retry_at is not None,
        Absence.NOT_REQUEUED: bool(requeued.reason) and not requeued.is_true,
        Absence.LOCAL_QUEUE_STOPPED: local_queue is not None and bool(local_queue.stop_policy),
    }
    return {absence for absence in applies if applies[absence]}


def is_in_line(workload: Workload, queues: Queues) -> bool:
    wants_quota = workload.readable and workload.active and not workload.holds_quota
    return wants_quota and not absences(workload, queues)


def kueues_order(workload: Workload) -> tuple[int, float, str]:
    """Sort Workloads as their queue does: by priority, then by age, then by UID."""
    goes_to_the_back = workload.eviction in ("PodsReadyTimeout", "AdmissionCheck")
    since = workload.progress.since("Evicted") if goes_to_the_back else workload.progress.created_at
    return -workload.priority, since or 0.0, workload.uid
