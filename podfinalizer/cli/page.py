"""Prints wrapped lines for people. All text passes through here, and none of it is markup."""

import contextlib
import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

import click

from podfinalizer.text import clipped, printable

_LONGEST_COMPLAINT = 2000
_WIDEST_COLUMN = 63
_BY_SIGPIPE = 141  # what a shell shows for kubectl then


def width() -> int:
    terminal = sys.stdout is not None and sys.stdout.isatty()
    return min(max(shutil.get_terminal_size().columns, 60), 120) if terminal else 80


def say(text: str = "", indent: int = 0, hang: int = 0, color: str | None = None) -> None:
    """Print a paragraph, whose later lines are indented by `hang` more."""
    lines = textwrap.wrap(
        printable(text),
        width(),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_long_words=False,
        break_on_hyphens=False,
    )
    for line in lines or [""]:
        verbatim(line, color)


def verbatim(line: str, color: str | None = None) -> None:
    """Print one line that is never wrapped, such as a row or a command to copy."""
    line = printable(line)
    if color and not os.environ.get("NO_COLOR"):
        line = click.style(line, bold=True) if color == "bold" else click.style(line, fg=color)
    write(line)  # which drops the color unless this is a terminal


def table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in columns. The last column is not padded."""
    widths = [
        min(_WIDEST_COLUMN, max(len(printable(cell)) for cell in column))
        for column in zip(*rows, strict=True)
    ]
    for *cells, last in rows:
        padded = (printable(cell).ljust(width) for cell, width in zip(cells, widths, strict=False))
        verbatim("  ".join([*padded, last]))


def write(text: str) -> None:
    """All of standard output passes through here."""
    if sys.stdout is None:
        raise click.UsageError("standard output is closed")
    with failing_cleanly(OSError):
        click.echo(text)


@contextlib.contextmanager
def failing_cleanly(kind: type[OSError]) -> Iterator[None]:
    """Turn output that cannot be written, and input that does not fit, into a usage error."""
    try:
        yield
    except kind as error:
        # Or Python would fail again at exit, on what is still in the buffer.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # the reader has seen enough, as `head` does
            sys.exit(_BY_SIGPIPE)
        raise click.UsageError(f"cannot write the output: {error.strerror}") from None
    except MemoryError:
        raise click.UsageError("out of memory; take one namespace at a time") from None


def on_stderr(wanted: bool) -> AbstractContextManager[object]:
    """Send what a person reads to standard error, while a program reads standard output."""
    return contextlib.redirect_stdout(sys.stderr if wanted else sys.stdout)


def warn(text: str) -> None:
    complain(f"warning: {text}")


def complain(text: str) -> None:
    """Print one line on standard error. If that is closed or full, there is nowhere to say so."""
    try:
        click.echo(f"podfinalizer: {printable(clipped(text, _LONGEST_COMPLAINT))}", err=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
