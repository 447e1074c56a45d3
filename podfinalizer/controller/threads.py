"""Background threads that come back when they die."""

import threading
import time
from collections.abc import Callable

import tenacity

from podfinalizer.controller import metrics
from podfinalizer.kube.errors import log_failure
from podfinalizer.kube.workqueue import backoff


class Threads:
    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._started: list[threading.Thread] = []

    def spawn(self, kind: str, job: Callable[[], None]) -> None:
        """Runs the job until it returns. Whatever it raises, it is started again."""
        restarts = metrics.THREAD_RESTARTS.labels(kind)

        def died(attempt: tenacity.RetryCallState) -> None:
            restarts.inc()
            error = attempt.outcome.exception() if attempt.outcome else None
            log_failure("a thread has failed, and is started again", error, resource=kind)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(BaseException),
            after=died,
            wait=lambda attempt: backoff(attempt.attempt_number),
            sleep=self._stopping.wait,  # type: ignore[arg-type]
            stop=tenacity.stop_when_event_set(self._stopping),
            retry_error_callback=lambda _: None,
        )
        # Daemons, because a blocked read cannot be interrupted and must not hold up the exit.
        thread = threading.Thread(target=retrying, args=[job], name=kind, daemon=True)
        thread.start()
        self._started.append(thread)

    def join(self, kinds: tuple[str, ...], patience: float) -> None:
        deadline = time.monotonic() + patience
        for thread in self._started:
            if thread.name in kinds:
                thread.join(max(0.0, deadline - time.monotonic()))
