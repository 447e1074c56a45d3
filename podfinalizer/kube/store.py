"""The objects that one informer has seen, by name and by an index. It consumes watch events."""

import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import Struct

from podfinalizer.kube.watch import Changed, Event, InSync, Interrupted, Listed, Listing, Name

K = TypeVar("K")
T = TypeVar("T")

_FEW = 32  # so many names are kept in a tuple, which takes a third of a dict's memory


class Packing(Struct, Generic[T], frozen=True):
    """A smaller form to keep an object in. Objects are equal if their packed forms are."""

    pack: Callable[[T], object] = lambda value: value
    unpack: Callable[[Name, Any], T] = lambda name, packed: packed


class Store(Generic[T]):
    """One thread applies events, and any may read. Listeners run on that one, under the lock."""

    def __init__(
        self,
        lock: threading.RLock,
        index: Callable[[T], Hashable | None] = lambda _: None,
        packing: Packing[T] | None = None,
    ) -> None:
        self.listeners: list[Callable[[T | None, T | None], None]] = []  # told the old and the new
        self.on_listing: Callable[[], None] = lambda: None
        self.on_synced_change: Callable[[], None] = lambda: None
        self.synced = False  # a list has completed, and a watch keeps it up to date
        self.sync_changes = 0
        self.lock = lock
        self._index_of, self._packing = index, packing or Packing()
        # By namespace, since a pair for each object's key would be a tenth of the memory.
        self._objects: dict[str, dict[str, object]] = {}  # holds no empty entry
        self._index: dict[str, dict[Hashable, tuple[str, ...] | dict[str, None]]] = {}  # nor this
        self._unlisted: dict[str, dict[str, object]] = {}  # what a list has yet to mention

    def __len__(self) -> int:
        with self.lock:
            return sum(map(len, self._objects.values()))

    def get(self, name: Name) -> T | None:
        with self.lock:
            packed = self._objects.get(name[0], {}).get(name[1])
        return None if packed is None else self._packing.unpack(name, packed)

    def indexed(self, namespace: str, key: Hashable) -> tuple[T, ...]:
        with self.lock:
            objects, unpack = self._objects.get(namespace, {}), self._packing.unpack
            names = self._index.get(namespace, {}).get(key, ())
            return tuple(unpack((namespace, name), objects[name]) for name in names)

    def names(self) -> list[tuple[str, list[str]]]:
        """Each namespace, with the names of its objects."""
        with self.lock:
            return [(namespace, list(inner)) for namespace, inner in self._objects.items()]

    def values(self) -> Iterator[T]:
        for namespace, names in self.names():
            for name in names:
                if (value := self.get((namespace, name))) is not None:
                    yield value

    def index_keys(self, namespace: str) -> list[Hashable]:
        with self.lock:
            return list(self._index.get(namespace, ()))

    def apply(self, event: Event[T]) -> None:
        with self.lock:
            match event:
                case Changed(name, value):
                    if self._unlisted:
                        _drop(self._unlisted, *name)
                    self._put(name, value)
                case Listing():
                    # A list updates objects in place, so that it never holds two copies of the
                    # cache. Until it ends, the store is a mix of old and new.
                    self._set_synced(False)
                    self._unlisted = {key: inner.copy() for key, inner in self._objects.items()}
                    self.on_listing()
                case Listed():
                    deleted, self._unlisted = self._unlisted, {}
                    for namespace, names in sorted(deleted.items()):
                        for each in sorted(names):
                            self._put((namespace, each), None)
                case InSync():
                    self._set_synced(True)
                case Interrupted():
                    self._set_synced(False)

    def _put(self, name: Name, new: T | None) -> None:
        before = self._objects.get(name[0], {}).get(name[1])
        after = None if new is None else self._packing.pack(new)
        if before == after:  # most events change nothing that was decoded
            return
        old = None if before is None else self._packing.unpack(name, before)
        if after is None:
            _drop(self._objects, *name)
        else:
            self._objects.setdefault(name[0], {})[name[1]] = after
        was, now = (None if each is None else self._index_of(each) for each in (old, new))
        if was != now and was is not None:
            self._leave_index(name, was)
        if was != now and now is not None:
            self._join_index(name, now)
        for listener in self.listeners:
            listener(old, new)

    def _join_index(self, name: Name, key: Hashable) -> None:
        index = self._index.setdefault(name[0], {})
        names = index.get(key, ())
        if isinstance(names, dict):
            names[name[1]] = None
        else:
            index[key] = (
                (*names, name[1]) if len(names) < _FEW else dict.fromkeys((*names, name[1]))
            )

    def _leave_index(self, name: Name, key: Hashable) -> None:
        names = self._index[name[0]][key]
        if len(names) == 1:
            _drop(self._index, name[0], key)
        elif isinstance(names, dict):
            del names[name[1]]
        else:
            self._index[name[0]][key] = tuple(each for each in names if each != name[1])

    def _set_synced(self, synced: bool) -> None:
        if synced != self.synced:
            self.synced = synced
            self.sync_changes += 1
            self.on_synced_change()


def _drop(nested: dict[str, dict[K, T]], namespace: str, key: K) -> None:
    if (inner := nested.get(namespace)) is not None:
        inner.pop(key, None)
        if not inner:
            del nested[namespace]
