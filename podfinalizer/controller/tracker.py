"""Knows which plans still stand. It never waits, reads or decides.

All of its state is under the cache's own lock, and the cache tells it of each change under that
lock. So no moment exists at which the cache has seen a change and `take` has not.

A change of the Workload, or of the Namespace, or a cache falling out of sync, raises the
group's generation and so ends its plan. A change of one pod ends the releases that rest on that
pod. The only changes that a plan foresees are those that its own patches cause.
"""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.ledger import Ledger
from podfinalizer.controller.planner import Plan, Snapshot
from podfinalizer.core.model import GroupKey, Namespace, Pod, Workload
from podfinalizer.core.releases import Release
from podfinalizer.kube.backoff import backoff
from podfinalizer.kube.store import Store
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.kueue.cache import Cache

# Deciding costs time in proportion to a group's size, and so does the number of its events. A
# large group therefore rests between decisions, which keeps the total linear.
_LARGE_GROUP = 50
_REST_PER_POD = 0.0002
_LONGEST_REST = 2.0
# Releases in a row before a group goes to the back of the queue. Most groups finish within one
# turn, while their read is fresh.
TURN = 16
_FAIR_TRIES = 3


class Patch(Struct, frozen=True):
    """A release that is booked. Send it at once, and answer with `landed` or `failed`."""

    release: Release
    send_by: float
    due_since: float
    retry: bool


@dataclass(slots=True)
class _State:
    """Kept for a group only while it has a pod that is not live and has the finalizer."""

    generation: int
    candidates: int = 0
    # UIDs since the last snapshot, or None before the first: a backlog need hold no sets.
    changed: set[str] | None = None
    released: set[str] | None = None  # by our own patches
    plan: Plan | None = None  # the last one, which may have ended
    unsent: deque[Release] | None = None  # what is left of it
    rests_until: float = -math.inf
    failed_reads: int = 0
    may_retry: bool = False
    settled: bool = False
    keeps_turn: bool = False  # it went back to the front of the queue for its next patch
    tries: int = 0  # plans and failed reads since a patch landed or nothing was due
    trying_since: float = 0.0
    failing: bool = False

    def tried(self, now: float) -> None:
        self.trying_since = self.trying_since if self.tries else now
        self.tries += 1


