"""How soon one pod goes, and what a watch event costs."""

import contextlib
import statistics
import time
from collections import defaultdict

from bench.figures import BOUND, ratio, row
from bench.floor import Floor
from bench.instruments import (
    VERSIONS,
    Disappearances,
    await_idle,
    bare,
    controller,
    in_turns,
    peer,
)
from bench.scene import new_scene, on_a_sandbox
from tests.support.stage import each


def _stop_one(scene, gone, name, floor):
    """Seconds from sending the kubelet's final delete to the pod's disappearance."""
    scene.delete(name)
    pod = scene.kubelet.set_status(scene.namespace, name, {"phase": "Succeeded"})
    time.sleep(0.02)  # a kubelet cleans up between its two steps
    started = time.perf_counter()
    scene.kubelet.final_delete(pod)
    if floor:
        floor.release(scene.namespace, name, pod["metadata"]["uid"])
    taken = gone.next() - started
    time.sleep(0.06)  # for its Event, which would slow the next contender
    return taken


def _stop_one_after_a_read(scene, gone, name, floor):
    floor.reads = f"{scene.client.path('workloads', scene.namespace)}/{name.rpartition('-')[0]}"
    return _stop_one(scene, gone, name, floor)


@on_a_sandbox
def latencies(plane, rounds, panels):
    """With no head start a pod would be released before its final delete, so it has the default."""
    scenes = {who: new_scene(plane) for who in ("floor", "reading floor", *VERSIONS)}
    for scene in scenes.values():
        groups = scene.add_groups(6 * rounds, 10)  # the same in each
    names = [name for members in groups.values() for name in members[1:]]  # one stays
    floors = {who: Floor(plane.kubeconfig) for who in ("floor", "reading floor")}
    taken = defaultdict(list)
    with contextlib.ExitStack() as stack:
        gone = {
            who: stack.enter_context(Disappearances(scene.client, scene.namespace))
            for who, scene in scenes.items()
        }
        for who in VERSIONS:
            running = controller(who, plane.kubeconfig, "-n", scenes[who].namespace)
            await_idle(stack.enter_context(running).await_ready())
        for turn, name in enumerate(names):
            for who in in_turns(list(scenes), turn):
                stop = _stop_one_after_a_read if who == "reading floor" else _stop_one
                taken[who].append(stop(scenes[who], gone[who], name, floors.get(who)) * 1000)
    title = "One pod, p50 (ms from its final delete; less is better)"
    panels[title] = {who: statistics.median(taken[who]) for who in scenes}
    columns = {**{who: who for who in VERSIONS}, BOUND: "reading floor"}
    for name, (typical, goal) in {"p50": (statistics.median, 1.3), "p99": (_p99, 1.5)}.items():
        figures = {key: ratio(taken[who], taken["floor"], typical) for key, who in columns.items()}
        row(f"One pod's latency, {name}, times the floor", figures, ".2f", at_most=goal)


def _p99(samples):
    return statistics.quantiles(samples, n=100, method="inclusive")[-1]


@on_a_sandbox
def events(plane, rounds, panels):
    """All watch the same running pods. Each event changes a field that the rules read."""
    scene, spent = new_scene(plane), defaultdict(list)
    scene.add_groups(20, 10)
    with contextlib.ExitStack() as stack:
        watchers = {
            who: stack.enter_context(controller(who, plane.kubeconfig, "-n", scene.namespace))
            for who in VERSIONS
        }
        for running in watchers.values():
            running.await_ready()
        watchers["peer"] = stack.enter_context(peer(plane.kubeconfig, scene.namespace))
        watchers[BOUND] = stack.enter_context(
            bare("bare reader", plane.kubeconfig, scene.namespace)
        )
        for _ in range(3 * rounds):
            before = {who: await_idle(running) for who, running in watchers.items()}
            for phase in ("Unknown", "Running"):
                change = {"phase": phase}
                each(
                    lambda n, c=change: scene.kubelet.set_status(scene.namespace, n, c), scene.pods
                )
            for who, running in watchers.items():
                spent[who].append((await_idle(running) - before[who]) / len(scene.pods) / 2 * 1000)
        assert all(running.process.poll() is None for running in watchers.values())
    panels["CPU for each watch event (ms; less is better)"] = {
        who: statistics.median(spent[who]) for who in watchers
    }
    figures = {who: ratio(spent["peer"], spent[who]) for who in (*VERSIONS, BOUND)}
    row("Watch events for the CPU that kopf spends on one", figures, ".1f", at_least=10)
