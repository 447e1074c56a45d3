"""Turns API objects into the model's structs.

The structs below name just the fields that are read. The decoder skips all others without
building them, which is why a large pod costs so little.
"""

import math
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw, Struct, field

from podfinalizer.core.model import FINALIZER, Namespace, Pod, Workload
from podfinalizer.core.policy import duration
from podfinalizer.kube.watch import Identity, identity_of

T = TypeVar("T")


class _Labels(Struct, gc=False):
    group: str = field(default="", name="kueue.x-k8s.io/pod-group-name")
    prebuilt: str | None = field(default=None, name="kueue.x-k8s.io/prebuilt-workload-name")


class _Annotations(_Labels, gc=False):
    role: str = field(default="", name="kueue.x-k8s.io/role-hash")
    serving: str = field(default="", name="kueue.x-k8s.io/pod-group-serving")
    retriable: str = field(default="", name="kueue.x-k8s.io/retriable-in-group")
    parent: str = field(default="", name="kueue.x-k8s.io/pod-suspending-parent")
    group_workload: str = field(default="", name="kueue.x-k8s.io/is-group-workload")
    abandoned_after: str | None = field(default=None, name="podfinalizer/abandoned-after")
    same_name: str | None = field(default=None, name="podfinalizer/same-name")


class _Owner(Struct, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""
    uid: str = ""
    controller: bool | None = None


class _Metadata(Identity, gc=False):
    uid: str = ""
    labels: _Labels | None = None
    annotations: _Annotations | None = None
    finalizers: tuple[str, ...] | None = None
    owner_references: tuple[_Owner, ...] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None


class _Condition(Struct, rename="camel", gc=False):
    type: str = ""
    status: str = ""
    reason: str | None = None
    last_transition_time: str | None = None


class _PodSpec(Struct, rename="camel", gc=False):
    node_name: str | None = None


class _PodStatus(Struct, rename="camel", gc=False):
    phase: str | None = None
    start_time: str | None = None
    conditions: tuple[_Condition, ...] | None = None


class _Pod(Struct, gc=False):
    metadata: _Metadata
    spec: _PodSpec | None = None
    status: _PodStatus | None = None


class _PodSet(Struct):
    name: str = ""
    count: Any = None


class _WorkloadSpec(Struct, rename="camel"):
    pod_sets: tuple[_PodSet, ...] | None = None
    queue_name: str = ""
    active: bool | None = None


class _Assignment(Struct, rename="camel"):
    resource_usage: dict[str, Any] | None = None


class _Admission(Struct, rename="camel"):
    cluster_queue: str = ""
    pod_set_assignments: tuple[_Assignment, ...] | None = None


class _WorkloadStatus(Struct):
    conditions: tuple[_Condition, ...] | None = None
    admission: _Admission | None = None


class _Workload(Struct):
    metadata: _Metadata
    spec: _WorkloadSpec | None = None
    status: _WorkloadStatus | None = None


class _Namespace(Struct):
    metadata: _Metadata


_NO_ANNOTATIONS = _Annotations()


def pod(source: Raw | bytes) -> tuple[Identity, Pod | None]:
    """Reads a pod, or None for one that is not Kueue's. Raises msgspec.ValidationError."""
    raw = msgspec.json.decode(source, type=_Pod)
    meta = raw.metadata
    labels = meta.labels or _NO_ANNOTATIONS
    notes = meta.annotations or _NO_ANNOTATIONS
    finalizers = meta.finalizers or ()
    group = notes.group or labels.group
    if not group and FINALIZER not in finalizers:
        return meta, None
    status = raw.status or _PodStatus()
    abandoned_after, same_name, complaint = _settings(notes)
    controller = next((owner for owner in meta.owner_references or () if owner.controller), None)
    return meta, Pod(
        namespace=_shared(meta.namespace or "default"),
        name=meta.name,
        uid=meta.uid or meta.name,  # only a file can leave it out
        group=_shared(group),
        role=_shared(notes.role),
        phase=_shared(status.phase or ""),
        node=_shared((raw.spec.node_name if raw.spec else None) or ""),
        has_finalizer=FINALIZER in finalizers,
        other_finalizers=_shared(tuple(name for name in finalizers if name != FINALIZER)),
        serving=notes.serving == "true",
        prebuilt=bool(notes.prebuilt or labels.prebuilt),
        retriable=notes.retriable != "false",
        has_controller=controller is not None,
        of_statefulset=notes.parent == "statefulset" or _is_statefulset(controller),
        termination_reason=_reason(status.conditions, "TerminationTarget"),
        drained=_reason(status.conditions, "DisruptionTarget") == "EvictionByEvictionAPI",
        started=status.start_time is not None,
        in_grace_period=(meta.deletion_grace_period_seconds or 0) > 0,
        created_at=meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0.0,
        failed_at=_failed_at(status),
        deleted_at=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        abandoned_after=abandoned_after,
        same_name=same_name,
        complaint=complaint,
    )


def workload(source: Raw | bytes) -> tuple[Identity, Workload]:
    try:
        raw = msgspec.json.decode(source, type=_Workload)
    except msgspec.ValidationError:
        # Dropping it would make it look absent, and absence releases pods.
        known = identity_of(source)
        return known, Workload(known.namespace or "default", known.name, readable=False)
    meta = raw.metadata
    spec = raw.spec or _WorkloadSpec()
    status = raw.status or _WorkloadStatus()
    admission = status.admission or _Admission()
    owners = meta.owner_references or ()
    pods = tuple(owner.uid for owner in owners if (owner.api_version, owner.kind) == ("v1", "Pod"))
    usage = tuple(
        (resource, str(quantity))
        for assignment in admission.pod_set_assignments or ()
        for resource, quantity in (assignment.resource_usage or {}).items()
        if isinstance(quantity, str | int | float)
    )
    return meta, Workload(
        namespace=_shared(meta.namespace or "default"),
        name=meta.name,
        uid=meta.uid,
        roles=_shared(tuple((role.name, _size(role.count)) for role in spec.pod_sets or ())),
        owners=pods,
        has_other_owners=len(pods) < len(owners),
        made_for_group=(meta.annotations or _NO_ANNOTATIONS).group_workload == "true",
        active=spec.active is not False,
        eviction=_reason(status.conditions, "Evicted"),
        finished=_condition(status.conditions, "Finished", "True") is not None,
        deleting=meta.deletion_timestamp is not None,
        queue=_shared(spec.queue_name),
        cluster_queue=_shared(admission.cluster_queue),
        usage=_shared(usage),
    )


def namespace(source: Raw | bytes) -> tuple[Identity, Namespace | None]:
    """Reads a Namespace, or None for one that has nothing to say."""
    meta = msgspec.json.decode(source, type=_Namespace).metadata
    settings = _settings(meta.annotations or _NO_ANNOTATIONS)
    found = Namespace(meta.name, meta.deletion_timestamp is not None, *settings)
    return meta, None if found == Namespace(meta.name) else found


def _settings(notes: _Annotations) -> tuple[float | None, bool | None, str]:
    """`abandoned-after`, `same-name`, and a complaint. A bad value gets the safe one."""
    after, complaints = None, []
    if notes.abandoned_after is not None:
        try:
            after = (
                math.inf if notes.abandoned_after == "never" else duration(notes.abandoned_after)
            )
        except ValueError:
            after = math.inf
            complaints.append("podfinalizer/abandoned-after is no duration, so it counts as never")
    if notes.same_name not in (None, "true", "false"):
        complaints.append("podfinalizer/same-name is not true or false, so it counts as false")
    same_name = None if notes.same_name is None else notes.same_name == "true"
    return after, same_name, "; ".join(complaints)


# Not sys.intern: Python 3.12 never frees what that has seen, and names come and go for ever.
@lru_cache(maxsize=8192)
def _first_copy(value: object) -> object:
    return value


def _shared(value: T) -> T:
    """One copy of a value that many objects repeat."""
    return cast(T, _first_copy(cast(Any, value)))


def _condition(among: tuple[_Condition, ...] | None, kind: str, status: str) -> _Condition | None:
    for condition in among or ():
        if condition.type == kind and condition.status == status:
            return condition
    return None


def _reason(among: tuple[_Condition, ...] | None, kind: str) -> str | None:
    """Why this condition is true, or None if it is not."""
    found = _condition(among, kind, "True")
    return None if found is None else _shared(found.reason or "")


def _failed_at(status: _PodStatus) -> float | None:
    unready = _condition(status.conditions, "ContainersReady", "False")
    if unready is None or unready.reason != "PodFailed":
        return None
    try:
        return datetime.fromisoformat(unready.last_transition_time or "").timestamp()
    except ValueError:
        return None


def _is_statefulset(owner: _Owner | None) -> bool:
    return owner is not None and owner.kind == "StatefulSet" and owner.api_version[:5] == "apps/"


def _size(count: object) -> int | None:
    return count if type(count) is int and count >= 0 else None
