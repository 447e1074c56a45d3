"""Says why a Workload does not preempt those that book its quota, and who preempted it."""

import re
from collections.abc import Sequence
from decimal import Decimal

from podfinalizer.explain.dryrun.backlog import MOST_HOLDERS, Backlog, Holder, title
from podfinalizer.explain.dryrun.fit import Shortfall
from podfinalizer.objects import quota
from podfinalizer.objects.queues import ClusterQueue
from podfinalizer.objects.workloads import Workload

_PREEMPTOR = re.compile(r"Preempted to accommodate a workload \(UID: ([-\w]+)")


def why_not(
    workload: Workload,
    queue: ClusterQueue,
    short: Shortfall,
    holders: Sequence[Holder],
    backlog: Backlog,
) -> str:
    """Nothing, unless its user has a reason to expect a preemption."""
    if victims := [each.workload for each in holders if each.workload.eviction == "Preempted"]:
        return f"Kueue has preempted the {title(victims[0])}, which has yet to stop."
    clusters, policy = backlog.queues.cluster, queue.preemption
    own = [each for each in holders if each.workload.cluster_queue == queue.name]
    others = (each for each in holders if each.workload.cluster_queue != queue.name)
    borrowers = [
        h for h in others if backlog.borrows(clusters[h.workload.cluster_queue], short.slot)
    ]
    nominal, used = queue.quotas[short.slot].nominal, backlog.today.used(queue.name, short.slot)
    within, reclaim = policy.within_cluster_queue, policy.reclaim_within_cohort
    allowed = _allowed(workload, own, within), _allowed(workload, borrowers, reclaim)
    has = "the ClusterQueue has preemption.{}: {}".format
    reasons = []
    if within == "Never" and (outranked := _allowed(workload, own, "LowerPriority")):
        victim = title(outranked[0].workload)
        reasons += [f"It outranks the {victim}, but {has('withinClusterQueue', within)}."]
    expects = used < nominal or _allowed(workload, borrowers, "LowerPriority")
    if borrowers and expects and not allowed[1]:
        lent = "Its queue's quota is lent" if used < nominal else "It outranks a borrower"
        lower = ", and no borrower has a lower priority" * (reclaim != "Never")
        reasons += [f"{lent}, but {has('reclaimWithinCohort', reclaim)}{lower}."]
    if any(allowed) and len(holders) < MOST_HOLDERS:
        reasons += [_not_enough(queue, short, used, *allowed)]
    elif own and within != "Never":
        lower = f"no holder in its queue has a priority below its own, {workload.priority}"
        reasons += [f"It preempts nothing, since {lower}."] * (not any(allowed))
    return " ".join(filter(None, reasons))


def _allowed(workload: Workload, holders: Sequence[Holder], policy: str) -> list[Holder]:
    def may_go(other: Workload) -> bool:
        is_newer = other.created_at > workload.created_at
        ties = policy == "LowerOrNewerEqualPriority" and other.priority == workload.priority
        return policy == "Any" or other.priority < workload.priority or (ties and is_newer)

    return [] if policy == "Never" else [each for each in holders if may_go(each.workload)]


def _not_enough(
    queue: ClusterQueue,
    short: Shortfall,
    used: Decimal,
    own: Sequence[Holder],
    borrowers: Sequence[Holder],
) -> str:
    resource, nominal = short.slot[1], queue.quotas[short.slot].nominal
    freed = sum((each.amount for each in (*own, *borrowers)), Decimal())
    if short.has + freed < short.needs:
        most = quota.format_quota({resource: freed})
        return f"It preempts nothing, since all that it may preempt would free only {most}."
    must_borrow = used - sum(each.amount for each in own) + short.needs > nominal
    # Within its own queue it may preempt and still borrow, unless it is larger than the quota.
    barred = short.needs > nominal or short.has + sum(each.amount for each in own) < short.needs
    if must_borrow and barred and queue.preemption.borrow_within_cohort == "Never":
        return (
            f"It would have to borrow, beyond the queue's own {quota.format_quota({resource: nominal})},"
            " and the ClusterQueue has preemption.borrowWithinCohort.policy: Never."
        )
    return ""


def by_whom(workload: Workload, backlog: Backlog) -> str:
    """Only the message has the preemptor's UID."""
    if workload.eviction != "Preempted":
        return ""
    found = _PREEMPTOR.search(workload.progress.condition("Evicted").message)
    other = backlog.by_uid.get(found[1]) if found else None
    return f"Kueue preempted it{f' for the {title(other)}' if other else ''}. "
