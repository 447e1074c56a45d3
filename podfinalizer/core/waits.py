"""The waits: who should move before a pod is released. docs/rules.md has the prose.

A wait is one record. `timers` has the one rule that times them all.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property

from msgspec import Struct

from podfinalizer.core.costs import Cost
from podfinalizer.core.grounds import ITSELF, KUEUE_VERSION, UNCHANGED_GROUP, Grounds
from podfinalizer.core.model import Group, Owner, Pod
from podfinalizer.core.policy import is_harmless, needs_its_name
from podfinalizer.core.rules import RULES, Facts

LONGEST_BLOCK = 300.0  # a healthy kubelet, controller manager or Kueue needs seconds
_ADOPTION = "Kueue to adopt a replacement"


class Block(Struct, frozen=True):
    """Something that must happen before a wait's head start begins."""

    awaits: str
    until: float | None = None  # where the objects name the moment at which we give up
    lasts: float = LONGEST_BLOCK  # otherwise, from when the block began
    asks_controller: bool = False  # no watch will say when it is over
    may_last_longer: bool = False  # once its maker has been read

    @property
    def key(self) -> tuple[str, float]:
        """Blocks share a timer only if they have one limit, so a long wait uses up no short one."""
        return self.awaits, self.lasts


class Decision:
    """What the rules have decided of a group. Each fact about it is worked out at most once."""

    def __init__(
        self, facts: Facts, released: Collection[str] = (), last_owner: Pod | None = None
    ) -> None:
        self.facts, self.group, self.workload = facts, facts.group, facts.workload
        self.released, self.last_owner = released, last_owner

    @cached_property
    def trusts_the_annotation(self) -> bool:
        """A pod's label names another group, and only Kueue's version says that this is ignored."""
        has_two_names = any(pod.traits.labelled_group for pod in self.group.pods)
        return has_two_names and self.group.kueue.reads_group_annotation

    @cached_property
    def last_final_delete(self) -> float:
        return max(map(_final_delete_by, self.group.pods))

    @cached_property
    def last_stop(self) -> float:
        return max((_final_delete_by(pod) for pod in self.group.pods if not pod.gone), default=0.0)

    @cached_property
    def will_finish(self) -> bool:
        """The group is not retriable, and all its pods are stopping."""
        at_work = self.workload is not None and self.workload.in_use
        stopping = not (self.group.namespace_deleting or any(pod.live for pod in self.group.pods))
        return at_work and self.facts.unretriable and stopping

    @cached_property
    def lasting_successes(self) -> set[str]:
        """The UIDs of the successes that stay even with a place vacant, as Kueue may admit them."""
        is_active = self.workload is not None and self.workload.active
        if self.group.kueue.admits_only_whole_groups or not is_active:
            return set()
        held = filter(self.group.carries_finalizer, self.group.pods)
        return {pod.uid for pod in held if pod.counts_as_success}

    @cached_property
    def has_successes_to_forget(self) -> bool:
        """One is on its way out, or Kueue counts more of them than will stay."""
        staying = Counter[str]()
        for pod in self.group.pods:
            lasts = pod.uid in self.lasting_successes
            if pod.deleting and pod.counts_as_success and not lasts:
                return True
            if pod.succeeded and (lasts or not pod.traits.of_statefulset):  # which deletes its own
                staying[pod.traits.role] += 1
        reclaimed = self.workload.reclaimed if self.workload else ()
        return any(count > staying[role] for role, count in reclaimed)

    @cached_property
    def _pods_in_crowded_roles(self) -> list[Pod]:
        """Such a role has too many pods, or a second controller that can bring that about."""
        return [
            pod
            for _, pods, spare in self.facts.roles
            if spare > 0 or len({pod.traits.controller for pod in pods}) > 1
            for pod in pods
        ]

    @cached_property
    def has_replaced_pods(self) -> bool:
        """Kueue is about to release a pod as replaced."""
        return any(map(self.group.is_inactive_to_kueue, self._pods_in_crowded_roles))

    @cached_property
    def has_replaced_exited_pods(self) -> bool:
        """A Kueue that replaces exited pods would be about to release one."""
        return any(pod.exited for pod in self._pods_in_crowded_roles)


class Wait(Struct, frozen=True):
    name: str
    waits_for: str
    applies: Callable[[Pod, Decision], bool]
    blocks: tuple[Callable[[Pod, Decision], Block | None], ...]  # one after another
    rests_on: Callable[[Pod, Decision], Grounds]  # whether it applies or not
    cost: Cost  # of a release that skips it
    why: str


