"""Runs podfinalizer as a user does: as a process of its own."""

import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from podfinalizer.sandbox import wait_for
from tests.support import forking

ROOT = Path(__file__).parents[2]
MODULE = (sys.executable, "-m", "podfinalizer")
_UNVERIFIED = ssl._create_unverified_context()


def tuned(**constants):
    """The command with some of its patience cut short, as in `kube__watch__WATCH_SECONDS=2`."""
    lines = ["from importlib import import_module"]
    for name, value in constants.items():
        module, _, constant = f"podfinalizer.{name.replace('__', '.')}".rpartition(".")
        lines.append(f"m = import_module({module!r}); assert m.{constant}; m.{constant} = {value}")
    return sys.executable, "-c", "\n".join([*lines, "import podfinalizer.__main__"])


# For a test whose result must not depend on how fast the machine is.
NEVER_TIMES_OUT = tuned(kube__api___READ_TIMEOUT=3600)
STOPS_PATIENTLY = tuned(
    cli__run___PATIENCE=240, cli__run___LOG_PATIENCE=60, kube__lease___TIMEOUT=60
)


def skewed(seconds):
    """The command, on a machine whose clock is so much ahead."""
    wrong = f"import time; now = time.time; time.time = lambda: now() + {seconds}"
    return sys.executable, "-c", f"{wrong}; import podfinalizer.__main__"


def environment(**variables):
    """Nothing of the developer's own may lead a test to a real cluster, or become a setting."""
    # Nor should each of a thousand processes compile the package again.
    ours = ("PODFINALIZER_", "KUBE", "MAKE", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    chosen = {"KUBECONFIG": "/nonexistent", **variables}
    return kept | {name: str(value) for name, value in chosen.items() if value is not None}


def podfinalizer(*args, stdin=None, program=MODULE, **variables):
    command, env = [*map(str, program), *map(str, args)], environment(**variables)
    if command[0] == sys.executable:
        return forking.run(command, env, stdin or "", 90)
    options = {"input": stdin or "", "capture_output": True, "text": True, "timeout": 90}
    return subprocess.run(command, env=env, **options)


def memory(running, kind):
    """In bytes. `kind` is VmRSS for the present, or VmHWM for the peak."""
    status = Path(f"/proc/{running.process.pid}/status").read_text()
    return int(status.partition(f"{kind}:")[2].split()[0]) * 1024


class Running:
    """A controller process, with its log as a list of dicts."""

    def __init__(self, command, env, cwd=None):
        # A file, so that what it has written can be read at once, however busy this process is.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(command, env=env, cwd=cwd, stderr=self._log)
        self._lines, self._read_to, self._lock = [], 0, threading.Lock()
        self.token = None  # for its scrapes
        self.scheme = "https" if "--secure-metrics" in command else "http"

    @property
    def lines(self):
        with self._lock:
            if not self._log.closed:
                text = os.pread(self._log.fileno(), self._unread(), self._read_to)
                whole, newline, _ = text.rpartition(b"\n")
                self._read_to += len(whole + newline)
                self._lines += (whole + newline).decode().splitlines(keepends=True)
            return self._lines

    def _unread(self):
        return os.fstat(self._log.fileno()).st_size - self._read_to

    def entries(self):
        return [json.loads(line) for line in self.lines[:]]

    def logged(self, event, **fields):
        wanted = {"event": event, **fields}.items()
        return [entry for entry in self.entries() if wanted <= entry.items()]

    def await_log(self, event, **fields):
        return wait_for(lambda: self.logged(event, **fields), f"the log line {event} {fields}")[0]

    def released(self):
        return sorted((entry["pod"], entry["rule"]) for entry in self.logged("released"))

    def get(self, route, token=None):
        """Of its latest image."""
        self.await_log("listening")
        url = f"{self.scheme}://127.0.0.1:{self.logged('listening')[-1]['port']}{route}"
        headers = {"Authorization": f"Bearer {token}"} if (token := token or self.token) else {}
        request = urllib.request.Request(url, headers=headers)
        try:
            with urllib.request.urlopen(request, timeout=60, context=_UNVERIFIED) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def await_ready(self, ready=True):
        wait_for(lambda: (self.get("/readyz")[0] == 200) == ready, f"readiness to be {ready}")
        return self

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name == f"podfinalizer_{name}" and labels.items() <= sample.labels.items()
        )

    def await_metric(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) == value, f"{name}{labels} to be {value}")

    def end(self):
        self.process.kill()
        self.process.wait()
        self._lines = self.lines
        with self._lock:
            self._log.close()


def diagnosed(kubeconfig, namespace):
    """What `explain` finds, by name, with no patience for what may yet pass."""
    impatient = tuned(explain__status__PATIENCE=0)
    flags = ("explain", "-ojson", "-n", namespace)
    result = podfinalizer(*flags, program=impatient, KUBECONFIG=kubeconfig)
    return {found["name"]: found for found in json.loads(result.stdout)["diagnoses"]}
