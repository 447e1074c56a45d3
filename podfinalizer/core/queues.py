"""Kueue's LocalQueues, ClusterQueues and Cohorts, and how much quota they could ever give."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property

from msgspec import Struct

from podfinalizer.core.model import Condition, Workload

UNLIMITED = Decimal("Infinity")
Slot = tuple[str, str]  # a flavor, and a resource of it


class FlavorQuota(Struct, frozen=True):
    """The quota for one resource in one flavor."""

    nominal: Decimal
    borrowing_limit: Decimal = UNLIMITED
    lending_limit: Decimal = UNLIMITED


class LocalQueue(Struct, frozen=True):
    namespace: str
    name: str
    cluster_queue: str = ""
    stop_policy: str = ""  # empty unless a person has stopped it
    active: Condition | None = None


class ClusterQueue(Struct, frozen=True):
    name: str
    cohort: str = ""
    stop_policy: str = ""
    active: Condition | None = None
    strict: bool = False  # StrictFIFO: no Workload passes one that does not fit
    by_usage: bool = False  # its order goes by what each LocalQueue has used
    shares: Mapping[Slot, FlavorQuota] = {}
    # These two change all the time, and no trouble that the controller reports rests on them.
    reserved: Mapping[Slot, Decimal] = {}
    pending: int | None = None

    def flavors_of(self, resource: str) -> list[str]:
        return [flavor for flavor, each in self.shares if each == resource]

    def free(self, resource: str) -> Decimal:
        """Of its own quota, in the flavor that has the most."""
        slots = ((flavor, resource) for flavor in self.flavors_of(resource))
        unused = (self.shares[slot].nominal - self.reserved.get(slot, 0) for slot in slots)
        return max([Decimal(), *unused])


class Cohort(Struct, frozen=True):
    name: str
    parent: str = ""
    shares: Mapping[Slot, FlavorQuota] = {}


class Queues(Struct, frozen=True, dict=True):
    """As many of them as could be read."""

    local: Mapping[tuple[str, str], LocalQueue] = {}
    cluster: Mapping[str, ClusterQueue] = {}
    cohorts: Mapping[str, Cohort] = {}
    # Each resource of which all were read, with the namespace; empty for all of them.
    complete: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def among(cls, objects: Sequence[object], complete: Iterable[tuple[str, str]]) -> "Queues":
        return cls(
            {(o.namespace, o.name): o for o in objects if isinstance(o, LocalQueue)},
            {o.name: o for o in objects if isinstance(o, ClusterQueue)},
            {o.name: o for o in objects if isinstance(o, Cohort)},
            frozenset(complete),
        )

    def has_every(self, resource: str, namespace: str = "") -> bool:
        return not self.complete.isdisjoint({(resource, namespace), (resource, "")})

    def local_queue_of(self, workload: Workload) -> LocalQueue | None:
        return self.local.get((workload.namespace, workload.queue))

    def cluster_queue_name(self, workload: Workload) -> str:
        local = self.local_queue_of(workload)
        return workload.cluster_queue or (local.cluster_queue if local else "")

    def at_least(self, queue: ClusterQueue, slot: Slot) -> Decimal:
        """What the queue could surely get, if it and its cohort were idle."""
        return self._with_loans(queue, slot, self._lendable[queue.cohort, slot])

    def at_most(self, queue: ClusterQueue, slot: Slot) -> Decimal:
        """More than this it can never get. Limits between cohorts are left out, to be safe."""
        if not (self.has_every("clusterqueues") and self.has_every("cohorts")):
            return self._with_loans(queue, slot, UNLIMITED)
        return self._with_loans(queue, slot, self._lendable_in_tree[self._root(queue.cohort), slot])

    def _with_loans(self, queue: ClusterQueue, slot: Slot, lendable: Decimal) -> Decimal:
        own = queue.shares[slot]
        from_others = lendable - min(own.nominal, own.lending_limit) if queue.cohort else Decimal()
        return own.nominal + min(own.borrowing_limit, from_others)

    def _root(self, name: str) -> str:
        for _ in self.cohorts:  # no more steps than that, since parents can form a cycle
            name = self.cohorts.get(name, Cohort(name)).parent or name
        return name

    @cached_property
    def _lendable(self) -> defaultdict[tuple[str, Slot], Decimal]:
        sums = defaultdict[tuple[str, Slot], Decimal](Decimal)
        for queue in self.cluster.values():
            for slot, share in queue.shares.items():
                sums[queue.cohort, slot] += min(share.nominal, share.lending_limit)
        for cohort in self.cohorts.values():
            for slot, share in cohort.shares.items():
                sums[cohort.name, slot] += share.nominal
        return sums

    @cached_property
    def _lendable_in_tree(self) -> defaultdict[tuple[str, Slot], Decimal]:
        sums = defaultdict[tuple[str, Slot], Decimal](Decimal)
        for (cohort, slot), amount in list(self._lendable.items()):
            sums[self._root(cohort), slot] += amount
        return sums
