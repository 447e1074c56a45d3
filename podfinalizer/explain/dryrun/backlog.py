"""Who waits in each ClusterQueue, in Kueue's order, and who books its quota.

Each answer is worked out once, for all the groups that ask.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from podfinalizer.core.group import Group
from podfinalizer.explain.dryrun.needs import Demand, demand
from podfinalizer.explain.dryrun.tree import Node, Tree
from podfinalizer.kueue.survey import Survey
from podfinalizer.objects import quota
from podfinalizer.objects.queues import ClusterQueue, FlavorResource, Queues
from podfinalizer.objects.workloads import Workload

if TYPE_CHECKING:
    from podfinalizer.explain.diagnosis import Diagnosis

MOST_HOLDERS = 50  # of one quota, the largest are looked at


class Holder(NamedTuple):
    workload: Workload
    amount: Decimal


class Backlog:
    """The controller's has queues and no Workloads, so its Events can name no other team."""

    def __init__(
        self, survey: Survey, groups: Sequence[Group] = (), queues: Queues | None = None
    ) -> None:
        self.survey, self.groups, self.queues = survey, groups, queues or survey.queues
        self.trouble_of: Callable[[Group], Diagnosis | None] = lambda group: None
        self.trouble = cache(self._trouble)
        self.holders = cache(self._holders)
        self.holders_in_tree = cache(self._holders_in_tree)

    @cached_property
    def workloads(self) -> list[Workload]:
        return [each for each in self.survey.workloads if not each.finished]

    @cached_property
    def idle(self) -> Tree:
        return Tree(self.queues, {})

    @cached_property
    def today(self) -> Tree:
        """A queue's status counts Workloads that were not read, and can trail those that were."""
        usage = {name: dict(queue.reserved) for name, queue in self.queues.cluster.items()}
        for (name, slot), holders in self._holding.items():
            if name in usage and slot[0]:
                booked = sum((each.amount for each in holders), Decimal())
                usage[name][slot] = max(booked, usage[name].get(slot, booked))
        return Tree(self.queues, usage)

    @cached_property
    def booked_flavors(self) -> set[str]:
        queues = self.queues.cluster.values()
        return {s[0] for q in queues for s in q.quotas if self.today.used(q.name, s)}

    @cached_property
    def by_uid(self) -> dict[str, Workload]:
        return {each.uid: each for each in self.survey.workloads}

    @cached_property
    def local_queues(self) -> defaultdict[str, list[str]]:
        """Their names, by namespace."""
        found = defaultdict(list)
        for namespace, name in self.queues.local:
            found[namespace].append(name)
        return found

    def tree_of(self, root: Node | None) -> Sequence[ClusterQueue]:
        return self._trees[root]

    def demand(self, workload: Workload) -> Demand:
        twin = self._twins.get(self._shape(workload), workload)
        queue = self.queues.cluster_queue_of(workload)
        return demand(
            workload, twin, queue, self.queues.flavors, self._uncounted, self.survey.kueue
        )

    def line(self, cluster_queue: str) -> Sequence[Workload]:
        return self._lines.get(cluster_queue, ())

    def place(self, workload: Workload) -> int | None:
        """How many are ahead of it. None if it is not in the line."""
        return self._places.get((workload.namespace, workload.name))

    def unseen(self, queue: ClusterQueue) -> int:
        """How many wait in it that could not be read."""
        sees_all = self.survey.has_every("workloads")
        return 0 if sees_all else max(0, (queue.pending or 0) - len(self.line(queue.name)))

    def group_of(self, workload: Workload) -> Group | None:
        return self._group_of.get((workload.namespace, workload.name))

    def booking(self, cluster_queue: str) -> Sequence[Workload]:
        """Some of the Workloads that have quota in it."""
        return self._booking[cluster_queue][:MOST_HOLDERS]

    def all_holders(self, cluster_queue: str, slot: FlavorResource) -> list[Holder]:
        """A dump that was made by hand can leave a Workload's flavors out."""
        keys = (cluster_queue, slot), (cluster_queue, FlavorResource("", slot[1]))
        return [each for key in keys for each in self._holding.get(key, ())]

    def _holders(self, cluster_queue: str, slot: FlavorResource) -> list[Holder]:
        return _largest(iter(self.all_holders(cluster_queue, slot)))

    def _holders_in_tree(
        self, root: Node | None, slot: FlavorResource, only_borrowers: bool
    ) -> list[Holder]:
        queues = (q for q in self.tree_of(root) if not only_borrowers or self.borrows(q, slot))
        return _largest(each for queue in queues for each in self.holders(queue.name, slot))

    def borrows(self, queue: ClusterQueue, slot: FlavorResource) -> bool:
        return (
            slot in queue.quotas and self.today.used(queue.name, slot) > queue.quotas[slot].nominal
        )

    def _trouble(self, namespace: str, workload: str) -> "Diagnosis | None":
        group = self._group_of.get((namespace, workload))
        return self.trouble_of(group) if group else None

    def _shape(self, workload: Workload) -> object:
        where = self.queues.cluster_queue_name(workload) or (workload.namespace, workload.queue)
        return where, workload.progress.templates

    @cached_property
    def _twins(self) -> dict[object, Workload]:
        """Of Workloads that are alike, Kueue looks at the first. The others' messages are old."""
        judged = (w for w in self._waiting if w.progress.requests or w.progress.refusals)
        whole = [w for w in judged if all(t.requests is not None for t in w.progress.templates)]
        return {self._shape(each): each for each in reversed(whole)}

    @cached_property
    def _uncounted(self) -> set[str]:
        return {resource for each in self.workloads for resource in each.uncounted}

    @cached_property
    def _trees(self) -> defaultdict[Node | None, list[ClusterQueue]]:
        found = defaultdict(list)
        for queue in self.queues.cluster.values():
            found[self.idle.root(queue.name)].append(queue)
        return found

    @cached_property
    def _booking(self) -> defaultdict[str, list[Workload]]:
        found = defaultdict(list)
        for each in (each for each in self.workloads if each.holds_quota):
            found[each.cluster_queue].append(each)
        return found

    @cached_property
    def _holding(self) -> defaultdict[tuple[str, FlavorResource], list[Holder]]:
        found = defaultdict(list)
        for each in self.workloads:
            amounts = defaultdict[FlavorResource, Decimal](Decimal)
            for usage in each.usage:
                amounts[FlavorResource(usage.flavor, usage.resource)] += quota.bounded(
                    quota.still_reserved(usage)
                )
            for slot in filter(amounts.get, amounts):
                found[each.cluster_queue, slot].append(Holder(each, amounts[slot]))
        return found

    @cached_property
    def _waiting(self) -> list[Workload]:
        return sorted(filter(self._is_in_line, self.workloads), key=_kueues_order)

    @cached_property
    def _lines(self) -> dict[str, list[Workload]]:
        lines = defaultdict(list)
        for each in self._waiting:
            lines[self.queues.cluster_queue_name(each)].append(each)
        lines.pop("", None)
        return lines

    def _is_in_line(self, workload: Workload) -> bool:
        progress, local = workload.progress, self.queues.local_queue_of(workload)
        requeued = progress.condition("Requeued")
        sits_out = (
            progress.condition("WaitingForReplacementPods").is_true,
            progress.condition("QuotaReserved").reason == "OnHold",
            progress.gated_by,
            progress.retry_at is not None,
            requeued.reason and not requeued.is_true,
            local and local.stop_policy,
        )
        return workload.readable and workload.active and not (workload.holds_quota or any(sits_out))

    @cached_property
    def _places(self) -> dict[tuple[str, str], int]:
        lines = self._lines.values()
        return {(w.namespace, w.name): place for line in lines for place, w in enumerate(line)}

    @cached_property
    def _group_of(self) -> dict[tuple[str, str], Group]:
        return {(w.namespace, w.name): group for group in self.groups for w in group.workloads}


def _largest(holders: Iterator[Holder]) -> list[Holder]:
    return heapq.nsmallest(MOST_HOLDERS, holders, key=lambda it: (-it.amount, it.workload.name))


def _kueues_order(workload: Workload) -> tuple[int, float, str]:
    """As its queue compares them: by priority, then by age, then by UID."""
    progress = workload.progress
    goes_to_the_back = workload.eviction in ("PodsReadyTimeout", "AdmissionCheck")
    since = progress.since("Evicted") if goes_to_the_back else progress.created_at
    return -workload.priority, since or 0.0, workload.uid


def title(workload: Workload) -> str:
    """As its user knows it."""
    unowned = "group" if workload.made_for_group else "Workload"
    kind, _, name = (workload.made_for or f"{unowned}/{workload.name}").partition("/")
    return f"{'pod' if kind == 'Pod' else kind} {workload.namespace}/{name}"
