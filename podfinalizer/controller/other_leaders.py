"""For `--once`: tells the cache in which namespaces another controller is at work."""

import threading
from collections.abc import Callable

import structlog

from podfinalizer.kube.api import Api
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.lease import Leader, every_holder
from podfinalizer.kube.retry_policies import RETRY_BRIEFLY
from podfinalizer.kueue.cache import Cache
from podfinalizer.objects.scopes import ALL_NAMESPACES

PERIOD = 2.0
_EVERYWHERE = frozenset({ALL_NAMESPACES})

log = structlog.get_logger()


class LeaderPoller:
    def __init__(
        self,
        api: Api,
        lease: tuple[str, str],
        own_identity: str,
        cache: Cache,
        on_change: Callable[[], None],
    ) -> None:
        self.has_looked = False
        self.error: ApiError | None = None  # of the last look
        self._api = api
        self._lease = lease
        self._own_identity = own_identity
        self._cache = cache
        self._on_change = on_change
        # No leader is forgotten, since a Lease is free for a moment while it is handed over.
        self._seen: set[Leader] = set()
        cache.led_by_others = _EVERYWHERE  # until the Leases have been read

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._look()
            self.has_looked = True
            stop.wait(PERIOD)

    def _look(self) -> None:
        try:
            self._note(RETRY_BRIEFLY(every_holder, self._api, *self._lease))
            self.error = None
        except ApiError as error:
            # Few people may read Leases, and `check` says what that costs.
            self.error = None if error.code == 403 else error
        namespaces = frozenset[str]().union(*(seen.covers or _EVERYWHERE for seen in self._seen))
        if self.error:
            log_failure("cannot tell whether another controller is at work", self.error)
            namespaces = _EVERYWHERE
        if namespaces != self._cache.led_by_others:
            self._cache.led_by_others = namespaces
            self._on_change()

    def _note(self, leaders: list[Leader]) -> None:
        for leader in leaders:
            if leader.identity != self._own_identity and leader not in self._seen:
                self._seen.add(leader)
                log.info(
                    "a controller is at work too",
                    cause=str(leader),
                    namespaces=",".join(sorted(leader.covers)) or "all",
                )
