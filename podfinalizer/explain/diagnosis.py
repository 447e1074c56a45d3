"""The form of a diagnosis. The modules in `stages` have the records, and `report` tries them."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import Generic, TypeVar

from msgspec import Struct

from podfinalizer.core.verdicts import Hold
from podfinalizer.explain.status import JobStatus
from podfinalizer.explain.wording import Advice, Commands

Evidence = TypeVar("Evidence", covariant=True)
E = TypeVar("E")


class Severity(Enum):
    TROUBLE = auto()  # it stays so until someone acts
    WAITING = auto()  # something that is known will move the job on
    YOUNG = auto()  # a known cause, which becomes trouble if it lasts
    PASSING = auto()  # a step that takes a moment; the job waits, and no cause is shown
    NOTE = auto()  # worth knowing, but no reason for the job not to run


class State(StrEnum):
    TROUBLE = "trouble"
    WAITING = "waiting"
    FAILED = "failed"
    FINE = "fine"


class Finding(Struct, Generic[Evidence], frozen=True):
    severity: Severity
    evidence: Evidence  # what the test has found, from which the advice is made
    since: float | None = None  # if the objects tell


class Diagnosis(Struct, Generic[E], frozen=True):
    name: str
    test: Callable[[JobStatus], Finding[E] | None]
    advice: Callable[[E, JobStatus, Commands], Advice]
    symptom: bool  # an earlier trouble can bring it about, and it is then left unsaid
    answers: Hold | None = None  # the hold whose cure is the cure of this trouble
    cured_by_the_manager: bool = False  # MultiKueue's manager would undo a cure on a worker
    of_gated_pods: bool = False  # it is about how Kueue holds and counts the pods that it gates
    in_the_cache: bool = True  # the controller can find it too, though it keeps less
    has_pods: bool = True  # so that `explain` can be asked about the job by name
    routine: bool = False  # it is so common that such jobs are counted, and not listed


def trouble(evidence: E, since: float | None = None) -> Finding[E]:
    return Finding(Severity.TROUBLE, evidence, since)


def waiting(evidence: E, since: float | None = None) -> Finding[E]:
    return Finding(Severity.WAITING, evidence, since)


def lasting_trouble(status: JobStatus, evidence: E, since: float | None) -> Finding[E]:
    """Return trouble for what cannot pass by itself. Only Events and alerts wait for it to last."""
    if status.job.from_cache:
        return trouble_once_long(status, evidence, since, Severity.YOUNG)
    return trouble(evidence, since)


def trouble_once_long(
    status: JobStatus,
    evidence: E,
    since: float | None,
    before: Severity = Severity.PASSING,
    times: float = 1,
) -> Finding[E]:
    """Return trouble if the state has lasted, or has no date. Until then it is `before`."""
    has_lasted = since is None or status.is_long(since, times)
    return Finding(Severity.TROUBLE if has_lasted else before, evidence, since)
