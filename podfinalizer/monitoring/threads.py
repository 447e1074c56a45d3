"""Background threads that come back when they die."""

import threading
import time
from collections.abc import Callable

from tenacity import RetryCallState

from podfinalizer.kube.errors import log_failure
from podfinalizer.kube.retry_policies import until_set
from podfinalizer.monitoring import metrics


class Threads:
    def __init__(self, stopping: threading.Event) -> None:
        self.stopping = stopping
        self._started: list[threading.Thread] = []

    def spawn(self, kind: str, job: Callable[[], None]) -> None:
        """Run the job on a thread until it returns. Whatever it raises, it is started again."""
        restarts = metrics.THREAD_RESTARTS.labels(kind)

        def report(state: RetryCallState) -> None:
            restarts.inc()
            error = state.outcome.exception() if state.outcome else None
            log_failure("a thread has failed, and is started again", error, resource=kind)

        run = until_set(self.stopping).copy(before_sleep=report)
        # Daemons, because a blocked read cannot be interrupted and must not hold up the exit.
        thread = threading.Thread(target=run, args=[job], name=kind, daemon=True)
        thread.start()
        self._started.append(thread)

    def join(self, kinds: tuple[str, ...], patience: float) -> None:
        deadline = time.monotonic() + patience
        for thread in self._started:
            if thread.name in kinds:
                thread.join(max(0.0, deadline - time.monotonic()))
