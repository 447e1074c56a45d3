"""client-go's work queue, in which lanes take turns. It deduplicates, delays, and rations retries.

A worker calls `get`, works on the key, and calls `done`. Until then no other worker gets that key.
"""

import math
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from podfinalizer.kube.retries import Retries
from podfinalizer.kube.schedule import Schedule

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    def __init__(
        self,
        workers: float = math.inf,
        lane: Callable[[K], Hashable] = lambda _: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """While `workers` are busy, `get` serves only the lanes that have no worker."""
        self._workers = workers
        self._lane = lane
        self._clock = clock
        self._changed = threading.Condition()
        self._dirty: set[K] = set()  # the keys that need a worker
        self._processing: set[K] = set()
        # Exactly the dirty keys that are not being processed. It holds no empty lane.
        self._lanes: OrderedDict[Hashable, deque[K]] = OrderedDict()
        self._busy = Counter[Hashable]()  # workers, borrowed ones too; holds no lane that has none
        self._delayed = Schedule[K]()  # by when they join the line
        self._retries = Retries(lane)
        self._moved_at = clock()  # when a key was last done, or work came to an idle queue
        self._closed = False

    def __len__(self) -> int:
        """Return how many keys wait for a worker now."""
        with self._changed:
            return sum(map(len, self._lanes.values()))

    def __contains__(self, key: K) -> bool:
        with self._changed:
            return key in self._dirty or key in self._processing

    def keys(self) -> set[K]:
        with self._changed:
            return self._dirty | self._processing

    @property
    def is_crowded(self) -> bool:
        """True if a key waits, and every worker is busy."""
        with self._changed:
            return bool(self._lanes) and self._busy.total() >= self._workers

    def motionless_since(self) -> float:
        """Return since when no key was done though there is work. With no work it is infinity."""
        return self._moved_at if self._dirty or self._processing else math.inf

    def add(self, key: K) -> None:
        with self._changed:
            self._add(key)

    def add_at(self, key: K, when: float) -> None:
        """Add the key at that time. If it is given several times, the earliest counts."""
        with self._changed:
            if when < self._delayed.priority(key):
                self._delayed.put(key, when)
                self._changed.notify()

    def add_rate_limited(self, key: K, not_before: float, failures: int) -> None:
        with self._changed:
            self._retries.put(key, not_before, failures)
            self._changed.notify()

    def is_rate_limited(self, key: K) -> bool:
        """Return True if the key's retry has yet to come."""
        with self._changed:
            return key in self._retries

    def succeeded(self, key: K, retries: int) -> None:
        """Note so many successful retries. Each brings the lane's other retries forward."""
        for _ in range(retries):
            with self._changed:
                self._retries.succeeded(key)
                self._changed.notify()

    def forget(self, key: K) -> None:
        """Drop the key's delay and its retry."""
        with self._changed:
            self._delayed.drop(key)
            self._retries.drop(key)

    def get(self) -> K | None:
        """Wait for a key. Return None once the queue is shut down."""
        with self._changed:
            while not self._closed:
                key = self.poll()
                if key is not None:
                    # This worker may have been the one to keep time, or the only one awake.
                    if self._next_at() < math.inf or self._next_lane():
                        self._changed.notify()
                    return key
                self._changed.wait(min(self._next_at() - self._clock(), threading.TIMEOUT_MAX))
            return None

    def poll(self) -> K | None:
        """Take a key if one is ready."""
        with self._changed:
            now = self._clock()
            while self._delayed.lowest() <= now:
                self._add(self._delayed.pop())
            for key, failures in self._retries.due(now):
                self._add(key, ahead=failures == 1)  # a first failure is usually just bad luck
            ready = self._next_lane()
            if ready is None:
                return None
            lane, keys = ready
            key = keys.popleft()
            if keys:
                self._lanes.move_to_end(lane)
            else:
                del self._lanes[lane]
            self._dirty.remove(key)
            self._processing.add(key)
            self._busy[lane] += 1
            return key

    def done(self, key: K) -> None:
        """Give the key back. This wakes nobody, since the worker calls `get` next."""
        with self._changed:
            self._processing.remove(key)
            self._moved_at = self._clock()
            self._leave(key)
            if key in self._dirty:
                self._lanes.setdefault(self._lane(key), deque()).append(key)

    def borrow(self, key: K) -> bool:
        """Count one more worker as busy with this key. Return False if no worker is idle."""
        with self._changed:
            is_idle = not self._lanes and self._busy.total() < self._workers
            if is_idle:
                self._busy[self._lane(key)] += 1
            return is_idle

    def give_back(self, key: K) -> None:
        with self._changed:
            self._leave(key)
            if self._lanes:
                self._changed.notify()

    def shut_down(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _add(self, key: K, ahead: bool = False) -> None:
        if key in self._dirty:
            return
        if not (self._dirty or self._processing):
            self._moved_at = self._clock()
        self._dirty.add(key)
        if key not in self._processing:
            lane = self._lane(key)
            line = self._lanes.setdefault(lane, deque())
            if ahead:
                line.appendleft(key)
            else:
                line.append(key)
            if lane not in self._busy or self._busy.total() < self._workers:
                self._changed.notify()

    def _leave(self, key: K) -> None:
        lane = self._lane(key)
        self._busy[lane] -= 1
        if not self._busy[lane]:
            del self._busy[lane]

    def _next_lane(self) -> tuple[Hashable, deque[K]] | None:
        has_room = self._busy.total() < self._workers
        for lane, keys in self._lanes.items():
            if has_room or lane not in self._busy:
                return lane, keys
        return None

    def _next_at(self) -> float:
        return min(self._delayed.lowest(), self._retries.next_at())
