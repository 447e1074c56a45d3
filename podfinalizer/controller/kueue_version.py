"""Keeps the cache's version of Kueue current, and logs each change of it."""

import threading
from collections.abc import Callable

import structlog

from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.retry_policies import RETRY_BRIEFLY
from podfinalizer.kueue.cache import Cache
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.kueue.deployment import FoundKueue

# Polling needs no permission beyond `get`. A release that needs the version reads it again.
PERIOD = 15.0

log = structlog.get_logger()


class VersionPoller:
    def __init__(self, cluster: Cluster, cache: Cache, on_change: Callable[[], None]) -> None:
        self.has_looked = False
        self._cluster = cluster
        self._cache = cache
        self._on_change = on_change
        self._found: FoundKueue | None = None

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._note(RETRY_BRIEFLY(self._cluster.find_kueue))
            except ApiError as error:
                log_failure("cannot read Kueue's version", error, resource="deployments")
                self._note(self._found or FoundKueue(why_unknown="its Deployment cannot be read"))
            self.has_looked = True
            stop.wait(PERIOD)

    def _note(self, found: FoundKueue) -> None:
        if found == self._found:
            return
        self._found = found
        if found.version != self._cache.kueue:
            self._cache.kueue = found.version
            self._on_change()
        if found.version.number:
            log.info(
                "found Kueue",
                version=str(found.version),
                tested=found.is_tested,
                consequence=found.consequence or None,
            )
        else:
            log.info(
                "Kueue's version is not known",
                cause=found.why_unknown,
                consequence=found.consequence,
                cure=found.cure or None,
            )
