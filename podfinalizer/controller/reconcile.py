"""Reconciles one pod group: decide from the cache, confirm by direct reads, then patch.

One worker holds the group's key from start to finish, so no plan outlives its worker. Meanwhile
the handlers note each change of the group, and a release that a change has undone is not sent.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.expectations import Attempt
from podfinalizer.controller.handlers import Handlers, Snapshot
from podfinalizer.controller.podlists import PodLists
from podfinalizer.core.grounds import Fact
from podfinalizer.core.model import Group, GroupKey, Pod
from podfinalizer.core.plan import Outcome, Plan, make_plan, next_to_read
from podfinalizer.core.policy import Policy
from podfinalizer.core.releases import Release
from podfinalizer.core.timers import Timer
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.throttle import Throttle
from podfinalizer.kueue.freshness import Reader, good_until, is_still_held

# Deciding costs time in proportion to a group's size, and so does the number of its events. A
# large group therefore rests between decisions, which keeps the total linear.
_LARGE_GROUP, _REST_PER_POD, _LONGEST_REST = 50, 0.0002, 2.0


class Sent(Struct, frozen=True):
    release: Release
    is_retry: bool
    found: bool = False  # the pod was still there, and is now released
    error: Exception | None = None


class Result(Struct, frozen=True):
    """All that the queue, the monitoring and `--once` learn of a reconcile."""

    requeue_at: float = math.inf
    retry: Attempt | None = None  # the failure to try again first; the queue may make that later
    postponed: bool = False  # nothing was decided, so the last Result still holds
    outcome: Outcome | None = None  # unless there is more to decide at once
    tried: bool = False  # to release something
    sent: Sequence[Sent] = ()
    read_error: Exception | None = None

    @property
    def landed(self) -> bool:
        return any(not each.error for each in self.sent)


@dataclass(slots=True)
class _Memo:
    """What a group's next reconcile must know. Kept only while it waits, rests or backs off."""

    timers: Mapping[str, Timer] = field(default_factory=dict)
    not_before: float = -math.inf
    failed_read: Attempt | None = None
    outcome: Outcome | None = None  # by the cache alone


