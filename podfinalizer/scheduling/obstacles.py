"""Says what keeps a Workload out of its queue until someone acts."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.objects.queues import UNLIMITED, ClusterQueue, FlavorResource, Queues
from podfinalizer.objects.quota import parse
from podfinalizer.objects.workloads import Refusal, Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.fit import usable_quotas, why_no_fit
from podfinalizer.scheduling.needs import Demand
from podfinalizer.scheduling.tree import Limit, queue_node
from podfinalizer.scheduling.wording import describe_no_fit

_BROKEN_QUEUE = {"Inadmissible", "Misconfigured", "Suspended"}  # reasons of QuotaReserved=False
_DRAINED = {"ClusterQueueStopped", "LocalQueueStopped"}  # reasons of an eviction
_NAME_LABEL = "kubernetes.io/metadata.name"
_MAKE_IT_FIT = "create it again so that it fits, or have an administrator change the queue:"
_BY_THE_MESSAGE = (
    "Its queue could not be read, so this goes by Kueue's last message, which can be old."
)


class LookAt(NamedTuple):
    """One of Kueue's objects, or with no name all of a kind, for a person to look at."""

    kind: str
    name: str = ""


class Obstacle(Struct, frozen=True):
    why: str
    cure: str
    look_at: LookAt | None = None  # by default, the Workload
    quotes: str = ""  # the type of the condition whose message is the evidence
    stops_the_line: bool = False  # Kueue keeps the Workload at the head of a StrictFIFO queue


def find_obstacle(workload: Workload, demand: Demand, backlog: Backlog) -> Obstacle | None:
    queue = backlog.queues.cluster_queue_of(workload)
    if queue is None:
        return (
            _missing_queue(workload, backlog.queues)
            or _unselected_by_the_message(workload, demand, backlog)
            or _refusal(workload, demand)
            or _no_fit_by_the_message(workload, demand)
        )
    return (
        _inactive_queue(workload, backlog.queues, queue)
        or _cycle(queue, backlog)
        or _unselected_namespace(workload, demand, backlog, queue)
        or _refusal(workload, demand)
        or _no_fit(workload, demand, backlog, queue)
        or _no_nodes(workload, demand, backlog, queue)
    )


def was_drained(workload: Workload) -> bool:
    """Return True if its queue was put on HoldAndDrain, and Kueue has not requeued it since."""
    requeued = workload.progress.condition("Requeued")
    return not requeued.is_true and requeued.reason in _DRAINED


def _missing_queue(workload: Workload, queues: Queues) -> Obstacle | None:
    """Judge a Workload whose ClusterQueue is not among those that were read."""
    local = queues.local_queue_of(workload)
    if local is None:
        return _missing_local_queue(workload, queues)
    reason = local.active.reason if local.active else ""
    is_active = local.active is not None and local.active.is_true
    if reason == "ClusterQueueDoesNotExist" or (
        queues.has_every("clusterqueues") and not is_active
    ):
        return Obstacle(
            f"Its LocalQueue {local.name} names the ClusterQueue {local.cluster_queue},"
            " which does not exist.",
            "have an administrator create that ClusterQueue, or use another LocalQueue:",
            LookAt("localqueue"),
        )
    if reason == "ClusterQueueIsInactive" and not was_drained(workload):
        return Obstacle(
            f"Its ClusterQueue {local.cluster_queue} is inactive. It is either on Hold or broken,"
            " and only the ClusterQueue, which could not be read, says which.",
            "have an administrator look at it:",
            LookAt("clusterqueue", local.cluster_queue),
        )
    return None


def _missing_local_queue(workload: Workload, queues: Queues) -> Obstacle | None:
    look_at = LookAt("localqueue")
    is_missing = queues.has_every("localqueues", workload.namespace)
    is_broken = workload.progress.condition("QuotaReserved").reason in _BROKEN_QUEUE
    if not workload.queue and (is_missing or is_broken):
        cure = "give it the label kueue.x-k8s.io/queue-name, with one of these:"
        return Obstacle("It names no queue: it lacks kueue.x-k8s.io/queue-name.", cure, look_at)
    if is_missing:
        cure = "create that LocalQueue, or set kueue.x-k8s.io/queue-name to one of these:"
        return Obstacle(f"Its LocalQueue {workload.queue} does not exist.", cure, look_at)
    if is_broken and not was_drained(workload):
        why = f"Its queue is missing, on Hold or broken. {_BY_THE_MESSAGE}"
        return Obstacle(why, "create or fix the queue that Kueue names:", look_at, "QuotaReserved")
    return None


