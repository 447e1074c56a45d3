"""Gives each pod of a group its verdict: a rule's release with its waits, or a hold.

`plan` says when to act on a verdict.
"""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core import reclaim
from podfinalizer.core.group import Group
from podfinalizer.core.last_owner import last_owner
from podfinalizer.core.policy import Policy
from podfinalizer.core.preconditions import (
    EVERY_POD,
    KUEUE_VERSION,
    NO_PRECONDITIONS,
    Preconditions,
)
from podfinalizer.core.rule import MayCost, Rule, first_disabled_match, first_match
from podfinalizer.core.rules import RULES, abandoned, is_abandoned
from podfinalizer.core.state import GroupState, once_per_group
from podfinalizer.core.timers import ActiveWait, blocks_of
from podfinalizer.core.waits import WAITS
from podfinalizer.core.waits.wait import Decision
from podfinalizer.objects.pods import Pod


class Hold(StrEnum):
    LIVE = "live"
    WORKLOAD_UNKNOWN = "workload-unknown"
    DISABLED = "disabled"
    LAST_OWNER = "last-owner"
    STOPPING = "stopping"
    REMOTE_COPY = "remote-copy"
    AWAITING_REPLACEMENT = "awaiting-replacement"
    UNDELETED = "undeleted"
    COUNTED = "counted"


class Verdict(Struct, frozen=True, gc=False):
    pod: Pod
    hold: Hold | None = None
    rule: Rule | None = None  # beside a hold, this is the rule that the hold overrules
    preconditions: Preconditions = NO_PRECONDITIONS
    last_owner: bool = False
    waits: Sequence[ActiveWait] = ()
    asks_controller: bool = False  # reading the pod's owner could end its hold

    @property
    def releases(self) -> bool:
        return self.hold is None

    @property
    def depends_on_its_controller(self) -> bool:
        return self.asks_controller or any(block.asks_controller for block in blocks_of(self.waits))

    @property
    def reason(self) -> str:
        """The name of the hold, or else of the rule."""
        return self.hold or (self.rule.name if self.rule else "")


def decide(group: Group, policy: Policy, now: float) -> list[Verdict]:
    """Return a verdict for each pod that carries the finalizer, in the order of their names."""
    state = GroupState(group, policy, now)
    pods = sorted(filter(group.carries_finalizer, group.pods), key=lambda pod: pod.name)
    rule_by_uid = {}
    for pod in pods:
        if rule := first_match(pod, state, RULES.values()):
            rule_by_uid[pod.uid] = rule
    decision = Decision(state, rule_by_uid, last_owner(group, rule_by_uid))
    may_be_last = _possible_last_owners(decision)

    verdicts = []
    for pod in pods:
        if pod.uid not in rule_by_uid:
            verdicts.append(_hold(pod, state))
        elif pod.uid in may_be_last:
            verdicts.append(_judge_a_last_owner(pod, rule_by_uid[pod.uid], decision))
        else:
            verdicts.append(_release(pod, rule_by_uid[pod.uid], decision))
    if reclaim.may_be_unwanted(state):
        return [replace(verdict, asks_controller=True) for verdict in verdicts]
    return verdicts


def _possible_last_owners(decision: Decision) -> set[str]:
    workload = decision.state.workload
    if decision.last_owner is None or workload is None:
        return set()
    if decision.state.group.surely_carries_finalizer(decision.last_owner):
        return {decision.last_owner.uid}
    return workload.owners  # every owner's patch may have landed, so any owner may be the last


def _judge_a_last_owner(pod: Pod, rule: Rule, decision: Decision) -> Verdict:
    state = decision.state
    if state.workload is None or rule.may_give_up(state.workload):
        return _release(pod, rule, decision)
    if rule.may_cost is MayCost.NOTHING:
        return Verdict(pod, Hold.LAST_OWNER, rule, last_owner=True)
    # Only the deactivation holds the pod, and that is worth nothing once nobody wants the group.
    if is_abandoned(pod, state):
        return _release(pod, abandoned, decision)
    has_live_pods = any(other.live for other in state.group.pods)
    asks_controller = bool(pod.traits.controller) and not has_live_pods
    if asks_controller and _has_lost_its_owner(pod, state.group):
        return _release(pod, rule, decision, EVERY_POD)
    return Verdict(pod, Hold.LAST_OWNER, rule, last_owner=True, asks_controller=asks_controller)


def _has_lost_its_owner(pod: Pod, group: Group) -> bool:
    controller = group.controller_of(pod)
    replacing_owner = group.replacing_owner_of(pod)
    if controller is None or replacing_owner is None or controller.exists:
        return False
    # A Deployment also deletes the ReplicaSets of its past revisions.
    return not (replacing_owner.readable and replacing_owner.exists)


def _release(
    pod: Pod, rule: Rule, decision: Decision, preconditions: Preconditions = NO_PRECONDITIONS
) -> Verdict:
    preconditions |= rule.preconditions(pod, decision.state)
    if _trusts_the_annotation(decision.state):
        preconditions |= KUEUE_VERSION
    waits = []
    for wait in WAITS:
        preconditions |= wait.depends_on(pod, decision)
        if wait.applies(pod, decision):
            blocks = (find_block(pod, decision) for find_block in wait.blocks)
            waits.append(ActiveWait(wait, [block for block in blocks if block]))
    return Verdict(pod, None, rule, preconditions, pod is decision.last_owner, waits)


@once_per_group
def _trusts_the_annotation(state: GroupState) -> bool:
    """Return True if a pod's label names another group, and this Kueue ignores that label."""
    has_two_names = any(pod.traits.labelled_group for pod in state.group.pods)
    return has_two_names and state.group.kueue.reads_group_annotation


def _hold(pod: Pod, state: GroupState) -> Verdict:
    if pod.live:
        return Verdict(pod, Hold.LIVE)
    if not state.group.workload_known:
        return Verdict(pod, Hold.WORKLOAD_UNKNOWN)
    if rule := first_disabled_match(pod, state, RULES.values()):
        return Verdict(pod, Hold.DISABLED, rule)
    if pod.deleting and not pod.gone:
        return Verdict(pod, Hold.STOPPING)
    if pod.prevents_a_rerun:
        return Verdict(pod, Hold.REMOTE_COPY)
    if pod.group and pod.inactive:
        return Verdict(pod, Hold.AWAITING_REPLACEMENT)
    nothing_counts_it = pod.traits.serving or (pod.group and state.workload is None)
    if pod.succeeded and nothing_counts_it:
        return Verdict(pod, Hold.UNDELETED)
    return Verdict(pod, Hold.COUNTED)
