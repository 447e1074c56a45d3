"""Says when keys that have failed may rejoin the work queue. The queue does the locking.

A key may rejoin once its backoff has ended. But each lane gets only one turn a second for its
retries, unless they succeed. So keys that keep failing cost little, however many they are.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

from podfinalizer.kube.schedule import Schedule

K = TypeVar("K", bound=Hashable)

_INTERVAL = 1.0
_SAVED_TURNS = 3  # how many unused turns a lane keeps for later


class Retries(Generic[K]):
    def __init__(self, lane: Callable[[K], Hashable]) -> None:
        self._lane = lane
        self._backing_off = Schedule[K]()  # by when the backoff ends
        self._failures: dict[K, int] = {}  # of exactly the keys that are backing off
        self._waiting: dict[
            Hashable, Schedule[K]
        ] = {}  # for their lane's turn, fewest failures first
        self._turns = Schedule[Hashable]()  # a lane is dropped once it has all its saved turns
        self._next_turn: dict[Hashable, float] = {}  # of exactly the lanes in those two

    def __len__(self) -> int:
        return len(self._backing_off) + sum(map(len, self._waiting.values()))

    def __contains__(self, key: K) -> bool:
        waiting = self._waiting.get(self._lane(key))
        return key in self._failures or (waiting is not None and waiting.priority(key) < math.inf)

    def put(self, key: K, when: float, failures: int) -> None:
        self.drop(key)
        self._backing_off.put(key, when)
        self._failures[key] = failures

    def drop(self, key: K) -> None:
        self._failures.pop(key, None)
        self._backing_off.drop(key)
        if waiting := self._waiting.get(self._lane(key)):
            waiting.drop(key)

    def succeeded(self, key: K) -> None:
        """Give the lane its turn back and one more, so that a recovery gathers speed."""
        lane = self._lane(key)
        if lane in self._next_turn:
            self._next_turn[lane] -= 2 * _INTERVAL
            self._turns.put(lane, self._next_turn[lane])

    def next_at(self) -> float:
        return min(self._backing_off.lowest(), self._turns.lowest())

    def due(self, now: float) -> Iterator[tuple[K, int]]:
        """Take out and yield the keys that may rejoin by now, with how often each has failed."""
        saved_since = now - _SAVED_TURNS * _INTERVAL
        while self._backing_off.lowest() <= now:
            key = self._backing_off.pop()
            lane = self._lane(key)
            self._waiting.setdefault(lane, Schedule()).put(key, self._failures.pop(key))
            self._turns.put(lane, self._next_turn.setdefault(lane, -math.inf))
        while self._turns.lowest() <= now:
            lane = self._turns.pop()
            if waiting := self._waiting[lane]:
                self._next_turn[lane] = max(self._next_turn[lane], saved_since) + _INTERVAL
                self._turns.put(lane, self._next_turn[lane])
                failures = int(waiting.lowest())
                yield waiting.pop(), failures
            elif self._next_turn[lane] > saved_since:
                self._turns.put(lane, now + _SAVED_TURNS * _INTERVAL)
            else:
                del self._waiting[lane], self._next_turn[lane]
