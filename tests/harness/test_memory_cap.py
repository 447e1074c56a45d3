"""The controller under a memory limit that the kernel enforces. Making one needs root."""

import contextlib
import os
from pathlib import Path

import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import environment, memory, tuned
from tests.support.replay import Recording, Replay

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


def test_it_drops_its_caches_says_so_and_comes_back_once_they_fit(capped, stage, proxy, launch):
    stage.add_stuck("a")
    recording = Recording(stage.pod("g-live"), stage.workload(), "queued", 300_000)
    Replay(proxy, recording).open.set()
    program = (*capped, *tuned(controller__memory__FIRST_PAUSE=8))
    controller = launch(
        [*program, "--listen=127.0.0.1:0"], environment(KUBECONFIG=proxy.kubeconfig)
    )
    wait_for(lambda: controller.logged("dropped the caches"), "the drop", 120)
    lists = len(proxy.seen(query={"limit": "250"}))
    needed = controller.metric("memory_needed_bytes")
    assert (controller.metric("memory_limit_bytes"), needed > 2 * LIMIT) == (LIMIT, True)
    code, text = controller.get("/healthz")
    assert (code, f"the limit is 128Mi, and this cluster needs {needed / 2**20:.0f}Mi" in text) == (
        200,
        True,
    )
    assert (controller.get("/readyz")[0], controller.metric("cache_objects")) == (503, 0)
    assert (len(proxy.seen(query={"limit": "250"})), stage.held()) == (lists, {"a", "g-live"})
    proxy.heal()
    stage.await_released("a", timeout=120)
    controller.await_metric("memory_needed_bytes", 0)
    assert (controller.process.poll(), memory(controller, "VmHWM") < LIMIT) == (None, True)
