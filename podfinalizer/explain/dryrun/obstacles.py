"""Could it ever start? Each test gives what keeps a Workload out until someone acts."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec import Struct

from podfinalizer.explain.dryrun import wording
from podfinalizer.explain.dryrun.backlog import Backlog
from podfinalizer.explain.dryrun.fit import misfit, usable_slots
from podfinalizer.explain.dryrun.needs import Demand
from podfinalizer.explain.dryrun.tree import Node
from podfinalizer.objects import quota
from podfinalizer.objects.queues import UNLIMITED, ClusterQueue, FlavorResource, Queues
from podfinalizer.objects.workloads import Refusal, Workload

_BROKEN_QUEUE = {"Inadmissible", "Misconfigured", "Suspended"}  # reasons of QuotaReserved=False
_DRAINED = {"ClusterQueueStopped", "LocalQueueStopped"}  # reasons of an eviction
_OWN_NAME = "kubernetes.io/metadata.name"
_MAKE_IT_FIT = "create it again so that it fits, or have an administrator change the queue:"
_HEARSAY = " Its queue could not be read, so this rests on Kueue's last message, which can be old."


class Obstacle(Struct, frozen=True):
    why: str
    cure: str
    look_at: tuple[str, ...] = ()  # as `kubectl describe` takes it; else the Workload
    quotes: str = ""  # the condition whose message is the evidence
    stops_the_line: bool = False  # Kueue keeps it at the head of a StrictFIFO queue


def obstacle(workload: Workload, needs: Demand, backlog: Backlog) -> Obstacle | None:
    queue = backlog.queues.cluster_queue_of(workload)
    return (
        _broken_queue(workload, backlog.queues, queue)
        or (queue and _cycle(queue, backlog))
        or _namespace(workload, needs, backlog, queue)
        or _refusal(workload, needs)
        or (_no_fit(workload, needs, backlog, queue) if queue else _no_fit_said(workload, needs))
        or (queue and _no_nodes(workload, needs, backlog, queue))
        or None
    )


def was_drained(workload: Workload) -> bool:
    """A person has put its queue on HoldAndDrain, and Kueue has not requeued it since."""
    requeued = workload.progress.condition("Requeued")
    return not requeued.is_true and requeued.reason in _DRAINED


def _broken_queue(
    workload: Workload, queues: Queues, queue: ClusterQueue | None
) -> Obstacle | None:
    if (local := queues.local_queue_of(workload)) is None:
        return _missing_local_queue(workload, queues)
    look_at, state = ("clusterqueue", local.cluster_queue), local.active
    if queue:
        # The reason Stopped hides any other, which only the message then lists after a comma.
        state = queue.active
        if state and not state.is_true and (state.reason != "Stopped" or "," in state.message):
            why = f'Its ClusterQueue {queue.name} is inactive. Kueue says: "{state.message}"'
            return Obstacle(why, "have an administrator fix what that names:", look_at)
        return None
    reason = state.reason if state else ""
    unlisted = queues.has_every("clusterqueues") and not (state and state.is_true)
    if unlisted or reason == "ClusterQueueDoesNotExist":
        why = f"Its LocalQueue {local.name} names the ClusterQueue {local.cluster_queue}"
        cure = "have an administrator create that ClusterQueue, or use another LocalQueue:"
        return Obstacle(f"{why}, which does not exist.", cure, ("localqueues",))
    if reason == "ClusterQueueIsInactive" and not was_drained(workload):
        why = f"Its ClusterQueue {local.cluster_queue} is inactive. It is either on Hold or broken,"
        why += " and only the ClusterQueue, which could not be read, says which."
        return Obstacle(why, "have an administrator look at it:", look_at)
    return None


def _missing_local_queue(workload: Workload, queues: Queues) -> Obstacle | None:
    look_at = ("localqueues",)
    is_missing = queues.has_every("localqueues", workload.namespace)
    is_broken = workload.progress.condition("QuotaReserved").reason in _BROKEN_QUEUE
    if not workload.queue and (is_missing or is_broken):
        cure = "give it the label kueue.x-k8s.io/queue-name, with one of these:"
        return Obstacle("It names no queue: it lacks kueue.x-k8s.io/queue-name.", cure, look_at)
    if is_missing:
        cure = "create that LocalQueue, or set kueue.x-k8s.io/queue-name to one of these:"
        return Obstacle(f"Its LocalQueue {workload.queue} does not exist.", cure, look_at)
    if is_broken and not was_drained(workload):
        why = f"Its queue is missing, on Hold or broken.{_HEARSAY}"
        return Obstacle(why, "create or fix the queue that Kueue names:", look_at, "QuotaReserved")
    return None


def _cycle(queue: ClusterQueue, backlog: Backlog) -> Obstacle | None:
    if backlog.idle.root(queue.name):
        return None
    name, cohorts, above = queue.cohort, backlog.queues.cohorts, dict[str, None]()
    while name not in above:
        above[name], name = None, cohorts[name].parent
    cycle = list(above)[list(above).index(name) :]

    def has_limits(cohort: str) -> bool:  # which Kueue refuses on a Cohort with no parent
        quotas = cohorts[cohort].quotas.values()
        return any(min(each.borrowing_limit, each.lending_limit) < UNLIMITED for each in quotas)

    name = min(cycle, key=has_limits)
    why = f"Its ClusterQueue {queue.name} is below a cycle: the Cohort {name} is its own ancestor."
    why += " Kueue admits nothing there, though the queue shows as active."
    limits = ", and its borrowing and lending limits" * has_limits(name)
    cure = f"have an administrator remove that Cohort's spec.parentName{limits}:"
    return Obstacle(why, cure, ("cohort", name))


def _namespace(
    workload: Workload, needs: Demand, backlog: Backlog, queue: ClusterQueue | None
) -> Obstacle | None:
    name, found = backlog.queues.cluster_queue_name(workload), backlog.survey.namespace
    look_at = ("clusterqueue", name) if name else ()
    if queue and queue.namespaces is None:
        why = f"Its ClusterQueue {name} has no namespaceSelector, and so selects no namespace."
        cure = "have an administrator set that; `namespaceSelector: {}` selects all namespaces:"
        return Obstacle(why, cure, look_at)
    labels = namespace.labels if (namespace := found(workload.namespace)) else None
    selector = (queue and queue.namespaces) or ()
    if queue and (labels is not None or all(each.key == _OWN_NAME for each in selector)):
        known = {_OWN_NAME: workload.namespace, **dict(labels or ())}
        unmet = next((each.key for each in selector if not each.is_met_by(known)), None)
        evidence = unmet and f", because of the label {unmet}."
    else:
        evidence = ", by Kueue's last message." * needs.says("selector")
    if not evidence:
        return None
    why = f"Its ClusterQueue's namespaceSelector does not select {workload.namespace}{evidence}"
    cure = "use another queue, or have an administrator change that selector or the Namespace:"
    return Obstacle(why, cure, look_at)


def _refusal(workload: Workload, needs: Demand) -> Obstacle | None:
    requeued = workload.progress.condition("Requeued")
    if not requeued.is_true and requeued.reason == "Inadmissible":
        cure = "fix what Kueue names. If it still waits then, delete it and create it again:"
        return Obstacle("Kueue refuses to queue it.", cure, quotes="Requeued")
    if needs.says("invalid"):
        cure = "fix what Kueue names:"
        return Obstacle("Kueue refuses it as it is.", cure, (), "QuotaReserved", True)
    return None


def most(slot: FlavorResource, needs: Demand, backlog: Backlog, queue: ClusterQueue) -> Decimal:
    """What the queue could get if all were idle."""
    queues, seen = backlog.queues, backlog.idle.available(queue.name, slot)
    if not queue.cohort or (queues.has_every("clusterqueues") and queues.has_every("cohorts")):
        return seen
    # Some lenders may not have been read. Kueue's message has counted them, but can be old.
    said = (
        quota.parse(r.most) for r in needs.refusals if r.most and (r.flavor, r.resource) == slot
    )
    own = queue.quotas[slot]
    return min(own.nominal + own.borrowing_limit, max(seen, next(said, UNLIMITED)))


def _no_fit(
    workload: Workload, needs: Demand, backlog: Backlog, queue: ClusterQueue
) -> Obstacle | None:
    found = misfit(needs.needs, queue, lambda slot: most(slot, needs, backlog, queue))
    if found is None:
        return None

    def limits(slot: FlavorResource) -> Iterator[tuple[Node, str, Decimal]]:
        own = queue.quotas[slot]  # its own limit is known, even if the lenders were not read
        if queue.cohort and most(slot, needs, backlog, queue) == own.nominal + own.borrowing_limit:
            yield ("ClusterQueue", queue.name), "borrowingLimit", own.borrowing_limit
        yield from backlog.idle.limits(queue.name, slot)

    why = f"It can never fit in the ClusterQueue {queue.name}."
    why += f" {wording.misfit(found, workload, needs, limits)}"
    if needs.known and not (needs.counted or found.refused):
        why += " That goes by its template, since Kueue has not counted its requests yet."
    return Obstacle(why, _MAKE_IT_FIT, ("clusterqueue", queue.name), stops_the_line=True)


def _no_fit_said(workload: Workload, needs: Demand) -> Obstacle | None:
    too_large = workload.progress.condition("QuotaReserved").reason == "ExceedsMaxQuota"
    by_role = ([each for each in needs.refusals if each.role == n.role] for n in needs.needs)
    # Where Kueue gives sizes, they say more: what the earlier roles took can be another's tomorrow.
    if (too_large and not needs.says("size")) or any(map(_no_named_flavor_fits, by_role)):
        why = f"It can never fit in its queue.{_HEARSAY}"
        return Obstacle(why, _MAKE_IT_FIT, (), "QuotaReserved", stops_the_line=True)
    return None


def _no_named_flavor_fits(refusals: list[Refusal]) -> bool:
    """A flavor that is not named may fit, so a taint or an affinity alone proves nothing."""

    def lasts(it: Refusal) -> bool:
        alone = not (it.amount and it.most) or quota.parse(it.amount) > quota.parse(it.most)
        return it.kind not in ("busy", "nodes") and alone

    kinds = {each.kind for each in refusals if lasts(each)}
    ruled_out = {each.flavor for each in refusals if lasts(each)}
    all_ruled_out = ruled_out >= {each.flavor for each in refusals}
    return "resource" in kinds or (all_ruled_out and bool(kinds & {"size", "topology", "level"}))


def _no_nodes(
    workload: Workload, needs: Demand, backlog: Backlog, queue: ClusterQueue
) -> Obstacle | None:
    """The controller sees no Workloads, and so not who books a flavor."""
    if not (needs.says("nodes") and backlog.workloads) or booked_nodes(needs, backlog, queue):
        return None
    why = "No nodes have room for its topology, and no Workload books those nodes, so none will"
    why += f" make room.{pinning(workload)}"
    cure = "add nodes, free them of pods that Kueue does not manage, or ask for less:"
    if pinning(workload):
        cure = "have the Workload made again from pods that do not name that node:"
    return Obstacle(why, cure, (), "QuotaReserved", stops_the_line=True)


def booked_nodes(needs: Demand, backlog: Backlog, queue: ClusterQueue) -> list[FlavorResource]:
    """The quotas that it could be given on nodes where some Workload runs."""
    flavors = backlog.queues.flavors
    slots = dict(usable_slots(needs.needs, queue))
    placed = (slot for slot in slots if slot[0] not in flavors or flavors[slot[0]].has_topology)
    return [slot for slot in placed if slot[0] in backlog.booked_flavors]


def pinning(workload: Workload) -> str:
    nodes = ", ".join(sorted({n for each in workload.progress.templates for n in each.pinned_to}))
    return nodes and f" Its template names the node {nodes}, by kubernetes.io/hostname."
