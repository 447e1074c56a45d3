"""Spaces out requests. Each request takes one token, and tokens come at a fixed rate."""

import math
import threading
import time
from collections.abc import Callable


class RateLimiter:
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
        self._paused_until = 0.0
        self.next_token_at = 0.0

    @property
    def paused(self) -> bool:
        return self._clock() < self._paused_until

    def wait(self, until: float = math.inf) -> bool:
        """Take the next token and wait for it. Return False if it would not come before `until`."""
        while True:
            with self._lock:
                now = self._clock()
                token_at = max(self.next_token_at, now)
                if token_at >= until:
                    return False
                self.next_token_at = token_at + self._interval
            if token_at > now and self._sleep(token_at - now):
                return False
            if not self.paused:  # otherwise a pause has begun during the sleep
                return True

    def take_without_waiting(self) -> None:
        """Take a token for a request that is sent at once. That delays the later requests."""
        with self._lock:
            self.next_token_at = max(self.next_token_at, self._clock()) + self._interval

    def pause(self, seconds: float) -> None:
        """Give out no token for so long, as when the server has asked for that."""
        with self._lock:
            self._paused_until = max(self._paused_until, self._clock() + seconds)
            self.next_token_at = max(self.next_token_at, self._paused_until)
