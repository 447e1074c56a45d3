"""Reads Kueue's version from its Deployment, and says what follows from that version."""

import re

from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.objects.versions import UNKNOWN_KUEUE, KueueVersion
from podfinalizer.text import clipped

# A digest overrides the tag beside it, and a suffix can mean any commit. So neither is proof.
_RELEASE_IMAGE = re.compile(r"(?:[^@]*/)?kueue:v0\.(?P<minor>[0-9]{1,4})\.(?P<patch>[0-9]{1,4})")
_TESTED = ((0, 14, 8), (0, 16, 9), (0, 19, 2))
_SUCCESSES_STAY = (
    "an evicted batch StatefulSet or `same-name` group keeps its Succeeded pods and stays short,"
    " as it does with Kueue alone"
)


class _Container(Struct):
    name: str = ""
    image: str = ""


class _PodSpec(Struct):
    containers: list[_Container] = []


class _Template(Struct):
    spec: _PodSpec = field(default_factory=_PodSpec)


class _Spec(Struct):
    template: _Template = field(default_factory=_Template)


class _Status(Struct, rename="camel"):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0


class _Metadata(Struct):
    generation: int = 1


class _Deployment(Struct):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class FoundKueue(Struct, frozen=True):
    """What one read of Kueue's Deployment has shown."""

    version: KueueVersion = UNKNOWN_KUEUE
    why_unknown: str = ""
    cure: str = ""

    @property
    def consequence(self) -> str:
        """What podfinalizer does less beside this Kueue. Empty if it does everything."""
        if self.version.number is None:
            return f"only releases that are safe on every Kueue are made, so {_SUCCESSES_STAY}"
        if not self.version.admits_only_whole_groups:
            return f"this Kueue can admit a group that lacks a pod, so {_SUCCESSES_STAY}"
        return ""

    @property
    def is_tested(self) -> bool:
        return self.version.number in _TESTED


def decode(source: Raw | bytes) -> FoundKueue:
    try:
        deployment = parsing.decode(source, _Deployment)
    except ValueError as error:
        return FoundKueue(why_unknown=f"its Deployment cannot be read: {clipped(str(error))}")
    containers = deployment.spec.template.spec.containers
    image = next((container.image for container in containers if container.name == "manager"), "")
    release = _RELEASE_IMAGE.fullmatch(image)
    if release is None:
        return FoundKueue(
            why_unknown=f"the image of its container `manager` is {clipped(image)!r}",
            cure="name Kueue's image by the tag of a release alone, as in kueue:v0.19.2",
        )
    if not _is_rolled_out(deployment):
        return FoundKueue(
            why_unknown="its Deployment is in a rollout, so pods of another version may still run",
            cure="none, unless the rollout does not end",
        )
    return FoundKueue(KueueVersion((0, int(release["minor"]), int(release["patch"]))))


def _is_rolled_out(deployment: _Deployment) -> bool:
    generation = deployment.metadata.generation
    status = deployment.status
    was_never_changed = generation == 1
    is_observed = was_never_changed or status.observed_generation >= generation
    return is_observed and status.updated_replicas == status.replicas
