"""One look at a cluster, for `explain`. The number of requests does not grow with the groups."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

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
from podfinalizer.kueue.survey import Found, Gap, Survey
from podfinalizer.kueue.wire import KUEUE
from podfinalizer.objects.events import PodEvent
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.scopes import ALL_NAMESPACES

MOST_READS = 5  # beyond so many namespaces or Nodes, one list of all is quicker
_OF_GROUPS = f"{KUEUE}/pod-group-name"
_OF_SINGLE_PODS = f"{KUEUE}/queue-name,!{_OF_GROUPS}"
_WHOLE_WORKLOAD = partial(decode.workload, whole=True)
_OWNER_KINDS = ("deployment", "replicaset", "statefulset")


@contextlib.contextmanager
def noting(gaps: list[Gap], what: str, unless_forbidden: bool = False) -> Iterator[None]:
    """Turns a read that fails into a gap, so that it cannot pass for an empty answer."""
    try:
        yield
    except ApiError as error:
        if error.code != 403:
            gaps.append(Gap(f"cannot read {what}: {error}; {error.cure}", failed=True))
        elif not unless_forbidden:
            gaps.append(Gap(f"cannot read {what}, so some causes cannot be told: {error}"))


def from_cluster(cluster: Cluster, namespaces: Sequence[str]) -> Survey:
    """Pods that cannot be read are an ApiError, and anything else is a gap."""
    objects: list[Found] = []
    unknown, complete, gaps = set(), set(), list[Gap]()
    for namespace in namespaces or [ALL_NAMESPACES]:
        pods, workloads, spaces = cluster.resources(namespace)
        # Both with what the controller drops: it shows which pods have vanished.
        objects += cluster.read_all(replace(pods, decoder=partial(decode.pod, keep_all=True)))
        complete.add(("pods", namespace))
        others = [replace(spaces, decoder=decode.labelled_namespace)]
        # These carry their pods' labels, and tell of pods that never last or never come.
        for selector in (_OF_GROUPS, _OF_SINGLE_PODS):
            labelled = _owners("replicaset", namespace, {"labelSelector": selector})
            others.append(replace(labelled, optional=True))
        for resource in [replace(workloads, decoder=_WHOLE_WORKLOAD), *others]:
            unknown.add(read := (resource.name, namespace))
            with noting(gaps, resource.name.title()):
                objects += cluster.read_all(resource)
                unknown.remove(read)
                complete |= {read} if resource.name == "workloads" else set()
    return Survey(objects, frozenset(unknown), list(dict.fromkeys(gaps)), frozenset(complete))


def read_kueue_version(cluster: Cluster) -> Survey:
    gaps: list[Gap] = []
    with noting(gaps, "Kueue's version"):
        return Survey([], kueue=cluster.find_kueue().version)
    return Survey([], gaps=gaps)


def read_queues(cluster: Cluster, namespaces: Collection[str]) -> Survey:
    """All the queues if that is allowed, and else the LocalQueues of these namespaces."""

    read = partial(_read_kind, cluster)
    local = read("LocalQueue", matters=not namespaces)
    for namespace in () if local.complete or local.gaps else sorted(namespaces):
        local += read("LocalQueue", namespace)
    if (shared := read("ClusterQueue")).gaps:
        return local + shared
    lends = any(each.cohort for each in shared.queues.cluster.values())
    return local + shared + read("Cohort") if lends else local + shared


def read_flavors(cluster: Cluster) -> Survey:
    """Few users may. The advice then says that it goes by Kueue's message."""
    return _read_kind(cluster, "ResourceFlavor", matters=False)


def _read_kind(
    cluster: Cluster, kind: str, namespace: str = ALL_NAMESPACES, matters: bool = True
) -> Survey:
    decoder = partial(queues.decode, kind)
    return _read(cluster, f"{kind}s", f"{kind.lower()}s", decoder, namespace, not matters)


def read_neighbours(cluster: Cluster, survey: Survey, at: Sequence[Group]) -> Survey:
    """What waits in these groups' queues, or books their quota, in the other namespaces."""
    what = "the Workloads of other namespaces"
    others = _read(cluster, what, "workloads", _WHOLE_WORKLOAD, ALL_NAMESPACES)
    known = survey.queues
    names = {known.cluster_queue_name(each) for group in at for each in group.workloads}
    if any(known.cluster[name].cohort for name in names & known.cluster.keys()):
        names |= {name for name, queue in known.cluster.items() if queue.cohort}  # borrowers
    seen = {namespace for resource, namespace in survey.complete if resource == "workloads"}
    workloads = [each for each in others.workloads if each.namespace not in seen]
    found = replace(others, objects=workloads)
    # Whether a holder is in trouble shows in its pods.
    holding = {each.namespace for each in workloads if each.cluster_queue in names - {""}}
    gaps: list[Gap] = []
    if holding:
        with noting(gaps, "the pods that book the queue's quota"):
            theirs = from_cluster(cluster, sorted(holding) if len(holding) <= MOST_READS else ())
            elsewhere = (o for o in theirs.objects if getattr(o, "namespace", "") not in seen)
            found += replace(theirs, objects=list(elsewhere))
    # Their Workloads alone would pass for groups that have lost their pods.
    unlisted = {w.namespace for w in workloads if not found.has_every("pods", w.namespace)}
    return found + Survey([], frozenset(("pods", each) for each in unlisted), gaps)


