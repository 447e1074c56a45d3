"""Gives each pod of a group its verdict: a rule's release and who moves first, or a hold.

Everything here is pure: no I/O, and no clock. When to act on a verdict is the planner's job.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.model import Group, Pod, Workload
from podfinalizer.core.policy import Policy, needs_its_name
from podfinalizer.core.rules import ITSELF, RULES, Facts, Grounds, MayCost, Rule

KUBELET_PATIENCE = 300.0  # past the grace period; a healthy kubelet needs seconds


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


class HeadStart(StrEnum):
    """Who should move before a release."""

    KUBELET = "kubelet"
    ADOPTION = "adoption"
    KUEUE = "kueue"


class Verdict(Struct, frozen=True, gc=False):
    pod: Pod
    hold: Hold | None = None
    rule: Rule | None = None  # with a hold, the rule that it overrules
    grounds: Grounds = ITSELF
    last_owner: bool = False
    waits_for: HeadStart | None = None
    # While kubelets finish, a head start neither begins before the one nor ends before the other.
    begins_at: float = 0.0
    lasts_until: float = 0.0
    # A last owner's can be put off, and drawn out, each for a few head starts at the most.
    behind_other_owners: bool = False
    adoption_under_way: bool = False

    @property
    def releases(self) -> bool:
        return self.hold is None

    @property
    def reason(self) -> str:
        return self.hold or (self.rule.name if self.rule else "")

    @property
    def stopping_until(self) -> float:
        return max(self.begins_at, self.lasts_until)


def decide(group: Group, policy: Policy, now: float) -> list[Verdict]:
    """Gives a verdict on each pod that carries the finalizer, in order of name."""
    facts = Facts(group, policy, now)
    pods = sorted(filter(group.carries_finalizer, group.pods), key=lambda pod: pod.name)
    released = {pod.uid: rule for pod in pods if (rule := facts.first_match(pod, RULES.values()))}
    last = last_owner(group, released)
    # If every owner's patch may have landed, any one of them may be the last.
    in_doubt = last and not group.surely_carries_finalizer(last)
    may_be_last = facts.workload.owners if in_doubt and facts.workload else set()
    free_at = max(map(_place_free_at, group.pods)) if released else 0.0
    verdicts = [
        _release(pod, facts, released[pod.uid], pod is last, pod.uid in may_be_last, free_at)
        if pod.uid in released
        else _hold(pod, facts)
        for pod in pods
    ]
    kept = (pod for pod in pods if pod is last or pod.uid not in released)
    if released and _kueue_could_keep_others(kept, facts):
        return [
            replace(each, waits_for=each.waits_for or HeadStart.KUEUE) if each.releases else each
            for each in verdicts
        ]
    return verdicts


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


def must_keep_workload(rule: Rule, active: bool) -> bool:
    return rule.may_cost < (MayCost.WORKLOAD if active else MayCost.DEACTIVATED_WORKLOAD)


def could_stall_kueue(pod: Pod, facts: Facts) -> bool:
    """Kueue takes a member without the finalizer for excess, and stalls if it vanishes just then.

    A StatefulSet's own replacement cannot come before that. But while a kubelet takes its time,
    the set can be scaled up, or the Workload that this pod owns deactivated.
    """
    exposed = (pod.group and pod.started) or pod.traits.role in facts.crowded_roles
    return pod.in_grace_period and bool(exposed or not pod.traits.of_statefulset)


def _release(
    pod: Pod, facts: Facts, rule: Rule, is_last: bool, may_be_last: bool, free_at: float
) -> Verdict:
    group, workload = facts.group, facts.workload
    if (is_last or may_be_last) and workload and must_keep_workload(rule, workload.active):
        return Verdict(pod, Hold.LAST_OWNER, rule, last_owner=True)
    # No replacement can be adopted while it is the only pod and has the replacement's name.
    alone = workload and workload.size == len(group.pods) == 1 and needs_its_name(pod, group)
    adoption = (is_last or _could_become_reclaimable(pod, facts)) and not alone
    begins_at = _adoption_begins_at(pod, facts, is_last, free_at) if adoption else 0.0
    if facts.doomed and needs_its_name(pod, group):
        begins_at = max(begins_at, free_at)
    waits_for, lasts_until = None, 0.0
    if could_stall_kueue(pod, facts):
        waits_for, lasts_until = HeadStart.KUBELET, _kubelet_given_up_at(pod)
    elif adoption:
        waits_for, lasts_until = HeadStart.ADOPTION, _readmission_given_up_at(pod, facts)
    elif not pod.deleting or _may_revive(group) or _kueue_could_mistake_its_successor(pod, facts):
        waits_for = HeadStart.KUEUE
    grounds = rule.grounds(pod, facts)
    verdict = Verdict(pod, None, rule, grounds, is_last, waits_for, begins_at, lasts_until)
    if is_last and adoption and workload and _worth_a_longer_wait(pod, group, workload):
        owners = workload.owners - {pod.uid}
        behind = any(each.uid in owners and group.carries_finalizer(each) for each in group.pods)
        under_way = behind or _adoption_is_under_way(group, workload)
        return replace(verdict, behind_other_owners=behind, adoption_under_way=under_way)
    return verdict


def _worth_a_longer_wait(pod: Pod, group: Group, workload: Workload) -> bool:
    """Not if there may be no kubelet, or if a success that has left would jam what is kept."""
    spent = any(each.counts_as_success and not each.live for each in group.pods)
    return pod.started and not (spent or workload.reclaimed)


def _adoption_is_under_way(group: Group, workload: Workload) -> bool:
    """Only Kueue, or the controller manager, has yet to catch up."""
    owners = workload.owners
    # Until the garbage collector drops a vanished owner, Kueue adopts no pod of its name.
    if owners - {pod.uid for pod in group.pods}:
        return True
    newcomers = {p.uid for p in group.pods if p.live and p.has_finalizer and p.uid not in owners}
    # Kueue takes even a Succeeded serving pod for active, and adopts nobody in its place.
    taken = Counter(
        p.traits.role for p in group.pods if not (p.uid in newcomers or p.failed or p.withdrawn)
    )
    vacant = {role for role, size in workload.roles if taken[role] < (size or 0)}
    return any(pod.uid in newcomers and pod.traits.role in vacant for pod in group.pods)


def _could_become_reclaimable(pod: Pod, facts: Facts) -> bool:
    """Another pod's replacement, or a readmission, can make it so at any moment.

    If that came between our read and Kueue's next look at the pods, the group would be jammed.
    """
    group, workload = facts.group, facts.workload
    if workload is None or not workload.in_use or group.namespace_deleting:
        return False
    return (
        (workload.active or workload.holds_quota)
        and pod.counts_as_success
        and needs_its_name(pod, group)
    )


def _kueue_could_mistake_its_successor(pod: Pod, facts: Facts) -> bool:
    """Kueue may be about to release it too, and does that by name.

    If we were just ahead, its patch would strip the successor, and it would wait for this pod.
    """
    workload, group = facts.workload, facts.group
    if workload is None or group.namespace_deleting or not needs_its_name(pod, group):
        return False
    ending = not workload.in_use or facts.doomed
    return ending or (pod.traits.role in facts.crowded_roles and not pod.succeeded)


def _may_revive(group: Group) -> bool:
    """An admission that was already on its way erases `Finished`, and the pods count again."""
    workload = group.workload
    return bool(workload and workload.finished and not workload.holds_quota)


def _kueue_could_keep_others(kept: Iterable[Pod], facts: Facts) -> bool:
    """Of more inactive pods than places, Kueue may release those that we keep, and keep the rest.

    If both acted at once, no owner would be left.
    """
    workload = facts.workload
    if workload is None or not workload.needs_an_owner or facts.group.namespace_deleting:
        return False
    owners = workload.owners
    if any(pod.uid in owners and not (pod.failed or pod.withdrawn) for pod in kept):
        return False
    places = ((pods, len(pods) - spare) for _, pods, spare in facts.roles)
    return any(sum(pod.inactive for pod in pods) > size for pods, size in places)


def _adoption_begins_at(pod: Pod, facts: Facts, is_last: bool, places_free_at: float) -> float:
    if not is_last:
        return places_free_at
    group, workload = facts.group, facts.workload
    gone = [each for each in group.pods if each.gone and each is not pod]
    # A replacement that was adopted and then stopped has a successor of its own to wait for.
    moments = [each.deleted_at or 0.0 for each in gone if each.started]
    if workload and not (workload.holds_quota or pod.counts_as_success):
        # Successes wait too, and no replacement can come for them until they have gone.
        held = filter(group.carries_finalizer, gone)
        waiting = (each for each in held if _could_become_reclaimable(each, facts))
        moments += [(each.deleted_at or 0.0) + KUBELET_PATIENCE for each in waiting]
    return max([places_free_at, *moments])


def _readmission_given_up_at(pod: Pod, facts: Facts) -> float:
    """With its quota given back already, an admission just after our patch would jam the group."""
    reclaimed = facts.workload is not None and pod.traits.role in dict(facts.workload.reclaimed)
    at_risk = reclaimed and not facts.all_gone and _could_become_reclaimable(pod, facts)
    return (pod.deleted_at or 0.0) + KUBELET_PATIENCE if at_risk else 0.0


def _kubelet_given_up_at(pod: Pod) -> float:
    # Without a start time there may be no kubelet at all, as in Kueue's own tests.
    awaited = pod.in_grace_period and pod.started
    return (pod.deleted_at or 0.0) + KUBELET_PATIENCE if awaited else 0.0


def _place_free_at(pod: Pod) -> float:
    """Until then a deleted pod has its name and its place, so no replacement need exist."""
    return _kubelet_given_up_at(pod) if pod.gone else pod.deleted_at or 0.0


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
