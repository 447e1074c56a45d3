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

    def churn(numbers):
        each(live_and_die, numbers)
        wait_for(lambda: controller.metric("cache_objects") == 0, "the caches to empty", 180)
        threads, files = (len(list((process / part).iterdir())) for part in ("task", "fd"))
        return memory(controller, "VmRSS"), threads, files

    groups = range(PODS_AN_HOUR // GROUP_SIZE)
    warm = churn(groups[:150])
    bytes_more, threads_more, files_more = (
        a - b for a, b in zip(churn(groups[150:]), warm, strict=True)
    )
    controller.await_metric("releases_total", PODS_AN_HOUR)
    assert bytes_more < 2 << 20  # the backlog of Events may fill; the simulation checks exactly
    assert threads_more <= 1  # the scrape's own may linger
    assert files_more <= WORKERS  # the pool opens connections as it first needs them