def _inactive_queue(workload: Workload, queues: Queues, queue: ClusterQueue) -> Obstacle | None:
    local = queues.local_queue_of(workload)
    if local is None:
        return _missing_local_queue(workload, queues)
    active = queue.active
    if active is None or active.is_true:
        return None
    # The reason Stopped hides any other reason. The message then lists that after a comma.
    if active.reason == "Stopped" and "," not in active.message:
        return None
    return Obstacle(
        f'Its ClusterQueue {queue.name} is inactive. Kueue says: "{active.message}"',
        "have an administrator fix what that names:",
        LookAt("clusterqueue", local.cluster_queue),
    )


def _cycle(queue: ClusterQueue, backlog: Backlog) -> Obstacle | None:
    if backlog.idle.root(queue.name):
        return None
    cohorts = backlog.queues.cohorts
    ancestors: dict[str, int] = {}  # with their distances from the queue
    name = queue.cohort
    while name not in ancestors:
        ancestors[name] = len(ancestors)
        name = cohorts[name].parent
    cycle = list(ancestors)[ancestors[name] :]

    def has_limits(cohort: str) -> bool:
        quotas = cohorts[cohort].quotas.values()
        return any(min(quota.borrowing_limit, quota.lending_limit) < UNLIMITED for quota in quotas)

    # Kueue refuses limits on a Cohort with no parent, so a Cohort without them is easier to fix.
    easiest = min(cycle, key=has_limits)
    to_remove = "spec.parentName"
    if has_limits(easiest):
        to_remove += ", and its borrowing and lending limits"
    return Obstacle(
        f"Its ClusterQueue {queue.name} is below a cycle: the Cohort {easiest} is its own ancestor."
        " Kueue admits nothing there, though the queue shows as active.",
        f"have an administrator remove that Cohort's {to_remove}:",
        LookAt("cohort", easiest),
    )


def _unselected_namespace(
    workload: Workload, demand: Demand, backlog: Backlog, queue: ClusterQueue
) -> Obstacle | None:
    if queue.namespaces is None:
        return Obstacle(
            f"Its ClusterQueue {queue.name} has no namespaceSelector, and so selects no namespace.",
            "have an administrator set that; `namespaceSelector: {}` selects all namespaces:",
            LookAt("clusterqueue", queue.name),
        )
    namespace = backlog.snapshot.namespace(workload.namespace)
    labels = namespace.labels if namespace else None
    needs_labels = any(requirement.key != _NAME_LABEL for requirement in queue.namespaces)
    if labels is None and needs_labels:
        return _unselected_by_the_message(workload, demand, backlog)
    known_labels = {_NAME_LABEL: workload.namespace, **dict(labels or ())}
    for requirement in queue.namespaces:
        if not requirement.is_met_by(known_labels):
            return _unselected(workload, queue.name, f"because of the label {requirement.key}")
    return None


def _unselected_by_the_message(
    workload: Workload, demand: Demand, backlog: Backlog
) -> Obstacle | None:
    if not demand.was_refused_for("selector"):
        return None
    queue_name = backlog.queues.cluster_queue_name(workload)
    return _unselected(workload, queue_name, "by Kueue's last message")


def _unselected(workload: Workload, queue_name: str, evidence: str) -> Obstacle:
    return Obstacle(
        f"Its ClusterQueue's namespaceSelector does not select {workload.namespace}, {evidence}.",
        "use another queue, or have an administrator change that selector or the Namespace:",
        LookAt("clusterqueue", queue_name) if queue_name else None,
    )


def _refusal(workload: Workload, demand: Demand) -> Obstacle | None:
    requeued = workload.progress.condition("Requeued")
    if not requeued.is_true and requeued.reason == "Inadmissible":
        cure = "fix what Kueue names. If it still waits then, delete it and create it again:"
        return Obstacle("Kueue refuses to queue it.", cure, quotes="Requeued")
    if demand.was_refused_for("invalid"):
        return Obstacle(
            "Kueue refuses it as it is.",
            "fix what Kueue names:",
            quotes="QuotaReserved",
            stops_the_line=True,
        )
    return None


def most_when_idle(
    quota: FlavorResource, demand: Demand, backlog: Backlog, queue: ClusterQueue
) -> Decimal:
    """Return how much of a quota the queue could get if nothing ran."""
    queues = backlog.queues
    seen = backlog.idle.available(queue.name, quota)
    if not queue.cohort or (queues.has_every("clusterqueues") and queues.has_every("cohorts")):
        return seen
    # Some lenders may not have been read. Kueue's message has counted them, but it can be old.
    by_the_message = UNLIMITED
    for refusal in demand.refusals:
        if refusal.most and FlavorResource(refusal.flavor, refusal.resource) == quota:
            by_the_message = parse(refusal.most)
            break
    own = queue.quotas[quota]
    return min(own.nominal + own.borrowing_limit, max(seen, by_the_message))


