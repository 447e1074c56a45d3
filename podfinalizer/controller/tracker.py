"""Knows which plans still stand. It never waits, reads, decides or queues.

All of its state is under the cache's own lock, and the cache tells it of each change under that
lock. So no moment exists at which the cache has seen a change and `take` has not.

A change of the Workload, or of the Namespace, or a cache falling out of sync, raises the
group's generation and so ends its plan. A change of one pod ends the releases that rest on that
pod. The only changes that a plan foresees are those that its own patches cause.
"""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.ledger import Ledger
from podfinalizer.controller.planner import Plan, Snapshot
from podfinalizer.core.model import GroupKey, Namespace, Pod, Workload
from podfinalizer.core.releases import Release
from podfinalizer.core.timers import Timer
from podfinalizer.kube.store import Store
from podfinalizer.kueue.cache import Cache


class Patch(Struct, frozen=True):
    """A release that is booked. Send it at once, and answer with `landed` or `failed`."""

    release: Release
    send_by: float
    due_since: float
    retry: bool


@dataclass(slots=True)
class _State:
    """Kept for a group only while it is being decided, or has a plan with releases."""

    generation: int
    # UIDs, since the last snapshot.
    changed: set[str] = field(default_factory=set)
    released: set[str] = field(default_factory=set)  # by our own patches
    plan: Plan | None = None
    unsent: list[Release] = field(default_factory=list)  # the next one last


