"""Decodes Kueue's queues and flavors. No release depends on them."""

from datetime import datetime
from decimal import Decimal
from itertools import product
from typing import Any

from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity
from podfinalizer.kueue import conditions, wire
from podfinalizer.kueue.templates import Selector
from podfinalizer.objects import quota
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.queues import (
    UNLIMITED,
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    Flavor,
    FlavorQuota,
    FlavorResource,
    LocalQueue,
    Preemption,
    PriorityClass,
    QueueObject,
    ResourceGroup,
    Topology,
)
from podfinalizer.objects.templates import Taint, Toleration
from podfinalizer.text import clipped

RESOURCES = {  # by kind
    "LocalQueue": "localqueues",
    "ClusterQueue": "clusterqueues",
    "Cohort": "cohorts",
    "ResourceFlavor": "resourceflavors",
    "Topology": "topologies",
    "AdmissionCheck": "admissionchecks",
    "WorkloadPriorityClass": "workloadpriorityclasses",
    "PriorityClass": "priorityclasses",
}
_Quantity = str | int | float | None


class _Amounts(wire.Named, rename="camel", gc=False):
    nominal_quota: _Quantity = 0
    borrowing_limit: _Quantity = None
    lending_limit: _Quantity = None
    total: _Quantity = 0


class _Flavor(wire.Named, gc=False):
    resources: tuple[_Amounts, ...] | None = None


class _ResourceGroup(Struct):
    flavors: tuple[_Flavor, ...] | None = None


class _Scope(Struct, rename="camel"):
    admission_mode: str = ""


class _Policy(Struct, rename="camel"):
    policy: str = "Never"
    max_priority_threshold: int | None = None


class _Preemption(Struct, rename="camel"):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: _Policy | None = None


class _Fungibility(Struct, rename="camel"):
    when_can_borrow: str = ""
    when_can_preempt: str = "TryNextFlavor"
    preference: str = ""


class _Level(Struct, rename="camel"):
    node_label: str = ""


class _Spec(Struct, rename="camel"):
    cluster_queue: str = ""
    stop_policy: str | None = None
    cohort_name: str = ""
    cohort: str = ""  # in v1beta1
    parent_name: str = ""
    queueing_strategy: str = ""
    admission_scope: _Scope | None = None
    namespace_selector: Selector | None = None
    preemption: _Preemption | None = None
    flavor_fungibility: _Fungibility | None = None
    resource_groups: tuple[_ResourceGroup, ...] | None = None
    node_labels: dict[str, str] | None = None
    node_taints: tuple[Taint, ...] | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_name: str | None = None
    admission_checks: list[Any] | None = None  # in v1beta1
    admission_checks_strategy: dict[str, Any] | None = None
    controller_name: str = ""
    levels: tuple[_Level, ...] = ()


class _Status(Struct, rename="camel"):
    conditions: tuple[wire.Condition, ...] | None = None
    flavors_reservation: tuple[_Flavor, ...] | None = None
    pending_workloads: int | None = None


class _Write(Struct):
    time: datetime | None = None
    subresource: str = ""
    manager: str = ""


class _Metadata(Identity, rename="camel"):
    managed_fields: tuple[_Write, ...] | None = None


class _Queue(Struct, rename="camel"):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)
    # A priority class has these two in place of a spec.
    value: int = 0
    global_default: bool = False


def decode(kind: str, source: Raw | bytes) -> tuple[Identity, QueueObject]:
    """Read one of RESOURCES. A bad field raises ValueError, since half a queue would mislead."""
    raw = parsing.decode(source, _Queue)
    meta = raw.metadata
    spec = raw.spec
    if kind == "LocalQueue":
        namespace = meta.namespace or "default"
        return meta, LocalQueue(
            namespace, meta.name, spec.cluster_queue, _stop_policy(spec), _active(raw.status)
        )
    if kind == "ResourceFlavor":
        return meta, Flavor(
            meta.name,
            labels=spec.node_labels or {},
            taints=spec.node_taints or (),
            tolerations=spec.tolerations or (),
            topology=spec.topology_name or "",
            changed_at=_edited_at(meta),
        )
    if kind == "Topology":
        return meta, Topology(meta.name, tuple(level.node_label for level in spec.levels))
    if kind == "AdmissionCheck":
        return meta, AdmissionCheck(meta.name, spec.controller_name, _active(raw.status))
    if kind.endswith("PriorityClass"):
        return meta, PriorityClass(kind, meta.name, raw.value, raw.global_default)
    if kind == "Cohort":
        return meta, Cohort(
            meta.name, spec.parent_name, _quotas(spec), _unread(raw), _edited_at(meta)
        )
    return meta, _cluster_queue(raw)


