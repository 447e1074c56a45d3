"""Releases that a person has asked for, and what each costs. They need no rule."""

from collections.abc import Collection

from podfinalizer.core import reclaim, unretriable
from podfinalizer.core.costs import Cost
from podfinalizer.core.group import Group
from podfinalizer.core.last_owner import last_owner
from podfinalizer.core.preconditions import NO_PRECONDITIONS
from podfinalizer.core.releases import Release
from podfinalizer.core.state import GroupState
from podfinalizer.core.waits import WAITS
from podfinalizer.core.waits.wait import Decision
from podfinalizer.objects.pods import Pod

MANUAL = "manual"  # stands in the place of a rule's name


def releases(group: Group, uids: Collection[str]) -> list[Release]:
    """Return a release for each of these pods that has the finalizer and is not live."""
    pods = [pod for pod in group.pods if pod.uid in uids]
    pods = [pod for pod in pods if group.carries_finalizer(pod) and not pod.live]
    last = last_owner(group, {pod.uid for pod in pods})
    workload = group.workload

    def release(pod: Pod) -> Release:
        is_last_owner = (pod is last) if group.workload_known else None
        return Release(pod, MANUAL, NO_PRECONDITIONS, workload, is_last_owner)

    return [release(pod) for pod in sorted(pods, key=lambda pod: (pod is last, pod.name))]


def costs(state: GroupState, pod: Pod, is_last_owner: bool) -> list[Cost]:
    workload = state.workload
    is_counted = state.has_workload_in_use and not pod.traits.serving
    applies = {
        Cost.UNKNOWN: not state.group.workload_known,
        Cost.SUCCESS: is_counted and pod.succeeded,
        Cost.OUTCOME: is_counted and not pod.terminated and not pod.withdrawn,
        Cost.RECLAIMABLE: reclaim.is_reclaimable(pod, state),
        Cost.RERUN: pod.prevents_a_rerun and not (workload and workload.finished),
        Cost.ENDING: is_counted and unretriable.is_needed_to_end_the_group(pod, state),
        Cost.WORKLOAD: is_last_owner,
        Cost.DEACTIVATION: is_last_owner and workload is not None and not workload.active,
    }
    # A person's release skips every wait. A pod that is not deleted stays, so it overtakes nobody.
    if pod.deleting and state.group.workload_known:
        for wait in WAITS:
            if wait.applies(pod, Decision(state)):
                applies[wait.cost] = True
    return [cost for cost in Cost if applies.get(cost)]
