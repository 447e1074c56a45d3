"""The one way to recover from whatever stops the controller: stay up, say why, and start afresh.

If a sidecar exited, Kueue's pod would turn unready, and Kueue's webhooks would refuse every new
pod. So the process replaces its own image twice: at once, since freed memory does not return to a
Python process, and again after a pause. Each image has the same arguments and variables. Two more
variables tell it why the last image stopped, and where the first one acted.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import click
import msgspec
from click.core import ParameterSource
from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.text import clipped, printable

if TYPE_CHECKING:
    from podfinalizer.kube.config import Target

PAUSE = 180.0  # long, since a try lists all the pods; and a due pod still goes within five minutes
SIGNALS = {signal.SIGTERM, signal.SIGINT}
_STOP_VARIABLE = "_PODFINALIZER_STOPPED"
_TARGET_VARIABLE = "_PODFINALIZER_TARGET"
_WORDS = {  # what has happened, and its cure
    "setting": ("a setting is bad", "correct the container's arguments or variables"),
    "memory": ("out of memory", "raise the container's memory limit"),
    "error": ("the controller has failed", "report this bug"),
}


class Stop(Struct, frozen=True):
    kind: Literal["setting", "memory", "error"]
    cause: str
    memory_needed: int = 0
    has_paused: bool = False


class Flags(Struct, frozen=True):
    """As much of a command line as can be parsed, even if the command refuses it."""

    values: Mapping[str, Any]  # by the parameter's name
    unreadable: frozenset[str]  # given, but with a bad value


def readable_flags(command: click.Command, args: Sequence[str]) -> Flags:
    """Parse with the command's own parser, which is told to go on past each error."""
    switches = {
        name
        for option in command.params
        if isinstance(option, click.Option) and option.is_flag
        for name in option.opts
    }
    # click gives up at `--switch=value` even so. Such a switch counts as given.
    words = []
    for word in args:
        name, _, _ = word.partition("=")
        words.append(name if name in switches else word)
    context = command.make_context(
        command.name, words, resilient_parsing=True, ignore_unknown_options=True
    )
    unreadable = frozenset(
        name
        for name, value in context.params.items()
        if value is None and context.get_parameter_source(name) is not ParameterSource.DEFAULT
    )
    return Flags(context.params, unreadable)


def last_stop() -> Stop | None:
    text = os.environ.get(_STOP_VARIABLE)
    return msgspec.json.decode(text, type=Stop) if text else None


def first_target() -> "Target | None":
    """Return where an earlier image of this process has acted, if any has."""
    from podfinalizer.kube.config import Target

    text = os.environ.get(_TARGET_VARIABLE)
    return msgspec.json.decode(text, type=Target) if text else None


def keep_target(target: "Target") -> None:
    os.environ[_TARGET_VARIABLE] = msgspec.json.encode(target).decode()


def start_afresh(stop: Stop) -> NoReturn:
    # A signal waits for the new image's handlers. The first process of a container would lose it.
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    told = msgspec.json.encode(replace(stop, cause=printable(clipped(stop.cause, 2000)))).decode()
    variables = {**os.environ, _STOP_VARIABLE: told}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)


def pause(stop: Stop, flags: Flags) -> NoReturn:
    try:
        _say_why(stop, flags)
    except Exception as error:  # that is no reason to exit either
        os.write(2, f"{stop.cause}; and that cannot be reported: {error!r}\n".encode())
    ends_at = time.monotonic() + PAUSE
    while time.monotonic() < ends_at:  # a signal that lands on another thread does not end a sleep
        time.sleep(0.25)
    start_afresh(replace(stop, has_paused=True))


def _say_why(stop: Stop, flags: Flags) -> None:
    from podfinalizer.cli import logs
    from podfinalizer.controller import memory
    from podfinalizer.kube.api import Api
    from podfinalizer.kube.config import ConfigError
    from podfinalizer.monitoring import metrics, server
    from podfinalizer.monitoring.access import Access
    from podfinalizer.monitoring.threads import Threads

    what, cure = _WORDS[stop.kind]
    event = f"{what}, so nothing is released"
    logs.configure(flags.values["log_format"], "info")
    logs.log.error(event, cause=stop.cause, cure=cure, retry_in_seconds=PAUSE)
    metrics.MISCONFIGURED.set(stop.kind == "setting")
    metrics.MEMORY_NEEDED.set(stop.memory_needed)
    memory.publish(memory.Cgroup().limit())
    # A probe's restart would not help against too little memory.
    health = server.Health(stop.kind == "memory", f"{event}: {stop.cause}")

    def connect() -> Api:
        if flags.unreadable & {"kubeconfig", "context"}:  # the default may be another cluster
            raise ConfigError("--kubeconfig or --context is bad")
        return Api(flags.values["kubeconfig"], flags.values["context"], 2, first_target())

    is_secure = flags.values["secure_metrics"] is not False  # a bad value opens nothing
    routes = server.Routes(lambda: health, lambda: False, Access(connect) if is_secure else None)
    if flags.values["listen"]:
        host, port = flags.values["listen"]
        server.serve(host, port, routes, Threads(threading.Event()))
