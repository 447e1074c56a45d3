"""Memory, and CPU at rest, with as many pods as Kubernetes allows."""

import contextlib
import time

from bench.figures import row
from bench.instruments import OURS, VERSIONS, controller, cpu
from bench.scene import new_scene, on_a_sandbox
from podfinalizer.sandbox import wait_for
from tests.support.command import memory as memory_of
from tests.support.proxy import Proxy
from tests.support.replay import SHAPES, Recording, Replay

LIMIT = 150_000
MIB = 1 << 20
_AT_REST, _SCRAPED_EVERY = 45, 15
# For each shape: its title, its goal in MiB, and the series that counts all of its pods or groups.
_ROWS = {
    "running": ("running, in groups of ten", 163, ("pods_held", {"reason": "live"})),
    "queued": ("queued, in groups of one", 200, ("groups_diagnosed", {"diagnosis": "queued"})),
    "failed": ("failed, in groups of two", 200, ("pods_held", {"reason": "awaiting-replacement"})),
    "due": ("in no group, all due at once", 200, ("pods_due", {})),
    "unlike": ("queued, each in a shape of its own", 224, ("pods_held", {"reason": "live"})),
}


def footprint(scene, who, shape, pods, rests):
    """The peak covers the first list, the counting, and a second list in which all has changed."""
    proxy = Proxy(scene.plane, scene.plane.directory / "replay")
    replay = Replay(proxy, Recording(scene.pod("g0-0"), scene.workload("g0"), shape, pods))
    # What is replayed cannot be released, so the controller is only let try.
    flags, (series, labels) = ("--dry-run", "--qps=50") * (shape == "due"), _ROWS[shape][2]
    try:
        with controller(who, proxy.kubeconfig, *flags) as running:
            running.await_log("listening")
            started = cpu(running)
            replay.open.set()
            _await_lists(running, "synced")
            found = {"list": cpu(running) - started}
            _await_counts(running, lambda: running.metric(series, **labels) == pods)
            if rests and shape != "due":
                found |= _at_rest(running)
            replay.change_everything()
            _await_lists(running, "recovered")
            _await_counts(running, lambda: running.metric(series, **labels) == pods)
            return found | {"peak": memory_of(running, "VmHWM") / MIB}
    finally:
        proxy.close()


def _await_lists(running, event):
    def both():
        return {"pods", "workloads"} <= {entry["resource"] for entry in running.logged(event)}

    wait_for(lambda: time.sleep(0.5) or both(), "both lists", 600)


def _await_counts(running, counted):
    def are_in():
        time.sleep(1)
        return running.metric("inspection_age_seconds") < 2 and counted()

    wait_for(are_in, "the pods to be counted", 600)


def _at_rest(running):
    began, spent, scrapes = time.monotonic(), cpu(running), []
    for _ in range(_AT_REST // _SCRAPED_EVERY):
        time.sleep(_SCRAPED_EVERY)
        asked = time.perf_counter()
        running.get("/metrics")
        scrapes.append(time.perf_counter() - asked)
    return {"cores": (cpu(running) - spent) / (time.monotonic() - began), "scrape": max(scrapes)}


def in_namespaces(scene, who, count, pods):
    """The peak with one -n for each, which has so many pods."""
    proxy = Proxy(scene.plane, scene.plane.directory / "replay")
    replay = Replay(proxy, Recording(scene.pod("g0-0"), scene.workload("g0"), "queued", pods))
    flags = (f"-nteam-{number}" for number in range(count))
    with contextlib.closing(proxy), controller(who, proxy.kubeconfig, *flags) as running:
        running.await_log("listening")
        replay.open.set()
        _await_counts(running, lambda: running.metric("cache_objects") == 2 * count * pods)
        return memory_of(running, "VmHWM") / MIB


@on_a_sandbox
def memory(plane, _rounds, _panels):
    scene = new_scene(plane)
    scene.add_groups(1, 10)
    for count, pods, goal in ((60, 250, 96), (150, 1000, 224)):
        peaks = {who: in_namespaces(scene, who, count, pods) for who in VERSIONS}
        row(f"Peak, {count} namespaces of {pods:,} queued pods", peaks, ".0f", " MiB", at_most=goal)
    for shape in SHAPES:
        title, goal, _ = _ROWS[shape]
        whole = {who: footprint(scene, who, shape, LIMIT, rests=True) for who in VERSIONS}
        tenth = footprint(scene, OURS, shape, LIMIT // 10, rests=False)
        for figure, what, form, unit, most in (
            ("peak", "Peak", ".0f", " MiB", goal),
            ("cores", "CPU at rest", ".4f", " cores", 0.01),
            ("scrape", "A scrape", ".3f", " s", 0.1),
            ("list", "CPU for the first list", ".1f", " s", float("inf")),
        ):
            if figure in whole[OURS]:
                figures = {who: whole[who][figure] for who in VERSIONS}
                row(f"{what}, {LIMIT:,} pods {title}", figures, form, unit, at_most=most)
        row(f"Peak, {LIMIT // 10:,} pods {title}", {OURS: tenth["peak"]}, ".0f", " MiB")
