from pathlib import Path

from podfinalizer.sandbox import wait_for
from tests.support.command import memory
from tests.support.stage import each

PODS_AN_HOUR = 3600
GROUP_SIZE = 6
WORKERS = 4


def test_an_hours_churn_leaves_memory_threads_and_sockets_flat(stage, run):
    controller = run("--qps=0", "--head-start=0", f"--workers={WORKERS}").await_ready()
    process = Path(f"/proc/{controller.process.pid}")

    def live_and_die(number):
        names = [f"g{number}-{member}" for member in range(GROUP_SIZE)]
        pods = [stage.add_pod(name, f"g{number}", GROUP_SIZE) for name in names]
        stage.kueue.admit(stage.namespace, f"g{number}", pods)
        for name in names:
            stage.kubelet.set_status(stage.namespace, name, {"phase": "Succeeded"})
            stage.delete(name)

    def count(part):
        return len(list((process / part).iterdir()))

    def churn(numbers):
        each(live_and_die, numbers)
        wait_for(lambda: controller.metric("cache_objects") == 0, "the caches to empty", 180)
        return memory(controller, "VmRSS"), count("task"), count("fd")

    groups = range(PODS_AN_HOUR // GROUP_SIZE)
    warm_bytes, warm_threads, warm_files = churn(groups[:150])
    bytes_more = churn(groups[150:])[0] - warm_bytes
    controller.await_metric("releases_total", PODS_AN_HOUR)
    assert bytes_more < 2 << 20  # the backlog of Events may fill; the simulation checks exactly
    wait_for(lambda: count("task") <= warm_threads, "the threads of scrapes and helpers to end")
    # The pool opens connections as it first needs them.
    wait_for(lambda: count("fd") <= warm_files + WORKERS, "the scrapes' sockets to be closed")
