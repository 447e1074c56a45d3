"""Parses, adds up and formats Kubernetes quantities."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from podfinalizer.objects.workloads import ResourceUsage, Workload

Quota = dict[str, Decimal]  # an amount for each resource

# Kubernetes' own range.
_SMALLEST = Decimal("1e-9")
LARGEST = Decimal(2**63)
_BINARY = {f"{letter}i": Decimal(1024**power) for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Decimal(1000) ** power
    for power, suffix in enumerate(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3)
}
_SUFFIXES = _BINARY | _DECIMAL
# The client has a parser too, but importing it would double the time that `explain -f` takes.
_QUANTITY = re.compile(r"(?P<number>\+?[0-9.]+(?:[eE][-+]?[0-9]{1,3})?)(?P<suffix>[A-Za-z]{0,2})")


def read(text: str) -> Decimal | None:
    """Return the amount of a quantity, or None if the text is no quantity."""
    match = _QUANTITY.fullmatch(text)
    if match is None:
        return None
    try:
        return Decimal(match["number"]) * _SUFFIXES[match["suffix"]]
    except (KeyError, ArithmeticError):
        return None


def parse(text: str) -> Decimal:
    """Return the amount for a sum that is only shown. Text that is no quantity adds nothing."""
    return read(text) or Decimal()


def bounded(amount: Decimal) -> Decimal:
    """Return the amount within Kubernetes' range and precision."""
    return min(amount, LARGEST).quantize(_SMALLEST)


def total(amounts: Iterable[tuple[str, Decimal]]) -> Quota:
    """Add the amounts up by resource, and leave out the resources that are at 0."""
    sums: Quota = {}
    for resource, amount in amounts:
        if _SMALLEST <= amount <= LARGEST:
            sums[resource] = sums.get(resource, Decimal()) + amount.quantize(_SMALLEST)
    # Extended resources come first, since the GPUs are what people are waiting for.
    in_order = sorted(sums, key=lambda resource: (not is_extended(resource), resource))
    return {resource: sums[resource] for resource in in_order}


def is_extended(resource: str) -> bool:
    return "/" in resource


def reserved(workload: Workload) -> Quota:
    """Return what Kueue counts against the ClusterQueue: the admission, less what is reclaimed."""
    if workload.finished:  # it keeps status.admission, but Kueue has taken its quota back
        return {}
    return total((usage.resource, still_reserved(usage)) for usage in workload.usage)


def still_reserved(usage: ResourceUsage) -> Decimal:
    return parse(usage.quantity) * usage.still_reserved / usage.admitted


def format_quantity(resource: str, amount: Decimal | int) -> str:
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, size in reversed(_BINARY.items()):
            if amount and amount % size == 0:
                return f"{amount // size}{suffix}"
    return f"{Decimal(amount).normalize():f}"


def format_quota(quota: Mapping[str, Decimal]) -> str:
    """Return text such as "8 nvidia.com/gpu, 16Gi memory"."""
    return ", ".join(f"{format_quantity(name, amount)} {name}" for name, amount in quota.items())
