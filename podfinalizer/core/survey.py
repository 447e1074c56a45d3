"""Gathers one look at a cluster, or at dumps, into groups. It sees more than the cache keeps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct

from podfinalizer.core import diagnoses
from podfinalizer.core.model import Group, GroupKey, Namespace, Pod, ReplicaSet, Workload

Found = Pod | Workload | Namespace | ReplicaSet
T = TypeVar("T", Pod, Workload, ReplicaSet)


class Survey(Struct, frozen=True):
    """Of two objects with one name, the later counts."""

    objects: Sequence[Found]  # every pod is among them, Kueue's or not
    # Each resource that could not be read, with the namespace; empty for all of them.
    unknown: frozenset[tuple[str, str]] = frozenset()
    warnings: Sequence[str] = ()

    def complaints(self) -> Iterator[str]:
        for found in self.objects:
            if complaint := getattr(found, "complaint", ""):
                where = "" if isinstance(found, Namespace) else f"{found.namespace}/"
                yield f"{type(found).__name__} {where}{found.name}: {complaint}"

    def named(self, kind: type[T]) -> dict[tuple[str, str], T]:
        return {(o.namespace, o.name): o for o in self.objects if isinstance(o, kind)}

    def groups(self, now: float) -> list[Group]:
        pods, workloads = self.named(Pod).values(), self.named(Workload)
        namespaces = {o.name: o for o in self.objects if isinstance(o, Namespace)}
        members: defaultdict[GroupKey, list[Pod]] = defaultdict(list)
        for pod in pods:
            if pod.group or pod.has_finalizer:
                members[pod.key].append(pod)
        replicas = defaultdict(list)
        for each in self.named(ReplicaSet).values():
            replicas[GroupKey(each.namespace, each.group)].append(each.replicas)
        of_pod = {each.owner_uids: each for each in workloads.values() if each.of_single_pod}

        def group(key: GroupKey) -> Group:
            if key.single_pod:
                own = of_pod.get(members[key][0].uid)
                return Group(key, tuple(members[key]), single_workloads=(own,) if own else ())
            return Group(
                key,
                tuple(members[key]),
                workloads.get((key.namespace, key.group)),
                looked_up=self._knows("workloads", key.namespace),
                namespace=namespaces.get(key.namespace),
                namespace_known=self._knows("namespaces", key.namespace),
                replica_sets=tuple(replicas.get(key, ())),
            )

        keys = {*members, *(each.key for each in workloads.values() if each.made_for_group)}
        present = {pod.uid for pod in pods}
        left = (each for uid, each in of_pod.items() if uid not in present)
        return [*map(group, sorted(keys)), *_leaks(left, now)]

    def _knows(self, resource: str, namespace: str) -> bool:
        return self.unknown.isdisjoint({(resource, namespace), (resource, "")})


def _leaks(workloads: Iterable[Workload], now: float) -> Iterator[Group]:
    """Those that have one cure come together, as a group with no name and no pods."""
    alike = defaultdict(list)
    for each in workloads:
        # A young one may be of a pod that came after the pods were listed.
        old = each.admitted_at is not None and now - each.admitted_at >= diagnoses.PATIENCE
        if old and each.usage and not each.finished:
            alike[each.namespace, each.cluster_queue, each.deleting].append(each)
    for (namespace, *_), leaked in sorted(alike.items()):
        yield Group(GroupKey(namespace, ""), (), single_workloads=tuple(leaked))
