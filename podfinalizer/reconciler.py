"""Turns changes in the cache into releases that are due now.

A worker holds a group's key only while it claims one release; it sends the patch afterwards. So
a large group is patched in parallel, takes turns with the others, and never waits for one slow
pod. The releases of one decision are kept as the group's plan, and claimed one by one.

There are no threads here, and time and reads are passed in: the simulation runs this very code.
"""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer import confirm
from podfinalizer.cache import Cache
from podfinalizer.kube.store import Store
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.ledger import Ledger
from podfinalizer.model import Group, GroupKey, Pod, Workload
from podfinalizer.rules import Policy, Verdict, abandoned_at, decide

# Deciding costs time in proportion to a group's size, and so does the number of its events. A
# large group therefore rests between decisions, which keeps the total linear.
_LARGE_GROUP = 50
_REST_PER_POD = 0.0002
_LONGEST_REST = 2.0
_PLAN_LIFETIME = 10.0  # bounds the age of a direct read
# Releases in a row before a group goes to the back of the queue. Most groups finish within one
# turn, while their read is fresh.
_TURN = 16


class Reader(Protocol):
    def read_workload(self, key: GroupKey) -> Workload | None: ...
    def read_pod(self, namespace: str, name: str) -> Pod | None: ...


class Release(Struct, frozen=True):
    verdict: Verdict
    due_since: float


@dataclass(slots=True)
class _Progress:
    """Kept for a group only while it has a pod that a rule could release."""

    candidates: int = 0
    plan: list[Release] = field(default_factory=list)  # claimed from the end
    due_since: dict[str, float] = field(default_factory=dict)  # by UID
    decided_at: float = -math.inf
    rests_until: float = -math.inf
    outdated: bool = False  # it has changed since the plan was made, other than by the plan
    settled: bool = False  # the last decision left nothing to send, nor a head start to wait out


