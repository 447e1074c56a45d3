"""A ClusterQueue as a whole: its quota, who holds it, and who waits."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.explain.wording import title
from podfinalizer.objects.queues import ClusterQueue, FlavorResource, LocalQueue
from podfinalizer.objects.quota import Quota, is_extended, reserved
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.forecast import Cause, Simulation
from podfinalizer.text import counted

_WAITS_FOR = {
    Cause.NEVER: "inadmissible",
    Cause.BLOCKED: "blocked",
    Cause.ON_HOLD: "on hold",
    Cause.QUOTA: "quota",
    Cause.DISPUTED: "quota",
    Cause.AHEAD: "its turn",
    Cause.LENDERS_HEAD: "a lender's head",
    Cause.NODES: "nodes",
    Cause.PODS_READY: "blockAdmission",
    Cause.NOTHING: "Kueue",
}


class QuotaRow(NamedTuple):
    quota: FlavorResource
    nominal: Decimal
    used: Decimal
    borrowed: Decimal
    lent: Decimal  # what is unused of its own quota, and other queues have taken
    available: Decimal  # with what it could still borrow


class Holding(NamedTuple):
    workload: Workload
    since: float | None
    is_borrower: bool  # it is in another queue of the Cohort, which borrows this queue's quota


class Waiting(NamedTuple):
    workload: Workload
    place: int  # from 1
    asks_for: Quota
    waits_for: str


class QueueView(Struct, frozen=True):
    name: str  # of the ClusterQueue
    queue: ClusterQueue | None  # None if it could not be read
    local: LocalQueue | None  # if the question was about a LocalQueue
    quotas: Sequence[QuotaRow]
    holders: Sequence[Holding]  # the largest first
    waiting: Sequence[Waiting]
    remarks: Sequence[str]


def view_of(name: str, local: LocalQueue | None, backlog: Backlog) -> QueueView:
    queue = backlog.queues.cluster.get(name)
    quotas = [_quota_row(queue, quota, backlog) for quota in queue.quotas] if queue else []
    lent = {row.quota for row in quotas if row.lent}
    holders = [_holding(found, False) for found in backlog.workloads if found.cluster_queue == name]
    for other in backlog.queues_in_tree(backlog.idle.root(name)) if lent else ():
        borrowed = (quota for quota in lent if backlog.borrows(other, quota))
        borrowers = {
            holder.workload
            for quota in borrowed
            for holder in backlog.all_holders(other.name, quota)
        }
        holders += (_holding(workload, True) for workload in borrowers)
    holders.sort(key=_largest_first)

    simulation = Simulation(backlog)
    waiting = []
    for place, workload in enumerate(backlog.line(name), 1):
        if local is None or (workload.namespace, workload.queue) == (local.namespace, local.name):
            forecast = simulation.forecast(workload)
            waits_for = _WAITS_FOR.get(forecast.cause, "not known")
            waiting.append(Waiting(workload, place, forecast.demand.total, waits_for))
    return QueueView(
        name, queue, local, quotas, holders, waiting, list(_remarks(name, local, backlog))
    )


def _quota_row(queue: ClusterQueue, quota: FlavorResource, backlog: Backlog) -> QuotaRow:
    nominal = queue.quotas[quota].nominal
    used = backlog.today.used(queue.name, quota)
    available = backlog.today.available(queue.name, quota)
    zero = Decimal()
    return QuotaRow(
        quota,
        nominal,
        used,
        max(zero, used - nominal),
        max(zero, nominal - used - available),
        available,
    )


def _holding(workload: Workload, is_borrower: bool) -> Holding:
    return Holding(
        workload, workload.progress.since("QuotaReserved") or workload.admitted_at, is_borrower
    )


def _largest_first(holding: Holding) -> tuple[object, ...]:
    amounts = reserved(holding.workload)
    extended = sum(amount for name, amount in amounts.items() if is_extended(name))
    return -extended, -amounts.get("cpu", 0), title(holding.workload)


def _remarks(name: str, local: LocalQueue | None, backlog: Backlog) -> Iterator[str]:
    queue = backlog.queues.cluster.get(name)
    if local and local.stop_policy:
        yield f"A person has put the LocalQueue on {local.stop_policy}."
    if not backlog.snapshot.has_every("workloads"):
        yield "Only the Workloads that could be read are listed, and the places are among those."
    if queue is None:
        is_missing = backlog.queues.has_every("clusterqueues")
        yield f"The ClusterQueue {name} {'does not exist' if is_missing else 'could not be read'}."
        return
    if queue.stop_policy:
        yield f"A person has put the ClusterQueue on {queue.stop_policy}."
    elif queue.active and not queue.active.is_true:
        yield f'The ClusterQueue is inactive. Kueue says: "{queue.active.message}"'
    if unseen := backlog.unseen(queue):
        yield f"Kueue counts {counted(unseen, 'more waiting Workload')}."
    if queue.by_usage:
        yield (
            "Kueue orders this queue by what each LocalQueue has used, which cannot be seen from"
            " here. So the order holds only within one LocalQueue."
        )
    configuration = backlog.snapshot.configuration
    if queue.cohort and configuration and configuration.fair_sharing:
        yield "Under fair sharing, Kueue picks among the queues of the Cohort by their shares."
    if not backlog.sees_all_lenders(queue):
        yield "Some of the Cohort may not have been read, so the last two columns can be wrong."
