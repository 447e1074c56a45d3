"""Says which of a group's releases are due now, and when to look at the group again."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy, abandoned_at
from podfinalizer.core.releases import Release, make_releases
from podfinalizer.core.timers import ActiveWait, Timer, advance, blocks_of
from podfinalizer.core.verdicts import decide
from podfinalizer.objects.pods import Pod

ASK_AGAIN = 8.0  # seconds between reads of the pods' owners, which are not watched
_SLOWER_IF_FORBIDDEN = 8
LEFT_TO_CONTROLLER = "left to the controller"

_NOT_YET_DUE = Timer()


class BlockedPod(NamedTuple):
    name: str
    wait: str
    awaits: str


class Outcome(Struct, frozen=True):
    """What becomes of a group's pods that are not live, if nothing changes."""

    held: Counter[str]  # how many, by the name of the hold or of the wait that is blocked
    left: int  # how many are due now, or shortly
    blocked: Sequence[BlockedPod] = ()
    left_to_controller: Sequence[str] = ()  # the names of pods that another podfinalizer must judge


class Plan(Struct, frozen=True):
    releases: Sequence[Release]
    outcome: Outcome
    backing_off: Sequence[str] = ()  # the UIDs that are due, but may not be tried again yet
    timers: Mapping[str, Timer] = {}  # by UID
    wake_at: float = math.inf  # when time alone changes the plan
    asks_controller: Sequence[Pod] = ()  # the pods whose owners could change the plan


class Planner(Struct, frozen=True):
    """All that a plan depends on beside the group, which direct reads may yet correct."""

    policy: Policy
    head_start: float
    timers: Mapping[str, Timer]  # by UID, from the last plan
    backing_off: Container[str]  # the UIDs whose failed patch may not be tried again yet
    now: float  # by the steady clock
    server_now: float

    def plan(self, group: Group) -> Plan:
        verdicts = decide(group, self.policy, self.server_now)
        stopped = [verdict for verdict in verdicts if not verdict.pod.live]
        not_ours = _owners_to_leave(group)
        held = Counter[str]()
        blocked: list[BlockedPod] = []
        left_to_controller: list[str] = []
        asks_controller: list[Pod] = []
        backing_off: list[str] = []
        timers: dict[str, Timer] = {}
        due_since: dict[str, float] = {}

        for verdict in stopped:
            pod = verdict.pod
            if verdict.releases and pod.uid in not_ours:
                held[LEFT_TO_CONTROLLER] += 1
                left_to_controller.append(pod.name)
                continue
            if not verdict.releases:
                held[verdict.reason] += 1
                if verdict.asks_controller:
                    asks_controller.append(pod)
                continue
            waits = verdict.waits if self.head_start else ()
            before = self.timers.get(pod.uid, _NOT_YET_DUE)
            timer = advance(before, waits, self.head_start, self.now, self.server_now)
            timers[pod.uid] = timer
            if verdict.asks_controller or _has_reached_its_controller(timer, waits):
                asks_controller.append(pod)
            if timer.wait and timer.block:
                held[timer.wait.name] += 1
                blocked.append(BlockedPod(pod.name, timer.wait.name, timer.block.awaits))
            elif timer.ends_at > self.now:
                continue  # it is in its head start
            elif pod.uid in self.backing_off:
                backing_off.append(pod.uid)
            else:
                due_since[pod.uid] = timer.unblocked_at

        return Plan(
            make_releases(group, verdicts, due_since),
            Outcome(held, len(stopped) - held.total(), blocked, tuple(left_to_controller)),
            backing_off,
            timers,
            self._wake_at(group, timers.values(), bool(asks_controller)),
            asks_controller,
        )

    def _wake_at(self, group: Group, timers: Iterable[Timer], asks_controller: bool) -> float:
        moments = [timer.ends_at for timer in timers]
        moments.append(self.now + abandoned_at(group, self.policy) - self.server_now)
        if asks_controller:
            is_forbidden = not all(owner.readable for owner in group.controllers)
            moments.append(self.now + ASK_AGAIN * (_SLOWER_IF_FORBIDDEN if is_forbidden else 1))
        return min((moment for moment in moments if moment > self.now), default=math.inf)


def _has_reached_its_controller(timer: Timer, waits: Sequence[ActiveWait]) -> bool:
    """Return True if a block that depends on the pod's owner has its turn, or has had it."""
    blocks = [timer.block] if timer.block else blocks_of(waits)
    return any(block.asks_controller for block in blocks)


def _owners_to_leave(group: Group) -> set[str]:
    """Return the UIDs of the owners that only the other controller may release.

    Two controllers can each keep a different last owner, and release the other's. Neither
    releases a live pod, so a live owner makes every other owner safe to release.
    """
    if not group.has_another_controller or group.workload is None:
        return set()
    owners = group.workload.owners
    has_live_owner = any(pod.live and pod.has_finalizer and pod.uid in owners for pod in group.pods)
    return set() if has_live_owner else owners
