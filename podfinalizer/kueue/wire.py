"""The fields that are read of each object, as the API server sends them.

The decoder skips all others without building them, which is why a large pod costs so little.
"""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct, field

from podfinalizer.kube.parsing import Identity
from podfinalizer.objects.templates import Taint

KUEUE = "kueue.x-k8s.io"


class Labels(Struct, gc=False):
    group: str = field(default="", name=f"{KUEUE}/pod-group-name")
    prebuilt: str | None = field(default=None, name=f"{KUEUE}/prebuilt-workload-name")
    queue: str = field(default="", name=f"{KUEUE}/queue-name")
    origin: str = field(default="", name=f"{KUEUE}/multikueue-origin")
    managed: str = field(default="", name=f"{KUEUE}/managed")
    priority_class: str = field(default="", name=f"{KUEUE}/priority-class")
    template_hash: str = field(default="", name="pod-template-hash")
    jobset: str = field(default="", name="jobset.sigs.k8s.io/jobset-name")


class Annotations(Labels, gc=False):
    role: str = field(default="", name=f"{KUEUE}/role-hash")
    total: Any = field(default="", name=f"{KUEUE}/pod-group-total-count")
    fast_admission: Any = field(default="", name=f"{KUEUE}/pod-group-fast-admission")
    serving: str = field(default="", name=f"{KUEUE}/pod-group-serving")
    retriable: str = field(default="", name=f"{KUEUE}/retriable-in-group")
    parent: str = field(default="", name=f"{KUEUE}/pod-suspending-parent")
    group_workload: str = field(default="", name=f"{KUEUE}/is-group-workload")
    gated_by: str = field(default="", name=f"{KUEUE}/admission-gated-by")
    workload: str = field(default="", name=f"{KUEUE}/workload")
    replaces: str = field(default="", name=f"{KUEUE}/workload-slice-replacement-for")
    abandoned_after: str | None = field(default=None, name="podfinalizer/abandoned-after")
    same_name: str | None = field(default=None, name="podfinalizer/same-name")


