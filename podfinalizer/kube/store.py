"""The objects that one informer has seen, by name and by an index. It consumes watch events."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from podfinalizer.kube.watch import Changed, Event, InSync, Interrupted, Listed, Listing, Name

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
        self._objects: dict[Name, T] = {}
        self._index: dict[Hashable, dict[str, T]] = {}  # holds no empty entry
        self._unlisted: set[Name] = set()  # during a list, what it has yet to mention

    def __len__(self) -> int:
        return len(self._objects)

    def get(self, name: Name) -> T | None:
        with self.lock:
            return self._objects.get(name)

    def indexed(self, key: Hashable) -> tuple[T, ...]:
        with self.lock:
            return tuple(self._index.get(key, {}).values())

    def values(self) -> list[T]:
        with self.lock:
            return list(self._objects.values())

    def apply(self, event: Event[T]) -> None:
        match event:
            case Changed(name, value):
                self._unlisted.discard(name)
                self._put(name, value)
            case Listing():
                # A list updates objects in place, so that it never holds two copies of the cache.
                # Until it ends, the store is a mix of old and new.
                self._set_synced(False)
                self._unlisted = set(self._objects)
                with self.lock:
                    self.on_listing()
            case Listed():
                deleted, self._unlisted = self._unlisted, set()
                for name in sorted(deleted):
                    self._put(name, None)
            case InSync():
                self._set_synced(True)
            case Interrupted():
                self._set_synced(False)

    def _put(self, name: Name, new: T | None) -> None:
        old = self._objects.get(name)
        if old == new:  # most events change nothing that was decoded
            return
        with self.lock:
            if old is not None and (key := self._index_of(old)) is not None:
                del self._index[key][name[1]]
                if not self._index[key]:
                    del self._index[key]
            # Deleted first, so that the dict keeps the new name's strings and not both.
            self._objects.pop(name, None)
            if new is not None:
                self._objects[name] = new
                if (key := self._index_of(new)) is not None:
                    self._index.setdefault(key, {})[name[1]] = new
            self.on_change(old, new)

    def _set_synced(self, synced: bool) -> None:
        if synced != self.synced:
            with self.lock:
                self.synced = synced
                self.on_synced_change()
