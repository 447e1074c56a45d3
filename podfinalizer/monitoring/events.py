"""Records a Kubernetes Event for each release, from a thread of its own.

An Event costs the API server nearly as much as a release. So Events wait while releases are being
sent, are tried once, and are dropped when too many wait. The log has every release regardless.
"""

import queue
import socket
import threading
import time
from collections.abc import Callable

from msgspec import Struct, field

from podfinalizer.core.releases import Release
from podfinalizer.kube.api import Api, micro_time, path
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.rate_limiter import RateLimiter
from podfinalizer.kueue.release import LAST_OWNER_COST, RELEASED
from podfinalizer.monitoring import metrics
from podfinalizer.objects.pods import FINALIZER, Pod
from podfinalizer.text import printable

ROOT = "/apis/events.k8s.io/v1"
BACKLOG = 2000
LONGEST_NOTE = 1024  # in bytes; the server's limit

_LOOK_AGAIN = 0.05
_LONGEST_WAIT = 1.0  # so that an endless storm still leaves a sample


class Event(Struct, frozen=True, gc=False):
    pod: Pod
    action: str
    reason: str
    note: str
    warning: bool
    when: float = field(default_factory=time.monotonic)


def released(release: Release) -> Event:
    user = f", at the request of {release.user}" if release.user else ""
    cost = f". It was the last owner: {LAST_OWNER_COST}" if release.last_owner else ""
    note = f"Removed {FINALIZER} by rule {release.rule}{user}{cost}"
    return Event(release.pod, "Release", RELEASED, note, bool(release.last_owner))


class Recorder:
    def __init__(self, api: Api, qps: float, releasing: Callable[[], bool]) -> None:
        self._api = api
        self._limiter = RateLimiter(qps, time.sleep)
        self._releasing = releasing
        self._backlog: queue.Queue[Event] = queue.Queue(BACKLOG)

    def record(self, event: Event) -> None:
        """Queue the Event, or drop it if too many wait. This never blocks."""
        try:
            self._backlog.put_nowait(event)
        except queue.Full:
            metrics.EVENTS_DROPPED.inc()

    def run(self) -> None:
        while True:
            event = self._backlog.get()
            deadline = time.monotonic() + _LONGEST_WAIT
            while self._releasing() and time.monotonic() < deadline:
                time.sleep(_LOOK_AGAIN)
            self._limiter.wait()
            try:
                send(self._api, event)
            except Exception as error:
                self._dropped(error)
            finally:
                self._backlog.task_done()

    def flush(self, timeout: float) -> None:
        waiter = threading.Thread(target=self._backlog.join, daemon=True)
        waiter.start()
        waiter.join(timeout)

    def _dropped(self, error: Exception) -> None:
        metrics.EVENTS_DROPPED.inc()
        if isinstance(error, ApiError):
            self._limiter.pause(error.retry_after)
        if not (isinstance(error, ApiError) and error.says_namespace_ending()):
            log_failure("cannot record an Event", error, resource="events")


def send(api: Api, event: Event) -> None:
    """Create the Event. Raises ApiError."""
    when = api.server_time() - (time.monotonic() - event.when)
    api.request("create", path(ROOT, event.pod.namespace, "events"), body=body(event, when))


def body(event: Event, when: float) -> dict[str, object]:
    pod = event.pod
    return {
        # A pod's name can be too long to take a suffix.
        "metadata": {"generateName": f"{pod.name[:50].rstrip('-.')}-"},
        "regarding": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": pod.namespace,
            "name": pod.name,
            "uid": pod.uid,
        },
        "type": "Warning" if event.warning else "Normal",
        "action": event.action,
        "reason": event.reason,
        "note": printable(event.note).encode()[:LONGEST_NOTE].decode(errors="ignore"),
        "eventTime": micro_time(when),
        "reportingController": "podfinalizer",
        "reportingInstance": socket.gethostname()[:128],
    }
