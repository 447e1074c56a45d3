"""The rules that release a pod, in the order in which they are tried. docs/rules.md has the prose.

No rule ever sees a live pod, or a pod whose Workload is unknown. `verdicts` applies the rules.
"""

from podfinalizer.core import reclaim, unretriable
from podfinalizer.core.policy import abandoned_at, has_same_name
from podfinalizer.core.preconditions import (
    EVERY_POD,
    LIST_OF_PODS,
    NAMESPACE,
    NO_PRECONDITIONS,
    Preconditions,
    unchanged,
)
from podfinalizer.core.rule import MayCost, first_match, rule
from podfinalizer.core.state import GroupState, once_per_group
from podfinalizer.core.surplus import find_surplus
from podfinalizer.objects.pods import Pod


@rule(
    "evicted",
    depends_on=NO_PRECONDITIONS,
    may_cost=MayCost.WORKLOAD,
    groups_only=False,
    despite_a_rerun=False,
    why="It was evicted and has terminated, and a serving group counts no successes.",
)
def evicted(pod: Pod, state: GroupState) -> bool:
    # Readmission clears the Workload's condition, and a pod that was deleted first never gets one.
    was_evicted = pod.marked_evicted or state.has_evicted_workload
    return pod.traits.serving and was_evicted and pod.deleting and pod.terminated


@rule(
    "statefulset",
    depends_on=reclaim.preconditions,
    may_cost=MayCost.WORKLOAD,
    groups_only=False,
    despite_a_rerun=False,
    why="It is a StatefulSet's pod, and its replacement needs its name.",
)
def statefulset(pod: Pod, state: GroupState) -> bool:
    return pod.traits.of_statefulset and not reclaim.is_reclaimable(pod, state)


@rule(
    "single-pod",
    depends_on=NO_PRECONDITIONS,
    may_cost=MayCost.WORKLOAD,
    groups_only=False,
    despite_a_rerun=False,
    why="It is deleted and in no group; Kueue cleans up its Workload.",
)
def single_pod(pod: Pod, state: GroupState) -> bool:
    return not pod.group and pod.deleting


@rule(
    "workload-finished",
    depends_on=NO_PRECONDITIONS,
    may_cost=MayCost.WORKLOAD,
    groups_only=True,
    despite_a_rerun=True,
    why="Its Workload has finished, so the counting is over.",
)
def workload_finished(pod: Pod, state: GroupState) -> bool:
    return state.workload is not None and state.workload.finished


@rule(
    "workload-deleted",
    depends_on=NO_PRECONDITIONS,
    may_cost=MayCost.WORKLOAD,
    groups_only=True,
    despite_a_rerun=False,
    why="It is being deleted, and so is its Workload.",
)
def workload_deleted(pod: Pod, state: GroupState) -> bool:
    return state.workload is not None and state.workload.deleting and pod.deleting


@rule(
    "no-workload",
    depends_on=NO_PRECONDITIONS,
    may_cost=MayCost.NOTHING,
    groups_only=True,
    despite_a_rerun=False,
    why="Its group has no Workload, so nothing counts it.",
)
def no_workload(pod: Pod, state: GroupState) -> bool:
    return state.workload is None and (pod.failed or pod.gone)


@rule(
    "serving-gone",
    depends_on=NO_PRECONDITIONS,
    may_cost=MayCost.WORKLOAD,
    groups_only=True,
    despite_a_rerun=False,
    why="It will never run again, and a serving group counts no successes.",
)
def serving_gone(pod: Pod, state: GroupState) -> bool:
    return pod.traits.serving and pod.gone and (pod.succeeded or pod.traits.has_controller)


@once_per_group
def _surplus(state: GroupState) -> dict[str, Preconditions]:
    return find_surplus(state, earlier_rules=_BEFORE_REPLACED, later_rules=_AFTER_REPLACED)


def _replacements_stay(pod: Pod, state: GroupState) -> Preconditions:
    # If a later rule releases the pod too, a replacement that comes and goes must not delay it.
    if later_rule := first_match(pod, state, _AFTER_REPLACED):
        return later_rule.preconditions(pod, state)
    return _surplus(state)[pod.uid]


