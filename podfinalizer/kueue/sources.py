"""Reads a snapshot of a cluster, for `explain`. More jobs need no more requests."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy
from podfinalizer.core.verdicts import decide
from podfinalizer.kube.api import path
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.informer import Resource
from podfinalizer.kueue import decode, queues
from podfinalizer.kueue.cluster import APPS, CORE, Cluster
from podfinalizer.kueue.release import RELEASED
from podfinalizer.kueue.wire import KUEUE
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.queues import Queues
from podfinalizer.objects.scopes import ALL_NAMESPACES, includes
from podfinalizer.objects.snapshot import AnyObject, ClusterSnapshot, ReadWarning
from podfinalizer.objects.workloads import Workload

MOST_READS = 5  # beyond so many namespaces or Nodes, one list of all is quicker
_OF_GROUPS = f"{KUEUE}/pod-group-name"
_OF_SINGLE_PODS = f"{KUEUE}/queue-name,!{_OF_GROUPS}"
OWNER_KINDS = ("deployment", "replicaset", "statefulset")

_whole_pod = partial(decode.pod, keep_all=True)
_whole_workload = partial(decode.workload, whole=True)


@contextlib.contextmanager
def noting(
    warnings: list[ReadWarning], what: str, unless_forbidden: bool = False
) -> Iterator[None]:
    """Turn a read that fails into a warning, so that it cannot pass for an empty answer."""
    try:
        yield
    except ApiError as error:
        if error.code != 403:
            warnings.append(ReadWarning(f"cannot read {what}: {error}; {error.cure}", failed=True))
        elif not unless_forbidden:
            text = f"cannot read {what}, so some causes cannot be told: {error}"
            warnings.append(ReadWarning(text, forbidden=what))


def from_cluster(
    cluster: Cluster,
    namespaces: Sequence[str],
    with_pods: bool = True,
    with_neighbours: bool = False,
) -> ClusterSnapshot:
    """Read the pods, Workloads and Namespaces. Raise ApiError if the pods cannot be read.

    `with_neighbours` reads the Workloads of all namespaces in one list, if that is allowed.
    """
    scopes = namespaces or [ALL_NAMESPACES]
    snapshot = ClusterSnapshot([], frozenset(("pods", scope) for scope in scopes))
    if with_pods:
        snapshot = _read_pods(cluster, scopes)
    if with_neighbours:
        snapshot += read_neighbours(cluster, snapshot)

    objects: list[AnyObject] = []
    warnings: list[ReadWarning] = []
    unknown = set[tuple[str, str]]()
    complete = set[tuple[str, str]]()
    for namespace in scopes:
        resources: list[Resource[Any]] = []
        if not snapshot.has_every("workloads"):
            resources.append(replace(cluster.workloads(namespace), decoder=_whole_workload))
        resources.append(replace(cluster.namespaces(namespace), decoder=decode.labelled_namespace))
        # ReplicaSets carry their pods' labels, and tell of pods that never last or never come.
        for selector in (_OF_GROUPS, _OF_SINGLE_PODS) if with_pods else ():
            replica_sets = _owners("replicaset", namespace, {"labelSelector": selector})
            resources.append(replace(replica_sets, optional=True))
        for resource in resources:
            unknown.add((resource.name, namespace))
            with noting(warnings, resource.name.title()):
                objects += cluster.read_all(resource)
                unknown.remove((resource.name, namespace))
        if ("workloads", namespace) not in unknown:
            complete.add(("workloads", namespace))
    warnings = list(dict.fromkeys(warnings))
    return snapshot + ClusterSnapshot(objects, frozenset(unknown), warnings, frozenset(complete))


def _read_pods(cluster: Cluster, scopes: Sequence[str]) -> ClusterSnapshot:
    pods: list[Pod] = []
    for scope in scopes:
        # Every pod is kept, Kueue's or not, since that shows which pods have vanished.
        pods += cluster.read_all(replace(cluster.pods(scope), decoder=_whole_pod))
    return ClusterSnapshot(pods, complete=frozenset(("pods", scope) for scope in scopes))


def read_kueue_version(cluster: Cluster) -> ClusterSnapshot:
    warnings: list[ReadWarning] = []
    with noting(warnings, "Kueue's version"):
        return ClusterSnapshot([], kueue=cluster.find_kueue().version)
    return ClusterSnapshot([], warnings=warnings)


def read_queues(cluster: Cluster, namespaces: Collection[str]) -> ClusterSnapshot:
    """Read all the queues if that is allowed, and otherwise the LocalQueues of these namespaces."""
    snapshot = read_kind(cluster, "LocalQueue", unless_forbidden=bool(namespaces))
    if not snapshot.complete and not snapshot.warnings:
        for namespace in sorted(namespaces):
            snapshot += read_kind(cluster, "LocalQueue", namespace)
    snapshot += read_kind(cluster, "ClusterQueue")
    if any(queue.cohort for queue in snapshot.queues.cluster.values()):
        snapshot += read_kind(cluster, "Cohort")
    return snapshot


def read_neighbours(
    cluster: Cluster, snapshot: ClusterSnapshot, waiting: Iterable[Workload] = ()
) -> ClusterSnapshot:
    """Read the Workloads of other namespaces, and the pods of those that `waiting` wait for."""
    what = "the Workloads of other namespaces"
    everywhere = _read_list(cluster, what, "workloads", _whole_workload, ALL_NAMESPACES)
    seen = {namespace for resource, namespace in snapshot.complete if resource == "workloads"}
    workloads = [found for found in everywhere.workloads if found.namespace not in seen]
    neighbours = replace(everywhere, objects=workloads)

    # Whether a holder of the quota is in trouble shows in its pods.
    queue_names = _queues_that_share_quota(snapshot.queues, waiting)
    holding = {found.namespace for found in workloads if found.cluster_queue in queue_names}
    warnings: list[ReadWarning] = []
    if holding:
        with noting(warnings, "the pods that reserve the queue's quota"):
            theirs = from_cluster(cluster, sorted(holding) if len(holding) <= MOST_READS else ())
            new = [found for found in theirs.objects if getattr(found, "namespace", "") not in seen]
            neighbours += replace(theirs, objects=new)
    # Without their pods, these Workloads would pass for groups that have lost their pods.
    namespaces = {workload.namespace for workload in workloads}
    with_pods = snapshot.complete | neighbours.complete
    unlisted = (name for name in namespaces if not includes(with_pods, "pods", name))
    unknown = frozenset(("pods", name) for name in unlisted)
    return neighbours + ClusterSnapshot([], unknown, warnings)


def _queues_that_share_quota(known: Queues, waiting: Iterable[Workload]) -> set[str]:
    names = {known.cluster_queue_name(workload) for workload in waiting} - {""}
    if any(known.cluster[name].cohort for name in names & known.cluster.keys()):
        names |= {name for name, queue in known.cluster.items() if queue.cohort}
    return names


class Details(Struct, frozen=True):
    """What to read of the jobs that do not plainly run."""

    owners: set[tuple[str, str]]  # by namespace and name
    nodes: set[str]
    events: set[tuple[str, str]]  # a namespace, and the kind of object whose warnings are wanted


def read_details(cluster: Cluster, wanted: Details, everywhere: bool) -> ClusterSnapshot:
    """Read owners, Nodes and Events, as far as that is allowed."""
    objects: list[AnyObject] = []
    warnings: list[ReadWarning] = []
    complete = set[tuple[str, str]]()
    for kind in OWNER_KINDS:
        with noting(warnings, f"the owners of pods ({kind}s)"):
            objects += _read_owners(cluster, kind, wanted.owners, everywhere)
            # An owner that these lists lack is missing, and needs no read of its own.
            complete.update((f"{kind}s", namespace) for namespace, _ in wanted.owners)
    with noting(warnings, "Nodes"):
        objects += _read_nodes(cluster, wanted.nodes)
    with noting(warnings, "Events"):
        for kind in sorted({kind for _, kind in wanted.events if is_a_name(kind)}):
            scopes = _scopes([name for name, of in wanted.events if of == kind], everywhere)
            objects += _read_events(cluster, scopes, f"involvedObject.kind={kind},type=Warning")
    return ClusterSnapshot(objects, warnings=warnings, complete=frozenset(complete))


def with_controllers(cluster: Cluster, group: Group, policy: Policy, now: float) -> Group:
    """Read the owners that a verdict depends on. Raises ApiError."""
    if not any(pod.traits.controller and not pod.live for pod in group.pods):
        return group
    while True:
        verdicts = decide(group, policy, now)
        asking = (verdict.pod for verdict in verdicts if verdict.depends_on_its_controller)
        name = group.next_owner_to_read(asking)
        if not name:
            return group
        group = group.with_owner(cluster.read_owner(group.key.namespace, name))


def past_releases(cluster: Cluster, namespaces: Sequence[str], pod: str) -> list[ClusterEvent]:
    """Read the Events of the releases of pods of this name. Raises ApiError."""
    if not is_a_name(pod):
        return []
    selector = f"involvedObject.name={pod},reason={RELEASED}"
    return _read_events(cluster, namespaces or [ALL_NAMESPACES], selector)


def read_kind(
    cluster: Cluster, kind: str, namespace: str = ALL_NAMESPACES, unless_forbidden: bool = False
) -> ClusterSnapshot:
    resource = queues.RESOURCES[kind]
    decoder = partial(queues.decode, kind)
    what = kind[:-1] + resource[len(kind) - 1 :]  # the plural, with its capitals
    return _read_list(cluster, what, resource, decoder, namespace, unless_forbidden)


def _read_list(
    cluster: Cluster,
    what: str,
    resource: str,
    decoder: Any,
    namespace: str,
    unless_forbidden: bool = False,
) -> ClusterSnapshot:
    """Read one list of a resource of Kueue's."""
    warnings: list[ReadWarning] = []
    with noting(warnings, what, unless_forbidden):
        try:
            objects = cluster.read_all(cluster.of_kueue(resource, namespace, decoder))
        except ValueError as error:
            raise ApiError(0, f"one of them is not as Kueue writes it: {error}") from None
        except ApiError as error:
            if error.code != 404 or resource in cluster.served:
                raise
            text = f"cannot read {what}, so some causes cannot be told: they are not served"
            return ClusterSnapshot([], warnings=[ReadWarning(text)])
        return ClusterSnapshot(objects, complete=frozenset({(resource, namespace)}))
    return ClusterSnapshot([], warnings=warnings)


