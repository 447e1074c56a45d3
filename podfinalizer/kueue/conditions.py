"""Reads what Kueue, the scheduler and the kubelet have written of why something waits."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from podfinalizer.kube import parsing
from podfinalizer.kueue import refusals, wire
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.workloads import IN_USE, Progress, Request
from podfinalizer.text import clipped

Reported = tuple[wire.Condition, ...] | None

_LONGEST_MESSAGE, _LONGEST_CACHED = 500, 120
_MOST, _MOST_CONDITIONS = 8, 16  # the first is for checks and nodes
_PLAINLY_ADMITTED = Progress()
_WHEN_WELL = {"QuotaReserved": "True", "Admitted": "True", "PodsReady": "True"}
_WHEN_WELL |= dict.fromkeys(("Evicted", "Finished", "WaitingForReplacementPods"), "False")
_READ = {*_WHEN_WELL, "Requeued"}
_CRASHES = 3  # fewer can be bad luck


def find(among: Reported, kind: str, status: str) -> wire.Condition | None:
    for condition in among or ():
        if condition.type == kind and condition.status == status:
            return condition
    return None


def since(condition: wire.Condition | wire.Check | None) -> float | None:
    if condition and condition.last_transition_time:
        with contextlib.suppress(ValueError, OverflowError):
            return datetime.fromisoformat(condition.last_transition_time).timestamp()
    return None


def kept(it: wire.Condition) -> Condition:
    reason, message = clipped(it.reason or ""), clipped(it.message or "", _LONGEST_MESSAGE)
    return Condition(clipped(it.type), it.status == "True", reason, message, since(it))


def start_problem(status: wire.PodStatus, whole: bool) -> str:
    longest = _LONGEST_MESSAGE if whole else _LONGEST_CACHED
    if unscheduled := find(status.conditions, "PodScheduled", "False"):
        return clipped(unscheduled.message or unscheduled.reason or "", longest)
    for raw in filter(None, (status.init_container_statuses, status.container_statuses)):
        with contextlib.suppress(ValueError):
            for each in parsing.decode(raw, list[wire.ContainerStatus]):
                waiting = each.state and each.state.waiting
                if waiting and (status.phase == "Pending" or each.restart_count >= _CRASHES):
                    words = filter(None, (each.name, waiting.reason, waiting.message))
                    return clipped(": ".join(words), longest)
    return ""


def progress(meta: wire.Metadata, status: wire.WorkloadStatus) -> Progress:
    reported, finalizers = status.conditions or (), meta.finalizers or ()
    well = all(_WHEN_WELL.get(each.type, each.status) == each.status for each in reported)
    admitted = well and find(reported, "Admitted", "True")
    if admitted and not (meta.deletion_timestamp or status.unhealthy_nodes):
        return _PLAINLY_ADMITTED
    checks = [each for each in status.admission_checks or () if each.state != "Ready"]
    waits = find(reported, "QuotaReserved", "False")
    said, evicted = (waits and waits.message) or "", find(reported, "Evicted", "True")
    return Progress(
        tuple(map(kept, reported[:_MOST_CONDITIONS])),
        created_at=meta.creation_timestamp.timestamp() if meta.creation_timestamp else None,
        deleted_at=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        in_use_index=finalizers.index(IN_USE) if IN_USE in finalizers else None,
        requests=tuple(islice(_requests(meta, status), _MOST**2)),
        refusals=refusals.refusals(said) if len(said) <= refusals.LONGEST else (),
        gated_by=clipped(meta.annotations.gated_by) if meta.annotations else "",
        retry_at=_retry_at(checks),
        # An eviction's message is copied to QuotaReserved, until the scheduler writes its own.
        tried_again=bool(said) and not (evicted and evicted.message == said),
        timed_out=_timed_out(reported),
        timeout_cause=_timeout_cause(status.scheduling_stats),
        awaited_checks=tuple(
            clipped(": ".join(filter(None, (each.name, each.message)))) for each in checks
        )[:_MOST],
        unhealthy_nodes=tuple(clipped(each.name) for each in status.unhealthy_nodes or ())[:_MOST],
    )


def brief(whole: Progress) -> Progress:
    """For the cache. Others write the texts, so it keeps one short message that an Event quotes."""
    if not whole.conditions:
        return whole
    known = [each for each in whole.conditions if each.type in _READ]
    quoted = next((each for each in known if _is_quoted(each, whole)), None)
    conditions = tuple(
        replace(
            each,
            reason=clipped(each.reason, _LONGEST_CACHED),
            message=clipped(each.message, _LONGEST_CACHED) if each is quoted else "",
        )
        for each in known
    )
    return replace(
        whole,
        conditions=conditions or (Condition("Admitted"),),  # it is not plainly admitted
        gated_by=clipped(whole.gated_by, _LONGEST_CACHED),
        awaited_checks=tuple(clipped(each, _LONGEST_CACHED) for each in whole.awaited_checks[:1]),
        unhealthy_nodes=whole.unhealthy_nodes[:1],
    )


def _is_quoted(condition: Condition, progress: Progress) -> bool:
    """Never a preemption's message, which names another team's Workload."""
    if condition.type == "QuotaReserved":
        return bool(progress.refusals) or condition.reason in ("Inadmissible", "Misconfigured")
    by_kueue = condition.reason.startswith("DeactivatedDueTo") or condition.reason == "Inadmissible"
    return by_kueue or condition.type == "Finished"


def _requests(meta: wire.Metadata, status: wire.WorkloadStatus) -> Iterator[Request]:
    """As Kueue has added them up, unless the Workload has been changed since."""
    waits = find(status.conditions, "QuotaReserved", "False")
    seen, present = wire.count(waits and waits.observed_generation), wire.count(meta.generation)
    if status.admission or (seen and present and seen < present):
        return
    for role in status.resource_requests or ():
        for resource, quantity in (role.resources or {}).items():
            yield Request(clipped(role.name), clipped(resource), clipped(str(quantity)))


def _timeout_cause(stats: wire.SchedulingStats | None) -> str:
    """Kueue counts the evictions by cause, and does not say which came last."""
    evictions = (stats and stats.evictions) or ()
    causes = {each.underlying_cause for each in evictions if each.reason == "PodsReadyTimeout"}
    return clipped(causes.pop(), _LONGEST_CACHED) if len(causes) == 1 else ""


def _retry_at(checks: Sequence[wire.Check]) -> float | None:
    retried = (each for each in checks if each.state == "Retry")
    ends = ((since(each) or 0.0) + (each.requeue_after_seconds or 0) for each in retried)
    return max(ends, default=None)


def _timed_out(reported: Reported) -> bool:
    # Readmission clears the eviction's reason, and keeps its message.
    last = find(reported, "Evicted", "True") or find(reported, "Evicted", "False")
    if last is None or not (
        last.reason == "PodsReadyTimeout" or "PodsReady timeout" in (last.message or "")
    ):
        return False
    unready = find(reported, "PodsReady", "False")
    return last.status == "True" or bool(unready and unready.reason != "WaitForRecovery")
