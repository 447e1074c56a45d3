"""The objects that one command has read, from a cluster or from dumps.

A snapshot has more than the controller's cache keeps, and says which lists it lacks.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from msgspec import Struct

from podfinalizer.objects.configuration import Configuration
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.job_objects import JobObject
from podfinalizer.objects.limits import ResourceQuota, RuntimeClass
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.queues import QueueObject, Queues
from podfinalizer.objects.resources import LimitRange
from podfinalizer.objects.scopes import ALL_NAMESPACES, Scopes, includes
from podfinalizer.objects.templates import Template
from podfinalizer.objects.versions import UNKNOWN_KUEUE, KueueVersion
from podfinalizer.objects.workloads import Workload

AnyObject = (
    Pod
    | Workload
    | Namespace
    | Owner
    | JobObject
    | Node
    | ClusterEvent
    | LimitRange
    | ResourceQuota
    | RuntimeClass
    | QueueObject
)
T = TypeVar("T", Pod, Workload, Owner, JobObject, LimitRange, ResourceQuota)


class ReadWarning(Struct, frozen=True):
    """Says in words what a snapshot lacks."""

    text: str
    failed: bool = False  # a read has failed, and not because it is forbidden
    forbidden: str = ""  # what may not be read, such as "ClusterQueues"


class ClusterSnapshot(Struct, frozen=True, dict=True):
    """Of two objects with one name, the later one counts."""

    objects: Sequence[AnyObject]  # every pod is among them, whether it is Kueue's or not
    unknown: Scopes = frozenset()  # the lists that could not be read
    warnings: Sequence[ReadWarning] = ()
    complete: Scopes = frozenset()  # the lists that were read whole, so no other object exists
    kueue: KueueVersion = UNKNOWN_KUEUE
    configuration: Configuration | None = None  # Kueue's, if it could be read

    def __add__(self, later: "ClusterSnapshot") -> "ClusterSnapshot":
        return ClusterSnapshot(
            [*self.objects, *later.objects],
            self.unknown | later.unknown,
            [*self.warnings, *later.warnings],
            self.complete | later.complete,
            later.kueue if later.kueue.number else self.kueue,
            later.configuration or self.configuration,
        )

    def has_every(self, resource: str, namespace: str = ALL_NAMESPACES) -> bool:
        return includes(self.complete, resource, namespace)

    def knows(self, resource: str, namespace: str) -> bool:
        return not includes(self.unknown, resource, namespace)

    @cached_property
    def queues(self) -> Queues:
        return Queues.among(self.objects, self.complete)

    @cached_property
    def pods(self) -> list[Pod]:
        return list(self._by_name(Pod).values())

    @cached_property
    def workloads(self) -> list[Workload]:
        return list(self._workloads.values())

    @cached_property
    def owners(self) -> dict[tuple[str, str], Owner]:
        """By namespace and name."""
        return self._by_name(Owner)

    @cached_property
    def job_objects(self) -> dict[tuple[str, str], JobObject]:
        """By namespace and name."""
        return self._by_name(JobObject)

    @cached_property
    def nodes(self) -> list[Node]:
        """The Nodes that exist."""
        return [node for node in self._nodes.values() if node.ready]

    @cached_property
    def events(self) -> list[ClusterEvent]:
        return [found for found in self.objects if isinstance(found, ClusterEvent)]

    @cached_property
    def kueues_pods(self) -> dict[GroupKey, list[Pod]]:
        """The pods that Kueue may manage as pods, by group."""
        with_workloads = {found.owner_uids for found in self.workloads if found.of_single_pod}
        members = defaultdict(list)
        for pod in self.pods:
            is_queued = pod.traits.managed and (pod.traits.queue or pod.uid in with_workloads)
            if pod.group or pod.has_finalizer or pod.gated or is_queued:
                members[pod.key].append(pod)
        return members

    def limit_ranges(self, namespace: str) -> tuple[LimitRange, ...]:
        return tuple(self._limit_ranges.get(namespace, ()))

    @cached_property
    def resource_quotas(self) -> list[ResourceQuota]:
        return list(self._by_name(ResourceQuota).values())

    @cached_property
    def runtime_classes(self) -> dict[str, RuntimeClass]:
        return {found.name: found for found in self.objects if isinstance(found, RuntimeClass)}

    def with_overhead(self, template: Template) -> Template:
        """Return the role with the overhead of its RuntimeClass, if that was read."""
        runtime_class = self.runtime_classes.get(template.runtime_class)
        return runtime_class.with_overhead(template) if runtime_class else template

    def members(self, key: GroupKey) -> tuple[Pod, ...]:
        return tuple(self.kueues_pods.get(key, ()))

    def workload_by_name(self, key: GroupKey) -> Workload | None:
        return self._workloads.get((key.namespace, key.group))

    def namespace(self, name: str) -> Namespace | None:
        return self._namespaces.get(name)

    def node(self, name: str) -> Node | None:
        """Return the Node, which may be known to be missing. Return None if nothing is known."""
        if name in self._nodes:
            return self._nodes[name]
        return Node(name) if self.has_every("nodes") else None

    def complaints(self, namespaces: Sequence[str] = ()) -> Iterator[str]:
        """Yield a line for each object in these namespaces that could not be read whole."""
        for found in self.objects:
            if not isinstance(found, Pod | Workload | Namespace) or not found.complaint:
                continue
            if isinstance(found, Namespace):
                namespace = found.name
                name = found.name
            else:
                namespace = found.namespace
                name = f"{found.namespace}/{found.name}"
            if not namespaces or namespace in namespaces:
                yield f"{type(found).__name__} {name}: {found.complaint}"

    def _by_name(self, kind: type[T]) -> dict[tuple[str, str], T]:
        of_kind = (found for found in self.objects if isinstance(found, kind))
        return {(found.namespace, found.name): found for found in of_kind}

    @cached_property
    def _limit_ranges(self) -> dict[str, list[LimitRange]]:
        by_namespace = defaultdict(list)
        for found in self._by_name(LimitRange).values():
            by_namespace[found.namespace].append(found)
        return by_namespace

    @cached_property
    def _workloads(self) -> dict[tuple[str, str], Workload]:
        return self._by_name(Workload)

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {found.name: found for found in self.objects if isinstance(found, Node)}

    @cached_property
    def _namespaces(self) -> dict[str, Namespace]:
        return {found.name: found for found in self.objects if isinstance(found, Namespace)}
