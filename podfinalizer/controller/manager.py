"""Wires informers, handlers, workers, monitoring and the Lease, and starts and stops them."""

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

import structlog

from podfinalizer.controller import memory, workers
from podfinalizer.controller.handlers import Handlers
from podfinalizer.controller.kueue_version import VersionPoller
from podfinalizer.controller.other_leaders import LeaderPoller
from podfinalizer.controller.podlists import PodLists
from podfinalizer.controller.reconcile import Reconciler, Result
from podfinalizer.controller.settings import SPARE_WORKERS, Settings
from podfinalizer.core.model import GroupKey
from podfinalizer.core.queues import Queues
from podfinalizer.core.releases import Release
from podfinalizer.kube.api import Api
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.informer import Informer
from podfinalizer.kube.lease import Election, LeaseObserver
from podfinalizer.kube.throttle import Throttle
from podfinalizer.kueue import release, sources
from podfinalizer.kueue.cache import Cache
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.monitoring import events, metrics
from podfinalizer.monitoring.gauges import Readings
from podfinalizer.monitoring.inspector import Inspector
from podfinalizer.monitoring.notices import Notices
from podfinalizer.monitoring.progress import Setbacks
from podfinalizer.monitoring.threads import Threads
from podfinalizer.text import counted

STALLED_AFTER = 120.0  # well above the timeout of a request, and a watch's own silence

log = structlog.get_logger()


