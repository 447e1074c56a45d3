"""The wait `replacement`: a Workload's last owner stays until Kueue has adopted a new pod."""

import math

from podfinalizer.core import reclaim
from podfinalizer.core.costs import Cost
from podfinalizer.core.group import Group
from podfinalizer.core.policy import is_harmless, needs_its_name
from podfinalizer.core.preconditions import NO_PRECONDITIONS, UNCHANGED_GROUP, Preconditions
from podfinalizer.core.rules import abandoned, is_abandoned
from podfinalizer.core.state import GroupState
from podfinalizer.core.waits.wait import LONGEST_BLOCK, Block, Decision, Wait, final_delete_by
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod

_ADOPTION = "Kueue to adopt a replacement"


def _could_be_replaced(pod: Pod, decision: Decision) -> bool:
    state = decision.state
    workload = state.workload
    if workload is None or not _is_a_last_owner_with_room(pod, decision):
        return False
    if workload.reclaimed and workload.holds_quota and reclaim.is_unwanted(state):
        return False  # its successes go too, and Kueue could never evict the Workload again
    # Kueue ignores a pod whose role the Workload lacks.
    roles_with_live_pods = [role for role in state.roles if role.count(lambda pod: pod.live)]
    return not roles_with_live_pods or any(role.in_workload for role in roles_with_live_pods)


def _is_a_last_owner_with_room(pod: Pod, decision: Decision) -> bool:
    """Return True if the pod is the last owner, and Kueue could adopt a new pod beside it."""
    if pod is not decision.last_owner:
        return False
    workload = decision.state.workload
    has_other_places = workload is not None and workload.size > 1
    return has_other_places or _can_be_replaced_in_place(pod, decision.state.group)


def _can_be_replaced_in_place(pod: Pod, group: Group) -> bool:
    """Return True if Kueue would adopt a new pod in this pod's place while this pod exists."""
    return group.is_inactive_to_kueue(pod) and not needs_its_name(pod, group)


def _final_deletes(pod: Pod, decision: Decision) -> Block:
    until = max(map(final_delete_by, decision.state.group.pods))
    return Block("the kubelets to finish with the deleted pods", until)


def _other_releases(pod: Pod, decision: Decision) -> Block | None:
    return Block("the other pods to be released") if len(decision.released) > 1 else None


def _a_pod_to_adopt(pod: Pod, decision: Decision) -> Block | None:
    """Block while a new pod exists that Kueue has yet to adopt, even if it has succeeded."""
    state = decision.state
    owners = state.workload.owners if state.workload else set()

    def awaits_adoption(other: Pod) -> bool:
        stays = state.group.carries_finalizer(other) and other.uid not in decision.released
        return stays and not state.group.is_inactive_to_kueue(other) and other.uid not in owners

    new_pods = set(filter(awaits_adoption, state.group.pods))
    vacant_roles = state.vacant_roles(without=new_pods)
    return Block(_ADOPTION) if any(new.traits.role in vacant_roles for new in new_pods) else None


def _a_pod_from_its_owner(pod: Pod, decision: Decision) -> Block | None:
    """Block while the pod's owner is expected to create a new pod. docs/rules.md has the table."""
    group = decision.state.group
    owner = group.replacing_owner_of(pod)
    is_patient = _can_wait_long(pod, decision.state)
    gives_up_at = max(pod.failed_at or 0.0, pod.deleted_at or 0.0) + LONGEST_BLOCK

    if owner is None and pod.traits.controller:  # it has not been read, or the read has failed
        return Block(_ADOPTION, asks_controller=True, may_last_longer=is_patient)
    if owner is None or not owner.readable:  # nobody can be asked
        return Block(_ADOPTION, gives_up_at) if is_patient else None
    if not owner.exists or owner.group != pod.group:
        return None
    if not owner.replicas:  # it may be scaled up again, as for a restart
        return Block(_ADOPTION, gives_up_at, asks_controller=True) if is_patient else None
    if _waits_for_this_pod(owner, pod, group):
        return None
    return Block(_ADOPTION, lasts=math.inf if is_patient else LONGEST_BLOCK, asks_controller=True)


def _can_wait_long(pod: Pod, state: GroupState) -> bool:
    """Return True for a pod that Kueue alone would keep until it is replaced, at no cost."""
    exited_harmlessly = pod.exited and pod.started and _can_be_replaced_in_place(pod, state.group)
    return (is_harmless(pod, state.group) or exited_harmlessly) and not is_abandoned(pod, state)


def _waits_for_this_pod(owner: Owner, pod: Pod, group: Group) -> bool:
    """Return True if the owner creates no pod until this pod has vanished."""
    if pod.name == owner.first_pod:
        return owner.ordered or owner.replicas == 1
    # A ReplicaSet that was scaled to 0 with its Deployment has noted so, and is no old revision.
    controller = group.controller_of(pod)
    was_scaled_to_zero = controller is not None and controller.deployment_replicas == 0
    return owner.recreates and not was_scaled_to_zero


def _no_new_pod_comes(pod: Pod, decision: Decision) -> Preconditions:
    # Where there is no room, Kueue deletes new pods without pause, and none of them matters.
    if not _is_a_last_owner_with_room(pod, decision):
        return NO_PRECONDITIONS
    if is_abandoned(pod, decision.state):
        return abandoned.preconditions(pod, decision.state)
    return UNCHANGED_GROUP


WAIT = Wait(
    "replacement",
    waits_for="adoption",
    applies=_could_be_replaced,
    blocks=(_final_deletes, _other_releases, _a_pod_to_adopt, _a_pod_from_its_owner),
    depends_on=_no_new_pod_comes,
    cost=Cost.WORKLOAD,
    why="This pod is all that keeps the Workload until Kueue adopts a new pod.",
)
