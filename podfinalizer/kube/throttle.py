"""Spaces out requests, across threads."""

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
        """A rate of 0 is no limit."""
        self._interval = 1 / per_second if per_second else 0.0
        self._sleep = sleep
        self._clock = clock
        self._lock = threading.Lock()
        self._next_turn = 0.0

    def wait(self) -> None:
        """Returns when it is the caller's turn."""
        with self._lock:
            now = self._clock()
            turn = max(now, self._next_turn)
            self._next_turn = turn + self._interval
        if turn > now:
            self._sleep(turn - now)

    def pause(self, seconds: float) -> None:
        """Gives out no turn for a while, as when the server has asked for that."""
        with self._lock:
            self._next_turn = max(self._next_turn, self._clock() + seconds)
