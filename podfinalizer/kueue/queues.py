"""Decodes Kueue's queues and flavors. Only diagnoses rest on them, and no release."""

from collections.abc import Collection, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import product

from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity
from podfinalizer.kueue import conditions, wire
from podfinalizer.kueue.templates import Selector
from podfinalizer.objects import quota
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.queues import (
    UNLIMITED,
    ClusterQueue,
    Cohort,
    Flavor,
    FlavorQuota,
    FlavorResource,
    LocalQueue,
    Preemption,
    QueueObject,
    ResourceGroup,
)
from podfinalizer.objects.templates import Requirement, Taint, Toleration

KINDS = ("LocalQueue", "ClusterQueue", "Cohort", "ResourceFlavor")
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


class _Policy(Struct):
    policy: str = "Never"


class _Preemption(Struct, rename="camel"):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: _Policy | None = None


class _Fungibility(Struct, rename="camel"):
    when_can_borrow: str = ""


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


class _Status(Struct, rename="camel"):
    conditions: tuple[wire.Condition, ...] | None = None
    flavors_reservation: tuple[_Flavor, ...] | None = None
    pending_workloads: int | None = None


class _Write(Struct):
    time: datetime | None = None


class _Metadata(Identity, rename="camel"):
    managed_fields: tuple[_Write, ...] | None = None


class _Queue(Struct):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def decode(kind: str, source: Raw | bytes) -> tuple[Identity, QueueObject]:
    """Raises ValueError: half of a queue would prove things that are not so."""
    raw = parsing.decode(source, _Queue)
    meta, spec, status = raw.metadata, raw.spec, raw.status
    stop_policy = "" if spec.stop_policy == "None" else spec.stop_policy or ""
    if kind == "LocalQueue":
        where = meta.namespace or "default"
        return meta, LocalQueue(where, meta.name, spec.cluster_queue, stop_policy, _active(status))
    if kind == "ResourceFlavor":
        placement = spec.node_labels or {}, spec.node_taints or (), spec.tolerations or ()
        return meta, Flavor(meta.name, *placement, has_topology=bool(spec.topology_name))
    groups = [_every_slot(each.flavors) for each in spec.resource_groups or ()]
    quotas = {
        slot: FlavorQuota(
            _amount(it.nominal_quota or 0), _amount(it.borrowing_limit), _amount(it.lending_limit)
        )
        for group in groups
        for slot, it in group.items()
    }
    writes = (each.time.timestamp() for each in meta.managed_fields or () if each.time)
    changed_at = max(writes, default=None)
    if kind == "Cohort":
        return meta, Cohort(meta.name, spec.parent_name, quotas, changed_at)
    return meta, ClusterQueue(
        meta.name,
        cohort=spec.cohort_name or spec.cohort,
        stop_policy=stop_policy,
        active=_active(status),
        strict=spec.queueing_strategy == "StrictFIFO",
        by_usage=(spec.admission_scope or _Scope()).admission_mode.startswith("UsageBased"),
        avoids_borrowing=(spec.flavor_fungibility or _Fungibility()).when_can_borrow
        == "TryNextFlavor",
        namespaces=_requirements(spec.namespace_selector),
        preemption=_preemption(spec.preemption or _Preemption()),
        groups=tuple(map(_group, groups)),
        quotas=quotas,
        reserved={slot: _amount(it.total or 0) for slot, it in _slots(status.flavors_reservation)},
        pending=status.pending_workloads,
        changed_at=changed_at,
    )


def _requirements(selector: Selector | None) -> tuple[Requirement, ...] | None:
    return None if selector is None else selector.requirements()


def _preemption(it: _Preemption) -> Preemption:
    while_borrowing = (it.borrow_within_cohort or _Policy()).policy
    return Preemption(it.within_cluster_queue, it.reclaim_within_cohort, while_borrowing)


def _every_slot(flavors: tuple[_Flavor, ...] | None) -> dict[FlavorResource, _Amounts]:
    """Kueue has each flavor of a group list the same resources. One that is left out is 0."""
    given = dict(_slots(flavors))
    return {
        FlavorResource(f, r): given.get(FlavorResource(f, r), _Amounts())
        for f, r in product(*_names(given))
    }


def _names(slots: Collection[FlavorResource]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The flavors and the resources, in their order."""
    return tuple({flavor: 0 for flavor, _ in slots}), tuple({name: 0 for _, name in slots})


def _group(slots: dict[FlavorResource, _Amounts]) -> ResourceGroup:
    flavors, resources = _names(slots)
    return ResourceGroup(resources, flavors)


def _slots(flavors: tuple[_Flavor, ...] | None) -> Iterator[tuple[FlavorResource, _Amounts]]:
    return (
        (FlavorResource(f.name, each.name), each)
        for f in flavors or ()
        for each in f.resources or ()
    )


def _amount(value: _Quantity) -> Decimal:
    return UNLIMITED if value is None else quota.bounded(quota.parse(str(value)))


def _active(status: _Status) -> Condition | None:
    return next((conditions.kept(c) for c in status.conditions or () if c.type == "Active"), None)
