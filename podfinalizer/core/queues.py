"""Kueue's LocalQueues, ClusterQueues, Cohorts and ResourceFlavors."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

from podfinalizer.core.model import Condition, Workload
from podfinalizer.core.templates import Requirement, Taint, Toleration

UNLIMITED = Decimal("Infinity")
Slot = tuple[str, str]  # a flavor, and a resource of it


class FlavorQuota(Struct, frozen=True):
    """The quota for one resource in one flavor."""

    nominal: Decimal = Decimal()
    borrowing_limit: Decimal = UNLIMITED
    lending_limit: Decimal = UNLIMITED


class ResourceGroup(Struct, frozen=True):
    """A role gets all of these resources from one of these flavors."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class Preemption(Struct, frozen=True):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: str = "Never"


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
    shuns_borrowing: bool = False  # it tries the next flavor before it borrows
    namespaces: tuple[Requirement, ...] | None = ()  # None selects no namespace at all
    preemption: Preemption = Preemption()
    groups: tuple[ResourceGroup, ...] = ()
    quotas: Mapping[Slot, FlavorQuota] = {}
    # These change all the time, and no trouble that the controller reports rests on them.
    reserved: Mapping[Slot, Decimal] = {}
    pending: int | None = None
    changed_at: float | None = None

    def covers(self, resource: str) -> bool:
        return any(resource in group.resources for group in self.groups)


class Cohort(Struct, frozen=True):
    name: str
    parent: str = ""
    quotas: Mapping[Slot, FlavorQuota] = {}
    changed_at: float | None = None


class Flavor(Struct, frozen=True):
    name: str
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()  # which Kueue adds to the pods
    has_topology: bool = False


Queue = LocalQueue | ClusterQueue | Cohort | Flavor


def covers(scopes: frozenset[tuple[str, str]], resource: str, namespace: str) -> bool:
    """A scope is a resource and a namespace, which is empty for all of them."""
    return not scopes.isdisjoint({(resource, namespace), (resource, "")})


class Queues(Struct, frozen=True):
    """As many of them as could be read."""

    local: Mapping[tuple[str, str], LocalQueue] = {}
    cluster: Mapping[str, ClusterQueue] = {}
    cohorts: Mapping[str, Cohort] = {}
    flavors: Mapping[str, Flavor] = {}
    # Each resource of which all were read, with the namespace; empty for all of them.
    complete: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def among(cls, objects: Sequence[object], complete: Iterable[tuple[str, str]]) -> "Queues":
        return cls(
            {(o.namespace, o.name): o for o in objects if isinstance(o, LocalQueue)},
            {o.name: o for o in objects if isinstance(o, ClusterQueue)},
            {o.name: o for o in objects if isinstance(o, Cohort)},
            {o.name: o for o in objects if isinstance(o, Flavor)},
            frozenset(complete),
        )

    def has_every(self, resource: str, namespace: str = "") -> bool:
        return covers(self.complete, resource, namespace)

    def local_queue_of(self, workload: Workload) -> LocalQueue | None:
        return self.local.get((workload.namespace, workload.queue))

    def cluster_queue_name(self, workload: Workload) -> str:
        local = self.local_queue_of(workload)
        return workload.cluster_queue or (local.cluster_queue if local else "")

    def cluster_queue_of(self, workload: Workload) -> ClusterQueue | None:
        return self.cluster.get(self.cluster_queue_name(workload))
