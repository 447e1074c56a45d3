"""The objects that one informer has seen, by name and by an index. It consumes watch events."""

import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import Struct

from podfinalizer.kube.watch import Changed, Event, InSync, Interrupted, Listed, Listing, ObjectName

K = TypeVar("K")
T = TypeVar("T")

_FEW = 32  # so many names are kept in a tuple, which takes a third of a dict's memory


class Packing(Struct, Generic[T], frozen=True):
    """A smaller form to keep an object in. Objects are equal if their packed forms are."""

    pack: Callable[[T], object] = lambda value: value
    unpack: Callable[[ObjectName, Any], T] = lambda name, packed: packed


class Store(Generic[T]):
    """One thread applies events, and any may read. Listeners run on that thread, locked."""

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
        self._index_of = index
        self._packing = packing or Packing()
        # By namespace, since a pair for each object's key would be a tenth of the memory.
        self._objects: dict[str, dict[str, object]] = {}  # it has no empty namespace
        self._index: dict[str, dict[Hashable, tuple[str, ...] | dict[str, None]]] = {}
        self._unlisted: dict[str, dict[str, object]] = {}  # what a list has yet to mention

    def __len__(self) -> int:
        with self.lock:
            return sum(map(len, self._objects.values()))

    def get(self, name: ObjectName) -> T | None:
        with self.lock:
            packed = self._packed(name)
        return None if packed is None else self._packing.unpack(name, packed)

    def indexed(self, namespace: str, key: Hashable) -> tuple[T, ...]:
        with self.lock:
            objects = self._objects.get(namespace, {})
            unpack = self._packing.unpack
            names = self._index.get(namespace, {}).get(key, ())
            return tuple(unpack((namespace, name), objects[name]) for name in names)

    def names(self) -> list[tuple[str, list[str]]]:
        """Return each namespace with the names of its objects."""
        with self.lock:
            return [(namespace, list(inner)) for namespace, inner in self._objects.items()]

    def values(self) -> Iterator[T]:
        for namespace, names in self.names():
            for name in names:
                value = self.get((namespace, name))
                if value is not None:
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
                    deleted = self._unlisted
                    self._unlisted = {}
                    for namespace, names in sorted(deleted.items()):
                        for unlisted in sorted(names):
                            self._put((namespace, unlisted), None)
                case InSync():
                    self._set_synced(True)
                case Interrupted():
                    self._set_synced(False)

    def _packed(self, name: ObjectName) -> object:
        namespace, own_name = name
        return self._objects.get(namespace, {}).get(own_name)

    def _put(self, name: ObjectName, new: T | None) -> None:
        namespace, own_name = name
        before = self._packed(name)
        after = None if new is None else self._packing.pack(new)
        if before == after:  # most events change nothing that was decoded
            return
        old = None if before is None else self._packing.unpack(name, before)
        if after is None:
            _drop(self._objects, namespace, own_name)
        else:
            self._objects.setdefault(namespace, {})[own_name] = after

        old_key = None if old is None else self._index_of(old)
        new_key = None if new is None else self._index_of(new)
        if old_key != new_key:
            if old_key is not None:
                self._leave_index(namespace, own_name, old_key)
            if new_key is not None:
                self._join_index(namespace, own_name, new_key)
        for listener in self.listeners:
            listener(old, new)

    def _join_index(self, namespace: str, name: str, key: Hashable) -> None:
        index = self._index.setdefault(namespace, {})
        names = index.get(key, ())
        if isinstance(names, dict):
            names[name] = None
        elif len(names) < _FEW:
            index[key] = (*names, name)
        else:
            index[key] = dict.fromkeys((*names, name))

    def _leave_index(self, namespace: str, name: str, key: Hashable) -> None:
        names = self._index[namespace][key]
        if len(names) == 1:
            _drop(self._index, namespace, key)
        elif isinstance(names, dict):
            del names[name]
        else:
            self._index[namespace][key] = tuple(other for other in names if other != name)

    def _set_synced(self, synced: bool) -> None:
        if synced != self.synced:
            self.synced = synced
            self.sync_changes += 1
            self.on_synced_change()


def _drop(nested: dict[str, dict[K, T]], namespace: str, key: K) -> None:
    if namespace in nested:
        nested[namespace].pop(key, None)
        if not nested[namespace]:
            del nested[namespace]
