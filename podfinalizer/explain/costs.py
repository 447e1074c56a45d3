"""Says in words what a release costs."""

from collections.abc import Iterable

from podfinalizer.core.costs import Cost

_WORDS = {
    Cost.UNKNOWN: "its Workload cannot be read, so the cost is unknown",
    Cost.SUCCESS: "its success is no longer counted, so the group cannot finish unless another pod"
    " does its work again",
    Cost.OUTCOME: "it is still running, and if it succeeds, that is not counted",
    Cost.RECLAIMABLE: "Kueue has given back this pod's quota and cannot reserve it again, so"
    " without the pod Kueue starts no replacement, and can neither evict nor preempt the group",
    Cost.READMISSION: "Kueue can admit the group before its Succeeded pods have gone, and their"
    " places then stay empty",
    Cost.STALL: "the pod's kubelet has not finished, and if the pod vanishes at the wrong moment,"
    " Kueue stops working on the group until Kueue is restarted",
    Cost.RACE: "Kueue may be releasing pods of this group too, and its patch could then hit a new"
    " pod of the same name",
    Cost.RERUN: "if MultiKueue's manager still has a pod of this name, it runs that here again,"
    " and the group then has too many pods and is stopped",
    Cost.ENDING: "no live pod has retriable-in-group: false, so the group may never end by itself",
    Cost.WORKLOAD: "this is the Workload's last pod, so the group loses the Workload, its quota and"
    " its place in the queue",
    Cost.DEACTIVATION: "the deactivation is lost, so new pods would be queued",
}


def describe_costs(costs: Iterable[Cost]) -> str:
    words = "; ".join(_WORDS[cost] for cost in costs)
    return f"{words}." if words else "nothing that Kueue counts."
