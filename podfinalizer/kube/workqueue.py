"""A queue of keys for worker threads. It deduplicates, delays, and backs off for each key.

A worker calls `get`, works on the key, and calls `done`. Until then no other worker gets that key.
"""

import heapq
import itertools
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

FIRST_BACKOFF = 0.25
LONGEST_BACKOFF = 15.0


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row, with jitter."""
    longest = min(FIRST_BACKOFF * 2.0 ** min(failures - 1, 16), LONGEST_BACKOFF)
    return longest * random.uniform(0.75, 1.0)


class WorkQueue(Generic[K]):
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._wanted: dict[K, bool] = {}  # keys that need a worker, and whether they go first
        self._taken: set[K] = set()  # keys that a worker has
        self._line: deque[K] = deque()  # exactly the wanted keys that are not taken
        self._due: dict[K, float] = {}  # the earliest time asked for each delayed key
        self._timers: list[tuple[float, int, K]] = []  # a heap; entries not in _due are dead
        self._failures: dict[K, int] = {}
        self._order = itertools.count()
        self._closed = False

    def __len__(self) -> int:
        """How many keys wait for a worker now."""
        return len(self._line)

    def add(self, key: K, first: bool = False) -> None:
        """With `first`, a key that is taken returns to the front of the line when it is done."""
        with self._changed:
            self._want(key)
            self._wanted[key] |= first

    def add_after(self, key: K, delay: float) -> None:
        with self._changed:
            due = self._clock() + delay
            if key not in self._due or due < self._due[key]:
                self._due[key] = due
                heapq.heappush(self._timers, (due, next(self._order), key))
                self._sweep_timers()
                self._changed.notify()

    def retry(self, key: K, at_least: float = 0.0) -> float:
        """Adds the key after a delay that grows with each call, and returns that delay."""
        with self._changed:
            self._failures[key] = self._failures.get(key, 0) + 1
            delay = max(backoff(self._failures[key]), at_least)
            self.add_after(key, delay)
            return delay

    def forget(self, key: K) -> None:
        """Drops the key's backoff and its delay."""
        with self._changed:
            self._failures.pop(key, None)
            self._due.pop(key, None)
            self._sweep_timers()

    def get(self) -> K | None:
        """Waits for a key. Returns None once the queue is closed."""
        with self._changed:
            while not self._closed:
                if (key := self.poll()) is not None:
                    if self._timers:
                        self._changed.notify()  # this worker may have been the one to time them
                    return key
                wait = self._timers[0][0] - self._clock() if self._timers else None
                self._changed.wait(wait and min(wait, threading.TIMEOUT_MAX))
            return None

    def poll(self) -> K | None:
        """Takes a key if one is ready."""
        with self._changed:
            now = self._clock()
            while self._timers and self._timers[0][0] <= now:
                due, _, key = heapq.heappop(self._timers)
                if self._due.get(key) == due:
                    del self._due[key]
                    self._want(key)
            if not self._line:
                return None
            key = self._line.popleft()
            del self._wanted[key]
            self._taken.add(key)
            return key

    def done(self, key: K) -> None:
        with self._changed:
            self._taken.remove(key)
            if key in self._wanted:
                self._line.insert(0 if self._wanted[key] else len(self._line), key)
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _want(self, key: K) -> None:
        if key not in self._wanted:
            self._wanted[key] = False
            if key not in self._taken:
                self._line.append(key)
                self._changed.notify()

    def _sweep_timers(self) -> None:
        # A dead entry would otherwise keep its key in memory for as long as its delay.
        if len(self._timers) > 2 * len(self._due):
            self._timers = [timer for timer in self._timers if self._due.get(timer[2]) == timer[0]]
            heapq.heapify(self._timers)
