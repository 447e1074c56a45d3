"""The form of a rule, and how rules are tried. `rules` has the rules themselves."""

from collections.abc import Callable, Iterable
from enum import IntEnum

from msgspec import Struct

from podfinalizer.core.preconditions import Preconditions, Read
from podfinalizer.core.state import GroupState
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import Workload

PodTest = Callable[[Pod, GroupState], bool]
DependsOn = Preconditions | Callable[[Pod, GroupState], Preconditions]


class MayCost(IntEnum):
    """The most that a rule may give up by releasing a Workload's last owner."""

    NOTHING = 0
    WORKLOAD = 1
    DEACTIVATED_WORKLOAD = 2


class Rule(Struct, frozen=True):
    name: str
    matches: PodTest
    depends_on: DependsOn
    may_cost: MayCost
    groups_only: bool
    despite_a_rerun: bool  # it releases even a pod that MultiKueue could then run again
    why: str

    def preconditions(self, pod: Pod, state: GroupState) -> Preconditions:
        if isinstance(self.depends_on, Preconditions):
            return self.depends_on
        return self.depends_on(pod, state)

    def may_give_up(self, workload: Workload) -> bool:
        """Return True if this rule may release the Workload's last owner."""
        cost = MayCost.WORKLOAD if workload.active else MayCost.DEACTIVATED_WORKLOAD
        return self.may_cost >= cost


def rule(
    name: str,
    *,
    depends_on: DependsOn,
    may_cost: MayCost,
    groups_only: bool,
    despite_a_rerun: bool,
    why: str,
) -> Callable[[PodTest], Rule]:
    """Make a rule of a test. No field has a default, so that a new rule cannot forget one."""
    return lambda test: Rule(name, test, depends_on, may_cost, groups_only, despite_a_rerun, why)


def first_match(pod: Pod, state: GroupState, rules: Iterable[Rule]) -> Rule | None:
    """Return the first of the rules that is switched on and releases the pod."""
    switched_on = (rule for rule in rules if rule.name not in state.policy.disabled)
    return _first_match(pod, state, switched_on)


def first_disabled_match(pod: Pod, state: GroupState, rules: Iterable[Rule]) -> Rule | None:
    """Return the first of the rules that would release the pod, if it were not switched off."""
    switched_off = (rule for rule in rules if rule.name in state.policy.disabled)
    return _first_match(pod, state, switched_off)


def _first_match(pod: Pod, state: GroupState, rules: Iterable[Rule]) -> Rule | None:
    group = state.group
    if pod.live or not group.workload_known:
        return None
    for rule in rules:
        if rule.groups_only and not group.key.group:
            continue
        if pod.prevents_a_rerun and not rule.despite_a_rerun:
            continue
        if not rule.matches(pod, state):
            continue
        if group.namespace_known or Read.NAMESPACE not in rule.preconditions(pod, state).reads:
            return rule
    return None
