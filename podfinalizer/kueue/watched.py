"""A cluster that lists each resource once, and from then on answers from a watch of it."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from podfinalizer.kube.api import Api
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.informer import PERMISSION_POLL, Informer, Resource
from podfinalizer.kube.retry_policies import RETRY_EXPIRED_LIST
from podfinalizer.kube.store import Store
from podfinalizer.kube.watch import UNBOUNDED
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.kueue.deployment import FoundKueue
from podfinalizer.objects.configuration import Configuration

T = TypeVar("T")


class _Followed(NamedTuple):
    informer: Informer[Any]
    stop: threading.Event
    listed_at: float

    @property
    def is_polled(self) -> bool:
        """True if the user may list the resource, and may not watch it."""
        return getattr(self.informer.error, "code", None) == 403

    @property
    def is_stale(self) -> bool:
        return self.is_polled and time.monotonic() > self.listed_at + PERMISSION_POLL


class WatchedCluster(Cluster):
    def __init__(self, api: Api, kueue_deployment: tuple[str, str]) -> None:
        super().__init__(api, kueue_deployment=kueue_deployment)
        self.changed = threading.Event()
        self._followed: dict[object, _Followed] = {}
        self._refusals: dict[object, ApiError] = {}
        self._remembered: dict[object, Any] = {}

    @property
    def is_in_sync(self) -> bool:
        return all(
            found.informer.store.synced or found.is_polled for found in self._followed.values()
        )

    def read_all(self, resource: Resource[T]) -> list[T]:
        key = resource.locate(), tuple(resource.query.items())
        if key not in self._refusals and (
            key not in self._followed or self._followed[key].is_stale
        ):
            self._follow(key, resource)
        if refusal := self._refusals.get(key):
            if resource.optional and refusal.code == 403:
                return []
            raise refusal
        return list(self._followed[key].informer.store.values())

    def _follow(self, key: object, resource: Resource[Any]) -> None:
        if before := self._followed.get(key):
            before.stop.set()
        store = Store[Any](threading.RLock())
        informer = Informer(self.api, replace(resource, optional=False, gate=UNBOUNDED), store)
        followed = _Followed(informer, threading.Event(), time.monotonic())
        try:
            RETRY_EXPIRED_LIST(informer.list_first, followed.stop)
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            self._refusals[key] = error
            return
        store.listeners.append(lambda old, new: self.changed.set())
        store.on_synced_change = self.changed.set
        self._followed[key] = followed
        threading.Thread(target=informer.run, args=[followed.stop], daemon=True).start()

    # These are read once. They seldom change, and Kueue must restart when they do.

    def discover(self) -> str | None:
        return self._once(super().discover)

    def find_kueue(self) -> FoundKueue:
        return self._once(super().find_kueue)

    def read_configuration(self) -> Configuration | None:
        return self._once(super().read_configuration)

    def lacks_namespace(self, name: str) -> bool:
        return self._once(super().lacks_namespace, name)

    def is_crowded(self, namespace: str) -> bool:
        return self._once(super().is_crowded, namespace)

    def _once(self, read: Callable[..., T], *arguments: str) -> T:
        key = read.__name__, arguments
        if key in self._refusals:
            raise self._refusals[key]
        if key not in self._remembered:
            try:
                self._remembered[key] = read(*arguments)
            except ApiError as error:
                if error.code == 403:
                    self._refusals[key] = error
                raise
        answer: T = self._remembered[key]
        return answer
