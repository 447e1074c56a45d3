"""Notices that the container is short of memory, before the kernel would kill a process in it.

A sidecar that is killed takes Kueue's webhooks down.
"""

import contextlib
import ctypes
import math
import re
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from podfinalizer.monitoring import metrics

MIB = 1 << 20
_LOOK_AGAIN = 0.2  # a list adds about a megabyte in that time
_LOOK_AGAIN_WITH_NO_LIMIT = 5.0  # a resize in place can bring a limit
_MARGIN = 32 * MIB  # for two pages in flight, and for a dict that doubles
_AT_START = 80 * MIB
_FOR_EACH_OBJECT = 700
_NO_LIMIT_IN_V1 = 1 << 60  # cgroups v1 writes a huge number where v2 writes "max"
# Parameters of glibc's mallopt.
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


class _Files(NamedTuple):
    limit: str
    usage: str
    page_cache_keys: tuple[str, str]  # in the file memory.stat


_V2 = _Files("memory.max", "memory.current", ("active_file", "inactive_file"))
_V1 = _Files(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)


class Cgroup:
    """Our own cgroup. It counts every process of the container, such as a `check` run in it."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._levels = list(_levels(root))

    def limit(self) -> float:
        """Return the lowest limit of the cgroup and those above it. Infinity if there is none."""
        limits = []
        for folder, files in self._levels:
            with contextlib.suppress(OSError, ValueError):  # the value can be "max"
                limits.append(int((folder / files.limit).read_text()))
        return min((limit for limit in limits if limit < _NO_LIMIT_IN_V1), default=math.inf)

    def usage(self) -> int:
        """Return the usage without the page cache, which the kernel takes back before it kills."""
        folder, files = self._levels[0]
        stats = dict(re.findall(r"(\w+) (\d+)", (folder / "memory.stat").read_text()))
        page_cache = sum(int(stats.get(key, 0)) for key in files.page_cache_keys)
        return int((folder / files.usage).read_text()) - page_cache


def _levels(root: Path) -> Iterator[tuple[Path, _Files]]:
    """Yield the folder of our cgroup, and then those of the cgroups above it."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "":
                top = root / "sys/fs/cgroup"
                files = _V2
            elif "memory" in controllers.split(","):
                top = root / "sys/fs/cgroup/memory"
                files = _V1
            else:
                continue
            # In a container, the top of the mount is its own cgroup, whatever the path says.
            own = Path(path.lstrip("/"))
            for level in (own, *own.parents):
                if (top / level / files.limit).exists():
                    yield top / level, files


def keep_the_heap_small() -> None:
    """Stop glibc from giving each thread a heap of its own, which keeps the pages it has read."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 256 << 10)  # a larger block goes back to the kernel when freed


def publish(limit: float) -> None:
    metrics.MEMORY_LIMIT.set(limit if limit < math.inf else 0)


def guard(cgroup: Cgroup, stopping: threading.Event, on_short: Callable[[float], None]) -> None:
    """Watch the memory. Once it is short, call `on_short` with the limit, and return."""
    while not stopping.is_set():
        limit = cgroup.limit()
        publish(limit)
        if limit < math.inf and cgroup.usage() >= limit - _MARGIN:
            on_short(limit)
            return
        stopping.wait(_LOOK_AGAIN if limit < math.inf else _LOOK_AGAIN_WITH_NO_LIMIT)


def needed(limit: float, objects: int) -> int:
    """Return a limit that is enough for so many pods and Workloads, given one that was not."""
    size = max(1.5 * limit, _AT_START + _MARGIN + _FOR_EACH_OBJECT * objects)
    return math.ceil(size / (32 * MIB)) * 32 * MIB
