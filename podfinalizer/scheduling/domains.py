"""Says whether the nodes of a topology could ever hold a Workload."""

from collections import Counter
from collections.abc import Iterator

from podfinalizer.objects.nodes import Node
from podfinalizer.objects.queues import ClusterQueue, Flavor
from podfinalizer.objects.templates import Template
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.fit import usable_quotas
from podfinalizer.scheduling.needs import Demand
from podfinalizer.text import counted


def why_no_nodes(demand: Demand, backlog: Backlog, queue: ClusterQueue) -> str:
    """Say why no Workload's end will make room on the nodes. This is empty if one may."""
    usable = _usable_flavors(demand, queue)
    # Kueue places a Workload in one flavor at a time, and its message is about that one.
    has_one_topology = len(usable & _with_topology(backlog, queue)) <= 1
    if has_one_topology and demand.was_refused_for("no-ready-node"):
        return "No nodes have room for its topology, since its flavor has no node that is ready."
    if has_one_topology and demand.was_refused_for("excluded"):
        return (
            "Every node of its topology rules its pods out, by a taint, a selector or an affinity."
        )
    if too_small := next(_domains_too_small(demand, backlog, queue), ""):
        return too_small
    has_no_room = demand.was_refused_for("nodes") and backlog.sees_workloads
    if has_no_room and not topology_flavors_in_use(demand, backlog, queue):
        return (
            "No nodes have room for its topology, and no Workload uses those nodes, so none will"
            " make room."
        )
    return ""


def topology_flavors_in_use(demand: Demand, backlog: Backlog, queue: ClusterQueue) -> set[str]:
    """Return the flavors that it could get, that may have a topology, and whose nodes are used."""
    flavors = backlog.queues.flavors
    in_use = [flavors[name] for name in backlog.flavors_in_use if name in flavors]

    def is_in_use(name: str) -> bool:
        if name in backlog.flavors_in_use:
            return True
        return name in flavors and any(
            _may_share_nodes(flavors[name], other, backlog) for other in in_use
        )

    return set(filter(is_in_use, _usable_flavors(demand, queue) & _with_topology(backlog, queue)))


def describe_pinning(workload: Workload) -> str:
    """Return a sentence, after a space, on the nodes that the Workload names. It may be empty."""
    nodes = {node for template in workload.progress.templates for node in template.pinned_to}
    if not nodes:
        return ""
    return f" Its template names the node {', '.join(sorted(nodes))}, by kubernetes.io/hostname."


def _usable_flavors(demand: Demand, queue: ClusterQueue) -> set[str]:
    return {quota.flavor for quota, _ in usable_quotas(demand.needs, queue)}


def _with_topology(backlog: Backlog, queue: ClusterQueue) -> set[str]:
    """Return the queue's flavors that have a topology, or were not read."""
    flavors = backlog.queues.flavors
    return {name for name in queue.flavors if name not in flavors or flavors[name].has_topology}


def _knows_the_nodes(backlog: Backlog) -> bool:
    # A dump that was trimmed by hand can have Nodes without their details.
    snapshot = backlog.snapshot
    return snapshot.has_every("nodes") and any(node.allocatable for node in snapshot.nodes)


def _has(node: Node, flavor: Flavor) -> bool:
    return flavor.labels.items() <= node.labels.items()


def _may_share_nodes(one: Flavor, other: Flavor, backlog: Backlog) -> bool:
    if _knows_the_nodes(backlog):
        return any(_has(node, one) and _has(node, other) for node in backlog.snapshot.nodes)
    return all(other.labels.get(key, value) == value for key, value in one.labels.items())


def _domains_too_small(demand: Demand, backlog: Backlog, queue: ClusterQueue) -> Iterator[str]:
    """Yield a sentence for each role that would not fit in any domain if the nodes were empty."""
    flavors = backlog.queues.flavors
    if queue.has_checks or not _knows_the_nodes(backlog):
        return
    needs = {need.role: need for need in demand.needs}
    for template in demand.shape.templates:
        need = needs.get(template.role)
        if need is None or not template.requests:
            continue
        asked = template.requests
        names = {key.flavor for key, _ in usable_quotas([need], queue) if key.resource in asked}
        if not names or not all(name in flavors and flavors[name].has_topology for name in names):
            continue
        most = max(_largest_domain(template, flavors[name], backlog) for name in names)
        if most < template.least:
            where = f"one {template.required_level}" if template.required_level else "its flavor"
            yield (
                f"No nodes have room for its topology, even if they were empty: it needs"
                f" {counted(template.least, 'pod')} in {where}, which can hold at most {most}."
            )


def _largest_domain(template: Template, flavor: Flavor, backlog: Backlog) -> int:
    """Return at least as many pods of the role as one domain could hold."""
    keys = {requirement.key for requirement in template.requirements}
    room = Counter[str]()
    for node in backlog.snapshot.nodes:
        if not _has(node, flavor):
            continue
        if not node.allocatable:  # it has only just joined
            return template.least
        is_ruled_out = template.unselected(node.labels, keys) or template.untolerated(
            node.taints, flavor.tolerations
        )
        if not is_ruled_out:
            room[node.labels.get(template.required_level, "")] += _pods_that_fit(template, node)
    return max(room.values(), default=0)


def _pods_that_fit(template: Template, node: Node) -> int:
    # A resource that no node has may be one that Kueue leaves out.
    counts = (
        int(node.allocatable[name] / amount)
        for name, amount in template.requests.items()
        if amount and name in node.allocatable
    )
    return min(counts, default=template.least)
