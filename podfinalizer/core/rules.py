"""The rules that release a pod, in the order in which they are tried. docs/rules.md has the prose.

A rule is one record. `verdicts` applies them, and no rule ever sees a live pod.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable
from enum import IntEnum
from functools import cached_property
from itertools import takewhile

from msgspec import Struct

from podfinalizer.core.grounds import (
    EVERY_POD,
    ITSELF,
    KUEUE_VERSION,
    NAMESPACE,
    Fact,
    Grounds,
    witness,
)
from podfinalizer.core.model import Group, Pod
from podfinalizer.core.policy import Policy, abandoned_at, needs_its_name, same_name


class MayCost(IntEnum):
    """The most that a rule may give up by releasing a Workload's last owner."""

    NOTHING = 0
    WORKLOAD = 1
    DEACTIVATED_WORKLOAD = 2


Test = Callable[[Pod, "Facts"], bool]
RestsOn = Grounds | Callable[[Pod, "Facts"], Grounds]


class Rule(Struct, frozen=True):
    name: str
    matches: Test
    rests_on: RestsOn
    may_cost: MayCost
    groups_only: bool
    despite_a_rerun: bool  # it frees even a pod that MultiKueue could then run again
    why: str

    def grounds(self, pod: Pod, facts: "Facts") -> Grounds:
        return self.rests_on if isinstance(self.rests_on, Grounds) else self.rests_on(pod, facts)


RULES: dict[str, Rule] = {}


def _rule(
    name: str,
    *,
    rests_on: RestsOn,
    may_cost: MayCost,
    groups_only: bool,
    despite_a_rerun: bool,
    why: str,
) -> Callable[[Test], Rule]:
    return lambda test: RULES.setdefault(
        name, Rule(name, test, rests_on, may_cost, groups_only, despite_a_rerun, why)
    )