class Controller:
    def __init__(self, api: Api, settings: Settings, flush_log: Callable[[float], None]) -> None:
        self._flush_log = flush_log
        self.settings = settings
        self.cache = Cache(settings.namespaces)
        self.queue = workers.new_queue(settings.workers, settings.qps, time.monotonic)
        self.on_result: Callable[[GroupKey, Result], None] = lambda key, result: None
        api.on_request, api.retries_reads = metrics.count_request, False
        api.may_lag = lambda: not self._is_releasing()
        self.cluster = Cluster(api, settings.managed_only, settings.kueue_deployment)
        self._stopping = threading.Event()
        self.threads = Threads(self._stopping)
        self._throttle = Throttle(settings.qps, self._stopping.wait)
        self.handlers = Handlers(
            self.cache, self.queue.add, time.monotonic, api.server_time, settings.dry_run
        )
        self._reconciler = Reconciler(
            reader=self.cluster,
            write=self._write,
            renew_credentials=api.renew_credentials,
            handlers=self.handlers,
            lists=PodLists(self.queue.add, time.monotonic),
            throttle=self._throttle,
            in_parallel=partial(workers.in_parallel, self.queue, workers.on_a_thread),
            is_rate_limited=self.queue.is_rate_limited,
            acts_until=self._acts_until,
            policy=settings.policy,
            head_start=settings.head_start,
            clock=time.monotonic,
        )
        self._setbacks = Setbacks(time.monotonic)
        self.landed_at = time.monotonic()  # the last patch; a Result can come seconds later
        self.informers = [
            Informer(api, resource, scope.stores[resource.name], metrics.count_restart)
            for namespace, scope in self.cache.scopes.items()
            for resource in self.cluster.resources(namespace)
        ]
        self._in_flight: dict[str, Release] = {}  # by UID
        self.events = events.Recorder(api, settings.qps, self._is_releasing)
        self._notices = Notices(
            self.events.record, lambda: self.leading and self.cache.synced and not settings.dry_run
        )
        self.inspector = Inspector(
            self.cache, settings.policy, self._notices, api.server_time, self._read_queues
        )
        api.clock.on_jump = self._decide_all_again
        self._version_poller = VersionPoller(self.cluster, self.cache, self._decide_all_again)
        self.outgrown_limit = 0.0  # of memory. Once it is set, the controller must be stopped.
        self._election: Election | LeaseObserver | None = None
        # A dry run must not keep the Lease from a replica that would act.
        if not settings.dry_run and (settings.leader_elect or not settings.once):
            elect = partial(Election, covers=settings.namespaces)
            kind = elect if settings.leader_elect else LeaseObserver
            self._election = kind(api, *settings.lease, on_change=self.handlers.queue_all)
        self.other_leaders: LeaderPoller | None = None
        if settings.once:  # it does not stand by for another controller, and so must mind it
            identity = self._election.identity if isinstance(self._election, Election) else ""
            self.other_leaders = LeaderPoller(
                api, settings.lease, identity, self.cache, self.handlers.queue_all
            )

    @property
    def has_seen_the_cluster(self) -> bool:
        """The watches have synced, and all that is polled has been asked for once."""
        leaders_known = self.other_leaders is None or self.other_leaders.has_looked
        return self.cache.synced and self._version_poller.has_looked and leaders_known

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._acts_until()

    @property
    def stalled(self) -> bool:
        """Work has long been waiting, and not for its turn under the rate limit."""
        since = max(self.queue.motionless_since(), self._throttle.next_turn)
        return time.monotonic() > since + STALLED_AFTER

    def blocked(self) -> dict[GroupKey, str]:
        return self._setbacks.blocked(STALLED_AFTER / 2)

    def readings(self) -> Readings:
        return Readings(len(self.queue), self.blocked(), self.leading)

    def lack_of_memory(self) -> tuple[str, int]:
        """In words, and the limit that would do."""
        objects, limit = 0, self.outgrown_limit
        with contextlib.suppress(ApiError):
            resources = (each.resource for each in self.informers)
            objects = sum(self.cluster.count(each) for each in resources if not each.optional)
        needed = memory.needed(limit, objects)
        sizes = f"{limit / memory.MIB:.0f}Mi, and this cluster needs {needed // memory.MIB}Mi"
        return f"the limit is {sizes}", needed

    def health(self) -> tuple[bool, str]:
        """Whether it is healthy, and in what way not. A refusal is not mended by a restart."""
        if self.stalled:
            return False, "stalled"
        if not (blocked := self.blocked()):
            return True, "ok"
        causes = ", ".join(f"{n} {cause}" for cause, n in Counter(blocked.values()).most_common())
        idle = time.monotonic() > self.landed_at + STALLED_AFTER
        starved = idle and "overtaken" in blocked.values()
        return not starved, f"no progress in {counted(len(blocked), 'group')}: {causes}"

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
        on_short = partial(setattr, self, "outgrown_limit")
        self.threads.spawn(
            "memory", partial(memory.guard, memory.Cgroup(), self._stopping, on_short)
        )
        self.threads.spawn("watchdog", self._warn_of_no_progress)
        if not self.settings.once:
            self.threads.spawn("watchdog", self._warn_of_missing_namespaces)
        if self._election:
            run = partial(self._election.run, self._stopping, self._can_make_progress)
            self.threads.spawn("election", run)

    def stop(self, patience: float) -> None:
        """The patches in flight get this long. The log, the Lease and the Events get less."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        self.queue.shut_down()
        self.threads.join(("worker", "election"), patience)
        # Such a patch may yet land, so the next leader must wait for the Lease to run out.
        unanswered = list(self._in_flight.values())
        for awaited in unanswered:
            release.record_failure(awaited, None)
        self._flush_log(patience / 4)
        if self._election and not unanswered:
            self.threads.spawn("election", self._election.resign)
            self.threads.join(("election",), patience / 3)
        self.events.flush(patience / 3)
        log.info("stopped")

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
        for gap in found.gaps:
            cure = "until they can be read, Events and alerts go by what each Workload says"
            code = None if gap.failed else 403
            log.warning("cannot read the queues", code=code, cause=gap.text, cure=cure)
        return None if any(gap.failed for gap in found.gaps) else found.queues

    def _can_make_progress(self) -> bool:
        heard_at = max(each.heard_at for each in self.informers if each.resource.name == "pods")
        sees_pods = time.monotonic() < heard_at + STALLED_AFTER
        return sees_pods and not self.stalled

    def _warn_of_no_progress(self) -> None:
        while not self._stopping.wait(STALLED_AFTER / 8):
            if (how := self.health()[1]) != "ok":
                cure = "see the failures in this log; if there are none, raise --qps"
                key = next(iter(self.blocked()), None)
                example = key and f"{key.namespace}/{key.group or key.single_pod}"
                log.warning("due pods are not being released", cause=how, group=example, cure=cure)

    def _warn_of_missing_namespaces(self) -> None:
        with contextlib.suppress(ApiError):  # the informers report that
            while not (self.cache.synced or self._stopping.wait(0.1)):
                pass
            for name, scope in self.cache.scopes.items():
                if name and not len(scope.pods) and self.cluster.lacks_namespace(name):
                    cure = "check its spelling; if it is created later, it is watched from then on"
                    log.warning("the namespace does not exist", resource=name, cure=cure)

    def _work(self) -> None:
        while (key := self.queue.get()) is not None:
            workers.process(self.queue, self._reconciler.reconcile, self._report, key)

    def _write(self, its: Release, send_by: float, due_since: float) -> bool:
        """A release is logged and counted at once, since its group's other patches may hang."""
        self._in_flight[its.pod.uid] = its
        try:
            found = release.write(self.cluster, its, send_by, self.settings.dry_run)
        finally:
            self._in_flight.pop(its.pod.uid, None)
        self.landed_at = time.monotonic()
        if found and not self.settings.dry_run:
            metrics.count_release(its, self.landed_at - due_since)
            self.events.record(events.released(its))
        return found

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
