"""How fast stuck pods go, and what each release costs. Short rounds take turns on one server."""

import contextlib
import statistics
from collections import Counter, defaultdict

from bench.figures import ratio, row
from bench.floor import Floor
from bench.instruments import (
    BOTH,
    FIRST_RELEASE,
    OURS,
    Disappearances,
    await_idle,
    controller,
    in_turns,
)
from bench.scene import new_scene

PODS = 400
WATCHING = "watching floor"
CONTENDERS = ("floor", WATCHING, *BOTH)


def requests(running):
    made = Counter()
    for sample in running.samples():
        if sample.name == "podfinalizer_api_requests_total":
            made[sample.labels["verb"]] += int(sample.value)
    return made


def drain(plane, who, size, *flags):
    """The rate is from the first disappearance to the last, so that start-up does not count."""
    scene, result = new_scene(plane), {}
    uids = scene.add_evicted(PODS // size, size)
    with Disappearances(scene.client, scene.namespace) as gone, contextlib.ExitStack() as stack:
        if who in ("floor", WATCHING):
            if who == WATCHING:
                stack.enter_context(Floor(plane).watching(scene.namespace))
            Floor(plane).release_all(scene.namespace, uids)
            times = [gone.next() for _ in uids]
        else:
            flags = ("--head-start=0", "-n", scene.namespace, *flags)
            running = stack.enter_context(controller(who, plane.kubeconfig, *flags))
            times = [gone.next() for _ in uids]
            result = {"cpu": await_idle(running), "requests": requests(running)}
    return {**result, "rate": (len(times) - 1) / (times[-1] - times[0])}


def cpu_to_start(plane, who):
    with controller(who, plane.kubeconfig, "-n", "default") as running:
        running.await_log("synced", resource="workloads")
        return await_idle(running)


def drains(plane, rounds, panels):
    starts = {who: statistics.median(cpu_to_start(plane, who) for _ in range(5)) for who in BOTH}
    each = defaultdict(list)
    for shape, size in {"groups of 10": 10, "one group": PODS}.items():
        rates = defaultdict(list)
        for turn in range(4 * rounds):
            for who in in_turns(CONTENDERS, turn):
                result = drain(plane, who, size)
                rates[who].append(result["rate"])
                if who in BOTH:
                    assert result["requests"]["patch"] == result["requests"]["create"] == PODS
                    each[who].append((result["cpu"] - starts[who]) / PODS * 1000)
        title = f"Draining pods in {shape} (pods a second; more is better)"
        panels[title] = {who: statistics.median(rates[who]) for who in CONTENDERS}
        for floor, goal in {"floor": {"at_least": 0.95}, WATCHING: {}}.items():
            figures = {who: ratio(rates[who], rates[floor]) for who in BOTH}
            row(f"Drain, {shape}, of the {floor}", figures, ".2f", **goal)
    medians = {who: statistics.median(each[who]) for who in BOTH}
    row("CPU for each release, Event included", medians, ".2f", " ms")
    against = {OURS: ratio(each[OURS], each[FIRST_RELEASE])}
    row(f"That, of {FIRST_RELEASE}'s", against, ".2f", at_most=0.5)
