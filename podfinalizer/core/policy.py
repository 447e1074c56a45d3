"""What the operator and the teams have chosen: flags, and the annotations that override them."""

import math
import re

from msgspec import Struct

from podfinalizer.core.model import Group, Pod

_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Policy(Struct, frozen=True):
    """The flags. A pod's setting wins, then its Namespace's; `disabled` wins over both."""

    disabled: frozenset[str] = frozenset()
    abandoned_after: float | None = None


def duration(text: str) -> float:
    # A bare number is refused: whether 10 is seconds or minutes matters too much to guess.
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"{text!r} is not a duration such as 5s, 10m or 1h30m")
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, text))


def abandoned_after(group: Group, policy: Policy) -> float:
    """The longest among the group's pods. Never is infinity."""
    of_namespace = group.namespace.abandoned_after if group.namespace else None

    def of(pod: Pod) -> float:
        choices = (pod.traits.abandoned_after, of_namespace, policy.abandoned_after)
        return next((choice for choice in choices if choice is not None), math.inf)

    return max(map(of, group.pods), default=math.inf)


def abandoned_at(group: Group, policy: Policy) -> float:
    """When the group becomes abandoned if nothing changes."""
    if not all(pod.gone for pod in group.pods):
        return math.inf
    latest = max((pod.deleted_at or 0.0 for pod in group.pods), default=0.0)
    return latest + abandoned_after(group, policy)


def needs_its_name(pod: Pod, group: Group) -> bool:
    """Its replacement cannot be created until it has vanished."""
    return pod.traits.of_statefulset or (group.namespace_known and same_name(pod, group))


def is_harmless(pod: Pod, group: Group) -> bool:
    """Keeping it stands in the way of no replacement."""
    return pod.started and pod.failed and not needs_its_name(pod, group)


def same_name(pod: Pod, group: Group) -> bool:
    if pod.traits.same_name is not None:
        return pod.traits.same_name
    return group.namespace is not None and bool(group.namespace.same_name)
