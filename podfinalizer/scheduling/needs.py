"""Works out what a Workload needs, by role."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

from podfinalizer.objects import quota
from podfinalizer.objects.queues import ClusterQueue, Flavor
from podfinalizer.objects.templates import Template
from podfinalizer.objects.versions import KueueVersion
from podfinalizer.objects.workloads import Refusal, Workload
from podfinalizer.scheduling.fit import Need
from podfinalizer.scheduling.flavors import refused_flavors


class Demand(Struct, frozen=True):
    needs: Sequence[Need]
    refusals: Sequence[Refusal]  # from Kueue's last message on it, or on an equivalent Workload
    counted: bool  # the amounts are Kueue's own, which can differ from the template's
    known: bool  # if not, there is neither a count of Kueue's nor a template

    @property
    def total(self) -> quota.Quota:
        return quota.total(amount for need in self.needs for amount in need.amounts.items())

    def was_refused_for(self, kind: str) -> bool:
        return any(refusal.kind == kind for refusal in self.refusals)


def demand_of(
    workload: Workload,
    equivalent: Workload,
    queue: ClusterQueue | None,
    flavors: Mapping[str, Flavor],
    uncounted: Collection[str],
    kueue: KueueVersion,
) -> Demand:
    """Return what the Workload needs.

    Kueue evaluates `equivalent` for all Workloads of its shape. `uncounted` are the resources
    that Kueue has been seen to ignore.
    """
    counted = defaultdict[str, dict[str, Decimal]](dict)  # by role and by resource
    for request in workload.progress.requests or equivalent.progress.requests:
        counted[request.role][request.resource] = quota.parse(request.quantity)
    refusals = equivalent.progress.refusals
    is_about_a_namespace = any(not refusal.role for refusal in refusals)
    if is_about_a_namespace and equivalent.namespace != workload.namespace:
        refusals = workload.progress.refusals
    templates = workload.progress.templates or [
        Template(role, size or 1, size or 1) for role, size in workload.roles
    ]
    ignored = {name for name in uncounted if not (queue and queue.covers(name))}

    needs: dict[str, Need] = {}
    for template in templates:
        if not template.count:
            continue
        if counted:
            amounts = _counted_amounts(template, counted.get(template.role, {}))
        else:
            amounts = _template_amounts(template)
        if queue and queue.covers("pods"):
            amounts["pods"] = Decimal(template.least)
        amounts = {name: amounts[name] for name in sorted(amounts.keys() - ignored)}
        amounts = _amounts_in_the_message(template, refusals) | amounts
        refused = refused_flavors(template, queue, flavors, refusals, kueue)
        need = Need(template.role, amounts, refused)
        key = f"group {template.set_group}" if template.set_group else template.role
        needs[key] = _joined(needs[key], need) if key in needs else need
    has_templates = all(template.requests is not None for template in templates)
    return Demand(list(needs.values()), refusals, bool(counted), bool(counted) or has_templates)


def _template_amounts(template: Template) -> dict[str, Decimal]:
    requests = template.requests or ()
    return {name: quota.bounded(for_one_pod * template.least) for name, for_one_pod in requests}


def _counted_amounts(template: Template, counted: Mapping[str, Decimal]) -> dict[str, Decimal]:
    return {name: _for_the_least(template, amount) for name, amount in counted.items()}


def _for_the_least(template: Template, for_all_pods: Decimal) -> Decimal:
    """Scale an amount down to the fewest pods that the role accepts under partial admission."""
    return quota.bounded(for_all_pods * template.least / template.count)


def _amounts_in_the_message(template: Template, refusals: Sequence[Refusal]) -> dict[str, Decimal]:
    """Return what Kueue's message names. The template lacks a resource that a LimitRange adds."""
    amounts = {}
    for refusal in refusals:
        if refusal.role != template.role:
            continue
        if refusal.kind == "resource":
            amounts[refusal.resource] = Decimal(1)
        elif refusal.kind == "size" and refusal.amount:
            amounts[refusal.resource] = _for_the_least(template, quota.parse(refusal.amount))
    return amounts


def _joined(one: Need, other: Need) -> Need:
    """Return one Need for two roles that must get the same flavor."""
    amounts = dict(one.amounts)
    for name, amount in other.amounts.items():
        amounts[name] = amounts.get(name, 0) + amount
    return Need(one.role, amounts, {**other.refused, **one.refused})
