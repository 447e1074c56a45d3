"""Finds the inactive pods whose place in their role has been taken, for the rule `replaced`."""

import math
from collections.abc import Sequence
from enum import IntEnum, auto

from podfinalizer.core.preconditions import Preconditions
from podfinalizer.core.rule import Rule, first_match
from podfinalizer.core.state import GroupState
from podfinalizer.objects.pods import Pod


class _Stay(IntEnum):
    """How long an inactive pod would stay without the rule `replaced`."""

    LEAVES_ANYWAY = auto()  # it has lost the finalizer, or an earlier rule releases it
    LEAVES_BY_A_LATER_RULE = auto()
    STAYS = auto()


def find_surplus(
    state: GroupState, earlier_rules: Sequence[Rule], later_rules: Sequence[Rule]
) -> dict[str, Preconditions]:
    """Return the UID of each surplus pod, with the preconditions of its release."""

    def stay_of(pod: Pod) -> _Stay:
        if not state.group.carries_finalizer(pod) or first_match(pod, state, earlier_rules):
            return _Stay.LEAVES_ANYWAY
        if first_match(pod, state, later_rules):
            return _Stay.LEAVES_BY_A_LATER_RULE
        return _Stay.STAYS

    def surplus_first(pod: Pod) -> tuple[object, ...]:
        # A pod that leaves anyway uses up the surplus, and so does one whose patch may have landed.
        is_untried = pod.uid not in state.group.maybe_patched
        return stay_of(pod), is_untried, _stopped_at(pod), -pod.created_at, pod.name

    surplus = {}
    for role in state.roles:
        spare = role.spare_pods
        if not spare:
            continue
        inactive = sorted((pod for pod in role.pods if pod.replaceable), key=surplus_first)
        active = sorted((pod for pod in role.pods if not pod.replaceable), key=_excess_first)
        # While the pods that fill the role's places stay, no other change matters.
        staying = (inactive + active)[spare:]
        preconditions = Preconditions(unchanged_pods=frozenset(pod.uid for pod in staying))
        for pod in inactive[:spare]:
            surplus[pod.uid] = preconditions
    return surplus


def _stopped_at(pod: Pod) -> float:
    times = (time for time in (pod.deleted_at, pod.failed_at) if time is not None)
    return min(times, default=math.inf)


def _excess_first(pod: Pod) -> tuple[object, ...]:
    """Sort the pods in the order in which Kueue deletes them as excess."""
    return pod.live and pod.has_finalizer, not pod.gated, -pod.created_at
