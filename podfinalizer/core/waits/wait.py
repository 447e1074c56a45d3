"""The form of a wait, and what it is told."""

from collections.abc import Callable, Collection

from msgspec import Struct

from podfinalizer.core.costs import Cost
from podfinalizer.core.preconditions import Preconditions
from podfinalizer.core.state import GroupState
from podfinalizer.objects.pods import Pod

LONGEST_BLOCK = 300.0  # a healthy kubelet, controller manager or Kueue needs seconds


class Decision(Struct, frozen=True):
    """What the rules have decided for a group."""

    state: GroupState
    released: Collection[str] = ()  # the UIDs of the pods that a rule releases
    last_owner: Pod | None = None


class Block(Struct, frozen=True):
    """Something that must happen before a wait's head start begins."""

    awaits: str
    until: float | None = None  # the moment at which we give up, if the objects name one
    lasts: float = LONGEST_BLOCK  # otherwise the time limit, from when the block began
    asks_controller: bool = False  # it depends on the pod's owner, which no watch reports on
    may_last_longer: bool = False  # reading the pod's owner may remove the time limit

    @property
    def key(self) -> tuple[str, float]:
        """Blocks share a timer only if they have one limit, so a long wait uses up no short one."""
        return self.awaits, self.lasts


class Wait(Struct, frozen=True):
    name: str
    waits_for: str
    applies: Callable[[Pod, Decision], bool]
    blocks: tuple[Callable[[Pod, Decision], Block | None], ...]  # they are sat out in this order
    depends_on: Callable[[Pod, Decision], Preconditions]  # whether the wait applies or not
    cost: Cost  # of a release that skips the wait
    why: str


def final_delete_by(pod: Pod) -> float:
    """Return when a deleted pod had its final delete, or when we stop expecting that."""
    deleted_at = pod.deleted_at or 0.0
    if pod.started:
        return deleted_at + LONGEST_BLOCK if pod.in_grace_period else deleted_at
    return 0.0 if pod.gone else deleted_at
