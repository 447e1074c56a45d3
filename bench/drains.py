"""How fast stuck pods go, and what each release costs.

A machine's speed drifts by more in a second than the contenders differ. So all of them drain at
once, and take turns of a quarter of a second, while the others are stopped.
"""

import contextlib
import signal
import statistics
import time
from collections import Counter, defaultdict

from bench.figures import BOUND, ratio, row
from bench.instruments import (
    OURS,
    VERSIONS,
    Disappearances,
    await_idle,
    bare,
    controller,
    cpu,
    in_turns,
)
from bench.scene import new_scene, sandbox

PODS = 2000
TURN = 64  # pods; those in flight at its end count too
FLOOR, WATCHING, CLIENT = "floor", "watching floor", "bare client"


def _start(plane, who, namespace):
    if who in (FLOOR, WATCHING, CLIENT):
        return bare(who, plane.kubeconfig, namespace)
    return controller(who, plane.kubeconfig, "--head-start=0", "-n", namespace)


def _take_turn(running, gone):
    """Pods a second, from its waking to the last disappearance that it caused."""
    before, started = gone.count, time.perf_counter()
    running.process.send_signal(signal.SIGCONT)
    last = [gone.next() for _ in range(TURN)][-1]
    running.process.send_signal(signal.SIGSTOP)
    while later := gone.next_within(0.05):
        last = later
    return (gone.count - before) / (last - started)


def drain(plane, size, contenders):
    """Each one's rate in each turn, and the milliseconds of CPU that it spent on a pod."""
    scenes, rates = {who: new_scene(plane) for who in contenders}, defaultdict(list)
    for scene in scenes.values():
        scene.add_evicted(PODS // size, size)
    with contextlib.ExitStack() as stack:
        running, gone, started = {}, {}, {}
        for who, scene in scenes.items():
            gone[who] = stack.enter_context(Disappearances(scene.client, scene.namespace))
            running[who] = stack.enter_context(_start(plane, who, scene.namespace))
            gone[who].next()
            started[who] = cpu(running[who])
            _take_turn(running[who], gone[who])  # not counted: it opens the connections
        while all(each.count + 2 * TURN < PODS for each in gone.values()):
            # A turn in which the server collects its garbage has half the rate, so it does so now.
            plane.client.api.request("get", "/debug/pprof/heap", {"gc": 1})
            for who in in_turns(contenders, len(rates[FLOOR])):
                rates[who].append(_take_turn(running[who], gone[who]))
        for each in running.values():  # the rest and the Events, side by side
            each.process.send_signal(signal.SIGCONT)
        for who in contenders:
            while gone[who].count < PODS:
                gone[who].next()
        again = {}
        spent = {who: (await_idle(running[who]) - started[who]) / PODS * 1000 for who in contenders}
        for who, each in running.items():
            assert each.process.poll() is None, each.lines
            if who in VERSIONS:
                each.await_metric("api_requests_total", PODS, verb="patch", code="200")
                each.await_metric("api_requests_total", PODS, verb="create")
                # A patch is given up if its process was stopped until its decision had expired.
                again[who] = each.metric("api_requests_total", verb="patch") - PODS
                causes = {entry["cause"] for entry in each.logged("cannot release a pod")}
                assert all("expired" in cause for cause in causes), causes
    return rates, spent, again


def drains(rounds, panels):
    columns, spent = {**{who: who for who in VERSIONS}, BOUND: CLIENT}, defaultdict(list)
    contenders = (FLOOR, WATCHING, CLIENT, *VERSIONS)
    for shape, size in {"groups of 10": 10, "one group": PODS}.items():
        rates, repeated = defaultdict(list), Counter()
        for _ in range(rounds):
            with sandbox() as plane:  # a new one, as its heap grows with each drain
                turns, each, again = drain(plane, size, contenders)
            repeated.update(again)
            for who in contenders:
                rates[who] += turns[who]
            for key, who in columns.items():
                spent[key].append(each[who])
        title = f"Draining {PODS:,} pods in {shape} (pods a second; more is better)"
        panels[title] = {who: statistics.geometric_mean(rates[who]) for who in contenders}
        for floor, goal in {FLOOR: {"at_least": 0.85}, WATCHING: {}}.items():
            figures = {key: ratio(rates[who], rates[floor]) for key, who in columns.items()}
            row(f"Drain, {shape}, of the {floor}", figures, ".2f", **goal)
        row(f"Patches given up at their expiry and sent again, {shape}", repeated, ".0f")
        for other in list(VERSIONS)[1:]:
            row(f"Drain, {shape}, of {other}'s", {OURS: ratio(rates[OURS], rates[other])}, ".2f")
    medians = {who: statistics.median(each) for who, each in spent.items()}
    row("CPU for each release, Event included", medians, ".2f", " ms")
