"""Reads what Kueue, the scheduler and the kubelet have written of why something waits."""

import contextlib
import re
from datetime import datetime

from podfinalizer.core.model import IN_USE, Condition, Progress
from podfinalizer.kube import parsing
from podfinalizer.kueue import wire
from podfinalizer.text import clipped

Reported = tuple[wire.Condition, ...] | None

_LONGEST_MESSAGE = 500
_MOST = 8  # of conditions, checks and nodes
_PLAINLY_ADMITTED = Progress()
_WHEN_WELL = {"QuotaReserved": "True", "Admitted": "True", "PodsReady": "True"}
_WHEN_WELL |= dict.fromkeys(("Evicted", "Finished", "WaitingForReplacementPods"), "False")
_NEVER_ADMITTED = {"Inadmissible", "Misconfigured", "Suspended", "ExceedsMaxQuota"}
_NEVER_ADMITTED |= {"NoMatchingFlavor", "ClusterQueueStopped", "LocalQueueStopped"}
# Under the reason Pending only the scheduler's words tell. It gives some for each flavor.
_NEVER_FITS = re.compile(
    r"maximum capacity|untolerated taint|doesn't match (node affinity|ClusterQueue selector)"
    r"|unavailable in ClusterQueue|is inactive|not found|validation failed|satisfy LimitRange"
)
_MAY_FIT = re.compile(r"insufficient unused quota|Pending the preemption|allows? to fit")


def find(among: Reported, kind: str, status: str) -> wire.Condition | None:
    for condition in among or ():
        if condition.type == kind and condition.status == status:
            return condition
    return None


def since(condition: wire.Condition | None) -> float | None:
    if condition and condition.last_transition_time:
        with contextlib.suppress(ValueError, OverflowError):
            return datetime.fromisoformat(condition.last_transition_time).timestamp()
    return None


def kept(it: wire.Condition) -> Condition:
    reason, message = clipped(it.reason or ""), clipped(it.message or "", _LONGEST_MESSAGE)
    return Condition(clipped(it.type), it.status == "True", reason, message, since(it))


def hindrance(status: wire.PodStatus) -> str:
    if unscheduled := find(status.conditions, "PodScheduled", "False"):
        return clipped(unscheduled.message or unscheduled.reason or "", _LONGEST_MESSAGE)
    for raw in filter(None, (status.init_container_statuses, status.container_statuses)):
        with contextlib.suppress(ValueError):
            for each in parsing.decode(raw, list[wire.ContainerStatus]):
                if waiting := each.state and each.state.waiting:
                    words = filter(None, (each.name, waiting.reason, waiting.message))
                    return clipped(": ".join(words), _LONGEST_MESSAGE)
    return ""


def progress(meta: wire.Metadata, status: wire.WorkloadStatus) -> Progress:
    reported, finalizers = status.conditions or (), meta.finalizers or ()
    well = all(_WHEN_WELL.get(each.type, each.status) == each.status for each in reported)
    admitted = well and find(reported, "Admitted", "True")
    if admitted and not (meta.deletion_timestamp or status.unhealthy_nodes):
        return _PLAINLY_ADMITTED
    checks = (each for each in status.admission_checks or () if each.state != "Ready")
    return Progress(
        tuple(map(kept, reported[:_MOST])),
        created_at=meta.creation_timestamp.timestamp() if meta.creation_timestamp else None,
        deleted_at=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        in_use_index=finalizers.index(IN_USE) if IN_USE in finalizers else None,
        inadmissible=_inadmissible(reported),
        timed_out=_timed_out(reported),
        awaited_checks=tuple(
            clipped(": ".join(filter(None, (each.name, each.message)))) for each in checks
        )[:_MOST],
        unhealthy_nodes=tuple(clipped(each.name) for each in status.unhealthy_nodes or ())[:_MOST],
    )


def _inadmissible(reported: Reported) -> bool:
    waits, held = find(reported, "QuotaReserved", "False"), find(reported, "Requeued", "False")
    if any(each and each.reason in _NEVER_ADMITTED for each in (waits, held)):
        return True
    message = waits.message if waits and waits.reason == "Pending" else None
    pod_sets = (message or "").split("couldn't assign flavors")
    return any(_NEVER_FITS.search(each) and not _MAY_FIT.search(each) for each in pod_sets)


def _timed_out(reported: Reported) -> bool:
    # Readmission clears the eviction's reason, and keeps its message.
    last = find(reported, "Evicted", "True") or find(reported, "Evicted", "False")
    if last is None or not (
        last.reason == "PodsReadyTimeout" or "PodsReady timeout" in (last.message or "")
    ):
        return False
    unready = find(reported, "PodsReady", "False")
    return last.status == "True" or bool(unready and unready.reason != "WaitForRecovery")
