"""Whether the Workload has been admitted, or can be."""

from podfinalizer.explain.census import Census, latest
from podfinalizer.explain.diagnosis import Diagnosis, Finding, fine_if, once_long
from podfinalizer.explain.wording import Advice, Commands, listed, quoted, workload_of


def _waits_for_quota(census: Census) -> bool:
    return census.active and not census.holds_quota and bool(census.pods or census.copied)


def _kueue_says(census: Census) -> str:
    return quoted("Kueue", census.progress.condition("QuotaReserved").message)


def _waiting_since(census: Census) -> float | None:
    return latest([census.progress.since("QuotaReserved", False), census.progress.created_at])


def _is_stranded(census: Census) -> bool:
    """Kueue 0.19 requeues no single pod that it preempts, and deletes it only if it was ungated."""
    requeued = census.progress.condition("Requeued")
    return bool(census.gated) and not requeued.holds and requeued.reason == "Preempted"


def _is_inadmissible(census: Census) -> Finding | None:
    never = _waits_for_quota(census) and (census.progress.inadmissible or _is_stranded(census))
    return once_long(census, _waiting_since(census)) if never else None


def _inadmissible(census: Census, commands: Commands) -> Advice:
    if _is_stranded(census):
        return Advice(
            "Kueue preempted it while it was still gated, and neither requeues nor deletes it.",
            "delete the pod, and create it again unless its controller does:",
            commands.kubectl("delete", "pod", *(pod.name for pod in census.gated), "--wait=false"),
            "its place in the queue. It never ran.",
        )
    return Advice(
        f"Kueue cannot admit it, however long it waits.{_kueue_says(census)}",
        "mend what that names: create or restart the queue, give it the quota or the flavor, or"
        " create the pods again to fit. Kueue then admits it by itself.",
        commands.kubectl("describe", *workload_of(census)),
    )


def _is_remade(census: Census) -> bool:
    return len(census.gated) >= (1 if census.starts_in_order else census.size)


def _is_queued(census: Census) -> Finding | None:
    waits = _waits_for_quota(census) and not (census.progress.inadmissible or _is_stranded(census))
    ready = _is_remade(census) or ((census.gated or census.copied) and not census.evicted)
    return fine_if(
        waits and ready and not (backs_off(census) or is_taken_for_short(census)),
        _waiting_since(census),
    )


def is_taken_for_short(census: Census) -> bool:
    """Kueue admits no group for as long as it believes that."""
    return census.progress.condition("WaitingForReplacementPods").holds and not census.short


def backs_off(census: Census) -> bool:
    """Kueue has evicted it for not becoming ready, and has not yet looked for quota again."""
    waits = census.progress.condition("QuotaReserved")
    tried = not waits.holds and waits.message not in (
        "",
        census.progress.condition("Evicted").message,
    )
    return census.active and census.evicted and census.progress.timed_out and not tried


def _queued(census: Census, commands: Commands) -> Advice:
    command = commands.kubectl("describe", *workload_of(census))
    why = f"It waits for quota.{_kueue_says(census)}"
    return Advice(why, "none is needed. Kueue says what is lacking:", command)


def _is_evicted(census: Census) -> Finding | None:
    since = census.progress.since("Evicted")
    under_way = not _is_remade(census) or census.holds_quota
    if not (census.active and census.evicted and under_way) or backs_off(census):
        return None
    stops = [pod.deleted_at for pod in census.pods if pod.deleting]
    return fine_if(not census.is_long(latest([since, *stops])) or _stopping(census), since)


def _stopping(census: Census) -> bool:
    return any(pod.deleting and not pod.gone for pod in census.pods)


def _evicted(census: Census, commands: Commands) -> Advice:
    reason = (census.workload and census.workload.eviction) or "no reason given"
    how = "preempted the group" if reason == "Preempted" else f"evicted the group ({reason})"
    makes = listed(share.name for share in census.shares) or "whoever launched it"
    cure = f"none is needed: it starts again once there is quota and {makes} has made new pods."
    return Advice(f"Kueue has {how}, and stops its pods.", cure)


def _awaits_a_check(census: Census) -> Finding | None:
    waits = census.active and census.holds_quota and not (census.admitted or census.evicted)
    return fine_if(waits, census.progress.since("QuotaReserved"))


def _admission_check(census: Census, commands: Commands) -> Advice:
    why = f"It has quota, and waits for a check: {listed(census.progress.awaited_checks)}."
    return Advice(why, "none is needed, unless that check's controller is down.")


DIAGNOSES = (
    Diagnosis("inadmissible", _is_inadmissible, _inadmissible, symptom=False),
    Diagnosis("queued", _is_queued, _queued, symptom=True),
    Diagnosis("evicted", _is_evicted, _evicted, symptom=True),
    Diagnosis("admission-check", _awaits_a_check, _admission_check, symptom=True),
)
