"""The one way to recover from whatever stops the controller: stay up, say why, and start afresh.

If a sidecar exited, Kueue's pod would turn unready, and Kueue's webhooks would refuse every new
pod. So the process replaces its own image twice: at once, since freed memory does not return to a
Python process, and again after a pause. A variable tells each image what the last one found.
"""

import os
import re
import signal
import sys
import threading
import time
from collections.abc import Sequence
from typing import Literal, NoReturn

import click
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.cli import environment, options
from podfinalizer.text import clipped, printable

PAUSE = 180.0  # long, since a try lists all the pods; and a due pod still goes within five minutes
SIGNALS = {signal.SIGTERM, signal.SIGINT}
_VARIABLE = "_PODFINALIZER_STOPPED"
_SIDECARS_ADDRESS = ":9464"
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


def is_a_sidecar(args: Sequence[str]) -> bool:
    """Even if the flags cannot be parsed."""
    asked = any(word.partition("=")[0] == "--sidecar" for word in args)
    return asked and args[0] not in ("explain", "release", "check", "demo")


def last_stop() -> Stop | None:
    text = os.environ.get(_VARIABLE)
    return msgspec.json.decode(text, type=Stop) if text else None


def start_afresh(stop: Stop) -> NoReturn:
    # A signal waits for the new image's handlers. The first process of a container would lose it.
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    told = msgspec.json.encode(replace(stop, cause=printable(clipped(stop.cause, 2000)))).decode()
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, _VARIABLE: told})


def pause_if_stopped(args: Sequence[str]) -> None:
    """Returns only if the controller should run now."""
    if (stop := last_stop()) is None or stop.has_paused:
        return
    try:
        _say_why(stop, args)
    except Exception as error:  # that is no reason to exit either
        os.write(2, f"{stop.cause}; and that cannot be reported: {error!r}\n".encode())
    ends_at = time.monotonic() + PAUSE
    while time.monotonic() < ends_at:  # a signal that lands on another thread does not end a sleep
        time.sleep(0.25)
    start_afresh(replace(stop, has_paused=True))


def _say_why(stop: Stop, args: Sequence[str]) -> None:
    from podfinalizer.cli import logs
    from podfinalizer.controller import memory
    from podfinalizer.kube.api import Api
    from podfinalizer.monitoring import metrics, server
    from podfinalizer.monitoring.access import Access
    from podfinalizer.monitoring.threads import Threads

    what, cure = _WORDS[stop.kind]
    event = f"{what}, so nothing is released"
    logs.configure(_given(args, "log-format") or None, "info")
    logs.log.error(event, cause=stop.cause, cure=cure, retry_in_seconds=PAUSE)
    metrics.MISCONFIGURED.set(stop.kind == "setting")
    metrics.MEMORY_NEEDED.set(stop.memory_needed)
    memory.publish(memory.Cgroup().limit())
    # A probe's restart would not help against too little memory.
    health = stop.kind == "memory", f"{event}: {stop.cause}"

    def connect() -> Api:
        return Api(_given(args, "kubeconfig") or None, _given(args, "context") or None, 2)

    access = Access(connect) if _is_secure(args) else None
    routes = server.Routes(lambda: health, lambda: False, access)
    if address := _address(args):
        server.serve(*address, routes, Threads(threading.Event()))


def _given(args: Sequence[str], flag: str) -> str:
    """Its last value, or else its variable's, since click may have refused the others."""
    values = re.findall(rf"\0--{flag}(?:(?:=|\0(?!-))([^\0]*))?(?=\0)", "\0".join(["", *args, ""]))
    variable = os.environ.get(environment.PREFIX + flag.upper().replace("-", "_"), "")
    return values[-1] or "true" if values else variable


def _is_secure(args: Sequence[str]) -> bool:
    try:
        return bool(click.BOOL(_given(args, "secure-metrics") or "no"))
    except click.BadParameter:  # a word that cannot be read opens nothing
        return True


def _address(args: Sequence[str]) -> tuple[str, int] | None:
    try:
        return options.address(_given(args, "listen"))
    except ValueError:
        return options.address(_SIDECARS_ADDRESS) if is_a_sidecar(args) else None
