"""The watched objects of all watched namespaces, read a group at a time."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

from podfinalizer.core.model import Group, GroupKey, Namespace, Pod, Workload, group_of
from podfinalizer.kube.store import Store

ALL_NAMESPACES = ""


class Scope:
    """A store for each resource, under the resource's name, for one namespace or for all."""

    def __init__(self, lock: threading.RLock) -> None:
        self.pods = Store[Pod](lock, index=lambda pod: pod.key if pod.group else None)
        self.workloads = Store[Workload](lock)
        self.namespaces = Store[Namespace](lock)

    @property
    def stores(self) -> dict[str, Store[Any]]:
        return vars(self)


class Cache:
    def __init__(self, namespaces: Sequence[str] = ()) -> None:
        # The stores change, and tell their listeners, under this one lock.
        self.lock = threading.RLock()
        self.scopes = {name: Scope(self.lock) for name in namespaces or [ALL_NAMESPACES]}

    @property
    def synced(self) -> bool:
        return all(s.synced for scope in self.scopes.values() for s in scope.stores.values())

    def pod(self, namespace: str, name: str) -> Pod | None:
        return self._scope(namespace).pods.get((namespace, name))

    def group(self, key: GroupKey) -> Group | None:
        """A snapshot, or None while the pods are out of sync: half a group decides wrongly."""
        with self.lock:
            return group_of(self, key) if self.knows("pods", key.namespace) else None

    def groups(self) -> Iterator[Group]:
        """Every group as last seen, in sync or not. For reports, never for a release."""
        for scope in self.scopes.values():
            keys = {w.key for w in scope.workloads.values() if w.made_for_group and not w.variant}
            for pod in scope.pods.values():
                if pod.group:
                    keys.add(pod.key)
                else:
                    yield Group(pod.key, (pod,))
            yield from map(self._snapshot, keys)

    def members(self, key: GroupKey) -> tuple[Pod, ...]:
        if not key.single_pod:
            return self._scope(key.namespace).pods.indexed(key)
        pod = self.pod(key.namespace, key.single_pod)
        return (pod,) if pod and not pod.group else ()

    def namesake(self, key: GroupKey) -> Workload | None:
        return self._scope(key.namespace).workloads.get((key.namespace, key.group))

    def namespace(self, name: str) -> Namespace | None:
        return self._scope(name).namespaces.get(("", name))

    def knows(self, resource: str, namespace: str) -> bool:
        return self._scope(namespace).stores[resource].synced

    def _snapshot(self, key: GroupKey) -> Group:
        with self.lock:
            return group_of(self, key)

    def _scope(self, namespace: str) -> Scope:
        return self.scopes.get(namespace) or self.scopes[ALL_NAMESPACES]
