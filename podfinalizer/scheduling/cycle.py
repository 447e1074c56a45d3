"""Plays Kueue's scheduling cycles for a new Workload, until it gets quota or Kueue parks it."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.objects.queues import ClusterQueue, FlavorResource
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.assignment import Assigner, Assignment, Mode, Starts
from podfinalizer.scheduling.fit import MOST_PASSES, usable_quotas
from podfinalizer.scheduling.forecast import Simulation
from podfinalizer.scheduling.line import kueues_order
from podfinalizer.scheduling.tree import Tree
from podfinalizer.scheduling.victims import Amounts, Preemptor, count_in, policy_allows


class Admission(Struct, frozen=True):
    flavors: Mapping[str, Mapping[str, str]]  # by role and by resource
    usage: Amounts
    victims: list[Workload]
    pods: int  # under partial admission this is fewer than it has asked for


class _Head(NamedTuple):
    workload: Workload
    queue: str
    rank: tuple[int, tuple[int, float, str]]  # the lowest is first in a cycle
    set_aside: Amounts


class Cycles:
    """Admits copies of one Workload, one after the other, on a tree of its own."""

    def __init__(
        self, workload: Workload, queue: ClusterQueue, simulation: Simulation, is_idle: bool = False
    ) -> None:
        self.doubt = ""  # why Kueue may decide otherwise
        self.kept_for: Workload | None = None  # the head of another queue that was in the way
        self._workload = workload
        self._queue = queue
        self._simulation = simulation
        self._backlog = simulation.backlog
        self._is_idle = is_idle  # nothing else runs or waits
        self._tree = Tree(self._backlog.queues, {}) if is_idle else self._backlog.copy_of_today()
        self._gone = {found.uid for found in self._backlog.workloads} if is_idle else set()

    def admit_one(self) -> Admission | None:
        starts: Starts = frozenset()
        tried = set[Starts]()
        while starts not in tried:
            tried.add(starts)
            assignment, admission = self._nominate(starts)
            if admission and self._is_not_kept_for_a_head(assignment, admission):
                self._apply(admission, 1)
                self._gone |= {victim.uid for victim in admission.victims}
                return admission
            if len(tried) > MOST_PASSES:
                self.doubt = f"the search for its flavors had not ended after {MOST_PASSES} passes"
                break
            starts = assignment.next_starts
        return None

    def _nominate(self, starts: Starts) -> tuple[Assignment, Admission | None]:
        """Try it whole, and then with the most pods that partial admission finds room for."""
        whole, admission = self._try(0, starts)
        spare = max(
            (role.count - role.least for role in self._workload.progress.templates), default=0
        )
        if admission or not spare:
            return whole, admission
        fewer = range(1, spare + 1)

        def has_room(fewer_by: int) -> bool:
            _, with_fewer = self._try(fewer_by, starts)
            return with_fewer is not None

        index = bisect_left(fewer, True, key=has_room)
        return self._try(fewer[index], starts) if index < spare else (whole, None)

    def _try(self, fewer_by: int, starts: Starts) -> tuple[Assignment, Admission | None]:
        workload = _with_fewer_pods(self._workload, fewer_by)
        assigner = self._assigner(workload, self._queue)
        assignment = assigner.assign(self._backlog.demand(workload).needs, starts)
        if (
            assignment.mode is not Mode.FIT
            or self._queue.prefers_preemption
            or not self._queue.avoids_preemption
        ):
            self.doubt = self.doubt or self._doubt_on_preemption
        victims = []
        if Mode.NO_FIT < assignment.mode < Mode.FIT:
            victims = assigner.preemptor.victims(assignment.usage, assignment.short)
        if assignment.mode is not Mode.FIT and not victims:
            return assignment, None
        pods = sum(role.count for role in workload.progress.templates)
        return assignment, Admission(assignment.flavors, assignment.usage, victims, pods)

    def _assigner(self, workload: Workload, queue: ClusterQueue) -> Assigner:
        preemptor = Preemptor(workload, queue, self._backlog, self._tree, self._gone)
        return Assigner(queue, self._tree, self._backlog.idle, preemptor)

    def _apply(self, admission: Admission, sign: int) -> None:
        count_in(self._tree, admission.victims, -sign)
        self._tree.reserve(self._queue.name, admission.usage, sign)

    def _is_not_kept_for_a_head(self, assignment: Assignment, admission: Admission) -> bool:
        """A waiting head that is earlier in the cycle sets aside the quota that it is short of."""
        rank = assignment.borrowing, kueues_order(self._workload)
        earlier = [head for head in self._waiting_heads() if head.rank < rank]
        count_in(self._tree, admission.victims, -1)
        for head in earlier:
            self._tree.reserve(head.queue, head.set_aside)
        usage = admission.usage
        short = {key for key in usage if usage[key] > self._tree.available(self._queue.name, key)}
        for head in earlier:
            self._tree.reserve(head.queue, head.set_aside, -1)
        count_in(self._tree, admission.victims, 1)
        in_the_way = (head.workload for head in earlier if short & head.set_aside.keys())
        self.kept_for = next(in_the_way, self.kept_for)
        return not short

    def _waiting_heads(self) -> Iterator[_Head]:
        """Only a StrictFIFO queue keeps a Workload that does not fit at its head."""
        root = self._tree.root(self._queue.name)
        for queue in () if self._is_idle else self._backlog.queues_in_tree(root):
            if queue is self._queue:
                continue
            if head := self._simulation.head_that_keeps_quota(queue):
                assignment = self._assigner(head, queue).assign(self._backlog.demand(head).needs)
                if Mode.NO_FIT < assignment.mode < Mode.FIT:
                    rank = assignment.borrowing, kueues_order(head)
                    yield _Head(head, queue.name, rank, self._set_aside(queue, assignment))

    def _set_aside(
        self, queue: ClusterQueue, assignment: Assignment
    ) -> dict[FlavorResource, Decimal]:
        amounts = {}
        for quota, amount in assignment.usage.items():
            own = queue.quotas[quota]
            most = own.nominal + (own.borrowing_limit if assignment.borrowing else 0)
            amounts[quota] = max(Decimal(), min(amount, most - self._tree.used(queue.name, quota)))
        return amounts

    @cached_property
    def _doubt_on_preemption(self) -> str:
        if self._is_idle:
            return ""
        backlog = self._backlog
        configuration = backlog.snapshot.configuration
        has_candidates = False
        for queue, quota, policy in self._preemptible_quotas():
            holders = backlog.all_holders(queue.name, quota)
            seen = sum(holder.amount for holder in holders)
            if seen < backlog.today.used(queue.name, quota) and not backlog.snapshot.has_every(
                "workloads"
            ):
                return "it may preempt, and some Workloads that have its quota could not be read"
            workloads = (holder.workload for holder in holders)
            has_candidates |= any(
                policy_allows(policy, self._workload, other) for other in workloads
            )
        reclaims = self._queue.cohort and self._queue.preemption.reclaim_within_cohort != "Never"
        if not has_candidates or not reclaims:
            return ""
        if configuration is None:
            return "whether it preempts depends on Kueue's configuration, which could not be read"
        return (
            "it may preempt under fair sharing, which is not simulated"
            if configuration.fair_sharing
            else ""
        )

    def _preemptible_quotas(self) -> Iterator[tuple[ClusterQueue, FlavorResource, str]]:
        """Yield each queue and quota in which it may preempt, with the policy that says whom."""
        policies = self._queue.preemption
        needs = self._backlog.demand(self._workload).needs
        quotas = {quota for quota, _ in usable_quotas(needs, self._queue)}
        for queue in self._backlog.queues_in_tree(self._tree.root(self._queue.name)):
            is_own = queue is self._queue
            policy = policies.within_cluster_queue if is_own else policies.reclaim_within_cohort
            for quota in quotas if policy != "Never" else ():
                if is_own or self._backlog.borrows(queue, quota):
                    yield queue, quota, policy


def _with_fewer_pods(workload: Workload, fewer_by: int) -> Workload:
    roles = []
    for role in workload.progress.templates:
        count = max(role.least, role.count - fewer_by)
        roles.append(replace(role, count=count, least=count))
    return replace(workload, progress=replace(workload.progress, templates=tuple(roles)))
