"""The metrics that are counted as things happen. `gauges` has those that are read at a scrape."""

import platform

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)

from podfinalizer import __version__
from podfinalizer.core.releases import Release
from podfinalizer.core.rules import RULES

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"podfinalizer_{name}", meaning, labels, registry=REGISTRY)


def _gauge(name: str, meaning: str) -> Gauge:
    return Gauge(f"podfinalizer_{name}", meaning, registry=REGISTRY)


RELEASES = _counter("releases", "Pods released.", "rule")
LAST_OWNER_RELEASES = _counter(
    "last_owner_releases", "Releases that cost a group its Workload.", "rule"
)
RELEASE_FAILURES = _counter("release_failures", "Patches that failed.")
QUEUE_RETRIES = _counter("queue_retries", "Groups queued again after a failed patch or read.")
API_REQUESTS = _counter("api_requests", "Requests to the API server.", "verb", "code")
WATCH_RESTARTS = _counter(
    "watch_restarts", "Lists and watches that failed.", "resource", "recovery"
)
EVENTS_DROPPED = _counter("events_dropped", "Kubernetes Events that were not recorded.")
LOG_LINES_DROPPED = _counter("log_lines_dropped", "Lines that standard error did not take.")
THREAD_RESTARTS = _counter("thread_restarts", "Threads that failed and were restarted.", "thread")
MISCONFIGURED = _gauge("misconfigured", "1 while a bad setting keeps a sidecar idle.")
MEMORY_LIMIT = _gauge("memory_limit_bytes", "The memory limit in force; 0 if there is none.")
MEMORY_NEEDED = _gauge("memory_needed_bytes", "The limit that it needs, while it has too little.")
DRY_RUN = _gauge("dry_run", "1 if this replica only logs what it would release.")
RELEASE_LATENCY = Histogram(
    "podfinalizer_release_latency_seconds",
    "From a pod's becoming due to its release, any head start included.",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 6, 10, 30, 60, 300),
    registry=REGISTRY,
)
Info("podfinalizer_build", "The running version.", registry=REGISTRY).info(
    {"version": __version__, "python": platform.python_version()}
)

# A series that starts at 1 hides its first increase from Prometheus.
for _rule in RULES:
    RELEASES.labels(_rule)
    LAST_OWNER_RELEASES.labels(_rule)
for _resource in ("pods", "workloads", "namespaces"):
    for _recovery in ("resume", "relist"):
        WATCH_RESTARTS.labels(_resource, _recovery)


def count_request(verb: str, code: str) -> None:
    API_REQUESTS.labels(verb, code).inc()


def count_restart(resource: str, recovery: str) -> None:
    WATCH_RESTARTS.labels(resource, recovery).inc()


def count_release(release: Release, seconds_due: float) -> None:
    RELEASES.labels(release.rule).inc()
    if release.last_owner:
        LAST_OWNER_RELEASES.labels(release.rule).inc()
    RELEASE_LATENCY.observe(seconds_due)
