"""One look at a cluster, for `explain`."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from podfinalizer.core.model import Group, Node, Owner
from podfinalizer.core.policy import Policy
from podfinalizer.core.survey import Found, Gap, Survey
from podfinalizer.core.verdicts import decide
from podfinalizer.kube import parsing
from podfinalizer.kube.api import path
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.informer import Resource
from podfinalizer.kueue import decode
from podfinalizer.kueue.cache import ALL_NAMESPACES
from podfinalizer.kueue.cluster import APPS, CORE, Cluster
from podfinalizer.kueue.release import RELEASED
from podfinalizer.kueue.wire import KUEUE

_MOST_READS = 5  # beyond so many namespaces or Nodes, one list of all is quicker


class PastRelease(Struct, rename="camel"):
    """From its Event."""

    metadata: parsing.Identity
    message: str = ""
    event_time: str | None = None


@contextlib.contextmanager
def noting(gaps: list[Gap], what: str, unless_forbidden: bool = False) -> Iterator[None]:
    """Turns a read that fails into a gap, so that it cannot pass for an empty answer."""
    try:
        yield
    except ApiError as error:
        if error.code != 403:
            gaps.append(Gap(f"cannot read {what}: {error}; {error.cure}", failed=True))
        elif not unless_forbidden:
            gaps.append(Gap(f"cannot read {what}: {error}; so some causes cannot be told"))


def from_cluster(cluster: Cluster, namespaces: Sequence[str]) -> Survey:
    """Pods that cannot be read are an ApiError, and anything else is a gap."""
    objects: list[Found] = []
    unknown, gaps = set(), list[Gap]()
    for namespace in namespaces or [ALL_NAMESPACES]:
        pods, workloads, *others = cluster.resources(namespace)
        # Both with what the controller drops: it shows which pods have vanished.
        objects += cluster.look(replace(pods, decoder=partial(decode.pod, keep_all=True)))
        # These carry their pods' labels, and tell of pods that never last or never come.
        labelled = _owners("replicaset", namespace, {"labelSelector": f"{KUEUE}/pod-group-name"})
        others.append(replace(labelled, optional=True))
        for resource in [replace(workloads, decoder=decode.workload), *others]:
            unknown.add((resource.name, namespace))
            with noting(gaps, resource.name.title()):
                objects += list(cluster.look(resource))
                unknown.remove((resource.name, namespace))
    return Survey(objects, frozenset(unknown), gaps)


def look_closer(
    cluster: Cluster,
    survey: Survey,
    at: Sequence[Group],
    everywhere: bool,
    also_nodes: Sequence[str] = (),
) -> Survey:
    """With the owners and the Nodes of these groups, as far as they may be read."""
    pods = [pod for group in at for pod in group.pods]
    parents = {(pod.namespace, pod.traits.parent) for pod in pods if pod.group}
    parents |= {(each.namespace, each.deployment) for group in at for each in group.owners}
    parents = {(namespace, name) for namespace, name in parents if name}
    nodes = {pod.node for pod in pods if pod.deleting and (pod.in_grace_period or not pod.gone)}
    reads: dict[str, Iterator[Found]] = {
        f"the owners of pods ({kind}s)": _owners_among(cluster, kind, parents, everywhere)
        for kind in ("deployment", "replicaset", "statefulset")
    }
    objects: list[Found] = []
    gaps: list[Gap] = []
    for what, read in {**reads, "Nodes": _nodes(cluster, {*nodes, *also_nodes} - {""})}.items():
        with noting(gaps, what):
            objects += list(read)
    if not (objects or gaps):
        return survey
    return Survey([*survey.objects, *objects], survey.unknown, [*survey.gaps, *gaps])


def with_controller(cluster: Cluster, group: Group, policy: Policy, now: float) -> Group:
    """Asks the last owner's ReplicaSet or StatefulSet if that matters. Raises ApiError."""
    if any(pod.traits.controller and not pod.live for pod in group.pods):
        for verdict in decide(group, policy, now):
            blocks = (block for _, its in verdict.waits for block in its)
            asks = verdict.asks_controller or any(block.asks_controller for block in blocks)
            if asks and not group.controller_of(verdict.pod):
                return replace(group, controllers=(cluster.read_controller(verdict.pod),))
    return group


def past_releases(cluster: Cluster, namespaces: Sequence[str], pod: str) -> Iterator[PastRelease]:
    """Of pods of this name, for as long as their Events last. Raises ApiError."""
    if _is_a_name(pod):
        query = {"fieldSelector": f"involvedObject.name={pod},reason={RELEASED}"}
        for namespace in namespaces or [ALL_NAMESPACES]:
            locate = partial(path, CORE, namespace, "events")
            yield from cluster.look(Resource("events", locate, _past_release, query))


def _is_a_name(text: str) -> bool:
    return set(text).isdisjoint(",=!\\")  # which no name has, and a selector would act on


def _past_release(source: Raw | bytes) -> tuple[parsing.Identity, PastRelease]:
    found = parsing.decode(source, PastRelease)
    return found.metadata, found


def _owners(kind: str, namespace: str, query: Mapping[str, str]) -> Resource[Any]:
    locate = partial(path, APPS, namespace, f"{kind}s")
    return Resource(f"{kind}s", locate, partial(decode.owner, kind), query)


def _owners_among(
    cluster: Cluster, kind: str, parents: Collection[tuple[str, str]], everywhere: bool
) -> Iterator[Owner]:
    """Whole namespaces, since an owner that has no pod shows only by its template."""
    namespaces = sorted({namespace for namespace, _ in parents})
    # First, so that whatever the lists hold counts instead.
    yield from (Owner(*each, exists=False) for each in parents if each[1].startswith(kind))
    for scope in [ALL_NAMESPACES] if everywhere and len(namespaces) > _MOST_READS else namespaces:
        yield from cluster.look(_owners(kind, scope, {}))


def _nodes(cluster: Cluster, names: Collection[str]) -> Iterator[Node]:
    yield from map(Node, names)  # missing, unless a list has it
    queries = [{"fieldSelector": f"metadata.name={name}"} for name in filter(_is_a_name, names)]
    for query in queries if len(queries) <= _MOST_READS else [{}]:
        yield from cluster.look(
            Resource("nodes", partial(path, CORE, "", "nodes"), decode.node, query)
        )
