"""The form of a diagnosis. Each stage's file has its records, and `report` walks through them."""

from collections.abc import Callable
from enum import Enum, auto

from msgspec import Struct

from podfinalizer.explain.census import Census
from podfinalizer.explain.wording import Advice, Commands


class Severity(Enum):
    TROUBLE = auto()  # it stays so until someone acts
    FINE = auto()  # a good reason not to be running
    PASSING = auto()  # too young to be trouble, or to be shown
    NOTE = auto()  # worth knowing, and no reason not to be running


class Finding(Struct, frozen=True):
    severity: Severity
    since: float | None = None  # if the objects tell


class Diagnosis(Struct, frozen=True):
    name: str
    test: Callable[[Census], Finding | None]
    advice: Callable[[Census, Commands], Advice]
    symptom: bool  # an earlier trouble can bring it about, and it is then left unsaid


def trouble_if(condition: object, since: float | None = None) -> Finding | None:
    return Finding(Severity.TROUBLE, since) if condition else None


def fine_if(condition: object, since: float | None = None) -> Finding | None:
    return Finding(Severity.FINE, since) if condition else None


def once_long(
    census: Census, since: float | None, before: Severity = Severity.PASSING, times: float = 1
) -> Finding:
    """What has no date has lasted."""
    lasted = since is None or census.is_long(since, times)
    return Finding(Severity.TROUBLE if lasted else before, since)
