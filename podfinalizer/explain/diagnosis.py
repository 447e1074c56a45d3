"""The form of a diagnosis. Each stage's file has its records, and `report` walks through them."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto

from msgspec import Struct

from podfinalizer.core.verdicts import Hold
from podfinalizer.explain.census import Census
from podfinalizer.explain.wording import Advice, Commands


class Severity(Enum):
    TROUBLE = auto()  # it stays so until someone acts
    WAITING = auto()  # something that is known will move it on
    YOUNG = auto()  # a known cause, which becomes trouble if it lasts
    PASSING = auto()  # a step that takes a moment; the group waits, and no cause is shown
    NOTE = auto()  # worth knowing, and no reason not to be running


class State(StrEnum):
    TROUBLE = "trouble"
    WAITING = "waiting"
    FINE = "fine"


class Finding(Struct, frozen=True):
    severity: Severity
    since: float | None = None  # if the objects tell


class Diagnosis(Struct, frozen=True):
    name: str
    test: Callable[[Census], Finding | None]
    advice: Callable[[Census, Commands], Advice]
    symptom: bool  # an earlier trouble can bring it about, and it is then left unsaid
    answers: Hold | None = None  # the hold whose cure is this trouble's cure
    cured_by_the_manager: bool = False  # on a MultiKueue worker, whose manager would undo a cure
    of_any_kind: bool = False  # it needs no pods, so a Job's Workload can have it too
    in_the_cache: bool = True  # the controller, which keeps less, can find it too
    has_pods: bool = True  # so that `explain` can be asked about it by name
    routine: bool = False  # so common that such groups are counted, and not listed


def trouble_if(condition: object, since: float | None = None) -> Finding | None:
    return Finding(Severity.TROUBLE, since) if condition else None


def waiting_if(condition: object, since: float | None = None) -> Finding | None:
    return Finding(Severity.WAITING, since) if condition else None


def once_long(
    census: Census, since: float | None, before: Severity = Severity.PASSING, times: float = 1
) -> Finding:
    """What has no date has lasted."""
    lasted = since is None or census.is_long(since, times)
    return Finding(Severity.TROUBLE if lasted else before, since)
