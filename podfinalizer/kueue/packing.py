"""The form in which the cache keeps pods and Workloads, at a third of their size.

Each is two strings of bytes: what it has in common with many others, of which there is one copy,
and the few fields that are its own. If it has nothing in common with any, it is still small.
"""

import zlib
from functools import lru_cache
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace

from podfinalizer.kube.store import Packing
from podfinalizer.kube.watch import Name
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.pods import Pod, Traits
from podfinalizer.objects.workloads import Progress, Request, ResourceUsage, Workload

_RECENT = 1024


class _Packed(Struct, frozen=True, gc=False):
    common: bytes
    own: bytes


def _encode(value: object) -> bytes:
    return bytes(memoryview(msgpack.encode(value)))  # a copy, without the encoder's spare room


def _examples() -> bytes:
    """The words and the shapes that most objects have. Any will do, since nothing is stored."""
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
    progress = Progress(
        conditions, in_use_index=0, requests=tuple(Request("", r, "1") for r in resources)
    )
    usage = tuple(ResourceUsage(each, "1") for each in resources)
    traits = Traits(controller="replicaset/", parent="deployment/statefulset/", managed=True)
    pods = (
        Pod("", "", "", "", traits, phase)
        for phase in ("Succeeded", "Failed", "Running", "Pending")
    )
    return _encode([Workload("", "", made_for_group=True, usage=usage, progress=progress), *pods])


_EXAMPLES, _RAW_AND_SMALL = _examples(), -11  # deflate with no header, and a window of 2 KiB


@lru_cache(_RECENT)
def _encode_once(common: Pod | Workload) -> bytes:
    """Deflated, so that it is small even if no other object shares it."""
    deflater = zlib.compressobj(wbits=_RAW_AND_SMALL, memLevel=2, zdict=_EXAMPLES)
    return deflater.compress(msgpack.encode(common)) + deflater.flush()


@lru_cache(_RECENT)
def _decode_once(common: bytes, kind: type[Pod | Workload]) -> Any:
    inflater = zlib.decompressobj(_RAW_AND_SMALL, _EXAMPLES)
    return msgpack.decode(inflater.decompress(common), type=kind)


def _pack_pod(pod: Pod) -> _Packed:
    own = pod.uid, pod.group, pod.node, pod.created_at, pod.failed_at, pod.deleted_at, pod.ended_at
    return _Packed(
        _encode_once(_pod_with(pod, "", "", "", "", 0.0, None, None, None)), _encode(own)
    )


def _unpack_pod(name: Name, packed: _Packed) -> Pod:
    return _pod_with(_decode_once(packed.common, Pod), name[1], *msgpack.decode(packed.own))


def _pod_with(pod: Pod, name: str, uid: str, group: str, node: str, *times: Any) -> Pod:
    return replace(
        pod,
        name=name,
        uid=uid,
        group=group,
        node=node,
        created_at=times[0],
        failed_at=times[1],
        deleted_at=times[2],
        ended_at=times[3],
    )


def _pack_workload(workload: Workload) -> _Packed:
    progress = workload.progress
    times = [workload.admitted_at, progress.created_at, *(c.since for c in progress.conditions)]
    common = _workload_with(workload, "", "", "", *[None] * len(times))
    return _Packed(_encode_once(common), _encode((workload.uid, workload.owner_uids, *times)))


def _unpack_workload(name: Name, packed: _Packed) -> Workload:
    common = _decode_once(packed.common, Workload)
    return _workload_with(common, name[1], *msgpack.decode(packed.own))


def _workload_with(workload: Workload, name: str, uid: str, owners: str, *times: Any) -> Workload:
    admitted_at, created_at, *changed_at = times
    dated = zip(workload.progress.conditions, changed_at, strict=True)
    conditions = tuple(replace(each, since=since) for each, since in dated)
    progress = replace(workload.progress, created_at=created_at, conditions=conditions)
    return replace(
        workload, name=name, uid=uid, owner_uids=owners, admitted_at=admitted_at, progress=progress
    )


OF_PODS = Packing(_pack_pod, _unpack_pod)
OF_WORKLOADS = Packing(_pack_workload, _unpack_workload)
