"""Rates, latencies, requests and CPU, on the sandbox."""

import contextlib
import itertools
import statistics
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from bench.floor import Floor
from bench.instruments import Disappearances, await_idle, cpu, ours, peer
from bench.scene import Scene
from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.control_plane import ControlPlane
from tests.support.stage import each

_numbers = itertools.count()


def new_scene(plane):
    return Scene(plane, f"bench-{next(_numbers)}")


def watching(scene):
    return contextlib.closing(Disappearances(scene.client, scene.namespace))


def requests(controller):
    made = Counter()
    for sample in controller.samples():
        if sample.name == "podfinalizer_api_requests_total":
            made[sample.labels["verb"]] += int(sample.value)
    return made


def sandbox():
    # No controller manager: the garbage collector's writes would only add noise to all three.
    return ControlPlane(controllers=())


def drain(contender, groups, size):
    """Pods a second, from the first disappearance to the last, so that start-up does not count."""
    with sandbox() as plane:  # a fresh one, since a server slows as its history grows
        return _drain(plane, contender, groups, size)


def _drain(plane, contender, groups, size):
    scene, result = new_scene(plane), {}
    uids = scene.add_evicted(groups, size)
    with watching(scene) as gone, contextlib.ExitStack() as stack:
        server = SimpleNamespace(process=plane.processes["kube-apiserver"])
        server_started = cpu(server)
        if contender == "floor":
            Floor(plane).release_all(scene.namespace, uids)
        elif contender == "peer":
            stack.enter_context(peer(plane.kubeconfig, scene.namespace))
        else:
            flags = ("--head-start=0", "-n", scene.namespace)
            controller = stack.enter_context(ours(plane.kubeconfig, *flags))
            controller.await_log("starting")
            started = cpu(controller)
        times = [gone.next() for _ in uids]
        result["server cpu"] = cpu(server) - server_started
        if contender == "podfinalizer":
            result["cpu"] = cpu(controller) - started
            await_idle(controller)
            result["requests"] = requests(controller)
    return {**result, "rate": (len(times) - 1) / (times[-1] - times[0])}


def idle_requests(plane, seconds):
    scene = new_scene(plane)
    scene.add_groups(5, 10)
    flags = ("-n", scene.namespace, "--leader-elect", f"--lease={scene.namespace}/lease")
    with ours(plane.kubeconfig, *flags) as controller:
        controller.await_ready().await_log("leading")
        before = requests(controller)
        time.sleep(seconds)
        return requests(controller) - before


def _stop_one(scene, gone, name, floor=None):
    """Seconds from sending the kubelet's final delete to the pod's disappearance."""
    scene.delete(name)
    pod = scene.kubelet.set_status(scene.namespace, name, {"phase": "Succeeded"})
    time.sleep(0.03)  # a kubelet cleans up between its two steps
    started = time.perf_counter()
    scene.kubelet.final_delete(pod)
    if floor:
        floor.release(scene.namespace, name, pod["metadata"]["uid"])
    return gone.next() - started


def _small_groups(scene, samples):
    """Pods of groups of ten. One of each stays, as in a rollout."""
    groups = scene.add_groups(-(-samples // 9), 10, prefix="small")
    return [name for members in groups.values() for name in members[1:]][:samples]


def latency(plane, samples):
    """p50 and p99 for each contender, taking turns pod by pod.

    With no head start a pod would be released before its final delete, so this keeps the default.
    """
    scenes = {contender: new_scene(plane) for contender in ("floor", "podfinalizer", "peer")}
    for scene in scenes.values():
        names = _small_groups(scene, samples)  # the same in each
    taken, floor = defaultdict(list), Floor(plane)
    with contextlib.ExitStack() as stack:
        gone = {who: stack.enter_context(watching(scene)) for who, scene in scenes.items()}
        await_idle(
            stack.enter_context(ours(plane.kubeconfig, "-n", scenes["podfinalizer"].namespace))
        )
        await_idle(stack.enter_context(peer(plane.kubeconfig, scenes["peer"].namespace)))
        for name, (who, scene) in itertools.product(names, scenes.items()):
            taken[who].append(_stop_one(scene, gone[who], name, floor if who == "floor" else None))
    percentiles = {
        who: statistics.quantiles(times, n=100, method="inclusive") for who, times in taken.items()
    }
    return {who: {"p50": cuts[49], "p99": cuts[98]} for who, cuts in percentiles.items()}


def latency_during_drain(plane, size):
    big, small = new_scene(plane), new_scene(plane)
    uids, names = big.add_evicted(1, size), _small_groups(small, 90)
    flags = ("-n", big.namespace, "-n", small.namespace)
    with watching(big) as drained, watching(small) as gone, ours(plane.kubeconfig, *flags):
        started, times = drained.next(), []
        with ThreadPoolExecutor(1) as pool:
            # The last owner waits out its head start, which is no part of the drain.
            ended = pool.submit(lambda: [drained.next() for _ in range(len(uids) - 2)][-1])
            while names and not ended.done():
                times.append(_stop_one(small, gone, names.pop()))
            return {
                "p50": statistics.median(times),
                "max": max(times),
                "drain": ended.result() - started,
            }


def cpu_per_event(plane, events):
    """Both watch the same running pods. Each event changes a field that the rules read."""
    scene = new_scene(plane)
    scene.add_groups(20, 10)
    with (
        ours(plane.kubeconfig, "-n", scene.namespace) as controller,
        peer(plane.kubeconfig, scene.namespace) as operator,
    ):
        contenders = {"podfinalizer": controller, "peer": operator}
        wait_for(lambda: len(controller.logged("synced")) == 2, "the caches")
        before = {who: await_idle(running) for who, running in contenders.items()}
        rounds = events // len(scene.pods)
        for phase in itertools.islice(itertools.cycle(["Unknown", "Running"]), rounds):
            change = {"phase": phase}
            each(
                lambda name, c=change: scene.kubelet.set_status(scene.namespace, name, c),
                scene.pods,
            )
        sent = rounds * len(scene.pods)
        return {
            who: (await_idle(running) - before[who]) / sent for who, running in contenders.items()
        }
