"""What an administrator sets up for Kueue: queues, Cohorts, flavors, checks and priorities."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.scopes import Scopes, includes
from podfinalizer.objects.templates import Requirement, Taint, Toleration
from podfinalizer.objects.workloads import Workload

UNLIMITED = Decimal("Infinity")


class FlavorResource(NamedTuple):
    """One resource of one flavor, which is the unit that has a quota."""

    flavor: str
    resource: str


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
    max_priority_threshold: int | None = None  # of what it may preempt while it borrows


class LocalQueue(Struct, frozen=True):
    namespace: str
    name: str
    cluster_queue: str = ""
    stop_policy: str = ""  # empty unless a person has stopped the queue
    active: Condition | None = None


class ClusterQueue(Struct, frozen=True):
    name: str
    cohort: str = ""
    stop_policy: str = ""  # empty unless a person has stopped the queue
    active: Condition | None = None
    strict: bool = False  # StrictFIFO: no Workload passes a Workload that does not fit
    by_usage: bool = False  # it orders Workloads by what their LocalQueues have used
    avoids_borrowing: bool = False  # it tries the next flavor before it borrows
    avoids_preemption: bool = True  # it tries the next flavor before it preempts
    prefers_preemption: bool = False  # to borrowing, once it has tried every flavor
    namespaces: tuple[Requirement, ...] | None = ()  # its selector; None selects no namespace
    preemption: Preemption = Preemption()
    groups: tuple[ResourceGroup, ...] = ()
    quotas: Mapping[FlavorResource, FlavorQuota] = {}
    has_checks: bool = False  # an admission check can bring new nodes
    unread: str = ""  # a quantity that could not be read, and was taken to be no limit
    edited_at: float | None = None  # when its spec was last written, if that is known
    # These change all the time, and no trouble that the controller reports depends on them.
    reserved: Mapping[FlavorResource, Decimal] = {}
    pending: int | None = None
    changed_at: float | None = None

    def covers(self, resource: str) -> bool:
        return any(resource in group.resources for group in self.groups)

    @property
    def strategy(self) -> str:
        return "StrictFIFO" if self.strict else "BestEffortFIFO"

    @property
    def flavors(self) -> list[str]:
        return [flavor for group in self.groups for flavor in group.flavors]


class Cohort(Struct, frozen=True):
    name: str
    parent: str = ""
    quotas: Mapping[FlavorResource, FlavorQuota] = {}
    unread: str = ""
    changed_at: float | None = None


class Flavor(Struct, frozen=True):
    name: str
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()  # Kueue adds these to the pods
    topology: str = ""
    levels: tuple[str, ...] = ()  # of that Topology; empty if it was not read
    changed_at: float | None = None

    @property
    def has_topology(self) -> bool:
        return bool(self.topology)


class Topology(Struct, frozen=True):
    name: str
    levels: tuple[str, ...]  # the keys of node labels


class AdmissionCheck(Struct, frozen=True):
    name: str
    controller: str = ""
    active: Condition | None = None


class PriorityClass(Struct, frozen=True):
    kind: str  # "WorkloadPriorityClass", or Kubernetes' own "PriorityClass"
    name: str
    value: int = 0
    is_default: bool = False


QueueObject = (
    LocalQueue | ClusterQueue | Cohort | Flavor | Topology | AdmissionCheck | PriorityClass
)


class Queues(Struct, frozen=True):
    """All the queues, Cohorts and flavors that could be read."""

    local: Mapping[tuple[str, str], LocalQueue] = {}  # by namespace and name
    cluster: Mapping[str, ClusterQueue] = {}
    cohorts: Mapping[str, Cohort] = {}
    flavors: Mapping[str, Flavor] = {}
    complete: Scopes = frozenset()  # the lists that were read whole
    checks: Mapping[str, AdmissionCheck] = {}
    priorities: Mapping[tuple[str, str], PriorityClass] = {}  # by kind and name

    @classmethod
    def among(cls, objects: Sequence[object], complete: Iterable[tuple[str, str]]) -> "Queues":
        """Pick the queues, Cohorts and flavors out of objects of any kind."""
        local = {}
        cluster = {}
        cohorts = {}
        flavors = {}
        checks = {}
        priorities = {}
        levels = {}
        for found in objects:
            if isinstance(found, LocalQueue):
                local[found.namespace, found.name] = found
            elif isinstance(found, ClusterQueue):
                cluster[found.name] = found
            elif isinstance(found, Cohort):
                cohorts[found.name] = found
            elif isinstance(found, Flavor):
                flavors[found.name] = found
            elif isinstance(found, AdmissionCheck):
                checks[found.name] = found
            elif isinstance(found, PriorityClass):
                priorities[found.kind, found.name] = found
            elif isinstance(found, Topology):
                levels[found.name] = found.levels
        for name, flavor in flavors.items():
            flavors[name] = replace(flavor, levels=levels.get(flavor.topology, ()))
        return cls(local, cluster, cohorts, flavors, frozenset(complete), checks, priorities)

    @property
    def default_priority(self) -> PriorityClass | None:
        """The class that the API server gives to a pod that names none."""
        return next((found for found in self.priorities.values() if found.is_default), None)

    def has_every(self, resource: str, namespace: str = "") -> bool:
        """Return True if all objects of the resource were read, so that no other exists."""
        return includes(self.complete, resource, namespace)

    def local_queue_of(self, workload: Workload) -> LocalQueue | None:
        return self.local.get((workload.namespace, workload.queue))

    def cluster_queue_name(self, workload: Workload) -> str:
        if workload.cluster_queue:
            return workload.cluster_queue
        local = self.local_queue_of(workload)
        return local.cluster_queue if local else ""

    def cluster_queue_of(self, workload: Workload) -> ClusterQueue | None:
        return self.cluster.get(self.cluster_queue_name(workload))
