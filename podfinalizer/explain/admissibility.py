"""Whether a Workload's queue exists, runs, and could ever fit it.

The queues answer where they can be read, and Kueue's last words on the Workload where they cannot.
This is no scheduler: what is not proved impossible is taken to be possible.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from podfinalizer.core import quota
from podfinalizer.core.model import Refusal, Workload
from podfinalizer.core.queues import ClusterQueue, Queues

_BROKEN_QUEUE = {"Inadmissible", "Misconfigured"}  # reasons of QuotaReserved=False
_STOPPED_QUEUE = {"Suspended", "ClusterQueueStopped", "LocalQueueStopped"}
_MAKE_IT_FIT = "give the queue the quota or a flavor that fits, or create the pods again to fit."
_HEARSAY = " Its queue could not be read, so this rests on Kueue's last words, which can be old."


class Obstacle(Struct, frozen=True):
    why: str
    cure: str
    look_at: tuple[str, ...] = ()  # as `kubectl describe` takes it; else the Workload
    by_a_person: bool = False  # who will start the queue again, so this is a wait


def obstacle(workload: Workload, queues: Queues) -> Obstacle | None:
    queue = queues.cluster.get(queues.cluster_queue_name(workload))
    return _of_the_queue(workload, queues, queue) or _of_the_workload(workload, queues, queue)


def _of_the_queue(
    workload: Workload, queues: Queues, queue: ClusterQueue | None
) -> Obstacle | None:
    local = queues.local_queue_of(workload)
    if local is None:
        if queues.has_every("localqueues", workload.namespace):
            why = f"Its LocalQueue {workload.queue or '(none)'} does not exist."
            cure = "create that LocalQueue, or create the pods again under one of these:"
            return Obstacle(why, cure, ("localqueues",))
        return _by_kueues_word(workload)
    look_at = ("clusterqueue", local.cluster_queue)
    reason = local.active.reason if local.active and not local.active.holds else ""
    if queue is None and (
        queues.has_every("clusterqueues") or reason == "ClusterQueueDoesNotExist"
    ):
        why = f"Its LocalQueue {local.name} names the ClusterQueue {local.cluster_queue}"
        cure = "have an administrator create that ClusterQueue, or use another LocalQueue:"
        return Obstacle(f"{why}, which does not exist.", cure, ("localqueues",))
    for kind, each in (("LocalQueue", local), ("ClusterQueue", queue)):
        if each and each.stop_policy:
            why = f"A person has put the {kind} {each.name} on {each.stop_policy}."
            cure = "whoever stopped the queue sets its spec.stopPolicy back to None."
            return Obstacle(why, cure, (kind.lower(), each.name), by_a_person=True)
    if queue and queue.active and not queue.active.holds and queue.active.reason != "Stopped":
        why = f'Its ClusterQueue {queue.name} is inactive. Kueue says: "{queue.active.message}"'
        return Obstacle(why, "have an administrator mend what that names.", look_at)
    if queue is None and reason == "ClusterQueueIsInactive":
        why = f"Its ClusterQueue {local.cluster_queue} is inactive. It is either on Hold or broken,"
        why += " and only the ClusterQueue, which could not be read, says which."
        return Obstacle(why, "have an administrator look at it:", look_at, _was_stopped(workload))
    return None


def _was_stopped(workload: Workload) -> bool:
    said = map(workload.progress.condition, ("QuotaReserved", "Requeued"))
    return any(not each.holds and each.reason in _STOPPED_QUEUE for each in said)


def _by_kueues_word(workload: Workload) -> Obstacle | None:
    if _was_stopped(workload):
        cure = "whoever stopped the queue sets its spec.stopPolicy back to None."
        return Obstacle(f"A person has put its queue on Hold.{_HEARSAY}", cure, by_a_person=True)
    if workload.progress.condition("QuotaReserved").reason in _BROKEN_QUEUE:
        why = f"Its queue is missing, stopped or broken.{_HEARSAY}"
        return Obstacle(why, "create or mend the queue that Kueue names.")
    return None


def _of_the_workload(
    workload: Workload, queues: Queues, queue: ClusterQueue | None
) -> Obstacle | None:
    refusals = workload.progress.refusals
    if any(each.kind == "invalid" for each in refusals):
        return Obstacle("Kueue refuses it as it is.", "mend what Kueue names.")
    if queue is None:
        too_large = workload.progress.condition("QuotaReserved").reason == "ExceedsMaxQuota"
        if too_large or any(map(_no_named_flavor_fits, _by_role(refusals).values())):
            return Obstacle(f"It can never fit in its queue.{_HEARSAY}", _MAKE_IT_FIT)
        return None
    for cause in _proofs(workload, queues, queue):
        why = f"It can never fit in the ClusterQueue {queue.name}: {cause}."
        return Obstacle(why, _MAKE_IT_FIT, ("clusterqueue", queue.name))
    return None


def _by_role(refusals: Sequence[Refusal]) -> defaultdict[str, list[Refusal]]:
    found = defaultdict(list)
    for each in refusals:
        found[each.role].append(each)
    return found


def _no_named_flavor_fits(refusals: Sequence[Refusal]) -> bool:
    """A flavor that is not named may fit, so a taint or an affinity alone proves nothing."""
    kinds = {each.kind for each in refusals}
    ruled_out = {each.flavor for each in refusals if each.kind != "busy"}
    all_ruled_out = ruled_out >= {each.flavor for each in refusals}
    return "resource" in kinds or (all_ruled_out and bool(kinds & {"size", "topology"}))


def _proofs(workload: Workload, queues: Queues, queue: ClusterQueue) -> Iterator[str]:
    for resource, amount in quota.requested(workload).items():
        most = [queues.at_most(queue, (flavor, resource)) for flavor in queue.flavors_of(resource)]
        # Each role gets one flavor, and different roles can get different ones.
        limit = max(most, default=0) if len(workload.roles) == 1 else sum(most)
        if most and amount > limit:
            needs, gives = quota.spelled({resource: amount}), quota.quantity(resource, limit)
            yield f"it needs {needs}, and the queue can give {gives} at the most"
    said = _by_role(workload.progress.refusals)
    for role, _ in workload.roles:
        ruled_out, needs_of_role = set(), quota.requested(workload, role)
        for each in said[role]:
            if each.kind == "resource" and not queue.flavors_of(each.resource):
                yield f"the queue has no quota for {each.resource}"
            if _still_holds(each, queues, queue):
                ruled_out.add(each.flavor)
        for flavor, resource in queue.shares:
            if needs_of_role.get(resource, 0) > queues.at_most(queue, (flavor, resource)):
                ruled_out.add(flavor)
        for resource in dict.fromkeys(resource for _, resource in queue.shares):
            if ruled_out.issuperset(flavors := queue.flavors_of(resource)):
                yield f"each of its flavors ({', '.join(flavors)}) refuses the pods for good"


def _still_holds(refusal: Refusal, queues: Queues, queue: ClusterQueue) -> bool:
    slot = refusal.flavor, refusal.resource
    if refusal.kind != "size" or slot not in queue.shares:
        return refusal.kind in ("taint", "affinity", "topology")
    # The quota may have grown since Kueue looked.
    asked = quota.parse(refusal.before) + quota.parse(refusal.amount)
    return asked > queues.at_least(queue, slot) if asked else bool(queue.cohort)
