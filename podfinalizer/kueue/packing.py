"""The form in which the cache keeps pods and Workloads, at a third of their size.

Each object is two strings of bytes. The first is what it has in common with similar objects, and
they all share one copy of that. The second has the few fields that are its own.
"""

import zlib
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from podfinalizer.kube.store import Packing
from podfinalizer.kube.watch import ObjectName
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.pods import Pod, Traits
from podfinalizer.objects.workloads import Progress, Request, ResourceUsage, Workload

_SHARED_SHAPES = 1024  # an object shares its common part only with one of so many recent shapes
_UNPACKED_SHAPES = 256  # these only save time, and each takes kilobytes


class _Packed(Struct, frozen=True, gc=False):
    common: bytes
    own: bytes


def _encode(value: object) -> bytes:
    return bytes(memoryview(msgpack.encode(value)))  # a copy, without the encoder's spare room


def _examples() -> bytes:
    """Return words and shapes that most objects have. They can change, since nothing is stored."""
    conditions = (
        Condition("WaitingForReplacementPods", True, "PodsFailed"),
        Condition("Evicted", True, "Preempted"),
        Condition("Requeued", True, "Preempted"),
        Condition("Admitted", True, "Admitted"),
        Condition("QuotaReserved", True, "QuotaReserved"),
        Condition("QuotaReserved", False, "Pending"),
        Condition("PodsReady", False, "WaitForStart"),
    )
    resources = ("cpu", "memory", "nvidia.com/gpu")
    requests = tuple(Request("", resource, "1") for resource in resources)
    progress = Progress(conditions, in_use_index=0, requests=requests)
    usage = tuple(ResourceUsage(resource, "1") for resource in resources)
    traits = Traits(controller="replicaset/", parent="deployment/statefulset/", managed=True)
    pods = (
        Pod("", "", "", "", traits, phase)
        for phase in ("Succeeded", "Failed", "Running", "Pending")
    )
    return _encode([Workload("", "", made_for_group=True, usage=usage, progress=progress), *pods])


_EXAMPLES = _examples()
_RAW_AND_SMALL = -11  # deflate with no header, and a window of 2 KiB


@lru_cache(_SHARED_SHAPES)
def _encode_once(common: Pod | Workload) -> bytes:
    """Encode and deflate, so that the result is small even if no other object shares it."""
    deflater = zlib.compressobj(wbits=_RAW_AND_SMALL, memLevel=2, zdict=_EXAMPLES)
    return deflater.compress(msgpack.encode(common)) + deflater.flush()


@lru_cache(_UNPACKED_SHAPES)
def _decode_once(common: bytes, kind: type[Pod | Workload]) -> Any:
    inflater = zlib.decompressobj(_RAW_AND_SMALL, _EXAMPLES)
    return msgpack.decode(inflater.decompress(common), type=kind)


class _OwnOfPod(NamedTuple):
    """The fields in which the pods of one template differ."""

    uid: str = ""
    group: str = ""
    node: str = ""
    created_at: float = 0.0
    failed_at: float | None = None
    deleted_at: float | None = None
    ended_at: float | None = None


def _pack_pod(pod: Pod) -> _Packed:
    # A plain tuple in the order of _OwnOfPod, since this runs for each watch event.
    own = pod.uid, pod.group, pod.node, pod.created_at, pod.failed_at, pod.deleted_at, pod.ended_at
    return _Packed(_encode_once(_pod_with(pod, "", _NOTHING_OF_ITS_OWN)), _encode(own))


def _unpack_pod(name: ObjectName, packed: _Packed) -> Pod:
    _, pod_name = name
    return _pod_with(_decode_once(packed.common, Pod), pod_name, _decode_own_of_pod(packed.own))


def _pod_with(pod: Pod, name: str, own: _OwnOfPod) -> Pod:
    return replace(
        pod,
        name=name,
        uid=own.uid,
        group=own.group,
        node=own.node,
        created_at=own.created_at,
        failed_at=own.failed_at,
        deleted_at=own.deleted_at,
        ended_at=own.ended_at,
    )


class _OwnOfWorkload(NamedTuple):
    uid: str
    owner_uids: str
    admitted_at: float | None
    created_at: float | None
    conditions_since: list[float | None]


def _pack_workload(workload: Workload) -> _Packed:
    progress = workload.progress
    since = [condition.since for condition in progress.conditions]
    own = _OwnOfWorkload(
        workload.uid, workload.owner_uids, workload.admitted_at, progress.created_at, since
    )
    blank = _OwnOfWorkload("", "", None, None, [None for _ in since])
    return _Packed(_encode_once(_workload_with(workload, "", blank)), _encode(own))


def _unpack_workload(name: ObjectName, packed: _Packed) -> Workload:
    _, workload_name = name
    common = _decode_once(packed.common, Workload)
    return _workload_with(common, workload_name, _decode_own_of_workload(packed.own))


def _workload_with(workload: Workload, name: str, own: _OwnOfWorkload) -> Workload:
    dated = zip(workload.progress.conditions, own.conditions_since, strict=True)
    conditions = tuple(replace(condition, since=since) for condition, since in dated)
    return replace(
        workload,
        name=name,
        uid=own.uid,
        owner_uids=own.owner_uids,
        admitted_at=own.admitted_at,
        progress=replace(workload.progress, created_at=own.created_at, conditions=conditions),
    )


_NOTHING_OF_ITS_OWN = _OwnOfPod()
_decode_own_of_pod = msgpack.Decoder(_OwnOfPod).decode
_decode_own_of_workload = msgpack.Decoder(_OwnOfWorkload).decode
OF_PODS = Packing(_pack_pod, _unpack_pod)
OF_WORKLOADS = Packing(_pack_workload, _unpack_workload)
