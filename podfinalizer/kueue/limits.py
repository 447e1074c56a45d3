"""Decodes what the API server applies to a new pod: its limits, quotas and RuntimeClass."""

from typing import Any

from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity
from podfinalizer.kueue.decode.fields import namespace_of
from podfinalizer.kueue.templates import Selector, amounts_of
from podfinalizer.objects.limits import ResourceQuota, RuntimeClass
from podfinalizer.objects.resources import Bounds, LimitRange
from podfinalizer.objects.templates import Requirement, Toleration

_Quantities = dict[str, Any] | None


class _Bounds(Struct, rename="camel"):
    type: str = ""
    min: _Quantities = None
    max: _Quantities = None
    default: _Quantities = None
    default_request: _Quantities = None


class _Scope(Struct, rename="camel"):
    scope_name: str
    operator: str
    values: tuple[str, ...] | None = None


class _ScopeSelector(Struct, rename="camel"):
    match_expressions: tuple[_Scope, ...] | None = None


class _Spec(Struct, rename="camel"):
    limits: tuple[_Bounds, ...] | None = None
    hard: _Quantities = None
    scopes: tuple[str, ...] | None = None
    scope_selector: _ScopeSelector | None = None


class _Object(Struct):
    metadata: Identity
    spec: _Spec = field(default_factory=_Spec)


class _Overhead(Struct, rename="camel"):
    pod_fixed: _Quantities = None


class _Scheduling(Struct, rename="camel"):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] | None = None


class _RuntimeClass(Struct):
    metadata: Identity
    overhead: _Overhead | None = None
    scheduling: _Scheduling | None = None


def limit_range(source: Raw | bytes) -> tuple[Identity, LimitRange]:
    raw = parsing.decode(source, _Object)
    bounds = tuple(
        Bounds(
            found.type,
            least=amounts_of(found.min),
            most=amounts_of(found.max),
            default_requests=amounts_of(found.default_request),
            default_limits=amounts_of(found.default),
        )
        for found in raw.spec.limits or ()
    )
    return raw.metadata, LimitRange(namespace_of(raw.metadata), raw.metadata.name, bounds)


def resource_quota(source: Raw | bytes) -> tuple[Identity, ResourceQuota]:
    raw = parsing.decode(source, _Object)
    scopes = [Requirement(name, "Exists") for name in raw.spec.scopes or ()]
    for scope in (raw.spec.scope_selector or _ScopeSelector()).match_expressions or ():
        scopes.append(Requirement(scope.scope_name, scope.operator, scope.values or ()))
    return raw.metadata, ResourceQuota(
        namespace_of(raw.metadata), raw.metadata.name, amounts_of(raw.spec.hard), tuple(scopes)
    )


def runtime_class(source: Raw | bytes) -> tuple[Identity, RuntimeClass]:
    raw = parsing.decode(source, _RuntimeClass)
    scheduling = raw.scheduling or _Scheduling()
    return raw.metadata, RuntimeClass(
        raw.metadata.name,
        overhead=amounts_of((raw.overhead or _Overhead()).pod_fixed),
        selector=Selector(scheduling.node_selector).requirements(),
        tolerations=scheduling.tolerations or (),
    )
