"""The informers' event handlers. They queue groups, and tell a running reconcile what has changed.

They run under the cache's lock, so `sending` never misses a change that the cache has seen.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.changes import Changes, GroupSnapshot
from podfinalizer.controller.expectations import Attempt, Expectations
from podfinalizer.core.releases import Release
from podfinalizer.kube.store import Store
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.kueue.cache import Cache
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.workloads import Workload


class Handlers:
    def __init__(
        self,
        cache: Cache,
        queue: WorkQueue[GroupKey],
        clock: Callable[[], float],
        server_clock: Callable[[], float],
        dry_run: bool = False,
    ) -> None:
        self._cache = cache
        self._lock = cache.lock
        self._queue = queue
        self._clock = clock
        self._server_clock = server_clock
        self._candidates = Counter[GroupKey]()  # how many pods have the finalizer and are not live
        self._running: dict[GroupKey, Changes] = {}  # of the groups that are being reconciled
        self._expectations = Expectations()
        for scope in cache.scopes.values():
            for store in scope.stores.values():
                store.on_synced_change = self.queue_all
            scope.pods.listeners.append(self._pod_changed)
            scope.workloads.listeners.append(self._workload_changed)
            scope.namespaces.listeners.append(self._namespace_changed)
            if not dry_run:  # a dry run patches nothing, so it keeps its expectations
                scope.pods.on_listing = partial(self._pods_listing, scope.pods)

    def has_candidates(self, key: GroupKey) -> bool:
        """Return True if the group has a pod that a rule could release."""
        return key in self._candidates

    def keys(self) -> set[GroupKey]:
        """Return the keys of all groups that have candidates."""
        with self._lock:
            return set(self._candidates)

    def queue_all(self, namespace: str = ALL_NAMESPACES) -> None:
        """Queue every group that has candidates, and cancel the patches that were not sent."""
        with self._lock:
            for key in self._candidates:
                if namespace in (ALL_NAMESPACES, key.namespace):
                    self._note(key, cancel_all=True)

    # What a reconcile calls.

    def snapshot(self, key: GroupKey) -> GroupSnapshot | None:
        """Return the cached group, and track its changes. None while the pods are out of sync."""
        may_retry = not self._queue.is_rate_limited(key)
        changes = Changes()
        with self._lock:
            group = self._cache.group(key)
            if group is None:
                return None
            self._running[key] = changes
            now = self._clock()
            attempts = self._expectations.among(pod.uid for pod in group.pods)
        failed = {uid: attempt for uid, attempt in attempts.items() if attempt.failed}
        group = replace(
            group,
            patched=frozenset(attempts.keys() - failed),
            maybe_patched=frozenset(uid for uid in failed if now < failed[uid].in_doubt_until),
        )
        backing_off = {uid for uid in failed if not may_retry or now < failed[uid].retry_at}
        return GroupSnapshot(group, changes, failed, backing_off, now, self._server_clock())

    def tracker(self, snapshot: GroupSnapshot) -> "SnapshotTracker":
        return SnapshotTracker(self, snapshot)

    def stop_tracking(self, key: GroupKey) -> None:
        self._running.pop(key, None)

    def sending(self, release: Release, changes: Changes) -> bool:
        """Note that the patch is about to be sent. Return False if a change has cancelled it."""
        with self._lock:
            if not changes.allow(release):
                return False
            self._expectations.sending(release.pod.uid)
            changes.released.add(release.pod.uid)
            return True

    def answered(self, pod: Pod, error: Exception | None) -> None:
        with self._lock:
            self._expectations.answered(pod.uid, self._clock(), error)
            cached = self._cache.pod(pod.namespace, pod.name) if error else None
            if cached and cached.key != pod.key:
                # The pod has moved to another group, which has counted it as patched.
                self._note(cached.key)

    def failures(self, uids: Iterable[str]) -> list[Attempt]:
        with self._lock:
            attempts = self._expectations.among(uids).values()
        return [attempt for attempt in attempts if attempt.failed]

    # What the stores call.

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and _is_candidate(new):
            self._candidates[new.key] += 1
        if new and not _is_the_same_member(old, new):
            self._note(new.key, changed=[new.uid])
        if old is None or old.key not in self._candidates:
            return

        key = old.key
        was_released = new is None or new.uid != old.uid or not new.has_finalizer
        changes = self._running.get(key)
        if changes and _could_change_a_decision(old, new):
            if was_released and self._expectations.counts_as_patched(old.uid):
                changes.released.add(old.uid)
            else:
                changes.changed.add(old.uid)
        self._queue.add(key)
        if was_released or not _is_candidate(new):
            self._expectations.forget(old.uid)
        if _is_candidate(old):
            self._candidates[key] -= 1
            if not self._candidates[key]:
                del self._candidates[key]

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = new or old
        if workload is None or workload.key not in self._candidates:
            return
        key = workload.key
        if old is None or new is None or _differs_beyond_its_owners(old, new):
            self._note(key, cancel_all=True)
        elif key in self._running:
            self._note(key, changed=self._owners_that_changed(old, new))
        else:
            self._note(key)

    def _owners_that_changed(self, old: Workload, new: Workload) -> list[str]:
        # The garbage collector drops each owner that has vanished, which is no news.
        existing = {pod.uid for pod in self._cache.members(old.key)}
        dropped = (old.owners - new.owners) & existing
        added = new.owners - old.owners
        return [uid for uid in added | dropped if not self._expectations.counts_as_patched(uid)]

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if namespace := new or old:
            self.queue_all(namespace.name)

    def _pods_listing(self, pods: Store[Pod]) -> None:
        # The coming list shows every patch that has landed. A finalizer in it was put back.
        if self._expectations:
            self._expectations.forget_landed(pod.uid for pod in pods.values())

    def _note(self, key: GroupKey, cancel_all: bool = False, changed: Iterable[str] = ()) -> None:
        """Tell the group's running reconcile of a change, and queue the group."""
        if changes := self._running.get(key):
            changes.cancel_all |= cancel_all
            changes.changed.update(changed)
        if key in self._candidates:
            self._queue.add(key)


class SnapshotTracker(Struct, frozen=True):
    """Answers the patcher's questions about one snapshot. `patcher.Tracker` describes them."""

    handlers: Handlers
    snapshot: GroupSnapshot

    def failures_of(self, pod: Pod) -> int:
        attempt = self.snapshot.failed.get(pod.uid)
        return attempt.failures if attempt else 0

    def allows(self, release: Release) -> bool:
        return self.snapshot.changes.allow(release)

    def sending(self, release: Release) -> bool:
        return self.handlers.sending(release, self.snapshot.changes)

    def answered(self, release: Release, error: Exception | None) -> None:
        self.handlers.answered(release.pod, error)


def _is_candidate(pod: Pod | None) -> bool:
    return pod is not None and pod.has_finalizer and not pod.live


def _is_the_same_member(old: Pod | None, new: Pod) -> bool:
    return old is not None and old.uid == new.uid and old.group == new.group


def _could_change_a_decision(old: Pod, new: Pod | None) -> bool:
    if new is None or not _is_the_same_member(old, new):
        return True
    return new.deciding_fields != old.deciding_fields


def _differs_beyond_its_owners(old: Workload, new: Workload) -> bool:
    # No release depends on a Workload's progress, and its owners are compared one by one.
    return replace(old, progress=new.progress, owner_uids=new.owner_uids) != new
