"""A waiting Workload's forecast: the first thing that stands between it and its quota."""

from collections import defaultdict
from decimal import Decimal
from enum import Enum, auto
from functools import cache, cached_property

from msgspec import Struct

from podfinalizer.objects.queues import ClusterQueue, FlavorResource
from podfinalizer.objects.workloads import Word, Workload
from podfinalizer.scheduling.backlog import Backlog, Holder
from podfinalizer.scheduling.domains import topology_flavors_in_use
from podfinalizer.scheduling.fit import MOST_PASSES, Fit, NoFit, search, usable_quotas
from podfinalizer.scheduling.needs import Demand
from podfinalizer.scheduling.obstacles import Obstacle, find_obstacle, was_drained
from podfinalizer.scheduling.tree import TreeNode

_BLOCKS_ADMISSION = ("Waiting", "WaitingForPodsReady")  # reasons of QuotaReserved=False


class Cause(Enum):
    NEVER = auto()  # see the forecast's `obstacle`
    BLOCKED = auto()  # the `other` Workload is ahead of it, and never starts
    ON_HOLD = auto()
    QUOTA = auto()  # see the forecast's `no_fit`
    DISPUTED = auto()  # Kueue says that it only waits, though by `no_fit` it can never fit
    AHEAD = auto()  # the `other` Workload is first in the same StrictFIFO queue
    LENDERS_HEAD = auto()  # the `other` Workload is first for the quota that it would borrow
    NODES = auto()
    PODS_READY = auto()  # blockAdmission waits for the `other` Workload
    NOT_IN_LINE = auto()
    UNCLEAR = auto()  # nothing is found in its way, and Kueue's message is not understood
    UNKNOWN = auto()  # an object that could tell was not read, or see the forecast's `doubt`
    NOTHING = auto()  # it fits and is first, so Kueue owes it the next step


class Forecast(Struct, frozen=True):
    cause: Cause
    demand: Demand
    obstacle: Obstacle | None = None
    no_fit: NoFit | None = None
    other: Workload | None = None
    doubt: str = ""  # why the simulation cannot say that it will ever fit
    since: float | None = None  # for NOTHING: the last change that may have made room