class Facts:
    """What the rules ask about the whole group, each worked out at most once."""

    def __init__(self, group: Group, policy: Policy, now: float) -> None:
        self.group, self.policy, self.now = group, policy, now
        self.workload = group.workload

    def first_match(self, pod: Pod, rules: Iterable[Rule], disabled: bool = False) -> Rule | None:
        """Among those of the rules that are switched on, or else among those that are off."""
        group = self.group
        if pod.live or not group.workload_known:
            return None
        for rule in rules:
            applies = (rule.name in self.policy.disabled) == disabled and (
                group.key.group or not rule.groups_only
            )
            safe = rule.despite_a_rerun or not pod.prevents_a_rerun
            if not (applies and safe and rule.matches(pod, self)):
                continue
            if group.namespace_known or Fact.NAMESPACE not in rule.grounds(pod, self).reads:
                return rule
        return None

    def is_reclaimable(self, pod: Pod) -> bool:
        """If it vanished, Kueue could neither start a successor nor evict the pods that remain."""
        return self.why_not_reclaimable(pod) is None

    def why_not_reclaimable(self, pod: Pod) -> Grounds | None:
        """Kueue gives a success's quota back, and can book it again only while it holds none."""
        workload = self.workload
        if not (pod.counts_as_success and workload and workload.in_use):
            return ITSELF
        if not (workload.holds_quota or workload.active):
            return ITSELF
        if not workload.holds_quota and (vacancy := self.vacancy):
            named = ITSELF if vacancy.traits.of_statefulset else NAMESPACE
            return witness(vacancy) | EVERY_POD | KUEUE_VERSION | named
        return EVERY_POD if pod.traits.of_statefulset and self.unwanted else None

    def vacant_roles(self, without: Container[Pod] = ()) -> set[str]:
        """Those that have a free place as Kueue counts them, leaving these pods out."""
        roles = self.workload.roles if self.workload else ()
        active = (pod for pod in self.group.pods if not self.group.is_inactive_to_kueue(pod))
        taken = Counter(pod.traits.role for pod in active if pod not in without)
        return {role for role, size in roles if taken[role] < (size or 0)}

    @cached_property
    def vacancy(self) -> Pod | None:
        """A Failed pod that keeps its replacement out, and so keeps Kueue from admitting."""
        group = self.group
        if not group.kueue.admits_only_whole_groups:
            return None
        if any(pod.traits.fast_admission or pod.traits.prebuilt for pod in group.pods):
            return None  # every Kueue admits these groups while they lack a pod
        vacant = self.vacant_roles()
        vacancies = (
            pod
            for pod in group.pods
            if pod.failed and needs_its_name(pod, group) and group.surely_carries_finalizer(pod)
            if pod.traits.role in vacant
        )
        return min(vacancies, key=lambda pod: pod.name, default=None)

    @cached_property
    def may_be_unwanted(self) -> bool:
        """Every pod is gone, and it is up to their makers whether a StatefulSet's success goes."""
        pods, in_use = self.group.pods, self.workload is not None and self.workload.in_use
        kept = any(pod.traits.of_statefulset and pod.counts_as_success for pod in pods)
        return in_use and kept and all(pod.gone and pod.traits.controller for pod in pods)

    @cached_property
    def unwanted(self) -> bool:
        """Every pod is gone, and their makers are known to want no more."""
        makers = map(self.group.maker_of, self.group.pods)
        return all(pod.gone for pod in self.group.pods) and all(
            maker and maker.wants_no_pods for maker in makers
        )

    @cached_property
    def cancelled(self) -> bool:
        # MultiKueue's pods run elsewhere: they are never bound here, and once one is deleted, even
        # its start is no longer copied back.
        return not (self.workload and self.workload.remote) and all(
            pod.withdrawn and not pod.started and pod.termination_reason is None
            for pod in self.group.pods
        )

    @cached_property
    def abandoned(self) -> bool:
        return self.now >= abandoned_at(self.group, self.policy)

    @cached_property
    def unretriable(self) -> bool:
        """Kueue ends such a group once its pods have stopped, and releases them all."""
        return any(not (pod.traits.retriable or pod.traits.serving) for pod in self.group.pods)

    @cached_property
    def live_unretriable_pod(self) -> Pod | None:
        found = (pod for pod in self.group.pods if pod.live and not pod.traits.retriable)
        return min(found, key=lambda pod: (pod.created_at, pod.name), default=None)

    @cached_property
    def roles(self) -> list[tuple[str, list[Pod], int]]:
        """Each role, its pods, and by how many those are more than the Workload has room for."""
        sizes = dict(self.workload.roles) if self.workload else {}
        members: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in self.group.pods:
            members[pod.traits.role].append(pod)
        return [
            (role, pods, len(pods) - size if role and (size := sizes.get(role)) is not None else 0)
            for role, pods in members.items()
        ]

    @cached_property
    def surplus(self) -> dict[str, Grounds]:
        """By UID, the inactive pods whose place in their role has been taken."""
        surplus: dict[str, Grounds] = {}
        for _, pods, spare in self.roles:
            if spare > 0:
                inactive = sorted((pod for pod in pods if pod.replaceable), key=self._surplus_order)
                active = sorted((pod for pod in pods if not pod.replaceable), key=_excess_order)
                # While the pods that fill the role's places stay, no other change matters.
                fill = frozenset(pod.uid for pod in (inactive + active)[spare:])
                grounds = Grounds(witnesses=fill)
                surplus |= {pod.uid: grounds for pod in inactive[:spare]}
        return surplus

    def other_match(self, pod: Pod) -> Rule | None:
        return self.first_match(pod, (rule for rule in RULES.values() if rule is not _replaced))

    def _surplus_order(self, pod: Pod) -> tuple[int, bool, float, float, str]:
        # A pod that leaves anyway uses up the surplus, whichever rule it leaves by.
        earlier = takewhile(lambda rule: rule is not _replaced, RULES.values())
        leaves = not self.group.carries_finalizer(pod) or self.first_match(pod, earlier)
        stays = 0 if leaves else 1 if self.other_match(pod) else 2
        untried = pod.uid not in self.group.maybe_patched
        stopped = min(
            (t for t in (pod.deleted_at, pod.failed_at) if t is not None), default=math.inf
        )
        return stays, untried, stopped, -pod.created_at, pod.name


def _excess_order(pod: Pod) -> tuple[bool, bool, float]:
    """Lowest for the pods that Kueue deletes first as excess."""
    return pod.live and pod.has_finalizer, not pod.gated, -pod.created_at


@_rule(
    "evicted",
    rests_on=ITSELF,
    may_cost=MayCost.WORKLOAD,
    groups_only=False,
    despite_a_rerun=False,
    why="It was evicted and has terminated, and a serving group counts no successes.",
)
def _evicted(pod: Pod, facts: Facts) -> bool:
    # Readmission clears the Workload's condition, and a pod that was deleted first never gets one.
    evicted = pod.marked_evicted or (facts.workload is not None and facts.workload.evicted)
    return pod.traits.serving and evicted and pod.deleting and pod.terminated


def _not_being_reclaimable(pod: Pod, facts: Facts) -> Grounds:
    return facts.why_not_reclaimable(pod) or ITSELF


@_rule(
    "statefulset",
    rests_on=_not_being_reclaimable,
    may_cost=MayCost.WORKLOAD,
    groups_only=False,
    despite_a_rerun=False,
    why="It is a StatefulSet's pod, and its replacement needs its name.",
)
def _statefulset(pod: Pod, facts: Facts) -> bool:
    return pod.traits.of_statefulset and not facts.is_reclaimable(pod)


