"""Keys in the order of a priority that can be changed or withdrawn."""

import heapq
import itertools
import math
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Schedule(Generic[K]):
    """The lowest priority comes first, and of equal ones the latest. The caller locks."""

    def __init__(self) -> None:
        self._entries: dict[K, tuple[float, int, K]] = {}
        self._heap: list[tuple[float, int, K]] = []  # what is not in _entries is dead
        self._order = itertools.count(0, -1)

    def __len__(self) -> int:
        return len(self._entries)

    def priority(self, key: K) -> float:
        return self._entries[key][0] if key in self._entries else math.inf

    def put(self, key: K, priority: float) -> None:
        self.drop(key)
        self._entries[key] = entry = (priority, next(self._order), key)
        heapq.heappush(self._heap, entry)

    def drop(self, key: K) -> None:
        # A dead entry would otherwise keep its key in memory until its turn.
        if self._entries.pop(key, None) and len(self._heap) > 2 * len(self._entries):
            self._heap = sorted(self._entries.values())

    def lowest(self) -> float:
        while self._heap and self._entries.get(self._heap[0][2]) is not self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def pop(self) -> K:
        self.lowest()
        key = heapq.heappop(self._heap)[2]
        self.drop(key)
        return key
