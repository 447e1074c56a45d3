"""List and watch, as generators of events. They neither retry nor remember: the informer does."""

import random
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import msgspec
import structlog
from msgspec import Raw, Struct

from podfinalizer.kube import decode
from podfinalizer.kube.api import Api, Query, parse
from podfinalizer.kube.errors import ApiError

T = TypeVar("T")
Name = tuple[str, str]  # namespace and name
Decoder = Callable[[Raw], tuple[decode.Identity, T | None]]

PAGE_SIZE = 500
# The server ends each watch within this time, so a longer silence means a dead connection.
WATCH_SECONDS = 30
_SILENCE = WATCH_SECONDS + 5.0

log = structlog.get_logger()


class Listing(Struct, frozen=True):
    """A list is about to start. Whatever it does not mention has been deleted."""


class Listed(Struct, frozen=True):
    version: str


class Watching(Struct, frozen=True):
    """A watch is open, and has come as far as this version."""

    version: str


class Changed(Struct, Generic[T], frozen=True):
    name: Name
    value: T | None  # None if it was deleted, or is of no interest
    version: str = ""  # empty within a list, whose items are in no order


class Interrupted(Struct, frozen=True):
    """Changes are being missed."""


Event = Listing | Listed | Watching | Changed[T] | Interrupted


class _ListMetadata(Struct, rename={"version": "resourceVersion", "next_page": "continue"}):
    version: str
    next_page: str = ""


class _Page(Struct):
    metadata: _ListMetadata
    items: list[Raw] | None = None


class _Line(Struct):
    type: str
    object: Raw


def list_all(api: Api, path: str, query: Query, decoder: Decoder[T]) -> Iterator[Event[T]]:
    """One consistent list, a page at a time. Naming a version would allow a stale one."""
    yield Listing()
    paging: Query = {"limit": PAGE_SIZE}
    while True:
        page = parse(api.request("list", path, {**query, **paging}, timeout=_SILENCE), _Page)
        for item in page.items or ():
            identity, value = _decode(item, decoder)
            yield Changed(_name(identity, value), value)
        if not page.metadata.next_page:
            yield Listed(page.metadata.version)
            return
        paging = {"limit": PAGE_SIZE, "continue": page.metadata.next_page}


def snapshot(api: Api, path: str, query: Query, decoder: Decoder[T]) -> Iterator[T]:
    """The objects of interest in one list."""
    for event in list_all(api, path, query, decoder):
        if isinstance(event, Changed) and event.value is not None:
            yield event.value


def watch(api: Api, path: str, query: Query, decoder: Decoder[T], since: str) -> Iterator[Event[T]]:
    """The changes after a version, until the server ends the watch."""
    options: Query = {
        "watch": "true",
        "resourceVersion": since,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": WATCH_SECONDS - random.randrange(6),
    }
    lines = api.watch(path, {**query, **options}, _SILENCE)
    yield Watching(since)
    for text in lines:
        line = parse(text, _Line)
        if line.type == "ERROR":
            raise ApiError.from_reply(bytes(line.object))
        if line.type == "BOOKMARK":
            yield Watching(decode.identity(line.object).resource_version)
            continue
        identity, value = _decode(line.object, decoder)
        kept = None if line.type == "DELETED" else value
        yield Changed(_name(identity, kept), kept, identity.resource_version)


def _decode(raw: Raw, decoder: Decoder[T]) -> tuple[decode.Identity, T | None]:
    try:
        return decoder(raw)
    except msgspec.ValidationError as error:
        identity = decode.identity(raw)
        log.warning(
            "skipped an unreadable object",
            namespace=identity.namespace,
            name=identity.name,
            cause=str(error),
        )
        return identity, None


def _name(identity: decode.Identity, value: object) -> Name:
    # The value's copy of the namespace is shared with its neighbours'.
    return getattr(value, "namespace", identity.namespace), identity.name
