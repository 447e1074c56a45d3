"""The API server's time, from the `Date` headers of its last few replies.

It takes a value near their median, so a few wrong headers have no effect.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from email.utils import parsedate_to_datetime

_KEPT = 9
_JUMP = 3.0  # seconds; less is noise, since a Date has whole seconds and a reply can be read late


class ServerClock:
    def __init__(self) -> None:
        self.on_jump: Callable[[], None] = lambda: None  # all that used the old time is wrong
        self._lock = threading.Lock()
        self._last_date = ""
        self._offset = time.time() - time.monotonic()  # of the server's time from the monotonic
        self._offsets = deque[float](maxlen=_KEPT)

    def now(self) -> float:
        """Return the server's time, to a second. Until the first reply it is our own time."""
        return time.monotonic() + self._offset

    def heard(self, date: str) -> None:
        # Once there are enough replies, the many replies of one second count once.
        if date == self._last_date and len(self._offsets) == _KEPT:
            return
        try:
            offset = parsedate_to_datetime(date).timestamp() + 0.5 - time.monotonic()
        except (ValueError, OverflowError):
            return
        with self._lock:
            self._last_date = date
            self._offsets.append(offset)
            before = self._offset
            # Below the median, since a time that is early only delays a release.
            after = sorted(self._offsets)[len(self._offsets) // 3]
            self._offset = after
        if abs(after - before) > _JUMP:
            self.on_jump()
