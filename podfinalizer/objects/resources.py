"""What a pod asks for, added up as Kubernetes does, and what a LimitRange makes of that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

Amounts = tuple[tuple[str, Decimal], ...]  # by resource, in a form that can be hashed
_ABOVE_A_LIMIT = "defaultRequest, which Kueue applies to a container that has a lower limit,"


class Runs(Enum):
    MAIN = auto()
    INIT = auto()  # one at a time, before the main containers
    SIDECAR = auto()  # an init container that keeps running


class Container(NamedTuple):
    runs: Runs
    requests: Amounts
    limits: Amounts


class Bounds(Struct, frozen=True):
    """One entry of a LimitRange."""

    type: str  # "Container" or "Pod"
    least: Amounts = ()
    most: Amounts = ()
    default_requests: Amounts = ()
    default_limits: Amounts = ()


class LimitRange(Struct, frozen=True):
    namespace: str
    name: str
    bounds: tuple[Bounds, ...] = ()


class Violation(NamedTuple):
    limit_range: str
    bound: str  # such as "max for a Container"
    resource: str
    amount: Decimal


class PodResources(NamedTuple):
    containers: tuple[Container, ...] = ()
    of_the_pod: Amounts = ()  # these requests stand for the containers'
    overhead: Amounts = ()

    def requests(self) -> dict[str, Decimal]:
        # A limit stands for a request that is left out.
        asked = (dict(found.limits) | dict(found.requests) for found in self.containers)
        return _sum(self._peak(asked) | dict(self.of_the_pod), dict(self.overhead))

    def limits(self) -> dict[str, Decimal]:
        limits = self._peak(dict(container.limits) for container in self.containers)
        return _sum(limits, {name: amount for name, amount in self.overhead if name in limits})

    def as_stored(self) -> "PodResources":
        """Return them as the API server stores a pod, with a request for each limit."""
        containers = (
            found._replace(requests=tuple((dict(found.limits) | dict(found.requests)).items()))
            for found in self.containers
        )
        return self._replace(containers=tuple(containers))

    def with_defaults(self, ranges: Sequence[LimitRange]) -> "PodResources":
        """Kueue applies these to a template as it is, so a default request overrides a limit."""
        containers = self.containers
        for bounds in (bounds for found in ranges for bounds in found.bounds):
            if bounds.type == "Container":
                containers = tuple(_defaulted(container, bounds) for container in containers)
        return self._replace(containers=containers)

    def violations(self, ranges: Sequence[LimitRange]) -> Iterator[Violation]:
        for found in ranges:
            for bounds in found.bounds:
                for resource, amount in bounds.default_requests:
                    if any(
                        _is_above_its_limit(container, resource) for container in self.containers
                    ):
                        yield Violation(found.name, _ABOVE_A_LIMIT, resource, amount)
                for amounts in self._bounded_by(bounds):
                    for resource, most in bounds.most:
                        if amounts.get(resource, most) > most:
                            yield Violation(found.name, f"max for a {bounds.type}", resource, most)
                    for resource, least in bounds.least:
                        if amounts.get(resource, least) < least:
                            yield Violation(found.name, f"min for a {bounds.type}", resource, least)

    def _bounded_by(self, bounds: Bounds) -> Iterator[Mapping[str, Decimal]]:
        if bounds.type == "Pod":
            yield self.requests()
        elif bounds.type == "Container":
            for container in self.containers:
                yield dict(container.requests)
                yield dict(container.limits)

    def _peak(self, by_container: Iterable[Mapping[str, Decimal]]) -> dict[str, Decimal]:
        sidecars: dict[str, Decimal] = {}
        main: dict[str, Decimal] = {}
        peaks = []
        for container, amounts in zip(self.containers, by_container, strict=True):
            if container.runs is Runs.MAIN:
                main = _sum(main, amounts)
                continue
            # An init container runs beside the sidecars that were started before it.
            peaks.append(_sum(sidecars, amounts))
            if container.runs is Runs.SIDECAR:
                sidecars = peaks[-1]
        most = _sum(sidecars, main)
        for peak in peaks:
            for name, amount in peak.items():
                most[name] = max(amount, most.get(name, amount))
        return most


def _is_above_its_limit(container: Container, resource: str) -> bool:
    request = dict(container.requests).get(resource, Decimal())
    return request > dict(container.limits).get(resource, request)


def _defaulted(container: Container, bounds: Bounds) -> Container:
    limits = dict(bounds.default_limits) | dict(container.limits)
    requests = dict(bounds.default_requests) | dict(container.requests)
    return Container(container.runs, tuple(requests.items()), tuple(limits.items()))


def _sum(*parts: Mapping[str, Decimal]) -> dict[str, Decimal]:
    sums: dict[str, Decimal] = {}
    for part in parts:
        for name, amount in part.items():
            sums[name] = sums.get(name, Decimal()) + amount
    return sums
