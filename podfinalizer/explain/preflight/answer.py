"""The form of an answer."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from podfinalizer.explain.wording import Advice
from podfinalizer.scheduling.cycle import Admission


class Outcome(StrEnum):
    STARTS = "starts"
    PREEMPTS = "preempts"
    WAITS = "waits"
    NEVER = "never"
    UNKNOWN = "unknown"


class Answer(Struct, frozen=True):
    outcome: Outcome
    advice: Advice
    admissions: Sequence[Admission] = ()  # one for each replica that gets quota without waiting
    other_queues: Sequence[str] = ()  # the LocalQueues in which it would start


def never(why: str, cure: str) -> Answer:
    return Answer(Outcome.NEVER, Advice(why, cure))


def unknown(doubt: str) -> Answer:
    return Answer(Outcome.UNKNOWN, Advice(f"It cannot be judged: {doubt}."))
