"""Notices that the container is short of memory, before the kernel would kill a process in it.

A sidecar that is killed takes Kueue's webhooks down.
"""

import contextlib
import ctypes
import math
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from podfinalizer.monitoring import metrics

MIB = 1 << 20
_LOOK_AGAIN = 0.2  # a list adds about a megabyte in that time
_WITH_NO_LIMIT = 5.0  # a resize in place can bring one
_MARGIN = 32 * MIB  # for two pages in flight, and for a dict that doubles
_AT_START, _FOR_EACH_OBJECT = 80 * MIB, 700
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
# The files of a limit and of the usage, and the keys of the page cache, in cgroups v2 and v1.
_V2 = "memory.max", "memory.current", ("active_file", "inactive_file")
_V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")


class Cgroup:
    """Our own. It counts every process of the container, such as a `check` that is run in it."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._levels = list(_levels(root))

    def limit(self) -> float:
        """The lowest of its own and those above it. Infinity if none can be read."""
        limits = [math.inf]
        for folder, (name, _, _) in self._levels:
            with contextlib.suppress(OSError, ValueError):  # the value can be "max"
                limits.append(int((folder / name).read_text()))
        return min(limit for limit in limits if limit < 1 << 60 or limit == math.inf)

    def usage(self) -> int:
        """Less the page cache, which the kernel takes back before it kills."""
        folder, (_, name, cached) = self._levels[0]
        words = (folder / "memory.stat").read_text().split()
        cache = sum(int(words[words.index(key) + 1]) for key in cached if key in words)
        return int((folder / name).read_text()) - cache


def _levels(root: Path) -> Iterator[tuple[Path, tuple[str, str, tuple[str, str]]]]:
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "" or "memory" in controllers.split(","):
                top = root / "sys/fs/cgroup" / ("memory" if controllers else "")
                files, own = _V1 if controllers else _V2, Path(path.lstrip("/"))
                # In a container, the top of the mount is its own cgroup, whatever the path says.
                folders = (top / each for each in (own, *own.parents))
                yield from ((each, files) for each in folders if (each / files[0]).exists())


def keep_the_heap_small() -> None:
    """glibc gives each thread a heap of its own, and keeps in it the pages that were read."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 256 << 10)  # what is larger goes back to the kernel when freed


def publish(limit: float) -> None:
    metrics.MEMORY_LIMIT.set(limit if limit < math.inf else 0)


def guard(cgroup: Cgroup, stopping: threading.Event, on_short: Callable[[float], None]) -> None:
    """Returns once it has called `on_short` with the limit."""
    while not stopping.is_set():
        limit = cgroup.limit()
        publish(limit)
        if limit < math.inf and cgroup.usage() >= limit - _MARGIN:
            return on_short(limit)
        stopping.wait(_LOOK_AGAIN if limit < math.inf else _WITH_NO_LIMIT)
    return None


def needed(limit: float, objects: int) -> int:
    """A limit that would do for so many pods and Workloads, given one that did not."""
    size = max(1.5 * limit, _AT_START + _MARGIN + _FOR_EACH_OBJECT * objects)
    return math.ceil(size / (32 * MIB)) * 32 * MIB
