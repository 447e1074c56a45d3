"""Says what keeps a Workload out of its queue until someone acts."""

from typing import NamedTuple

from msgspec import Struct

from podfinalizer.objects.queues import UNLIMITED, ClusterQueue, Queues
from podfinalizer.objects.quota import format_quota
from podfinalizer.objects.workloads import Word, Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.domains import describe_pinning, why_no_nodes
from podfinalizer.scheduling.fit import Fit
from podfinalizer.scheduling.needs import Demand
from podfinalizer.scheduling.witnesses import is_confirmed, kueue_disputes, rule_out_every_flavor
from podfinalizer.scheduling.wording import describe_never
from podfinalizer.text import counted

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
    is_confirmed: bool = True  # if not, only the simulation says so, and it may lack a setting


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
        _cycle(queue, backlog)
        or _inactive_queue(workload, backlog.queues, queue)
        or _unselected_namespace(workload, demand, backlog, queue)
        or _refusal(workload, demand)
        or _no_fit(workload, demand, backlog, queue)
        or _undeclared_by_the_message(demand, queue)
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
    if active.reason == "FlavorNotFound" and queues.flavors.keys() >= set(queue.flavors):
        return None  # the flavor has just been created
    # The reason Stopped hides any other reason. The message then lists that after a comma.
    if active.reason == "Stopped" and "," not in active.message:
        return None
    if active.reason == "Ready":
        return Obstacle(
            f"Its ClusterQueue {queue.name} is inactive, and Kueue names no cause. That happens to"
            " a queue that Kueue has first seen below a cycle of Cohorts.",
            "have an administrator see that no Cohort is its own ancestor, and then restart Kueue:",
            LookAt("cohort"),
        )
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
        " Kueue admits nothing there, whatever the queue's status says.",
        f"have an administrator remove that Cohort's {to_remove}, and then restart Kueue. It loads"
        " only part of a ClusterQueue that it first sees below a cycle, and can crash on it:",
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
    # Kueue checks the limits first, so any message on flavors shows that it has found no fault.
    if demand.violation and demand.shape.word in (Word.NONE, Word.FAULT):
        name, bound, resource, amount = demand.violation
        return Obstacle(
            f"It breaks the LimitRange {name}, whose {bound} is"
            f" {format_quota({resource: amount})}.",
            "create it again within that limit, or have an administrator change the LimitRange.",
            stops_the_line=True,
            is_confirmed=False,
        )
    return None


def _no_fit(
    workload: Workload, demand: Demand, backlog: Backlog, queue: ClusterQueue
) -> Obstacle | None:
    no_fit = backlog.fit_when_idle(demand, queue.name)
    if isinstance(no_fit, Fit) or kueue_disputes(no_fit, workload, demand, backlog, queue):
        return None
    why = f"It can never fit in the ClusterQueue {queue.name}. "
    why += describe_never(no_fit, workload, demand, backlog, queue)
    cure = _MAKE_IT_FIT
    if running := demand.shape.replaces:
        why = f"It runs with {counted(running.size, 'pod')}, and is to grow. What it adds can never"
        why += f" fit in the ClusterQueue {queue.name}. "
        why += describe_never(no_fit, workload, demand, backlog, queue)
        cure = "scale it back, or have an administrator change the queue:"
    elif demand.known and not demand.counted and not no_fit.refused:
        why += " That goes by its template, since Kueue has not counted its requests yet."
    return Obstacle(
        why,
        cure,
        LookAt("clusterqueue", queue.name),
        quotes="QuotaReserved" if demand.shape.word in (Word.WAITS, Word.UNCLEAR) else "",
        stops_the_line=True,
        is_confirmed=is_confirmed(demand, backlog),
    )


def _undeclared_by_the_message(demand: Demand, queue: ClusterQueue) -> Obstacle | None:
    """Kueue can refuse a resource that the simulation lacks, or takes to be harmless."""
    for refusal in demand.refusals:
        if refusal.kind == "resource" and not queue.covers(refusal.resource):
            why = f"It can never fit in the ClusterQueue {queue.name}. It needs {refusal.resource},"
            why += " for which the queue has no quota."
            look_at = LookAt("clusterqueue", queue.name)
            return Obstacle(why, _MAKE_IT_FIT, look_at, "QuotaReserved", stops_the_line=True)
    return None


def _no_fit_by_the_message(workload: Workload, demand: Demand) -> Obstacle | None:
    # Where Kueue gives sizes, those say more than its reason does. The reason also counts what the
    # earlier roles took, and those may get other flavors tomorrow.
    is_too_large = workload.progress.condition("QuotaReserved").reason == "ExceedsMaxQuota"
    is_too_large = is_too_large and not demand.was_refused_for("size")
    refusals_by_role = (
        [refusal for refusal in demand.refusals if refusal.role == need.role]
        for need in demand.needs
    )
    if is_too_large or any(map(rule_out_every_flavor, refusals_by_role)):
        why = f"It can never fit in its queue. {_BY_THE_MESSAGE}"
        return Obstacle(why, _MAKE_IT_FIT, quotes="QuotaReserved", stops_the_line=True)
    return None


def _no_nodes(
    workload: Workload, demand: Demand, backlog: Backlog, queue: ClusterQueue
) -> Obstacle | None:
    why = why_no_nodes(demand, backlog, queue)
    if not why:
        return None
    cure = "add nodes, free them of pods that Kueue does not manage, or ask for less:"
    if describe_pinning(workload):
        cure = "have the Workload made again from pods that do not name that node:"
    elif demand.was_refused_for("excluded"):
        cure = (
            "create it again with the tolerations and the selector for those nodes, or change them:"
        )
    return Obstacle(
        why + describe_pinning(workload),
        cure,
        quotes="QuotaReserved",
        stops_the_line=True,
        is_confirmed=demand.was_refused_for("nodes") or is_confirmed(demand, backlog),
    )
