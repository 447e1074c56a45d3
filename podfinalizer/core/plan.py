"""Which of a group's releases are due now, what to confirm first, and when to look again."""

import math
from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence

from msgspec import Struct

from podfinalizer.core.grounds import Fact
from podfinalizer.core.model import Group, Pod
from podfinalizer.core.policy import Policy, abandoned_at
from podfinalizer.core.releases import Release, releases
from podfinalizer.core.timers import Timer, advance
from podfinalizer.core.verdicts import decide

ASK_AGAIN = 8.0  # the pods' owners are not watched
LEFT_TO_CONTROLLER = "left to the controller"

_NOT_YET_DUE = Timer()


class Outcome(Struct, frozen=True):
    """What becomes of a group's pods that are not live, if nothing changes."""

    held: Counter[str]  # by the name of the hold, or of the wait that is blocked
    left: int  # due now or shortly
    blocked: Sequence[tuple[str, str, str]] = ()  # a pod's name, its wait, and what that awaits
    left_to_controller: Sequence[str] = ()  # the names of pods that another podfinalizer must judge


class Plan(Struct, frozen=True):
    releases: Sequence[Release]
    skipped: Sequence[str]  # the UIDs that are due, and were to be left out
    timers: Mapping[str, Timer]  # by UID
    wake_at: float  # when time alone changes the answer
    asks: Sequence[Pod]  # whose makers could change the answer
    outcome: Outcome


def make_plan(
    group: Group,
    policy: Policy,
    head_start: float,
    before: Mapping[str, Timer],
    skip: Container[str],
    now: float,
    server_now: float,
) -> Plan:
    verdicts = decide(group, policy, server_now)
    stopped = [each for each in verdicts if not each.pod.live]
    timers, due, skipped, held, blocked, asks = {}, [], [], Counter[str](), [], []
    not_ours = _owners_to_leave(group)
    left_to_controller = []
    for verdict in stopped:
        pod, waits = verdict.pod, verdict.waits if head_start else ()
        if verdict.releases and pod.uid in not_ours:
            held[LEFT_TO_CONTROLLER] += 1
            left_to_controller.append(pod.name)
            continue
        timer = advance(before.get(pod.uid, _NOT_YET_DUE), waits, head_start, now, server_now)
        # The maker is not asked before its block's turn, but it is once that block has run out.
        blocks = [timer.block] if timer.block else [block for _, its in waits for block in its]
        if verdict.asks_controller or any(block.asks_controller for block in blocks):
            asks.append(pod)
        if not verdict.releases:
            held[verdict.reason] += 1
            continue
        timers[pod.uid] = timer
        if timer.wait and timer.block:
            held[timer.wait.name] += 1
            blocked.append((pod.name, timer.wait.name, timer.block.awaits))
        elif timer.ends_at <= now:
            skipped.append(pod.uid) if pod.uid in skip else due.append(verdict)
    forbidden = not all(each.readable for each in group.controllers)
    moments = [
        now + abandoned_at(group, policy) - server_now,
        now + ASK_AGAIN * (8 if forbidden else 1) if asks else now,
        *(timer.ends_at for timer in timers.values()),
    ]
    wake_at = min((moment for moment in moments if moment > now), default=math.inf)
    outcome = Outcome(held, len(stopped) - held.total(), blocked, tuple(left_to_controller))
    return Plan(releases(group, verdicts, due), skipped, timers, wake_at, asks, outcome)


def _owners_to_leave(group: Group) -> set[str]:
    """The UIDs of the owners that only the other controller may release.

    Two controllers can each keep a different last owner, and release the other's. Neither
    releases a live pod, so a live owner makes every other owner safe to release.
    """
    if not group.has_another_controller or group.workload is None:
        return set()
    owners = group.workload.owners
    has_live_owner = any(pod.live and pod.has_finalizer and pod.uid in owners for pod in group.pods)
    return set() if has_live_owner else owners


def next_to_read(group: Group, plan: Plan, known: Collection[object] = ()) -> Fact | None:
    """`known` has the facts that were read or could not be, and the keepers that were read."""
    if not group.key.group:
        return None
    needed = {Fact.CONTROLLER} if group.unread_maker(plan.asks) else set()
    for grounds in (release.grounds for release in plan.releases):
        needed |= grounds.reads
        if Fact.EVERY_POD in known or (grounds.keeper and grounds.keeper.uid in known):
            needed.discard(Fact.KEEPER)
    if plan.releases:
        # The cached Workload may be an earlier one of that name, or deactivated by now.
        needed |= {Fact.WORKLOAD, Fact.NAMESPACE} if group.namespace_deleting else {Fact.WORKLOAD}
    return next((fact for fact in Fact if fact in needed and fact not in known), None)
