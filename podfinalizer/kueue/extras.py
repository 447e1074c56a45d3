"""Reads what adds to an answer, and what many users may not read. A forbidden list is left out."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from msgspec import Raw

from podfinalizer.kube.api import path
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.informer import Resource
from podfinalizer.kube.parsing import Identity, identity_of
from podfinalizer.kueue import decode, job_objects, limits, queues
from podfinalizer.kueue.cluster import CORE, Cluster
from podfinalizer.kueue.sources import OWNER_KINDS, events_in, is_a_name, noting, read_kind
from podfinalizer.kueue.wire import KUEUE
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.snapshot import ClusterSnapshot, ReadWarning


def read_submitted(cluster: Cluster, namespaces: Sequence[str]) -> ClusterSnapshot:
    """Read the Jobs and their like, and the Events of failures to create pods.

    Only these tell of a job that has neither a pod nor a Workload.
    """
    snapshot = ClusterSnapshot([])
    for namespace in namespaces or [ALL_NAMESPACES]:
        for kind in job_objects.KINDS:
            snapshot += _read_job_objects(cluster, kind, namespace)
        snapshot += _read_whole(cluster, events_in(namespace, "reason=FailedCreate"), namespace)
    return snapshot


def read_all_nodes(cluster: Cluster) -> ClusterSnapshot:
    return _read_whole(cluster, Resource("nodes", partial(path, CORE, "", "nodes"), decode.node))


def read_limit_ranges(cluster: Cluster, namespaces: Collection[str]) -> ClusterSnapshot:
    """Read them in one list if that is allowed, since other teams' Workloads wait in line too."""

    def read(namespace: str) -> ClusterSnapshot:
        locate = partial(path, CORE, namespace, "limitranges")
        return _read_whole(cluster, Resource("limitranges", locate, limits.limit_range), namespace)

    snapshot = read(ALL_NAMESPACES)
    if not snapshot.complete and not snapshot.warnings:
        for namespace in sorted(namespaces):
            snapshot += read(namespace)
    unread = (name for name in namespaces if not snapshot.has_every("limitranges", name))
    return snapshot + ClusterSnapshot([], frozenset(("limitranges", name) for name in unread))


def read_resource_quotas(cluster: Cluster, namespace: str) -> ClusterSnapshot:
    locate = partial(path, CORE, namespace, "resourcequotas")
    return _read_whole(
        cluster, Resource("resourcequotas", locate, limits.resource_quota), namespace
    )


def read_runtime_classes(cluster: Cluster) -> ClusterSnapshot:
    locate = partial(path, "/apis/node.k8s.io/v1", "", "runtimeclasses")
    return _read_whole(cluster, Resource("runtimeclasses", locate, limits.runtime_class))


def read_configuration(cluster: Cluster) -> ClusterSnapshot:
    warnings: list[ReadWarning] = []
    try:
        with noting(warnings, "Kueue's configuration", unless_forbidden=True):
            return ClusterSnapshot([], configuration=cluster.read_configuration())
    except ValueError as error:
        warnings.append(ReadWarning(f"Kueue's configuration is not used: {error}"))
    return ClusterSnapshot([], warnings=warnings)


def read_optional(cluster: Cluster, kind: str) -> ClusterSnapshot:
    """Read a kind that has no namespace, such as flavors or priority classes."""
    if kind != "PriorityClass":
        return read_kind(cluster, kind, unless_forbidden=True)
    locate = partial(path, "/apis/scheduling.k8s.io/v1", "", "priorityclasses")
    return _read_whole(cluster, Resource("priorityclasses", locate, partial(queues.decode, kind)))


def namespaces_with(cluster: Cluster, owner: str) -> list[str]:
    """Return the namespaces that have an object such as "job/train". Raises ApiError."""
    kind, _, name = owner.partition("/")
    groups = {found.name.lower(): found.api_group for found in job_objects.KINDS}
    groups |= dict.fromkeys(OWNER_KINDS, "apps") | {"workload": KUEUE, "localqueue": KUEUE}
    if kind not in groups or not is_a_name(name):
        return []

    def namespace_of(source: Raw) -> tuple[Identity, str]:
        identity = identity_of(source)
        return identity, identity.namespace

    cluster.discover()
    for version in cluster.api_versions.get(groups[kind], ()):
        locate = partial(path, f"/apis/{groups[kind]}/{version}", "", f"{kind}s")
        resource = Resource(
            f"{kind}s", locate, namespace_of, {"fieldSelector": f"metadata.name={name}"}
        )
        try:
            return sorted(cluster.read_all(resource))
        except ApiError as error:
            if error.code != 404:
                raise
    return []


def _read_job_objects(cluster: Cluster, kind: job_objects.Kind, namespace: str) -> ClusterSnapshot:
    """Read them in the first version that serves them, if any does."""
    warnings: list[ReadWarning] = []
    with noting(warnings, f"{kind.name}s", unless_forbidden=True):
        for version in cluster.api_versions.get(kind.api_group, ()):
            locate = partial(path, f"/apis/{kind.api_group}/{version}", namespace, kind.resource)
            try:
                objects = cluster.read_all(
                    Resource(kind.resource, locate, partial(job_objects.decode, kind))
                )
            except ApiError as error:
                if error.code == 404:
                    continue
                raise
            return ClusterSnapshot(objects, complete=frozenset({(kind.resource, namespace)}))
    return ClusterSnapshot([], warnings=warnings)


def _read_whole(
    cluster: Cluster, resource: Resource[Any], namespace: str = ALL_NAMESPACES
) -> ClusterSnapshot:
    warnings: list[ReadWarning] = []
    with noting(warnings, resource.name, unless_forbidden=True):
        complete = frozenset({(resource.name, namespace)})
        return ClusterSnapshot(cluster.read_all(resource), complete=complete)
    return ClusterSnapshot([], warnings=warnings)
