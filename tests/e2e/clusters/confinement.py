"""New user, mount, network, UTS, IPC and PID namespaces, whose root is nobody on the machine.

What runs in them can change no cgroup, sysctl or mount of the machine. It all ends with their
first process, which ends as soon as this one does.
"""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path

from podfinalizer.sandbox import SandboxError

OWNER = 100_000  # the first of the 65,536 user and group IDs that are used inside
_KINDS = ("--user", "--mount", "--net", "--uts", "--ipc", "--pid")
_CLONE_NEWNET = 0x40000000


class Confinement:
    def __enter__(self):
        self._keeper = subprocess.Popen(
            ["unshare", *_KINDS, "--kill-child", "bash", "-c", "echo; read"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            user=OWNER,
            group=OWNER,
            extra_groups=[],
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        if refusal := self._keeper.stdout.readline().strip():
            self.__exit__()
            raise SandboxError(f"CLUSTER=node needs user namespaces: {refusal.decode()}")
        pid = self._keeper.pid
        self._first = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        for kind in ("uid", "gid"):
            Path(f"/proc/{self._first}/{kind}_map").write_text(f"0 {OWNER} 65536")
        return self

    def __exit__(self, *_):
        self._keeper.communicate()

    def command(self, *words):
        """The command that runs this one inside, as its root."""
        return ["nsenter", f"--target={self._first}", *_KINDS, *map(str, words)]

    @contextlib.contextmanager
    def network(self):
        """Moves this thread, and whatever it starts, into the confined network."""
        with (
            Path("/proc/thread-self/ns/net").open() as outside,
            Path(f"/proc/{self._first}/ns/net").open() as inside,
        ):
            _join(inside)
            try:
                yield
            finally:
                _join(outside)


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")
