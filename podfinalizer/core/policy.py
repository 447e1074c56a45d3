"""What the operator and the teams have chosen: flags, and the annotations that override them."""

import math
import re

from msgspec import Struct

from podfinalizer.core.group import Group
from podfinalizer.objects.pods import Pod

_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Policy(Struct, frozen=True):
    """The flags. A pod's setting wins, then its Namespace's. `disabled` wins over both."""

    disabled: frozenset[str] = frozenset()
    abandoned_after: float | None = None


def duration(text: str) -> float:
    """Return the seconds of a text such as "1h30m". Raise ValueError for any other text."""
    # A bare number is refused: whether 10 is seconds or minutes matters too much to guess.
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"{text!r} is not a duration such as 5s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))


def abandoned_after(group: Group, policy: Policy) -> float:
    """Return the longest `abandoned-after` among the group's pods. Never is infinity."""
    of_namespace = group.namespace.abandoned_after if group.namespace else None

    def setting_of(pod: Pod) -> float:
        for setting in (pod.traits.abandoned_after, of_namespace, policy.abandoned_after):
            if setting is not None:
                return setting
        return math.inf

    return max(map(setting_of, group.pods), default=math.inf)


def abandoned_at(group: Group, policy: Policy) -> float:
    """Return when the group becomes abandoned, if nothing changes."""
    if not all(pod.gone for pod in group.pods):
        return math.inf
    last_deletion = max((pod.deleted_at or 0.0 for pod in group.pods), default=0.0)
    return last_deletion + abandoned_after(group, policy)


def has_same_name(pod: Pod, group: Group) -> bool:
    """Return True if the pod, or else its Namespace, has the setting `same-name`."""
    if pod.traits.same_name is not None:
        return pod.traits.same_name
    return group.namespace is not None and bool(group.namespace.same_name)


def needs_its_name(pod: Pod, group: Group) -> bool:
    """Return True if the pod's replacement cannot be created until the pod has vanished."""
    return pod.traits.of_statefulset or (group.namespace_known and has_same_name(pod, group))


def is_harmless(pod: Pod, group: Group) -> bool:
    """Return True if keeping the pod stands in the way of no replacement."""
    return pod.started and pod.failed and not needs_its_name(pod, group)
