"""A waiting Workload's future: the first thing that stands between it and its quota."""

from collections import defaultdict
from decimal import Decimal
from enum import Enum, auto
from functools import cache, cached_property

from msgspec import Struct

from podfinalizer.explain.dryrun.backlog import Backlog
from podfinalizer.explain.dryrun.fit import Misfit, misfit, usable_slots
from podfinalizer.explain.dryrun.needs import Demand
from podfinalizer.explain.dryrun.obstacles import Obstacle, booked_nodes, obstacle, was_drained
from podfinalizer.explain.dryrun.tree import Node
from podfinalizer.objects.queues import ClusterQueue, FlavorResource
from podfinalizer.objects.workloads import Workload

_BLOCKS_ADMISSION = ("Waiting", "WaitingForPodsReady")  # reasons of QuotaReserved=False


class Cause(Enum):
    NEVER = auto()  # by its `obstacle`
    BLOCKED = auto()  # by the `other`, which never starts
    ON_HOLD = auto()
    QUOTA = auto()  # by its `misfit`
    AHEAD = auto()  # the `other` is first in its own line
    LENDERS_HEAD = auto()  # the `other` is first for the quota that it would borrow
    NODES = auto()
    PODS_READY = auto()  # blockAdmission waits for the `other`
    SITS_OUT = auto()  # it is not in the line
    UNKNOWN = auto()  # what could tell was not read
    NOTHING = auto()  # it fits and is first, so Kueue owes it the next step


class Outlook(Struct, frozen=True):
    cause: Cause
    demand: Demand
    obstacle: Obstacle | None = None
    misfit: Misfit | None = None
    other: Workload | None = None
    since: float | None = None  # of NOTHING: the last change that may have made room


