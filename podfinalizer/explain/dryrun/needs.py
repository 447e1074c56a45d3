"""What a Workload needs by role, and which flavors accept each role."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

from podfinalizer.explain.dryrun.fit import Need
from podfinalizer.objects import quota
from podfinalizer.objects.queues import ClusterQueue, Flavor
from podfinalizer.objects.templates import Template
from podfinalizer.objects.versions import KueueVersion
from podfinalizer.objects.workloads import Refusal, Workload

_KUEUE_SAYS = {
    "taint": "has a taint that the pods do not tolerate",
    "affinity": "has node labels that the pods do not select",
    "topology": "does not match the pods' request for a topology",
    "level": "lacks the requested level of topology",
}


class Demand(Struct, frozen=True):
    needs: Sequence[Need]
    refusals: Sequence[Refusal]  # from the last message on it, or on one like it
    counted: bool  # by Kueue, which can be set to count otherwise than the template does
    known: bool  # if not, there is neither a count nor a template

    @property
    def total(self) -> quota.Quota:
        return quota.total(amount for need in self.needs for amount in need.amounts.items())

    def says(self, *kinds: str) -> bool:
        return any(each.kind in kinds for each in self.refusals)


def demand(
    workload: Workload,
    twin: Workload,
    queue: ClusterQueue | None,
    flavors: Mapping[str, Flavor],
    uncounted: Collection[str],
    kueue: KueueVersion,
) -> Demand:
    """Kueue looks at the `twin` for all that equal it. It is seen to ignore the `uncounted`."""
    counted = defaultdict[str, dict[str, Decimal]](dict)
    for each in workload.progress.requests or twin.progress.requests:
        counted[each.role][each.resource] = quota.parse(each.quantity)
    refusals = twin.progress.refusals
    if twin.namespace != workload.namespace and any(not each.role for each in refusals):
        refusals = workload.progress.refusals  # those are about a namespace, and not a template
    templates = workload.progress.templates or [
        Template(r, n or 1, n or 1) for r, n in workload.roles
    ]
    needs: dict[str, Need] = {}
    for role in (each for each in templates if each.count):
        amounts = _amounts(role, counted.get(role.role, {}) if counted else None)
        amounts |= {"pods": Decimal(role.least)} if queue and queue.covers("pods") else {}
        ignored = (name for name in uncounted if not (queue and queue.covers(name)))
        amounts = {name: amounts[name] for name in sorted(amounts.keys() - ignored)}
        amounts = dict(_amounts_said(role, refusals)) | amounts
        need = Need(role.role, amounts, dict(_refused(role, queue, flavors, refusals, kueue)))
        key = f"group {role.set_group}" if role.set_group else role.role
        needs[key] = _joined(needs[key], need) if key in needs else need
    known = bool(counted) or all(each.requests is not None for each in templates)
    return Demand(list(needs.values()), refusals, bool(counted), known)


def _amounts(role: Template, counted: Mapping[str, Decimal] | None) -> dict[str, Decimal]:
    if counted is None:
        return {name: quota.bounded(each * role.least) for name, each in role.requests or ()}
    return {name: quota.bounded(all_ * role.least / role.count) for name, all_ in counted.items()}


def _amounts_said(role: Template, refusals: Sequence[Refusal]) -> Iterator[tuple[str, Decimal]]:
    """For a resource that the template lacks, as when a LimitRange adds it."""
    for each in (each for each in refusals if each.role == role.role):
        if each.kind == "resource":
            yield each.resource, Decimal(1)
        elif each.kind == "size" and each.amount:
            yield each.resource, quota.bounded(quota.parse(each.amount) * role.least / role.count)


def _joined(one: Need, other: Need) -> Need:
    names = {**one.amounts, **other.amounts}
    sums = {name: one.amounts.get(name, Decimal()) + other.amounts.get(name, 0) for name in names}
    return Need(one.role, sums, {**other.refused, **one.refused})


def _refused(
    role: Template,
    queue: ClusterQueue | None,
    flavors: Mapping[str, Flavor],
    refusals: Sequence[Refusal],
    kueue: KueueVersion,
) -> Iterator[tuple[str, str]]:
    """By the objects where they are at hand, and else by Kueue's message."""
    names = [name for group in queue.groups for name in group.flavors] if queue else []
    at_hand = {n: flavors[n] for n in names if n in flavors and role.requests is not None}
    for each in (each for each in refusals if each.role == role.role and each.kind in _KUEUE_SAYS):
        flavor = at_hand.get(each.flavor)
        # The levels are in the Topology, which is not read.
        if flavor is None or (each.kind == "level" and flavor.has_topology):
            yield each.flavor, f"{_KUEUE_SAYS[each.kind]}, by Kueue's last message"
    is_mixed = not all(each.has_topology for each in at_hand.values())
    for name, flavor in at_hand.items():
        if role.wants_topology and not flavor.has_topology:
            yield name, "has no topologyName, and the pods ask for a topology"
        elif flavor.has_topology and is_mixed and not role.wants_topology:
            yield name, "takes only pods that ask for a topology"
        elif taint := role.untolerated(flavor.taints, flavor.tolerations):
            yield name, f"has the taint {taint}, which the pods do not tolerate"
        elif key := role.unselected(flavor.labels, flavor.labels):
            yield name, f"has the node label {key}={flavor.labels[key]}, which the pods rule out"
    if queue is None or kueue.matches_each_flavor_alone:
        return
    refused_by_kueue = {r.flavor for r in refusals if (r.role, r.kind) == (role.role, "affinity")}
    lacking = dict(_lacking_a_label(role, queue, at_hand))
    # With no version, a refusal that only an older Kueue would make shows that it is one.
    if kueue.matches_each_flavor_alone is False or not refused_by_kueue.isdisjoint(lacking):
        yield from lacking.items()


def _lacking_a_label(
    role: Template, queue: ClusterQueue, flavors: Mapping[str, Flavor]
) -> Iterator[tuple[str, str]]:
    """An older Kueue holds each flavor to the labels of all the flavors in its resource group."""
    for group in queue.groups:
        members = [flavors[name] for name in group.flavors if name in flavors]
        keys = {key for flavor in members for key in flavor.labels}
        for flavor in members:
            key = role.unselected(flavor.labels, keys)
            if key and key not in flavor.labels:
                yield flavor.name, f"lacks the node label {key}, which this Kueue needs it to have"
