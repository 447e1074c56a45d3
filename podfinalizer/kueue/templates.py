"""Decodes a Workload's pod templates, which only `explain` reads."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.kueue import wire
from podfinalizer.objects import quota
from podfinalizer.objects.templates import Requirement, Template, Toleration
from podfinalizer.text import clipped

_Amounts = dict[str, Decimal]
_ASKS_FOR_TOPOLOGY = {"required", "preferred", "unconstrained", "podSetSliceRequiredTopology"}
_ASKS_FOR_TOPOLOGY |= {"podSetSliceSize", "podsetSliceRequiredTopologyConstraints"}


class Selector(Struct, rename="camel"):
    """A label selector, or one term of a node affinity."""

    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Requirement, ...] | None = None

    def requirements(self) -> tuple[Requirement, ...]:
        labels = sorted((self.match_labels or {}).items())
        exact = [Requirement(key, "In", (value,)) for key, value in labels]
        return (*exact, *(self.match_expressions or ()))


class _Resources(Struct):
    requests: dict[str, Any] | None = None
    limits: dict[str, Any] | None = None


class _Container(Struct, rename="camel"):
    resources: _Resources | None = None
    restart_policy: str | None = None


class _Terms(Struct, rename="camel"):
    node_selector_terms: tuple[Selector, ...] | None = None


class _NodeAffinity(Struct):
    required: _Terms | None = field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class _Affinity(Struct, rename="camel"):
    node_affinity: _NodeAffinity | None = None


class _PodSpec(Struct, rename="camel"):
    containers: tuple[_Container, ...] | None = None
    init_containers: tuple[_Container, ...] | None = None
    resources: _Resources | None = None
    overhead: dict[str, Any] | None = None
    tolerations: tuple[Toleration, ...] | None = None
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None


class _Template(Struct):
    spec: _PodSpec | None = None


def templates(spec: wire.WorkloadSpec, reclaimed: Mapping[str, int]) -> Iterator[Template]:
    """Yield a Template for each role. Raises ValueError."""
    for pod_set in spec.pod_sets or ():
        pod = _pod_spec(pod_set.template)
        topology = _topology(pod_set.topology_request)
        size = wire.count(pod_set.count)
        count = max(0, (1 if size is None else size) - reclaimed.get(pod_set.name, 0))
        yield Template(
            clipped(pod_set.name),
            count,
            least=min(count, wire.count(pod_set.min_count) or count),
            requests=tuple(sorted(_requests(pod).items())) if pod else None,
            tolerations=(pod.tolerations or ()) if pod else (),
            selector=Selector(pod.node_selector if pod else None).requirements(),
            affinity=tuple(term.requirements() for term in _required_terms(pod)),
            wants_topology=not _ASKS_FOR_TOPOLOGY.isdisjoint(topology),
            set_group=str(topology.get("podSetGroupName", "")),
        )


def _required_terms(pod: _PodSpec | None) -> tuple[Selector, ...]:
    affinity = pod.affinity.node_affinity if pod and pod.affinity else None
    if affinity is None or affinity.required is None:
        return ()
    return affinity.required.node_selector_terms or ()


def _pod_spec(template: Raw) -> _PodSpec | None:
    return parsing.decode(template, _Template).spec if _is_given(template) else None


def _topology(request: Raw) -> dict[str, Any]:
    return parsing.decode(request, dict[str, Any]) if _is_given(request) else {}


def _is_given(value: Raw) -> bool:
    return len(value) > len("null")


def _requests(pod: _PodSpec) -> _Amounts:
    """Add up what one pod asks for, as Kubernetes does."""
    # Init containers run one at a time, beside the sidecars that were started before them.
    sidecars: _Amounts = {}
    peaks = []
    for container in pod.init_containers or ():
        peak = _sum(sidecars, _asked(container.resources))
        peaks.append(peak)
        if container.restart_policy == "Always":
            sidecars = peak
    most = _sum(sidecars, *(_asked(container.resources) for container in pod.containers or ()))
    for peak in peaks:
        for name, amount in peak.items():
            most[name] = max(amount, most.get(name, amount))
    of_the_pod = _parsed((pod.resources or _Resources()).requests)
    return _sum(most | of_the_pod, _parsed(pod.overhead))


def _asked(resources: _Resources | None) -> _Amounts:
    if resources is None:
        return {}
    # A limit stands for a request that is left out.
    return _parsed(resources.limits) | _parsed(resources.requests)


def _parsed(quantities: dict[str, Any] | None) -> _Amounts:
    pairs = (quantities or {}).items()
    return {clipped(name): quota.bounded(quota.parse(str(text))) for name, text in pairs}


def _sum(*parts: _Amounts) -> _Amounts:
    sums: _Amounts = {}
    for part in parts:
        for name, amount in part.items():
            sums[name] = sums.get(name, Decimal()) + amount
    return sums
