"""Keys in the order of a priority that can be changed or withdrawn."""

import heapq
import itertools
import math
from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)


class _Entry(NamedTuple, Generic[K]):
    priority: float
    order: int  # it counts down, so that the latest of equal entries comes first
    key: K


class Schedule(Generic[K]):
    """The lowest priority comes first, and of equal ones the latest. The caller locks."""

    def __init__(self) -> None:
        self._entries: dict[K, _Entry[K]] = {}
        self._heap: list[_Entry[K]] = []  # an entry that is not in `_entries` is dead
        self._order = itertools.count(0, -1)

    def __len__(self) -> int:
        return len(self._entries)

    def priority(self, key: K) -> float:
        return self._entries[key].priority if key in self._entries else math.inf

    def put(self, key: K, priority: float) -> None:
        self.drop(key)
        entry = _Entry(priority, next(self._order), key)
        self._entries[key] = entry
        heapq.heappush(self._heap, entry)

    def drop(self, key: K) -> None:
        # A dead entry would keep its key in memory until its turn, so the heap is rebuilt at times.
        if self._entries.pop(key, None) and len(self._heap) > 2 * len(self._entries):
            self._heap = sorted(self._entries.values())

    def lowest(self) -> float:
        """Return the lowest priority, or infinity if there is no key."""
        while self._heap:
            first = self._heap[0]
            if self._entries.get(first.key) is first:
                return first.priority
            heapq.heappop(self._heap)
        return math.inf

    def pop(self) -> K:
        self.lowest()  # this drops the dead entries at the top
        key = heapq.heappop(self._heap).key
        self.drop(key)
        return key
