"""Reconciles one pod group in five steps: snapshot, plan, confirm, patch and result.

One worker holds the group's key from start to finish, so no plan outlives its worker. Meanwhile
the event handlers note each change of the group, and a change that breaks a release's
preconditions cancels its patch. `confirm` makes the direct reads, `patcher` sends the patches, and
`workers` requeues the key by the Result.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.changes import GroupSnapshot
from podfinalizer.controller.confirm import Confirmed, Confirmer, Knowledge, next_read
from podfinalizer.controller.expectations import Attempt
from podfinalizer.controller.handlers import Handlers
from podfinalizer.controller.patcher import Patcher, Runner, Sent, Writer
from podfinalizer.controller.settings import Settings
from podfinalizer.controller.tokens import Credentials, Tokens
from podfinalizer.core.plan import Outcome, Planner
from podfinalizer.core.preconditions import Read
from podfinalizer.core.timers import Timer
from podfinalizer.kube.rate_limiter import RateLimiter
from podfinalizer.objects.pods import GroupKey

# Deciding costs time in proportion to a group's size, and so does the number of its events. A
# large group therefore pauses between decisions, which keeps the total linear.
_LARGE_GROUP = 50
_PAUSE_PER_POD = 0.0002
_LONGEST_PAUSE = 2.0


class Result(Struct, frozen=True):
    """All that the queue, the monitoring and `--once` learn of a reconcile."""

    requeue_at: float = math.inf
    retry: Attempt | None = None  # the failure to try again first; the queue may delay that more
    postponed: bool = False  # nothing was decided, so the last Result still holds
    outcome: Outcome | None = None  # None if there is more to decide at once
    tried: bool = False  # it tried to release something
    sent: Sequence[Sent] = ()
    read_error: Exception | None = None

    @property
    def landed(self) -> bool:
        return any(sent.error is None for sent in self.sent)


class Server(Writer, Credentials, Protocol):
    """The API server, as far as a reconcile writes to it."""


class Helpers(Protocol):
    def for_group(self, key: GroupKey) -> Runner: ...


@dataclass(slots=True)
class _Memo:
    """What a group's next reconcile must know. It is kept only while the group waits or pauses."""

    timers: Mapping[str, Timer] = field(default_factory=dict)
    not_before: float = -math.inf
    failed_read: Attempt | None = None
    cached_outcome: Outcome | None = None  # reported if the direct reads fail


