"""The wait `kubelet`: a pod of a group keeps its finalizer until its kubelet's final delete."""

from podfinalizer.core.costs import Cost
from podfinalizer.core.preconditions import NO_PRECONDITIONS
from podfinalizer.core.waits.wait import Block, Decision, Wait, final_delete_by
from podfinalizer.objects.pods import Pod


def _is_in_its_grace_period(pod: Pod, decision: Decision) -> bool:
    return bool(pod.group) and pod.in_grace_period


def _its_final_delete(pod: Pod, decision: Decision) -> Block | None:
    if not pod.started:  # there may be no kubelet at all, as in Kueue's own tests
        return None
    return Block("its kubelet to finish with it", until=final_delete_by(pod))


WAIT = Wait(
    "kubelet",
    waits_for="kubelet",
    applies=_is_in_its_grace_period,
    blocks=(_its_final_delete,),
    depends_on=lambda pod, decision: NO_PRECONDITIONS,
    cost=Cost.STALL,
    why="Kueue can stall if a pod without the finalizer vanishes while Kueue works on it.",
)
