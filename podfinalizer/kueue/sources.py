"""Fills a cache once, from saved objects or from the cluster."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from podfinalizer.core.model import Pod, Workload
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.informer import Resource
from podfinalizer.kube.store import Store
from podfinalizer.kube.watch import Changed, InSync, snapshot
from podfinalizer.kueue.cache import ALL_NAMESPACES, Cache
from podfinalizer.kueue.cluster import Cluster

T = TypeVar("T", Pod, Workload)


def from_objects(
    objects: Sequence[Pod | Workload], namespaces: Sequence[str], no_workloads: bool
) -> Cache:
    """Of two objects with one name, the later counts."""
    cache = Cache()
    scope = cache.scopes[ALL_NAMESPACES]
    chosen = [found for found in objects if not namespaces or found.namespace in namespaces]
    _fill(scope.pods, (found for found in chosen if isinstance(found, Pod)))
    if no_workloads or any(isinstance(found, Workload) for found in objects):
        _fill(scope.workloads, (w for w in chosen if isinstance(w, Workload)))
    return cache


def from_cluster(cluster: Cluster, namespaces: Sequence[str]) -> tuple[Cache, list[str]]:
    """Also gives a warning for Workloads that cannot be read. Pods that cannot are an ApiError."""
    cache, warnings = Cache(namespaces), []
    for namespace, scope in cache.scopes.items():
        for resource in cluster.resources(namespace):
            try:
                _fill(scope.stores[resource.name], _list(cluster, resource))
            except ApiError as error:
                if resource.name == "pods":
                    raise
                warnings.append(f"cannot read {resource.name.title()}: {error}; {error.cure}")
    return cache, warnings


def _list(cluster: Cluster, resource: Resource[T]) -> Iterable[T]:
    path = resource.locate()
    return snapshot(cluster.api, path, resource.query, resource.decoder) if path else ()


def _fill(store: Store[T], objects: Iterable[T]) -> None:
    for found in objects:
        store.apply(Changed((found.namespace, found.name), found))
    store.apply(InSync())
