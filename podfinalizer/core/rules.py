"""Decides which pods of a group may lose Kueue's finalizer. docs/rules.md says the same in prose.

Everything here is pure: no I/O, and no clock. When to act on a verdict is the planner's job.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from enum import StrEnum
from functools import cached_property
from itertools import takewhile

from msgspec import Struct

from podfinalizer.core.model import Group, Pod
from podfinalizer.core.policy import Policy, abandoned_after, same_name


class Rule(StrEnum):
    EVICTED = "evicted"
    STATEFULSET = "statefulset"
    SINGLE_POD = "single-pod"
    WORKLOAD_FINISHED = "workload-finished"
    WORKLOAD_DELETED = "workload-deleted"
    NO_WORKLOAD = "no-workload"
    SERVING_GONE = "serving-gone"
    REPLACED = "replaced"
    CANCELLED = "cancelled"
    ABANDONED = "abandoned"
    NAMESPACE_DELETED = "namespace-deleted"
    SAME_NAME = "same-name"
    DRAINED = "drained"


READ_THE_NAMESPACE = (Rule.ABANDONED, Rule.NAMESPACE_DELETED, Rule.SAME_NAME)
NEED_A_NEW_OWNER = (Rule.REPLACED, Rule.DRAINED)  # these never cost a group its Workload


class Hold(StrEnum):
    LIVE = "live"
    WORKLOAD_UNKNOWN = "workload-unknown"
    DISABLED = "disabled"
    LAST_OWNER = "last-owner"
    STOPPING = "stopping"
    AWAITING_REPLACEMENT = "awaiting-replacement"
    UNDELETED = "undeleted"
    COUNTED = "counted"


class HeadStart(StrEnum):
    """Who should move before a release."""

    KUBELET = "kubelet"
    ADOPTION = "adoption"
    KUEUE = "kueue"


class Verdict(Struct, frozen=True):
    pod: Pod
    reason: Rule | Hold
    waits_for: HeadStart | None = None
    last_owner: bool = False
    overruled: Rule | None = None  # the rule that matches a pod held as disabled or last-owner

    @property
    def releases(self) -> bool:
        return isinstance(self.reason, Rule)


def decide(group: Group, policy: Policy, now: float) -> list[Verdict]:
    """Gives a verdict on each pod that carries the finalizer, in order of name."""
    facts = _Facts(group, policy, now)
    pods = sorted(filter(group.carries_finalizer, group.pods), key=lambda pod: pod.name)
    released = {pod.uid: rule for pod in pods if (rule := _first_match(pod, facts, facts.enabled))}
    last = last_owner(group, released)
    # If every owner's patch may have landed, any one of them may be the last.
    in_doubt = last and not group.surely_carries_finalizer(last)
    may_be_last = facts.workload.owners if in_doubt and facts.workload else set()
    return [
        _release(pod, facts, released[pod.uid], pod is last, pod.uid in may_be_last)
        if pod.uid in released
        else _hold(pod, facts)
        for pod in pods
    ]


def abandoned_at(group: Group, policy: Policy) -> float:
    """When the group becomes abandoned if nothing changes."""
    if not all(pod.gone for pod in group.pods):
        return math.inf
    latest = max((pod.deleted_at or 0.0 for pod in group.pods), default=0.0)
    return latest + abandoned_after(group, policy)


def names_free_at(group: Group) -> float:
    """When the last deleted pod runs out of grace. Until then no replacement need exist."""
    stopping = (pod for pod in group.pods if not pod.gone)
    return max((pod.deleted_at or 0.0 for pod in stopping), default=0.0)


class _Facts:
    """What the rules ask about the whole group, each worked out at most once."""

    def __init__(self, group: Group, policy: Policy, now: float) -> None:
        self.group = group
        self.policy = policy
        self.now = now
        self.workload = group.workload
        rules = _RULES if group.key.group else _RULES_FOR_ANY_POD
        if not group.namespace_known:
            rules = {name: rule for name, rule in rules.items() if name not in READ_THE_NAMESPACE}
        self.enabled = {name: rule for name, rule in rules.items() if name not in policy.disabled}
        self.disabled = {name: rule for name, rule in rules.items() if name in policy.disabled}

    @cached_property
    def surplus(self) -> set[str]:
        return _surplus(self)

    @cached_property
    def cancelled(self) -> bool:
        # MultiKueue's pods run elsewhere: they are never bound here, but they do start.
        return all(
            pod.withdrawn and not pod.started and pod.termination_reason is None
            for pod in self.group.pods
        )

    @cached_property
    def stays_unretriable(self) -> bool:
        return self.group.has_live_unretriable_pod()

    @cached_property
    def abandoned(self) -> bool:
        return self.now >= abandoned_at(self.group, self.policy)


def _evicted(pod: Pod, facts: _Facts) -> bool:
    # Readmission clears the Workload's condition, and a pod that was deleted first never gets one.
    evicted = pod.marked_evicted or (facts.workload is not None and facts.workload.evicted)
    return pod.traits.serving and evicted and pod.deleting and pod.terminated


def _statefulset(pod: Pod, facts: _Facts) -> bool:
    return pod.traits.of_statefulset


def _single_pod(pod: Pod, facts: _Facts) -> bool:
    return not pod.group and pod.deleting


def _workload_finished(pod: Pod, facts: _Facts) -> bool:
    return facts.workload is not None and facts.workload.finished


def _workload_deleted(pod: Pod, facts: _Facts) -> bool:
    return facts.workload is not None and facts.workload.deleting and pod.deleting


def _no_workload(pod: Pod, facts: _Facts) -> bool:
    return facts.workload is None and (pod.failed or pod.gone)


def _serving_gone(pod: Pod, facts: _Facts) -> bool:
    return pod.traits.serving and pod.gone and (pod.succeeded or pod.traits.has_controller)


def _replaced(pod: Pod, facts: _Facts) -> bool:
    return pod.uid in facts.surplus


def _cancelled(pod: Pod, facts: _Facts) -> bool:
    return facts.cancelled


def _abandoned(pod: Pod, facts: _Facts) -> bool:
    return facts.abandoned


def _namespace_deleted(pod: Pod, facts: _Facts) -> bool:
    return facts.group.namespace_deleting and pod.deleting


def _same_name(pod: Pod, facts: _Facts) -> bool:
    return pod.gone and same_name(pod, facts.group)


def _drained(pod: Pod, facts: _Facts) -> bool:
    # If only this pod says that the group is not retriable, Kueue needs it to end the group.
    needed = not pod.traits.retriable and not facts.stays_unretriable
    return pod.drained and pod.failed and pod.deleting and not needed


_Table = dict[Rule, Callable[[Pod, _Facts], bool]]

# In order: the first rule that matches names the release.
_RULES_FOR_ANY_POD: _Table = {
    Rule.EVICTED: _evicted,
    Rule.STATEFULSET: _statefulset,
    Rule.SINGLE_POD: _single_pod,
}
_RULES: _Table = {
    **_RULES_FOR_ANY_POD,
    Rule.WORKLOAD_FINISHED: _workload_finished,
    Rule.WORKLOAD_DELETED: _workload_deleted,
    Rule.NO_WORKLOAD: _no_workload,
    Rule.SERVING_GONE: _serving_gone,
    Rule.REPLACED: _replaced,
    Rule.CANCELLED: _cancelled,
    Rule.ABANDONED: _abandoned,
    Rule.NAMESPACE_DELETED: _namespace_deleted,
    Rule.SAME_NAME: _same_name,
    Rule.DRAINED: _drained,
}
_BEFORE_REPLACED = set(takewhile(lambda rule: rule is not Rule.REPLACED, _RULES))


def _first_match(pod: Pod, facts: _Facts, rules: _Table) -> Rule | None:
    # No rule ever sees a live pod, or one whose Workload is unknown.
    if pod.live or not facts.group.workload_known:
        return None
    return next((name for name, matches in rules.items() if matches(pod, facts)), None)


def _surplus(facts: _Facts) -> set[str]:
    """The UIDs of the inactive pods whose place in their role has been taken."""
    sizes = dict(facts.workload.roles) if facts.workload else {}
    others: _Table = {
        name: rule for name, rule in facts.enabled.items() if name is not Rule.REPLACED
    }

    def turn(pod: Pod) -> tuple[int, bool, float, float, str]:
        # A pod that leaves anyway uses up the surplus, whichever rule it leaves by.
        rule = _first_match(pod, facts, others)
        leaves = not facts.group.carries_finalizer(pod) or rule in _BEFORE_REPLACED
        stays = 0 if leaves else 1 if rule else 2
        untried = pod.uid not in facts.group.maybe_patched
        stopped = min(
            (t for t in (pod.deleted_at, pod.failed_at) if t is not None), default=math.inf
        )
        return stays, untried, stopped, -pod.created_at, pod.name

    members: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in facts.group.pods:
        members[pod.traits.role].append(pod)
    surplus: set[str] = set()
    for role, pods in members.items():
        size = sizes.get(role)
        if role and size is not None and len(pods) > size:
            inactive = sorted((pod for pod in pods if pod.replaceable), key=turn)
            surplus.update(pod.uid for pod in inactive[: len(pods) - size])
    return surplus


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
    # Holding a pod whose patch may have landed would hold nothing, so it is the last choice.
    leaving = [pod for pod in owners if pod.uid in released]
    return max(leaving, key=lambda pod: (sure(pod), pod.name), default=None)


def _release(pod: Pod, facts: _Facts, rule: Rule, last_owner: bool, may_be_last: bool) -> Verdict:
    deactivated = facts.workload is not None and not facts.workload.active
    given_up = rule in (Rule.ABANDONED, Rule.CANCELLED)
    vital = rule in NEED_A_NEW_OWNER or (deactivated and not given_up)
    if vital and (last_owner or may_be_last):
        return Verdict(pod, Hold.LAST_OWNER, last_owner=True, overruled=rule)
    return Verdict(pod, rule, _head_start(pod, last_owner), last_owner)


def _head_start(pod: Pod, last_owner: bool) -> HeadStart | None:
    # Kueue takes a member without the finalizer for excess, and stalls if it vanishes just then.
    if pod.in_grace_period and not pod.traits.of_statefulset:
        return HeadStart.KUBELET
    if last_owner:
        return HeadStart.ADOPTION
    if not pod.deleting:
        return HeadStart.KUEUE
    return None


def _hold(pod: Pod, facts: _Facts) -> Verdict:
    if pod.live:
        return Verdict(pod, Hold.LIVE)
    if not facts.group.workload_known:
        return Verdict(pod, Hold.WORKLOAD_UNKNOWN)
    if rule := _first_match(pod, facts, facts.disabled):
        return Verdict(pod, Hold.DISABLED, overruled=rule)
    if pod.deleting and not pod.gone:
        return Verdict(pod, Hold.STOPPING)
    if pod.group and pod.inactive:
        return Verdict(pod, Hold.AWAITING_REPLACEMENT)
    if pod.succeeded and (pod.traits.serving or (pod.group and facts.workload is None)):
        return Verdict(pod, Hold.UNDELETED)
    return Verdict(pod, Hold.COUNTED)