@dataclass
class Reconciler:
    handlers: Handlers  # gives snapshots of the cache, and tracks the changes since
    confirmer: Confirmer
    server: Server
    helpers: Helpers  # idle workers, which help to patch a large group
    limiter: RateLimiter
    settings: Settings
    clock: Callable[[], float]
    memos: dict[GroupKey, _Memo] = field(default_factory=dict)

    def reconcile(self, key: GroupKey) -> Result:
        """Release those of the group's pods that are due. This never raises."""
        if not self.handlers.has_candidates(key):
            self.memos.pop(key, None)
            self.confirmer.lists.leave(key)
            return Result()

        memo = self.memos.setdefault(key, _Memo())
        tokens = Tokens(self.limiter, self.server)
        try:
            result = self._reconcile(key, memo, tokens)
        except Exception as error:
            tokens.pause_if_throttled(error)
            result = self._back_off(memo, error)

        self.handlers.stop_tracking(key)
        if not result.postponed:
            self.confirmer.lists.leave(key)
        if not memo.timers and memo.not_before <= self.clock():
            del self.memos[key]
        return result

    def _reconcile(self, key: GroupKey, memo: _Memo, tokens: Tokens) -> Result:
        if self.clock() < memo.not_before:
            return Result(requeue_at=memo.not_before, postponed=True)
        if self.clock() >= self.server.acts_until():
            return Result()  # we are a standby, and every group is queued once we lead

        # 1. Take a snapshot of the cache.
        snapshot = self._snapshot(key, memo)
        if snapshot is None:
            return Result()  # the pods are out of sync, and every group is queued once they sync

        # 2. Plan. Most groups have nothing due, and cost no request.
        plan = self._planner(snapshot, memo).plan(snapshot.group)
        first_read = next_read(plan, Knowledge(snapshot.group))
        if first_read is None and not plan.releases:
            return self._result(snapshot, Confirmed(plan), [], memo)
        if first_read is Read.EVERY_POD:
            # The groups of a namespace share one list of its pods, so this one may have to wait.
            ask_again_at = self.confirmer.lists.ask(key)
            if ask_again_at is not None:
                memo.timers = plan.timers
                return Result(requeue_at=ask_again_at, postponed=True)
        memo.cached_outcome = plan.outcome

        # All the waiting comes before the reads, so that the first patch is never too late.
        tokens.wait_for_the_first()
        if snapshot.changes.any():
            snapshot = self._snapshot(key, memo)
            if snapshot is None:
                return Result()
            plan = self._planner(snapshot, memo).plan(snapshot.group)

        # 3. Confirm the plan by direct reads.
        planner = self._planner(snapshot, memo)
        confirmed = self.confirmer.confirm(snapshot.group, plan, planner, tokens)

        # 4. Patch.
        patcher = Patcher(self.server, self.handlers.tracker(snapshot), tokens, self.clock)
        runner = self.helpers.for_group(key)
        sent = patcher.patch(confirmed.plan.releases, confirmed.expires_at, runner)

        # 5. Say what has happened, and when to come back.
        return self._result(snapshot, confirmed, sent, memo)

    def _snapshot(self, key: GroupKey, memo: _Memo) -> GroupSnapshot | None:
        snapshot = self.handlers.snapshot(key)
        if snapshot and len(snapshot.group.pods) > _LARGE_GROUP:
            pause = min(len(snapshot.group.pods) * _PAUSE_PER_POD, _LONGEST_PAUSE)
            memo.not_before = snapshot.now + pause
        return snapshot

    def _planner(self, snapshot: GroupSnapshot, memo: _Memo) -> Planner:
        return Planner(
            self.settings.policy,
            self.settings.head_start,
            memo.timers,
            snapshot.backing_off,
            snapshot.now,
            snapshot.server_now,
        )

    def _result(
        self, snapshot: GroupSnapshot, confirmed: Confirmed, sent: list[Sent], memo: _Memo
    ) -> Result:
        plan = confirmed.plan
        landed = {patch.release.pod.uid for patch in sent if patch.error is None}
        memo.timers = {uid: timer for uid, timer in plan.timers.items() if uid not in landed}
        memo.failed_read = None
        outcome = replace(plan.outcome, left=plan.outcome.left - len(landed))
        tried_uids = [*plan.backing_off, *(patch.release.pod.uid for patch in sent)]
        failures = self.handlers.failures(tried_uids)

        # The key is requeued at once if a patch was not sent. It also is after a release that
        # leaves other pods behind, since that can change their verdicts.
        some_were_not_sent = len(sent) < len(plan.releases)
        others_remain = bool(landed and (outcome.left or outcome.held))
        decide_again = some_were_not_sent or others_remain
        # Otherwise it is requeued when a wait ends, or when a failed patch can no longer land.
        doubts_end = [attempt.in_doubt_until for attempt in (*snapshot.failed.values(), *failures)]
        wake_at = min([plan.wake_at, *(moment for moment in doubts_end if moment > snapshot.now)])

        return Result(
            requeue_at=self.clock() if decide_again else wake_at,
            retry=min(
                failures, key=lambda failed: (failed.failures, failed.retry_at), default=None
            ),
            outcome=None if decide_again or snapshot.changes.cancel_all else outcome,
            tried=bool(plan.releases),
            sent=sent,
            read_error=confirmed.read_error,
        )

    def _back_off(self, memo: _Memo, error: Exception) -> Result:
        """Return the Result of a reconcile whose direct read has failed."""
        retry = (memo.failed_read or Attempt()).after(error, self.clock())
        memo.failed_read = retry
        memo.not_before = retry.retry_at
        return Result(retry=retry, outcome=memo.cached_outcome, tried=True, read_error=error)
