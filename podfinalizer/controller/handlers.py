"""The informers' event handlers. They queue groups, and tell a running reconcile what has changed.

They run under the cache's lock, so `expect` never misses a change that the cache has seen.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.expectations import Attempt, Expectations
from podfinalizer.core.model import Group, GroupKey, Namespace, Pod, Workload
from podfinalizer.core.releases import Release
from podfinalizer.kube.store import Store
from podfinalizer.kueue.cache import Cache


@dataclass(slots=True)
class Changes:
    """Since a snapshot. The only changes that a plan foresees are those of its own patches."""

    cancel_all: bool = False  # the Workload or the Namespace changed, or a cache fell out of sync
    changed: set[str] = field(default_factory=set)  # the UIDs of pods
    released: set[str] = field(default_factory=set)  # by our own patches

    def any(self) -> bool:
        return bool(self.cancel_all or self.changed or self.released)

    def allow(self, release: Release) -> bool:
        undone = self.cancel_all or release.pod.uid in self.changed
        return not undone and release.grounds.still_valid(self.changed, self.released)


class Snapshot(Struct, frozen=True):
    group: Group
    changes: Changes
    failed: Mapping[str, Attempt]  # the patches, by UID
    skip: Set[str]  # those of them that may not be tried again yet
    now: float
    server_now: float


class Handlers:
    def __init__(
        self,
        cache: Cache,
        enqueue: Callable[[GroupKey], None],
        clock: Callable[[], float],
        server_clock: Callable[[], float],
        dry_run: bool = False,
    ) -> None:
        self._cache, self._lock, self._enqueue = cache, cache.lock, enqueue
        self._clock, self._server_clock = clock, server_clock
        self._candidates = Counter[GroupKey]()  # pods that have the finalizer and are not live
        self._running: dict[GroupKey, Changes] = {}
        self._expectations = Expectations()
        for scope in cache.scopes.values():
            for store in scope.stores.values():
                store.on_synced_change = self.queue_all
            scope.pods.listeners.append(self._pod_changed)
            scope.workloads.listeners.append(self._workload_changed)
            scope.namespaces.listeners.append(self._namespace_changed)
            if not dry_run:  # a dry run patches nothing, so it keeps its expectations
                scope.pods.on_listing = partial(self._pods_listing, scope.pods)

    def __contains__(self, key: GroupKey) -> bool:
        return key in self._candidates

    def keys(self) -> set[GroupKey]:
        with self._lock:
            return set(self._candidates)

    def snapshot(self, key: GroupKey, may_retry: bool) -> Snapshot | None:
        """Its changes are noted until `finish`. None while the pods are out of sync."""
        with self._lock:
            if (group := self._cache.group(key)) is None:
                return None
            self._running[key], now = (changes := Changes()), self._clock()
            sent = self._expectations.among(pod.uid for pod in group.pods)
        failed = {uid: attempt for uid, attempt in sent.items() if attempt.failed}
        in_doubt = frozenset(uid for uid in failed if now < failed[uid].in_doubt_until)
        group = replace(group, patched=frozenset(sent.keys() - failed), maybe_patched=in_doubt)
        skip = {uid for uid in failed if not may_retry or now < failed[uid].retry_at}
        return Snapshot(group, changes, failed, skip, now, self._server_clock())

    def finish(self, key: GroupKey) -> None:
        self._running.pop(key, None)

    def expect(self, release: Release, changes: Changes) -> bool:
        """Notes that the patch is about to be sent, unless a change has undone the release."""
        with self._lock:
            if allowed := changes.allow(release):
                self._expectations.sending(release.pod.uid)
                changes.released.add(release.pod.uid)
            return allowed

    def answered(self, pod: Pod, error: Exception | None) -> None:
        with self._lock:
            self._expectations.answered(pod.uid, self._clock(), error)
            if error and (now := self._cache.pod(pod.namespace, pod.name)) and now.key != pod.key:
                self._note(now.key)  # it has moved to another group, which counted it as patched

    def failures(self, uids: Iterable[str]) -> list[Attempt]:
        with self._lock:
            return [each for each in self._expectations.among(uids).values() if each.failed]

    def queue_all(self, namespace: str = "") -> None:
        with self._lock:
            for key in self._candidates:
                if namespace in ("", key.namespace):
                    self._note(key, cancel_all=True)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and _is_candidate(new):
            self._candidates[new.key] += 1
        same = old and new and (old.uid, old.group) == (new.uid, new.group)
        if new and not same:
            self._note(new.key, changed=[new.uid])
        if old is None or (key := old.key) not in self._candidates:
            return
        released = new is None or new.uid != old.uid or not new.has_finalizer
        changes = self._running.get(key)
        if changes and not (same and new and new.deciding_fields == old.deciding_fields):
            foreseen = released and self._expectations.counts_as_patched(old.uid)
            (changes.released if foreseen else changes.changed).add(old.uid)
        self._enqueue(key)
        if released or not _is_candidate(new):
            self._expectations.forget(old.uid)
        if _is_candidate(old):
            self._candidates[key] -= 1
            if not self._candidates[key]:
                del self._candidates[key]

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if not (workload := new or old) or (key := workload.key) not in self._candidates:
            return
        # No release rests on its progress, and its owners are looked at one by one.
        alike = (
            old and new and replace(old, progress=new.progress, owner_uids=new.owner_uids) == new
        )
        if not (old and new and alike and key in self._running):
            self._note(key, cancel_all=not alike)
            return
        # The garbage collector drops each owner that has vanished, which is no news.
        lost = (old.owners - new.owners) & {pod.uid for pod in self._cache.members(key)}
        uids = (new.owners - old.owners) | lost
        self._note(key, changed=[u for u in uids if not self._expectations.counts_as_patched(u)])

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if namespace := new or old:
            self.queue_all(namespace.name)

    def _pods_listing(self, pods: Store[Pod]) -> None:
        # The coming list shows every patch that has landed. A finalizer in it was put back.
        names = ((namespace, name) for namespace, its in pods.names() for name in its)
        if self._expectations:
            self._expectations.forget_landed(pod.uid for pod in map(pods.get, names) if pod)

    def _note(self, key: GroupKey, cancel_all: bool = False, changed: Iterable[str] = ()) -> None:
        if changes := self._running.get(key):
            changes.cancel_all |= cancel_all
            changes.changed.update(changed)
        if key in self._candidates:
            self._enqueue(key)


def _is_candidate(pod: Pod | None) -> bool:
    return pod is not None and pod.has_finalizer and not pod.live
