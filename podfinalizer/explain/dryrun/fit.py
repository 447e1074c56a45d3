"""Whether a Workload fits. Given no usage that means ever, and given today's it means now."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

from podfinalizer.core.queues import ClusterQueue, ResourceGroup, Slot

Available = Callable[[Slot], Decimal]
_MOST_TRIES = 5000  # past that, what has not been proved impossible is taken to be possible


class Need(Struct, frozen=True):
    """What all the pods of one role ask for."""

    role: str
    amounts: Mapping[str, Decimal]
    refused: Mapping[str, str]  # the flavors that do not accept it, and why not


class Shortfall(Struct, frozen=True):
    slot: Slot
    needs: Decimal
    has: Decimal


class Misfit(Struct, frozen=True):
    """For each flavor of one resource group, why not."""

    roles: Sequence[str]  # one that fits nowhere, or else all, which do not fit together
    shortfalls: Sequence[Shortfall] = ()
    refused: Mapping[str, str] = {}
    uncovered: str = ""  # instead: a resource for which the queue has no quota at all


def misfit(needs: Sequence[Need], queue: ClusterQueue, available: Available) -> Misfit | None:
    """None if each role can get a flavor that accepts it, with enough for all the roles."""
    for need in needs:
        for resource, amount in need.amounts.items():
            if amount and not queue.covers(resource):
                return Misfit([need.role], uncovered=resource)
    for group in queue.groups:
        roles = [need for need in needs if not need.amounts.keys().isdisjoint(group.resources)]
        if not _can_be_assigned(roles, group, available):
            return _why_not(roles, group, available)
    return None


def usable_slots(needs: Sequence[Need], queue: ClusterQueue) -> Iterator[tuple[Slot, Decimal]]:
    """Each quota that some role could be given, with what that role would take of it."""
    for need in needs:
        for flavor, resource in queue.quotas:
            if flavor not in need.refused and need.amounts.get(resource):
                yield (flavor, resource), need.amounts[resource]


def _can_be_assigned(needs: Sequence[Need], group: ResourceGroup, available: Available) -> bool:
    tries = 0

    def assign(rest: Sequence[Need], given: Mapping[str, Sequence[Need]]) -> bool:
        nonlocal tries
        if not rest or tries > _MOST_TRIES:
            return True
        for flavor in (each for each in group.flavors if each not in rest[0].refused):
            tries, sharing = tries + 1, [*given.get(flavor, ()), rest[0]]
            fits = not any(_shortfalls(sharing, flavor, group, available))
            if fits and assign(rest[1:], {**given, flavor: sharing}):
                return True
        return False

    return all(assign([need], {}) for need in needs) and assign(needs, {})


def _shortfalls(
    sharing: Sequence[Need], flavor: str, group: ResourceGroup, available: Available
) -> Iterator[Shortfall]:
    for resource in group.resources:
        amount = sum((need.amounts.get(resource, Decimal()) for need in sharing), Decimal())
        if amount and amount > (has := available((flavor, resource))):
            yield Shortfall((flavor, resource), amount, has)


def _why_not(needs: Sequence[Need], group: ResourceGroup, available: Available) -> Misfit:
    homeless = [need for need in needs if not _can_be_assigned([need], group, available)]
    # Where all must share one flavor, their sum says more than one role's part of it.
    must_share = len(group.flavors) == 1 and not any(group.flavors[0] in n.refused for n in needs)
    needs = needs if must_share else homeless[:1] or needs
    shortfalls, refused = list[Shortfall](), {}
    for flavor in group.flavors:
        if accepted := [need for need in needs if flavor not in need.refused]:
            shortfalls += _shortfalls(accepted, flavor, group, available)
        else:
            refused[flavor] = needs[0].refused[flavor]
    return Misfit([need.role for need in needs], shortfalls, refused)
