"""Keeps a store in step with the API server, whatever goes wrong.

It lists, then watches from the list's version, and renews the watch each time the server ends it.
After a failure the store is out of sync. The informer backs off, looks the resource up again, and
watches on from the last version seen, until the server shows that nothing is left to replay. It
lists afresh if the server has lost that version, or serves the resource elsewhere now.
"""

import random
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

import structlog
from msgspec import Struct
from tenacity import RetryCallState, retry_if_exception_type

from podfinalizer.kube import watch
from podfinalizer.kube.api import Api, Query
from podfinalizer.kube.backoff import backoff
from podfinalizer.kube.errors import RECOVERED, ApiError, log_failure
from podfinalizer.kube.retry_policies import until_set
from podfinalizer.kube.store import Store
from podfinalizer.kube.watch import (
    UNBOUNDED,
    Bookmark,
    Changed,
    Decoder,
    Event,
    Gate,
    InSync,
    Interrupted,
    Listed,
    Listing,
)

T = TypeVar("T")

INSTALL_POLL = 10.0
PERMISSION_POLL = 30.0
_SHORTEST_WATCH = 0.9
# After a failure, the informer runs short watches of these lengths until it has caught up. On a
# quiet cluster, a watch soon brings nothing. On a busy cluster, the server sends a bookmark 2 s
# before a watch ends, behind all the events that it had to replay.
_CATCH_UP = (1, 1, 3, 3)

log = structlog.get_logger()


class Resource(Struct, Generic[T], frozen=True):
    name: str
    locate: Callable[[], str | None]  # the collection's path, or None if it is not installed
    decoder: Decoder[T]
    query: Query = {}
    optional: bool = False  # if it is forbidden, it counts as empty
    gate: Gate = UNBOUNDED


class Informer(Generic[T]):
    def __init__(
        self,
        api: Api,
        resource: Resource[T],
        store: Store[T],
        on_restart: Callable[[str, str], None] = lambda resource, recovery: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.resource = resource
        self.store = store
        self.heard_at = clock()  # when the server last showed that the store was in step
        self.error: BaseException | None = None  # the latest failure, until the store has synced
        self.failures = 0  # since a watch last went well
        self._api = api
        self._on_restart = on_restart
        self._clock = clock
        self._path: str | None = ""  # where the store's contents come from
        self._version = ""  # where to watch from; empty if a list must come first
        self._forbidden = False

    def list_first(self, stop: threading.Event) -> None:
        """Fill the store now, for a caller that wants the error. `run` then only watches."""
        self._locate()
        if self._path:
            self._list(self._path, stop)

    def run(self, stop: threading.Event) -> None:
        def back_off(state: RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            self._interrupted(error)
            return backoff(self.failures, getattr(error, "retry_after", 0.0))

        retrying = until_set(stop).copy(retry=retry_if_exception_type(), wait=back_off)
        while not stop.is_set():
            retrying(self._follow_if_allowed, stop)

    def _follow_if_allowed(self, stop: threading.Event) -> None:
        try:
            if self._forbidden and self._path:
                # Test the permission first, since a real list takes the store out of sync.
                self._api.request("list", self._path, {**self.resource.query, "limit": 1})
            self._follow(stop)
            self._forbidden = False
        except ApiError as error:
            if not (self.resource.optional and error.code == 403):
                raise
            if not self._forbidden:
                log_failure(
                    "going on without an optional permission", error, resource=self.resource.name
                )
            if self._version or not self.store.synced:
                self._empty()
            self._forbidden = True
            self._in_step()
            stop.wait(PERMISSION_POLL)

    def _follow(self, stop: threading.Event) -> None:
        if not (self._path and self.store.synced):
            self._locate()
        if self._path is None:
            self._in_step()
            stop.wait(INSTALL_POLL)
            return
        for seconds in _CATCH_UP:
            if self._version and not self.store.synced:
                self._watch(self._path, seconds)
        if not (self._version and self.store.synced):
            self._list(self._path, stop)
        if not stop.is_set():  # the jitter keeps watches from ending together
            self._watch(self._path, round(watch.WATCH_SECONDS * random.uniform(0.83, 1)))

    def _locate(self) -> None:
        path = self.resource.locate()
        if path == self._path:
            return
        self._path = path
        self._version = ""
        self.store.apply(Interrupted())
        if path is None:
            log.warning("the API is not installed", resource=self.resource.name)
            self._empty()

    def _empty(self) -> None:
        self._version = ""
        self.store.apply(Listing())
        self.store.apply(Listed(""))

    def _apply(self, event: Event[T]) -> None:
        self.store.apply(event)
        if not isinstance(event, Changed):
            return
        if complaint := getattr(event.value, "complaint", ""):
            namespace, name = event.name
            about = {"resource": self.resource.name, "namespace": namespace, "name": name}
            log.warning("an object is not valid", **about, cause=complaint)

    def _list(self, path: str, stop: threading.Event) -> None:
        self._version = ""
        resource = self.resource
        for event in watch.list_all(
            self._api, path, resource.query, resource.decoder, gate=resource.gate
        ):
            if stop.is_set():  # perhaps for want of memory
                return
            self._apply(event)
            if isinstance(event, Listed):
                self._version = event.version
        self._in_step()

    def _watch(self, path: str, seconds: int) -> None:
        since = self._version
        started = self._clock()
        query = self.resource.query
        decoder = self.resource.decoder
        for event in watch.watch(self._api, path, query, decoder, since, seconds):
            self._apply(event)
            self._version = event.version
            if isinstance(event, Bookmark):
                self._in_step()
        quiet = self._version == since
        lasted = self._clock() - started >= _SHORTEST_WATCH
        if quiet and not lasted:
            raise ApiError(0, "the watch was closed as soon as it had opened")
        # It ended within its deadline, so it was not behind, unless it was still replaying.
        if quiet or (lasted and self.store.synced):
            self._in_step()
        self.failures = 0

    def _in_step(self) -> None:
        self.heard_at = self._clock()
        if not self.store.synced:
            event = RECOVERED if self.error else "synced"
            self.error = None
            self.store.apply(InSync())
            log.info(event, resource=self.resource.name, cached=len(self.store))

    def _interrupted(self, error: BaseException | None) -> None:
        self.store.apply(Interrupted())
        self.failures += 1
        self.error = error
        must_list = not isinstance(error, ApiError) or error.says_version_lost()
        if must_list:
            self._version = ""
        self._on_restart(self.resource.name, "relist" if must_list else "resume")
        log_failure("cannot list or watch", error, resource=self.resource.name)
