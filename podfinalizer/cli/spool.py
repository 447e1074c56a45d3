"""Writes the log from a thread of its own, so that a blocked or closed stderr stops nothing.

`logging.handlers.QueueListener` would not do. It bounds its queue by lines and not by bytes, it
waits for a blocked write without a time limit when it stops, and it wakes up for every line.
"""

import os
import sys
import threading
import time
from collections.abc import Callable

_MOST_WAITING = 4 << 20  # characters; about 10,000 releases
_GATHERING = 0.02  # waking for each line would be a tenth of the CPU of a release


class Spool:
    """A logger for structlog. A line that finds no room, or cannot be written, is counted."""

    def __init__(self, on_dropped: Callable[[int], None]) -> None:
        self._on_dropped = on_dropped
        self._changed = threading.Condition()
        self._lines: list[str] = []
        self._unwritten = 0  # characters, those being written included
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def msg(self, line: str) -> None:
        with self._changed:
            if self._unwritten + len(line) > _MOST_WAITING:
                self._on_dropped(1)
                return
            self._lines.append(line)
            self._unwritten += len(line)
            if len(self._lines) == 1:
                self._changed.notify_all()

    debug = info = warning = error = msg

    def flush(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unwritten, timeout)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
            time.sleep(_GATHERING)
            with self._changed:
                lines = self._lines
                self._lines = []
            try:
                _write("\n".join([*lines, ""]))
            except Exception:
                self._on_dropped(len(lines))
            with self._changed:
                self._unwritten -= sum(map(len, lines))
                self._changed.notify_all()


def _write(text: str) -> None:
    if sys.stderr is not sys.__stderr__:  # a progress bar has taken it over
        sys.stderr.write(text)
        return
    # Past Python's buffer, whose lock a blocked write would hold against the exit.
    data = memoryview(text.encode(errors="backslashreplace"))
    while data:
        data = data[os.write(2, data) :]
