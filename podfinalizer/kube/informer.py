"""Keeps a store in step with the API server, whatever goes wrong.

It lists, then watches from the list's version, and renews the watch each time the server ends it.
After a failure it marks the store as out of sync, backs off, looks the resource up again, and
watches on from the last version seen. It lists afresh only if the server has lost that version,
or serves the resource elsewhere now.
"""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

import structlog
import tenacity
from msgspec import Struct

from podfinalizer.kube.api import Api, Query
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.store import Store
from podfinalizer.kube.watch import (
    Decoder,
    Event,
    Interrupted,
    Listed,
    Listing,
    Watching,
    list_all,
    watch,
)
from podfinalizer.kube.workqueue import FIRST_BACKOFF, LONGEST_BACKOFF
from podfinalizer.telemetry import logs, metrics

T = TypeVar("T")

_INSTALL_POLL = 10.0
_SHORTEST_WATCH = 1.0
_BACKOFF = tenacity.wait_random_exponential(
    multiplier=2 * FIRST_BACKOFF, min=FIRST_BACKOFF, max=LONGEST_BACKOFF
)

log = structlog.get_logger()


class Resource(Struct, Generic[T], frozen=True):
    name: str
    locate: Callable[[], str | None]  # the collection's path, or None if it is not installed
    decoder: Decoder[T]
    query: Query = {}


class Informer(Generic[T]):
    def __init__(self, api: Api, resource: Resource[T], store: Store[T]) -> None:
        self.resource = resource
        self.store = store
        self.heard_at = time.monotonic()  # when the store was last known to be in step
        self.error: BaseException | None = None  # the latest failure, until the store has synced
        self.failures = 0  # in a row
        self._api = api
        self._path: str | None = ""  # where the store's contents come from
        self._version = ""  # where to watch from; empty if a list must come first

    def run(self, stop: threading.Event) -> None:
        retrying = tenacity.Retrying(
            wait=self._delay,
            sleep=stop.wait,  # type: ignore[arg-type]
            retry=tenacity.retry_if_exception(lambda _: not stop.is_set()),
            before_sleep=self._interrupted,
        )
        while not stop.is_set():
            try:
                retrying(self._follow, stop)
            except Exception:
                if not stop.is_set():
                    raise

    def _follow(self, stop: threading.Event) -> None:
        if stop.is_set():
            return
        if not (self._path and self.store.synced):
            self._locate()
        if self._path is None:
            self._apply(Watching(""))
            stop.wait(_INSTALL_POLL)
            return
        source = (self._api, self._path, self.resource.query, self.resource.decoder)
        if not self._version:
            for event in list_all(*source):
                self._apply(event)
        since, started = self._version, time.monotonic()
        for event in watch(*source, since):
            self._apply(event)
        if self._version == since and time.monotonic() - started < _SHORTEST_WATCH:
            raise ApiError(0, "the watch was closed as soon as it had opened")
        self.failures = 0

    def _locate(self) -> None:
        path = self.resource.locate()
        if path == self._path:
            return
        self._path, self._version = path, ""
        if path is None:
            log.warning("the API is not installed", resource=self.resource.name)
            self._apply(Listing())
            self._apply(Listed(""))

    def _apply(self, event: Event[T]) -> None:
        was_synced = self.store.synced
        self.store.apply(event)
        if version := getattr(event, "version", ""):
            if was_synced and version != self._version:
                self.failures = 0  # merely opening a watch is no progress
            self._version = version
        if self.store.synced:
            self.heard_at = time.monotonic()
            if not was_synced:
                event_name = logs.RECOVERED if self.error else "synced"
                log.info(event_name, resource=self.resource.name, cached=len(self.store))
                self.error = None

    def _delay(self, attempt: tenacity.RetryCallState) -> float:
        # One attempt can watch well for a long time before it fails, so we count, not tenacity.
        attempt.attempt_number = min(self.failures + 1, 16)
        error = attempt.outcome.exception() if attempt.outcome else None
        return max(_BACKOFF(attempt), error.retry_after if isinstance(error, ApiError) else 0.0)

    def _interrupted(self, attempt: tenacity.RetryCallState) -> None:
        error = attempt.outcome.exception() if attempt.outcome else None
        self.failures += 1
        self.error = error
        self.store.apply(Interrupted())
        lost = not isinstance(error, ApiError) or error.says_version_lost()
        if lost:
            self._version = ""
        metrics.WATCH_RESTARTS.labels(self.resource.name, "relist" if lost else "resume").inc()
        logs.failure("cannot list or watch", error, resource=self.resource.name)
