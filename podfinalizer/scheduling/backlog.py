"""Who waits in each ClusterQueue, in Kueue's order, and who has reserved its quota.

Each answer is worked out once, for all the Workloads that ask.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.queues import UNLIMITED, ClusterQueue, Cohort, FlavorResource, Queues
from podfinalizer.objects.quota import parse
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.objects.templates import Template
from podfinalizer.objects.workloads import Word, Workload
from podfinalizer.scheduling.fit import Fit, NoFit, search
from podfinalizer.scheduling.line import is_in_line, kueues_order
from podfinalizer.scheduling.needs import Counting, Demand, Shape, demand_of, reserved_by_flavor
from podfinalizer.scheduling.tree import Tree, TreeNode

MOST_HOLDERS = 50  # of one quota; only the largest holders are looked at


class Holder(NamedTuple):
    workload: Workload
    amount: Decimal


class Backlog:
    def __init__(self, snapshot: ClusterSnapshot, queues: Queues, sees_workloads: bool) -> None:
        self.snapshot = snapshot
        self.queues = queues
        self.sees_workloads = sees_workloads
        # The controller keeps its Backlog for good, so it must not remember every shape.
        remember = lru_cache(maxsize=None if sees_workloads else 0)
        self._demand = remember(self._work_out_demand)
        self.fit_when_idle = remember(self._fit_when_idle)
        self.fit_today = remember(self._fit_today)
        self.last_edit = cache(self._last_edit)
        self.largest_holders = cache(self._largest_holders)
        self.largest_holders_in_tree = cache(self._largest_holders_in_tree)

    @classmethod
    def of(cls, snapshot: ClusterSnapshot) -> "Backlog":
        return cls(snapshot, snapshot.queues, sees_workloads=True)

    @classmethod
    def for_the_controller(cls, queues: Queues) -> "Backlog":
        """Return a backlog that has no Workloads, so that no Event can name another team's."""
        return cls(ClusterSnapshot([]), queues, sees_workloads=False)

    @cached_property
    def workloads(self) -> list[Workload]:
        """All the Workloads that have not finished."""
        return [workload for workload in self.snapshot.workloads if not workload.finished]

    @cached_property
    def by_uid(self) -> dict[str, Workload]:
        return {workload.uid: workload for workload in self.snapshot.workloads}

    @cached_property
    def local_queue_names(self) -> defaultdict[str, list[str]]:
        """By namespace."""
        names = defaultdict(list)
        for namespace, name in self.queues.local:
            names[namespace].append(name)
        return names

    # Quota.

    @cached_property
    def idle(self) -> Tree:
        """The quota as it would be if nothing ran."""
        return Tree(self.queues, {})

    @cached_property
    def today(self) -> Tree:
        """The quota as it is now."""
        return self.copy_of_today()

    def copy_of_today(self) -> Tree:
        reservations = {name: dict(queue.reserved) for name, queue in self.queues.cluster.items()}
        # A queue's status counts Workloads that were not read, and can lag behind those that were.
        for (name, quota), holders in self._holders.items():
            if name in reservations and quota.flavor:
                held = sum((holder.amount for holder in holders), Decimal())
                reservations[name][quota] = max(held, reservations[name].get(quota, held))
        return Tree(self.queues, reservations)

    @cached_property
    def flavors_in_use(self) -> set[str]:
        return {
            quota.flavor
            for queue in self.queues.cluster.values()
            for quota in queue.quotas
            if self.today.used(queue.name, quota)
        }

    def queues_in_tree(self, root: TreeNode | None) -> Sequence[ClusterQueue]:
        return self._queues_by_root[root]

    def _last_edit(self, queue_name: str) -> float | None:
        """Return when a person last changed what the queue can give, if the objects tell."""
        flavors = map(self.queues.flavors.get, self.queues.cluster[queue_name].flavors)
        moments = [flavor.changed_at for flavor in flavors if flavor]
        for queue in self.queues_in_tree(self.idle.root(queue_name)):
            moments.append(queue.edited_at)
        moments += (cohort.changed_at for cohort in self.cohorts_above(queue_name))
        return max(filter(None, moments), default=None)

    def cohorts_above(self, queue_name: str) -> list[Cohort]:
        names = (node.name for node in self.idle.upwards(queue_name) if node.kind == "Cohort")
        return [self.queues.cohorts[name] for name in names if name in self.queues.cohorts]

    def borrows(self, queue: ClusterQueue, quota: FlavorResource) -> bool:
        if quota not in queue.quotas:
            return False
        return self.today.used(queue.name, quota) > queue.quotas[quota].nominal

    def admitted_in(self, cluster_queue: str) -> Sequence[Workload]:
        """Return some of the Workloads that have quota in the queue."""
        return self._with_quota[cluster_queue][:MOST_HOLDERS]

    def all_holders(self, cluster_queue: str, quota: FlavorResource) -> list[Holder]:
        # A dump that was made by hand can leave a Workload's flavors out.
        with_no_flavor = FlavorResource("", quota.resource)
        return [
            *self._holders.get((cluster_queue, quota), ()),
            *self._holders.get((cluster_queue, with_no_flavor), ()),
        ]

    def _largest_holders(self, cluster_queue: str, quota: FlavorResource) -> list[Holder]:
        return _largest(self.all_holders(cluster_queue, quota))

    def _largest_holders_in_tree(
        self, root: TreeNode | None, quota: FlavorResource, only_borrowers: bool
    ) -> list[Holder]:
        holders: list[Holder] = []
        for queue in self.queues_in_tree(root):
            if not only_borrowers or self.borrows(queue, quota):
                holders += self.largest_holders(queue.name, quota)
        return _largest(holders)

    @cached_property
    def _queues_by_root(self) -> defaultdict[TreeNode | None, list[ClusterQueue]]:
        queues = defaultdict(list)
        for queue in self.queues.cluster.values():
            queues[self.idle.root(queue.name)].append(queue)
        return queues

    @cached_property
    def _with_quota(self) -> defaultdict[str, list[Workload]]:
        by_queue = defaultdict(list)
        for workload in self.workloads:
            if workload.holds_quota:
                by_queue[workload.cluster_queue].append(workload)
        return by_queue

    @cached_property
    def _holders(self) -> dict[tuple[str, FlavorResource], list[Holder]]:
        holders = defaultdict(list)
        for workload in self.workloads:
            for quota, amount in reserved_by_flavor(workload).items():
                if amount:
                    holders[workload.cluster_queue, quota].append(Holder(workload, amount))
        return holders

    # The lines.

    def line(self, cluster_queue: str) -> Sequence[Workload]:
        return self._lines.get(cluster_queue, ())

    def place(self, workload: Workload) -> int | None:
        """Return how many Workloads are ahead of this one, or None if it is not in line."""
        return self._places.get(workload.key)

    def unseen(self, queue: ClusterQueue) -> int:
        """Return how many Workloads wait in the queue and could not be read."""
        if self.snapshot.has_every("workloads"):
            return 0
        return max(0, (queue.pending or 0) - self._counted_by_kueue[queue.name])

    # What Workloads need. Equivalent Workloads get the same Demand, and so the same answers.

    def demand(self, workload: Workload) -> Demand:
        said = self.evaluated(workload).progress
        templates = workload.progress.templates or tuple(
            Template(role, size or 1, size or 1) for role, size in workload.roles
        )
        limit_ranges = self.snapshot.limit_ranges(workload.namespace)
        shape = Shape(
            tuple(map(self.snapshot.with_overhead, templates)),
            said.requests,
            said.word,
            said.refusals,
            limit_ranges,
            self.running_slice(workload),
        )
        return self._demand(shape, self.queues.cluster_queue_name(workload))

    def evaluated(self, workload: Workload) -> Workload:
        """Return the Workload whose message speaks for this one: itself, or an equivalent one."""
        said = workload.progress
        if said.word in (Word.NONE, Word.FAULT) and not said.requests:
            return self._evaluated_twins.get(self._twin_key(workload), workload)
        return workload

    def running_slice(self, workload: Workload) -> Workload | None:
        """Return the Workload with quota that this slice of an elastic job would replace."""
        if not workload.replaces:
            return None
        running = self.snapshot.workload_by_name(GroupKey(workload.namespace, workload.replaces))
        return running if running and running.holds_quota and not running.finished else None

    def sees_all_lenders(self, queue: ClusterQueue) -> bool:
        has_every = self.queues.has_every
        return not queue.cohort or (has_every("clusterqueues") and has_every("cohorts"))

    def most_when_idle(self, demand: Demand, queue: ClusterQueue, quota: FlavorResource) -> Decimal:
        """Return how much of a quota the Workload could get if nothing else ran."""
        most = self.idle.available(queue.name, quota)
        if not self.sees_all_lenders(queue):
            # Kueue's message has counted the lenders that were not read, but it can be old.
            about_it = (
                found for found in demand.refusals if (found.flavor, found.resource) == quota
            )
            by_the_message = next(
                (parse(found.most) for found in about_it if found.most), UNLIMITED
            )
            own = queue.quotas[quota]
            most = min(own.nominal + own.borrowing_limit, max(most, by_the_message))
        return max(Decimal(), most - demand.kept.get(quota, 0))

    def _work_out_demand(self, shape: Shape, queue_name: str) -> Demand:
        queue = self.queues.cluster.get(queue_name)
        return demand_of(shape, queue, self.queues.flavors, self._counting)

    def _fit_when_idle(self, demand: Demand, queue_name: str) -> Fit | NoFit:
        queue = self.queues.cluster[queue_name]
        return search(demand.needs, queue, partial(self.most_when_idle, demand, queue))

    def _fit_today(self, demand: Demand, queue_name: str) -> Fit | NoFit:
        queue = self.queues.cluster[queue_name]
        return search(demand.needs, queue, partial(self.today.available, queue_name))

    @cached_property
    def _waiting(self) -> list[Workload]:
        in_line = (workload for workload in self.workloads if is_in_line(workload, self.queues))
        return sorted(in_line, key=kueues_order)

    @cached_property
    def _lines(self) -> dict[str, list[Workload]]:
        lines = defaultdict(list)
        for workload in self._waiting:
            if name := self.queues.cluster_queue_name(workload):
                lines[name].append(workload)
        return lines

    @cached_property
    def _counted_by_kueue(self) -> Counter[str]:
        submitted = (workload for workload in self._waiting if workload.is_submitted)
        return Counter(map(self.queues.cluster_queue_name, submitted))

    @cached_property
    def _places(self) -> dict[GroupKey, int]:
        lines = self._lines.values()
        return {workload.key: place for line in lines for place, workload in enumerate(line)}

    def _twin_key(self, workload: Workload) -> object:
        # A LimitRange of the namespace changes what the same template asks for.
        queue = self.queues.cluster_queue_name(workload) or workload.queue
        return queue, workload.namespace, workload.progress.templates, workload.replaces

    @cached_property
    def _evaluated_twins(self) -> dict[object, Workload]:
        """Of equivalent Workloads, Kueue evaluates the first, and may write nothing on the rest."""
        first: dict[object, Workload] = {}
        for workload in self._waiting:
            progress = workload.progress
            has_templates = all(template.resources is not None for template in progress.templates)
            if has_templates and (progress.requests or progress.refusals):
                first.setdefault(self._twin_key(workload), workload)
        return first

    @cached_property
    def _counting(self) -> Counting:
        ignored = {resource for workload in self.workloads for resource in workload.uncounted}
        refusals = (found for waiting in self._waiting for found in waiting.progress.refusals)
        refused = {refusal.resource for refusal in refusals if refusal.kind == "resource"}
        return Counting(self.snapshot.kueue, self.snapshot.configuration, ignored, refused)


def _largest(holders: Iterable[Holder]) -> list[Holder]:
    return heapq.nsmallest(
        MOST_HOLDERS, holders, key=lambda holder: (-holder.amount, holder.workload.name)
    )
