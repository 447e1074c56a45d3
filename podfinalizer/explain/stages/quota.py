"""Whether the Workload has been admitted, or can be."""

import difflib

from podfinalizer.explain import preemption, waiting
from podfinalizer.explain.census import Census, latest
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, once_long, waiting_if
from podfinalizer.explain.dryrun.backlog import title
from podfinalizer.explain.dryrun.obstacles import most
from podfinalizer.explain.dryrun.outlook import Cause
from podfinalizer.explain.wording import (
    NO_SURGE,
    WORKLOADS,
    Advice,
    Commands,
    describe,
    kueue_says,
    listed,
    owner_of,
    quoted,
)
from podfinalizer.objects import quota
from podfinalizer.objects.queues import FlavorResource

_QUEUE_NAME = "kueue.x-k8s.io/queue-name"


def _is_stranded(census: Census) -> bool:
    """Kueue 0.19 requeues no single pod that it preempts, and deletes it only if it was ungated."""
    requeued = census.progress.condition("Requeued")
    return bool(census.gated) and not requeued.is_true and requeued.reason == "Preempted"


def _is_inadmissible(census: Census) -> Finding | None:
    if not census.waits_for_quota:
        return None
    if census.waits_for(Cause.NEVER):
        return once_long(census, census.waiting_since, Severity.YOUNG)
    if _is_stranded(census):
        return once_long(census, census.waiting_since)
    retry_at = census.progress.retry_at
    return None if retry_at is None else once_long(census, retry_at)


def _inadmissible(census: Census, commands: Commands) -> Advice:
    if found := census.outlook and census.outlook.obstacle:
        why, look = found.why + kueue_says(census, found.quotes), found.look_at
        if label := _name_a_queue(census, commands):
            return Advice(why, "name a queue that exists:", label)
        return Advice(why, found.cure, describe(census, commands, look))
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


def _name_a_queue(census: Census, commands: Commands) -> str:
    """Only where the label can still be changed, and there is no doubt which queue was meant."""
    workload, queues = census.workloads[0], census.backlog.queues
    is_missing = queues.has_every("localqueues", workload.namespace)
    if queues.local_queue_of(workload) or not is_missing:
        return ""
    if workload.made_for.partition("/")[0] not in ("Job", "StatefulSet"):
        return ""
    names = census.backlog.local_queues[workload.namespace]
    meant = (
        difflib.get_close_matches(workload.queue, names, cutoff=0.8) if workload.queue else names
    )
    if len(meant) != 1:
        return ""
    return commands.kubectl("label", owner_of(workload), f"{_QUEUE_NAME}={meant[0]}", "--overwrite")


def _is_blocked(census: Census) -> Finding | None:
    if not (census.outlook and census.outlook.other and census.waits_for(Cause.BLOCKED)):
        return None
    since = latest([census.waiting_since, census.outlook.other.created_at or None])
    return once_long(census, since, Severity.YOUNG)


def _blocked(census: Census, commands: Commands) -> Advice:
    head = census.outlook and census.outlook.other
    assert head
    theirs, queue = commands.within(head.namespace), census.backlog.queues.cluster_queue_name(head)
    why = f"The {title(head)} is ahead of it and can never start. The ClusterQueue {queue} is"
    why += " StrictFIFO, so nothing passes it."
    ask = theirs.podfinalizer("explain", waiting.asked_as(head))
    return Advice(
        why,
        "deactivate that Workload, which takes it out of the line:",
        theirs.patch([WORKLOADS, head.name], {"spec": {"active": False}}),
        "it stays out until someone sets its spec.active to true. Nothing of it is running.",
        Advice("", "see why it cannot start, and fix or delete it:", ask),
    )


def _deadlocked(census: Census) -> FlavorResource | None:
    """The quota that it lacks, if that cannot be borrowed and only waiting pods book it."""
    outlook, rollouts, pods = census.outlook, census.around.rollouts, census.gated
    if not (outlook and outlook.misfit and pods):
        return None
    queue = census.backlog.queues.cluster_queue_of(census.workloads[0])
    if not (queue and (pods[0].traits.owning_pod or rollouts.waits_for(pods[0]))):
        return None

    def is_deadlocked(slot: FlavorResource) -> bool:
        borrows = most(slot, outlook.demand, census.backlog, queue) > queue.quotas[slot].nominal
        return not borrows and rollouts.book_all_of(queue.name, slot)

    # In each flavor that could ever hold it, some resource must be deadlocked.
    shortfalls = outlook.misfit.shortfalls
    stuck = [each.slot for each in shortfalls if is_deadlocked(each.slot)]
    small = (
        s.slot for s in shortfalls if s.needs > most(s.slot, outlook.demand, census.backlog, queue)
    )
    hopeless = {flavor for flavor, _ in (*stuck, *small)}
    return stuck[0] if stuck and all(each.slot[0] in hopeless for each in shortfalls) else None


def _waits_on_itself(census: Census) -> Finding | None:
    return once_long(census, census.waiting_since) if _deadlocked(census) else None