def _final_delete_by(pod: Pod) -> float:
    """When a deleted pod had its final delete, or when we stop expecting that."""
    if pod.started:
        return (pod.deleted_at or 0.0) + LONGEST_BLOCK * pod.in_grace_period
    return 0.0 if pod.gone else pod.deleted_at or 0.0


def _final_deletes(pod: Pod, decision: Decision) -> Block:
    return Block("the kubelets to finish with the deleted pods", decision.last_final_delete)


def _is_in_its_grace_period(pod: Pod, decision: Decision) -> bool:
    return bool(pod.group) and pod.in_grace_period


def _own_final_delete(pod: Pod, decision: Decision) -> Block | None:
    # Without a start time there may be no kubelet at all, as in Kueue's own tests.
    return Block("its kubelet to finish with it", _final_delete_by(pod)) if pod.started else None


def _could_be_replaced(pod: Pod, decision: Decision) -> bool:
    workload, pods = decision.workload, decision.group.pods
    if pod is not decision.last_owner or workload is None or not _leaves_a_place(pod, decision):
        return False
    if workload.reclaimed and workload.holds_quota and decision.facts.unwanted:
        return False  # its successes go too, and Kueue could never evict the Workload again
    live_roles = {each.traits.role for each in pods if each.live}
    return not (live_roles and live_roles.isdisjoint(dict(workload.roles)))


def _leaves_a_place(pod: Pod, decision: Decision) -> bool:
    has_other_places = decision.workload is not None and decision.workload.size > 1
    return has_other_places or _can_be_replaced_in_place(pod, decision.group)


def _can_be_replaced_in_place(pod: Pod, group: Group) -> bool:
    """Kueue would adopt a new pod in this pod's place, while this pod still exists."""
    return group.is_inactive_to_kueue(pod) and not needs_its_name(pod, group)


def _other_releases(pod: Pod, decision: Decision) -> Block | None:
    return Block("the other pods to be released") if len(decision.released) > 1 else None


def _a_pod_to_adopt(pod: Pod, decision: Decision) -> Block | None:
    """Kueue adopts a pod that has succeeded meanwhile too, once the garbage collector lets it."""
    owners = decision.workload.owners if decision.workload else set()
    held = filter(decision.group.carries_finalizer, decision.group.pods)
    staying = (each for each in held if each.uid not in decision.released)
    active = (each for each in staying if not decision.group.is_inactive_to_kueue(each))
    new = {each for each in active if each.uid not in owners}
    vacant = decision.facts.vacant_roles(without=new)
    return Block(_ADOPTION) if any(each.traits.role in vacant for each in new) else None


def _a_pod_from_its_maker(pod: Pod, decision: Decision) -> Block | None:
    """Kueue alone keeps a harmless pod until it is replaced, so it gets all the time it can."""
    group, maker = decision.group, decision.group.maker_of(pod)
    exited_harmlessly = pod.exited and pod.started and _can_be_replaced_in_place(pod, group)
    patient = (is_harmless(pod, group) or exited_harmlessly) and not _is_abandoned(pod, decision)
    stopped_at = max(pod.failed_at or 0.0, pod.deleted_at or 0.0)
    if maker is None and pod.traits.controller:  # not read yet, or the read has failed
        return Block(_ADOPTION, asks_controller=True, may_last_longer=patient)
    if maker is None or not maker.readable:
        return Block(_ADOPTION, stopped_at + LONGEST_BLOCK) if patient else None
    if not maker.exists or maker.group != pod.group:
        return None
    if not maker.replicas:  # it may be scaled up again, as for a restart
        until = stopped_at + LONGEST_BLOCK
        return Block(_ADOPTION, until, asks_controller=True) if patient else None
    if _waits_for_this_pod(maker, pod, group):
        return None
    return Block(_ADOPTION, lasts=math.inf if patient else LONGEST_BLOCK, asks_controller=True)


def _waits_for_this_pod(maker: Owner, pod: Pod, group: Group) -> bool:
    """It makes no pod until this one has vanished."""
    if pod.name == maker.first_pod:
        return maker.ordered or maker.replicas == 1
    # A ReplicaSet that was scaled to 0 with its Deployment has noted so, and is no old revision.
    controller = group.controller_of(pod)
    return maker.recreates and not (controller and controller.deployment_replicas == 0)


def _is_abandoned(pod: Pod, decision: Decision) -> bool:
    return decision.facts.first_match(pod, [RULES["abandoned"]]) is not None


