"""The wait `readmission`: in a stopped group, the Succeeded pods go before the Failed pod.

While the Failed pod keeps its replacement out, Kueue cannot admit the group. Once Kueue has
admitted it, the Succeeded pods are reclaimable, and must stay for good.
"""

from podfinalizer.core.costs import Cost
from podfinalizer.core.policy import needs_its_name
from podfinalizer.core.preconditions import KUEUE_VERSION, NO_PRECONDITIONS, Preconditions
from podfinalizer.core.state import GroupState, once_per_group
from podfinalizer.core.waits.wait import Block, Decision, Wait
from podfinalizer.objects.pods import Pod


def _would_let_kueue_readmit(pod: Pod, decision: Decision) -> bool:
    state = decision.state
    return _keeps_a_stopped_group_short(pod, state) and _has_successes_to_forget(state)


def _keeps_a_stopped_group_short(pod: Pod, state: GroupState) -> bool:
    workload = state.workload
    if workload is None or not workload.in_use or state.group.namespace_deleting:
        return False
    is_stopped = workload.evicted or not workload.holds_quota
    return is_stopped and pod.failed and needs_its_name(pod, state.group)


@once_per_group
def _has_successes_to_forget(state: GroupState) -> bool:
    """Return True if a success is on its way out, or Kueue counts more of them than will stay."""
    lasting = _lasting_successes(state)
    # Kueue marks a Workload as evicted, then deletes its running pods, and then takes its quota.
    workload = state.workload
    is_being_evicted = workload is not None and workload.evicted and workload.holds_quota

    def is_leaving(pod: Pod) -> bool:
        is_stopped = pod.deleting or (is_being_evicted and pod.live and not pod.gated)
        return is_stopped and pod.counts_as_success and pod.uid not in lasting

    def stays_succeeded(pod: Pod) -> bool:
        # A StatefulSet deletes its own Succeeded pods.
        return pod.succeeded and (pod.uid in lasting or not pod.traits.of_statefulset)

    if any(map(is_leaving, state.group.pods)):
        return True
    return any(role.reclaimed > role.count(stays_succeeded) for role in state.roles)


@once_per_group
def _lasting_successes(state: GroupState) -> set[str]:
    """Return the UIDs of the successes that must stay, since Kueue may admit a short group."""
    group = state.group
    is_active = state.workload is not None and state.workload.active
    if group.kueue.admits_only_whole_groups or not is_active:
        return set()
    return {pod.uid for pod in group.pods if group.carries_finalizer(pod) and pod.counts_as_success}


def _the_successes(pod: Pod, decision: Decision) -> Block:
    return Block("the Succeeded pods to vanish, and Kueue to forget them")


def _successes_really_last(pod: Pod, decision: Decision) -> Preconditions:
    # If Kueue turns out to be new enough, the successes can go, and this pod must wait for that.
    if _keeps_a_stopped_group_short(pod, decision.state) and _lasting_successes(decision.state):
        return KUEUE_VERSION
    return NO_PRECONDITIONS


WAIT = Wait(
    "readmission",
    waits_for="adoption",
    applies=_would_let_kueue_readmit,
    blocks=(_the_successes,),
    depends_on=_successes_really_last,
    cost=Cost.READMISSION,
    why="Once this pod is replaced, Kueue admits the group, and its Succeeded pods must stay.",
)
