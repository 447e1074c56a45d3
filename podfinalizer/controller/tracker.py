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
from dataclasses import dataclass, field
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.ledger import Ledger
from podfinalizer.controller.planner import Plan, Snapshot
from podfinalizer.core.model import GroupKey, Namespace, Pod, Workload
from podfinalizer.core.releases import Release
from podfinalizer.kube.store import Store
from podfinalizer.kube.workqueue import WorkQueue, backoff
from podfinalizer.kueue.cache import Cache

# Deciding costs time in proportion to a group's size, and so does the number of its events. A
# large group therefore rests between decisions, which keeps the total linear.
_LARGE_GROUP = 50
_REST_PER_POD = 0.0002
_LONGEST_REST = 2.0
# Releases in a row before a group goes to the back of the queue. Most groups finish within one
# turn, while their read is fresh.
_TURN = 16


class Patch(Struct, frozen=True):
    """A release that is booked. Send it at once, and answer with `landed` or `failed`."""

    release: Release
    due_since: float
    retry: bool


@dataclass(slots=True)
class _State:
    """Kept for a group only while it has a pod that is not live and has the finalizer."""

    generation: int
    candidates: int = 0
    changed: set[str] = field(default_factory=set)  # UIDs, since the last snapshot
    thinned: bool = False  # an active pod has been released since then
    plan: Plan | None = None  # the last one, which may have ended
    unsent: deque[Release] | None = None  # what is left of it
    rests_until: float = -math.inf
    failed_reads: int = 0
    may_retry: bool = False
    settled: bool = False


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
            if plan.generation != state.generation or self._clock() >= plan.expires_at:
                return None
            while state.unsent:
                release = state.unsent.popleft()
                if release.survives(state.changed, state.thinned):
                    uid = release.pod.uid
                    retry = bool(self._ledger.among([uid]))
                    self._ledger.sending(uid)
                    if not retry:  # else the answer decides whether the group goes on
                        self._queue.add(key, first=len(state.unsent) % _TURN != 0)
                    return Patch(release, plan.due_since[uid], retry)
            return None

    def snapshot(self, key: GroupKey, may_retry: bool) -> Snapshot | None:
        """Ends the group's plan, and gives the grounds for the next, if one may be made now."""
        with self._lock:
            state, now = self._groups.get(key), self._clock()
            if self._closed or state is None:
                return None
            state.unsent, state.changed, state.thinned = None, set(), False
            state.may_retry |= may_retry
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
            may_retry, state.may_retry = state.may_retry, False
            return Snapshot(
                replace(group, patched=patched, maybe_patched=in_doubt),
                state.generation,
                now,
                self._wall_clock(),
                self._acts_until(),
                state.plan.due_since if state.plan else {},
                failed,
                may_retry,
            )

    def adopt(self, key: GroupKey, plan: Plan) -> None:
        with self._lock:
            if (state := self._groups.get(key)) is None:
                return
            if state.failed_reads and plan.reads:
                self._queue.retry_succeeded()
            state.plan, state.unsent, state.failed_reads = plan, deque(plan.releases), 0
            state.settled = plan.settled and plan.generation == state.generation
            self._queue.forget(key)
            self._queue.add_at(key, plan.wake_at)
            if plan.next_retry:
                self._queue.retry_at(key, plan.next_retry.retry_at, plan.next_retry.failures)
            if plan.releases:
                self._queue.add(key, first=True)

    def read_failed(self, key: GroupKey, retry_after: float) -> None:
        with self._lock:
            if state := self._groups.get(key):
                state.failed_reads += 1
                state.rests_until = self._clock() + max(backoff(state.failed_reads), retry_after)
                self._queue.retry_at(key, state.rests_until, state.failed_reads)

    def landed(self, patch: Patch) -> None:
        with self._lock:
            self._ledger.landed(patch.release.pod.uid)
            if patch.retry:
                self._queue.retry_succeeded()
                self._wake(patch.release.pod.key)

    def failed(self, patch: Patch, retry_after: float = 0.0) -> None:
        pod = patch.release.pod
        with self._lock:
            self._ledger.failed(pod.uid, self._clock(), retry_after)
            self._wake(pod.key, ends_plan=patch.retry)
            if moved := self._cache.pod(pod.namespace, pod.name):
                self._wake(moved.key)

    def start_afresh(self) -> None:
        """Ends every plan, and queues every group that may have work."""
        with self._lock:
            for key, state in self._groups.items():
                state.rests_until, state.settled = -math.inf, False
                self._wake(key, ends_plan=True)

    def close(self) -> None:
        """Once this returns, no patch is booked."""
        with self._lock:
            self._closed = True

    def unsettled(self) -> set[GroupKey]:
        """The groups that have a release to send, or a head start to wait out."""
        with self._lock:
            return {key for key, state in self._groups.items() if not state.settled}

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None and _is_candidate(new):
            if new.key not in self._groups:
                self._groups[new.key] = _State(next(self._generations))
            self._groups[new.key].candidates += 1
        same = old is not None and new is not None and (old.uid, old.key) == (new.uid, new.key)
        if old is not None:
            released = new is None or new.uid != old.uid or not new.has_finalizer
            foreseen = released and self._ledger.counts_as_patched(old.uid)
            self._wake(old.key, changed=() if foreseen else (old.uid,))
            if foreseen and not old.replaceable and old.key in self._groups:
                self._groups[old.key].thinned = True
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

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = new or old
        if workload is None or workload.key not in self._groups:
            return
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
            state.changed.update(changed)
            self._queue.add(key)


def _is_candidate(pod: Pod | None) -> bool:
    return pod is not None and pod.has_finalizer and not pod.live
