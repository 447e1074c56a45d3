"""Whether a Workload fits. Given no usage that means ever, and given today's it means now."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

from podfinalizer.objects.queues import ClusterQueue, FlavorResource, ResourceGroup

Available = Callable[[FlavorResource], Decimal]
Given = Mapping[str, Sequence["Need"]]  # the roles that each flavor has got so far
_MOST_PASSES = 500  # past that, what has not been proved impossible is taken to be possible


class Need(Struct, frozen=True):
    """What all the pods of one role ask for."""

    role: str
    amounts: Mapping[str, Decimal]
    refused: Mapping[str, str]  # the flavors that do not accept it, and why not


class Shortfall(Struct, frozen=True):
    slot: FlavorResource
    needs: Decimal
    has: Decimal


class Misfit(Struct, frozen=True):
    """For each flavor of one resource group, why not."""

    roles: Sequence[str]  # one that fits nowhere, or else all, which do not fit together
    shortfalls: Sequence[Shortfall] = ()
    refused: Mapping[str, str] = {}
    uncovered: str = ""  # instead: a resource for which the queue has no quota at all


def misfit(needs: Sequence[Need], queue: ClusterQueue, available: Available) -> Misfit | None:
    """None if Kueue finds each role a flavor that accepts it, with enough for all the roles."""
    for need in needs:
        for resource, amount in need.amounts.items():
            if amount and not queue.covers(resource):
                return Misfit([need.role], uncovered=resource)
    for group in queue.groups:
        roles = [need for need in needs if not need.amounts.keys().isdisjoint(group.resources)]
        if not _can_be_assigned(roles, group, queue, available):
            return _why_not(roles, group, queue, available)
    return None


def usable_slots(
    needs: Sequence[Need], queue: ClusterQueue
) -> Iterator[tuple[FlavorResource, Decimal]]:
    """Each quota that some role could be given, with what that role would take of it."""
    for need in needs:
        for flavor, resource in queue.quotas:
            if flavor not in need.refused and need.amounts.get(resource):
                yield FlavorResource(flavor, resource), need.amounts[resource]


def _can_be_assigned(
    needs: Sequence[Need], group: ResourceGroup, queue: ClusterQueue, available: Available
) -> bool:
    """As Kueue searches, which misses some assignments that exist.

    In one pass, each role in turn takes the first flavor that has room. In the next pass, each
    role starts after the flavor at which it stopped.
    """
    untried, seen = [(0,) * len(needs)], set[tuple[int, ...]]()

    def finish(starts: tuple[int, ...], stops: tuple[int, ...], given: Given) -> bool:
        if len(stops) == len(needs) or len(seen) + len(untried) > _MOST_PASSES:
            return True
        need = needs[len(stops)]
        choices = list(_choices(need, starts[len(stops)], given, group, queue, available))
        if not choices:
            untried.append(stops + (0,) * (len(needs) - len(stops)))
        return any(
            finish(starts, (*stops, stop), {**given, flavor: [*given.get(flavor, ()), need]})
            for flavor, stop in choices
        )

    while untried:
        if (starts := untried.pop()) not in seen:
            seen.add(starts)
            if finish(starts, (), {}):
                return True
    return False


def _choices(
    need: Need, start: int, given: Given, group: ResourceGroup, queue: ClusterQueue, has: Available
) -> Iterator[tuple[str, int]]:
    """The flavors that Kueue may pick, each with where the role's next pass starts."""
    by_borrowing = []
    for at, flavor in enumerate(group.flavors[start:], start):
        sharing = [*given.get(flavor, ()), need]
        if flavor in need.refused or any(_shortfalls(sharing, flavor, group, has)):
            continue
        borrows = any(_shortfalls(sharing, flavor, group, lambda slot: queue.quotas[slot].nominal))
        if not (borrows and queue.avoids_borrowing):
            yield flavor, (at + 1) % len(group.flavors)
            return
        by_borrowing.append(flavor)
    # Which of these it prefers depends on how far up the tree each must borrow.
    yield from ((flavor, 0) for flavor in by_borrowing)


def _shortfalls(
    sharing: Sequence[Need], flavor: str, group: ResourceGroup, available: Available
) -> Iterator[Shortfall]:
    for resource in group.resources:
        amount = sum((need.amounts.get(resource, Decimal()) for need in sharing), Decimal())
        if amount and amount > (has := available(FlavorResource(flavor, resource))):
            yield Shortfall(FlavorResource(flavor, resource), amount, has)


def _why_not(
    needs: Sequence[Need], group: ResourceGroup, queue: ClusterQueue, available: Available
) -> Misfit:
    homeless = [need for need in needs if not _can_be_assigned([need], group, queue, available)]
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
