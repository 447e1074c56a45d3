"""Gives each pod of a group its verdict: a rule's release with its waits, or a hold.

Everything here is pure: no I/O, and no clock. When to act on a verdict is up to `plan`.
"""

from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.grounds import EVERY_POD, ITSELF, KUEUE_VERSION, Grounds
from podfinalizer.core.model import Group, Pod
from podfinalizer.core.policy import Policy, is_harmless
from podfinalizer.core.rules import RULES, Facts, MayCost, Rule
from podfinalizer.core.timers import Waits
from podfinalizer.core.waits import WAITS, Decision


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
    rule: Rule | None = None  # with a hold, the rule that it overrules
    grounds: Grounds = ITSELF
    last_owner: bool = False
    waits: Waits = ()
    asks_controller: bool = False  # what its maker wants could end a hold

    @property
    def releases(self) -> bool:
        return self.hold is None

    @property
    def hangs_on_its_maker(self) -> bool:
        blocks = (block for _, blocks in self.waits for block in blocks)
        return self.asks_controller or any(block.asks_controller for block in blocks)

    @property
    def reason(self) -> str:
        return self.hold or (self.rule.name if self.rule else "")


def decide(group: Group, policy: Policy, now: float) -> list[Verdict]:
    """Gives a verdict on each pod that carries the finalizer, in order of name."""
    facts = Facts(group, policy, now)
    pods = sorted(filter(group.carries_finalizer, group.pods), key=lambda pod: pod.name)
    released = {pod.uid: rule for pod in pods if (rule := facts.first_match(pod, RULES.values()))}
    decision = Decision(facts, released, last := last_owner(group, released))
    may_be_last = {last.uid} if last else set()
    if last and facts.workload and not group.surely_carries_finalizer(last):
        may_be_last = facts.workload.owners  # every owner's patch may have landed

    def verdict(pod: Pod) -> Verdict:
        if pod.uid not in released:
            found = _hold(pod, facts)
        else:
            judge = _as_last_owner if pod.uid in may_be_last else _release
            found = judge(pod, released[pod.uid], decision)
        return replace(found, asks_controller=True) if facts.may_be_unwanted else found

    return list(map(verdict, pods))


def last_owner(group: Group, released: Collection[str]) -> Pod | None:
    """The pod whose release would leave the Workload to the garbage collector."""
    workload = group.workload if released else None
    if workload is None or not workload.needs_an_owner or group.namespace_deleting:
        return None
    uids = workload.owners
    owners = [pod for pod in group.pods if pod.uid in uids]
    sure = group.surely_carries_finalizer
    if any(sure(pod) and pod.uid not in released for pod in owners):
        return None

    def least_in_the_way(pod: Pod) -> tuple[bool, bool, bool, bool, int, str]:
        return (
            sure(pod),  # holding a pod whose patch may have landed would hold nothing
            not pod.counts_as_success,
            not pod.traits.of_statefulset,
            is_harmless(pod, group),
            len(pod.name),  # with the name, the highest ordinal
            pod.name,
        )

    return max((pod for pod in owners if pod.uid in released), key=least_in_the_way, default=None)


def must_keep_workload(rule: Rule, active: bool) -> bool:
    return rule.may_cost < (MayCost.WORKLOAD if active else MayCost.DEACTIVATED_WORKLOAD)


def _as_last_owner(pod: Pod, rule: Rule, decision: Decision) -> Verdict:
    group, workload = decision.group, decision.workload
    if workload is None or not must_keep_workload(rule, workload.active):
        return _release(pod, rule, decision)
    if rule.may_cost is MayCost.NOTHING:
        return Verdict(pod, Hold.LAST_OWNER, rule, last_owner=True)
    # Only the deactivation holds it, and that is worth nothing once nobody wants the group.
    if abandoned := decision.facts.first_match(pod, [RULES["abandoned"]]):
        return _release(pod, abandoned, decision)
    asks = bool(pod.traits.controller) and not any(each.live for each in group.pods)
    if asks and _has_lost_its_maker(pod, group):
        return _release(pod, rule, decision, EVERY_POD)
    return Verdict(pod, Hold.LAST_OWNER, rule, last_owner=True, asks_controller=asks)


def _has_lost_its_maker(pod: Pod, group: Group) -> bool:
    controller, maker = group.controller_of(pod), group.maker_of(pod)
    if controller is None or maker is None:
        return False
    # A Deployment also deletes the ReplicaSets of its past revisions.
    return not controller.exists and not (maker.readable and maker.exists)


def _release(pod: Pod, rule: Rule, decision: Decision, grounds: Grounds = ITSELF) -> Verdict:
    grounds |= rule.grounds(pod, decision.facts)
    if decision.trusts_the_annotation:
        grounds |= KUEUE_VERSION
    waits = []
    for wait in WAITS:
        grounds |= wait.rests_on(pod, decision)
        if wait.applies(pod, decision):
            waits.append((wait, [found for each in wait.blocks if (found := each(pod, decision))]))
    return Verdict(pod, None, rule, grounds, pod is decision.last_owner, waits)


def _hold(pod: Pod, facts: Facts) -> Verdict:
    if pod.live:
        return Verdict(pod, Hold.LIVE)
    if not facts.group.workload_known:
        return Verdict(pod, Hold.WORKLOAD_UNKNOWN)
    if rule := facts.first_match(pod, RULES.values(), disabled=True):
        return Verdict(pod, Hold.DISABLED, rule)
    if pod.deleting and not pod.gone:
        return Verdict(pod, Hold.STOPPING)
    if pod.prevents_a_rerun:
        return Verdict(pod, Hold.REMOTE_COPY)
    if pod.group and pod.inactive:
        return Verdict(pod, Hold.AWAITING_REPLACEMENT)
    if pod.succeeded and (pod.traits.serving or (pod.group and facts.workload is None)):
        return Verdict(pod, Hold.UNDELETED)
    return Verdict(pod, Hold.COUNTED)
