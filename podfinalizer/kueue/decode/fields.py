"""Reads the fields that several kinds of object have."""

import math
from typing import NamedTuple

from msgspec import Raw

from podfinalizer.core.policy import duration
from podfinalizer.kube.parsing import Identity
from podfinalizer.kueue import wire
from podfinalizer.text import clipped

Source = Raw | bytes

MOST_ENTRIES = 64  # of roles, resources and finalizers; Kueue's own limit on roles is far lower
UNREADABLE = (ValueError, OverflowError)  # msgspec's errors, and times beyond the calendar
NO_ANNOTATIONS = wire.Annotations()
_LONGEST_LABEL = 63  # a longer role is none of Kueue's, and nor is a group that is not ASCII


class SettingsOnObject(NamedTuple):
    abandoned_after: float | None = None
    same_name: bool | None = None
    complaint: str = ""


_NO_SETTINGS = SettingsOnObject()


def settings_in(annotations: wire.Annotations) -> SettingsOnObject:
    """Read podfinalizer's own annotations. A bad value counts as the safe value."""
    if annotations.abandoned_after is None and annotations.same_name is None:
        return _NO_SETTINGS
    complaints = []
    abandoned_after = None
    if annotations.abandoned_after == "never":
        abandoned_after = math.inf
    elif annotations.abandoned_after is not None:
        try:
            abandoned_after = duration(clipped(annotations.abandoned_after))
        except ValueError:
            abandoned_after = math.inf
            complaints.append("podfinalizer/abandoned-after is no duration, so it counts as never")
    if annotations.same_name not in (None, "true", "false"):
        complaints.append("podfinalizer/same-name is not true or false, so it counts as false")
    same_name = None if annotations.same_name is None else annotations.same_name == "true"
    return SettingsOnObject(abandoned_after, same_name, "; ".join(complaints))


def group_name(meta: wire.Membership) -> str:
    name = (meta.annotations or NO_ANNOTATIONS).group or (meta.labels or NO_ANNOTATIONS).group
    return short_text(name if name.isascii() else clipped(name, _LONGEST_LABEL))


def role_name(name: str) -> str:
    return clipped(name, _LONGEST_LABEL)


def namespace_of(meta: Identity) -> str:
    return short_text(meta.namespace or "default")  # only a file can leave the namespace out


def short_text(text: str | None) -> str:
    return clipped(text) if text else ""


def small_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def complaint_of(error: Exception) -> str:
    return clipped(f"it cannot be read: {error}")
