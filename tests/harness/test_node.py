"""The node's harness itself: how it refuses, and that it leaves nothing behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from podfinalizer.sandbox import SandboxError, wait_for
from tests.e2e.clusters import node
from tests.support.command import ROOT, environment

HOLDS_A_NODE = """
import os, signal
from tests.e2e.clusters import node
signal.signal(signal.SIGINT, signal.default_int_handler)
with node.cluster(failed=bool):
    print(os.readlink("/proc/thread-self/ns/net"), flush=True)
    signal.pause()
"""


def processes_in(network):
    def network_of(process):
        try:
            return str((process / "ns/net").readlink())
        except OSError:
            return None

    return [process for process in Path("/proc").glob("[0-9]*") if network_of(process) == network]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_process_or_mount_outlives_it(stop):
    mounts = Path("/proc/self/mounts").read_text()
    command = [sys.executable, "-c", HOLDS_A_NODE]
    with subprocess.Popen(command, cwd=ROOT, env=environment(), stdout=subprocess.PIPE) as owner:
        try:
            network = owner.stdout.readline().decode().strip()
            names = [(process / "comm").read_text().strip() for process in processes_in(network)]
            assert {"kubelet", "containerd", "kube-apiserver"} <= set(names)
        finally:
            owner.send_signal(stop)
    wait_for(lambda: not processes_in(network), "its processes to end")
    assert Path("/proc/self/mounts").read_text() == mounts


def test_without_root_it_says_so_in_one_line(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(SandboxError, match=r"^CLUSTER=node needs root.*$"), node.cluster(bool):
        pass
