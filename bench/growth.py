"""What ten times the work costs. Each size is measured in each round, in turns."""

import contextlib
import json
import resource
import subprocess
from collections import defaultdict

from bench.figures import ratio, row
from bench.instruments import OURS, Disappearances, await_idle, controller, in_turns
from bench.scene import new_scene, sandbox
from podfinalizer.sandbox import objects
from tests.support import cases, worlds
from tests.support.command import MODULE, environment
from tests.support.proxy import Proxy
from tests.support.stage import each


def _add_cancelled(scene, groups):
    def add(group):
        template = scene.kueue.submitted(objects.pod_template(group, 2))
        bodies = [objects.named(f"{group}-{n}", template) for n in range(2)]
        pods = [scene.client.create("pods", scene.namespace, body) for body in bodies]
        scene.kueue.enqueue(scene.namespace, group, pods)
        for pod in pods:
            scene.delete(pod["metadata"]["name"])

    each(add, names := [f"cancelled-{n}" for n in range(groups)])
    return names


def _cpu_of(plane, *args):
    """Seconds, of a whole command."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    variables = environment(KUBECONFIG=plane.kubeconfig)
    subprocess.run([*MODULE, *args], env=variables, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def cancelled(plane, times, bystanders=0):
    scene, groups = new_scene(plane), (10 if bystanders else 100) * times
    scene.add_groups(bystanders * times // 10, 10)
    names = _add_cancelled(scene, groups)
    chosen = (f"--group={name}" for name in names[: 2 * times])
    by_hand = _cpu_of(plane, "release", "--dry-run", "-n", scene.namespace, *chosen)
    flags = ("--head-start=0", "-n", scene.namespace)
    with (
        Disappearances(scene.client, scene.namespace) as gone,
        controller(OURS, plane.kubeconfig, *flags) as running,
    ):
        for _ in range(2 * groups):
            gone.next()
        return {
            "cpu": await_idle(running),
            "pages": running.metric("api_requests_total", verb="list"),
            "release": by_hand,
        }


def among_others(plane, times):
    return cancelled(plane, times, bystanders=300)


def unretriable(plane, times):
    pod, *_, workload = cases.items(cases.case("last-owner"))
    pod["metadata"]["annotations"][objects.KUEUE + "retriable-in-group"] = "false"
    workload["spec"]["podSets"][0]["count"] = count = 1000 * times
    names = (dict.fromkeys(("name", "uid"), f"p{n}") for n in range(count))
    items = [*(pod | {"metadata": pod["metadata"] | each} for each in names), workload]
    (dump := plane.directory / "dump.json").write_text(json.dumps(items))
    return {"cpu": _cpu_of(plane, "explain", "-f", dump)}


def waiting(plane, times):
    scene, proxy = new_scene(plane), Proxy(plane, plane.directory / "counted")
    scene.add_queue(scene.namespace, gpus=8)
    each(scene.add_waiting, (f"g{number}" for number in range(300 * times)))
    flags = ("explain", "-ojson", "-n", scene.namespace, f"--kubeconfig={proxy.kubeconfig}")
    with contextlib.closing(proxy):
        spent = _cpu_of(plane, *flags)
    return {"cpu": spent, "lists": sum("continue" not in it["query"] for it in proxy.requests)}


def cohorts(plane, times):
    """A queue with one Job that borrows and one that waits, under each Cohort of a deep tree."""
    items = []
    for n in range(200 * times):
        parent = {"parentName": f"c{(n - 1) // 2}"} if n else {}
        items += worlds.cluster(f"c{n}", "Cohort", quotas={}, **parent)
        items += worlds.cluster(f"q{n}", cohortName=f"c{n}", used=8, queueingStrategy="StrictFIFO")
        items += worlds.local(f"t{n}", clusterQueue=f"q{n}") + worlds.waiting(namespace=f"t{n}")
        items += worlds.holding(f"h{n}", 8, kind="Job", queue=f"q{n}", namespace=f"t{n}")
    (dump := plane.directory / "dump.json").write_text(json.dumps(items))
    return {"cpu": _cpu_of(plane, "explain", "-ojson", "-f", dump)}


def orphans(plane, times):
    """Groups whose ReplicaSets are gone, each of which a verdict has to ask about."""
    scene, proxy = new_scene(plane), Proxy(plane, plane.directory / "counted")
    each(scene.add_orphaned, (f"g{number}" for number in range(100 * times)))
    with contextlib.closing(proxy):
        _cpu_of(plane, "explain", "-n", scene.namespace, f"--kubeconfig={proxy.kubeconfig}")
    return {"lists": sum("continue" not in it["query"] for it in proxy.requests)}


def namespaces(plane, times):
    with controller(
        OURS, plane.kubeconfig, *(f"-nempty-{n}" for n in range(15 * times))
    ) as running:
        running.await_ready()
        return {"cpu": await_idle(running)}


def growth(rounds, _panels):
    found = defaultdict(list)
    for turn in range(rounds):
        with sandbox() as plane:
            for work in (
                waiting,
                cancelled,
                among_others,
                unretriable,
                cohorts,
                orphans,
                namespaces,
            ):
                for times in in_turns([1, 10], turn):
                    for figure, value in work(plane, times).items():
                        found[work, figure, times].append(value)
    for (work, figure), what in {
        (cancelled, "cpu"): "clear 1,000 cancelled groups, times 100",
        (among_others, "cpu"): "clear 100 among 3,000 other pods, times 10 among 300",
        (among_others, "release"): "`release` 20 of those, times 2",
        (unretriable, "cpu"): "`explain` a group of 10,000 failed pods, times 1,000",
        (waiting, "cpu"): "`explain` 3,000 waiting groups, times 300",
        (cohorts, "cpu"): "`explain` 2,000 queues in a tree of Cohorts, times 200",
        (namespaces, "cpu"): "start on 150 namespaces, times 15",
    }.items():
        grown = ratio(found[work, figure, 10], found[work, figure, 1])
        row(f"CPU to {what}", {OURS: grown}, ".1f", at_most=12)
    for times in (1, 10):
        lists = {OURS: max(found[waiting, "lists", times])}
        row(f"Reads to `explain` {300 * times:,} waiting groups, pages apart", lists, ".0f")
        lists = {OURS: max(found[orphans, "lists", times])}
        row(f"Reads to `explain` {100 * times:,} groups whose ReplicaSets are gone", lists, ".0f")
    for work, what in {
        cancelled: "1,000 cancelled groups",
        among_others: "100 among 3,000",
    }.items():
        row(f"Pages listed for {what}", {OURS: max(found[work, "pages", 10])}, ".0f", at_most=100)
