"""The controller under a memory limit that the kernel enforces. Making one needs root."""

import contextlib
import os
import sys
import time
from pathlib import Path

import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import MODULE, environment
from tests.support.replay import Recording, Replay
from tests.support.shipped import sidecars_arguments

LIMIT = 128 << 20


@pytest.fixture
def capped():
    """A cgroup below our own, so that it can only lower what applies to us."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {line.split(":", 2)[1]: line.split(":", 2)[2] for line in lines}
    parent = f"memory{own['memory']}" if "memory" in own else own[""].lstrip("/")
    group = Path("/sys/fs/cgroup", parent, f"podfinalizer-test-{os.getpid()}")
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if "memory" in own else "memory.max")).write_text(
            str(LIMIT)
        )
        yield "sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"
    finally:
        for pid in (group / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), 9)
        wait_for(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
        group.rmdir()


def test_a_sidecar_outlives_a_burst_that_is_too_large_and_then_releases(
    capped, stage, proxy, launch
):
    """With the manifests' arguments, and at its real pace."""
    stage.add_stuck("a")
    stage.add_free_lease("podfinalizer")
    Replay(proxy, Recording(stage.pod("g-live"), stage.workload(), "queued", 300_000)).open.set()
    flags = (
        *sidecars_arguments(),
        "--listen=127.0.0.1:0",
        f"--lease={stage.namespace}/podfinalizer",
    )
    sidecar = launch([*capped, *MODULE, *flags], environment(KUBECONFIG=proxy.kubeconfig))
    wait_for(lambda: sidecar.logged("out of memory, so nothing is released"), "the stop", 180)
    proxy.heal()
    ended_at = time.monotonic()
    wait_for(lambda: len(sidecar.logged("listening")) == 2, "the image that pauses")
    assert sidecar.get("/metrics")[0] == 401
    sidecar.token = stage.plane.token
    needed = sidecar.metric("memory_needed_bytes")
    assert (sidecar.metric("memory_limit_bytes"), needed > 2 * LIMIT) == (LIMIT, True)
    code, text = sidecar.get("/healthz")
    said = f"the limit is 128Mi, and this cluster needs {needed / 2**20:.0f}Mi"
    assert (code, said in text, sidecar.get("/readyz")[0]) == (200, True, 503)
    assert stage.held() == {"a", "g-live"}
    stage.await_released("a", timeout=ended_at + 300 - time.monotonic())
    wait_for(lambda: len(sidecar.logged("listening")) == 3, "the image that works")
    sidecar.await_metric("memory_needed_bytes", 0)
    assert sidecar.process.poll() is None


def test_another_process_in_the_container_counts_too(capped, stage, launch):
    command = [*capped, *MODULE, "-n", stage.namespace, "--listen=127.0.0.1:0"]
    controller = launch(command, environment(KUBECONFIG=stage.plane.kubeconfig)).await_ready()
    grows = (
        "import time; held = [(b'x' * 2**20, time.sleep(0.05)) for _ in range(60)]; time.sleep(99)"
    )
    other = launch([*capped, sys.executable, "-c", grows], environment())
    controller.await_log("out of memory, so nothing is released")
    assert (controller.process.poll(), other.process.poll()) == (None, None)
