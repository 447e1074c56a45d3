"""Configures structlog: one line for each event, on standard error, with repeats held back."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable

import structlog
from structlog.typing import EventDict, Processor

from podfinalizer.cli.spool import Spool
from podfinalizer.kube.errors import RECOVERED
from podfinalizer.text import clipped, printable

_QUIET_FOR = 60.0
_LONGEST_FIELD = 4000
_MOST_KINDS = 256

log = structlog.get_logger()


def configure(log_format: str | None, level: str, spool: Spool | None = None) -> None:
    """Set the log up. With no format, a terminal gets `console` and anything else `json`."""
    terminal = sys.stderr.isatty()
    render: list[Processor] = [structlog.processors.JSONRenderer()]
    if log_format == "console" or (log_format is None and terminal):
        colors = terminal and not os.environ.get("NO_COLOR")
        render = [_make_printable, structlog.dev.ConsoleRenderer(colors=colors, sort_keys=False)]
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            RepeatFilter(),
            structlog.processors.TimeStamper("iso"),
            _format_traceback,
            _clip,
            *render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: spool or structlog.WriteLogger(sys.stderr),
    )
    logging.captureWarnings(True)
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLogs()], force=True)


class RepeatFilter:
    """Lets each kind of trouble through once a minute, with a count of what it held back."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._kinds: dict[
            tuple[object, ...], tuple[float, int]
        ] = {}  # when last shown; how many since

    def __call__(self, _logger: object, level: str, entry: EventDict) -> EventDict:
        if level in ("debug", "info") and entry["event"] != RECOVERED:
            return entry
        # No pod or group is part of the kind, so there are few kinds.
        kind = tuple(entry.get(key) for key in ("event", "resource", "code", "cure"))
        with self._lock:
            shown_at, held = self._kinds.get(kind, (-_QUIET_FOR, 0))
            if self._clock() < shown_at + _QUIET_FOR:
                self._kinds[kind] = shown_at, held + 1
                raise structlog.DropEvent
            if len(self._kinds) >= _MOST_KINDS:  # a cure can hold a name from the cluster
                self._kinds.clear()
            self._kinds[kind] = self._clock(), 0
        return {**entry, "repeats": held} if held else entry


class _LibraryLogs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.warning("a library reported a problem", resource=record.name, cause=record.getMessage())


def _format_traceback(logger: object, level: str, entry: EventDict) -> EventDict:
    # As a plain field: the console's own traceback would show local variables, tokens among them.
    entry = structlog.processors.format_exc_info(logger, level, entry)
    if "exception" in entry:
        entry["traceback"] = entry.pop("exception")
    return entry


def _clip(_logger: object, level: str, entry: EventDict) -> EventDict:
    if level == "info":  # only names, which were clipped as they were decoded
        return entry
    return _map_texts(entry, lambda text: clipped(text, _LONGEST_FIELD))


def _make_printable(_logger: object, _level: str, entry: EventDict) -> EventDict:
    return _map_texts(entry, printable)


def _map_texts(entry: EventDict, change: Callable[[str], str]) -> EventDict:
    return {key: change(value) if isinstance(value, str) else value for key, value in entry.items()}