def is_a_name(text: str) -> bool:
    """Return False if the text has a character that no name has, and a selector would act on."""
    return set(text).isdisjoint(",=!\\")


def _scopes(namespaces: Collection[str], everywhere: bool) -> list[str]:
    return [ALL_NAMESPACES] if everywhere and len(namespaces) > MOST_READS else sorted(namespaces)


def _read_events(cluster: Cluster, scopes: Sequence[str], selector: str) -> list[ClusterEvent]:
    return [event for scope in scopes for event in cluster.read_all(events_in(scope, selector))]


def events_in(namespace: str, selector: str) -> Resource[ClusterEvent]:
    locate = partial(path, CORE, namespace, "events")
    return Resource("events", locate, decode.event, {"fieldSelector": selector})


def _owners(kind: str, namespace: str, query: Mapping[str, str]) -> Resource[Owner]:
    locate = partial(path, APPS, namespace, f"{kind}s")
    return Resource(f"{kind}s", locate, partial(decode.owner, kind), query)


def _read_owners(
    cluster: Cluster, kind: str, wanted: Collection[tuple[str, str]], everywhere: bool
) -> list[Owner]:
    """Read whole namespaces, since an owner that has no pod shows only by its template."""
    # Each wanted owner counts as missing, unless a list has it.
    owners = [
        Owner(namespace, name, exists=False) for namespace, name in wanted if name.startswith(kind)
    ]
    for scope in _scopes({namespace for namespace, _ in wanted}, everywhere):
        owners += cluster.read_all(_owners(kind, scope, {}))
    return owners


def _read_nodes(cluster: Cluster, names: Collection[str]) -> list[Node]:
    nodes = [Node(name) for name in names]  # each counts as missing, unless a list has it
    queries = [{"fieldSelector": f"metadata.name={name}"} for name in filter(is_a_name, names)]
    if len(queries) > MOST_READS:
        queries = [{}]
    locate = partial(path, CORE, "", "nodes")
    for query in queries:
        nodes += cluster.read_all(Resource("nodes", locate, decode.node, query))
    return nodes
