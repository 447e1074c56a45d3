"""Wires informers, queue, reconciler and workers into threads, and sends the patches."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog
from msgspec import Struct

from podfinalizer.cache import Cache
from podfinalizer.kube.api import Api
from podfinalizer.kube.cluster import Cluster
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.informer import Informer
from podfinalizer.kube.lease import Election
from podfinalizer.kube.throttle import Throttle
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.model import GroupKey, Pod
from podfinalizer.reconciler import Reconciler, Release
from podfinalizer.rules import Policy
from podfinalizer.telemetry import logs, metrics
from podfinalizer.telemetry.events import Recorder

log = structlog.get_logger()


class Settings(Struct, frozen=True, kw_only=True):
    policy: Policy
    namespaces: tuple[str, ...]
    managed_only: bool
    head_start: float
    workers: int
    qps: float
    dry_run: bool
    lease: tuple[str, str] | None  # namespace and name


class Controller:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.settings = settings
        self.cache = Cache(settings.namespaces)
        self.queue: WorkQueue[GroupKey] = WorkQueue()
        self.on_released: Callable[[Release], None] = lambda release: None
        self.on_failed: Callable[[GroupKey | Pod], None] = lambda what: None
        self._stopping = threading.Event()
        self._throttle = Throttle(settings.qps, self._stopping.wait)
        self._cluster = cluster = Cluster(api)
        self.reconciler = Reconciler(
            self.cache,
            self.queue,
            cluster,
            settings.policy,
            settings.head_start,
            dry_run=settings.dry_run,
            wait_turn=self._throttle.wait,
        )
        self.informers: list[Informer[Any]] = []
        for scope, pods in self.cache.pods.items():
            self.informers += [
                Informer(api, cluster.pods(scope, settings.managed_only), pods),
                Informer(api, cluster.workloads(scope), self.cache.workloads[scope]),
            ]
        self._busy: set[int] = set()  # the workers that have a group or a patch in hand
        self._events = Recorder(api, settings.qps, lambda: bool(self._busy or self.queue))
        self._election = settings.lease and Election(
            api, *settings.lease, on_elected=self.reconciler.start_afresh
        )
        self._workers: list[threading.Thread] = []
        self._elector: threading.Thread | None = None
        self._threads: list[threading.Thread] = []

    @property
    def leading(self) -> bool:
        return self._election is None or self._election.leading

    def dead_threads(self) -> list[str]:
        return [thread.name for thread in self._threads if not thread.is_alive()]

    def start(self) -> None:
        for informer in self.informers:
            self._spawn(f"{informer.resource.name} informer", partial(informer.run, self._stopping))
        for number in range(self.settings.workers):
            self._workers.append(self._spawn(f"worker {number}", partial(self._work, number)))
        self._spawn("events", self._events.run)
        if self._election:
            self._elector = self._spawn("election", partial(self._election.run, self._stopping))

    def stop(self, patience: float) -> None:
        """Gives each step this long: the patches in flight, the Lease, the waiting Events."""
        self._stopping.set()
        self.queue.close()
        _join([*self._workers, *filter(None, [self._elector])], patience)
        if self._election:
            resigning = threading.Thread(target=self._election.resign, daemon=True)
            resigning.start()
            _join([resigning], patience)
        self._events.flush(patience)

    def _spawn(self, name: str, job: Callable[[], None]) -> threading.Thread:
        # Daemons, because a blocked read cannot be interrupted and must not hold up the exit.
        thread = threading.Thread(target=job, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _work(self, number: int) -> None:
        while (key := self.queue.get()) is not None:
            self._busy.add(number)
            if release := self._claim(key):
                self._send(release)
            self._busy.discard(number)

    def _claim(self, key: GroupKey) -> Release | None:
        try:
            # A standby drops its keys: it queues them all again when it is elected.
            return self.reconciler.claim(key) if self.leading else None
        except Exception as error:
            self._failed(key, error)
            logs.failure("cannot decide a group", error, namespace=key.namespace, group=key.group)
            return None
        finally:
            self.queue.done(key)

    def _send(self, release: Release) -> None:
        pod, rule = release.verdict.pod, release.verdict.reason.value
        about = {"namespace": pod.namespace, "pod": pod.name, "uid": pod.uid, "group": pod.group}
        if not self.leading:  # the Lease can lapse during a claim
            self.reconciler.failed(release)
            return
        try:
            found = self.settings.dry_run or self._cluster.release(pod)
        except Exception as error:
            self._failed(pod, error)
            self.reconciler.failed(release, getattr(error, "retry_after", 0.0))
            logs.failure("cannot release a pod", error, **about)
            return
        self.reconciler.landed(release)
        if not found:
            log.debug("already gone", **about)
            return
        self.on_released(release)
        if self.settings.dry_run:
            log.info("would release", **about, rule=rule)
            return
        log.info("released", **about, rule=rule)
        metrics.RELEASES.labels(rule).inc()
        metrics.RELEASE_LATENCY.observe(time.monotonic() - release.due_since)
        self._events.record(release.verdict)

    def _failed(self, what: GroupKey | Pod, error: Exception) -> None:
        if isinstance(error, ApiError) and error.code == 429:
            self._throttle.pause(error.retry_after)
        if isinstance(what, Pod):
            metrics.RELEASE_FAILURES.inc()
        metrics.QUEUE_RETRIES.inc()
        self.on_failed(what)


def _join(threads: list[threading.Thread], patience: float) -> None:
    deadline = time.monotonic() + patience
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
