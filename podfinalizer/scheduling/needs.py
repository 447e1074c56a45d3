"""Works out what a Workload needs, by role."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.objects import quota
from podfinalizer.objects.configuration import Configuration
from podfinalizer.objects.queues import ClusterQueue, Flavor, FlavorResource
from podfinalizer.objects.resources import LimitRange, Violation
from podfinalizer.objects.templates import Template
from podfinalizer.objects.versions import KueueVersion
from podfinalizer.objects.workloads import Refusal, Request, Word, Workload
from podfinalizer.scheduling.fit import Need
from podfinalizer.scheduling.flavors import refused_flavors


class Shape(NamedTuple):
    """All that a Demand depends on of its Workload. Equivalent Workloads have the same."""

    templates: tuple[Template, ...]
    requests: tuple[Request, ...]  # as Kueue has counted them
    word: Word
    refusals: tuple[Refusal, ...]
    limit_ranges: tuple[LimitRange, ...]
    replaces: Workload | None  # for a slice of an elastic job: the slice that runs


class Counting(Struct, frozen=True):
    """What is known of how this Kueue counts requests."""

    version: KueueVersion
    configuration: Configuration | None
    seen_ignored: Set[str]  # the resources that it has left out of some Workload's count
    seen_refused: Set[str]  # those for which it has refused a Workload, as not in the queue


class Demand(Struct, frozen=True, eq=False):
    """Equivalent Workloads share one Demand, so it is compared by identity."""

    needs: Sequence[Need]
    shape: Shape
    counted: bool  # the amounts are Kueue's own, which can differ from the template's
    known: bool  # if not, there is neither a count of Kueue's nor a template
    doubt: str  # why the needs may be more than these
    kept: Mapping[FlavorResource, Decimal]  # what the slice that it replaces has already
    violation: Violation | None  # of a LimitRange

    @property
    def refusals(self) -> Sequence[Refusal]:
        return self.shape.refusals

    @property
    def total(self) -> quota.Quota:
        return quota.total(amount for need in self.needs for amount in need.amounts.items())

    def was_refused_for(self, kind: str) -> bool:
        return any(refusal.kind == kind for refusal in self.refusals)


def demand_of(
    shape: Shape, queue: ClusterQueue | None, flavors: Mapping[str, Flavor], counting: Counting
) -> Demand:
    counted = defaultdict[str, dict[str, Decimal]](dict)  # by role and by resource
    doubts = [] if shape.requests else [template.unread for template in shape.templates]
    for role, resource, quantity in shape.requests:
        amount = quota.read(quantity)
        counted[role][resource] = amount or Decimal()
        if amount is None:
            doubts.append(f"its request for {resource}, {quantity!r}, is no quantity")
    kept = reserved_by_flavor(shape.replaces) if shape.replaces else {}

    needs: dict[str, Need] = {}
    violations: list[Violation] = []
    for template in shape.templates:
        if not template.count:
            continue
        if template.resources:
            defaulted = template.resources.with_defaults(shape.limit_ranges)
            violations += defaulted.violations(shape.limit_ranges)
            template = replace(template, resources=defaulted)
        if counted:
            amounts = _counted_by_kueue(template, counted.get(template.role, {}))
        else:
            amounts, its_doubts = _counted_by_us(template, counting)
            doubts += its_doubts
        if queue and queue.covers("pods"):
            amounts["pods"] = Decimal(template.least)
        if queue:
            doubts += _drop_undeclared(amounts, queue, bool(counted), counting)
        amounts = _with_the_messages_amounts(amounts, template, shape)
        refused = refused_flavors(template, queue, flavors, shape.refusals, counting.version)
        if shape.replaces and queue:
            amounts = _added_by_the_slice(amounts, template, shape.replaces)
            refused |= _other_than_its_jobs(kept, queue)
        need = Need(template.role, dict(sorted(amounts.items())), refused)
        key = f"group {template.set_group}" if template.set_group else template.role
        needs[key] = _joined(needs[key], need) if key in needs else need
    has_templates = all(template.resources is not None for template in shape.templates)
    return Demand(
        list(needs.values()),
        shape,
        counted=bool(counted),
        known=bool(counted) or has_templates,
        doubt=next(filter(None, doubts), ""),
        kept=kept,
        violation=next(iter(violations), None),
    )


def _counted_by_kueue(template: Template, of_the_role: Mapping[str, Decimal]) -> dict[str, Decimal]:
    return {name: _for_the_least(template, amount) for name, amount in of_the_role.items()}


def _counted_by_us(template: Template, counting: Counting) -> tuple[dict[str, Decimal], list[str]]:
    """Return the least that Kueue would count for the role, and why it may count more."""
    of_one_pod = template.requests
    left_to_chance: dict[str, Decimal] = {}
    if configuration := counting.configuration:
        if not counting.version.adds_outputs_to_requests:
            left_to_chance = configuration.requested_and_generated(of_one_pod)
        of_one_pod = configuration.counted(of_one_pod) | left_to_chance
    amounts = {name: quota.bounded(amount * template.least) for name, amount in of_one_pod.items()}
    doubts = [
        f"it asks for {name}, which a transformation also puts out, and Kueue may count either the"
        " request or the sum"
        for name in left_to_chance
    ]
    return amounts, doubts


def _for_the_least(template: Template, for_all_pods: Decimal) -> Decimal:
    """Scale an amount down to the fewest pods that the role accepts under partial admission."""
    return quota.bounded(for_all_pods * template.least / template.count)


def _drop_undeclared(
    amounts: dict[str, Decimal], queue: ClusterQueue, is_counted: bool, counting: Counting
) -> list[str]:
    """Remove each resource that the queue lacks, unless Kueue is known to refuse it.

    Return a doubt for each of which nothing is known.
    """
    doubts = []
    for name in [name for name, amount in amounts.items() if amount and not queue.covers(name)]:
        refuses = _refuses_undeclared(name, is_counted, counting)
        if not refuses:
            del amounts[name]
        if refuses is None:
            doubts.append(
                f"it asks for {name}, for which the queue has no quota, and only Kueue's"
                " configuration says whether that counts"
            )
    return doubts


def _refuses_undeclared(resource: str, is_counted: bool, counting: Counting) -> bool | None:
    if resource in counting.seen_ignored:
        return False
    if counting.configuration:
        return not counting.configuration.ignores_undeclared
    if resource in counting.seen_refused:
        return True
    # What Kueue has counted is not excluded by a prefix, so only IgnoreUndeclared could excuse it.
    ignores_none = counting.seen_refused or counting.version.can_ignore_undeclared is False
    return True if is_counted and ignores_none else None


def _with_the_messages_amounts(
    amounts: Mapping[str, Decimal], template: Template, shape: Shape
) -> dict[str, Decimal]:
    """Add what only Kueue's message names, such as a resource that a LimitRange adds."""
    named = {}
    for refusal in shape.refusals:
        amount = quota.read(refusal.amount)
        if refusal.role == template.role and refusal.kind == "size" and amount:
            named[refusal.resource] = _for_the_least(template, amount)
    return named | dict(amounts)


