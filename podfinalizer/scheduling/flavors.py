"""Says which flavors accept a role: by their taints, their node labels and their topology."""

from collections.abc import Mapping, Sequence

from podfinalizer.objects.queues import ClusterQueue, Flavor
from podfinalizer.objects.templates import Template
from podfinalizer.objects.versions import KueueVersion
from podfinalizer.objects.workloads import Refusal

_KUEUE_SAYS = {  # by the kind of a Refusal
    "taint": "has a taint that the pods do not tolerate",
    "affinity": "has node labels that the pods do not select",
    "topology": "does not match the pods' request for a topology",
    "level": "lacks the requested level of topology",
}


def refused_flavors(
    template: Template,
    queue: ClusterQueue | None,
    flavors: Mapping[str, Flavor],
    refusals: Sequence[Refusal],
    kueue: KueueVersion,
) -> dict[str, str]:
    """Return each flavor that does not accept the role, with the reason.

    This goes by the flavor and the template if both were read, and otherwise by Kueue's message.
    """
    comparable = {}
    if queue and template.resources is not None:
        comparable = {name: flavors[name] for name in queue.flavors if name in flavors}
    refusals = [refusal for refusal in refusals if refusal.role == template.role]

    refused = {}
    for refusal in refusals:
        flavor = comparable.get(refusal.flavor)
        if refusal.kind in _KUEUE_SAYS and (flavor is None or _may_hold(refusal, template, flavor)):
            refused[refusal.flavor] = f"{_KUEUE_SAYS[refusal.kind]}, by Kueue's last message"

    all_have_a_topology = all(flavor.has_topology for flavor in comparable.values())
    for_nodes = _flavors_for_nodes(template, queue) if queue else set()
    for name, flavor in comparable.items():
        is_for_nodes = name in for_nodes
        if reason := _why_refused(template, flavor, is_for_nodes, all_have_a_topology):
            refused[name] = reason

    if queue is None or kueue.matches_each_flavor_alone:
        return refused
    lacking = _lacking_a_label(template, queue, comparable)
    # With no version, a refusal that only an older Kueue would make shows that Kueue is older.
    acts_as_older = any(found.kind == "affinity" and found.flavor in lacking for found in refusals)
    if kueue.matches_each_flavor_alone is False or acts_as_older:
        refused |= lacking
    return refused


def _may_hold(refusal: Refusal, template: Template, flavor: Flavor) -> bool:
    """Return True for a refusal that the flavor bears out, though `_why_refused` may not."""
    if refusal.kind == "level":  # a Topology's levels cannot be changed
        return flavor.has_topology
    return refusal.kind == "topology" and template.wants_topology and not flavor.has_topology


def _flavors_for_nodes(template: Template, queue: ClusterQueue) -> set[str]:
    """Return the flavors of what the pods ask for. Others can hold only quota, such as credits."""
    asked = set(template.requests)
    groups = (group for group in queue.groups if not asked.isdisjoint(group.resources))
    return {flavor for group in groups for flavor in group.flavors}


def _why_refused(
    template: Template, flavor: Flavor, is_for_nodes: bool, all_have_a_topology: bool
) -> str:
    if template.wants_topology and is_for_nodes and not flavor.has_topology:
        return "has no topologyName, and the pods ask for a topology"
    if flavor.has_topology and not all_have_a_topology and not template.wants_topology:
        return "takes only pods that ask for a topology"
    missing = [level for level in template.levels if flavor.levels and level not in flavor.levels]
    if missing:
        return f"lacks the requested level of topology, {missing[0]}"
    if taint := template.untolerated(flavor.taints, flavor.tolerations):
        return f"has the taint {taint}, which the pods do not tolerate"
    if key := template.unselected(flavor.labels, flavor.labels):
        return f"has the node label {key}={flavor.labels[key]}, which the pods rule out"
    return ""


def _lacking_a_label(
    template: Template, queue: ClusterQueue, flavors: Mapping[str, Flavor]
) -> dict[str, str]:
    """Return the flavors that an older Kueue refuses for a label of their resource group."""
    lacking = {}
    for group in queue.groups:
        members = [flavors[name] for name in group.flavors if name in flavors]
        keys = {key for flavor in members for key in flavor.labels}
        for flavor in members:
            key = template.unselected(flavor.labels, keys)
            if key and key not in flavor.labels:
                reason = f"lacks the node label {key}, which this Kueue needs it to have"
                lacking[flavor.name] = reason
    return lacking
