"""What `explain` and `preflight` cost in a crowded cluster."""

import json
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bench.figures import ratio, row
from bench.instruments import OURS, VERSIONS, in_turns
from bench.scene import new_scene, on_a_sandbox, real_template
from podfinalizer.sandbox import objects
from tests.support import worlds
from tests.support.command import MODULE
from tests.support.shipped import with_kubectl
from tests.support.stage import each

GPU = worlds.GPU
WORKLOADS = 20_000


def _of_a_job(name, roles, queue):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    metadata = {"name": f"job-{name}", "ownerReferences": [owner]}
    return {
        "kind": "Workload",
        "metadata": metadata,
        "spec": {"queueName": queue, "podSets": roles},
    }


def _crowded_dump():
    """2,000 Jobs of 8 roles. Each role has room in some of 64 flavors, but not all at once."""
    flavors = [f"f{number}" for number in range(64)]
    [queue] = worlds.cluster(quotas=dict.fromkeys(flavors, 8))
    used = [{"name": name, "resources": [{"name": GPU, "total": 8}]} for name in flavors[:-3]]
    queue["status"]["flavorsReservation"] = used
    items = [queue, *worlds.local()]
    items += [{"kind": "ResourceFlavor", "metadata": {"name": name}} for name in flavors]
    for number in range(2000):
        container = {"resources": {"limits": {GPU: 4 + number % 4}}}
        template = {
            "metadata": {"labels": {"job": str(number)}},
            "spec": {"containers": [container]},
        }
        roles = [{"name": f"r{role}", "count": 1, "template": template} for role in range(8)]
        items.append(_of_a_job(f"j{number}", roles, "q"))
        items[-1]["metadata"] |= {"namespace": "ml", "creationTimestamp": worlds.LONG_AGO}
    return json.dumps(items)


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def crowd(rounds, _panels):
    taken = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        (dump := Path(directory) / "dump.json").write_text(_crowded_dump())
        for turn in range(rounds):
            for who in in_turns(list(VERSIONS), turn):
                before = _children_cpu()
                command = [*MODULE, "explain", "-f", dump, "-ojson"]
                subprocess.run(command, cwd=VERSIONS[who], check=True, stdout=subprocess.DEVNULL)
                taken[who].append(_children_cpu() - before)
    what = "CPU for `explain` of 2,000 Jobs of 8 roles over 64 flavors"
    row(what, {who: min(seconds) for who, seconds in taken.items()}, ".1f", " s")
    for who in VERSIONS.keys() - {OURS}:
        row(f"The same, times that of {who}", {OURS: ratio(taken[OURS], taken[who])}, ".3f")


def fill_one_queue(plane):
    """Has all the Workloads wait in one ClusterQueue, so none can be left unread.

    Returns a namespace that has only j0, one that has all the rest, and a new Job's manifest.
    """
    scenes = quiet, crowded = new_scene(plane), new_scene(plane)
    for scene in scenes:
        scene.add_queue("shared", gpus=8)
    used = [{"name": "any", "resources": [{"name": GPU, "total": 8}]}]
    plane.client.patch(
        "clusterqueues", "", "shared", {"status": {"flavorsReservation": used}}, "status"
    )
    plane.client.create(
        "resourceflavors", "", {"kind": "ResourceFlavor", "metadata": {"name": "any"}}
    )
    template = real_template()
    for container in template["spec"]["containers"]:
        container["resources"] = {"limits": {GPU: 1}}

    def add(number):
        own = {
            "metadata": {"labels": {"job": str(number)}},
            "spec": template["spec"] | {"hostname": f"j{number}"},
        }
        workload = _of_a_job(
            f"j{number}", [{"name": "main", "count": 1, "template": own}], objects.QUEUE
        )
        plane.client.create("workloads", (crowded if number else quiet).namespace, workload)

    each(add, range(WORKLOADS))
    labels = {objects.KUEUE + "queue-name": objects.QUEUE}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "new", "labels": labels}}
    job["spec"] = {"template": {"spec": template["spec"] | {"restartPolicy": "Never"}}}
    (manifest := plane.directory / "job.json").write_text(json.dumps(job))
    return quiet.namespace, crowded.namespace, manifest


@on_a_sandbox
def questions(plane, rounds, _panels):
    quiet, crowded, manifest = fill_one_queue(plane)
    commands = {
        "kubectl": ("kubectl", "get", "workloads.kueue.x-k8s.io", "-A", "-o", "json"),
    }
    for where, namespace, name in (("another", quiet, "job/j0"), ("the job's", crowded, "job/j1")):
        among = f"with {WORKLOADS:,} Workloads in {where} namespace"
        commands[f"`explain job/NAME` {among}"] = (*MODULE, "explain", name, "-n", namespace)
        commands[f"`preflight` {among}"] = (*MODULE, "preflight", "-f", manifest, "-n", namespace)
    taken, variables = defaultdict(list), with_kubectl(plane.kubeconfig, HOME=plane.directory)
    for turn in range(rounds):
        for name in in_turns(list(commands), turn):
            started = time.perf_counter()
            subprocess.run(commands[name], env=variables, check=True, stdout=subprocess.DEVNULL)
            taken[name].append(time.perf_counter() - started)
    for name in list(commands)[1:]:
        share = {OURS: ratio(taken[name], taken["kubectl"])}
        row(f"{name}, times `kubectl get`", share, ".2f", at_most=0.5)