def _room_stays(pod: Pod, decision: Decision) -> Grounds:
    # Where no place is left, Kueue deletes new pods without pause, and none of them matters.
    if not (pod is decision.last_owner and _leaves_a_place(pod, decision)):
        return ITSELF
    abandoned = _is_abandoned(pod, decision)
    return RULES["abandoned"].grounds(pod, decision.facts) if abandoned else UNCHANGED_GROUP


def _keeps_a_stopped_group_short(pod: Pod, decision: Decision) -> bool:
    group, workload = decision.group, decision.workload
    if workload is None or not workload.in_use or group.namespace_deleting:
        return False
    stopped = workload.evicted or not workload.holds_quota
    return stopped and pod.failed and needs_its_name(pod, group)


def _would_let_kueue_readmit(pod: Pod, decision: Decision) -> bool:
    return _keeps_a_stopped_group_short(pod, decision) and decision.has_successes_to_forget


def _successes_really_last(pod: Pod, decision: Decision) -> Grounds:
    """If Kueue turns out to be new enough, the successes can go, and this pod must wait."""
    skips_the_wait = _keeps_a_stopped_group_short(pod, decision) and decision.lasting_successes
    return KUEUE_VERSION if skips_the_wait else ITSELF


def _successes(pod: Pod, decision: Decision) -> Block:
    return Block("the Succeeded pods to vanish, and Kueue to forget them")


def _kueue_may_release_too(pod: Pod, decision: Decision) -> bool:
    if not pod.deleting:
        return True
    if not pod.group or decision.group.namespace_deleting:
        return False
    if decision.workload is None:
        return decision.group.is_inactive_to_kueue(pod)
    may_end = not decision.workload.in_use or decision.facts.unretriable
    return may_end or decision.has_replaced_pods or _kueue_may_act_on_its_exit(pod, decision)


def _kueue_may_act_on_its_exit(pod: Pod, decision: Decision) -> bool:
    """Newer Kueues release a serving pod themselves, once it is evicted or replaced."""
    is_newer = decision.group.kueue.replaces_exited_pods
    if is_newer is False or not pod.traits.serving:
        return False
    if is_newer is None and not needs_its_name(pod, decision.group):
        # A late patch of Kueue's could hit no successor. But before the Workload is given up,
        # Kueue gets the time to say that it awaits a replacement.
        return _is_an_exited_last_owner(pod, decision)
    return _a_newer_kueue_would_release(pod, decision)


def _a_newer_kueue_would_release(pod: Pod, decision: Decision) -> bool:
    evicted = decision.workload is not None and decision.workload.evicted
    return pod.traits.serving and (evicted or decision.has_replaced_exited_pods)


def _is_an_exited_last_owner(pod: Pod, decision: Decision) -> bool:
    is_in_the_way = needs_its_name(pod, decision.group)
    return pod is decision.last_owner and pod.exited and not is_in_the_way


def _version_stays(pod: Pod, decision: Decision) -> Grounds:
    """Only proof of an older Kueue lets a pod skip a wait that a newer Kueue would need."""
    if decision.group.kueue.replaces_exited_pods is not False:
        return ITSELF
    if _is_an_exited_last_owner(pod, decision) or _a_newer_kueue_would_release(pod, decision):
        return KUEUE_VERSION
    return ITSELF


def _running_pods(pod: Pod, decision: Decision) -> Block | None:
    return Block("the group's pods to stop", decision.last_stop) if decision.will_finish else None


WAITS = (
    Wait(
        "kubelet",
        waits_for="kubelet",
        applies=_is_in_its_grace_period,
        blocks=(_own_final_delete,),
        rests_on=lambda pod, decision: ITSELF,
        cost=Cost.STALL,
        why="Kueue can stall if a pod without the finalizer vanishes while Kueue works on it.",
    ),
    Wait(
        "replacement",
        waits_for="adoption",
        applies=_could_be_replaced,
        blocks=(_final_deletes, _other_releases, _a_pod_to_adopt, _a_pod_from_its_maker),
        rests_on=_room_stays,
        cost=Cost.WORKLOAD,
        why="This pod is all that keeps the Workload until Kueue adopts a new pod.",
    ),
    Wait(
        "readmission",
        waits_for="adoption",
        applies=_would_let_kueue_readmit,
        blocks=(_successes,),
        rests_on=_successes_really_last,
        cost=Cost.READMISSION,
        why="Once this pod is replaced, Kueue admits the group, and its Succeeded pods must stay.",
    ),
    Wait(
        "kueue",
        waits_for="kueue",
        applies=_kueue_may_release_too,
        blocks=(_running_pods,),
        rests_on=_version_stays,
        cost=Cost.RACE,
        why="Kueue may be releasing pods here too, and its patch could hit a new pod of the name.",
    ),
)
