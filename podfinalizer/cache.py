"""The pods and Workloads of all watched namespaces, read a group at a time."""

from collections.abc import Iterator, Sequence

from podfinalizer.kube.store import Store
from podfinalizer.model import Group, GroupKey, Pod, Workload

ALL_NAMESPACES = ""


class Cache:
    def __init__(self, namespaces: Sequence[str] = ()) -> None:
        scopes = namespaces or [ALL_NAMESPACES]
        self.pods = {scope: Store(_group_of) for scope in scopes}
        self.workloads = {scope: Store[Workload]() for scope in scopes}

    @property
    def synced(self) -> bool:
        return all(self.pods[scope].synced and self.workloads[scope].synced for scope in self.pods)

    def pod(self, namespace: str, name: str) -> Pod | None:
        return self.pods[self._scope(namespace)].get((namespace, name))

    def group(self, key: GroupKey) -> Group | None:
        """A snapshot, or None while the pods are out of sync: half a group decides wrongly."""
        with self.pods[self._scope(key.namespace)].lock:
            synced = self.pods[self._scope(key.namespace)].synced
            return self._snapshot(key) if synced else None

    def groups(self) -> Iterator[Group]:
        """Every group as last seen, in sync or not. For reports, never for a release."""
        for scope, pods in self.pods.items():
            keys = {pod.key for pod in pods.values()}
            keys.update(w.key for w in self.workloads[scope].values() if w.made_for_group)
            yield from map(self._snapshot, keys)

    def _snapshot(self, key: GroupKey) -> Group:
        scope = self._scope(key.namespace)
        if key.single_pod:
            pod = self.pod(key.namespace, key.single_pod)
            return Group(key, (pod,) if pod and not pod.group else ())
        pods, workloads = self.pods[scope].indexed(key), self.workloads[scope]
        with workloads.lock:
            return Group(key, pods, workloads.get((key.namespace, key.group)), workloads.synced)

    def _scope(self, namespace: str) -> str:
        return namespace if namespace in self.pods else ALL_NAMESPACES


def _group_of(pod: Pod) -> GroupKey | None:
    return pod.key if pod.group else None