@rule(
    "replaced",
    depends_on=_replacements_stay,
    may_cost=MayCost.NOTHING,
    groups_only=True,
    despite_a_rerun=False,
    why="Another pod has taken its place in its role.",
)
def replaced(pod: Pod, state: GroupState) -> bool:
    return pod.uid in _surplus(state)


@once_per_group
def _was_deleted_before_it_ran(state: GroupState) -> bool:
    # MultiKueue's pods run on another cluster. They are never bound here, and once one is deleted,
    # even its start is no longer copied back.
    if state.workload is not None and state.workload.remote:
        return False
    return all(
        pod.withdrawn and not pod.started and pod.termination_reason is None
        for pod in state.group.pods
    )


@rule(
    "cancelled",
    depends_on=EVERY_POD,
    may_cost=MayCost.DEACTIVATED_WORKLOAD,
    groups_only=True,
    despite_a_rerun=False,
    why="The whole group was deleted before it ran.",
)
def cancelled(pod: Pod, state: GroupState) -> bool:
    return _was_deleted_before_it_ran(state)


@once_per_group
def _has_long_been_gone(state: GroupState) -> bool:
    return state.now >= abandoned_at(state.group, state.policy)


@rule(
    "abandoned",
    depends_on=NAMESPACE | EVERY_POD,
    may_cost=MayCost.DEACTIVATED_WORKLOAD,
    groups_only=True,
    despite_a_rerun=True,
    why="The whole group has been gone for longer than `abandoned-after`.",
)
def abandoned(pod: Pod, state: GroupState) -> bool:
    return _has_long_been_gone(state)


@rule(
    "namespace-deleted",
    depends_on=NAMESPACE,
    may_cost=MayCost.DEACTIVATED_WORKLOAD,
    groups_only=True,
    despite_a_rerun=True,
    why="Its Namespace is being deleted, so no replacement can come.",
)
def namespace_deleted(pod: Pod, state: GroupState) -> bool:
    return state.group.namespace_deleting and pod.deleting


@rule(
    "same-name",
    depends_on=lambda pod, state: NAMESPACE | reclaim.preconditions(pod, state),
    may_cost=MayCost.WORKLOAD,
    groups_only=True,
    despite_a_rerun=False,
    why="It is gone, and `same-name` says that its replacement needs its name.",
)
def same_name(pod: Pod, state: GroupState) -> bool:
    return pod.gone and has_same_name(pod, state.group) and not reclaim.is_reclaimable(pod, state)


def _a_live_pod_stays_unretriable(pod: Pod, state: GroupState) -> Preconditions:
    live_pod = None if pod.traits.retriable else unretriable.live_pod(state)
    return unchanged(live_pod) | LIST_OF_PODS if live_pod else NO_PRECONDITIONS


@rule(
    "drained",
    depends_on=_a_live_pod_stays_unretriable,
    may_cost=MayCost.NOTHING,
    groups_only=True,
    despite_a_rerun=False,
    why="A drain evicted it and waits for it to vanish, and Kueue counts no failures.",
)
def drained(pod: Pod, state: GroupState) -> bool:
    was_drained = pod.drained and pod.failed and pod.deleting
    return was_drained and not unretriable.is_needed_to_end_the_group(pod, state)


_BEFORE_REPLACED = (
    evicted,
    statefulset,
    single_pod,
    workload_finished,
    workload_deleted,
    no_workload,
    serving_gone,
)
_AFTER_REPLACED = (cancelled, abandoned, namespace_deleted, same_name, drained)
RULES = {rule.name: rule for rule in (*_BEFORE_REPLACED, replaced, *_AFTER_REPLACED)}


def is_abandoned(pod: Pod, state: GroupState) -> bool:
    """Return True if the rule `abandoned` releases the pod, even if an earlier rule does too."""
    return first_match(pod, state, [abandoned]) is not None
