"""Picks the flavors that Kueue would give a Workload now, with or without preemption.

`fit` says only whether some choice exists, and is quick enough for every Workload in a cluster.
This says which choice Kueue makes, for one Workload that is about to be submitted.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from enum import IntEnum, auto
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.objects.queues import ClusterQueue, FlavorResource, ResourceGroup
from podfinalizer.scheduling.fit import Need
from podfinalizer.scheduling.tree import Tree, TreeNode, queue_node
from podfinalizer.scheduling.victims import Amounts, Preemptor, count_in

# For a role and one of the queue's resource groups, the index of the first flavor to try.
Starts = frozenset[tuple[tuple[str, int], int]]


class Mode(IntEnum):
    """How a request can be met, the worst first."""

    NO_FIT = auto()
    NO_VICTIMS = auto()  # it could be met by preemption, if there were anyone to preempt
    PREEMPT = auto()
    RECLAIM = auto()  # by preempting only in other queues
    FIT = auto()


class _Rating(NamedTuple):
    mode: Mode
    borrowing: int = 0  # how far up the tree it must borrow


class _Choice(NamedTuple):
    flavor: str
    by_resource: Mapping[str, _Rating]
    next_start: int


class Assignment(Struct, frozen=True):
    """What one pass of Kueue's search comes to."""

    mode: Mode
    flavors: Mapping[str, Mapping[str, str]]  # by role and by resource
    usage: Amounts
    short: frozenset[FlavorResource]  # the quotas for which it must preempt
    borrowing: int
    next_starts: Starts  # for the next pass; empty once every flavor has been tried


class Assigner(Struct, frozen=True):
    queue: ClusterQueue
    tree: Tree  # the usage to assign under
    idle: Tree
    preemptor: Preemptor

    def assign(self, needs: Sequence[Need], starts: Starts = frozenset()) -> Assignment:
        flavors = defaultdict[str, dict[str, str]](dict)
        usage = defaultdict[FlavorResource, Decimal](Decimal)
        ratings: dict[FlavorResource, _Rating] = {}
        next_starts = set[tuple[tuple[str, int], int]]()
        steps = [
            (need, index)
            for need in needs
            for index, group in enumerate(self.queue.groups)
            if not need.amounts.keys().isdisjoint(group.resources)
        ]
        for need, index in steps:
            start = dict(starts).get((need.role, index), 0)
            choice = self._choose(need, self.queue.groups[index], start, usage)
            if choice is None:
                return Assignment(Mode.NO_FIT, {}, {}, frozenset(), 0, frozenset(next_starts))
            if choice.next_start:
                next_starts.add(((need.role, index), choice.next_start))
            for resource, rating in choice.by_resource.items():
                quota = FlavorResource(choice.flavor, resource)
                flavors[need.role][resource] = choice.flavor
                usage[quota] += need.amounts[resource]
                ratings[quota] = rating
        return Assignment(
            min((rating.mode for rating in ratings.values()), default=Mode.FIT),
            flavors,
            usage,
            short=frozenset(quota for quota in ratings if ratings[quota].mode is not Mode.FIT),
            borrowing=max((rating.borrowing for rating in ratings.values()), default=0),
            next_starts=frozenset(next_starts),
        )

    def _choose(
        self, need: Need, group: ResourceGroup, start: int, usage: Amounts
    ) -> _Choice | None:
        best = None
        best_rating = _Rating(Mode.NO_FIT)
        for index, flavor in enumerate(group.flavors[start:], start):
            if flavor in need.refused:
                continue
            by_resource = {}
            for resource in need.amounts.keys() & set(group.resources):
                quota = FlavorResource(flavor, resource)
                by_resource[resource] = self._rate(
                    quota, usage.get(quota, 0) + need.amounts[resource]
                )
            rating = min(by_resource.values(), key=self._preference)
            if self._is_good_enough(rating):
                return _Choice(flavor, by_resource, (index + 1) % len(group.flavors))
            if self._preference(rating) > self._preference(best_rating):
                best = _Choice(flavor, by_resource, next_start=0)
                best_rating = rating
        return best

    def _is_good_enough(self, rating: _Rating) -> bool:
        if rating.mode <= Mode.NO_VICTIMS or (rating.borrowing and self.queue.avoids_borrowing):
            return False
        return rating.mode is Mode.FIT or not self.queue.avoids_preemption

    def _preference(self, rating: _Rating) -> tuple[int, ...]:
        if rating.mode is Mode.NO_FIT:
            return (0,)
        can_start = 1 + (rating.mode is not Mode.NO_VICTIMS)
        if self.queue.prefers_preemption:
            return can_start, -rating.borrowing, rating.mode
        return can_start, rating.mode, -rating.borrowing

    def _rate(self, quota: FlavorResource, amount: Decimal) -> _Rating:
        name = self.queue.name
        if amount > self.idle.available(name, quota):
            return _Rating(Mode.NO_FIT)
        lender = self._lowest_node_with_room(quota, amount)
        borrowing = self._borrowing(quota, amount)
        if amount <= self.tree.available(name, quota):
            return _Rating(Mode.FIT, borrowing)
        has_a_claim = amount <= self.queue.quotas[quota].nominal or lender not in (
            None,
            self.tree.root(name),
        )
        if not has_a_claim and self.queue.preemption.borrow_within_cohort == "Never":
            return _Rating(Mode.NO_FIT)
        victims = self.preemptor.victims({quota: amount}, [quota])
        if not victims:
            return _Rating(Mode.NO_VICTIMS, borrowing)
        count_in(self.tree, victims, -1)
        borrowing = self._borrowing(quota, amount)
        count_in(self.tree, victims, 1)
        is_within_the_queue = any(victim.cluster_queue == name for victim in victims)
        return _Rating(Mode.PREEMPT if is_within_the_queue else Mode.RECLAIM, borrowing)

    def _borrowing(self, quota: FlavorResource, amount: Decimal) -> int:
        lender = self._lowest_node_with_room(quota, amount) or self.tree.root(self.queue.name)
        return self.tree.height(lender or queue_node(self.queue.name))

    def _lowest_node_with_room(self, quota: FlavorResource, amount: Decimal) -> TreeNode | None:
        for node in self.tree.upwards(self.queue.name):
            if amount <= self.tree.room(node, quota):
                return node
            amount -= self.tree.unused_of_kept(node, quota)
        return None
