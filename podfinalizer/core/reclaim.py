"""Which successes are reclaimable, and so must stay.

Kueue gives a Succeeded pod's quota back, and can reserve it again only while the Workload holds no
quota. If a reclaimable pod vanished, Kueue could neither start a successor nor evict the rest.
"""

from podfinalizer.core.policy import needs_its_name
from podfinalizer.core.preconditions import (
    EVERY_POD,
    KUEUE_VERSION,
    NAMESPACE,
    NO_PRECONDITIONS,
    Preconditions,
    unchanged,
)
from podfinalizer.core.state import GroupState, once_per_group
from podfinalizer.objects.pods import Pod


def is_reclaimable(pod: Pod, state: GroupState) -> bool:
    return _why_it_may_go(pod, state) is None


def preconditions(pod: Pod, state: GroupState) -> Preconditions:
    """Return what must stay true for a pod that is not reclaimable to remain so."""
    return _why_it_may_go(pod, state) or NO_PRECONDITIONS


def _why_it_may_go(pod: Pod, state: GroupState) -> Preconditions | None:
    """Return None if the pod is reclaimable, and otherwise what that answer depends on."""
    workload = state.workload
    if workload is None or not workload.in_use or not pod.counts_as_success:
        return NO_PRECONDITIONS
    if not workload.holds_quota:
        if not workload.active:
            return NO_PRECONDITIONS
        if failed_pod := _pod_that_prevents_admission(state):
            # The setting `same-name` may come from the Namespace.
            setting = NO_PRECONDITIONS if failed_pod.traits.of_statefulset else NAMESPACE
            return unchanged(failed_pod) | EVERY_POD | KUEUE_VERSION | setting
    if pod.traits.of_statefulset and is_unwanted(state):
        return EVERY_POD
    return None


@once_per_group
def _pod_that_prevents_admission(state: GroupState) -> Pod | None:
    """Return a Failed pod that keeps its replacement out, so that Kueue cannot admit the group."""
    group = state.group
    if not group.kueue.admits_only_whole_groups:
        return None
    if any(pod.traits.fast_admission or pod.traits.prebuilt for pod in group.pods):
        return None  # every Kueue admits these groups while they lack a pod
    vacant_roles = state.vacant_roles()

    def keeps_its_place_vacant(pod: Pod) -> bool:
        is_in_the_way = needs_its_name(pod, group) and group.surely_carries_finalizer(pod)
        return pod.failed and is_in_the_way and pod.traits.role in vacant_roles

    pods = filter(keeps_its_place_vacant, group.pods)
    return min(pods, key=lambda pod: pod.name, default=None)


@once_per_group
def is_unwanted(state: GroupState) -> bool:
    """Return True if every pod is gone, and their owners are known to want no more pods."""
    for pod in state.group.pods:
        if not pod.gone:
            return False
        owner = state.group.replacing_owner_of(pod)
        if owner is None or not owner.wants_no_pods:
            return False
    return True


@once_per_group
def may_be_unwanted(state: GroupState) -> bool:
    """Return True if reading the pods' owners could free a StatefulSet's success."""
    pods = state.group.pods
    has_a_success = any(pod.traits.of_statefulset and pod.counts_as_success for pod in pods)
    if not state.has_workload_in_use or not has_a_success:
        return False
    return all(pod.gone and pod.traits.controller for pod in pods)
