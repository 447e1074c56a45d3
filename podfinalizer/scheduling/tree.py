"""Works out what a ClusterQueue can get of a quota, by Kueue's arithmetic over its Cohorts.

A node of the tree *keeps* what its lendingLimit does not let it lend. Its *subtree* is its own
quota plus what its children do not keep. It can get what it keeps, plus what its parent can get
up to its borrowingLimit.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import pairwise, takewhile
from typing import NamedTuple

from podfinalizer.objects.queues import FlavorQuota, FlavorResource, Queues

Reservations = Mapping[str, Mapping[FlavorResource, Decimal]]  # by the ClusterQueue's name
_Amounts = dict[FlavorResource, Decimal]
_ZERO = Decimal()
_NO_QUOTA = FlavorQuota()


class TreeNode(NamedTuple):
    kind: str  # "ClusterQueue" or "Cohort"
    name: str


class Limit(NamedTuple):
    """A limit that keeps unused quota from a queue."""

    node: TreeNode
    field: str  # "borrowingLimit" or "lendingLimit"
    amount: Decimal


def queue_node(name: str) -> TreeNode:
    return TreeNode("ClusterQueue", name)


class Tree:
    """All the trees of Cohorts, under one usage. Each figure is worked out once."""

    def __init__(self, queues: Queues, reservations: Reservations) -> None:
        self._parent: dict[TreeNode, TreeNode] = {}
        self._quotas: dict[TreeNode, Mapping[FlavorResource, FlavorQuota]] = {}
        self._root: dict[TreeNode, TreeNode] = {}
        self._subtree = defaultdict[TreeNode, _Amounts](dict)
        self._used = defaultdict[TreeNode, _Amounts](dict)
        # By root and quota: the nodes that keep some of that quota unused.
        self._keeping_idle = defaultdict[tuple[TreeNode, FlavorResource], list[TreeNode]](list)
        self._heights = defaultdict[TreeNode, int](int)
        self._available: dict[tuple[TreeNode, FlavorResource], Decimal] = {}

        for cohort in queues.cohorts.values():
            self._add_node(TreeNode("Cohort", cohort.name), cohort.parent, cohort.quotas)
        for queue in queues.cluster.values():
            self._add_node(queue_node(queue.name), queue.cohort, queue.quotas)
        for name, reserved in reservations.items():
            self._used[queue_node(name)] = dict(reserved)
        for node in reversed(self._find_roots()):
            self._add_up(node)

    def root(self, queue: str) -> TreeNode | None:
        """Return the top of the queue's tree, or None if its Cohorts form a cycle."""
        return self._root.get(queue_node(queue))

    def used(self, queue: str, quota: FlavorResource) -> Decimal:
        return self._used[queue_node(queue)].get(quota, _ZERO)

    def available(self, queue: str, quota: FlavorResource) -> Decimal:
        missing = takewhile(lambda node: (node, quota) not in self._available, self.upwards(queue))
        for node in reversed(list(missing)):
            if parent := self._parent.get(node):
                from_above = min(self._available[parent, quota], self._may_take(node, quota))
                self._available[node, quota] = self.unused_of_kept(node, quota) + from_above
            else:
                self._available[node, quota] = self.room(node, quota)
        return max(_ZERO, self._available.get((queue_node(queue), quota), _ZERO))

    def limits(self, queue: str, quota: FlavorResource) -> Iterator[Limit]:
        """Yield the limits that keep unused quota from the queue."""
        self.available(queue, quota)
        path = list(self.upwards(queue))
        if not path:
            return
        for node, parent in pairwise(path):
            if self._may_take(node, quota) < self._available[parent, quota]:
                yield Limit(node, "borrowingLimit", self._quota(node, quota).borrowing_limit)
                return
        for node in self._keeping_idle[path[-1], quota]:
            if node not in path:
                yield Limit(node, "lendingLimit", self._quota(node, quota).lending_limit)

    def height(self, node: TreeNode) -> int:
        """Return the number of levels below a node. A ClusterQueue has none."""
        return self._heights[node]

    def reserve(self, queue: str, amounts: Mapping[FlavorResource, Decimal], sign: int = 1) -> None:
        """Add to the queue's usage, or with a sign of -1 take from it. `limits` does not follow."""
        self._available.clear()
        for quota, amount in amounts.items():
            change = sign * amount
            for node in self.upwards(queue):
                kept = self._kept(node, quota)
                before = self._used[node].get(quota, _ZERO)
                self._used[node][quota] = before + change
                change = max(_ZERO, before + change - kept) - max(_ZERO, before - kept)

    def _add_node(
        self, node: TreeNode, parent: str, quotas: Mapping[FlavorResource, FlavorQuota]
    ) -> None:
        self._quotas[node] = quotas
        if parent:  # a Cohort needs no object of its own
            self._parent[node] = TreeNode("Cohort", parent)

    def _find_roots(self) -> list[TreeNode]:
        """Note each node's root, and return the nodes with each parent before its children.

        A cycle has no root, so this reaches no node in a cycle or below one.
        """
        children = defaultdict(list)
        for node, parent in self._parent.items():
            children[parent].append(node)
        every_node = dict.fromkeys([*self._quotas, *children])
        nodes = [node for node in every_node if node not in self._parent]
        self._root = {node: node for node in nodes}
        for node in nodes:  # the list grows as it is walked
            for child in children[node]:
                self._root[child] = self._root[node]
                nodes.append(child)
        return nodes

    def _add_up(self, node: TreeNode) -> None:
        """Add a node to its parent, once the node's children have been added to it."""
        for quota, own in self._quotas.get(node, {}).items():
            _add(self._subtree[node], quota, own.nominal)
        parent = self._parent.get(node)
        if parent is None:
            return
        self._heights[parent] = max(self._heights[parent], self._heights[node] + 1)
        for quota, amount in self._subtree[node].items():
            _add(self._subtree[parent], quota, amount - self._kept(node, quota))
            if self.unused_of_kept(node, quota):
                self._keeping_idle[self._root[node], quota].append(node)
        for quota, amount in self._used[node].items():
            _add(self._used[parent], quota, max(_ZERO, amount - self._kept(node, quota)))

    def upwards(self, queue: str) -> Iterator[TreeNode]:
        node = queue_node(queue) if self.root(queue) else None
        while node:
            yield node
            node = self._parent.get(node)

    def _quota(self, node: TreeNode, quota: FlavorResource) -> FlavorQuota:
        return self._quotas.get(node, {}).get(quota, _NO_QUOTA)

    def room(self, node: TreeNode, quota: FlavorResource) -> Decimal:
        """Return what is unused of the node's subtree. It is negative if the node borrows."""
        return self._subtree[node].get(quota, _ZERO) - self._used[node].get(quota, _ZERO)

    def _kept(self, node: TreeNode, quota: FlavorResource) -> Decimal:
        subtree = self._subtree[node].get(quota, _ZERO)
        return max(_ZERO, subtree - self._quota(node, quota).lending_limit)

    def unused_of_kept(self, node: TreeNode, quota: FlavorResource) -> Decimal:
        return max(_ZERO, self._kept(node, quota) - self._used[node].get(quota, _ZERO))

    def _may_take(self, node: TreeNode, quota: FlavorResource) -> Decimal:
        """Return what the node's borrowingLimit lets it take from its parent."""
        own = self.room(node, quota) - self.unused_of_kept(node, quota)
        return own + self._quota(node, quota).borrowing_limit


def _add(amounts: _Amounts, quota: FlavorResource, amount: Decimal) -> None:
    amounts[quota] = amounts.get(quota, _ZERO) + amount