class Tracker:
    def __init__(
        self,
        cache: Cache,
        queue: WorkQueue[GroupKey],
        *,
        dry_run: bool = False,
        acts_until: Callable[[], float] = lambda: math.inf,
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self._cache = cache
        self._lock = cache.lock
        self._queue = queue
        self._acts_until = acts_until
        self._clock = clock
        self._wall_clock = wall_clock
        self._generations = itertools.count()  # never reused, not even by another group
        self._groups: dict[GroupKey, _State] = {}
        self._ledger = Ledger()
        self._closed = False
        self.landed_at = clock()
        self.on_forgotten: Callable[[GroupKey], None] = lambda key: None
        for scope in cache.scopes.values():
            for store in scope.stores.values():
                store.on_synced_change = self.start_afresh
            scope.pods.on_change = self._pod_changed
            scope.workloads.on_change = self._workload_changed
            scope.namespaces.on_change = self._namespace_changed
            if not dry_run:  # whose patches no list will ever show
                scope.pods.on_listing = partial(self._pods_listing, scope.pods)

    def take(self, key: GroupKey) -> Patch | None:
        """Checks that the plan's next release still stands and books it, in one step."""
        with self._lock:
            state = self._groups.get(key)
            if self._closed or state is None or state.plan is None:
                return None
            plan = state.plan
            send_by = min(plan.expires_at, self._acts_until())
            if plan.generation != state.generation or self._clock() >= send_by:
                return None
            while state.unsent:
                release = state.unsent.popleft()
                if release.survives(state.changed or set(), state.released or set()):
                    uid = release.pod.uid
                    retry = bool(self._ledger.among([uid]))
                    self._ledger.sending(uid)
                    # After a retry, or the last patch, it is the answer that queues the group.
                    state.keeps_turn = not retry and len(state.unsent) % TURN != 0
                    if state.unsent and not retry:
                        self._queue.add(key, first=state.keeps_turn)
                    return Patch(release, send_by, plan.due_since[uid], retry)
            return None

    def snapshot(self, key: GroupKey, may_retry: bool) -> Snapshot | None:
        """Ends the group's plan, and gives the grounds for the next, if one may be made now."""
        with self._lock:
            state, now = self._groups.get(key), self._clock()
            if self._closed or state is None:
                return None
            state.unsent, state.changed, state.released = None, set(), set()
            state.may_retry |= may_retry
            if state.keeps_turn:  # which was for that plan, and not for another
                state.keeps_turn = False
                self._queue.add(key)
                return None
            if now < state.rests_until:
                self._queue.add_at(key, state.rests_until)
                return None
            # A standby, or a cache out of sync, drops its keys. `start_afresh` brings them back.
            group = self._cache.group(key) if now < self._acts_until() else None
            if group is None:
                return None
            if len(group.pods) > _LARGE_GROUP:
                state.rests_until = now + min(len(group.pods) * _REST_PER_POD, _LONGEST_REST)
            attempts = self._ledger.among(pod.uid for pod in group.pods)
            failed = {uid: attempt for uid, attempt in attempts.items() if attempt.failed}
            patched = frozenset(attempts.keys() - failed.keys())
            in_doubt = frozenset(uid for uid in failed if now < failed[uid].in_doubt_until)
            return Snapshot(
                replace(group, patched=patched, maybe_patched=in_doubt),
                state.generation,
                now,
                self._wall_clock(),
                state.plan.due_since if state.plan else {},
                failed,
                state.may_retry,
            )

    def adopt(self, key: GroupKey, plan: Plan) -> None:
        with self._lock:
            if (state := self._groups.get(key)) is None:
                return
            if state.failed_reads and plan.verified:
                self._queue.retry_succeeded(key)
            if plan.releases:
                state.tried(self._clock())
            elif not plan.next_retry:
                state.tries = 0
            state.may_retry, state.failing = (
                False,
                bool(plan.next_retry) or (state.failing and bool(state.tries)),
            )
            state.plan, state.unsent, state.failed_reads = plan, deque(plan.releases), 0
            state.settled = plan.settled and plan.generation == state.generation
            self._queue.forget(key)
            self._queue.add_at(key, plan.wake_at)
            if plan.next_retry:
                self._queue.retry_at(key, plan.next_retry.retry_at, plan.next_retry.failures)
            if plan.releases and not plan.verified:  # else its worker goes on with it
                self._queue.add(key, first=True)

    def postpone(self, key: GroupKey, draft: Plan) -> None:
        """The draft waits for a read. Its head starts run meanwhile."""
        with self._lock:
            if state := self._groups.get(key):
                state.plan, state.settled = draft, False

    def read_failed(self, key: GroupKey, retry_after: float) -> None:
        with self._lock:
            if state := self._groups.get(key):
                state.tried(self._clock())
                state.failed_reads, state.failing, state.may_retry = (
                    state.failed_reads + 1,
                    True,
                    False,
                )
                state.rests_until = self._clock() + backoff(state.failed_reads, retry_after)
                self._queue.retry_at(key, state.rests_until, state.failed_reads)

    def landed(self, patch: Patch) -> None:
        with self._lock:
            pod, self.landed_at = patch.release.pod, self._clock()
            self._ledger.landed(pod.uid)
            if state := self._groups.get(pod.key):
                state.tries, state.failing = 0, False
                if patch.retry or not state.unsent:
                    self._queue.add(pod.key)
            if patch.retry:
                self._queue.retry_succeeded(pod.key)

    def failed(self, patch: Patch, retry_after: float = 0.0) -> None:
        pod = patch.release.pod
        with self._lock:
            self._ledger.failed(pod.uid, self._clock(), retry_after)
            if (state := self._groups.get(pod.key)) and not state.unsent:
                self._queue.add(pod.key, ahead=True)  # to have its retry booked
            self._wake(pod.key, ends_plan=patch.retry)
            if moved := self._cache.pod(pod.namespace, pod.name):
                self._wake(moved.key)

    def start_afresh(self) -> None:
        """Ends every plan, and queues every group that may have work."""
        with self._lock:
            for key, state in self._groups.items():
                state.rests_until, state.settled, state.tries = -math.inf, False, 0
                self._wake(key, ends_plan=True)

    def close(self) -> None:
        """Once this returns, no patch is booked."""
        with self._lock:
            self._closed = True

    def unsettled(self) -> set[GroupKey]:
        """The groups that have a release to send, or a head start to wait out."""
        with self._lock:
            return {key for key, state in self._groups.items() if not state.settled}

    def blocked(self, seconds: float) -> dict[GroupKey, str]:
        """The groups whose releases have been tried in vain for this long, and why."""
        with self._lock:
            since = self._clock() - seconds
            return {
                key: "failing" if state.failing else "overtaken"
                for key, state in self._groups.items()
                if state.tries >= _FAIR_TRIES and state.trying_since <= since
            }

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None and _is_candidate(new):
            if new.key not in self._groups:
                self._groups[new.key] = _State(next(self._generations))
            self._groups[new.key].candidates += 1
        same = old is not None and new is not None and (old.uid, old.key) == (new.uid, new.key)
        if old is not None:
            released = new is None or new.uid != old.uid or not new.has_finalizer
            foreseen = released and self._ledger.counts_as_patched(old.uid)
            if state := self._groups.get(old.key):
                noted = state.released if foreseen else state.changed
                if noted is not None and not (same and new and new.standing == old.standing):
                    noted.add(old.uid)
                self._queue.add(old.key)
            if released or not _is_candidate(new):
                self._ledger.forget(old.uid)
            if _is_candidate(old):
                self._lose_candidate(old.key)
        if new is not None and not same:
            self._wake(new.key, changed=(new.uid,))

    def _lose_candidate(self, key: GroupKey) -> None:
        self._groups[key].candidates -= 1
        if not self._groups[key].candidates:
            del self._groups[key]
            self._queue.forget(key)
            self.on_forgotten(key)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = new or old
        if workload is None or workload.key not in self._groups:
            return
        if old and new:
            old = replace(old, progress=new.progress)  # no release rests on that
        if old is None or new is None or replace(old, owner_uids=new.owner_uids) != new:
            self._wake(workload.key, ends_plan=True)
            return
        # Becoming an owner, or ceasing to be one, is a change of that pod. The garbage collector
        # also drops each owner that has vanished, which is no news.
        gained, lost = new.owners - old.owners, old.owners - new.owners
        group = self._cache.group(workload.key)
        lost &= {pod.uid for pod in group.pods} if group else set()
        unforeseen = (uid for uid in gained | lost if not self._ledger.counts_as_patched(uid))
        self._wake(workload.key, changed=tuple(unforeseen))

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if namespace := new or old:
            for key in self._groups:
                if key.namespace == namespace.name:
                    self._wake(key, ends_plan=True)

    def _pods_listing(self, pods: Store[Pod]) -> None:
        # The coming list shows every patch that has landed. A finalizer in it was put back.
        self._ledger.forget_landed(pod.uid for pod in pods.values())

    def _wake(self, key: GroupKey, ends_plan: bool = False, changed: tuple[str, ...] = ()) -> None:
        if state := self._groups.get(key):
            if ends_plan:
                state.generation = next(self._generations)
            if state.changed is not None:
                state.changed.update(changed)
            self._queue.add(key)


def _is_candidate(pod: Pod | None) -> bool:
    return pod is not None and pod.has_finalizer and not pod.live
