"""The objects that one informer has seen, by name and by an index. It consumes watch events."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from podfinalizer.kube.watch import Changed, Event, InSync, Interrupted, Listed, Listing, Name

K = TypeVar("K")
T = TypeVar("T")


class Store(Generic[T]):
    """One thread applies events, and any may read. Listeners run on that one, under the lock."""

    def __init__(
        self, lock: threading.RLock, index: Callable[[T], Hashable | None] = lambda _: None
    ) -> None:
        self.on_change: Callable[[T | None, T | None], None] = lambda old, new: None
        self.on_listing: Callable[[], None] = lambda: None
        self.on_synced_change: Callable[[], None] = lambda: None
        self.synced = False  # a list has completed, and a watch keeps it up to date
        self.lock = lock
        self._index_of = index
        # Nested, since a pair for each object's key would be a tenth of the memory.
        self._objects: dict[str, dict[str, T]] = {}  # by namespace; holds no empty entry
        self._index: dict[Hashable, dict[str, T]] = {}  # nor does this
        self._unlisted: dict[str, dict[str, T]] = {}  # during a list, what it has yet to mention

    def __len__(self) -> int:
        with self.lock:
            return sum(map(len, self._objects.values()))

    def get(self, name: Name) -> T | None:
        with self.lock:
            inner = self._objects.get(name[0])
            return inner.get(name[1]) if inner else None

    def indexed(self, key: Hashable) -> tuple[T, ...]:
        with self.lock:
            return tuple(self._index.get(key, {}).values())

    def values(self) -> list[T]:
        with self.lock:
            return [value for inner in self._objects.values() for value in inner.values()]

    def apply(self, event: Event[T]) -> None:
        match event:
            case Changed(name, value):
                if self._unlisted:
                    _drop(self._unlisted, *name)
                self._put(name, value)
            case Listing():
                # A list updates objects in place, so that it never holds two copies of the cache.
                # Until it ends, the store is a mix of old and new.
                self._set_synced(False)
                self._unlisted = {key: inner.copy() for key, inner in self._objects.items()}
                with self.lock:
                    self.on_listing()
            case Listed():
                deleted, self._unlisted = self._unlisted, {}
                for name in sorted((key, name) for key in deleted for name in deleted[key]):
                    self._put(name, None)
            case InSync():
                self._set_synced(True)
            case Interrupted():
                self._set_synced(False)

    def _put(self, name: Name, new: T | None) -> None:
        old = self.get(name)
        if old == new:  # most events change nothing that was decoded
            return
        with self.lock:
            # Deleted first, so that the dicts keep the new name's string and not both.
            if old is not None:
                _drop(self._objects, *name)
                _drop(self._index, self._index_of(old), name[1])
            if new is not None:
                self._objects.setdefault(name[0], {})[name[1]] = new
                if (key := self._index_of(new)) is not None:
                    self._index.setdefault(key, {})[name[1]] = new
            self.on_change(old, new)

    def _set_synced(self, synced: bool) -> None:
        if synced != self.synced:
            with self.lock:
                self.synced = synced
                self.on_synced_change()


def _drop(nested: dict[K, dict[str, T]], key: K, name: str) -> None:
    if (inner := nested.get(key)) is not None:
        inner.pop(name, None)
        if not inner:
            del nested[key]
