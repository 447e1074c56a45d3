"""Says whether a Workload fits. With no usage that means "ever", and with today's usage "now"."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from enum import Enum, auto
from functools import cache
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.objects.queues import ClusterQueue, FlavorResource, ResourceGroup

Available = Callable[[FlavorResource], Decimal]
MOST_PASSES = 500  # a search that has not ended by then has no answer


class Need(Struct, frozen=True):
    """What all the pods of one role ask for."""

    role: str
    amounts: Mapping[str, Decimal]
    refused: Mapping[str, str]  # each flavor that does not accept the role, and why not


class Shortfall(Struct, frozen=True):
    quota: FlavorResource
    needed: Decimal
    available: Decimal


class NoFit(Struct, frozen=True):
    """Why no flavor of one resource group will do."""

    roles: Sequence[str]  # one role that fits nowhere, or else all, which do not fit together
    shortfalls: Sequence[Shortfall] = ()
    refused: Mapping[str, str] = {}
    uncovered: str = ""  # in place of those two: a resource for which the queue has no quota

    @property
    def flavors(self) -> set[str]:
        return {*self.refused, *(shortfall.quota.flavor for shortfall in self.shortfalls)}


class Fit(Enum):
    FITS = auto()  # Kueue finds each role a flavor that accepts it, with enough for all roles
    UNDECIDED = auto()  # the search has reached its limit


def search(needs: Sequence[Need], queue: ClusterQueue, available: Available) -> Fit | NoFit:
    available = cache(available)
    for need in needs:
        for resource, amount in need.amounts.items():
            if amount and not queue.covers(resource):
                return NoFit([need.role], uncovered=resource)
    answer = Fit.FITS
    for group in queue.groups:
        of_the_group = _Search(group, queue, available)
        in_group = [need for need in needs if not need.amounts.keys().isdisjoint(group.resources)]
        can_assign = of_the_group.can_assign(in_group)
        if can_assign is None:
            answer = Fit.UNDECIDED
        elif not can_assign:
            return of_the_group.explain_failure(in_group)
    return answer


def usable_quotas(
    needs: Sequence[Need], queue: ClusterQueue
) -> Iterator[tuple[FlavorResource, Decimal]]:
    """Yield each quota that some role could be given, with what that role would take of it."""
    for need in needs:
        for quota in queue.quotas:
            if quota.flavor not in need.refused and need.amounts.get(quota.resource):
                yield quota, need.amounts[quota.resource]


class _Choice(NamedTuple):
    flavor: str
    next_start: int  # the index of the flavor at which the role's next pass starts


_Assigned = Mapping[str, Sequence[Need]]  # the roles that each flavor has got so far
_Starts = tuple[int, ...]  # for each role, the index of the first flavor that a pass tries


class _Search(Struct, frozen=True):
    """Kueue's search for the flavors of one resource group, which misses some that would do.

    In one pass, each role in turn takes the first flavor that has room. In the next pass, each
    role starts after the flavor at which it stopped.
    """

    group: ResourceGroup
    queue: ClusterQueue
    available: Available

    def can_assign(self, needs: Sequence[Need]) -> bool | None:
        """Return None if the search reaches its limit."""
        if len(needs) > 1 and not self._has_room_in_all(needs):
            return False
        untried: list[_Starts] = [(0,) * len(needs)]
        tried = set[_Starts]()

        def is_at_the_limit() -> bool:
            return len(tried) + len(untried) > MOST_PASSES

        def finish_the_pass(starts: _Starts, next_starts: _Starts, assigned: _Assigned) -> bool:
            done = len(next_starts)
            if done == len(needs):
                return True
            if is_at_the_limit():
                return False
            need = needs[done]
            choices = self._choices(need, starts[done], assigned)
            if not choices:
                untried.append(next_starts + (0,) * (len(needs) - done))
            for flavor, next_start in choices:
                with_this_role = {**assigned, flavor: [*assigned.get(flavor, ()), need]}
                if finish_the_pass(starts, (*next_starts, next_start), with_this_role):
                    return True
            return False

        while untried:
            starts = untried.pop()
            if starts in tried:
                continue
            tried.add(starts)
            if finish_the_pass(starts, (), {}):
                return True
            if is_at_the_limit():
                return None
        return False

    def _has_room_in_all(self, needs: Sequence[Need]) -> bool:
        """Return False if no search can succeed, as one role or the sum of all is too large."""
        if not all(self._choices(need, 0, {}) for need in needs):
            return False
        for resource in self.group.resources:
            quotas = (FlavorResource(flavor, resource) for flavor in self.group.flavors)
            needed = sum(need.amounts.get(resource, 0) for need in needs)
            if needed > sum(max(Decimal(), self.available(quota)) for quota in quotas):
                return False
        return True

    def explain_failure(self, needs: Sequence[Need]) -> NoFit:
        flavors = self.group.flavors
        # Where all roles must share one flavor, their sum says more than one role's part of it.
        must_share = len(flavors) == 1 and not any(flavors[0] in need.refused for need in needs)
        if not must_share:
            fitting_nowhere = (need for need in needs if not self._choices(need, 0, {}))
            needs = list(islice(fitting_nowhere, 1)) or needs
        shortfalls: list[Shortfall] = []
        refused = {}
        for flavor in flavors:
            if accepted := [need for need in needs if flavor not in need.refused]:
                shortfalls += self._shortfalls(accepted, flavor, self.available)
            else:
                refused[flavor] = needs[0].refused[flavor]
        return NoFit([need.role for need in needs], shortfalls, refused)

    def _choices(self, need: Need, start: int, assigned: _Assigned) -> list[_Choice]:
        """Return the flavors that Kueue may pick for a role."""
        flavors = self.group.flavors
        by_borrowing = []
        for index, flavor in enumerate(flavors[start:], start):
            sharing = [*assigned.get(flavor, ()), need]
            if flavor in need.refused or self._shortfalls(sharing, flavor, self.available):
                continue
            if self.queue.avoids_borrowing and self._shortfalls(sharing, flavor, self._nominal):
                by_borrowing.append(_Choice(flavor, 0))
            else:
                return [_Choice(flavor, (index + 1) % len(flavors))]
        # Which of these Kueue prefers depends on how far up the tree each must borrow.
        return by_borrowing

    def _nominal(self, quota: FlavorResource) -> Decimal:
        return self.queue.quotas[quota].nominal

    def _shortfalls(
        self, sharing: Sequence[Need], flavor: str, available: Available
    ) -> list[Shortfall]:
        shortfalls = []
        for resource in self.group.resources:
            needed = sum((need.amounts.get(resource, Decimal()) for need in sharing), Decimal())
            quota = FlavorResource(flavor, resource)
            if needed and needed > available(quota):
                shortfalls.append(Shortfall(quota, needed, available(quota)))
        return shortfalls
