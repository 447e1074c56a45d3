"""Adds up and spells Kubernetes quantities."""

from collections.abc import Iterable, Mapping
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

Quota = dict[str, Decimal]

_SMALLEST, _LARGEST = Decimal("1e-9"), Decimal(2**63)  # Kubernetes' own range
_BINARY_UNITS = ("Ei", "Pi", "Ti", "Gi", "Mi", "Ki")


def total(amounts: Iterable[tuple[str, str | Decimal]]) -> Quota:
    """Sums by resource, and leaves out zero and whatever is no quantity."""
    sums: Quota = {}
    for resource, quantity in amounts:
        try:
            amount = parse_quantity(quantity)
            if _SMALLEST <= amount <= _LARGEST:
                sums[resource] = sums.get(resource, Decimal()) + amount
        except (ValueError, ArithmeticError):
            continue
    # Extended resources first: the GPUs are what people are waiting for.
    return dict(sorted(sums.items(), key=lambda item: ("/" not in item[0], item[0])))


def quantity(resource: str, amount: Decimal) -> str:
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for unit in _BINARY_UNITS:
            size = parse_quantity(f"1{unit}")
            if amount % size == 0:
                return f"{amount // size}{unit}"
    return f"{amount.normalize():f}"


def spelled(quota: Mapping[str, Decimal]) -> str:
    return ", ".join(f"{quantity(name, amount)} {name}" for name, amount in quota.items())
