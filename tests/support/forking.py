"""Starts a short Python command by a fork of a process that has imported the libraries already.

Importing them takes most of a second, and the tests run hundreds of commands. The command still
has a process of its own, and imports podfinalizer itself.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from functools import cache

_LIBRARIES = "click kubernetes.config msgspec prometheus_client structlog tenacity yaml"
_starting = threading.Lock()


def run(command, env, text, timeout):
    """As `subprocess.run`, for `python -m NAME ...` or `python -c CODE ...`."""
    ours, theirs = socket.socketpair()
    with ours, contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)]
        files[0].write(text)
        files[0].seek(0)
        with theirs, _starting:
            socket.send_fds(_server(), [b"!"], [each.fileno() for each in (*files, theirs)])
        ours.sendall(json.dumps([command[1:], env, timeout]).encode())
        ours.shutdown(socket.SHUT_WR)
        code = int(ours.recv(16))
        for each in files:
            each.seek(0)
        return subprocess.CompletedProcess(command, code, files[1].read(), files[2].read())


@cache
def _server():
    """It ends when this process does, and so closes the socket."""
    ours, theirs = socket.socketpair()
    env = {name: it for name, it in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with theirs:
        subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=env)
    return ours


def _serve():
    """Returns only in a process that is to be a command."""
    for name in _LIBRARIES.split():
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while files := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            return _supervise(files)
        for each in files:
            os.close(each)
    sys.exit()


def _supervise(files):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    caller = socket.socket(fileno=files.pop())
    arguments, env, timeout = json.load(caller.makefile())
    if pid := os.fork():
        caller.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    caller.close()
    signal.alarm(timeout)
    for number, each in enumerate(files):
        os.dup2(each, number)
    os.environ.clear()
    os.environ.update(env)
    return arguments


if __name__ == "__main__":
    how, what, *sys.argv[1:] = _serve()
    sys.path.insert(0, "")
    runpy.run_module(what, run_name="__main__") if how == "-m" else exec(what, {})
