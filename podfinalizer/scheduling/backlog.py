"""Who waits in each ClusterQueue, in Kueue's order, and who has reserved its quota.

Each answer is worked out once, for all the Workloads that ask.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache, cached_property
from typing import NamedTuple

from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.queues import ClusterQueue, FlavorResource, Queues
from podfinalizer.objects.quota import bounded, still_reserved
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.line import is_in_line, kueues_order
from podfinalizer.scheduling.needs import Demand, demand_of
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
            amounts = defaultdict[FlavorResource, Decimal](Decimal)
            for usage in workload.usage:
                quota = FlavorResource(usage.flavor, usage.resource)
                amounts[quota] += bounded(still_reserved(usage))
            for quota, amount in amounts.items():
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
        return max(0, (queue.pending or 0) - len(self.line(queue.name)))

    def demand(self, workload: Workload) -> Demand:
        return demand_of(
            workload,
            self._evaluated_by_shape.get(self._shape(workload), workload),
            self.queues.cluster_queue_of(workload),
            self.queues.flavors,
            self._uncounted,
            self.snapshot.kueue,
        )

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
    def _places(self) -> dict[GroupKey, int]:
        lines = self._lines.values()
        return {workload.key: place for line in lines for place, workload in enumerate(line)}

    def _shape(self, workload: Workload) -> object:
        queue = self.queues.cluster_queue_name(workload) or (workload.namespace, workload.queue)
        return queue, workload.progress.templates

    @cached_property
    def _evaluated_by_shape(self) -> dict[object, Workload]:
        """Of equivalent Workloads, Kueue evaluates the first. The others' messages are old."""
        first: dict[object, Workload] = {}
        for workload in self._waiting:
            progress = workload.progress
            has_templates = all(template.requests is not None for template in progress.templates)
            if has_templates and (progress.requests or progress.refusals):
                first.setdefault(self._shape(workload), workload)
        return first

    @cached_property
    def _uncounted(self) -> set[str]:
        return {resource for workload in self.workloads for resource in workload.uncounted}


def _largest(holders: Iterable[Holder]) -> list[Holder]:
    return heapq.nsmallest(
        MOST_HOLDERS, holders, key=lambda holder: (-holder.amount, holder.workload.name)
    )