class Simulation:
    """Makes forecasts. What many Workloads ask about is worked out once."""

    def __init__(self, backlog: Backlog) -> None:
        self.backlog = backlog
        self._blockers = cache(self._find_blockers)
        self._kept_for_heads = cache(self._find_kept_for_heads)
        self._has_unseen_work = cache(self._find_unseen_work)
        self._last_change = cache(self._find_last_change)
        self._unread = cache(self._find_unread)
        self._at_the_head = cache(self._forecast_at_the_head)

    def forecast(self, workload: Workload) -> Forecast:
        backlog = self.backlog
        demand = backlog.demand(workload)
        queue = backlog.queues.cluster_queue_of(workload)
        local_queue = backlog.queues.local_queue_of(workload)
        place = backlog.place(workload)

        if obstacle := find_obstacle(workload, demand, backlog):
            return Forecast(Cause.NEVER, demand, obstacle)
        blocker = self._blockers(queue.name).get(_lane(workload, queue)) if queue else None
        if blocker and (backlog.place(blocker) or 0) < (place or 0):
            return Forecast(Cause.BLOCKED, demand, other=blocker)
        if (local_queue and local_queue.stop_policy) or (queue and queue.stop_policy):
            return Forecast(Cause.ON_HOLD, demand)
        if queue is None or not backlog.sees_workloads:
            return Forecast(
                Cause.ON_HOLD if was_drained(workload) else _unless_unclear(demand), demand
            )
        if place is None:
            return Forecast(Cause.NOT_IN_LINE, demand)
        when_idle = backlog.fit_when_idle(demand, queue.name)
        if isinstance(when_idle, NoFit):
            return Forecast(Cause.DISPUTED, demand, no_fit=when_idle)
        today = backlog.fit_today(demand, queue.name)
        doubt = self._doubt(demand, queue, when_idle)
        if isinstance(today, NoFit):
            return Forecast(Cause.QUOTA, demand, no_fit=today, doubt=doubt)
        if queue.strict and place > 0:
            return Forecast(Cause.AHEAD, demand, other=backlog.line(queue.name)[0], doubt=doubt)
        return self._at_the_head(demand, queue.name, doubt or self._doubt(demand, queue, today))

    def _forecast_at_the_head(self, demand: Demand, queue_name: str, doubt: str) -> Forecast:
        backlog = self.backlog
        queue = backlog.queues.cluster[queue_name]
        root = backlog.idle.root(queue.name)
        kept = self._kept_for_heads(root)
        if demand.shape.word is Word.UNCLEAR:
            return Forecast(Cause.UNCLEAR, demand)

        def left_over(quota: FlavorResource) -> Decimal:
            for_heads = sum(head.amount for head in kept[quota])
            return backlog.today.available(queue.name, quota) - for_heads

        after_the_heads = search(demand.needs, queue, left_over)
        if isinstance(after_the_heads, NoFit):
            heads = [head for short in after_the_heads.shortfalls for head in kept[short.quota]]
            if heads:
                return Forecast(Cause.LENDERS_HEAD, demand, other=heads[0].workload, doubt=doubt)
        if self._may_lack_nodes(demand, queue):
            return Forecast(Cause.NODES, demand, doubt=doubt)
        if self._blocks_admission:
            return Forecast(Cause.PODS_READY, demand, other=self._blocks_admission, doubt=doubt)
        if doubt or after_the_heads is not Fit.FITS or not self._knows_enough(demand, queue, root):
            return Forecast(Cause.UNKNOWN, demand, doubt=doubt)
        return Forecast(Cause.NOTHING, demand, since=self._last_change(root))

    def _doubt(self, demand: Demand, queue: ClusterQueue, answer: Fit | NoFit) -> str:
        if answer is Fit.UNDECIDED:
            return f"the search for its flavors had not ended after {MOST_PASSES} passes"
        return demand.doubt or self._unread(queue.name)

    def _find_unread(self, queue_name: str) -> str:
        queues = self.backlog.queues_in_tree(self.backlog.idle.root(queue_name))
        unread = [queue.unread for queue in queues]
        unread += (cohort.unread for cohort in self.backlog.cohorts_above(queue_name))
        return next(filter(None, unread), "")

    def _may_lack_nodes(self, demand: Demand, queue: ClusterQueue) -> bool:
        if demand.was_refused_for("nodes"):
            return True
        # The message may name another flavor, and not the flavor whose nodes are full.
        in_use = topology_flavors_in_use(demand, self.backlog, queue)
        wants_topology = any(template.wants_topology for template in demand.shape.templates)
        has_topology = any(wants_topology or name in self.backlog.queues.flavors for name in in_use)
        return has_topology and any(refusal.kind != "busy" for refusal in demand.refusals)

    def _knows_enough(self, demand: Demand, queue: ClusterQueue, root: TreeNode | None) -> bool:
        """Return True if enough was read to say that nothing stands in the Workload's way."""
        queues = self.backlog.queues
        judged = {refusal.flavor for refusal in demand.refusals} | queues.flavors.keys()
        rules_some_out = any(refusal.kind != "busy" for refusal in demand.refusals)
        # The message rules some flavors out, and says nothing of a flavor that could not be read.
        if rules_some_out and not judged.issuperset(queue.flavors):
            return False
        sees_borrowers = not queue.cohort or queues.has_every("clusterqueues")
        return demand.known and sees_borrowers and not self._has_unseen_work(root)

    def _find_blockers(self, queue_name: str) -> dict[object, Workload]:
        """Return, for each lane of a StrictFIFO queue, the first Workload that never starts."""
        backlog = self.backlog
        queue = backlog.queues.cluster[queue_name]
        blockers: dict[object, Workload] = {}
        if not queue.strict:
            return blockers
        for workload in backlog.line(queue_name):
            lane = _lane(workload, queue)
            if lane not in blockers:
                obstacle = find_obstacle(workload, backlog.demand(workload), backlog)
                if obstacle and obstacle.stops_the_line:
                    blockers[lane] = workload
        return blockers

    def _find_kept_for_heads(
        self, root: TreeNode | None
    ) -> defaultdict[FlavorResource, list[Holder]]:
        """Return the quota that the waiting heads of StrictFIFO queues keep from borrowers."""
        kept = defaultdict(list)
        for queue in self.backlog.queues_in_tree(root):
            head = self.head_that_keeps_quota(queue)
            if head is None:
                continue
            demand = self.backlog.demand(head)
            if isinstance(self.backlog.fit_today(demand, queue.name), NoFit):
                for quota, amount in usable_quotas(demand.needs, queue):
                    kept[quota].append(Holder(head, amount))
        return kept

    def head_that_keeps_quota(self, queue: ClusterQueue) -> Workload | None:
        """Return the Workload for which the queue keeps its quota from borrowers while it waits."""
        # A head that can take its quota back by preemption lets others borrow meanwhile.
        can_reclaim = queue.preemption.reclaim_within_cohort == "Any"
        if not queue.strict or can_reclaim or queue.stop_policy:
            return None
        for workload in self.backlog.line(queue.name):
            obstacle = find_obstacle(workload, self.backlog.demand(workload), self.backlog)
            if obstacle is None:
                return workload
            if obstacle.stops_the_line:
                break
        return None

    def _find_unseen_work(self, root: TreeNode | None) -> bool:
        """Return True if a head could not be read, or a queue does not say what is reserved."""
        for queue in self.backlog.queues_in_tree(root):
            has_unseen_head = queue.strict and self.backlog.unseen(queue)
            if has_unseen_head or (queue.quotas and not queue.reserved):
                return True
        return False

    def _find_last_change(self, root: TreeNode | None) -> float | None:
        moments = []
        for queue in self.backlog.queues_in_tree(root):
            moments += [queue.changed_at, self._last_move_by_queue.get(queue.name)]
            if queue.active:
                moments.append(queue.active.since)
            if cohort := self.backlog.queues.cohorts.get(queue.cohort):
                moments.append(cohort.changed_at)
        return max(filter(None, moments), default=None)

    @cached_property
    def _last_move_by_queue(self) -> dict[str, float]:
        """For each ClusterQueue, when a Workload last gave up its quota or its place."""
        last = defaultdict[str, float](float)
        for workload in self.backlog.snapshot.workloads:
            name = self.backlog.queues.cluster_queue_name(workload)
            progress = workload.progress
            for moment in (
                progress.since("Finished"),
                progress.since("Evicted"),
                workload.admitted_at,
            ):
                last[name] = max(last[name], moment or 0.0)
        return last

    @cached_property
    def _blocks_admission(self) -> Workload | None:
        """The unready Workload for which Kueue's scheduler has stopped as a whole, if any.

        Kueue says that it has stopped on only one other Workload.
        """
        workloads = self.backlog.workloads
        reasons = {workload.progress.condition("QuotaReserved").reason for workload in workloads}
        configuration = self.backlog.snapshot.configuration
        is_set = configuration is not None and configuration.blocks_admission
        if not is_set and reasons.isdisjoint(_BLOCKS_ADMISSION):
            return None
        # One that has quota counts, even while it waits for an admission check.
        unready = (found for found in workloads if found.holds_quota and not found.pods_ready)
        return next(unready, None)


def _unless_unclear(demand: Demand) -> Cause:
    return Cause.UNCLEAR if demand.shape.word is Word.UNCLEAR else Cause.UNKNOWN


def _lane(workload: Workload, queue: ClusterQueue) -> object:
    """Return a key for the Workloads among which the order is known.

    If a queue orders by what each LocalQueue has used, that is known only within a LocalQueue.
    """
    return (workload.namespace, workload.queue) if queue.by_usage else None
