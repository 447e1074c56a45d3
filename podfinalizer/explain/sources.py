"""Fills a cache once, from saved objects or from the cluster."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from podfinalizer.cache import ALL_NAMESPACES, Cache
from podfinalizer.kube.cluster import Cluster
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.informer import Resource
from podfinalizer.kube.store import Store
from podfinalizer.kube.watch import Changed, Watching, snapshot
from podfinalizer.model import Pod, Workload

T = TypeVar("T", Pod, Workload)


def from_objects(
    objects: Sequence[Pod | Workload], namespaces: Sequence[str], no_workloads: bool
) -> Cache:
    """Of two objects with one name, the later counts."""
    cache = Cache()
    chosen = [found for found in objects if not namespaces or found.namespace in namespaces]
    _fill(cache.pods[ALL_NAMESPACES], (found for found in chosen if isinstance(found, Pod)))
    if no_workloads or any(isinstance(found, Workload) for found in objects):
        _fill(cache.workloads[ALL_NAMESPACES], (w for w in chosen if isinstance(w, Workload)))
    return cache


def from_cluster(cluster: Cluster, namespaces: Sequence[str]) -> tuple[Cache, list[str]]:
    """Also gives a warning for Workloads that cannot be read. Pods that cannot are an ApiError."""
    cache, warnings = Cache(namespaces), []
    for scope in cache.pods:
        # Pods first: a Workload that is missing afterwards is missing for those pods.
        _fill(cache.pods[scope], _list(cluster, cluster.pods(scope)))
        try:
            _fill(cache.workloads[scope], _list(cluster, cluster.workloads(scope)))
        except ApiError as error:
            warnings.append(f"cannot read Workloads: {error}; {error.cure}")
    return cache, warnings


def _list(cluster: Cluster, resource: Resource[T]) -> Iterable[T]:
    path = resource.locate()
    return snapshot(cluster.api, path, resource.query, resource.decoder) if path else ()


def _fill(store: Store[T], objects: Iterable[T]) -> None:
    for found in objects:
        store.apply(Changed((found.namespace, found.name), found))
    store.apply(Watching(""))