@dataclass
class Reconciler:
    reader: Reader
    # Given its deadline, and since when it is due. False if the pod had vanished.
    write: Callable[[Release, float, float], bool]
    renew_credentials: Callable[[], None]
    handlers: Handlers
    lists: PodLists
    throttle: Throttle
    in_parallel: Callable[[GroupKey, Callable[[Release], object], Sequence[Release]], None]
    is_rate_limited: Callable[[GroupKey], bool]
    acts_until: Callable[[], float]
    policy: Policy
    head_start: float
    clock: Callable[[], float]
    memos: dict[GroupKey, _Memo] = field(default_factory=dict)

    def reconcile(self, key: GroupKey) -> Result:
        if key not in self.handlers:  # no pod of it could be released
            self.memos.pop(key, None)
            self.lists.leave(key)
            return Result()
        memo, result = self.memos.setdefault(key, _Memo()), Result()
        try:
            if self.clock() < memo.not_before:
                result = Result(memo.not_before, postponed=True)
            elif self.clock() < self.acts_until():  # a standby's groups are queued when it leads
                result = self._reconcile(key, memo)
        except Exception as error:
            retry = (memo.failed_read or Attempt()).after(self._heeded(error), self.clock())
            memo.failed_read, memo.not_before = retry, retry.retry_at
            result = Result(retry=retry, outcome=memo.outcome, tried=True, read_error=error)
        self.handlers.finish(key)
        if not result.postponed:
            self.lists.leave(key)
        if not (memo.timers or memo.not_before > self.clock()):
            del self.memos[key]
        return result

    def _reconcile(self, key: GroupKey, memo: _Memo) -> Result:
        if (snapshot := self._snapshot(key, memo)) is None:
            return Result()  # the pods are out of sync, and every group is queued once they are not
        plan, error, expires_at = self._plan(snapshot, snapshot.group, memo), None, -math.inf
        first_read, pay = next_to_read(snapshot.group, plan), _after_the_first(self.throttle.spend)
        if first_read is Fact.EVERY_POD and (ask_again_at := self.lists.ask(key)) is not None:
            memo.timers = plan.timers
            return Result(ask_again_at, postponed=True)
        if first_read or plan.releases:
            memo.outcome = plan.outcome
            # All the waiting comes before the reads, so that the first patch is never too late.
            self._wait_for_a_turn()
            if snapshot.changes.any():
                if (snapshot := self._snapshot(key, memo)) is None:
                    return Result()
                plan = self._plan(snapshot, snapshot.group, memo)
            plan, error, expires_at = self._confirm(snapshot, plan, memo, pay)
        sent = self._patch_all(snapshot, plan, expires_at, pay)
        return replace(self._conclude(snapshot, plan, memo, sent), read_error=error)

    def _conclude(self, snapshot: Snapshot, plan: Plan, memo: _Memo, sent: list[Sent]) -> Result:
        landed = {each.release.pod.uid for each in sent if not each.error}
        memo.timers = {uid: timer for uid, timer in plan.timers.items() if uid not in landed}
        memo.failed_read = None
        failed = self.handlers.failures([*plan.skipped, *(each.release.pod.uid for each in sent)])
        outcome = replace(plan.outcome, left=plan.outcome.left - len(landed))
        # A release can change the verdicts of the pods that remain.
        again = len(sent) < len(plan.releases) or (landed and (outcome.left or outcome.held))
        doubts = (each.in_doubt_until for each in (*snapshot.failed.values(), *failed))
        wake_at = min([plan.wake_at, *(moment for moment in doubts if moment > snapshot.now)])
        return Result(
            requeue_at=self.clock() if again else wake_at,
            retry=min(failed, key=lambda each: (each.failures, each.retry_at), default=None),
            outcome=None if again or snapshot.changes.cancel_all else outcome,
            tried=bool(plan.releases),
            sent=sent,
        )

    def _snapshot(self, key: GroupKey, memo: _Memo) -> Snapshot | None:
        snapshot = self.handlers.snapshot(key, may_retry=not self.is_rate_limited(key))
        if snapshot and (size := len(snapshot.group.pods)) > _LARGE_GROUP:
            memo.not_before = snapshot.now + min(size * _REST_PER_POD, _LONGEST_REST)
        return snapshot

    def _plan(self, snapshot: Snapshot, group: Group, memo: _Memo) -> Plan:
        times = snapshot.now, snapshot.server_now
        return make_plan(group, self.policy, self.head_start, memo.timers, snapshot.skip, *times)

    def _confirm(
        self, snapshot: Snapshot, plan: Plan, memo: _Memo, pay: Callable[[], None]
    ) -> tuple[Plan, Exception | None, float]:
        """Reads what the releases rest on from the server, and decides again on each answer.

        Gives the plan, the error of a read that it has done without, and when the plan expires.
        """
        group, key, began = snapshot.group, snapshot.group.key, self.clock()
        known, error, listed_until = set[object](), None, math.inf
        while fact := next_to_read(group, plan, known):
            known.discard(Fact.WORKLOAD)  # it is read again after any other read, which may be slow
            if fact is not Fact.EVERY_POD:  # a list pays for each page
                pay()
            if fact is Fact.KEEPER:
                keeper = next(each.grounds.keeper for each in plan.releases if each.grounds.keeper)
                if is_still_held(self.reader, keeper):
                    known.add(keeper.uid)
                    continue
                fact = Fact.EVERY_POD  # one stale pod discredits the others
            if fact is Fact.EVERY_POD:
                list_pods = partial(self.reader.list_pods, key.namespace, pay)
                pods, listed_until = self.lists.current_pods(snapshot.group, list_pods)
                # The list may have been slow, so what was read before it is read again.
                group, known = replace(group, pods=pods, controllers=()), set()
            elif fact is Fact.CONTROLLER:
                try:
                    maker = self.reader.read_owner(key.namespace, group.unread_maker(plan.asks))
                    plan = self._plan(snapshot, group := group.with_owner(maker), memo)
                    continue  # there may be another to read
                except ApiError as failure:  # its pod goes on waiting, and the others need not
                    error = self._heeded(failure)
            elif fact is Fact.NAMESPACE:
                group = replace(group, namespace=self.reader.read_namespace(key.namespace))
            elif fact is Fact.KUEUE_VERSION:
                group = replace(group, kueue=self.reader.find_kueue().version)
            else:
                group = replace(group, workload_by_name=self.reader.read_workload(key))
                group = group.with_labelled_groups(self.reader.read_workload)
            known.add(fact)
            plan = self._plan(snapshot, group, memo)
        if Fact.EVERY_POD in known:  # a pod that is newer than the cache waits for its event
            cached = set[Pod](snapshot.group.pods)
            plan = replace(plan, releases=[each for each in plan.releases if each.pod in cached])
        now = self.clock()
        return plan, error, min(good_until(began, now), max(listed_until, now + 1))

    def _patch_all(
        self, snapshot: Snapshot, plan: Plan, expires_at: float, pay: Callable[[], None]
    ) -> list[Sent]:
        sent, turns = list[Sent](), itertools.count()

        def patch(release: Release) -> bool:
            if self.clock() >= expires_at or not snapshot.changes.allow(release):
                return False
            # The first patch belongs to the turn of the reads. Under a low rate, the next turn
            # would come when the plan has expired.
            if next(turns) == 0 and not self.throttle.paused:
                pay()
                self.renew_credentials()
            elif not self._wait_for_a_turn(expires_at):
                return False
            uid, send_by = release.pod.uid, min(expires_at, self.acts_until())
            if self.clock() >= send_by or not self.handlers.expect(release, snapshot.changes):
                return False
            due_since, is_retry = plan.timers[uid].unblocked_at, uid in snapshot.failed
            sent.append(answer := self._send(release, send_by, due_since, is_retry))
            return answer.error is None

        others = [each for each in plan.releases if not each.last_owner]
        self.in_parallel(
            snapshot.group.key, patch, [it for it in others if it.pod.uid not in snapshot.failed]
        )
        # Retries go one by one, since the rest would probably fail as the first does.
        retries = (each for each in others if each.pod.uid in snapshot.failed)
        all(map(patch, sorted(retries, key=lambda each: snapshot.failed[each.pod.uid].failures)))
        if sum(not each.error for each in sent) == len(others):
            all(map(patch, plan.releases[len(others) :]))
        return sent

    def _send(self, release: Release, send_by: float, due_since: float, is_retry: bool) -> Sent:
        try:
            sent = Sent(release, is_retry, self.write(release, send_by, due_since))
        except Exception as error:
            sent = Sent(release, is_retry, error=self._heeded(error))
        self.handlers.answered(release.pod, sent.error)
        return sent

    def _wait_for_a_turn(self, until: float = math.inf) -> bool:
        if has_come := self.throttle.wait(until):
            self.renew_credentials()  # an exec plugin can take any time
        return has_come

    def _heeded(self, error: Exception) -> Exception:
        # A webhook speaks for one pod, which backs off alone. The server speaks for all of them.
        if isinstance(error, ApiError) and error.code == 429 and not error.webhook:
            self.throttle.pause(error.retry_after)
        return error


def _after_the_first(spend: Callable[[], None]) -> Callable[[], None]:
    """Pays for a request, unless it is the first, whose turn was waited for."""
    requests = itertools.count()
    return lambda: spend() if next(requests) else None
