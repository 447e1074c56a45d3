"""The watched objects of all watched namespaces, read a group at a time."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from podfinalizer.core.group import Group, group_of
from podfinalizer.kube.store import Store
from podfinalizer.kueue import packing
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.versions import UNKNOWN_KUEUE
from podfinalizer.objects.workloads import Workload


class Scope:
    """A store for each resource, under the resource's name, for one namespace or for all."""

    def __init__(self, lock: threading.RLock) -> None:
        self.pods = Store[Pod](lock, lambda pod: pod.group or None, packing.OF_PODS)
        self.workloads = Store[Workload](lock, packing=packing.OF_WORKLOADS)
        self.namespaces = Store[Namespace](lock)

    @property
    def stores(self) -> dict[str, Store[Any]]:
        return vars(self)


class Cache:
    def __init__(self, namespaces: Sequence[str] = ()) -> None:
        # The stores change, and tell their listeners, under this one lock.
        self.lock = threading.RLock()
        self.scopes = {name: Scope(self.lock) for name in namespaces or [ALL_NAMESPACES]}
        # Kueue's version and the other controllers' namespaces are polled, and not watched.
        self.kueue = UNKNOWN_KUEUE
        self.led_by_others = frozenset[str]()  # namespaces, or ALL_NAMESPACES
        self._stores = [store for scope in self.scopes.values() for store in scope.stores.values()]

    def __len__(self) -> int:
        return sum(map(len, self._stores))

    @property
    def synced(self) -> bool:
        return all(self.in_sync)

    @property
    def in_sync(self) -> list[bool]:
        return [store.synced for store in self._stores]

    @property
    def sync_changes(self) -> int:
        return sum(store.sync_changes for store in self._stores)

    def pod(self, namespace: str, name: str) -> Pod | None:
        return self._scope(namespace).pods.get((namespace, name))

    def group(self, key: GroupKey) -> Group | None:
        """Return the group, or None while the pods are out of sync: half a group would mislead."""
        with self.lock:
            if not self.knows("pods", key.namespace):
                return None
            group = group_of(self, key)
            if self.led_by_others.isdisjoint((key.namespace, ALL_NAMESPACES)):
                return group
            return replace(group, has_another_controller=True)

    def last_seen(self, key: GroupKey) -> Group | None:
        """Return the group, in sync or not. This is for reports, and never for releases."""
        with self.lock:
            group = group_of(self, key)
        workload = group.workload_by_name
        has_a_workload = workload is not None and workload.made_for_group and not workload.variant
        return group if group.pods or has_a_workload else None

    def group_keys(self) -> Iterator[GroupKey]:
        """Yield the key of every group that `last_seen` may know, a namespace at a time."""
        for scope in self.scopes.values():
            for namespace, names in scope.pods.names():
                for name in names:
                    pod = scope.pods.get((namespace, name))
                    if pod and not pod.group:
                        yield pod.key
                for group in scope.pods.index_keys(namespace):
                    yield GroupKey(namespace, str(group))
            for namespace, names in scope.workloads.names():
                grouped = set(scope.pods.index_keys(namespace))
                yield from (GroupKey(namespace, name) for name in names if name not in grouped)

    def members(self, key: GroupKey) -> tuple[Pod, ...]:
        if not key.single_pod:
            return self._scope(key.namespace).pods.indexed(key.namespace, key.group)
        pod = self.pod(key.namespace, key.single_pod)
        return (pod,) if pod and not pod.group else ()

    def workload_by_name(self, key: GroupKey) -> Workload | None:
        return self._scope(key.namespace).workloads.get((key.namespace, key.group))

    def namespace(self, name: str) -> Namespace | None:
        return self._scope(name).namespaces.get(("", name))

    def knows(self, resource: str, namespace: str) -> bool:
        return self._scope(namespace).stores[resource].synced

    def _scope(self, namespace: str) -> Scope:
        return self.scopes.get(namespace) or self.scopes[ALL_NAMESPACES]
