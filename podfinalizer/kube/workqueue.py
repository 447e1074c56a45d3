"""A queue of keys for worker threads. It deduplicates, delays, and rations retries.

A worker calls `get`, works on the key, and calls `done`. Until then no other worker gets that key.
"""

import math
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Container, Hashable
from typing import Generic, TypeVar

from podfinalizer.kube.retries import Retries
from podfinalizer.kube.schedule import Schedule

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        lane: Callable[[K], Hashable] = lambda _: None,
    ) -> None:
        """Lanes take turns, so that many keys in one keep no other waiting."""
        self._requests = Counter[Hashable]()  # in flight; holds no lane that has none
        self._lane = lane
        self._clock = clock
        self._changed = threading.Condition()
        self._wanted: dict[K, bool] = {}  # keys that need a worker, and whether they go first
        self._taken: set[K] = set()  # keys that a worker has
        # These two hold exactly the wanted keys that are not taken.
        self._front: deque[K] = deque()
        self._lanes: OrderedDict[Hashable, deque[K]] = OrderedDict()  # holds no empty lane
        self._delayed = Schedule[K]()  # by when they join the line
        self._retries = Retries(lane)
        self._retrying: set[K] = set()  # keys that have rejoined, until a worker claims that
        self._moved_at = clock()  # when a key was last done, or work came to an idle queue
        self._closed = False

    def __len__(self) -> int:
        """How many keys wait for a worker now."""
        with self._changed:
            return len(self._wanted) - sum(key in self._wanted for key in self._taken)

    def motionless_since(self) -> float:
        """Since when keys have been waiting or taken with none done. Infinity if none is."""
        return self._moved_at if self._wanted or self._taken else math.inf

    def add(self, key: K, first: bool = False, ahead: bool = False) -> None:
        """With `first`, a key that is taken comes next of all once it is done. With `ahead`, one
        that does not wait yet comes next in its lane."""
        with self._changed:
            self._want(key, ahead)
            self._wanted[key] |= first

    def add_at(self, key: K, when: float) -> None:
        """Of several times, the earliest counts."""
        with self._changed:
            if when < self._delayed.priority(key):
                self._delayed.put(key, when)
                self._changed.notify()

    def retry_at(self, key: K, when: float, failures: int) -> None:
        with self._changed:
            self._retries.put(key, when, failures)
            self._changed.notify()

    def claim_retry(self, key: K) -> bool:
        """Whether the key's retry has come since this was last asked."""
        with self._changed:
            has_come = key in self._retrying
            self._retrying.discard(key)
            return has_come

    def retry_succeeded(self, key: K) -> None:
        with self._changed:
            self._retries.succeeded(key)
            self._changed.notify()

    def forget(self, key: K) -> None:
        """Drops the key's delay and its retry."""
        with self._changed:
            self._delayed.drop(key)
            self._retries.drop(key)
            self._retrying.discard(key)

    def get(self) -> K | None:
        """Waits for a key. Returns None once the queue is closed."""
        with self._changed:
            while not self._closed:
                if (key := self.poll()) is not None:
                    self._changed.notify()  # this worker may have been the one to keep time
                    return key
                wait = min(self._delayed.lowest(), self._retries.next_at())
                self._changed.wait(min(wait - self._clock(), threading.TIMEOUT_MAX))
            return None

    def poll_held_up(self, workers: int) -> K | None:
        """If that many requests are in flight, takes a key of a lane that has none of them."""
        with self._changed:
            return self.poll(self._requests) if self._requests.total() >= workers else None

    def poll(self, but_lanes: Container[Hashable] = ()) -> K | None:
        """Takes a key if one is ready."""
        with self._changed:
            now = self._clock()
            while self._delayed.lowest() <= now:
                self._want(self._delayed.pop())
            for key, failures in self._retries.due(now):
                self._retrying.add(key)
                self._want(key, ahead=failures == 1)  # a first failure is usually just bad luck
            if (ready := self._next_in_turn(but_lanes)) is not None:
                del self._wanted[ready]
                self._taken.add(ready)
            return ready

    def request_began(self, key: K) -> None:
        with self._changed:
            self._requests[self._lane(key)] += 1

    def request_ended(self, key: K) -> None:
        with self._changed:
            self._requests[lane := self._lane(key)] -= 1
            if not self._requests[lane]:
                self._requests.pop(lane)

    def done(self, key: K) -> None:
        with self._changed:
            self._taken.remove(key)
            self._moved_at = self._clock()
            if key in self._wanted:
                self._line_up(key)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _want(self, key: K, ahead: bool = False) -> None:
        if key not in self._wanted:
            if not (self._wanted or self._taken):
                self._moved_at = self._clock()
            self._wanted[key] = False
            if key not in self._taken:
                self._line_up(key, ahead)

    def _line_up(self, key: K, ahead: bool = False) -> None:
        if self._wanted[key]:
            self._front.appendleft(key)
        else:
            line = self._lanes.setdefault(self._lane(key), deque())
            (line.appendleft if ahead else line.append)(key)
        self._changed.notify()

    def _next_in_turn(self, but_lanes: Container[Hashable]) -> K | None:
        for key in self._front:
            if self._lane(key) not in but_lanes:
                self._front.remove(key)
                return key
        for lane, keys in self._lanes.items():
            if lane not in but_lanes:
                self._lanes.move_to_end(lane) if len(keys) > 1 else self._lanes.pop(lane)
                return keys.popleft()
        return None
