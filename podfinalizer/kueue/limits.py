"""Decodes what limits the pods of a namespace."""

from typing import Any

from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity
from podfinalizer.kueue.decode.fields import namespace_of
from podfinalizer.kueue.templates import amounts_of
from podfinalizer.objects.resources import Bounds, LimitRange, ResourceQuota

_Quantities = dict[str, Any] | None


class _Bounds(Struct, rename="camel"):
    type: str = ""
    min: _Quantities = None
    max: _Quantities = None
    default: _Quantities = None
    default_request: _Quantities = None


class _Spec(Struct, rename="camel"):
    limits: tuple[_Bounds, ...] | None = None
    hard: _Quantities = None
    scopes: Any = None
    scope_selector: Any = None


class _Object(Struct):
    metadata: Identity
    spec: _Spec = field(default_factory=_Spec)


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
    hard = () if raw.spec.scopes or raw.spec.scope_selector else amounts_of(raw.spec.hard)
    return raw.metadata, ResourceQuota(namespace_of(raw.metadata), raw.metadata.name, hard)
