"""What a release costs, in words."""

from collections.abc import Iterable

from podfinalizer.core.costs import Cost

_WORDS = {
    Cost.UNKNOWN: "its Workload cannot be read, so the cost is unknown",
    Cost.SUCCESS: "its success is no longer counted, so the group cannot finish unless another pod"
    " does its work again",
    Cost.OUTCOME: "it is still running, and if it succeeds, that is not counted",
    Cost.RECLAIMABLE: "Kueue cannot book a Succeeded pod's quota again, so once this one has gone"
    " it starts no successor, and can neither evict nor preempt the rest of the group",
    Cost.READMISSION: "Kueue can admit the group before its Succeeded pods have gone, and their"
    " places then stay empty",
    Cost.STALL: "its kubelet has not finished with it, and if it vanishes while Kueue takes it for"
    " excess, Kueue stops working on the group until it is restarted",
    Cost.RACE: "Kueue may be releasing pods of this group too, and its patch could then hit a new"
    " pod of the same name",
    Cost.RERUN: "if MultiKueue's manager still has a pod of this name, it runs that here again,"
    " and the group then has too many pods and is stopped",
    Cost.ENDING: "no live pod says that the group is not retriable, so it may not end by itself",
    Cost.WORKLOAD: "the Workload goes with its last owner, and so do the group's quota and its"
    " place in the queue",
    Cost.DEACTIVATION: "the deactivation is lost, so new pods would be queued",
}


def spelled(costs: Iterable[Cost]) -> str:
    words = "; ".join(_WORDS[cost] for cost in costs)
    return words and f"{words}."