def look_closer(
    cluster: Cluster, at: Sequence[Group], everywhere: bool, also_nodes: Sequence[str] = ()
) -> Survey:
    """The owners, the Nodes and the Events of these groups, as far as they may be read."""
    pods = [pod for group in at for pod in group.pods]
    parents = {(pod.namespace, pod.traits.parent) for pod in pods if pod.group or pod.gated}
    parents |= {(each.namespace, each.deployment) for group in at for each in group.owners}
    parents = {(namespace, name) for namespace, name in parents if name}
    nodes = {pod.node for pod in pods if pod.deleting and (pod.in_grace_period or not pod.gone)}
    # Each with what it covers, so that an owner which it lacks needs no read of its own.
    reads: dict[str, tuple[Iterator[Found], set[tuple[str, str]]]] = {
        f"the owners of pods ({kind}s)": (
            _owners_among(cluster, kind, parents, everywhere),
            {(f"{kind}s", namespace) for namespace, _ in parents},
        )
        for kind in _OWNER_KINDS
    }
    reads["Nodes"] = _nodes(cluster, {*nodes, *also_nodes} - {""}), set()
    unqueued = {pod.namespace for g in at if not g.workloads for pod in g.pods if pod.gated}
    selector = "involvedObject.kind=Pod,type=Warning"
    reads["Events"] = _pod_events(cluster, _scopes(unqueued, everywhere), selector), set()
    objects: list[Found] = []
    complete, gaps = set[tuple[str, str]](), list[Gap]()
    for what, (read, covered) in reads.items():
        with noting(gaps, what):
            objects += list(read)
            complete.update(covered)
    return Survey(objects, gaps=gaps, complete=frozenset(complete))


def with_controllers(cluster: Cluster, group: Group, policy: Policy, now: float) -> Group:
    """Reads the owners that a verdict hangs on. Raises ApiError."""
    while any(pod.traits.controller and not pod.live for pod in group.pods):
        asking = (each.pod for each in decide(group, policy, now) if each.depends_on_its_controller)
        if not (name := group.next_owner_to_read(asking)):
            break
        group = group.with_owner(cluster.read_owner(group.key.namespace, name))
    return group


def past_releases(cluster: Cluster, namespaces: Sequence[str], pod: str) -> Iterator[PodEvent]:
    """Of pods of this name, for as long as their Events last. Raises ApiError."""
    scopes = namespaces or [ALL_NAMESPACES] if _is_a_name(pod) else ()
    return _pod_events(cluster, scopes, f"involvedObject.name={pod},reason={RELEASED}")


def _read(
    cluster: Cluster,
    what: str,
    resource: str,
    decoder: Any,
    namespace: str,
    unless_forbidden: bool = False,
) -> Survey:
    """One list of a resource of Kueue's."""
    gaps: list[Gap] = []
    with noting(gaps, what, unless_forbidden):
        try:
            objects = cluster.read_all(cluster.of_kueue(resource, namespace, decoder))
        except ValueError as error:
            raise ApiError(0, f"one of them is not as Kueue writes it: {error}") from None
        except ApiError as error:
            if error.code != 404 or resource in cluster.served:
                raise
            text = f"cannot read {what}, so some causes cannot be told: they are not served"
            return Survey([], gaps=[Gap(text)])
        return Survey(objects, complete=frozenset({(resource, namespace)}))
    return Survey([], gaps=gaps)


def _is_a_name(text: str) -> bool:
    return set(text).isdisjoint(",=!\\")  # which no name has, and a selector would act on


def _scopes(namespaces: Collection[str], everywhere: bool) -> list[str]:
    return [ALL_NAMESPACES] if everywhere and len(namespaces) > MOST_READS else sorted(namespaces)


def _pod_events(cluster: Cluster, scopes: Sequence[str], selector: str) -> Iterator[PodEvent]:
    for namespace in scopes:
        locate = partial(path, CORE, namespace, "events")
        yield from cluster.read_all(
            Resource("events", locate, decode.pod_event, {"fieldSelector": selector})
        )


def _owners(kind: str, namespace: str, query: Mapping[str, str]) -> Resource[Any]:
    locate = partial(path, APPS, namespace, f"{kind}s")
    return Resource(f"{kind}s", locate, partial(decode.owner, kind), query)


def _owners_among(
    cluster: Cluster, kind: str, parents: Collection[tuple[str, str]], everywhere: bool
) -> Iterator[Owner]:
    """Whole namespaces, since an owner that has no pod shows only by its template."""
    # First, so that whatever the lists hold counts instead.
    yield from (Owner(*each, exists=False) for each in parents if each[1].startswith(kind))
    for scope in _scopes({namespace for namespace, _ in parents}, everywhere):
        yield from cluster.read_all(_owners(kind, scope, {}))


def _nodes(cluster: Cluster, names: Collection[str]) -> Iterator[Node]:
    yield from map(Node, names)  # missing, unless a list has it
    queries = [{"fieldSelector": f"metadata.name={name}"} for name in filter(_is_a_name, names)]
    for query in queries if len(queries) <= MOST_READS else [{}]:
        yield from cluster.read_all(
            Resource("nodes", partial(path, CORE, "", "nodes"), decode.node, query)
        )
