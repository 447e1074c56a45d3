"""Decodes Kueue's queues. Only diagnoses rest on them, and no release."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from msgspec import Raw, Struct, field

from podfinalizer.core import quota
from podfinalizer.core.model import Condition
from podfinalizer.core.queues import UNLIMITED, ClusterQueue, Cohort, FlavorQuota, LocalQueue, Slot
from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity
from podfinalizer.kueue import conditions, wire

Queue = LocalQueue | ClusterQueue | Cohort


class _Amounts(wire.Named, rename="camel", gc=False):
    nominal_quota: Any = 0
    borrowing_limit: Any = None
    lending_limit: Any = None
    total: Any = 0


class _Flavor(wire.Named, gc=False):
    resources: tuple[_Amounts, ...] | None = None


class _ResourceGroup(Struct):
    flavors: tuple[_Flavor, ...] | None = None


class _Scope(Struct, rename="camel"):
    admission_mode: str = ""


class _Spec(Struct, rename="camel"):
    cluster_queue: str = ""
    stop_policy: str | None = None
    cohort_name: str = ""
    cohort: str = ""  # in v1beta1
    parent_name: str = ""
    queueing_strategy: str = ""
    admission_scope: _Scope | None = None
    resource_groups: tuple[_ResourceGroup, ...] | None = None


class _Status(Struct, rename="camel"):
    conditions: tuple[wire.Condition, ...] | None = None
    flavors_reservation: tuple[_Flavor, ...] | None = None
    pending_workloads: int | None = None


class _Queue(Struct):
    metadata: Identity
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def decode(kind: str, source: Raw | bytes) -> tuple[Identity, Queue]:
    try:
        raw = parsing.decode(source, _Queue)
    except ValueError:  # it exists all the same, and proves nothing else
        raw = _Queue(parsing.identity_of(source))
    meta, spec, status = raw.metadata, raw.spec, raw.status
    stop_policy = "" if spec.stop_policy == "None" else spec.stop_policy or ""
    if kind == "LocalQueue":
        where = meta.namespace or "default"
        return meta, LocalQueue(where, meta.name, spec.cluster_queue, stop_policy, _active(status))
    shares = {
        slot: FlavorQuota(
            _amount(it.nominal_quota), _amount(it.borrowing_limit), _amount(it.lending_limit)
        )
        for group in spec.resource_groups or ()
        for slot, it in _slots(group.flavors)
    }
    if kind == "Cohort":
        return meta, Cohort(meta.name, spec.parent_name, shares)
    return meta, ClusterQueue(
        meta.name,
        cohort=spec.cohort_name or spec.cohort,
        stop_policy=stop_policy,
        active=_active(status),
        strict=spec.queueing_strategy == "StrictFIFO",
        by_usage=(spec.admission_scope or _Scope()).admission_mode.startswith("UsageBased"),
        shares=shares,
        reserved={slot: _amount(it.total or 0) for slot, it in _slots(status.flavors_reservation)},
        pending=status.pending_workloads,
    )


def _slots(flavors: tuple[_Flavor, ...] | None) -> Iterator[tuple[Slot, _Amounts]]:
    return (((f.name, each.name), each) for f in flavors or () for each in f.resources or ())


def _amount(value: object) -> Decimal:
    return UNLIMITED if value is None else quota.parse(str(value))


def _active(status: _Status) -> Condition | None:
    return next((conditions.kept(c) for c in status.conditions or () if c.type == "Active"), None)
