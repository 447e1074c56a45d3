"""Decodes a Workload's pod templates, which only `explain` reads."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from podfinalizer.kube import parsing
from podfinalizer.kueue import wire
from podfinalizer.objects import quota
from podfinalizer.objects.resources import Amounts, Container, PodResources, Runs
from podfinalizer.objects.templates import Requirement, Template, Toleration
from podfinalizer.text import clipped

_NAMES_A_LEVEL = ("required", "preferred", "podSetSliceRequiredTopology")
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
    runtime_class_name: str | None = None
    priority_class_name: str | None = None
    active_deadline_seconds: Any = None
    resource_claims: list[Any] | None = None


class _Template(Struct):
    spec: _PodSpec | None = None


def templates(spec: wire.WorkloadSpec, reclaimed: Mapping[str, int]) -> Iterator[Template]:
    """Yield a Template for each role. Raises ValueError."""
    for pod_set in spec.pod_sets or ():
        size = wire.count(pod_set.count)
        count = max(0, (1 if size is None else size) - reclaimed.get(pod_set.name, 0))
        template = (
            parsing.decode(pod_set.template, _Template)
            if _is_given(pod_set.template)
            else _Template()
        )
        yield replace(
            _of_one_pod(msgspec.json.encode(template.spec), bytes(pod_set.topology_request)),
            role=clipped(pod_set.name),
            count=count,
            least=min(count, wire.count(pod_set.min_count) or count),
        )


@lru_cache(maxsize=256)  # `pod_spec` has only the fields that are read, and most Jobs share those
def _of_one_pod(pod_spec: bytes, topology_request: bytes) -> Template:
    """Return the Template of a nameless role of one pod. Raises ValueError."""
    topology = (
        parsing.decode(topology_request, dict[str, Any]) if _is_given(topology_request) else {}
    )
    pod = parsing.decode(pod_spec, _PodSpec) if _is_given(pod_spec) else _PodSpec()
    other_shape = sorted(topology.items()), pod.resource_claims  # Kueue counts a claim's devices
    return Template(
        role="",
        count=1,
        least=1,
        resources=_resources(pod) if _is_given(pod_spec) else None,
        tolerations=pod.tolerations or (),
        selector=Selector(pod.node_selector).requirements(),
        affinity=tuple(term.requirements() for term in _required_terms(pod)),
        wants_topology=not _ASKS_FOR_TOPOLOGY.isdisjoint(topology),
        levels=tuple(str(topology[key]) for key in _NAMES_A_LEVEL if key in topology),
        required_level=str(topology.get("required", "")),
        runtime_class=clipped(pod.runtime_class_name or ""),
        priority_class=clipped(pod.priority_class_name or ""),
        has_deadline=pod.active_deadline_seconds is not None,
        other_shape=clipped(repr(other_shape)),
        unread=next(_unread(pod), ""),
        set_group=str(topology.get("podSetGroupName", "")),
    )


def _unread(pod: _PodSpec) -> Iterator[str]:
    """Yield words for each request that `_resources` leaves out."""
    containers = [*(pod.containers or ()), *(pod.init_containers or ())]
    lists = [pod.overhead]
    for resources in filter(None, [pod.resources, *(found.resources for found in containers)]):
        lists += [resources.requests, resources.limits]
    for quantities in filter(None, lists):
        for name, text in quantities.items():
            if quota.read(str(text)) is None:
                yield clipped(f"its request for {name}, {text!r}, is no quantity")
    if pod.resource_claims:
        yield "its template does not say how many devices its resource claims are for"


def _required_terms(pod: _PodSpec) -> tuple[Selector, ...]:
    affinity = pod.affinity.node_affinity if pod.affinity else None
    if affinity is None or affinity.required is None:
        return ()
    return affinity.required.node_selector_terms or ()


def _is_given(value: Raw | bytes) -> bool:
    return bytes(memoryview(value)[:5]) not in (b"", b"null")


def _resources(pod: _PodSpec) -> PodResources:
    containers = []
    for container in pod.init_containers or ():
        runs = Runs.SIDECAR if container.restart_policy == "Always" else Runs.INIT
        containers.append(_container(runs, container))
    containers += (_container(Runs.MAIN, container) for container in pod.containers or ())
    of_the_pod = amounts_of((pod.resources or _Resources()).requests)
    return PodResources(tuple(containers), of_the_pod, amounts_of(pod.overhead))


def _container(runs: Runs, container: _Container) -> Container:
    resources = container.resources or _Resources()
    return Container(runs, amounts_of(resources.requests), amounts_of(resources.limits))


def amounts_of(quantities: Mapping[str, Any] | None) -> Amounts:
    """Return the quantities that can be read."""
    amounts = {clipped(name): quota.read(str(text)) for name, text in (quantities or {}).items()}
    readable = ((name, amount) for name, amount in amounts.items() if amount is not None)
    return tuple(sorted((name, quota.bounded(amount)) for name, amount in readable))
