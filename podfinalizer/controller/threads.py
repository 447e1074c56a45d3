"""Background threads that come back when they die."""

import itertools
import threading
import time
from collections.abc import Callable

from podfinalizer.controller import metrics
from podfinalizer.kube.backoff import backoff
from podfinalizer.kube.errors import log_failure


class Threads:
    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._started: list[threading.Thread] = []

    def spawn(self, kind: str, job: Callable[[], None]) -> None:
        """Runs the job until it returns. Whatever it raises, it is started again."""
        restarts = metrics.THREAD_RESTARTS.labels(kind)

        def run() -> None:
            for failures in itertools.count(1):
                try:
                    return job()
                except BaseException as error:
                    restarts.inc()
                    log_failure("a thread has failed, and is started again", error, resource=kind)
                if self._stopping.wait(backoff(failures)):
                    break
            return None

        # Daemons, because a blocked read cannot be interrupted and must not hold up the exit.
        thread = threading.Thread(target=run, name=kind, daemon=True)
        thread.start()
        self._started.append(thread)

    def join(self, kinds: tuple[str, ...], patience: float) -> None:
        deadline = time.monotonic() + patience
        for thread in self._started:
            if thread.name in kinds:
                thread.join(max(0.0, deadline - time.monotonic()))
