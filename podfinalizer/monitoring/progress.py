"""Notices the groups whose releases are tried in vain. The dispatcher does the locking."""

from collections.abc import Callable
from dataclasses import dataclass

from podfinalizer.core.model import GroupKey

_FAIR_TRIES = 3


@dataclass(slots=True)
class _Tries:
    """Plans and failed reads, since a patch last landed or nothing was due."""

    since: float
    count: int = 0
    failing: bool = False


class Progress:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._tries: dict[GroupKey, _Tries] = {}
        self.landed_at = clock()

    def __len__(self) -> int:
        return len(self._tries)

    def tried(self, key: GroupKey, count: int, failing: bool) -> None:
        tries = self._tries.get(key) or self._tries.setdefault(key, _Tries(self._clock()))
        tries.count += count
        tries.failing |= failing

    def landed(self, key: GroupKey) -> None:
        self.landed_at = self._clock()
        self.forget(key)

    def forget(self, key: GroupKey) -> None:
        self._tries.pop(key, None)

    def blocked(self, seconds: float) -> dict[GroupKey, str]:
        """The groups that have been tried in vain for this long, and why."""
        since = self._clock() - seconds
        return {
            key: "failing" if tries.failing else "overtaken"
            for key, tries in self._tries.copy().items()
            if tries.count >= _FAIR_TRIES and tries.since <= since
        }
