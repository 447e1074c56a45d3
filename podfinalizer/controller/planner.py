"""Turns a snapshot of a group into a plan: decide, verify by direct reads, decide again.

It keeps no state, and takes the time from the snapshot, so a plan's age includes its reads.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.ledger import Attempt
from podfinalizer.controller.podlists import Listed, PodLists
from podfinalizer.core.grounds import Fact
from podfinalizer.core.model import Group, GroupKey, Namespace, Owner, Pod, Workload
from podfinalizer.core.policy import Policy, abandoned_at
from podfinalizer.core.releases import Release, releases
from podfinalizer.core.timers import Timer, advance
from podfinalizer.core.verdicts import Verdict, decide
from podfinalizer.core.waits import LONGEST_BLOCK
from podfinalizer.kube.errors import ApiError

LIFETIME = 10.0  # bounds the age of the direct read of the Workload
ASK_AGAIN = 8.0  # ReplicaSets and StatefulSets are not watched

_NOT_YET_DUE = Timer()


def good_until(asked_at: float, answered_at: float) -> float:
    """A slow answer is good for a while too, or a slow server would stop every release."""
    return max(asked_at + LIFETIME, answered_at + LIFETIME / 2)


class Reader(Protocol):
    """Reads past every cache. None is proof of absence, and any doubt is an ApiError."""

    def read_workload(self, key: GroupKey) -> Workload | None: ...
    def read_namespace(self, name: str) -> Namespace | None: ...
    def read_controller(self, pod: Pod) -> Owner: ...
    def read_pod(self, namespace: str, name: str) -> Pod | None: ...
    def list_pods(self, namespace: str, on_page: Callable[[], None]) -> Iterable[Pod]: ...


class Snapshot(Struct, frozen=True):
    """Times are the monotonic clock's, but for `server_now`."""

    group: Group
    generation: int
    now: float
    server_now: float
    timers: Mapping[str, Timer]  # by UID
    failed: Mapping[str, Attempt]  # by UID
    may_retry: bool


class Outcome(Struct, frozen=True):
    """What becomes of a group's pods that are not live, if nothing changes."""

    held: Counter[str]  # by the name of the hold, or of the wait that is blocked
    left: int  # due now or shortly, and not yet released


class Plan(Struct, frozen=True):
    generation: int
    expires_at: float
    releases: Sequence[Release]
    timers: Mapping[str, Timer]
    wake_at: float  # when time alone changes the answer
    next_retry: Attempt | None  # of the failed pods that it leaves out, the most promising
    outcome: Outcome
    asks: Pod | None  # whose ReplicaSet or StatefulSet could change the answer
    verified: bool = False
    error: ApiError | None = None  # of a read that it has done without


def still_has_finalizer(reader: Reader, pod: Pod) -> bool:
    found = reader.read_pod(pod.namespace, pod.name)
    return found is not None and found.uid == pod.uid and found.has_finalizer


def next_to_read(group: Group, plan: Plan, known: Collection[object] = ()) -> Fact | None:
    """`known` has the facts that were read, and the pods that were read as keepers."""
    if not group.key.group:
        return None
    needed = {Fact.CONTROLLER} if plan.asks else set()
    for grounds in (release.grounds for release in plan.releases):
        needed |= grounds.reads
        if Fact.EVERY_POD in known or (grounds.keeper and grounds.keeper.uid in known):
            needed.discard(Fact.KEEPER)
    if plan.releases:
        # The cached Workload may be an earlier one of that name, or deactivated by now.
        needed |= {Fact.WORKLOAD, Fact.NAMESPACE} if group.namespace_deleting else {Fact.WORKLOAD}
    return next((fact for fact in Fact if fact in needed and fact not in known), None)


