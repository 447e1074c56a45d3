"""Compares a life's endings with podfinalizer and with Kueue alone, which is the measure."""

from dataclasses import dataclass
from math import comb

from tests.campaign.lives import Life

# Further plays in each way, round by round. Kueue has races of its own, so one play proves little.
REPLAYS = (1, 4, 12)
_ILL = {"down", "down-once-active", "left-behind"}
# A group that is down with Kueue alone gains nothing by keeping its Workload, or by not restarting.
_ONLY_IF_WELL = {"lost-workload", "restarted", "restart-loop"}
# Kueue's log shows that the group is stuck on a pod that Kueue itself let go of.
_ITS_OWN = {"stalled-by-itself", "jammed-by-itself"}


@dataclass(frozen=True)
class Ending:
    life: Life
    faults: frozenset[str] = frozenset()
    suspicious: frozenset[str] = frozenset()  # those that came after a release, and are no trade
    restarts: int = 0
    misadvice: frozenset[str] = frozenset()

    @property
    def well(self):
        return self.faults <= {"lost-workload", "restarted"}


def charges(ending):
    return set(ending.suspicious - _ITS_OWN)


def _has(ending, fault, first):
    return fault in ending.faults and (fault != "restarted" or ending.restarts >= first.restarts)


def counts(fault, ours, alone):
    """How many plays fare so badly: with podfinalizer, and with Kueue alone."""

    def as_bad(ending):
        return _has(ending, fault, ours[0]) or (fault in _ONLY_IF_WELL and ending.faults & _ILL)

    return sum(_has(each, fault, ours[0]) for each in ours), sum(bool(as_bad(e)) for e in alone)


def verdict(fault, ours, alone):
    """True for a harm, False for none, and None while more plays could tell."""
    bad, bad_alone = counts(fault, ours, alone)
    if bad <= bad_alone:
        return False
    # Each look is another chance of a fluke, so an early one must be clearer.
    is_last = len(ours) >= sum(REPLAYS)
    if _chance(bad, len(ours), bad_alone, len(alone)) < (0.05 if is_last else 0.01):
        return True
    # A fault that Kueue alone never has is a harm however rare, unless it is traced to Kueue.
    traced = all(each.faults & _ITS_OWN for each in ours if _has(each, fault, ours[0]))
    if not is_last:
        return False if traced and bad == 1 < len(ours) else None
    return not (bad_alone or traced)


def _chance(bad, plays, bad_alone, plays_alone):
    """That so many of the bad plays fall to podfinalizer if it makes no difference (Fisher)."""
    total = bad + bad_alone
    ways = sum(comb(plays, n) * comb(plays_alone, total - n) for n in range(bad, total + 1))
    return ways / comb(plays + plays_alone, total)
