"""Gathers one look at a cluster, or at dumps, into groups. It sees more than the cache keeps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core import diagnoses
from podfinalizer.core.model import Group, GroupKey, Namespace, Pod, ReplicaSet, Workload, group_of

Found = Pod | Workload | Namespace | ReplicaSet
T = TypeVar("T", Pod, Workload, ReplicaSet)


class Survey(Struct, frozen=True, dict=True):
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
        replicas = defaultdict(list)
        for each in self.named(ReplicaSet).values():
            replicas[GroupKey(each.namespace, each.group)].append(each.replicas)
        workloads = self._workloads.values()
        of_pod = {each.owner_uids: each for each in workloads if each.of_single_pod}

        def group(key: GroupKey) -> Group:
            found = group_of(self, key)
            own = of_pod.get(found.pods[0].uid) if key.single_pod else None
            sets = tuple(replicas.get(key, ()))
            return replace(found, single_workloads=(own,) if own else (), replica_sets=sets)

        keys = {*self._members, *(each.key for each in workloads if each.made_for_group)}
        present = {pod.uid for pod in self.named(Pod).values()}
        left = (each for uid, each in of_pod.items() if uid not in present)
        return [*map(group, sorted(keys)), *_leaks(left, now)]

    def members(self, key: GroupKey) -> tuple[Pod, ...]:
        return tuple(self._members.get(key, ()))

    def namesake(self, key: GroupKey) -> Workload | None:
        return self._workloads.get((key.namespace, key.group))

    def namespace(self, name: str) -> Namespace | None:
        return self._namespaces.get(name)

    def knows(self, resource: str, namespace: str) -> bool:
        return self.unknown.isdisjoint({(resource, namespace), (resource, "")})

    @cached_property
    def _members(self) -> dict[GroupKey, list[Pod]]:
        members = defaultdict(list)
        for pod in self.named(Pod).values():
            if pod.group or pod.has_finalizer:
                members[pod.key].append(pod)
        return members

    @cached_property
    def _workloads(self) -> dict[tuple[str, str], Workload]:
        return self.named(Workload)

    @cached_property
    def _namespaces(self) -> dict[str, Namespace]:
        return {each.name: each for each in self.objects if isinstance(each, Namespace)}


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
