"""The wait `kueue`: where Kueue has releases of its own to make, Kueue goes first."""

from collections.abc import Iterator

from podfinalizer.core.costs import Cost
from podfinalizer.core.policy import needs_its_name
from podfinalizer.core.preconditions import KUEUE_VERSION, NO_PRECONDITIONS, Preconditions
from podfinalizer.core.state import GroupState, once_per_group
from podfinalizer.core.unretriable import is_unretriable
from podfinalizer.core.waits.wait import Block, Decision, Wait, final_delete_by
from podfinalizer.objects.pods import Pod


def _kueue_may_release_too(pod: Pod, decision: Decision) -> bool:
    state = decision.state
    if not pod.deleting:
        return True
    if not pod.group or state.group.namespace_deleting:
        return False
    if state.workload is None:
        return state.group.is_inactive_to_kueue(pod)
    if not state.workload.in_use or is_unretriable(state):
        return True
    return _has_replaced_pods(state) or _a_newer_kueue_may_act(pod, decision)


@once_per_group
def _has_replaced_pods(state: GroupState) -> bool:
    """Return True if Kueue is about to release a pod as replaced."""
    return any(map(state.group.is_inactive_to_kueue, _pods_in_crowded_roles(state)))


@once_per_group
def _has_replaced_exited_pods(state: GroupState) -> bool:
    return any(pod.exited for pod in _pods_in_crowded_roles(state))


def _pods_in_crowded_roles(state: GroupState) -> Iterator[Pod]:
    """Yield the pods of each role with too many pods, or with two controllers that create pods."""
    for role in state.roles:
        controllers = {pod.traits.controller for pod in role.pods}
        if role.spare_pods or len(controllers) > 1:
            yield from role.pods


def _a_newer_kueue_may_act(pod: Pod, decision: Decision) -> bool:
    group = decision.state.group
    is_newer = group.kueue.replaces_exited_pods
    if is_newer is False:
        return False
    if is_newer is None and not needs_its_name(pod, group):
        # A late patch of Kueue's could hit no successor. But before the Workload is given up,
        # Kueue gets the time to say that it awaits a replacement.
        return _is_an_exited_last_owner(pod, decision)
    return _a_newer_kueue_would_release(pod, decision.state)


def _a_newer_kueue_would_release(pod: Pod, state: GroupState) -> bool:
    """Return True for a serving pod that is evicted or replaced, which a newer Kueue releases."""
    return pod.traits.serving and (state.has_evicted_workload or _has_replaced_exited_pods(state))


def _is_an_exited_last_owner(pod: Pod, decision: Decision) -> bool:
    is_in_the_way = needs_its_name(pod, decision.state.group)
    return pod is decision.last_owner and pod.exited and not is_in_the_way


@once_per_group
def _running_pods_of_an_ending_group(state: GroupState) -> Block | None:
    """Block while Kueue waits for the pods of an unretriable group to stop, to finish the group."""
    pods = state.group.pods
    if not state.has_workload_in_use or not is_unretriable(state):
        return None
    if state.group.namespace_deleting or any(pod.live for pod in pods):
        return None
    until = max((final_delete_by(pod) for pod in pods if not pod.gone), default=0.0)
    return Block("the group's pods to stop", until)


def _kueue_is_really_older(pod: Pod, decision: Decision) -> Preconditions:
    # Only proof of an older Kueue lets a pod skip a wait that a newer Kueue would need.
    if decision.state.group.kueue.replaces_exited_pods is not False:
        return NO_PRECONDITIONS
    if _is_an_exited_last_owner(pod, decision) or _a_newer_kueue_would_release(pod, decision.state):
        return KUEUE_VERSION
    return NO_PRECONDITIONS


WAIT = Wait(
    "kueue",
    waits_for="kueue",
    applies=_kueue_may_release_too,
    blocks=(lambda pod, decision: _running_pods_of_an_ending_group(decision.state),),
    depends_on=_kueue_is_really_older,
    cost=Cost.RACE,
    why="Kueue may be releasing pods here too, and its patch could hit a new pod of the name.",
)