def _cluster_queue(raw: _Queue) -> ClusterQueue:
    spec = raw.spec
    preemption = spec.preemption or _Preemption()
    while_borrowing = preemption.borrow_within_cohort or _Policy()
    fungibility = spec.flavor_fungibility or _Fungibility()
    reserved = _by_flavor_and_resource(raw.status.flavors_reservation)
    return ClusterQueue(
        raw.metadata.name,
        cohort=spec.cohort_name or spec.cohort,
        stop_policy=_stop_policy(spec),
        active=_active(raw.status),
        strict=spec.queueing_strategy == "StrictFIFO",
        by_usage=(spec.admission_scope or _Scope()).admission_mode.startswith("UsageBased"),
        avoids_borrowing=fungibility.when_can_borrow == "TryNextFlavor",
        avoids_preemption=fungibility.when_can_preempt == "TryNextFlavor",
        prefers_preemption=fungibility.preference == "PreemptionOverBorrowing",
        namespaces=spec.namespace_selector.requirements() if spec.namespace_selector else None,
        preemption=Preemption(
            preemption.within_cluster_queue,
            preemption.reclaim_within_cohort,
            while_borrowing.policy,
            while_borrowing.max_priority_threshold,
        ),
        groups=tuple(map(_resource_group, spec.resource_groups or ())),
        quotas=_quotas(spec),
        has_checks=bool(spec.admission_checks or spec.admission_checks_strategy),
        unread=_unread(raw),
        edited_at=_edited_at(raw.metadata),
        reserved={
            key: quota.bounded(quota.parse(str(amounts.total))) for key, amounts in reserved.items()
        },
        pending=raw.status.pending_workloads,
        changed_at=_changed_at(raw.metadata),
    )


def _resource_group(group: _ResourceGroup) -> ResourceGroup:
    given = _by_flavor_and_resource(group.flavors)
    resources = dict.fromkeys(key.resource for key in given)
    flavors = dict.fromkeys(key.flavor for key in given)
    return ResourceGroup(tuple(resources), tuple(flavors))


def _quotas(spec: _Spec) -> dict[FlavorResource, FlavorQuota]:
    quotas = {}
    for group in spec.resource_groups or ():
        given = _by_flavor_and_resource(group.flavors)
        names = _resource_group(group)
        # Kueue has each flavor of a group list the same resources. One that is left out is 0.
        for flavor, resource in product(names.flavors, names.resources):
            key = FlavorResource(flavor, resource)
            amounts = given.get(key, _Amounts())
            quotas[key] = FlavorQuota(
                min(_amount(amounts.nominal_quota or 0), quota.LARGEST),
                _amount(amounts.borrowing_limit),
                _amount(amounts.lending_limit),
            )
    return quotas


def _by_flavor_and_resource(flavors: tuple[_Flavor, ...] | None) -> dict[FlavorResource, _Amounts]:
    return {
        FlavorResource(flavor.name, resource.name): resource
        for flavor in flavors or ()
        for resource in flavor.resources or ()
    }


def _amount(value: _Quantity) -> Decimal:
    """Return a quota or a limit. One that cannot be read limits nothing, so it proves nothing."""
    amount = None if value is None else quota.read(str(value))
    return UNLIMITED if amount is None else quota.bounded(amount)


def _unread(raw: _Queue) -> str:
    lists = [group.flavors for group in raw.spec.resource_groups or ()]
    for flavors in [*lists, raw.status.flavors_reservation]:
        for key, given in _by_flavor_and_resource(flavors).items():
            values = given.nominal_quota, given.borrowing_limit, given.lending_limit, given.total
            for value in values:
                if value is not None and quota.read(str(value)) is None:
                    has = f"{raw.metadata.name} has {value!r} for {key.resource}"
                    return clipped(f"{has}, which is no quantity")
    return ""


def _stop_policy(spec: _Spec) -> str:
    return "" if spec.stop_policy in (None, "None") else spec.stop_policy


def _changed_at(meta: _Metadata) -> float | None:
    writes = (write.time.timestamp() for write in meta.managed_fields or () if write.time)
    return max(writes, default=None)


def _edited_at(meta: _Metadata) -> float | None:
    # Kueue itself writes only the status and its finalizer.
    edits = [write for write in meta.managed_fields or () if not write.subresource]
    times = (edit.time for edit in edits if not edit.manager.startswith("kueue"))
    return max((time.timestamp() for time in times if time), default=None)


def _active(status: _Status) -> Condition | None:
    for condition in status.conditions or ():
        if condition.type == "Active":
            return conditions.kept(condition)
    return None
