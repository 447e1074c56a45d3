"""Whether the Workload has been admitted, or can be."""

from podfinalizer.core import quota
from podfinalizer.explain import line
from podfinalizer.explain.census import Census, latest
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, once_long, waiting_if
from podfinalizer.explain.wording import (
    NO_SURGE,
    Advice,
    Commands,
    describe,
    listed,
    quoted,
)


def _kueue_says(census: Census) -> str:
    return quoted("Kueue", census.progress.condition("QuotaReserved").message)


def _is_stranded(census: Census) -> bool:
    """Kueue 0.19 requeues no single pod that it preempts, and deletes it only if it was ungated."""
    requeued = census.progress.condition("Requeued")
    return bool(census.gated) and not requeued.holds and requeued.reason == "Preempted"


def _is_inadmissible(census: Census) -> Finding | None:
    if not census.waits_for_quota:
        return None
    if census.obstacle and not census.obstacle.by_a_person:
        return once_long(census, census.waiting_since, Severity.YOUNG)
    if _is_stranded(census):
        return once_long(census, census.waiting_since)
    retry_at = census.progress.retry_at
    return None if retry_at is None else once_long(census, retry_at)


def _inadmissible(census: Census, commands: Commands) -> Advice:
    if (found := census.obstacle) and not found.by_a_person:
        says = _kueue_says(census) if census.progress.refusals or not found.look_at else ""
        return Advice(found.why + says, found.cure, describe(census, commands, found.look_at))
    if _is_stranded(census):
        return Advice(
            "Kueue preempted the pod while it was gated, and neither requeues nor deletes it.",
            "delete the pod, and create it again unless its controller does:",
            commands.kubectl("delete", "pod", *(pod.name for pod in census.gated), "--wait=false"),
            "its place in the queue. It never ran.",
        )
    checks = listed(census.progress.awaited_checks)
    why = f"An admission check has stayed in Retry past its backoff, so it is not queued: {checks}."
    return Advice(why, "see to the controller of that check:", describe(census, commands))


def _deadlocked_resource(census: Census) -> str | None:
    """One that it lacks, that cannot be borrowed, and that only waiting pods book."""
    backlog, queue, pods = census.backlog, census.cluster_queue, census.gated
    if not (census.waits_for_quota and queue and pods) or census.obstacle:
        return None
    if not (pods[0].traits.owning_pod or backlog.waits_for(pods[0])):
        return None
    for resource in line.lacking(census):
        slots = [(flavor, resource) for flavor in queue.flavors_of(resource)]
        borrows = any(backlog.queues.at_most(queue, s) > queue.shares[s].nominal for s in slots)
        if not borrows and backlog.all_wait_for_their_own(queue.name, resource):
            return resource
    return None


def _waits_on_itself(census: Census) -> Finding | None:
    return once_long(census, census.waiting_since) if _deadlocked_resource(census) else None


def _deadlock(census: Census, commands: Commands) -> Advice:
    pod, backlog, resource = census.gated[0], census.backlog, _deadlocked_resource(census)
    all_of_it = f"All the {resource} of the ClusterQueue {line.queue_name(census)} is booked by"
    look = describe(census, commands, ("clusterqueue", line.queue_name(census)))
    if driver := pod.traits.owning_pod:
        why = f"{all_of_it} pods that wait for gated pods of their own, as {driver} does."
        return Advice(why, "give the queue more quota, or end one of the pods that book it:", look)
    why = f"{all_of_it} the old pods of a rollout. Those of {pod.traits.parent} stay until"
    why += f" {pod.name} is ready, and {pod.name} waits for their quota."
    owner = backlog.owner(pod.namespace, pod.traits.parent)
    if owner and owner.replicas > backlog.rollouts[pod.namespace, pod.traits.parent]:
        cure = f"give the queue the quota for all {owner.replicas} replicas, and set maxSurge: 0."
        return Advice(why, cure, look)
    cure = "set maxSurge: 0, so that an old pod goes before a new one comes"
    if owner and owner.controlled:
        return Advice(why, f"{cure}. Do so through whatever made {owner.name}.")
    command = commands.patch([pod.traits.parent], NO_SURGE)
    return Advice(why, f"{cure}:", command, "one replica fewer serves during each rollout.")


def _is_remade(census: Census) -> bool:
    return len(census.gated) >= (1 if census.starts_in_order else census.size)


def _is_queued(census: Census) -> Finding | None:
    if not census.waits_for_quota or _is_stranded(census):
        return None
    ready = _is_remade(census) or ((census.gated or census.copied) and not census.evicted)
    left_out = backs_off(census) or is_taken_for_short(census) or census.progress.gated_by
    return waiting_if(ready and not left_out, census.waiting_since)


def is_taken_for_short(census: Census) -> bool:
    """Kueue admits no group for as long as it believes that."""
    return census.progress.condition("WaitingForReplacementPods").holds and not census.short


def backs_off(census: Census) -> bool:
    """Kueue has evicted it for not becoming ready, and has not yet looked for quota again."""
    progress = census.progress
    return census.active and census.evicted and progress.timed_out and not progress.tried_again


def _queued(census: Census, commands: Commands) -> Advice:
    if (hold := census.obstacle) and hold.by_a_person:
        why = f"{hold.why} {line.how_long(census)}"
        return Advice(why, hold.cure, describe(census, commands, hold.look_at))
    why = line.why_it_waits(census)
    # A queue that runs again leaves its old complaint on the Workloads that it has not reached.
    if census.progress.condition("QuotaReserved").reason not in ("Inadmissible", "Suspended"):
        why += _kueue_says(census)
    if command := line.explain_a_stuck_holder(census, commands):
        return Advice(why, "free the quota that is booked in vain:", command)
    return Advice(why, "none is needed. It starts when its turn comes and the quota is free.")


def _is_evicted(census: Census) -> Finding | None:
    since = census.progress.since("Evicted")
    under_way = not _is_remade(census) or census.holds_quota
    if not (census.active and census.evicted and under_way) or backs_off(census):
        return None
    stops = [pod.deleted_at for pod in census.pods if pod.deleting]
    return waiting_if(not census.is_long(latest([since, *stops])) or _stopping(census), since)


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
    return waiting_if(waits and census.pods, census.progress.since("QuotaReserved"))


def _admission_check(census: Census, commands: Commands) -> Advice:
    books = quota.spelled(quota.booked(census.workloads[0])) or "its quota"
    if checks := listed(census.progress.awaited_checks):
        why = f"It books {books}, and waits for an admission check: {checks}."
        return Advice(why, "none is needed, unless the controller of that check is down.")
    why = f"It books {books}, and Kueue waits for new nodes before it admits the group."
    why += quoted("Kueue", census.progress.condition("Admitted").message)
    return Advice(why, "none is needed, unless the autoscaler fails to add the nodes.")


DIAGNOSES = (
    Diagnosis("inadmissible", _is_inadmissible, _inadmissible, symptom=False),
    Diagnosis("waits-on-itself", _waits_on_itself, _deadlock, symptom=True, in_the_cache=False),
    Diagnosis("queued", _is_queued, _queued, symptom=True, routine=True),
    Diagnosis("evicted", _is_evicted, _evicted, symptom=True),
    Diagnosis("admission-check", _awaits_a_check, _admission_check, symptom=True),
)
