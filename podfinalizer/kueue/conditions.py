"""Reads what Kueue, the scheduler and the kubelet have written of why something waits."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from podfinalizer.kube import parsing
from podfinalizer.kueue import refusals, wire
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.workloads import IN_USE, Progress, Request, Word
from podfinalizer.text import clipped

Reported = tuple[wire.Condition, ...] | None

_LONGEST_MESSAGE = 500
_LONGEST_CACHED = 120
_MOST_CHECKS_OR_NODES = 8
_MOST_CONDITIONS = 16
_MOST_CACHED = 64  # requests or refusals
_CRASHES = 3  # fewer restarts can be bad luck
_PLAINLY_ADMITTED = Progress()
_STATUS_WHEN_WELL = {
    "QuotaReserved": "True",
    "Admitted": "True",
    "PodsReady": "True",
    "Evicted": "False",
    "Finished": "False",
    "WaitingForReplacementPods": "False",
}
_KEPT_IN_THE_CACHE = {*_STATUS_WHEN_WELL, "Requeued"}


def find(reported: Reported, kind: str, status: str) -> wire.Condition | None:
    for condition in reported or ():
        if condition.type == kind and condition.status == status:
            return condition
    return None


def since(condition: wire.Condition | wire.Check | None) -> float | None:
    return moment(condition.last_transition_time) if condition else None


def moment(text: str | None) -> float | None:
    if text:
        with contextlib.suppress(ValueError, OverflowError):
            return datetime.fromisoformat(text).timestamp()
    return None


def kept(condition: wire.Condition) -> Condition:
    """Return the condition as it is kept, with its texts cut short."""
    return Condition(
        clipped(condition.type),
        condition.status == "True",
        clipped(condition.reason or ""),
        clipped(condition.message or "", _LONGEST_MESSAGE),
        since(condition),
    )


def start_problem(status: wire.PodStatus, whole: bool) -> str:
    """Return why a pod is Pending or crashes in a loop, as the scheduler or the kubelet says."""
    longest = _LONGEST_MESSAGE if whole else _LONGEST_CACHED
    if unscheduled := find(status.conditions, "PodScheduled", "False"):
        return clipped(unscheduled.message or unscheduled.reason or "", longest)
    for raw in filter(None, (status.init_container_statuses, status.container_statuses)):
        with contextlib.suppress(ValueError):
            for container in parsing.decode(raw, list[wire.ContainerStatus]):
                waiting = container.state.waiting if container.state else None
                if waiting and (status.phase == "Pending" or container.restart_count >= _CRASHES):
                    words = filter(None, (container.name, waiting.reason, waiting.message))
                    return clipped(": ".join(words), longest)
    return ""


def progress(meta: wire.Metadata, status: wire.WorkloadStatus) -> Progress:
    reported = status.conditions or ()
    is_well = all(
        _STATUS_WHEN_WELL.get(found.type, found.status) == found.status for found in reported
    )
    is_admitted = is_well and find(reported, "Admitted", "True")
    if is_admitted and not meta.deletion_timestamp and not status.unhealthy_nodes:
        return _PLAINLY_ADMITTED

    finalizers = meta.finalizers or ()
    checks = [check for check in status.admission_checks or () if check.state != "Ready"]
    refused = find(reported, "QuotaReserved", "False")
    message = (refused.message or "") if refused else ""
    evicted = find(reported, "Evicted", "True")
    # An eviction's message is copied to QuotaReserved, until the scheduler writes its own.
    if evicted and evicted.message == message:
        message = ""
    reading = refusals.reading_of((refused.reason or "") if refused else "", message)
    nodes = status.unhealthy_nodes or ()
    return Progress(
        tuple(map(kept, reported[:_MOST_CONDITIONS])),
        created_at=meta.creation_timestamp.timestamp() if meta.creation_timestamp else None,
        deleted_at=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        in_use_index=finalizers.index(IN_USE) if IN_USE in finalizers else None,
        requests=tuple(_requests(meta, status)),
        refusals=reading.refusals,
        gated_by=clipped(meta.annotations.gated_by) if meta.annotations else "",
        retry_at=_retry_at(checks),
        word=reading.word,
        timed_out=_timed_out(reported),
        timeout_cause=_timeout_cause(status.scheduling_stats),
        awaited_checks=tuple(map(_describe_check, checks[:_MOST_CHECKS_OR_NODES])),
        unhealthy_nodes=tuple(clipped(node.name) for node in nodes[:_MOST_CHECKS_OR_NODES]),
    )


def brief(whole: Progress) -> Progress:
    """Return the progress as the cache keeps it, with one short message for an Event to quote."""
    # A part of either list would mislead. Where Kueue only waits, its `word` says enough.
    if len(whole.requests) > _MOST_CACHED:
        whole = replace(whole, requests=())
    only_busy = all(refusal.kind == "busy" for refusal in whole.refusals)
    if whole.refusals and (only_busy or len(whole.refusals) > _MOST_CACHED):
        whole = replace(whole, refusals=())
    if not whole.conditions:
        return whole
    known = [condition for condition in whole.conditions if condition.type in _KEPT_IN_THE_CACHE]
    to_quote = next((condition for condition in known if _is_worth_quoting(condition, whole)), None)
    conditions = tuple(
        replace(
            condition,
            reason=clipped(condition.reason, _LONGEST_CACHED),
            message=clipped(condition.message, _LONGEST_CACHED) if condition is to_quote else "",
        )
        for condition in known
    )
    return replace(
        whole,
        # With no condition at all, the Workload would pass for one that is plainly admitted.
        conditions=conditions or (Condition("Admitted"),),
        gated_by=clipped(whole.gated_by, _LONGEST_CACHED),
        awaited_checks=tuple(clipped(check, _LONGEST_CACHED) for check in whole.awaited_checks[:1]),
        unhealthy_nodes=whole.unhealthy_nodes[:1],
    )


def _is_worth_quoting(condition: Condition, progress: Progress) -> bool:
    # A preemption's message is never quoted, since it names another team's Workload.
    if condition.type == "QuotaReserved":
        is_refused = bool(progress.refusals) or progress.word is Word.UNCLEAR
        return is_refused or condition.reason in ("Inadmissible", "Misconfigured")
    by_kueue = condition.reason.startswith("DeactivatedDueTo") or condition.reason == "Inadmissible"
    return by_kueue or condition.type == "Finished"


def _describe_check(check: wire.Check) -> str:
    return clipped(": ".join(filter(None, (check.name, check.message))))


def _requests(meta: wire.Metadata, status: wire.WorkloadStatus) -> Iterator[Request]:
    """Yield the requests as Kueue has added them up, unless the Workload has changed since."""
    refused = find(status.conditions, "QuotaReserved", "False")
    evaluated = wire.count(refused.observed_generation) if refused else None
    current = wire.count(meta.generation)
    if status.admission or (evaluated and current and evaluated < current):
        return
    for role in status.resource_requests or ():
        for resource, quantity in (role.resources or {}).items():
            yield Request(clipped(role.name), clipped(resource), clipped(str(quantity)))


def _timeout_cause(stats: wire.SchedulingStats | None) -> str:
    # Kueue counts the evictions by cause, and does not say which came last.
    evictions = (stats.evictions or ()) if stats else ()
    causes = {found.underlying_cause for found in evictions if found.reason == "PodsReadyTimeout"}
    return clipped(causes.pop(), _LONGEST_CACHED) if len(causes) == 1 else ""


def _retry_at(checks: Sequence[wire.Check]) -> float | None:
    retried = (check for check in checks if check.state == "Retry")
    ends = ((since(check) or 0.0) + (check.requeue_after_seconds or 0) for check in retried)
    return max(ends, default=None)


def _timed_out(reported: Reported) -> bool:
    eviction = find(reported, "Evicted", "True") or find(reported, "Evicted", "False")
    if eviction is None:
        return False
    # Readmission clears the eviction's reason, but keeps its message.
    if eviction.reason != "PodsReadyTimeout" and "PodsReady timeout" not in (
        eviction.message or ""
    ):
        return False
    unready = find(reported, "PodsReady", "False")
    return eviction.status == "True" or bool(unready and unready.reason != "WaitForRecovery")