def reserved_by_flavor(workload: Workload) -> dict[FlavorResource, Decimal]:
    reserved = defaultdict[FlavorResource, Decimal](Decimal)
    for usage in workload.usage:
        amount = quota.bounded(quota.still_reserved(usage))
        reserved[FlavorResource(usage.flavor, usage.resource)] += amount
    return dict(reserved)


def _added_by_the_slice(
    amounts: Mapping[str, Decimal], template: Template, running: Workload
) -> dict[str, Decimal]:
    added_pods = max(0, template.least - (dict(running.roles).get(template.role) or 0))
    return {
        name: quota.bounded(amount * added_pods / template.least)
        for name, amount in amounts.items()
    }


def _other_than_its_jobs(
    kept: Mapping[FlavorResource, Decimal], queue: ClusterQueue
) -> dict[str, str]:
    in_use = {key.flavor for key in kept}
    refused: list[str] = []
    for group in queue.groups:
        if not in_use.isdisjoint(group.flavors):
            refused += (flavor for flavor in group.flavors if flavor not in in_use)
    return dict.fromkeys(refused, "is not the one that the job runs in")


def _joined(one: Need, other: Need) -> Need:
    """Return one Need for two roles that must get the same flavor."""
    amounts = dict(one.amounts)
    for name, amount in other.amounts.items():
        amounts[name] = amounts.get(name, 0) + amount
    return Need(one.role, amounts, {**other.refused, **one.refused})
