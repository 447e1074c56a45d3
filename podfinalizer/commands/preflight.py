"""Reads the manifests and the cluster for `preflight`. It creates nothing."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from podfinalizer.commands.errors import BadInput, Failed
from podfinalizer.commands.explain import name_of_file, opened
from podfinalizer.kueue import limits, manifests, queues, wire
from podfinalizer.kueue.files import FileError
from podfinalizer.kueue.manifests import DryRun, Manifest
from podfinalizer.kueue.submissions import submissions_in
from podfinalizer.objects.queues import ClusterQueue
from podfinalizer.objects.snapshot import AnyObject, ClusterSnapshot
from podfinalizer.objects.submissions import Submission

if TYPE_CHECKING:  # a dump is judged without importing the client
    from podfinalizer.kueue.cluster import Cluster

_NAMED_BY_A_POD = {  # each kind, and the field that names one
    "ServiceAccount": "serviceAccountName",
    "PriorityClass": "priorityClassName",
    "RuntimeClass": "runtimeClassName",
}


def read_manifests(files: Sequence[str], namespace: str) -> list[Manifest]:
    found = []
    for path in dict.fromkeys(files):
        name = name_of_file(path)
        try:
            with opened(path) as file:
                found += manifests.read(file, name, namespace)
        except (FileError, OSError) as error:
            raise BadInput(f"{name}: {getattr(error, 'strerror', error)}") from None
    return found


def with_its_own_queues(snapshot: ClusterSnapshot, given: Sequence[Manifest]) -> ClusterSnapshot:
    """Add the queues and limits that the manifests would create. What exists stays as it is."""
    objects: list[AnyObject] = []
    for manifest in given:
        metadata = (manifest.body.get("metadata") or {}) | {"namespace": manifest.namespace}
        source = msgspec.json.encode(manifest.body | {"metadata": metadata})
        try:
            found = _setting(manifest, source)
        except ValueError as error:
            raise BadInput(f"{manifest.place} is not valid: {error}") from None
        if isinstance(found, ClusterQueue) and snapshot.has_every("clusterqueues"):
            found = replace(found, reserved=dict.fromkeys(found.quotas, Decimal()))  # it is new
        objects += [found] if found else []
    return ClusterSnapshot(objects) + snapshot


def _setting(manifest: Manifest, source: bytes) -> AnyObject | None:
    found: AnyObject | None = None
    if manifest.kind in queues.RESOURCES and manifest.api_group in (
        wire.KUEUE,
        "scheduling.k8s.io",
    ):
        _, found = queues.decode(manifest.kind, source)
    elif manifest.kind == "LimitRange":
        _, found = limits.limit_range(source)
    elif manifest.kind == "ResourceQuota":
        _, found = limits.resource_quota(source)
    elif manifest.kind == "RuntimeClass":
        _, found = limits.runtime_class(source)
    return found


def jobs_in(
    given: Sequence[Manifest],
    snapshot: ClusterSnapshot,
    check: Callable[[Manifest], DryRun] = lambda manifest: DryRun(manifest.body),
) -> list[Submission]:
    try:
        submissions = submissions_in(given, snapshot, check)
    except FileError as error:
        raise BadInput(str(error)) from None
    if not submissions:
        kinds = ", ".join(sorted({manifest.kind for manifest in given}))
        has = f"only {kinds}, and none of those names a queue" if kinds else "no object at all"
        raise BadInput(f"found no job in the manifest: it has {has}")
    return submissions


def read_cluster(cluster: "Cluster", given: Sequence[Manifest]) -> ClusterSnapshot:
    """Read the queues, the Workloads, and what applies to a new pod."""
    from podfinalizer.commands import reading
    from podfinalizer.kueue import extras

    namespaces = sorted({manifest.namespace for manifest in given})
    snapshot = reading.read_the_lines(cluster, namespaces)
    for kind in ("WorkloadPriorityClass", "PriorityClass"):
        snapshot += extras.read_optional(cluster, kind)
    for namespace in namespaces:
        snapshot += extras.read_resource_quotas(cluster, namespace)
    return reading.insist_on_every_read(snapshot)


def asking(cluster: "Cluster", given: Sequence[Manifest]) -> Callable[[Manifest], DryRun]:
    """Return what asks the API server about an object, by a dry run."""
    from podfinalizer.kube.errors import ApiError
    from podfinalizer.kueue.dry_runs import dry_run

    to_be_created = {(manifest.kind, manifest.name) for manifest in given}

    def depends_on_the_rest(manifest: Manifest) -> bool:
        """The server would refuse it now, and not once the objects before it exist."""
        spec = manifest.body["spec"] if manifest.kind == "Pod" else {}
        named = {(kind, str(spec.get(field))) for kind, field in _NAMED_BY_A_POD.items()}
        if not named.isdisjoint(to_be_created):
            return True
        namespace = manifest.namespace
        return ("Namespace", namespace) in to_be_created and cluster.lacks_namespace(namespace)

    def check(manifest: Manifest) -> DryRun:
        try:
            if depends_on_the_rest(manifest):
                return DryRun(manifest.body, was_asked=False)
            return dry_run(cluster.api, manifest)
        except ApiError as error:
            cause = f"the dry run of {manifest.name} has failed: {error}; {error.cure}"
            raise Failed(cause) from None

    return check


def namespace_in(dump: ClusterSnapshot, named: Sequence[str]) -> str:
    """Return the namespace for objects that name none: a dump has no context to take it from."""
    with_queues = {namespace for namespace, _ in dump.queues.local}
    if named or len(with_queues) != 1:
        return next(iter(named), "default")
    return with_queues.pop()
