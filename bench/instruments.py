"""Starts the contenders, and watches them from outside."""

import contextlib
import json
import queue
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.parsing import identity_of
from podfinalizer.kube.watch import Changed, watch
from tests.support.command import MODULE, ROOT, Running, environment

OURS = "podfinalizer"
VERSIONS = {OURS: ROOT}  # each with the folder in which `python -m podfinalizer` is that version
PEER = Path(__file__).with_name("peer.py")


def add_revision(revision):
    archive = subprocess.check_output(["git", "archive", revision, "podfinalizer"], cwd=ROOT)
    VERSIONS[revision] = folder = ROOT / "build/revision"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)


@contextlib.contextmanager
def _running(command, kubeconfig, cwd=None):
    running = Running(command, environment(KUBECONFIG=kubeconfig), cwd)
    try:
        yield running
    finally:
        if running.process.poll():  # it has crashed, which explains whatever failed next
            print(*running.lines[-20:], sep="", file=sys.stderr)
        running.end()


def controller(who, kubeconfig, *flags):
    command = [*MODULE, "--listen=127.0.0.1:0", "--qps=0", *flags]
    return _running(command, kubeconfig, VERSIONS[who])


def peer(kubeconfig, namespace):
    flags = ["run", "--standalone", "--quiet", f"--namespace={namespace}", str(PEER)]
    return _running([sys.executable, "-m", "kopf", *flags], kubeconfig)


def bare(who, kubeconfig, namespace):
    return _running([sys.executable, "-m", "bench.bare", who, namespace], kubeconfig, ROOT)


def cpu(running):
    """Seconds so far, of all its threads."""
    clock = (~running.process.pid << 3) | 2  # what clock_getcpuclockid(3) gives on Linux
    return time.clock_gettime(clock)


def await_idle(running):
    """Returns its CPU time once that has all but stopped growing."""
    before = -1
    while (now := cpu(running)) - before > 0.002:
        before = now
        time.sleep(0.25)
    return now


def in_turns(contenders, turn):
    """Each goes first as often as the others."""
    start = turn % len(contenders)
    return [*contenders[start:], *contenders[:start]]


class Disappearances:
    """When each pod of a namespace vanished, as a watch of our own saw it."""

    def __init__(self, client, namespace):
        self.count = 0  # of those that have been asked for
        self._seen = queue.Queue()
        self._over = False
        path = client.path("pods", namespace)
        listed = json.loads(client.api.request("list", path, {"limit": 1}))
        arguments = (client.api, path, listed["metadata"]["resourceVersion"])
        threading.Thread(target=self._follow, args=arguments, daemon=True).start()

    def _follow(self, api, path, version):
        try:
            while not self._over:
                for event in watch(api, path, {}, lambda raw: (identity_of(raw), 1), version, 30):
                    version = event.version
                    if isinstance(event, Changed) and event.value is None:
                        self._seen.put(time.perf_counter())
        except ApiError:
            if not self._over:  # else the sandbox is being torn down
                raise

    def next(self):
        when = self.next_within(120)
        assert when, "no pod has vanished in two minutes"
        return when

    def next_within(self, seconds):
        try:
            when = self._seen.get(timeout=seconds)
        except queue.Empty:
            return None
        self.count += 1
        return when

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._over = True
