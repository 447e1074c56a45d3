"""Reads from the scheduler's message why a Workload got no flavor.

The simulation falls back on this where the objects are not at hand. The message can be old, and
names only the flavors that the last pass tried.
"""

import re
from functools import lru_cache

from podfinalizer.objects.workloads import Refusal

POD_SET = re.compile(r"couldn't assign flavors to pod set ([-\w]+): ")
_NAME = r"(?P<flavor>[-.\w]+)"
_REASONS = {
    "size": rf"insufficient quota for (?P<resource>\S+) in flavor {_NAME}, [^>]*?"
    r"(?:\((?P<amount>[^()]*)\) )?> maximum capacity(?: \((?:[^()]*> )?(?P<most>[^()]*)\))?",
    "resource": r"resource (?P<resource>\S+) unavailable in ClusterQueue",
    "taint": rf"untolerated taint .*? in flavor {_NAME}",
    "affinity": rf"flavor {_NAME} doesn't match node affinity",
    "topology": rf'Flavor "{_NAME}" (?:does not support|supports only)',
    "level": rf'Flavor "{_NAME}" does not contain',
    "nodes": r"allows? to fit|no topology domains",
    "busy": rf"insufficient unused quota for (?P<resource>\S+) in flavor {_NAME}",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _REASONS.items()}
_INVALID = re.compile(r"validation failed|satisfy LimitRange")
LONGEST = 8192  # a longer message is read as proving nothing
_MOST = 64


@lru_cache(maxsize=256)
def refusals(message: str) -> tuple[Refusal, ...]:
    """Return the reasons in a message. There are none if it says only that quota is in use."""
    if "doesn't match ClusterQueue selector" in message:
        return (Refusal("selector"),)
    if _INVALID.search(message):
        return (Refusal("invalid"),)
    _, *parts = POD_SET.split(message)  # each role's name, and then its reasons
    found = []
    for role, reasons in zip(parts[::2], parts[1::2], strict=True):
        for kind, pattern in _PATTERNS.items():
            for match in pattern.finditer(reasons):
                found.append(Refusal(kind, role, **match.groupdict(default="")))
    lasts = any(refusal.kind != "busy" for refusal in found)
    return tuple(found) if lasts and len(found) <= _MOST else ()
