"""Notices the groups whose releases are tried in vain."""

from collections.abc import Callable
from dataclasses import dataclass

from podfinalizer.objects.pods import GroupKey

_FAIR_TRIES = 3


@dataclass(slots=True)
class _Tries:
    """Counts a group's plans and failed reads since a patch last landed, or nothing was due."""

    since: float
    count: int = 0
    failing: bool = False


class Setbacks:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._tries: dict[GroupKey, _Tries] = {}

    def __len__(self) -> int:
        return len(self._tries)

    def note(self, key: GroupKey, tried: bool, landed: bool, failing: bool) -> None:
        """Note the result of one reconcile. Only the worker that has the key calls this."""
        if landed or not (tried or failing):
            self._tries.pop(key, None)
        else:
            tries = self._tries.setdefault(key, _Tries(self._clock()))
            tries.count += tried
            tries.failing |= failing

    def blocked(self, seconds: float) -> dict[GroupKey, str]:
        """Return the groups that have been tried in vain for this long, each with the cause."""
        since = self._clock() - seconds
        return {
            key: "failing" if tries.failing else "overtaken"
            for key, tries in self._tries.copy().items()
            if tries.count >= _FAIR_TRIES and tries.since <= since
        }