class Reconciler:
    def __init__(
        self,
        cache: Cache,
        queue: WorkQueue[GroupKey],
        reader: Reader,
        policy: Policy,
        head_start: float,
        *,
        dry_run: bool = False,
        wait_turn: Callable[[], None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self._cache = cache
        self._queue = queue
        self._reader = reader
        self._policy = policy
        self._head_start = head_start
        self._wait_turn = wait_turn
        self._clock = clock
        self._wall_clock = wall_clock
        self._lock = threading.Lock()  # guards the two below; never held across a request
        self._groups: dict[GroupKey, _Progress] = {}
        self._ledger = Ledger()
        for pods in cache.pods.values():
            pods.on_change = self._pod_changed
            pods.on_synced_change = self.start_afresh
            if not dry_run:  # whose patches no list will ever show
                pods.on_listing = partial(self._pods_listing, pods)
        for workloads in cache.workloads.values():
            workloads.on_change = self._workload_changed
            workloads.on_synced_change = self.start_afresh

    def claim(self, key: GroupKey) -> Release | None:
        """The group's next release, if one is due. Answer it with `landed` or `failed`."""
        progress = self._groups.get(key)
        if progress is None or not self._has_plan(key, progress):
            return None
        self._wait_turn()
        if not self._has_plan(key, progress):  # the wait may have outlasted it
            return None
        self._queue.add(key, first=len(progress.plan) % _TURN != 1)
        with self._lock:
            while progress.plan:
                release = progress.plan.pop()
                if self._may_send(release.verdict.pod):
                    self._ledger.sending(release.verdict.pod.uid)
                    return release
            return None

    def landed(self, release: Release) -> None:
        with self._lock:
            self._ledger.landed(release.verdict.pod.uid)

    def failed(self, release: Release, retry_after: float = 0.0) -> None:
        pod = release.verdict.pod
        with self._lock:
            self._ledger.failed(pod.uid, self._clock(), retry_after)
            self._wake((self._cache.pod(pod.namespace, pod.name) or pod).key)

    def start_afresh(self) -> None:
        """Drops every plan, and queues every group that may have work."""
        with self._lock:
            for key, progress in self._groups.items():
                progress.rests_until, progress.settled = -math.inf, False
                self._wake(key)

    def unsettled(self) -> set[GroupKey]:
        """The groups that have a release to send, or a head start to wait out."""
        with self._lock:
            return {key for key, progress in self._groups.items() if not progress.settled}

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        with self._lock:
            # The plan foresaw what its own patches would do.
            foreseen = old is not None and old.uid in self._ledger
            if new is not None and _is_candidate(new):
                self._groups.setdefault(new.key, _Progress()).candidates += 1
            if old is not None and _is_candidate(old):
                if new is None or new.uid != old.uid or not _is_candidate(new):
                    self._ledger.forget(old.uid)
                self._groups[old.key].candidates -= 1
                if not self._groups[old.key].candidates:
                    del self._groups[old.key]
                    self._queue.forget(old.key)
            if old is not None:
                self._wake(old.key, outdated=not foreseen)
            if new is not None and (old is None or (new.uid, new.group) != (old.uid, old.group)):
                self._wake(new.key)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if workload := new or old:
            foreseen = old is not None and new is not None and _only_lost_owners(old, new)
            with self._lock:
                self._wake(workload.key, outdated=not foreseen)

    def _pods_listing(self, pods: Store[Pod]) -> None:
        # The coming list shows every patch that has landed. A finalizer in it was put back.
        with self._lock:
            self._ledger.forget_if_landed(pod.uid for pod in pods.values())

    def _wake(self, key: GroupKey, outdated: bool = True) -> None:
        if progress := self._groups.get(key):
            progress.outdated |= outdated
            self._queue.add(key)

    def _has_plan(self, key: GroupKey, progress: _Progress) -> bool:
        now = self._clock()
        resting = now < progress.rests_until
        young = now < progress.decided_at + _PLAN_LIFETIME
        if progress.plan and young and (resting or not progress.outdated):
            return True
        progress.plan = []
        if resting:
            self._queue.add_after(key, progress.rests_until - now)
            return False
        try:
            progress.plan = self._make_plan(key, progress)
        except Exception as error:
            self._back_off(key, progress, getattr(error, "retry_after", 0.0))
            raise
        return bool(progress.plan)

    def _make_plan(self, key: GroupKey, progress: _Progress) -> list[Release]:
        group = self._snapshot(key, progress)
        if group is None:
            return []
        now = self._wall_clock()
        verdicts = decide(group, self._policy, now)
        ready, next_at = self._ready(verdicts, progress)
        if ready and key.group:
            # The cached Workload may be an earlier one of that name, or deactivated by now.
            self._wait_turn()
            group = replace(group, namesake=self._reader.read_workload(key))
            verdicts = decide(group, self._policy, now)
            ready, next_at = self._ready(verdicts, progress)
        owner = confirm.owner_relied_on(group, verdicts, ready)
        if owner and not self._still_has_finalizer(owner):
            self._back_off(key, progress)  # the cache is behind
            return []
        self._queue.forget(key)
        abandoned_in = abandoned_at(group, self._policy) - now
        delay = min(next_at - self._clock(), abandoned_in if abandoned_in > 0 else math.inf)
        if delay < math.inf:
            self._queue.add_after(key, delay)
        untried = any(v.releases and v.pod.uid not in group.maybe_patched for v in verdicts)
        progress.settled = group.looked_up and not ready and not untried
        return [Release(v, progress.due_since[v.pod.uid]) for v in reversed(ready)]

    def _snapshot(self, key: GroupKey, progress: _Progress) -> Group | None:
        # Under one lock, so that each patch shows in the pods or in the ledger.
        with self._lock:
            group = self._cache.group(key)
            if group is None:
                return None
            patched, maybe_patched = self._ledger.sort_out(pod.uid for pod in group.pods)
            size = len(group.pods)
            rest = min(size * _REST_PER_POD, _LONGEST_REST) if size > _LARGE_GROUP else 0.0
            progress.decided_at = self._clock()
            progress.rests_until = progress.decided_at + rest
            progress.outdated = False
        return replace(group, patched=patched, maybe_patched=maybe_patched)

    def _ready(self, verdicts: list[Verdict], progress: _Progress) -> tuple[list[Verdict], float]:
        """The releases that may be sent now, in order, and when the next one may."""
        now, ready, next_at = self._clock(), [], math.inf
        due = [verdict for verdict in verdicts if verdict.releases]
        progress.due_since = {v.pod.uid: progress.due_since.get(v.pod.uid, now) for v in due}
        with self._lock:
            for verdict in due:
                at = self._ledger.ready_at(verdict.pod.uid, now)
                if verdict.waits_for:
                    at = max(at, progress.due_since[verdict.pod.uid] + self._head_start)
                if at <= now:
                    ready.append(verdict)
                else:
                    next_at = min(next_at, at)
            ready.sort(key=lambda v: (v.last_owner, self._ledger.failures(v.pod.uid)))
        return ready, next_at

    def _may_send(self, pod: Pod) -> bool:
        cached = self._cache.pod(pod.namespace, pod.name)
        if cached is None or (cached.uid, cached.group) != (pod.uid, pod.group):
            return False
        return _is_candidate(cached) and self._ledger.may_send(pod.uid, self._clock())

    def _still_has_finalizer(self, pod: Pod) -> bool:
        self._wait_turn()
        found = self._reader.read_pod(pod.namespace, pod.name)
        return found is not None and found.uid == pod.uid and found.has_finalizer

    def _back_off(self, key: GroupKey, progress: _Progress, at_least: float = 0.0) -> None:
        with self._lock:
            if self._groups.get(key) is progress:
                progress.rests_until = self._clock() + self._queue.retry(key, at_least)


def _only_lost_owners(old: Workload, new: Workload) -> bool:
    """As the garbage collector does after each pod vanishes, which the pods' watch tells too."""
    return replace(old, owners=new.owners) == new and set(new.owners) <= set(old.owners)


def _is_candidate(pod: Pod | None) -> bool:
    return pod is not None and pod.has_finalizer and not pod.live
