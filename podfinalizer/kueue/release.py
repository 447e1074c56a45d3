"""Confirm, then write. The controller and the command line both release pods through here."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

import structlog
from msgspec.structs import replace

from podfinalizer.core.model import Group, GroupKey, Namespace, Pod, Workload, stuck_for
from podfinalizer.core.releases import Fact, Release, next_to_read
from podfinalizer.kueue.cluster import Cluster

LAST_OWNER_COST = "the group loses its Workload, and with it its quota and its place in the queue"

log = structlog.get_logger()


class Reader(Protocol):
    """Reads past every cache. None is proof of absence, and any doubt is an ApiError."""

    def read_workload(self, key: GroupKey) -> Workload | None: ...
    def read_namespace(self, name: str) -> Namespace | None: ...
    def read_pods(self, key: GroupKey) -> tuple[Pod, ...]: ...
    def read_pod(self, namespace: str, name: str) -> Pod | None: ...


def confirm(
    reader: Reader,
    group: Group,
    due: Sequence[Release],
    decide: Callable[[Group], Sequence[Release]],
) -> tuple[Sequence[Release], int]:
    """Reads what `due` rests on, and decides again on each answer.

    Returns the releases that stand, and how many reads that took.
    """
    known: set[Fact] = set()
    while fact := next_to_read(group, due, known):
        known.add(fact)
        if fact is Fact.KEEPER:
            if _still_has_finalizer(reader, next(r.keeper for r in due if r.needs_keeper)):
                continue
            known.add(fact := Fact.EVERY_POD)  # one stale pod discredits the others
        match fact:
            case Fact.WORKLOAD:
                group = replace(group, namesake=reader.read_workload(group.key))
            case Fact.NAMESPACE:
                group = replace(group, namespace=reader.read_namespace(group.key.namespace))
            case Fact.EVERY_POD:
                group = replace(group, pods=reader.read_pods(group.key))
        due = decide(group)
    return due, len(known)


def write(cluster: Cluster, release: Release, dry_run: bool) -> bool:
    """Sends the patch and logs it. False if the pod had vanished. Raises ApiError."""
    if not dry_run and not cluster.release(release.pod):
        log.debug("already gone", **about(release.pod))
        return False
    pod, workload = release.pod, release.workload
    stuck = stuck_for(pod, time.time())
    log.info(
        "would release" if dry_run else "released",
        **about(pod),
        rule=release.rule,
        last_owner=release.last_owner,
        phase=pod.phase or None,
        eviction=_eviction(release),
        stuck_seconds=None if stuck is None else int(stuck),
        workload_uid=workload and workload.uid,
        cluster_queue=(workload and workload.cluster_queue) or None,
        **({"cost": LAST_OWNER_COST} if release.last_owner else {}),
    )
    return True


def about(pod: Pod) -> dict[str, str]:
    return {"namespace": pod.namespace, "pod": pod.name, "uid": pod.uid, "group": pod.group}


def _eviction(release: Release) -> str | None:
    pod, workload = release.pod, release.workload
    if pod.marked_evicted:
        return pod.termination_reason
    return (workload and workload.eviction) or ("EvictionByEvictionAPI" if pod.drained else None)


def _still_has_finalizer(reader: Reader, pod: Pod | None) -> bool:
    found = pod and reader.read_pod(pod.namespace, pod.name)
    return bool(pod and found and found.uid == pod.uid and found.has_finalizer)
