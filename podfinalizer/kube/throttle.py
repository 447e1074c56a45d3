"""Spaces out requests."""

import math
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

    def wait(self, until: float = math.inf) -> bool:
        """Takes the next turn and waits for it. False if that would not come in time."""
        while True:
            with self._lock:
                if (turn := max(self.next_turn, now := self._clock())) >= until:
                    return False
                self.next_turn = turn + self._interval
            if turn > now and self._sleep(turn - now):
                return False
            if not self.paused:  # or else a pause has begun meanwhile
                return True

    def spend(self) -> None:
        """For a request that does not wait for its turn, and so delays the others."""
        with self._lock:
            self.next_turn = max(self.next_turn, self._clock()) + self._interval

    def pause(self, seconds: float) -> None:
        """Gives no turn for a while, as when the server has asked for that."""
        with self._lock:
            self._paused_until = max(self._paused_until, self._clock() + seconds)
            self.next_turn = max(self.next_turn, self._paused_until)
