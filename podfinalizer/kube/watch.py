"""List and watch, as generators of events. They neither retry nor remember: the informer does."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeVar

from msgspec import Raw, Struct

from podfinalizer.kube.api import Api, Query, TooLarge, parse
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.parsing import Identity, identity_of

T = TypeVar("T")
ObjectName = tuple[str, str]  # namespace and name

PAGE_SIZE = 250
PAGE_BYTES = 8 << 20
WATCH_SECONDS = 30
# The server ends each watch on time. One that takes this much longer is dead, or far behind.
_LATE = 5.0
_PAGE_TIMEOUT = 35.0


# A decoder returns None for an object of no interest, and raises only if it has no metadata.
Decoder = Callable[[Raw], tuple[Identity, T | None]]
# A gate is held while a page is read and decoded. It bounds the pages of all lists that share it.
Gate = AbstractContextManager[Any]
UNBOUNDED: Gate = nullcontext()


class Listing(Struct, frozen=True):
    """A list is about to start. Whatever it does not mention has been deleted."""


class Listed(Struct, frozen=True):
    version: str


class Bookmark(Struct, frozen=True):
    """The server has nothing more to tell, as of this version."""

    version: str


class InSync(Struct, frozen=True):
    """No change is being missed, and none is waiting to be replayed."""


class Changed(Struct, Generic[T], frozen=True):
    name: ObjectName
    value: T | None  # None if it was deleted, or is of no interest
    version: str = ""  # empty within a list, whose items are in no order


class Interrupted(Struct, frozen=True):
    """Changes are being missed."""


Event = Listing | Listed | Bookmark | Changed[T] | InSync | Interrupted


class _ListMetadata(Struct, rename={"version": "resourceVersion", "next_page": "continue"}):
    version: str
    next_page: str = ""


class _Page(Struct):
    metadata: _ListMetadata
    items: list[Raw] | None = None


class _Line(Struct):
    type: str
    object: Raw


class _Pages:
    """The pages of one consistent list. It names no version, so it is not stale."""

    def __init__(self, api: Api, path: str, query: Query) -> None:
        self.are_all_read = False
        self.version = ""
        self._api = api
        self._path = path
        self._query = query
        self._size = PAGE_SIZE

    def read_next(self) -> list[Raw]:
        """Return the objects of the next page, or none if it must be asked for in smaller parts."""
        # The server bounds a page only by its count, and one object can have megabytes.
        limit = PAGE_BYTES if self._size > 1 else math.inf
        query = {**self._query, "limit": self._size}
        try:
            reply = self._api.request("list", self._path, query, timeout=_PAGE_TIMEOUT, limit=limit)
        except TooLarge:
            self._size = max(1, self._size // 8)
            return []
        page = parse(reply, _Page)
        self.are_all_read = not page.metadata.next_page
        self.version = page.metadata.version
        self._query = {**self._query, "continue": page.metadata.next_page}
        # The next page may be twice as long, if that should fill under three quarters of the limit.
        fitting = self._size * PAGE_BYTES * 3 // 4 // len(reply)
        self._size = max(1, min(PAGE_SIZE, 2 * self._size, fitting))
        return page.items or []


def _decoded(page: list[Raw], decoder: Decoder[T]) -> list[Changed[T]]:
    return [Changed((meta.namespace, meta.name), value) for meta, value in map(decoder, page)]


def list_all(
    api: Api,
    path: str,
    query: Query,
    decoder: Decoder[T],
    on_page: Callable[[], None] = lambda: None,
    gate: Gate = UNBOUNDED,
) -> Iterator[Event[T]]:
    """Yield one list, with no more than one page in memory."""
    yield Listing()
    pages = _Pages(api, path, query)
    while not pages.are_all_read:
        on_page()
        with gate:
            changes = _decoded(pages.read_next(), decoder)
        yield from changes
        del changes  # hundreds of lists can be waiting at the gate, and each would keep its page
    yield Listed(pages.version)


def list_quickly(api: Api, path: str, query: Query, decoder: Decoder[T]) -> list[T]:
    """Return the objects of interest in one list. Each page is decoded while the next is read."""
    pages = _Pages(api, path, query)
    changes: list[Changed[T]] = []
    page = pages.read_next()
    # The reading stays on this thread, so that Ctrl-C need not wait for the server.
    with ThreadPoolExecutor(max_workers=1) as helper:
        while not pages.are_all_read:
            decoding: Future[list[Changed[T]]] = helper.submit(_decoded, page, decoder)
            page = pages.read_next()
            changes += decoding.result()
    changes += _decoded(page, decoder)
    return [change.value for change in changes if change.value is not None]


def list_objects(
    api: Api,
    path: str,
    query: Query,
    decoder: Decoder[T],
    on_page: Callable[[], None] = lambda: None,
    gate: Gate = UNBOUNDED,
) -> Iterator[T]:
    """Yield the objects of interest in one list."""
    for event in list_all(api, path, query, decoder, on_page, gate):
        if isinstance(event, Changed) and event.value is not None:
            yield event.value


def watch(
    api: Api, path: str, query: Query, decoder: Decoder[T], since: str, seconds: int
) -> Iterator[Changed[T] | Bookmark]:
    """Yield the changes after a version, until the server ends the watch after so many seconds."""
    options: Query = {
        "watch": "true",
        "resourceVersion": since,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": seconds,
    }
    for text in api.watch(path, {**query, **options}, seconds + _LATE):
        line = parse(text, _Line)
        if line.type == "ERROR":
            raise ApiError.from_reply(bytes(line.object))
        if line.type == "BOOKMARK":
            yield Bookmark(identity_of(line.object).resource_version)
            continue
        identity, value = decoder(line.object)
        kept = None if line.type == "DELETED" else value
        yield Changed((identity.namespace, identity.name), kept, identity.resource_version)
