"""The mutants that no test can notice, because they change no result. Each has its reason."""

_SHORTCUT = "It only saves work: the code after it gives the same answer."
_HAS_A_WORKLOAD = "Only a group that has a Workload gets here. The condition is for mypy."

EQUIVALENT = {
    "rule.first_disabled_match: rule.name in state.policy.disabled is True": (
        "It is asked only once no rule that is switched on has matched."
    ),
    "reclaim.preconditions: NO_PRECONDITIONS is False": (
        "That is the answer for a reclaimable pod, which the rules that ask do not release."
    ),
    "surplus.find_surplus: not spare is False": _SHORTCUT,
    "state.once_per_group: question not in state.answers is True": _SHORTCUT,
    "last_owner.last_owner: released is True": _SHORTCUT,
    "readmission._has_successes_to_forget: workload is not None is True": _HAS_A_WORKLOAD,
    "readmission._has_successes_to_forget: workload.evicted is True": (
        "Only a stopped group gets here, and one that still has its quota is evicted."
    ),
    "readmission._lasting_successes: state.workload is not None is True": _HAS_A_WORKLOAD,
    "replacement._could_be_replaced: workload is None is False": (
        "Without a Workload no pod is the last owner, which the next condition asks."
    ),
    "replacement._is_a_last_owner_with_room: workload is not None is True": _HAS_A_WORKLOAD,
    "replacement._a_pod_to_adopt: state.workload is True": _HAS_A_WORKLOAD,
    "replacement._waits_for_this_pod: controller is not None is True": (
        "The replacing owner is found through the pod's controller, so that has been read."
    ),
}
