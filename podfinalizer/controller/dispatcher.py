"""Says when each group gets a worker: after a change, a patch, a timer, a rest or a backoff.

It stands between the workers and the tracker, and works under the tracker's lock.
"""

from collections.abc import Callable

from podfinalizer.controller.planner import Outcome, Plan, Snapshot
from podfinalizer.controller.tracker import Patch, Tracker
from podfinalizer.core.model import GroupKey
from podfinalizer.kube.backoff import backoff
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.monitoring.progress import Progress

# Deciding costs time in proportion to a group's size, and so does the number of its events. A
# large group therefore rests between decisions, which keeps the total linear.
_LARGE_GROUP = 50
_REST_PER_POD = 0.0002
_LONGEST_REST = 2.0
# Releases in a row before a group goes to the back of the queue. Most groups finish within one
# turn, while their read is fresh.
TURN = 16


class Dispatcher:
    def __init__(
        self, tracker: Tracker, queue: WorkQueue[GroupKey], clock: Callable[[], float]
    ) -> None:
        self.tracker, self.queue, self.progress = tracker, queue, Progress(clock)
        self.on_forgotten: Callable[[GroupKey], None] = lambda key: None
        # Told what each plan leaves, and whether all the pods that it leaves due have failed.
        self.on_outcome: Callable[[GroupKey, Outcome, bool], None] = lambda *_: None
        self._clock = clock
        self._rests_until: dict[GroupKey, float] = {}
        self._failed_reads: dict[GroupKey, int] = {}
        self._may_retry: set[GroupKey] = set()
        self._keeps_turn: set[GroupKey] = set()  # back at the front, for their next patch
        tracker.on_change = queue.add
        tracker.on_fresh_start = self._start_afresh
        tracker.on_forgotten = self._forget

    def __len__(self) -> int:
        kept = (self._rests_until, self._failed_reads, self._may_retry, self._keeps_turn)
        return sum(1 for keys in kept for _ in keys) + len(self.progress)

    def take(self, key: GroupKey) -> Patch | None:
        with self.tracker.lock:
            if patch := self.tracker.take(key):
                # After a retry, or the last patch, it is the answer that queues the group.
                unsent = 0 if patch.retry else self.tracker.unsent(key)
                keeps_turn = unsent % TURN != 0
                (self._keeps_turn.add if keeps_turn else self._keeps_turn.discard)(key)
                if unsent:
                    self.queue.add(key, first=keeps_turn)
            return patch

    def snapshot(self, key: GroupKey) -> Snapshot | None:
        with self.tracker.lock:
            now = self._clock()
            if self.queue.claim_retry(key) and key in self.tracker:
                self._may_retry.add(key)
            if key in self._keeps_turn:  # the turn was kept for a plan that has now ended
                self._keeps_turn.remove(key)
                self.queue.add(key)
                return None
            if now < self._rests_until.get(key, now):
                self.queue.add_at(key, self._rests_until[key])
                return None
            self._rests_until.pop(key, None)
            snapshot = self.tracker.snapshot(key, key in self._may_retry)
            if snapshot and (size := len(snapshot.group.pods)) > _LARGE_GROUP:
                self._rests_until[key] = now + min(size * _REST_PER_POD, _LONGEST_REST)
            return snapshot

    def adopt(self, key: GroupKey, plan: Plan) -> None:
        with self.tracker.lock:
            if key not in self.tracker:
                return
            if self.tracker.adopt(key, plan):
                failed = bool(plan.error or plan.next_retry) and not plan.releases
                self.on_outcome(key, plan.outcome, failed)
            if self._failed_reads.pop(key, 0) and plan.verified:
                self.queue.retry_succeeded(key)
            self._may_retry.discard(key)
            if plan.releases or plan.next_retry:
                self.progress.tried(key, bool(plan.releases), failing=bool(plan.next_retry))
            else:
                self.progress.forget(key)
            self.queue.forget(key)
            self.queue.add_at(key, plan.wake_at)
            if plan.next_retry:
                self.queue.retry_at(key, plan.next_retry.retry_at, plan.next_retry.failures)
            if plan.releases and not plan.verified:  # else its worker goes on with it
                self.queue.add(key, first=True)

    def read_failed(self, key: GroupKey, retry_after: float) -> None:
        with self.tracker.lock:
            if key in self.tracker:
                failures = self._failed_reads[key] = self._failed_reads.get(key, 0) + 1
                self._rests_until[key] = self._clock() + backoff(failures, retry_after)
                self._may_retry.discard(key)
                self.progress.tried(key, 1, failing=True)
                self.queue.retry_at(key, self._rests_until[key], failures)

    def landed(self, patch: Patch) -> None:
        key = patch.release.pod.key
        with self.tracker.lock:
            self.tracker.landed(patch)
            self.progress.landed(key)
            if key in self.tracker and (patch.retry or not self.tracker.unsent(key)):
                self.queue.add(key)
            if patch.retry:
                self.queue.retry_succeeded(key)

    def failed(self, patch: Patch, retry_after: float = 0.0) -> None:
        key = patch.release.pod.key
        with self.tracker.lock:
            if key in self.tracker and not self.tracker.unsent(key):
                self.queue.add(key, ahead=True)  # to have its retry booked
            self.tracker.failed(patch, retry_after)

    def _start_afresh(self, key: GroupKey) -> None:
        self._rests_until.pop(key, None)
        self.progress.forget(key)

    def _forget(self, key: GroupKey) -> None:
        self._start_afresh(key)
        self._failed_reads.pop(key, None)
        self._may_retry.discard(key)
        self._keeps_turn.discard(key)
        self.queue.forget(key)
        self.on_forgotten(key)