class DryRun:
    """What many Workloads ask about is worked out once."""

    def __init__(self, backlog: Backlog) -> None:
        self.backlog = backlog
        self._blockers = cache(self._blockers_in)
        self._heads = cache(self._heads_of)
        self._hides_some = cache(self._has_unseen_work)
        self._changed_at = cache(self._last_change)

    def outlook(self, workload: Workload) -> Outlook:
        backlog, needs = self.backlog, self.backlog.demand(workload)
        queue, place = backlog.queues.cluster_queue_of(workload), backlog.place(workload)
        if found := obstacle(workload, needs, backlog):
            return Outlook(Cause.NEVER, needs, found)
        blocker = queue and self._blockers(queue.name).get(_lane(workload, queue))
        if blocker and (backlog.place(blocker) or 0) < (place or 0):
            return Outlook(Cause.BLOCKED, needs, other=blocker)
        local = backlog.queues.local_queue_of(workload)
        if any(each and each.stop_policy for each in (local, queue)):
            return Outlook(Cause.ON_HOLD, needs)
        if queue is None or not backlog.workloads:
            return Outlook(Cause.ON_HOLD if was_drained(workload) else Cause.UNKNOWN, needs)
        if place is None:
            return Outlook(Cause.SITS_OUT, needs)
        if short := self._misfit_today(needs, queue):
            return Outlook(Cause.QUOTA, needs, misfit=short)
        if queue.strict and place:
            return Outlook(Cause.AHEAD, needs, other=backlog.line(queue.name)[0])
        return self._at_the_head(workload, needs, queue)

    def _at_the_head(self, workload: Workload, needs: Demand, queue: ClusterQueue) -> Outlook:
        backlog, root = self.backlog, self.backlog.idle.root(queue.name)
        heads = self._heads(root)

        def left_over(slot: FlavorResource) -> Decimal:
            return backlog.today.available(queue.name, slot) - sum(n for _, n in heads[slot])

        if short := misfit(needs.needs, queue, left_over):
            first = next(head for each in short.shortfalls for head, _ in heads[each.slot])
            return Outlook(Cause.LENDERS_HEAD, needs, other=first)
        if self._may_lack_nodes(workload, needs, queue):
            return Outlook(Cause.NODES, needs)
        if self._unready:
            return Outlook(Cause.PODS_READY, needs, other=self._unready)
        if not self._knows_enough(needs, queue, root):
            return Outlook(Cause.UNKNOWN, needs)
        return Outlook(Cause.NOTHING, needs, since=self._changed_at(root))

    def _misfit_today(self, needs: Demand, queue: ClusterQueue) -> Misfit | None:
        return misfit(needs.needs, queue, lambda s: self.backlog.today.available(queue.name, s))

    def _may_lack_nodes(self, workload: Workload, needs: Demand, queue: ClusterQueue) -> bool:
        """The message may name another flavor, and not the one whose nodes are full."""
        flavors, booked = self.backlog.queues.flavors, booked_nodes(needs, self.backlog, queue)
        asks = any(each.wants_topology for each in workload.progress.templates)
        placed = any(asks or flavor in flavors for flavor, _ in booked)
        return needs.says("nodes") or (placed and bool(needs.refusals))

    def _knows_enough(self, needs: Demand, queue: ClusterQueue, root: Node | None) -> bool:
        """To say that nothing stands in its way."""
        queues, named = self.backlog.queues, {each.flavor for each in needs.refusals}
        flavors = {flavor for group in queue.groups for flavor in group.flavors}
        # The message rules some flavors out, and says nothing of one that could not be read.
        is_partial = needs.refusals and not flavors <= named | queues.flavors.keys()
        sees_borrowers = not queue.cohort or queues.has_every("clusterqueues")
        return needs.known and sees_borrowers and not (is_partial or self._hides_some(root))

    def _blockers_in(self, name: str) -> dict[object, Workload]:
        queue, found = self.backlog.queues.cluster[name], dict[object, Workload]()
        for each in self.backlog.line(name) if queue.strict else ():
            if _lane(each, queue) not in found:
                never = obstacle(each, self.backlog.demand(each), self.backlog)
                found |= {_lane(each, queue): each} if never and never.stops_the_line else {}
        return found

    def _heads_of(
        self, root: Node | None
    ) -> defaultdict[FlavorResource, list[tuple[Workload, Decimal]]]:
        """A StrictFIFO head that waits keeps quota from borrowers, unless it can take it back."""
        backlog, found = self.backlog, defaultdict(list)
        for queue in backlog.tree_of(root):
            reclaims = queue.preemption.reclaim_within_cohort == "Any"
            line = backlog.line(queue.name) if queue.strict and not reclaims else ()
            for head in () if queue.stop_policy else line:
                needs = backlog.demand(head)
                never = obstacle(head, needs, backlog)
                if never is None and self._misfit_today(needs, queue):
                    for slot, amount in usable_slots(needs.needs, queue):
                        found[slot].append((head, amount))
                if never is None or never.stops_the_line:
                    break
        return found

    def _has_unseen_work(self, root: Node | None) -> bool:
        """A head that could not be read, or a queue whose status does not say what is reserved."""
        queues = self.backlog.tree_of(root)
        return any(
            (q.strict and self.backlog.unseen(q)) or (q.quotas and not q.reserved) for q in queues
        )

    def _last_change(self, root: Node | None) -> float | None:
        queues = self.backlog.tree_of(root)
        cohorts = filter(None, (self.backlog.queues.cohorts.get(each.cohort) for each in queues))
        moments = [each.changed_at for each in queues] + [each.changed_at for each in cohorts]
        moments += [each.active.since for each in queues if each.active]
        moments += [self._last_release.get(each.name) for each in queues]
        return max(filter(None, moments), default=None)

    @cached_property
    def _last_release(self) -> dict[str, float]:
        """For each ClusterQueue, when a Workload last gave up its quota or its place."""
        found = defaultdict[str, float](float)
        for each in self.backlog.survey.workloads:
            name, since = self.backlog.queues.cluster_queue_name(each), each.progress.since
            ends = since("Finished"), since("Evicted"), each.admitted_at
            found[name] = max([found[name], *filter(None, ends)])
        return found

    @cached_property
    def _unready(self) -> Workload | None:
        """Kueue's scheduler stops as a whole for such a one, and says so on one other Workload."""
        workloads = self.backlog.workloads
        reasons = {each.progress.condition("QuotaReserved").reason for each in workloads}
        unready = (each for each in workloads if each.admitted_at and not each.pods_ready)
        return None if reasons.isdisjoint(_BLOCKS_ADMISSION) else next(unready, None)


def _lane(workload: Workload, queue: ClusterQueue) -> object:
    """Where the order goes by each LocalQueue's usage, it is sure only within one LocalQueue."""
    return (workload.namespace, workload.queue) if queue.by_usage else None
