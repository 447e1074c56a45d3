import signal
import socket
import subprocess
import sys

import pytest

from podfinalizer.sandbox import SandboxError, binaries, stories, wait_for
from podfinalizer.sandbox.tenant import Tenant
from tests.support import shipped
from tests.support.command import environment

HOLDS_A_SANDBOX = """
import signal
from podfinalizer.sandbox.control_plane import ControlPlane
with ControlPlane(controllers=()) as plane:
    print(plane.port, flush=True)
    signal.pause()
"""


def test_the_control_plane_does_not_outlive_a_killed_owner(tmp_path):
    command, variables = [sys.executable, "-c", HOLDS_A_SANDBOX], environment(TMPDIR=tmp_path)
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as owner:
        try:
            port = int(owner.stdout.readline())
            assert listening(port)
        finally:
            owner.send_signal(signal.SIGKILL)
    wait_for(lambda: not listening(port), "the API server to die")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_story_fails_if_a_pod_that_must_stay_loses_its_finalizer(stage):
    scene = stories.eviction(Tenant(stage.client, stage.kueue, stage.kubelet, stage.namespace))
    scene.insist_on_stuck()
    stage.client.patch("pods", stage.namespace, "train-0", {"metadata": {"finalizers": None}})
    with pytest.raises(SandboxError, match="train-0 should still have its finalizer"):
        scene.insist_on_stuck()


def test_another_platform_is_pointed_to_kind_whose_tools_it_can_fetch(monkeypatch):
    monkeypatch.setattr(binaries.platform, "machine", lambda: "arm64")
    with pytest.raises(SandboxError, match="CLUSTER=kind"):
        binaries.control_plane()
    assert (shipped.tools() / "kubectl").exists()