@_rule(
    "single-pod",
    rests_on=ITSELF,
    may_cost=MayCost.WORKLOAD,
    groups_only=False,
    despite_a_rerun=False,
    why="It is deleted and in no group; Kueue cleans up its Workload.",
)
def _single_pod(pod: Pod, facts: Facts) -> bool:
    return not pod.group and pod.deleting


@_rule(
    "workload-finished",
    rests_on=ITSELF,
    may_cost=MayCost.WORKLOAD,
    groups_only=True,
    despite_a_rerun=True,
    why="Its Workload has finished, so the counting is over.",
)
def _workload_finished(pod: Pod, facts: Facts) -> bool:
    return facts.workload is not None and facts.workload.finished


@_rule(
    "workload-deleted",
    rests_on=ITSELF,
    may_cost=MayCost.WORKLOAD,
    groups_only=True,
    despite_a_rerun=False,
    why="It is being deleted, and so is its Workload.",
)
def _workload_deleted(pod: Pod, facts: Facts) -> bool:
    return facts.workload is not None and facts.workload.deleting and pod.deleting


@_rule(
    "no-workload",
    rests_on=ITSELF,
    may_cost=MayCost.NOTHING,
    groups_only=True,
    despite_a_rerun=False,
    why="Its group has no Workload, so nothing counts it.",
)
def _no_workload(pod: Pod, facts: Facts) -> bool:
    return facts.workload is None and (pod.failed or pod.gone)


@_rule(
    "serving-gone",
    rests_on=ITSELF,
    may_cost=MayCost.WORKLOAD,
    groups_only=True,
    despite_a_rerun=False,
    why="It will never run again, and a serving group counts no successes.",
)
def _serving_gone(pod: Pod, facts: Facts) -> bool:
    return pod.traits.serving and pod.gone and (pod.succeeded or pod.traits.has_controller)


def _its_successors(pod: Pod, facts: Facts) -> Grounds:
    # If a later rule frees it too, a replacement that comes and goes must not keep it waiting.
    other = facts.other_match(pod)
    return other.grounds(pod, facts) if other else facts.surplus[pod.uid]


@_rule(
    "replaced",
    rests_on=_its_successors,
    may_cost=MayCost.NOTHING,
    groups_only=True,
    despite_a_rerun=False,
    why="Another pod has taken its place in its role.",
)
def _replaced(pod: Pod, facts: Facts) -> bool:
    return pod.uid in facts.surplus


@_rule(
    "cancelled",
    rests_on=EVERY_POD,
    may_cost=MayCost.DEACTIVATED_WORKLOAD,
    groups_only=True,
    despite_a_rerun=False,
    why="The whole group was deleted before it ran.",
)
def _cancelled(pod: Pod, facts: Facts) -> bool:
    return facts.cancelled


@_rule(
    "abandoned",
    rests_on=NAMESPACE | EVERY_POD,
    may_cost=MayCost.DEACTIVATED_WORKLOAD,
    groups_only=True,
    despite_a_rerun=True,
    why="The whole group has been gone for longer than `abandoned-after`.",
)
def _abandoned(pod: Pod, facts: Facts) -> bool:
    return facts.abandoned


@_rule(
    "namespace-deleted",
    rests_on=NAMESPACE,
    may_cost=MayCost.DEACTIVATED_WORKLOAD,
    groups_only=True,
    despite_a_rerun=True,
    why="Its Namespace is being deleted, so no replacement can come.",
)
def _namespace_deleted(pod: Pod, facts: Facts) -> bool:
    return facts.group.namespace_deleting and pod.deleting


@_rule(
    "same-name",
    rests_on=lambda pod, facts: NAMESPACE | _not_being_reclaimable(pod, facts),
    may_cost=MayCost.WORKLOAD,
    groups_only=True,
    despite_a_rerun=False,
    why="It is gone, and `same-name` says that its replacement needs its name.",
)
def _same_name(pod: Pod, facts: Facts) -> bool:
    return pod.gone and same_name(pod, facts.group) and not facts.is_reclaimable(pod)


def _live_unretriable_pod(pod: Pod, facts: Facts) -> Grounds:
    if pod.traits.retriable or (heir := facts.live_unretriable_pod) is None:
        return ITSELF
    return witness(heir, Fact.EVERY_POD)


@_rule(
    "drained",
    rests_on=_live_unretriable_pod,
    may_cost=MayCost.NOTHING,
    groups_only=True,
    despite_a_rerun=False,
    why="A drain evicted it and waits for it to vanish, and Kueue counts no failures.",
)
def _drained(pod: Pod, facts: Facts) -> bool:
    # If only this pod says that the group is not retriable, Kueue needs it to end the group.
    needed = not pod.traits.retriable and not facts.live_unretriable_pod
    return pod.drained and pod.failed and pod.deleting and not needed
