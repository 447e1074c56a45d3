"""Records a Kubernetes Event for each release, from a thread of its own.

An Event costs the API server nearly as much as a release. So Events wait while releases are being
sent, are tried once, and are dropped when too many wait. The log has every release regardless.
"""

import queue
import socket
import threading
import time
from collections.abc import Callable

from podfinalizer.controller import metrics
from podfinalizer.core.model import FINALIZER
from podfinalizer.core.releases import Release
from podfinalizer.kube.api import Api, micro_time, path
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.throttle import Throttle
from podfinalizer.kueue.release import LAST_OWNER_COST

ROOT = "/apis/events.k8s.io/v1"
BACKLOG = 2000

_LOOK_AGAIN = 0.05
_LONGEST_WAIT = 1.0  # so that an endless storm still leaves a sample


class Recorder:
    def __init__(self, api: Api, qps: float, releasing: Callable[[], bool]) -> None:
        self._api = api
        self._throttle = Throttle(qps, time.sleep)
        self._releasing = releasing
        self._backlog: queue.Queue[tuple[Release, str]] = queue.Queue(BACKLOG)

    def record(self, release: Release) -> None:
        """Never blocks."""
        try:
            self._backlog.put_nowait((release, micro_time()))
        except queue.Full:
            metrics.EVENTS_DROPPED.inc()

    def run(self) -> None:
        while True:
            release, when = self._backlog.get()
            deadline = time.monotonic() + _LONGEST_WAIT
            while self._releasing() and time.monotonic() < deadline:
                time.sleep(_LOOK_AGAIN)
            self._throttle.wait()
            self._throttle.spend()
            try:
                send(self._api, release, when)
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
            self._throttle.pause(error.retry_after)
        if not (isinstance(error, ApiError) and error.says_namespace_ending()):
            log_failure("cannot record an Event", error, resource="events")


def send(api: Api, release: Release, when: str) -> None:
    """Raises ApiError."""
    api.request("create", path(ROOT, release.pod.namespace, "events"), body=event(release, when))


def event(release: Release, when: str) -> dict[str, object]:
    pod = release.pod
    cost = f". It was the last owner: {LAST_OWNER_COST}" if release.last_owner else ""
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
        "type": "Warning" if release.last_owner else "Normal",
        "action": "Release",
        "reason": "FinalizerReleased",
        "note": f"Lifted {FINALIZER} by rule {release.rule}{cost}",
        "eventTime": when,
        "reportingController": "podfinalizer",
        "reportingInstance": socket.gethostname()[:128],
    }