class Planner(Struct, frozen=True):
    reader: Reader
    policy: Policy
    head_start: float
    clock: Callable[[], float]

    def draft(self, snapshot: Snapshot, group: Group) -> Plan:
        """The plan, if the group is as it seems. No I/O."""
        now, failed = snapshot.now, snapshot.failed
        verdicts = decide(group, self.policy, snapshot.server_now)
        timers = {each.pod.uid: self._timer(snapshot, each) for each in verdicts if each.releases}
        due, left_out, held, asks = [], [], Counter[str](), None
        for verdict in (each for each in verdicts if not each.pod.live):
            timer, attempt = timers.get(verdict.pod.uid), failed.get(verdict.pod.uid)
            if verdict.asks_controller or (timer and timer.block and timer.block.asks_controller):
                asks = verdict.pod
            if timer is None:
                held[verdict.reason] += 1
            elif timer.wait and timer.ends_at > now:
                held.update([timer.wait.name] * self._is_long(timer, now))
            elif attempt and not (snapshot.may_retry and attempt.retry_at <= now):
                left_out.append(attempt)
            else:
                due.append(verdict)
        due.sort(key=lambda verdict: failed.get(verdict.pod.uid, Attempt()).failures)
        controller = asks and group.controller_of(asks)
        moments = [
            now + abandoned_at(group, self.policy) - snapshot.server_now,
            now + ASK_AGAIN * (1 if not controller or controller.readable else 8) if asks else now,
            *(attempt.in_doubt_until for attempt in failed.values()),
            *(timer.ends_at for timer in timers.values()),
        ]
        return Plan(
            snapshot.generation,
            now + LIFETIME,
            releases(group, verdicts, due) if due else (),
            timers,
            min((moment for moment in moments if moment > now), default=math.inf),
            min(left_out, key=lambda attempt: (attempt.failures, attempt.retry_at), default=None),
            Outcome(held, sum(not each.pod.live for each in verdicts) - held.total()),
            asks,
        )

    def is_fresh(self, listed: Listed) -> bool:
        return self.clock() < good_until(listed.asked_at, listed.answered_at)

    def verify(
        self, snapshot: Snapshot, plan: Plan, lists: PodLists, on_request: Callable[[], None]
    ) -> Plan:
        """The plan, as the server bears it out. Raises ApiError."""
        group, cached, shared_until = snapshot.group, set(snapshot.group.pods), math.inf
        key, known, error = group.key, set[object](), None
        while fact := next_to_read(group, plan, known):
            known.discard(Fact.WORKLOAD)  # it is read again after any other read, which may be slow
            if fact is not Fact.EVERY_POD:
                on_request()
            if fact is Fact.KEEPER:
                keeper = next(each.grounds.keeper for each in plan.releases if each.grounds.keeper)
                if still_has_finalizer(self.reader, keeper):
                    known.add(keeper.uid)
                    continue
                fact = Fact.EVERY_POD  # one stale pod discredits the others
            if fact is Fact.EVERY_POD:
                # Another's list began before the snapshot, so it must show all that the cache does.
                if (listed := lists.take(key)) and set(listed.pods) == cached:
                    shared_until = good_until(listed.asked_at, listed.answered_at)
                else:
                    listed = lists.read(
                        key, lambda: self.reader.list_pods(key.namespace, on_request)
                    )
                # The list may have been slow, so what was read before it is read again.
                group, known = replace(group, pods=listed.pods, controllers=()), set()
            elif fact is Fact.CONTROLLER and plan.asks:
                try:
                    group = replace(group, controllers=(self.reader.read_controller(plan.asks),))
                except ApiError as failure:  # its pod goes on waiting, and the others need not
                    error = failure
            elif fact is Fact.NAMESPACE:
                group = replace(group, namespace=self.reader.read_namespace(key.namespace))
            else:
                group = replace(group, namesake=self.reader.read_workload(key))
            known.add(fact)
            plan = self.draft(snapshot, group)
        now = self.clock()
        expires_at = min(good_until(snapshot.now, now), max(shared_until, now + LIFETIME / 10))
        # The ledger follows the cache, so a pod that is newer than that waits for its event.
        due = [each for each in plan.releases if each.pod in cached]
        return replace(plan, releases=due, expires_at=expires_at, verified=True, error=error)

    def _timer(self, snapshot: Snapshot, verdict: Verdict) -> Timer:
        before = snapshot.timers.get(verdict.pod.uid, _NOT_YET_DUE)
        waits = verdict.waits if self.head_start else ()
        return advance(before, waits, self.head_start, snapshot.now, snapshot.server_now)

    def _is_long(self, timer: Timer, now: float) -> bool:
        """Too long for `--once` to sit out."""
        can_take_minutes = timer.block is not None and timer.block.lasts >= LONGEST_BLOCK
        return can_take_minutes and timer.ends_at > now + self.head_start
