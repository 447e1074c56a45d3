"""Spaces out requests. Waiting books nothing, so a turn is never handed out long before its use."""

import threading
import time
from collections.abc import Callable


class Throttle:
    def __init__(
        self,
        per_second: float,
        sleep: Callable[[float], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """A rate of 0 is no limit. If `sleep` returns something true, the wait is called off."""
        self._interval = 1 / per_second if per_second else 0.0
        self._sleep = sleep
        self._clock = clock
        self._lock = threading.Lock()
        self.next_turn = self._paused_until = 0.0

    @property
    def paused(self) -> bool:
        return self._clock() < self._paused_until

    def wait(self) -> None:
        """Returns once a request may be sent. One thread at a time waits, and then spends."""
        while (delay := self.next_turn - self._clock()) > 0:
            if self._sleep(delay):
                return

    def spend(self, requests: int = 1) -> None:
        with self._lock:
            self.next_turn = max(self.next_turn, self._clock()) + requests * self._interval

    def pause(self, seconds: float) -> None:
        """Gives no turn for a while, as when the server has asked for that."""
        with self._lock:
            self._paused_until = max(self._paused_until, self._clock() + seconds)
            self.next_turn = max(self.next_turn, self._paused_until)
