"""Prints wrapped lines for people. All text passes through here, and none of it is markup."""

import contextlib
import os
import shutil
import sys
import textwrap
from contextlib import AbstractContextManager

import click

from podfinalizer.text import printable


def width() -> int:
    return min(max(shutil.get_terminal_size().columns, 60), 120) if sys.stdout.isatty() else 80


def say(text: str = "", indent: int = 0, hang: int = 0, color: str | None = None) -> None:
    """A paragraph, whose later lines are indented by `hang` more."""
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
    """One line that is never wrapped: a row, or a command to copy."""
    line = printable(line)
    if color and not os.environ.get("NO_COLOR"):
        line = click.style(line, bold=True) if color == "bold" else click.style(line, fg=color)
    click.echo(line)  # which drops the color unless this is a terminal


def on_stderr(wanted: bool) -> AbstractContextManager[object]:
    """For what a person reads while a program reads standard output."""
    return contextlib.redirect_stdout(sys.stderr if wanted else sys.stdout)


def warn(text: str) -> None:
    click.echo(f"podfinalizer: warning: {printable(text)}", err=True)
