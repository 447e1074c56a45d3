"""Says for each flavor why a Workload does not fit."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import islice

from podfinalizer.explain.dryrun.fit import Misfit
from podfinalizer.explain.dryrun.needs import Demand
from podfinalizer.explain.dryrun.tree import Node
from podfinalizer.objects import quota
from podfinalizer.objects.queues import FlavorResource
from podfinalizer.objects.workloads import Workload

Limits = Callable[[FlavorResource], Iterable[tuple[Node, str, Decimal]]]
_MOST_SENTENCES = 12


def misfit(
    found: Misfit, workload: Workload, needs: Demand, limits: Limits, when: str = "at the most"
) -> str:
    if found.uncovered:
        return f"It needs {found.uncovered}, for which the queue has no quota."
    return " ".join(islice(_sentences(found, workload, needs, limits, when), _MOST_SENTENCES))


def _sentences(
    found: Misfit, workload: Workload, needs: Demand, limits: Limits, when: str
) -> Iterator[str]:
    who = "it needs"
    if len(found.roles) == 1 < len(needs.needs):
        # A group's roles are named by hashes, which tell a reader nothing.
        role = "one of its roles" if workload.made_for_group else f"its role {found.roles[0]}"
        who = f"{role} needs"
        yield from [f"No flavor accepts {role}."] * (not found.shortfalls)
    elif len(found.roles) > 1 and len({each.slot[0] for each in found.shortfalls}) > 1:
        yield "Kueue gives each role in turn one flavor that has room, until one role finds none."
        who = "the roles that it accepts need"
    for each in found.shortfalls:
        flavor, resource = each.slot
        amount, has = (
            quota.format_quantity(resource, each.needs),
            quota.format_quota({resource: each.has}),
        )
        yield f"The flavor {flavor} can give {has} {when}, and {who} {amount}."
        for (kind, name), field, limit in islice(limits(each.slot), 1):
            yield f"The {kind} {name} has a {field} of {quota.format_quantity(resource, limit)} for that."
    yield from (f"The flavor {name} {why}." for name, why in found.refused.items())
