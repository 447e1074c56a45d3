"""Decodes Kueue's configuration from its ConfigMap."""

from decimal import Decimal

import msgspec
import yaml
from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.objects import quota
from podfinalizer.objects.configuration import Configuration, Transformation

_KEY = "controller_manager_config.yaml"  # JobSet's and LeaderWorkerSet's managers use it too
_API_GROUP = "config.kueue.x-k8s.io/"


class _ConfigMap(Struct):
    data: dict[str, str] | None = None


class _Transformation(Struct, rename="camel"):
    input: str
    strategy: str = "Retain"
    multiply_by: str = ""
    outputs: dict[str, str | float] = {}


class _Resources(Struct, rename="camel"):
    exclude_resource_prefixes: tuple[str, ...] | None = None
    transformations: tuple[_Transformation, ...] | None = None
    quota_check_strategy: str = ""


class _Switch(Struct, rename="camel"):
    enable: bool | None = None  # in v1beta1; in v1beta2 the section itself is the switch
    block_admission: bool | None = None


class _Integrations(Struct):
    frameworks: tuple[str, ...] = ("batch/job",)


class _File(Struct, rename="camel"):
    api_version: str = ""
    manage_jobs_without_queue_name: bool = False
    integrations: _Integrations = field(default_factory=_Integrations)
    resources: _Resources | None = None
    wait_for_pods_ready: _Switch | None = None
    fair_sharing: _Switch | None = None


def config_map_of(deployment: str) -> str:
    """Return the name that Kueue's manifest and its chart give the ConfigMap of this Deployment."""
    return f"{deployment.removesuffix('-controller-manager')}-manager-config"


def decode(source: Raw | bytes) -> Configuration | None:
    """Return None if the ConfigMap is not Kueue's. Raise ValueError if it cannot be read."""
    text = (parsing.decode(source, _ConfigMap).data or {}).get(_KEY, "")
    if _API_GROUP not in text:
        return None
    try:
        file = msgspec.convert(yaml.safe_load(text), _File, strict=False)
    except (yaml.YAMLError, RecursionError):
        raise ValueError(f"its {_KEY} is not valid YAML") from None
    is_older = file.api_version.endswith("/v1beta1")

    def is_on(section: _Switch | None) -> bool:
        return section is not None and (bool(section.enable) or not is_older)

    resources = file.resources or _Resources()
    blocks = (file.wait_for_pods_ready or _Switch()).block_admission
    return Configuration(
        file.integrations.frameworks,
        manages_unlabelled=file.manage_jobs_without_queue_name,
        excluded_prefixes=resources.exclude_resource_prefixes or (),
        transformations={
            found.input: _transformation(found) for found in resources.transformations or ()
        },
        ignores_undeclared=resources.quota_check_strategy == "IgnoreUndeclared",
        blocks_admission=is_on(file.wait_for_pods_ready)
        and (is_older if blocks is None else blocks),
        fair_sharing=is_on(file.fair_sharing),
    )


def _transformation(given: _Transformation) -> Transformation:
    outputs = {name: _factor(str(factor)) for name, factor in given.outputs.items()}
    return Transformation(outputs, given.strategy != "Replace", given.multiply_by)


def _factor(text: str) -> Decimal:
    amount = quota.read(text.removeprefix("-"))
    if amount is None:
        raise ValueError(f"a transformation has the output {text[:40]!r}, which is no quantity")
    amount = quota.bounded(amount)
    return -amount if text.startswith("-") else amount
