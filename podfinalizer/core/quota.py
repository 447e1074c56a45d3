"""Adds up and spells Kubernetes quantities."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from podfinalizer.core.model import Usage, Workload

Quota = dict[str, Decimal]

_SMALLEST, _LARGEST = Decimal("1e-9"), Decimal(2**63)  # Kubernetes' own range
_BINARY = {f"{letter}i": Decimal(1024**power) for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {unit: Decimal(1000) ** n for n, unit in enumerate([*"num", "", *"kMGTPE"], -3)}
# The client has a parser too, but importing it would double the time that `explain -f` takes.
_QUANTITY = re.compile(r"(\+?[0-9.]+(?:[eE][-+]?[0-9]{1,3})?)([A-Za-z]{0,2})")


def booked(workload: Workload) -> Quota:
    """What Kueue counts against the ClusterQueue: the admission, less what pods have given back."""
    if workload.finished:  # it keeps status.admission, but Kueue has taken its quota back
        return {}
    return total((each.resource, still_booked(each)) for each in workload.usage)


def still_booked(usage: Usage) -> Decimal:
    return parse(usage.quantity) * usage.still_booked / usage.admitted


def bounded(amount: Decimal) -> Decimal:
    """Within Kubernetes' range and precision."""
    return min(amount, _LARGEST).quantize(_SMALLEST)


def total(amounts: Iterable[tuple[str, Decimal]]) -> Quota:
    """Sums by resource, and leaves out zero."""
    sums: Quota = {}
    for resource, amount in amounts:
        if _SMALLEST <= amount <= _LARGEST:
            sums[resource] = sums.get(resource, Decimal()) + amount.quantize(_SMALLEST)
    # Extended resources first: the GPUs are what people are waiting for.
    return dict(sorted(sums.items(), key=lambda item: ("/" not in item[0], item[0])))


def quantity(resource: str, amount: Decimal | int) -> str:
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for unit, size in reversed(_BINARY.items()):
            if amount and amount % size == 0:
                return f"{amount // size}{unit}"
    return f"{Decimal(amount).normalize():f}"


def spelled(quota: Mapping[str, Decimal]) -> str:
    return ", ".join(f"{quantity(name, amount)} {name}" for name, amount in quota.items())


def parse(text: str) -> Decimal:
    """Whatever is no quantity counts as nothing."""
    found = _QUANTITY.fullmatch(text)
    try:
        return Decimal(found[1]) * (_BINARY | _DECIMAL)[found[2]] if found else Decimal()
    except (KeyError, ArithmeticError):
        return Decimal()
