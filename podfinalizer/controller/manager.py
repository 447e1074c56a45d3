"""Wires informers, handlers, workers, monitoring and the Lease, and starts and stops them."""

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import structlog

from podfinalizer.controller import memory, workers
from podfinalizer.controller.confirm import Confirmer
from podfinalizer.controller.handlers import Handlers
from podfinalizer.controller.helpers import IdleWorkers
from podfinalizer.controller.kueue_version import VersionPoller
from podfinalizer.controller.other_leaders import LeaderPoller
from podfinalizer.controller.podlists import PodLists
from podfinalizer.controller.reconcile import Reconciler, Result
from podfinalizer.controller.settings import SPARE_WORKERS, Settings
from podfinalizer.controller.writer import ClusterWriter
from podfinalizer.kube.api import Api
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.informer import Informer
from podfinalizer.kube.lease import Election, LeaseObserver
from podfinalizer.kube.rate_limiter import RateLimiter
from podfinalizer.kueue import release, sources
from podfinalizer.kueue.cache import Cache
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.monitoring import events, metrics
from podfinalizer.monitoring.gauges import Readings
from podfinalizer.monitoring.inspector import Inspector
from podfinalizer.monitoring.notices import Notices
from podfinalizer.monitoring.progress import Setbacks
from podfinalizer.monitoring.server import Health
from podfinalizer.monitoring.threads import Threads
from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.queues import Queues
from podfinalizer.text import counted

STALLED_AFTER = 120.0  # well above the timeout of a request, and a watch's own silence

log = structlog.get_logger()


class MemoryShortage(NamedTuple):
    text: str
    needed: int  # a limit that would be enough, in bytes