class Tracker:
    def __init__(
        self,
        cache: Cache,
        server_clock: Callable[[], float],
        *,
        dry_run: bool = False,
        acts_until: Callable[[], float] = lambda: math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.lock = cache.lock
        # These are called under the lock.
        self.on_change: Callable[[GroupKey], None] = lambda key: None
        self.on_fresh_start: Callable[[GroupKey], None] = lambda key: None
        self.on_forgotten: Callable[[GroupKey], None] = lambda key: None
        self._cache = cache
        self._acts_until = acts_until
        self._clock = clock
        self._server_clock = server_clock
        self._generations = itertools.count()  # never reused, not even by another group
        self._candidates = Counter[GroupKey]()  # pods that have the finalizer and are not live
        self._groups: dict[GroupKey, _State] = {}
        self._timers: dict[GroupKey, Mapping[str, Timer]] = {}  # holds no empty entry
        self._ledger = Ledger()
        self._closed = False
        for scope in cache.scopes.values():
            for store in scope.stores.values():
                store.on_synced_change = self.start_afresh
            scope.pods.listeners.append(self._pod_changed)
            scope.workloads.listeners.append(self._workload_changed)
            scope.namespaces.listeners.append(self._namespace_changed)
            if not dry_run:  # whose patches no list will ever show
                scope.pods.on_listing = partial(self._pods_listing, scope.pods)

    def __contains__(self, key: GroupKey) -> bool:
        """Whether the group has a pod that could be released."""
        return key in self._candidates

    def keys(self) -> set[GroupKey]:
        with self.lock:
            return set(self._candidates)

    def unsent(self, key: GroupKey) -> int:
        state = self._groups.get(key)
        return len(state.unsent) if state else 0

    def take(self, key: GroupKey) -> Patch | None:
        """Checks that the plan's next release still stands and books it, in one step."""
        with self.lock:
            state = self._groups.get(key)
            if self._closed or state is None or (plan := state.plan) is None:
                return None
            send_by = min(plan.expires_at, self._acts_until())
            if plan.generation != state.generation or self._clock() >= send_by:
                return None
            while state.unsent:
                uid = (release := state.unsent.pop()).pod.uid
                if uid not in state.changed and release.grounds.still_valid(
                    state.changed, state.released
                ):
                    retry = bool(self._ledger.among([uid]))
                    self._ledger.sending(uid)
                    state.released.add(uid)
                    return Patch(release, send_by, plan.timers[uid].unblocked_at, retry)
            return None

    def snapshot(self, key: GroupKey, may_retry: bool) -> Snapshot | None:
        """Ends the group's plan, and gives the grounds for the next, if one may be made now."""
        with self.lock:
            now = self._clock()
            # A standby, or a cache out of sync, drops its keys. `start_afresh` brings them back.
            acts = key in self and not self._closed and now < self._acts_until()
            if (group := self._cache.group(key) if acts else None) is None:
                return None
            timers = self._timers.get(key, {})
            self._groups[key] = state = _State(next(self._generations))
            attempts = self._ledger.among(pod.uid for pod in group.pods)
            failed = {uid: attempt for uid, attempt in attempts.items() if attempt.failed}
            patched = frozenset(attempts.keys() - failed.keys())
            in_doubt = frozenset(uid for uid in failed if now < failed[uid].in_doubt_until)
            group = replace(group, patched=patched, maybe_patched=in_doubt)
            server_now = self._server_clock()
            return Snapshot(group, state.generation, now, server_now, timers, failed, may_retry)

    def adopt(self, key: GroupKey, plan: Plan) -> bool:
        """Gives whether the plan is of the group as it is now."""
        with self.lock:
            if (state := self._groups.get(key)) is None:
                return False
            state.plan, state.unsent = plan, [*plan.releases][::-1]
            if not plan.releases:
                del self._groups[key]
            self._keep_timers(key, plan)
            return plan.generation == state.generation

    def postpone(self, key: GroupKey, draft: Plan) -> None:
        """The draft waits for a read. Its timers run meanwhile."""
        with self.lock:
            if self._groups.pop(key, None):
                self._keep_timers(key, draft)

    def landed(self, patch: Patch) -> None:
        with self.lock:
            self._ledger.landed(patch.release.pod.uid)

    def failed(self, patch: Patch, retry_after: float) -> None:
        pod = patch.release.pod
        with self.lock:
            self._ledger.failed(pod.uid, self._clock(), retry_after)
            self._note(pod.key, ends_plan=patch.retry)
            if moved := self._cache.pod(pod.namespace, pod.name):
                self._note(moved.key)

    def start_afresh(self) -> None:
        """Ends every plan, and reports every group that may have work."""
        with self.lock:
            for key in self._candidates:
                self.on_fresh_start(key)
                self._note(key, ends_plan=True)

    def close(self) -> None:
        """Once this returns, no patch is booked."""
        with self.lock:
            self._closed = True

    def _keep_timers(self, key: GroupKey, plan: Plan) -> None:
        self._timers[key] = plan.timers
        if not plan.timers:
            del self._timers[key]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None and _is_candidate(new):
            self._candidates[new.key] += 1
        same = old is not None and new is not None and (old.uid, old.key) == (new.uid, new.key)
        if old is not None:
            released = new is None or new.uid != old.uid or not new.has_finalizer
            if (key := old.key) in self._candidates:
                state = self._groups.get(key)
                if state and not (same and new and new.deciding_fields == old.deciding_fields):
                    foreseen = released and self._ledger.counts_as_patched(old.uid)
                    (state.released if foreseen else state.changed).add(old.uid)
                self.on_change(key)
            if released or not _is_candidate(new):
                self._ledger.forget(old.uid)
            if _is_candidate(old):
                self._lose_candidate(key)
        if new is not None and not same:
            self._note(new.key, changed=(new.uid,))

    def _lose_candidate(self, key: GroupKey) -> None:
        self._candidates[key] -= 1
        if not self._candidates[key]:
            self._candidates.pop(key)
            self._groups.pop(key, None)
            self._timers.pop(key, None)
            self.on_forgotten(key)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = new or old
        if workload is None or workload.key not in self:
            return
        if old and new:
            old = replace(old, progress=new.progress)  # no release rests on that
        if old is None or new is None or replace(old, owner_uids=new.owner_uids) != new:
            self._note(workload.key, ends_plan=True)
            return
        # Becoming an owner, or ceasing to be one, is a change of that pod. The garbage collector
        # also drops each owner that has vanished, which is no news.
        gained, lost = new.owners - old.owners, old.owners - new.owners
        group = self._cache.group(workload.key)
        lost &= {pod.uid for pod in group.pods} if group else set()
        unforeseen = (uid for uid in gained | lost if not self._ledger.counts_as_patched(uid))
        self._note(workload.key, changed=tuple(unforeseen))

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if namespace := new or old:
            for key in self._candidates:
                if key.namespace == namespace.name:
                    self._note(key, ends_plan=True)

    def _pods_listing(self, pods: Store[Pod]) -> None:
        # The coming list shows every patch that has landed. A finalizer in it was put back.
        names = ((namespace, name) for namespace, its in pods.names() for name in its)
        if self._ledger:
            self._ledger.forget_landed(pod.uid for pod in map(pods.get, names) if pod)

    def _note(self, key: GroupKey, ends_plan: bool = False, changed: tuple[str, ...] = ()) -> None:
        if state := self._groups.get(key):
            if ends_plan:
                state.generation = next(self._generations)
            state.changed.update(changed)
        if key in self._candidates:
            self.on_change(key)


def _is_candidate(pod: Pod | None) -> bool:
    return pod is not None and pod.has_finalizer and not pod.live
