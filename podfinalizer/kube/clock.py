"""The API server's time, from the `Date` of its replies. A few wrong ones do not move it."""

import threading
import time
from collections import deque
from collections.abc import Callable
from email.utils import parsedate_to_datetime

_KEPT = 9
_JUMP = 3.0  # a Date has only whole seconds, and a reply can be read late


class ServerClock:
    def __init__(self) -> None:
        self.on_jump: Callable[[], None] = lambda: None  # whatever rested on the old time is wrong
        self._lock, self._date = threading.Lock(), ""
        self._lead = time.time() - time.monotonic()  # of its clock, over the monotonic one
        self._leads = deque[float](maxlen=_KEPT)

    def now(self) -> float:
        """To a second. By our own clock, until the server has said."""
        return time.monotonic() + self._lead

    def heard(self, date: str) -> None:
        # Once there are enough, the many replies of one second count once.
        if date == self._date and len(self._leads) == _KEPT:
            return
        try:
            lead = parsedate_to_datetime(date).timestamp() + 0.5 - time.monotonic()
        except (ValueError, OverflowError):
            return
        with self._lock:
            self._date, before = date, self._lead
            self._leads.append(lead)
            # Below the median: a time that is early only delays a release.
            self._lead = after = sorted(self._leads)[len(self._leads) // 3]
        if abs(after - before) > _JUMP:
            self.on_jump()
