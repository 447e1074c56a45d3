"""Starts the contenders, and watches them from outside."""

import contextlib
import json
import queue
import sys
import threading
import time
from pathlib import Path

from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.watch import Changed, identity_of, watch
from tests.support.command import MODULE, Running, environment

PEER = Path(__file__).with_name("peer.py")


@contextlib.contextmanager
def _running(command, kubeconfig):
    running = Running(command, environment(KUBECONFIG=kubeconfig))
    try:
        yield running
    finally:
        running.end()


def ours(kubeconfig, *flags):
    return _running([*MODULE, "--listen=127.0.0.1:0", "--qps=0", *flags], kubeconfig)


def peer(kubeconfig, namespace):
    flags = ["run", "--standalone", "--quiet", f"--namespace={namespace}", str(PEER)]
    return _running([sys.executable, "-m", "kopf", *flags], kubeconfig)


def cpu(running):
    """Seconds so far, of all its threads."""
    clock = (~running.process.pid << 3) | 2  # what clock_getcpuclockid(3) gives on Linux
    return time.clock_gettime(clock)


def await_idle(running):
    """Returns its CPU time once that has all but stopped growing."""
    before = -1
    while (now := cpu(running)) - before > 0.003:
        before = now
        time.sleep(0.5)
    return now


class Disappearances:
    """When each pod of a namespace vanished, as a watch of our own saw it."""

    def __init__(self, client, namespace):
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
        return self._seen.get(timeout=120)

    def close(self):
        self._over = True
