"""The command line: the only code that prints. Each command imports what it needs when it runs."""

import os
import signal
import sys
import traceback
from pathlib import Path

import click

from podfinalizer import __version__
from podfinalizer.cli import page, recovery
from podfinalizer.cli.check import check
from podfinalizer.cli.demo import demo
from podfinalizer.cli.explain import explain
from podfinalizer.cli.preflight import preflight
from podfinalizer.cli.release import release
from podfinalizer.cli.run import run
from podfinalizer.commands.errors import BadInput, Failed

_HELP = ["-h", "--help"]


class _Commands(click.Group):
    """Turns errors into exit statuses, and treats a closed pipe alike in --help and commands."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with page.failing_cleanly(BrokenPipeError):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            with page.failing_cleanly(BrokenPipeError):
                return super().invoke(ctx)
        except BadInput as error:
            raise click.UsageError(str(error)) from None
        except Failed as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[run, explain, preflight, release, check, demo],
    context_settings={"help_option_names": _HELP},
)
@click.version_option(__version__, prog_name="podfinalizer")
def commands() -> None:
    """Removes Kueue's finalizer from pods that Kueue no longer needs.

    For a safe first look, use the command `explain`, or `run --once --dry-run`. Each command has
    its own --help.
    """


def main() -> None:
    _invoke("podfinalizer", _command_first(sys.argv[1:]))


def kubectl_plugin() -> None:
    # Someone who tries a plugin out does not expect it to start writing to the cluster.
    _invoke("kubectl podfinalizer", _command_first(sys.argv[1:] or ["--help"], default=None))


def _command_first(args: list[str], default: str | None = "run") -> list[str]:
    """Move the command to the front, so that flags may come before it, as in kubectl."""
    takes_value = {
        flag
        for command in commands.commands.values()
        for option in command.params
        if isinstance(option, click.Option) and not option.is_flag
        for flag in option.opts
    }
    for index, word in enumerate(args):
        is_a_value = index > 0 and args[index - 1] in takes_value
        if not word.startswith("-") and not is_a_value:
            return [word, *args[:index], *args[index + 1 :]]
    asks_about_us = args[:1] in (["-h"], ["--help"], ["--version"])
    return args if asks_about_us or default is None else [default, *args]


def _invoke(name: str, args: list[str]) -> None:
    if sys.stderr is None:  # closed; a socket must not come to have its number
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    # Both signals raise KeyboardInterrupt, so every command cleans up through `finally`.
    for number in recovery.SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        if stop := recovery.last_stop():
            signal.pthread_sigmask(signal.SIG_UNBLOCK, recovery.SIGNALS)
            if not stop.has_paused:
                recovery.pause(stop, recovery.readable_flags(run, args))
        sys.exit(commands.main(args, name, standalone_mode=False))
    except (click.Abort, KeyboardInterrupt):
        sys.exit(0 if recovery.last_stop() or _is_a_sidecar(args) else 130)
    except Exception as error:
        if _is_a_sidecar(args):
            recovery.start_afresh(_stop_for(error))
        if not isinstance(error, click.ClickException):
            raise
        page.complain(error.format_message())
        sys.exit(error.exit_code)


def _is_a_sidecar(args: list[str]) -> bool:
    """Return True if `run` was given --sidecar, however wrong the rest of the command line is."""
    is_asked = any(word.partition("=")[0] == "--sidecar" for word in args)
    return is_asked and commands.commands.get(args[0], run) is run


def _stop_for(error: Exception) -> recovery.Stop:
    if isinstance(error, click.UsageError):
        return recovery.Stop("setting", error.format_message())
    *_, place = traceback.extract_tb(error.__traceback__)
    return recovery.Stop("error", f"{error!r}, at {place.filename}:{place.lineno}")
