"""Fills a cache once, from saved objects or from the cluster."""

from collections.abc import Iterable, Sequence
from typing import Any

from podfinalizer.core.model import Namespace, Pod, Workload
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.store import Store
from podfinalizer.kube.watch import Changed, InSync
from podfinalizer.kueue.cache import ALL_NAMESPACES, Cache
from podfinalizer.kueue.cluster import Cluster

Found = Pod | Workload | Namespace


def from_objects(objects: Sequence[Found], namespaces: Sequence[str], no_workloads: bool) -> Cache:
    """Of two objects with one name, the later counts."""
    cache = Cache()
    scope = cache.scopes[ALL_NAMESPACES]

    def chosen(kind: type[Pod | Workload]) -> Iterable[Found]:
        of_kind = (found for found in objects if isinstance(found, kind))
        return (found for found in of_kind if not namespaces or found.namespace in namespaces)

    _fill(scope.pods, chosen(Pod))
    if no_workloads or any(isinstance(found, Workload) for found in objects):
        _fill(scope.workloads, chosen(Workload))
    _fill(scope.namespaces, (found for found in objects if isinstance(found, Namespace)))
    return cache


def from_cluster(cluster: Cluster, namespaces: Sequence[str]) -> tuple[Cache, list[str]]:
    """Also gives a warning for what cannot be read. Pods that cannot are an ApiError."""
    cache, warnings = Cache(namespaces), []
    for namespace, scope in cache.scopes.items():
        for resource in cluster.resources(namespace):
            try:
                _fill(scope.stores[resource.name], cluster.look(resource))
            except ApiError as error:
                if resource.name == "pods":
                    raise
                warnings.append(f"cannot read {resource.name.title()}: {error}; {error.cure}")
    return cache, warnings


def complaints(cache: Cache) -> list[str]:
    return [
        f"{type(found).__name__} {'/'.join(filter(None, _name(found)))}: {found.complaint}"
        for scope in cache.scopes.values()
        for store in scope.stores.values()
        for found in store.values()
        if found.complaint
    ]


def _name(found: Found) -> tuple[str, str]:
    return "" if isinstance(found, Namespace) else found.namespace, found.name


def _fill(store: Store[Any], objects: Iterable[Found]) -> None:
    for found in objects:
        store.apply(Changed(_name(found), found))
    store.apply(InSync())
