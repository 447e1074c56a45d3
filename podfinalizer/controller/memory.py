"""Drops the caches before the kernel would kill the process for its memory.

A sidecar that is killed takes Kueue's webhooks down. A partial cache would decide wrongly, so it is
all or nothing: without the caches, nothing is released.
"""

import contextlib
import gc
import math
import mmap
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import structlog

from podfinalizer.kube.errors import ApiError
from podfinalizer.kueue.cache import Cache

MIB = 1 << 20
FIRST_PAUSE, LONGEST_PAUSE = 120.0, 1800.0  # by then no patch of ours can still land
_LOOK_AGAIN = 0.2  # a list adds about a megabyte in that time
_MARGIN = 32 * MIB  # for two pages in flight, and for a dict that doubles
_AT_START, _FOR_EACH_OBJECT = 80 * MIB, 700

log = structlog.get_logger()


def cgroup_limit(root: Path = Path("/")) -> float:
    """The lowest of our own cgroup's and those above it. Infinity if none can be read."""
    limits = [math.inf]
    for file in _limit_files(root):
        with contextlib.suppress(OSError, ValueError):  # the value can be "max"
            limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit < 1 << 60 or limit == math.inf)


def _limit_files(root: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "" or "memory" in controllers.split(","):
                top = root / "sys/fs/cgroup" / ("memory" if controllers else "")
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                # In a container, the top of the mount is its own cgroup, whatever the path says.
                own = Path(path.lstrip("/"))
                yield from (top / each / name for each in (own, *own.parents))


def resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


class MemoryGuard:
    def __init__(self, cache: Cache, limit: float, count_objects: Callable[[], int]) -> None:
        """`count_objects` asks the server how many pods and Workloads there are."""
        self.limit = limit
        self.needed = 0  # the limit that would do, from a drop until the caches have synced again
        self._cache, self._count_objects = cache, count_objects

    @property
    def complaint(self) -> str:
        return (
            f"out of memory, so nothing is released: the limit is {self.limit / MIB:.0f}Mi,"
            f" and this cluster needs {self.needed // MIB}Mi"
        )

    def run(self, stopping: threading.Event) -> None:
        pause = FIRST_PAUSE
        while not stopping.wait(_LOOK_AGAIN):
            if resident() < self.limit - _MARGIN:
                if self.needed and self._cache.synced:
                    self.needed, pause = 0, FIRST_PAUSE
                    log.info("the caches fit in memory again")
                continue
            self._drop()
            cure = f"raise the container's memory limit to {self.needed // MIB}Mi"
            log.error("dropped the caches", cause=self.complaint, cure=cure, retry_in_seconds=pause)
            # A try that is over the limit before it begins would only load the API server.
            while not stopping.wait(pause) and resident() >= self.limit - _MARGIN:
                pass
            pause = min(2 * pause, LONGEST_PAUSE)
            self._cache.reopen()

    def _drop(self) -> None:
        self.needed = _rounded(1.5 * self.limit)
        self._cache.drop()
        gc.collect()
        with contextlib.suppress(ApiError):
            estimate = _AT_START + _MARGIN + _FOR_EACH_OBJECT * self._count_objects()
            self.needed = max(self.needed, _rounded(estimate))


def _rounded(size: float) -> int:
    return math.ceil(size / (32 * MIB)) * 32 * MIB
