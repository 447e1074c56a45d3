"""Says for each flavor why a Workload does not fit."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from podfinalizer.objects.queues import ClusterQueue, FlavorResource
from podfinalizer.objects.quota import format_quantity, format_quota
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.fit import NoFit
from podfinalizer.scheduling.needs import Demand
from podfinalizer.scheduling.tree import Limit, queue_node

Limits = Callable[[FlavorResource], Iterable[Limit]]
_MOST_SENTENCES = 12


def describe_no_fit(
    no_fit: NoFit, workload: Workload, demand: Demand, limits: Limits, when_idle: bool
) -> str:
    if no_fit.uncovered:
        return f"It needs {no_fit.uncovered}, for which the queue has no quota."
    sentences = _sentences(no_fit, workload, demand, limits, when_idle)
    return " ".join(islice(sentences, _MOST_SENTENCES))


def describe_never(
    no_fit: NoFit, workload: Workload, demand: Demand, backlog: Backlog, queue: ClusterQueue
) -> str:
    def limits(quota: FlavorResource) -> Iterator[Limit]:
        own = queue.quotas[quota]  # its own limit is known, even if the lenders were not read
        most = backlog.most_when_idle(demand, queue, quota)
        if queue.cohort and most == own.nominal + own.borrowing_limit:
            yield Limit(queue_node(queue.name), "borrowingLimit", own.borrowing_limit)
        yield from backlog.idle.limits(queue.name, quota)

    return describe_no_fit(no_fit, workload, demand, limits, when_idle=True)


def _sentences(
    no_fit: NoFit, workload: Workload, demand: Demand, limits: Limits, when_idle: bool
) -> Iterator[str]:
    who_needs = "It needs"
    short_flavors = {shortfall.quota.flavor for shortfall in no_fit.shortfalls}
    if len(no_fit.roles) == 1 and len(demand.needs) > 1:
        # A group's roles are named by hashes, which tell a reader nothing.
        role = "one of its roles" if workload.made_for_group else f"its role {no_fit.roles[0]}"
        who_needs = f"{role[0].upper()}{role[1:]} needs"
        if not no_fit.shortfalls:
            yield f"No flavor accepts {role}."
    elif len(no_fit.roles) > 1 and len(short_flavors) > 1:
        yield "Kueue gives each role in turn one flavor that has room, until one role finds none."
        who_needs = "Its roles need"

    for shortfall in no_fit.shortfalls:
        flavor, resource = shortfall.quota
        needed = format_quota({resource: shortfall.needed})
        available = format_quantity(resource, shortfall.available)
        can_get = f"at most {available}" if when_idle else f"{available} now"
        yield f"{who_needs} {needed} of the flavor {flavor}, and the queue can get {can_get}."
        for limit in islice(limits(shortfall.quota), 1):
            amount = format_quota({resource: limit.amount})
            yield f"The {limit.node.kind} {limit.node.name} has a {limit.field} of {amount}."
    for flavor, reason in no_fit.refused.items():
        yield f"The flavor {flavor} {reason}."
