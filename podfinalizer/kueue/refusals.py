"""Reads from the scheduler's message why a Workload got no flavor.

The message can be old, and names only the role at which the last pass stopped, with the flavors
that it tried. A message in which nothing is recognized is called unclear, and is never guessed at.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from podfinalizer.objects.quota import read
from podfinalizer.objects.workloads import Refusal, Word

POD_SET = re.compile(r"couldn't assign flavors to pod set ([-.\w]+): ")
_NAME = r"(?P<flavor>[-.\w]+)"
_RESOURCE = r"(?P<resource>\S{1,320})"
_REASONS = {
    "size": rf"insufficient quota for {_RESOURCE} in flavor {_NAME}, [^>]{{0,200}}?"
    r"(?:\((?P<amount>[^()]{0,40})\) )?> maximum capacity"
    r"(?: \((?:[^()]{0,40}> )?(?P<most>[^()]{0,40})\))?",
    "resource": rf"resource {_RESOURCE} unavailable in ClusterQueue",
    "taint": rf"untolerated taint .{{0,600}}? in flavor {_NAME}",
    "affinity": rf"flavor {_NAME} doesn't match node affinity",
    "topology": rf'Flavor "{_NAME}" (?:does not support|supports only)',
    "level": rf'Flavor "{_NAME}" does not contain',
    "slice": rf"could not assign {_NAME} flavor since the original workload",
    "nodes": r"allows? to fit|no topology domains",
    "no-ready-node": r"no topology domains",
    "busy": rf"insufficient unused quota for {_RESOURCE} in flavor {_NAME}",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _REASONS.items()}
# What is said of nodes names no flavor, so it rules none out.
_PASSING_KINDS = ("busy", "nodes", "no-ready-node")
_INVALID = re.compile(
    r"validation failed|satisfy LimitRange|is above the podset topology|no requested topology level"
    r"|slice size not provided|must evenly divide|must be at a lower level"
)
_EXCLUDED_NODES = re.compile(r"Total nodes: (?P<total>\d{1,9}); excluded: (?P<causes>[^;]{1,2000})")
# A node can also be excluded for a resource, but that may be in use.
_FOR_GOOD = re.compile(r'(?:nodeSelector|affinity|taint "[^"]{0,400}"): (\d{1,9})')
# The scheduler writes these only once it has found flavors for every role.
_HAS_FLAVORS = re.compile(r"in PodsReady condition|preemption|migration of|no longer fits after")
_FAULT = re.compile(
    r"Queue \S{0,253} ?(?:doesn't exist|is inactive|not found|is terminating|is stopped)"
    r"|failed admission checks|is deactivated|Failed to admit workload"
    r"|Preempted to accommodate|PodsReady timeout"
)
_REASONS_OF_FAULTS = {"Inadmissible", "Misconfigured", "Suspended", "OnHold", "AdmissionGated"}
_REASONS_OF_WAITS = {"Waiting", "WaitingForPodsReady", "WaitingForPreemptedWorkloads"}
_LONGEST = 32768  # the API's own limit


class Reading(NamedTuple):
    word: Word
    refusals: tuple[Refusal, ...] = ()


@lru_cache(maxsize=64)
def reading_of(reason: str, message: str) -> Reading:
    """Read the condition QuotaReserved=False."""
    if not message or reason == "PendingEvaluation":
        return Reading(Word.NONE)
    if len(message) > _LONGEST:
        return Reading(Word.UNCLEAR)
    if "doesn't match ClusterQueue selector" in message:
        return Reading(Word.REFUSES, (Refusal("selector"),))
    if _INVALID.search(message):
        return Reading(Word.REFUSES, (Refusal("invalid"),))

    _, *parts = POD_SET.split(message)  # each role's name, and then its reasons
    by_role = [list(_refusals(*role)) for role in zip(parts[::2], parts[1::2], strict=True)]
    refusals = tuple(refusal for of_role in by_role for refusal in of_role)
    if _HAS_FLAVORS.search(message) or reason in _REASONS_OF_WAITS:
        return Reading(Word.WAITS, refusals)
    if by_role and all(by_role):
        is_waiting = all(map(flavors_worth_waiting_for, by_role))
        return Reading(Word.WAITS if is_waiting else Word.REFUSES, refusals)
    if not by_role and (reason in _REASONS_OF_FAULTS or _FAULT.search(message)):
        return Reading(Word.FAULT)
    return Reading(Word.UNCLEAR, refusals)


def flavors_worth_waiting_for(of_one_role: Iterable[Refusal]) -> set[str]:
    """Return the flavors that lack only what others use. "" stands for one that is not named."""
    passing = set[str]()
    lasting = set[str]()
    for refusal in of_one_role:
        if refusal.kind in ("resource", "excluded"):
            return set()
        (passing if refusal.kind in _PASSING_KINDS else lasting).add(refusal.flavor)
    return passing - lasting


def lasts(refusal: Refusal) -> bool:
    """Return True if the refusal would stand whatever the other roles and Workloads got."""
    if refusal.kind in _PASSING_KINDS:
        return False
    amount = read(refusal.amount)
    most = read(refusal.most)
    return amount is None or most is None or amount > most


def _refusals(role: str, reasons: str) -> Iterator[Refusal]:
    for kind, pattern in _PATTERNS.items():
        for match in pattern.finditer(reasons):
            yield Refusal(kind, role, **match.groupdict(default=""))
    if nodes := _EXCLUDED_NODES.search(reasons):
        excluded = sum(map(int, _FOR_GOOD.findall(nodes["causes"])))
        if excluded >= int(nodes["total"]) > 0:
            yield Refusal("excluded", role)