def _deadlock(census: Census, commands: Commands) -> Advice:
    pod, rollouts, slot = census.gated[0], census.around.rollouts, _deadlocked(census)
    queue = census.backlog.queues.cluster_queue_name(census.workloads[0])
    all_of_it = f"All the {slot and slot[1]} of the ClusterQueue {queue} is booked by"
    look = describe(census, commands, ("clusterqueue", queue))
    if driver := pod.traits.owning_pod:
        why = f"{all_of_it} pods that wait for gated pods of their own, as {driver} does."
        return Advice(why, "give the queue more quota, or end one of the pods that book it:", look)
    why = f"{all_of_it} the old pods of a rollout. Those of {pod.traits.parent} stay until"
    why += f" {pod.name} is ready, and {pod.name} waits for their quota."
    owner = rollouts.owners.get((pod.namespace, pod.traits.parent))
    if owner and owner.replicas > rollouts.started[pod.namespace, pod.traits.parent]:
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
    if not is_in_line(census) or census.waits_for(Cause.NEVER, Cause.BLOCKED):
        return None
    since = owed_admission_since(census)
    return waiting_if(since is None or not census.is_long(since), census.waiting_since)


def is_in_line(census: Census) -> bool:
    if not census.waits_for_quota or _is_stranded(census) or census.waits_for(Cause.SITS_OUT):
        return False
    ready = _is_remade(census) or ((census.gated or census.copied) and not census.evicted)
    left_out = backs_off(census) or is_taken_for_short(census) or census.progress.gated_by
    return bool(ready and not left_out)


def owed_admission_since(census: Census) -> float | None:
    """None unless it fits, and is first."""
    if not (census.outlook and census.waits_for(Cause.NOTHING) and is_in_line(census)):
        return None
    moments = census.outlook.since, census.waiting_since, census.progress.since("Requeued")
    return latest([0.0, *moments, *(pod.created_at for pod in census.gated)])


def is_taken_for_short(census: Census) -> bool:
    """Kueue admits no group for as long as it believes that."""
    return census.progress.condition("WaitingForReplacementPods").is_true and not census.short


def backs_off(census: Census) -> bool:
    """Kueue has evicted it for not becoming ready, and has not yet looked for quota again."""
    progress = census.progress
    return census.active and census.evicted and progress.timed_out and not progress.tried_again


def _queued(census: Census, commands: Commands) -> Advice:
    assert census.outlook
    return waiting.advice(census, census.outlook, commands)


def _is_evicted(census: Census) -> Finding | None:
    since = census.progress.since("Evicted")
    under_way = not _is_remade(census) or census.holds_quota or census.waits_for(Cause.SITS_OUT)
    if not (census.active and census.evicted and under_way) or backs_off(census):
        return None
    stops = [pod.deleted_at for pod in census.pods if pod.deleting]
    return waiting_if(not census.is_long(latest([since, *stops])) or _stopping(census), since)


def _stopping(census: Census) -> bool:
    return any(pod.deleting and not pod.gone for pod in census.pods)


def _evicted(census: Census, commands: Commands) -> Advice:
    reason = (census.workload and census.workload.eviction) or "no reason given"
    how = (
        preemption.by_whom(census.workloads[0], census.backlog) or f"Kueue evicted it ({reason}). "
    )
    makes = listed(share.name for share in census.shares) or "whoever launched it"
    pods = f" and {makes} has made new pods" * (not census.group.other_kind)
    cure = f"none is needed: it can start again once there is quota{pods}."
    return Advice(f"{how}Its pods are being stopped.", cure)


def _awaits_a_check(census: Census) -> Finding | None:
    waits = census.active and census.holds_quota and not (census.admitted or census.evicted)
    if census.waits_for_quota and (retry_at := census.progress.retry_at) is not None:
        return waiting_if(not census.is_long(retry_at), census.waiting_since)
    return waiting_if(waits and census.is_wanted, census.progress.since("QuotaReserved"))


def _admission_check(census: Census, commands: Commands) -> Advice:
    if not census.holds_quota:
        why = f"An admission check asks for a retry: {listed(census.progress.awaited_checks)}."
        return Advice(why, "none is needed. Kueue queues it again after that check's backoff.")
    books = quota.format_quota(quota.reserved(census.workloads[0])) or "its quota"
    if checks := listed(census.progress.awaited_checks):
        why = f"It books {books}, and waits for an admission check: {checks}."
        return Advice(why, "none is needed, unless the controller of that check is down.")
    why = f"It books {books}, and Kueue waits for new nodes before it admits it."
    why += quoted("Kueue", census.progress.condition("Admitted").message)
    return Advice(why, "none is needed, unless the autoscaler fails to add the nodes.")


DIAGNOSES = (
    Diagnosis("inadmissible", _is_inadmissible, _inadmissible, symptom=False, of_any_kind=True),
    Diagnosis("blocked", _is_blocked, _blocked, symptom=True, of_any_kind=True, in_the_cache=False),
    Diagnosis("waits-on-itself", _waits_on_itself, _deadlock, symptom=True, in_the_cache=False),
    Diagnosis("queued", _is_queued, _queued, symptom=True, of_any_kind=True, routine=True),
    Diagnosis("evicted", _is_evicted, _evicted, symptom=True, of_any_kind=True),
    Diagnosis("admission-check", _awaits_a_check, _admission_check, symptom=True, of_any_kind=True),
)
