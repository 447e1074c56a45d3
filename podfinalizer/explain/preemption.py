"""Says why a Workload does not preempt the holders of its quota, and who preempted it."""

import re
from collections.abc import Sequence
from decimal import Decimal

from podfinalizer.explain.wording import title
from podfinalizer.objects.queues import ClusterQueue, FlavorResource
from podfinalizer.objects.quota import format_quota
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import MOST_HOLDERS, Backlog, Holder
from podfinalizer.scheduling.fit import Shortfall
from podfinalizer.scheduling.needs import Demand
from podfinalizer.scheduling.victims import policy_allows

_PREEMPTOR = re.compile(r"Preempted to accommodate a workload \(UID: (?P<uid>[-\w]+)")


def why_not(
    workload: Workload,
    demand: Demand,
    queue: ClusterQueue,
    shortfall: Shortfall,
    holders: Sequence[Holder],
    backlog: Backlog,
) -> str:
    """Say why it does not preempt. This is empty unless its user has a reason to expect that."""
    for holder in holders:
        if holder.workload.eviction == "Preempted":
            return f"Kueue has preempted the {title(holder.workload)}, which has yet to stop."

    own = []
    borrowers = []
    for holder in holders:
        its_queue = backlog.queues.cluster[holder.workload.cluster_queue]
        if its_queue.name == queue.name:
            own.append(holder)
        elif backlog.borrows(its_queue, shortfall.quota):
            borrowers.append(holder)
    within = queue.preemption.within_cluster_queue
    reclaim = queue.preemption.reclaim_within_cohort
    own_victims = _may_preempt(workload, own, within)
    borrowing_victims = _may_preempt(workload, borrowers, reclaim)
    used = backlog.today.used(queue.name, shortfall.quota)
    is_lent = used < queue.quotas[shortfall.quota].nominal

    reasons = []
    outranked = _may_preempt(workload, own, "LowerPriority")
    if within == "Never" and outranked:
        reasons.append(
            f"It outranks the {title(outranked[0].workload)}, but the ClusterQueue has"
            " preemption.withinClusterQueue: Never."
        )
    outranks_a_borrower = bool(_may_preempt(workload, borrowers, "LowerPriority"))
    if borrowers and not borrowing_victims and (is_lent or outranks_a_borrower):
        reason = "Its queue's quota is lent" if is_lent else "It outranks a borrower"
        reason += f", but the ClusterQueue has preemption.reclaimWithinCohort: {reclaim}"
        if reclaim != "Never":
            reason += ", and no borrower has a lower priority"
        reasons.append(f"{reason}.")
    if own_victims or borrowing_victims:
        if len(holders) < MOST_HOLDERS:  # otherwise some were not looked at
            reasons.append(
                _not_enough(queue, shortfall, used, own_victims, borrowing_victims)
                or _borrows_another_resource(workload, demand, queue, shortfall, holders, backlog)
            )
    elif own and within != "Never":
        reasons.append(
            "It preempts nothing, since no holder in its queue has a priority below its own,"
            f" {workload.priority}."
        )
    return " ".join(filter(None, reasons))


def _may_preempt(workload: Workload, holders: Sequence[Holder], policy: str) -> list[Holder]:
    """Return those of the holders that the policy lets the Workload preempt."""
    return [holder for holder in holders if policy_allows(policy, workload, holder.workload)]


def _not_enough(
    queue: ClusterQueue,
    shortfall: Shortfall,
    used: Decimal,
    own_victims: Sequence[Holder],
    borrowing_victims: Sequence[Holder],
) -> str:
    resource = shortfall.quota.resource
    nominal = queue.quotas[shortfall.quota].nominal
    freed_within = sum((holder.amount for holder in own_victims), Decimal())
    freed = freed_within + sum(holder.amount for holder in borrowing_victims)
    if shortfall.available + freed < shortfall.needed:
        most = format_quota({resource: freed})
        return f"It preempts nothing, since all that it may preempt would free only {most}."
    must_borrow = used - freed_within + shortfall.needed > nominal
    # Within its own queue it may preempt and still borrow, unless it is larger than the quota.
    own_victims_suffice = (
        shortfall.needed <= nominal and shortfall.available + freed_within >= shortfall.needed
    )
    if must_borrow and not own_victims_suffice and queue.preemption.borrow_within_cohort == "Never":
        return (
            f"It would have to borrow, beyond the queue's own {format_quota({resource: nominal})},"
            " and the ClusterQueue has preemption.borrowWithinCohort.policy: Never."
        )
    return ""


def _borrows_another_resource(
    workload: Workload,
    demand: Demand,
    queue: ClusterQueue,
    shortfall: Shortfall,
    holders: Sequence[Holder],
    backlog: Backlog,
) -> str:
    """A Workload that must borrow any resource may reclaim none, unless a policy lets it."""
    configuration = backlog.snapshot.configuration
    if (configuration and configuration.fair_sharing) or len(demand.needs) > 1:
        return ""
    borrowers = [holder for holder in holders if holder.workload.cluster_queue != queue.name]
    if not borrowers or _may_preempt(workload, borrowers, queue.preemption.borrow_within_cohort):
        return ""
    for resource, amount in demand.total.items():
        own = queue.quotas.get(FlavorResource(shortfall.quota.flavor, resource))
        if own and amount > own.nominal and resource != shortfall.quota.resource:
            return (
                f"It must borrow {resource}, since its queue owns only"
                f" {format_quota({resource: own.nominal})}, and so it may not take back its queue's"
                f" {shortfall.quota.resource}. More {resource} quota for the queue would let it."
            )
    return ""


def by_whom(workload: Workload, backlog: Backlog) -> str:
    """Return a sentence and a space if Kueue has preempted the Workload, and otherwise nothing."""
    if workload.eviction != "Preempted":
        return ""
    # Only the message has the preemptor's UID.
    match = _PREEMPTOR.search(workload.progress.condition("Evicted").message)
    preemptor = backlog.by_uid.get(match["uid"]) if match else None
    return (
        f"Kueue preempted it for the {title(preemptor)}. " if preemptor else "Kueue preempted it. "
    )
