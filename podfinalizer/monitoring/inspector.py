"""Diagnoses the cached groups, for the gauges and for the Events of trouble.

A group is looked at when it changes, and when a moment that its diagnosis named has come. So a
cluster at rest costs nothing, however large it is.
"""

import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from podfinalizer.core.policy import Policy
from podfinalizer.core.verdicts import Hold
from podfinalizer.explain.context import ClusterContext
from podfinalizer.explain.job import Job, plainly_runs
from podfinalizer.explain.report import NO_CLUSTER, Report
from podfinalizer.kube.schedule import Schedule
from podfinalizer.kueue.cache import Cache
from podfinalizer.monitoring.notices import Notices
from podfinalizer.monitoring.totals import WITHOUT_QUOTA, Series, Totals
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.queues import Queues
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import Backlog

PERIOD = 5.0  # between looks at what has changed, unless a scrape asks sooner
QUEUES_LAST = 30.0  # the queues are listed this often, and only while some group waits for quota
_SCRAPE_WAITS = 0.03
_BATCH = 100
_MOST_CHANGED = 20_000  # past that, all groups are looked at, which needs no list of them


class Inspector:
    def __init__(
        self,
        cache: Cache,
        policy: Policy,
        notices: Notices,
        server_clock: Callable[[], float],
        read_queues: Callable[[], Queues | None],
    ) -> None:
        """`read_queues` returns None if the queues cannot be read just now."""
        self._cache = cache
        self._policy = policy
        self._notices = notices
        self._server_clock = server_clock
        self._read_queues = read_queues
        # These three are under the cache's lock.
        self._totals = Totals()
        self._changed: set[GroupKey] = set()
        self._all_changed = True
        self._walk: Iterator[GroupKey] = iter(())  # what is left of a look at many groups
        self._moments = Schedule[GroupKey]()
        self._assumed: object = None  # which stores were in sync, and whether Events were wanted
        self._cluster = NO_CLUSTER
        self._queues_read_at = -math.inf
        self._asked = threading.Event()
        self._answered = threading.Event()
        self._caught_up_at = time.monotonic()
        notices.look_again = self._look_again
        for scope in cache.scopes.values():
            scope.pods.listeners.append(self._pod_changed)
            scope.workloads.listeners.append(self._workload_changed)
            scope.namespaces.listeners.append(self._namespace_changed)

    def totals(self) -> tuple[Counter[Series], float, float]:
        """Return the sums, the age of the oldest stuck pod, and the age of these figures."""
        self._answered.clear()
        self._asked.set()
        self._answered.wait(_SCRAPE_WAITS)
        with self._cache.lock:
            sums = self._totals.sums.copy()
            since = self._totals.stuck_since()
        oldest = 0.0 if since is None else max(0.0, self._server_clock() - since)
        return sums, oldest, time.monotonic() - self._caught_up_at

    def run(self, stopping: threading.Event) -> None:
        self._all_changed = True  # after a failure, some changes may have been lost
        while not stopping.is_set():
            self._asked.wait(PERIOD)
            self._asked.clear()
            began = time.thread_time()
            while self.step() and not stopping.is_set():
                stopping.wait(time.thread_time() - began)  # leave half the time to the workers
                began = time.thread_time()
            self._answered.set()

    def look_at_all(self) -> None:
        """Have every group diagnosed again, as when the clock has jumped."""
        with self._cache.lock:
            self._all_changed = True
            self._queues_read_at = -math.inf
        self._asked.set()

    def step(self) -> bool:
        """Look at some of the groups that need it. Return True if there may be more."""
        has_synced_pods = any(scope.pods.synced for scope in self._cache.scopes.values())
        if len(self._cache) and not has_synced_pods:
            return False  # half of a group would be misjudged
        began = time.monotonic()
        now = self._server_clock()
        sync_changes = self._cache.sync_changes
        if (WITHOUT_QUOTA,) in self._totals.sums:
            self._refresh_queues(now)
        keys = self._next_keys(now)
        for key in keys:
            self._look(key, now)
        self._notices.send(now)
        with self._cache.lock:
            if self._cache.sync_changes != sync_changes:  # some may have been seen in between
                self._changed.update(keys)
        if len(keys) < _BATCH:
            self._caught_up_at = began
        return len(keys) >= _BATCH

    def _next_keys(self, now: float) -> list[GroupKey]:
        with self._cache.lock:
            assumed = self._cache.in_sync, self._notices.wanted()
            if self._all_changed or self._notices.has_room_again() or assumed != self._assumed:
                self._assumed = assumed
                self._all_changed = False
                self._changed = set()
                # Of the groups that were counted, those that have gone are not in the cache.
                gone = (key for key in self._totals.groups() if not self._cache.members(key))
                self._walk = itertools.chain(gone, self._cache.group_keys())
            keys = [self._changed.pop() for _ in range(min(_BATCH, len(self._changed)))]
        while len(keys) < _BATCH and self._moments.lowest() <= now:
            keys.append(self._moments.pop())
        return [*keys, *itertools.islice(self._walk, _BATCH)]

    def _look(self, key: GroupKey, now: float) -> None:
        report = self._report_on(key, now)
        look_again_at = self._notices.consider(key, report)
        if report:
            look_again_at = min(look_again_at, report.changes_at)
        if look_again_at < math.inf:
            self._moments.put(key, look_again_at)
        else:
            self._moments.drop(key)
        with self._cache.lock:
            self._totals.put(key, report)

    def _report_on(self, key: GroupKey, now: float) -> Report | None:
        """Return None for a group that has gone, or that plainly runs."""
        group = self._cache.last_seen(key)
        if group is None:
            return None
        job = Job.of(group, from_cache=True)
        if plainly_runs(job):
            return None
        if any(workload.in_use and not workload.holds_quota for workload in job.workloads):
            self._refresh_queues(now)
        return Report.of(job, self._policy, now, self._cluster)

    def _refresh_queues(self, now: float) -> None:
        if now < self._queues_read_at + QUEUES_LAST:
            return
        self._queues_read_at = now
        queues = self._read_queues()
        if queues is None:
            return
        # What is reserved changes all the time, and decides no trouble that is reported here.
        settled = {
            name: replace(queue, reserved={}, pending=None, changed_at=None)
            for name, queue in queues.cluster.items()
        }
        cohorts = {
            name: replace(cohort, changed_at=None) for name, cohort in queues.cohorts.items()
        }
        queues = replace(queues, cluster=settled, cohorts=cohorts)
        if queues != self._cluster.backlog.queues:
            self._cluster = ClusterContext(Backlog.for_the_controller(queues))
            with self._cache.lock:
                self._walk = itertools.chain(self._totals.groups((WITHOUT_QUOTA,)), self._walk)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod, sign in ((old, -1), (new, 1)):
            if pod:
                self._note(pod.key)
                if pod.live and pod.has_finalizer:
                    self._totals.add(("held", Hold.LIVE), sign)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if workload := new or old:
            self._note(workload.key)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if namespace := new or old:  # no rule or diagnosis of a group that only runs reads it
            for key in self._totals.groups():
                if key.namespace == namespace.name:
                    self._note(key)

    def _look_again(self, key: GroupKey) -> None:
        with self._cache.lock:
            self._note(key)

    def _note(self, key: GroupKey) -> None:
        if not self._all_changed:
            self._changed.add(key)
            if len(self._changed) > _MOST_CHANGED:
                self._all_changed = True
                self._changed = set()
