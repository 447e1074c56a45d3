"""A queue of keys for worker threads. It deduplicates, delays, and rations retries.

A worker calls `get`, works on the key, and calls `done`. Until then no other worker gets that key.

Retries have a line of their own, which is served only when no other key waits, and only once a
second unless they succeed. So what keeps failing costs little, however much of it there is.
"""

import math
import random
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from podfinalizer.kube.schedule import Schedule

K = TypeVar("K", bound=Hashable)

FIRST_BACKOFF = 0.25
LONGEST_BACKOFF = 15.0
_RETRY_INTERVAL = 1.0
_SAVED_RETRIES = 3  # how many unused turns are kept for later


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row, with jitter."""
    longest = min(FIRST_BACKOFF * 2.0 ** min(failures - 1, 16), LONGEST_BACKOFF)
    return longest * random.uniform(0.75, 1.0)


class WorkQueue(Generic[K]):
    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        lane: Callable[[K], Hashable] = lambda _: None,
    ) -> None:
        """Lanes take turns, so that many keys in one keep no other waiting."""
        self._lane = lane
        self._clock = clock
        self._changed = threading.Condition()
        self._wanted: dict[K, bool] = {}  # keys that need a worker, and whether they go first
        self._taken: dict[K, bool] = {}  # keys that a worker has, and whether as a retry
        # These two hold exactly the wanted keys that are not taken.
        self._front: deque[K] = deque()
        self._lanes: OrderedDict[Hashable, deque[K]] = OrderedDict()  # holds no empty lane
        self._delayed = Schedule[K]()  # by when they join the line
        self._backing_off = Schedule[K]()  # by when they join the retries
        self._retries = Schedule[K]()  # by how often they have failed
        self._failures: dict[K, int] = {}  # of exactly the keys that are backing off
        self._next_retry = -math.inf
        self._moved_at = clock()  # when a key was last done, or work came to an idle queue
        self._closed = False

    def __len__(self) -> int:
        """How many keys wait for a worker now, retries apart."""
        with self._changed:
            return len(self._wanted) - sum(key in self._wanted for key in self._taken)

    def motionless_since(self) -> float:
        """Since when keys have been waiting or taken with none done. Infinity if none is."""
        return self._moved_at if self._wanted or self._taken else math.inf

    def add(self, key: K, first: bool = False) -> None:
        """With `first`, a key that is taken returns to the front of the line when it is done."""
        with self._changed:
            self._want(key)
            self._wanted[key] |= first

    def add_at(self, key: K, when: float) -> None:
        """Of several times, the earliest counts."""
        with self._changed:
            if when < self._delayed.priority(key):
                self._delayed.put(key, when)
                self._changed.notify()

    def retry_at(self, key: K, when: float, failures: int) -> None:
        with self._changed:
            self._retries.drop(key)
            self._backing_off.put(key, when)
            self._failures[key] = failures
            self._changed.notify()

    def retry_succeeded(self) -> None:
        """Earns back its turn and one more, so that a recovery gathers speed."""
        with self._changed:
            self._next_retry -= 2 * _RETRY_INTERVAL
            self._changed.notify()

    def forget(self, key: K) -> None:
        """Drops the key's delay and its retry."""
        with self._changed:
            self._failures.pop(key, None)
            for schedule in (self._delayed, self._backing_off, self._retries):
                schedule.drop(key)

    def get(self) -> K | None:
        """Waits for a key. Returns None once the queue is closed."""
        with self._changed:
            while not self._closed:
                if (key := self.poll()) is not None:
                    self._changed.notify()  # this worker may have been the one to keep time
                    return key
                retry = self._next_retry if self._retries else math.inf
                wait = min(self._delayed.lowest(), self._backing_off.lowest(), retry)
                self._changed.wait(min(wait - self._clock(), threading.TIMEOUT_MAX))
            return None

    def poll(self) -> K | None:
        """Takes a key if one is ready."""
        with self._changed:
            now = self._clock()
            while self._delayed.lowest() <= now:
                self._want(self._delayed.pop())
            while self._backing_off.lowest() <= now:
                key = self._backing_off.pop()
                self._retries.put(key, self._failures.pop(key))
            if self._front or self._lanes:
                key = self._front.popleft() if self._front else self._next_in_turn()
                del self._wanted[key]
                self._taken[key] = False
                return key
            return self._poll_retries(now)

    def is_retry(self, key: K) -> bool:
        """Whether a key that is taken came from the line of retries."""
        return self._taken[key]

    def done(self, key: K) -> None:
        with self._changed:
            del self._taken[key]
            self._moved_at = self._clock()
            if key in self._wanted:
                self._line_up(key)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _poll_retries(self, now: float) -> K | None:
        while self._retries and self._next_retry <= now:
            failures, key = int(self._retries.lowest()), self._retries.pop()
            if key in self._taken:
                self.retry_at(key, now + FIRST_BACKOFF, failures)
                continue
            saved_since = now - _SAVED_RETRIES * _RETRY_INTERVAL
            self._next_retry = max(self._next_retry, saved_since) + _RETRY_INTERVAL
            self._begin()
            self._taken[key] = True
            return key
        return None

    def _begin(self) -> None:
        if not (self._wanted or self._taken):
            self._moved_at = self._clock()

    def _want(self, key: K) -> None:
        if key not in self._wanted:
            self._begin()
            self._wanted[key] = False
            if key not in self._taken:
                self._line_up(key)

    def _line_up(self, key: K) -> None:
        if self._wanted[key]:
            self._front.appendleft(key)
        else:
            self._lanes.setdefault(self._lane(key), deque()).append(key)
        self._changed.notify()

    def _next_in_turn(self) -> K:
        lane, keys = self._lanes.popitem(last=False)
        key = keys.popleft()
        if keys:
            self._lanes[lane] = keys
        return key
