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
from podfinalizer.kube.errors import ApiError

LIFETIME = 10.0  # bounds the age of the direct read of the Workload
ASK_AGAIN = 8.0  # the pods' owners are not watched

_NOT_YET_DUE = Timer()


def good_until(asked_at: float, answered_at: float) -> float:
    """A slow answer is good for a while too, or a slow server would stop every release."""
    return max(asked_at + LIFETIME, answered_at + LIFETIME / 2)


class Reader(Protocol):
    """Reads past every cache. None is proof of absence, and any doubt is an ApiError."""

    def read_workload(self, key: GroupKey) -> Workload | None: ...
    def read_namespace(self, name: str) -> Namespace | None: ...
    def read_owner(self, namespace: str, owner: str) -> Owner: ...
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


class Blocked(Struct, frozen=True, gc=False):
    """A pod that a rule releases, once something else has happened."""

    namespace: str
    pod: str
    wait: str
    awaits: str


class Outcome(Struct, frozen=True):
    """What becomes of a group's pods that are not live, if nothing changes."""

    held: Counter[str]  # by the name of the hold, or of the wait that is blocked
    left: int  # due now or shortly, and not yet released
    blocked: Sequence[Blocked] = ()


class Plan(Struct, frozen=True):
    generation: int
    expires_at: float
    releases: Sequence[Release]
    timers: Mapping[str, Timer]
    wake_at: float  # when time alone changes the answer
    next_retry: Attempt | None  # of the failed pods that it leaves out, the most promising
    outcome: Outcome
    asks: Sequence[Pod]  # whose makers could change the answer
    verified: bool = False
    error: ApiError | None = None  # of a read that it has done without


def still_has_finalizer(reader: Reader, pod: Pod) -> bool:
    found = reader.read_pod(pod.namespace, pod.name)
    return found is not None and found.uid == pod.uid and found.has_finalizer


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
        due, left_out, held, blocked, asks = [], [], Counter[str](), [], []
        for verdict in (each for each in verdicts if not each.pod.live):
            pod = verdict.pod
            timer, attempt = timers.get(pod.uid), failed.get(pod.uid)
            asks += [pod] * self._asks(verdict, timer)
            if timer is None:
                held[verdict.reason] += 1
            elif timer.wait and timer.block:
                held[timer.wait.name] += 1
                blocked.append(
                    Blocked(pod.namespace, pod.name, timer.wait.name, timer.block.awaits)
                )
            elif timer.ends_at > now:
                continue
            elif attempt and not (snapshot.may_retry and attempt.retry_at <= now):
                left_out.append(attempt)
            else:
                due.append(verdict)
        due.sort(key=lambda verdict: failed.get(verdict.pod.uid, Attempt()).failures)
        forbidden = not all(each.readable for each in group.controllers)
        moments = [
            now + abandoned_at(group, self.policy) - snapshot.server_now,
            now + ASK_AGAIN * (8 if forbidden else 1) if asks else now,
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
            Outcome(held, sum(not each.pod.live for each in verdicts) - held.total(), blocked),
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
            elif fact is Fact.CONTROLLER:
                try:
                    maker = self.reader.read_owner(key.namespace, group.unread_maker(plan.asks))
                    plan = self.draft(snapshot, group := group.with_owner(maker))
                    continue  # there may be another to read
                except ApiError as failure:  # its pod goes on waiting, and the others need not
                    error = failure
            elif fact is Fact.NAMESPACE:
                group = replace(group, namespace=self.reader.read_namespace(key.namespace))
            else:
                group = replace(group, workload_by_name=self.reader.read_workload(key))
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

    def _asks(self, verdict: Verdict, timer: Timer | None) -> bool:
        """Not before the maker's block has its turn, but also once that block has run out."""
        if timer and timer.block:
            return verdict.asks_controller or timer.block.asks_controller
        return verdict.hangs_on_its_maker if self.head_start else verdict.asks_controller
