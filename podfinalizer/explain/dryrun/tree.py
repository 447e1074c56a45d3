"""What a ClusterQueue can get of a flavor: Kueue's arithmetic over its tree of Cohorts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import pairwise

from podfinalizer.objects.queues import FlavorQuota, FlavorResource, Queues

Node = tuple[str, str]  # "ClusterQueue" or "Cohort", and its name
Usage = Mapping[str, Mapping[FlavorResource, Decimal]]  # what each ClusterQueue has reserved
_NONE = FlavorQuota()


class Tree:
    """All the trees, under one usage. Each figure is worked out once."""

    def __init__(self, queues: Queues, usage: Usage) -> None:
        self._parent: dict[Node, Node] = {}
        self._quotas: dict[Node, Mapping[FlavorResource, FlavorQuota]] = {}
        members = [("Cohort", c.name, c.parent, c.quotas) for c in queues.cohorts.values()]
        members += [("ClusterQueue", q.name, q.cohort, q.quotas) for q in queues.cluster.values()]
        children = defaultdict(list)
        for kind, name, parent, quotas in members:
            self._quotas[kind, name] = quotas
            if parent:  # a Cohort needs no object of its own
                self._parent[kind, name] = "Cohort", parent
                children["Cohort", parent].append((kind, name))
        # A cycle has no root, so this walk reaches nothing in it or below it.
        downwards = [node for node in {**self._quotas, **children} if node not in self._parent]
        self._root = {node: node for node in downwards}
        for node in downwards:
            downwards += children[node]
            self._root.update(dict.fromkeys(children[node], self._root[node]))
        self._subtree: defaultdict[Node, dict[FlavorResource, Decimal]] = defaultdict(dict)
        self._used = defaultdict(dict, {("ClusterQueue", n): dict(it) for n, it in usage.items()})
        self._idle_but_kept = defaultdict[tuple[Node, FlavorResource], list[Node]](list)
        self._available: dict[tuple[Node, FlavorResource], Decimal] = {}
        for node in reversed(downwards):
            self._add_up(node)

    def root(self, queue: str) -> Node | None:
        """None if its Cohorts form a cycle."""
        return self._root.get(("ClusterQueue", queue))

    def used(self, queue: str, slot: FlavorResource) -> Decimal:
        return self._used["ClusterQueue", queue].get(slot, Decimal())

    def available(self, queue: str, slot: FlavorResource) -> Decimal:
        unknown = []
        for node in self._upwards(queue):
            if (node, slot) in self._available:
                break
            unknown.append(node)
        for node in reversed(unknown):
            if parent := self._parent.get(node):
                from_above = min(self._available[parent, slot], self._may_take(node, slot))
                self._available[node, slot] = self._unused_of_kept(node, slot) + from_above
            else:
                self._available[node, slot] = self._room(node, slot)
        return max(Decimal(), self._available.get((("ClusterQueue", queue), slot), Decimal()))

    def limits(self, queue: str, slot: FlavorResource) -> Iterator[tuple[Node, str, Decimal]]:
        """The limits that keep unused quota from the queue: whose, which, and how much."""
        self.available(queue, slot)
        path = list(self._upwards(queue))
        for node, parent in pairwise(path):
            if self._may_take(node, slot) < self._available[parent, slot]:
                yield node, "borrowingLimit", self._quota(node, slot).borrowing_limit
                return
        for node in self._idle_but_kept[path[-1], slot] if path else ():
            if node not in path:
                yield node, "lendingLimit", self._quota(node, slot).lending_limit

    def _add_up(self, node: Node) -> None:
        """Its children have been added up. What it does not keep counts for its parent."""
        for slot, quota in self._quotas.get(node, {}).items():
            _add(self._subtree[node], slot, quota.nominal)
        if (parent := self._parent.get(node)) is None:
            return
        for slot, amount in self._subtree[node].items():
            _add(self._subtree[parent], slot, amount - self._kept(node, slot))
            if self._unused_of_kept(node, slot):
                self._idle_but_kept[self._root[node], slot].append(node)
        for slot, amount in self._used[node].items():
            _add(self._used[parent], slot, max(Decimal(), amount - self._kept(node, slot)))

    def _upwards(self, queue: str) -> Iterator[Node]:
        node = ("ClusterQueue", queue) if self.root(queue) else None
        while node:
            yield node
            node = self._parent.get(node)

    def _quota(self, node: Node, slot: FlavorResource) -> FlavorQuota:
        return self._quotas.get(node, {}).get(slot, _NONE)

    def _room(self, node: Node, slot: FlavorResource) -> Decimal:
        return self._subtree[node].get(slot, Decimal()) - self._used[node].get(slot, 0)

    def _kept(self, node: Node, slot: FlavorResource) -> Decimal:
        """What its lendingLimit does not let it lend."""
        subtree = self._subtree[node].get(slot, Decimal())
        return max(Decimal(), subtree - self._quota(node, slot).lending_limit)

    def _unused_of_kept(self, node: Node, slot: FlavorResource) -> Decimal:
        return max(Decimal(), self._kept(node, slot) - self._used[node].get(slot, 0))

    def _may_take(self, node: Node, slot: FlavorResource) -> Decimal:
        """From its parent, under its borrowingLimit."""
        own = self._room(node, slot) - self._unused_of_kept(node, slot)
        return own + self._quota(node, slot).borrowing_limit


def _add(amounts: dict[FlavorResource, Decimal], slot: FlavorResource, amount: Decimal) -> None:
    amounts[slot] = amounts.get(slot, Decimal()) + amount