class Controller:
    def __init__(self, api: Api, settings: Settings, flush_log: Callable[[float], None]) -> None:
        self.settings = settings
        self.on_result: Callable[[GroupKey, Result], None] = lambda key, result: None
        self.outgrown_limit = 0.0  # of memory. Once this is set, the controller must be stopped.
        self._flush_log = flush_log
        self._stopping = threading.Event()
        self.threads = Threads(self._stopping)

        api.on_request = metrics.count_request
        api.retries_reads = False  # the work queue retries, so that no worker sleeps
        api.may_lag = lambda: not self._is_releasing()
        api.clock.on_jump = self._decide_all_again
        self.cluster = Cluster(api, settings.managed_only, settings.kueue_deployment)

        # From the API server to the work queue.
        self.cache = Cache(settings.namespaces)
        self.informers = [
            Informer(api, resource, scope.stores[resource.name], metrics.count_restart)
            for namespace, scope in self.cache.scopes.items()
            for resource in self.cluster.resources(namespace)
        ]
        self._version_poller = VersionPoller(self.cluster, self.cache, self._decide_all_again)
        self.queue = workers.new_queue(settings.workers, settings.qps, time.monotonic)
        self.handlers = Handlers(
            self.cache, self.queue, time.monotonic, api.server_time, settings.dry_run
        )

        # From the work queue to a patch.
        self.events = events.Recorder(api, settings.qps, self._is_releasing)
        self.writer = ClusterWriter(self.cluster, self.events, self._acts_until, settings.dry_run)
        self._limiter = RateLimiter(settings.qps, self._stopping.wait)
        lists = PodLists(self.queue.add, time.monotonic)
        self._reconciler = Reconciler(
            handlers=self.handlers,
            confirmer=Confirmer(self.cluster, lists, time.monotonic),
            server=self.writer,
            helpers=IdleWorkers(self.queue),
            limiter=self._limiter,
            settings=settings,
            clock=time.monotonic,
        )

        # Monitoring.
        self._setbacks = Setbacks(time.monotonic)
        self._notices = Notices(self.events.record, self._should_send_notices)
        self.inspector = Inspector(
            self.cache, settings.policy, self._notices, api.server_time, self._read_queues
        )

        # Other replicas.
        self._election = self._new_election(api)
        self.other_leaders: LeaderPoller | None = None
        if settings.once:  # it does not stand by for another controller, so it must watch for one
            identity = self._election.identity if isinstance(self._election, Election) else ""
            self.other_leaders = LeaderPoller(
                api, settings.lease, identity, self.cache, self.handlers.queue_all
            )

    def _new_election(self, api: Api) -> Election | LeaseObserver | None:
        settings = self.settings
        namespace, name = settings.lease
        if settings.dry_run:  # a dry run must not keep the Lease from a replica that would act
            return None
        if settings.leader_elect:
            return Election(
                api, namespace, name, self.handlers.queue_all, covers=settings.namespaces
            )
        if settings.once:
            return None
        return LeaseObserver(api, namespace, name, self.handlers.queue_all)

    @property
    def has_seen_the_cluster(self) -> bool:
        """True once the watches have synced, and all that is polled has been read once."""
        leaders_known = self.other_leaders is None or self.other_leaders.has_looked
        return self.cache.synced and self._version_poller.has_looked and leaders_known

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._acts_until()

    @property
    def stalled(self) -> bool:
        """True if work has long been waiting, and not for a token of the rate limiter."""
        since = max(self.queue.motionless_since(), self._limiter.next_token_at)
        return time.monotonic() > since + STALLED_AFTER

    def blocked(self) -> dict[GroupKey, str]:
        return self._setbacks.blocked(STALLED_AFTER / 2)

    def readings(self) -> Readings:
        return Readings(len(self.queue), self.blocked(), self.leading)

    def lack_of_memory(self) -> MemoryShortage:
        objects = 0
        with contextlib.suppress(ApiError):
            resources = [informer.resource for informer in self.informers]
            objects = sum(self.cluster.count(found) for found in resources if not found.optional)
        needed = memory.needed(self.outgrown_limit, objects)
        limit_text = f"the limit is {self.outgrown_limit / memory.MIB:.0f}Mi"
        return MemoryShortage(
            f"{limit_text}, and this cluster needs {needed // memory.MIB}Mi", needed
        )

    def health(self) -> Health:
        """Say whether a restart could help. It cannot while patches are refused."""
        if self.stalled:
            return Health(False, "stalled")
        blocked = self.blocked()
        if not blocked:
            return Health(True, "ok")
        counts = Counter(blocked.values())
        causes = ", ".join(f"{number} {cause}" for cause, number in counts.most_common())
        is_idle = time.monotonic() > self.writer.landed_at + STALLED_AFTER
        is_starved = is_idle and "overtaken" in counts
        return Health(not is_starved, f"no progress in {counted(len(blocked), 'group')}: {causes}")

    def start(self) -> None:
        self.threads.spawn("version", partial(self._version_poller.run, self._stopping))
        if self.other_leaders:
            self.threads.spawn("leaders", partial(self.other_leaders.run, self._stopping))
        for informer in self.informers:
            self.threads.spawn("informer", partial(informer.run, self._stopping))
        for _ in range(self.settings.workers + SPARE_WORKERS):
            self.threads.spawn("worker", self._work)
        self.threads.spawn("events", self.events.run)
        if self.settings.listen or not self.settings.once:
            self.threads.spawn("inspector", partial(self.inspector.run, self._stopping))
        guard = partial(memory.guard, memory.Cgroup(), self._stopping, self._note_lack_of_memory)
        self.threads.spawn("memory", guard)
        self.threads.spawn("watchdog", self._warn_of_no_progress)
        if not self.settings.once:
            self.threads.spawn("watchdog", self._warn_of_missing_namespaces)
        if self._election:
            run = partial(self._election.run, self._stopping, self._can_make_progress)
            self.threads.spawn("election", run)

    def stop(self, patience: float) -> None:
        """Stop, giving the patches in flight so many seconds, and all else a part of that."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        self.queue.shut_down()
        self.threads.join(("worker", "election"), patience)
        has_unanswered_patches = self.writer.log_unanswered()
        self._flush_log(patience / 4)
        # An unanswered patch may yet land, so the next leader must wait for the Lease to run out.
        if self._election and not has_unanswered_patches:
            self.threads.spawn("election", self._election.resign)
            self.threads.join(("election",), patience / 3)
        self.events.flush(patience / 3)
        log.info("stopped")

    def _note_lack_of_memory(self, limit: float) -> None:
        self.outgrown_limit = limit

    def _should_send_notices(self) -> bool:
        return self.leading and self.cache.synced and not self.settings.dry_run

    def _acts_until(self) -> float:
        if self._stopping.is_set():
            return -math.inf
        return self._election.leads_until if self._election else math.inf

    def _is_releasing(self) -> bool:
        return self.queue.motionless_since() < math.inf

    def _decide_all_again(self) -> None:
        self.handlers.queue_all()
        self.inspector.look_at_all()

    def _read_queues(self) -> Queues | None:
        found = sources.read_queues(self.cluster, self.settings.namespaces)
        for warning in found.warnings:
            cure = "until they can be read, Events and alerts go by what each Workload says"
            code = None if warning.failed else 403
            log.warning("cannot read the queues", code=code, cause=warning.text, cure=cure)
        return None if any(warning.failed for warning in found.warnings) else found.queues

    def _can_make_progress(self) -> bool:
        of_pods = [informer for informer in self.informers if informer.resource.name == "pods"]
        heard_at = max(informer.heard_at for informer in of_pods)
        return time.monotonic() < heard_at + STALLED_AFTER and not self.stalled

    def _warn_of_no_progress(self) -> None:
        while not self._stopping.wait(STALLED_AFTER / 8):
            cause = self.health().text
            if cause == "ok":
                continue
            cure = "see the failures in this log; if there are none, raise --qps"
            key = next(iter(self.blocked()), None)
            example = f"{key.namespace}/{key.group or key.single_pod}" if key else None
            log.warning("due pods are not being released", cause=cause, group=example, cure=cure)

    def _warn_of_missing_namespaces(self) -> None:
        with contextlib.suppress(ApiError):  # the informers report that
            while not (self.cache.synced or self._stopping.wait(0.1)):
                pass
            for name, scope in self.cache.scopes.items():
                if name and not len(scope.pods) and self.cluster.lacks_namespace(name):
                    cure = "check its spelling; if it is created later, it is watched from then on"
                    log.warning("the namespace does not exist", resource=name, cure=cure)

    def _work(self) -> None:
        for key in iter(self.queue.get, None):
            workers.process(self.queue, self._reconciler.reconcile, self._report, key)

    def _report(self, key: GroupKey, result: Result) -> None:
        if result.postponed:
            return
        self._setbacks.note(key, result.tried, result.landed, failing=result.retry is not None)
        if error := result.read_error:
            metrics.QUEUE_RETRIES.inc()
            log_failure("cannot decide a group", error, namespace=key.namespace, group=key.group)
        for sent in result.sent:
            if error := sent.error:
                metrics.QUEUE_RETRIES.inc()
                metrics.RELEASE_FAILURES.inc()
                if isinstance(error, ApiError) and error.says_denied():
                    self._notices.refused(sent.release.pod, error)
                log_failure("cannot release a pod", error, **release.about(sent.release.pod))
        self.on_result(key, result)