class Owner(Struct, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None

    @property
    def api_group(self) -> str:
        group, _, _ = self.api_version.rpartition("/")
        return group


class Membership(Identity, gc=False):
    """The metadata that places a pod in its group."""

    uid: str = ""
    labels: Labels | None = None
    annotations: Annotations | None = None


class Metadata(Membership, gc=False):
    finalizers: tuple[str, ...] | None = None
    owner_references: tuple[Owner, ...] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    generation: Any = None


class Condition(Struct, rename="camel", gc=False):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None
    observed_generation: Any = None


class Named(Struct, gc=False):
    name: str = ""


class PodSpec(Struct, rename="camel", gc=False):
    node_name: str | None = None
    scheduling_gates: tuple[Named, ...] | None = None


class PodStatus(Struct, rename="camel", gc=False):
    phase: str | None = None
    start_time: str | None = None
    conditions: tuple[Condition, ...] | None = None
    # Decoded only for a pod that is Pending or not ready.
    init_container_statuses: Raw = Raw()
    container_statuses: Raw = Raw()


class ContainerState(Struct, gc=False):
    waiting: Condition | None = None


class ContainerStatus(Named, rename="camel", gc=False):
    restart_count: int = 0
    state: ContainerState | None = None


class Pod(Struct, gc=False):
    metadata: Metadata
    spec: PodSpec | None = None
    status: PodStatus | None = None


class Member(Struct, gc=False):
    metadata: Membership


class Count(Named, gc=False):
    count: Any = None


def count(value: object) -> int | None:
    """Return a count, or None if the value is no count."""
    if type(value) is str and value.isdecimal() and len(value) < 11:
        value = int(value)  # a person who edits a dump may have put the number in quotes
    return value if type(value) is int and 0 <= value < 2**31 else None


class PodSet(Count, rename="camel", gc=False):
    # Only `explain` decodes these.
    min_count: Any = None
    template: Raw = Raw()
    topology_request: Raw = Raw()


class Requested(Named, gc=False):
    resources: dict[str, Any] | None = None


class WorkloadSpec(Struct, rename="camel", gc=False):
    pod_sets: tuple[PodSet, ...] | None = None
    priority: Any = None
    queue_name: str = ""
    active: bool | None = None


class Assignment(Count, rename="camel", gc=False):
    resource_usage: dict[str, Any] | None = None
    flavors: dict[str, Any] | None = None


class Admission(Struct, rename="camel", gc=False):
    cluster_queue: str = ""
    pod_set_assignments: tuple[Assignment, ...] | None = None


class Check(Named, rename="camel", gc=False):
    last_transition_time: str | None = None
    requeue_after_seconds: int | None = None
    state: str = ""
    message: str | None = None


class Eviction(Struct, rename="camel", gc=False):
    reason: str = ""
    underlying_cause: str = ""


class SchedulingStats(Struct, gc=False):
    evictions: tuple[Eviction, ...] | None = None


class WorkloadStatus(Struct, rename="camel", gc=False):
    conditions: tuple[Condition, ...] | None = None
    admission: Admission | None = None
    reclaimable_pods: tuple[Count, ...] | None = None
    resource_requests: tuple[Requested, ...] | None = None
    cluster_name: str | None = None
    nominated_cluster_names: Raw = Raw()
    admission_checks: tuple[Check, ...] | None = None
    unhealthy_nodes: tuple[Named, ...] | None = None
    scheduling_stats: SchedulingStats | None = None


class Workload(Struct, gc=False):
    metadata: Metadata
    spec: WorkloadSpec | None = None
    status: WorkloadStatus | None = None


class Namespace(Struct, gc=False):
    metadata: Metadata


class AllLabels(Struct, gc=False):
    labels: dict[str, str] | None = None


class Labelled(Struct, gc=False):
    metadata: AllLabels


class OwnerNotes(Struct, gc=False):
    revision: str = field(default="", name="deployment.kubernetes.io/revision")
    desired: str = field(default="", name="deployment.kubernetes.io/desired-replicas")


class OwnerMetadata(Identity, gc=False):
    labels: Labels | None = None
    annotations: OwnerNotes | None = None
    owner_references: tuple[Owner, ...] | None = None
    deletion_timestamp: datetime | None = None


class Ordinals(Struct, gc=False):
    start: int = 0


class Strategy(Struct, gc=False):
    type: str = ""


class OwnerSpec(Struct, rename="camel", gc=False):
    replicas: int = 1
    template: Member | None = None
    pod_management_policy: str = ""
    ordinals: Ordinals | None = None
    strategy: Strategy | None = None


class Conditions(Struct, gc=False):
    conditions: tuple[Condition, ...] | None = None


class PodController(Struct, gc=False):
    """A Deployment, a ReplicaSet or a StatefulSet."""

    metadata: OwnerMetadata
    spec: OwnerSpec
    status: Conditions | None = None


class NodeMetadata(Identity, gc=False):
    labels: dict[str, str] | None = None


class NodeSpec(Struct, gc=False):
    taints: tuple[Taint, ...] | None = None


class NodeStatus(Conditions, gc=False):
    allocatable: dict[str, Any] | None = None


class Node(Struct, gc=False):
    metadata: NodeMetadata
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


class Source(Struct, gc=False):
    component: str = ""


class Series(Struct, rename="camel", gc=False):
    last_observed_time: str | None = None


class Event(Struct, rename="camel", gc=False):
    """An Event of the core API or of events.k8s.io, which name their fields differently."""

    metadata: Identity
    involved_object: Owner | None = None
    regarding: Owner | None = None
    source: Source | None = None
    reporting_component: str = ""
    reporting_controller: str = ""
    reason: str = ""
    message: str = ""
    note: str = ""
    series: Series | None = None
    first_timestamp: str | None = None
    event_time: str | None = None
    last_timestamp: str | None = None