def _no_fit(
    workload: Workload, demand: Demand, backlog: Backlog, queue: ClusterQueue
) -> Obstacle | None:
    most = partial(most_when_idle, demand=demand, backlog=backlog, queue=queue)
    no_fit = why_no_fit(demand.needs, queue, most)
    if no_fit is None:
        return None

    def limits(quota: FlavorResource) -> Iterator[Limit]:
        own = queue.quotas[quota]  # its own limit is known, even if the lenders were not read
        if queue.cohort and most(quota) == own.nominal + own.borrowing_limit:
            yield Limit(queue_node(queue.name), "borrowingLimit", own.borrowing_limit)
        yield from backlog.idle.limits(queue.name, quota)

    why = f"It can never fit in the ClusterQueue {queue.name}. "
    why += describe_no_fit(no_fit, workload, demand, limits, when_idle=True)
    if demand.known and not demand.counted and not no_fit.refused:
        why += " That goes by its template, since Kueue has not counted its requests yet."
    return Obstacle(why, _MAKE_IT_FIT, LookAt("clusterqueue", queue.name), stops_the_line=True)


def _no_fit_by_the_message(workload: Workload, demand: Demand) -> Obstacle | None:
    # Where Kueue gives sizes, those say more than its reason does. The reason also counts what the
    # earlier roles took, and those may get other flavors tomorrow.
    is_too_large = workload.progress.condition("QuotaReserved").reason == "ExceedsMaxQuota"
    is_too_large = is_too_large and not demand.was_refused_for("size")
    refusals_by_role = (
        [refusal for refusal in demand.refusals if refusal.role == need.role]
        for need in demand.needs
    )
    if is_too_large or any(map(_rule_out_every_flavor, refusals_by_role)):
        why = f"It can never fit in its queue. {_BY_THE_MESSAGE}"
        return Obstacle(why, _MAKE_IT_FIT, quotes="QuotaReserved", stops_the_line=True)
    return None


def _rule_out_every_flavor(refusals: Sequence[Refusal]) -> bool:
    """Return True if the refusals of one role prove that it can never fit."""
    lasting = [refusal for refusal in refusals if _lasts(refusal)]
    kinds = {refusal.kind for refusal in lasting}
    if "resource" in kinds:
        return True
    all_ruled_out = {found.flavor for found in lasting} >= {found.flavor for found in refusals}
    # A flavor that the message does not name may fit, so a taint or an affinity proves nothing.
    return all_ruled_out and not kinds.isdisjoint({"size", "topology", "level"})


def _lasts(refusal: Refusal) -> bool:
    if refusal.kind in ("busy", "nodes"):
        return False
    if refusal.amount and refusal.most:  # the role must be too large by itself
        return parse(refusal.amount) > parse(refusal.most)
    return True


def _no_nodes(
    workload: Workload, demand: Demand, backlog: Backlog, queue: ClusterQueue
) -> Obstacle | None:
    if not demand.was_refused_for("nodes") or not backlog.sees_workloads:
        return None
    if topology_flavors_in_use(demand, backlog, queue):
        return None
    why = "No nodes have room for its topology, and no Workload uses those nodes, so none will"
    why += f" make room.{describe_pinning(workload)}"
    cure = "add nodes, free them of pods that Kueue does not manage, or ask for less:"
    if describe_pinning(workload):
        cure = "have the Workload made again from pods that do not name that node:"
    return Obstacle(why, cure, quotes="QuotaReserved", stops_the_line=True)


def topology_flavors_in_use(demand: Demand, backlog: Backlog, queue: ClusterQueue) -> set[str]:
    """Return the flavors that it could get, that may have a topology, and that others use."""
    flavors = backlog.queues.flavors
    usable = {quota.flavor for quota, _ in usable_quotas(demand.needs, queue)}
    with_topology = {name for name in usable if name not in flavors or flavors[name].has_topology}
    return with_topology & backlog.flavors_in_use


def describe_pinning(workload: Workload) -> str:
    """Return a sentence, after a space, on the nodes that the Workload names. It may be empty."""
    nodes = {node for template in workload.progress.templates for node in template.pinned_to}
    if not nodes:
        return ""
    return f" Its template names the node {', '.join(sorted(nodes))}, by kubernetes.io/hostname."
