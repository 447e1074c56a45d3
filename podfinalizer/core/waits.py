"""The waits: who should move before a pod is released. docs/rules.md has the prose.

A wait is one record. `timers` has the one rule that times them all.
"""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property

from msgspec import Struct

from podfinalizer.core.costs import Cost
from podfinalizer.core.grounds import EVERY_POD, ITSELF, UNCHANGED_GROUP, Grounds
from podfinalizer.core.model import Pod, Workload
from podfinalizer.core.policy import needs_its_name
from podfinalizer.core.rules import Facts

LONGEST_BLOCK = 300.0  # a healthy kubelet, controller manager or Kueue needs seconds


class Block(Struct, frozen=True):
    """Something that must happen before a wait's head start begins."""

    awaits: str
    until: float | None = None  # where the objects name the moment at which we give up
    lasts: float = LONGEST_BLOCK  # otherwise, from when the block began
    asks_controller: bool = False  # no watch will say when it is over


class Decision:
    """What the rules have decided of a group. Each fact about it is worked out at most once."""

    def __init__(
        self, facts: Facts, released: Collection[str] = (), last_owner: Pod | None = None
    ) -> None:
        self.facts, self.group, self.workload = facts, facts.group, facts.workload
        self.released, self.last_owner = released, last_owner

    @cached_property
    def last_final_delete(self) -> float:
        return max(map(_final_delete_by, self.group.pods))

    @cached_property
    def last_stop(self) -> float:
        return max((_final_delete_by(pod) for pod in self.group.pods if not pod.gone), default=0.0)

    @cached_property
    def has_replaced_pods(self) -> bool:
        """Kueue is about to release a pod as replaced. A second controller can bring that about."""
        return any(
            any(pod.inactive_to_kueue for pod in pods)
            and (spare > 0 or len({pod.traits.controller for pod in pods}) > 1)
            for _, pods, spare in self.facts.roles
        )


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
    # Kueue cannot evict a Workload that has lost a Succeeded pod, so that is not worth keeping.
    spent = workload.reclaimed or any(each.succeeded and each.counts_as_success for each in pods)
    live_roles = {each.traits.role for each in pods if each.live}
    return not (spent or (live_roles and live_roles.isdisjoint(dict(workload.roles))))


def _leaves_a_place(pod: Pod, decision: Decision) -> bool:
    has_other_places = decision.workload is not None and decision.workload.size > 1
    return has_other_places or (pod.inactive_to_kueue and not needs_its_name(pod, decision.group))


def _other_releases(pod: Pod, decision: Decision) -> Block | None:
    return Block("the other pods to be released") if len(decision.released) > 1 else None


def _expected_replacement(pod: Pod, decision: Decision) -> Block | None:
    awaits = "Kueue to adopt a replacement"
    if decision.workload and _has_a_pod_to_adopt(decision.workload, decision.group.pods):
        return Block(awaits)
    controller = decision.group.controller_of(pod)
    if controller is None:  # not read yet, or the read has failed
        return Block(awaits, asks_controller=True) if pod.traits.controller else None
    makes_pods = controller.exists and controller.replicas > 0 and controller.group == pod.group
    expected = makes_pods and pod.name != controller.first_ordered_pod
    return Block(awaits, asks_controller=True) if expected else None


def _has_a_pod_to_adopt(workload: Workload, pods: Collection[Pod]) -> bool:
    owners = workload.owners
    new = {pod for pod in pods if pod.live and pod.has_finalizer and pod.uid not in owners}
    taken = Counter(pod.traits.role for pod in pods if not (pod in new or pod.inactive_to_kueue))
    vacant = {role for role, size in workload.roles if taken[role] < (size or 0)}
    return any(pod.traits.role in vacant for pod in new)


def _late_garbage_collector(pod: Pod, decision: Decision) -> Block | None:
    """With no controller to ask, this is the one sign that the controller manager is behind."""
    controller, present = decision.group.controller_of(pod), {p.uid for p in decision.group.pods}
    is_late = decision.workload and decision.workload.owners - present
    if pod.started and is_late and not (controller and controller.readable):
        return Block("the garbage collector to notice the pods that have vanished", lasts=30.0)
    return None


def _room_stays(pod: Pod, decision: Decision) -> Grounds:
    # Where no place is left, Kueue deletes new pods without pause, and none of them matters.
    matters = pod is decision.last_owner and _leaves_a_place(pod, decision)
    return UNCHANGED_GROUP if matters else ITSELF


def _could_become_reclaimable(pod: Pod, decision: Decision) -> bool:
    group, workload = decision.group, decision.workload
    if workload is None or not workload.in_use or group.namespace_deleting:
        return False
    may_run = workload.active or workload.holds_quota
    alone = workload.size == len(group.pods) == 1
    return pod.counts_as_success and needs_its_name(pod, group) and may_run and not alone


def _readmission(pod: Pod, decision: Decision) -> Block | None:
    at_risk = decision.facts.was_reclaimed(pod) and not decision.facts.all_gone
    return Block("Kueue to admit the group again") if at_risk else None


def _all_stay_gone(pod: Pod, decision: Decision) -> Grounds:
    relies_on_it = decision.facts.was_reclaimed(pod) and decision.facts.all_gone
    return EVERY_POD if relies_on_it else ITSELF


def _kueue_may_release_too(pod: Pod, decision: Decision) -> bool:
    if not pod.deleting:
        return True
    if not pod.group or decision.group.namespace_deleting:
        return False
    if decision.workload is None:
        return pod.inactive_to_kueue
    ends = not decision.workload.in_use or decision.facts.kueue_will_finish
    return ends or decision.has_replaced_pods


def _running_pods(pod: Pod, decision: Decision) -> Block | None:
    finishes = decision.facts.kueue_will_finish
    return Block("the group's pods to stop", decision.last_stop) if finishes else None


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
        blocks=(_final_deletes, _other_releases, _expected_replacement, _late_garbage_collector),
        rests_on=_room_stays,
        cost=Cost.WORKLOAD,
        why="This pod is all that keeps the Workload until Kueue adopts a new pod.",
    ),
    Wait(
        "readmission",
        waits_for="adoption",
        applies=_could_become_reclaimable,
        blocks=(_final_deletes, _readmission),
        rests_on=_all_stay_gone,
        cost=Cost.RECLAIMABLE,
        why="If Kueue admitted the group just after the release, it could never evict it again.",
    ),
    Wait(
        "kueue",
        waits_for="kueue",
        applies=_kueue_may_release_too,
        blocks=(_running_pods,),
        rests_on=lambda pod, decision: ITSELF,
        cost=Cost.RACE,
        why="Kueue may be releasing pods here too, and its patch could hit a new pod of the name.",
    ),
)
