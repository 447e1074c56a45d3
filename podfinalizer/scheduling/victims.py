"""Finds the Workloads that Kueue would preempt for another, as it does without fair sharing."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import takewhile
from typing import NamedTuple

from podfinalizer.objects.queues import ClusterQueue, FlavorResource
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.needs import reserved_by_flavor
from podfinalizer.scheduling.tree import Tree, TreeNode, queue_node

Amounts = Mapping[FlavorResource, Decimal]


def policy_allows(policy: str, preemptor: Workload, other: Workload) -> bool:
    if policy == "LowerOrNewerEqualPriority" and other.priority == preemptor.priority:
        return other.created_at > preemptor.created_at
    return policy == "Any" or (policy != "Never" and other.priority < preemptor.priority)


def count_in(tree: Tree, workloads: Sequence[Workload], sign: int) -> None:
    """Add the Workloads' quota to the tree's usage, or with a sign of -1 take it out."""
    for workload in workloads:
        tree.reserve(workload.cluster_queue, reserved_by_flavor(workload), sign)


class _Candidate(NamedTuple):
    workload: Workload
    borrowers: Sequence[TreeNode]  # it may go only while these nodes borrow; none in the own queue
    by_right: bool  # the preemptor fits in its own side of the tree, so it only takes that back
    while_borrowing: bool  # it may go even if the preemptor then borrows


class Preemptor:
    """One Workload's search for victims. It leaves the tree as it has found it."""

    def __init__(
        self,
        workload: Workload,
        queue: ClusterQueue,
        backlog: Backlog,
        tree: Tree,
        gone: Collection[str],
    ) -> None:
        self._workload = workload
        self._queue = queue
        self._backlog = backlog
        self._tree = tree
        self._gone = gone  # the UIDs of those that were preempted already

    def victims(self, wanted: Amounts, short: Collection[FlavorResource]) -> list[Workload]:
        """Return whom to preempt so that `wanted` fits, which is nobody if that cannot be done."""
        candidates = sorted(self._candidates(wanted, short), key=_first_to_go)
        for may_borrow in self._attempts(candidates, short):
            if victims := self._take_until_it_fits(candidates, wanted, short, may_borrow):
                return victims
        return []

    def _attempts(
        self, candidates: Sequence[_Candidate], short: Collection[FlavorResource]
    ) -> list[bool]:
        """Return whether the preemptor may borrow, for each attempt in Kueue's order."""
        of_others = [candidate for candidate in candidates if candidate.borrowers]
        if not of_others:
            return [True]
        if self._queue.preemption.borrow_within_cohort != "Never":
            return [True, False]
        if not all(self._tree.room(queue_node(self._queue.name), quota) > 0 for quota in short):
            return [True]
        return [True, False] if any(found.by_right for found in of_others) else [False, True]

    def _take_until_it_fits(
        self,
        candidates: Sequence[_Candidate],
        wanted: Amounts,
        short: Collection[FlavorResource],
        may_borrow: bool,
    ) -> list[Workload]:
        victims = []
        fits = False
        for candidate in candidates:
            is_allowed = candidate.while_borrowing or not may_borrow
            if is_allowed and all(self._borrows(node, short) for node in candidate.borrowers):
                victims.append(candidate.workload)
                count_in(self._tree, [candidate.workload], -1)
                fits = self._fits(wanted, may_borrow)
                if fits:
                    break
        # Those that were taken early may not be needed after all.
        for victim in victims[-2::-1] if fits else ():
            count_in(self._tree, [victim], 1)
            if self._fits(wanted, may_borrow):
                victims.remove(victim)
            else:
                count_in(self._tree, [victim], -1)
        count_in(self._tree, victims, 1)
        return victims if fits else []

    def _candidates(
        self, wanted: Amounts, short: Collection[FlavorResource]
    ) -> Iterator[_Candidate]:
        policies = self._queue.preemption
        for workload in self._holders(self._queue.name, short, policies.within_cluster_queue):
            yield _Candidate(workload, (), by_right=False, while_borrowing=True)
        by_right_below = dict(self._rights(wanted))
        for other in self._backlog.queues_in_tree(self._tree.root(self._queue.name)):
            path = list(self._tree.upwards(other.name))
            borrowers = list(takewhile(lambda node: node not in by_right_below, path))
            if not borrowers or not all(self._borrows(node, short) for node in borrowers):
                continue
            by_right = by_right_below[path[len(borrowers)]]
            for workload in self._holders(other.name, short, policies.reclaim_within_cohort):
                yield _Candidate(
                    workload, borrowers, by_right, by_right or self._outranks(workload)
                )

    def _rights(self, wanted: Amounts) -> Iterator[tuple[TreeNode, bool]]:
        """Yield each node above the preemptor, and whether it fits in some node below that."""
        fits_below = False
        left = dict(wanted)
        for node in self._tree.upwards(self._queue.name):
            yield node, fits_below
            fits_below = fits_below or all(left[key] <= self._tree.room(node, key) for key in left)
            left = {
                key: max(Decimal(), left[key] - self._tree.unused_of_kept(node, key))
                for key in left
            }

    def _holders(
        self, queue: str, short: Collection[FlavorResource], policy: str
    ) -> list[Workload]:
        holders = (found for quota in short for found in self._backlog.all_holders(queue, quota))
        workloads = {holder.workload.key: holder.workload for holder in holders}.values()
        present = (found for found in workloads if found.uid not in self._gone)
        return [found for found in present if policy_allows(policy, self._workload, found)]

    def _outranks(self, other: Workload) -> bool:
        policies = self._queue.preemption
        threshold = policies.max_priority_threshold
        is_low_enough = threshold is None or other.priority <= threshold
        return is_low_enough and policy_allows(policies.borrow_within_cohort, self._workload, other)

    def _borrows(self, node: TreeNode, short: Collection[FlavorResource]) -> bool:
        return any(self._tree.room(node, quota) < 0 for quota in short)

    def _fits(self, wanted: Amounts, may_borrow: bool) -> bool:
        name = self._queue.name
        for quota, amount in wanted.items():
            borrows = amount > self._tree.room(queue_node(name), quota)
            if amount > self._tree.available(name, quota) or (borrows and not may_borrow):
                return False
        return True


def _first_to_go(candidate: _Candidate) -> tuple[object, ...]:
    workload = candidate.workload
    reserved_at = workload.progress.since("QuotaReserved") or workload.admitted_at or 0.0
    return (
        not workload.evicted,
        not candidate.by_right,
        not candidate.borrowers,
        workload.priority,
        -reserved_at,
        workload.uid,
    )
