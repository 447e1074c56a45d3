"""Memory and CPU at Kubernetes' limit, from recorded API bytes: etcd would take too long to fill.

One pod and one Workload are recorded from the sandbox, and served again under other names.
"""

import json
import statistics
import threading
import time
import uuid
from collections import defaultdict
from urllib.parse import urlsplit

from bench.figures import ratio, row
from bench.instruments import BOTH, OURS, await_idle, controller, in_turns
from bench.scene import new_scene, on_a_sandbox
from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.objects import KUEUE, timestamp
from tests.support.command import memory as memory_of
from tests.support.proxy import Proxy, status

LIMIT = 150_000
MIB = 1 << 20


def _uid(number):
    return str(uuid.UUID(int=number)).encode()


class Recording:
    def __init__(self, scene, pods, group_size, due=False):
        """A group size of 1 gives pods in no group, each with a Workload of its own."""
        self.counts = {"pods": pods, "workloads": pods // group_size}
        self.size = group_size
        self.phase = b"Running"
        self.due = due
        pod, workload = scene.pod("g0-0"), scene.workload("g0")
        pod["metadata"] |= {"name": "@name", "uid": "@uid"}
        pod["metadata"]["labels"][KUEUE + "pod-group-name"] = "@group"
        pod["spec"]["nodeName"], pod["status"]["phase"] = "@node", "@phase"
        if due:
            self.phase, pod["metadata"]["deletionTimestamp"] = b"Succeeded", timestamp(600)
        workload["metadata"] |= {"name": "@group", "ownerReferences": ["@owners"]}
        if group_size == 1:
            del pod["metadata"]["labels"][KUEUE + "pod-group-name"]
            del workload["metadata"]["annotations"]
        self._pod, self._workload = (
            json.dumps(x, separators=(",", ":")).encode() for x in (pod, workload)
        )

    def pods(self, number):
        name = b"inference-server-7c55f4d784-%06d" % number
        named = self._pod.replace(b"@name", name).replace(b"@uid", _uid(number))
        placed = named.replace(b"@node", b"gpu-node-%04d" % (number % 5000))
        return placed.replace(b"@group", self._group(number // self.size)).replace(
            b"@phase", self.phase
        )

    def workloads(self, number):
        owner = b'{"apiVersion":"v1","kind":"Pod","name":"a-pod",%s"uid":"%s"}'
        controls = b'"controller":true,' if self.size == 1 else b""
        members = range(number * self.size, (number + 1) * self.size)
        owners = b",".join(owner % (controls, _uid(member)) for member in members)
        return self._workload.replace(b"@group", self._group(number)).replace(b'"@owners"', owners)

    def _group(self, number):
        form = b"pod-inference-server-%06d-1f0aa" if self.size == 1 else b"inference-group-%06d"
        return form % number

    def page(self, resource, query):
        start, total = int(query.get("continue", 0)), self.counts[resource]
        end = min(start + int(query["limit"]), total)
        meta = {"resourceVersion": "1", "continue": str(end) if end < total else ""}
        items = b",".join(map(getattr(self, resource), range(start, end)))
        return b'{"metadata":%s,"items":[%s]}' % (json.dumps(meta).encode(), items)


def footprint(scene, who, recording, relist):
    """Memory in bytes after the first list and at its peak, and CPU for that list.

    With `relist`, the peak covers a scrape, and a second list in which every pod has changed.
    """
    proxy, expire = Proxy(scene.plane, scene.plane.directory / "replay"), threading.Event()
    expired, listing = set(), threading.Event()

    def serve(exchange):
        resource = urlsplit(exchange.path).path.rpartition("/")[2]
        if exchange.verb != "watch":
            listing.wait()  # until start-up is over, so that it is not counted
            return exchange.answer(200, recording.page(resource, exchange.query))
        exchange.begin_stream()
        if resource not in expired and expire.wait(20):
            expired.add(resource)
            exchange.send_chunk(
                json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n"
            )
        elif resource in expired:
            proxy.closing.wait(20)
        return exchange.send_chunk(b"")

    proxy.inject(
        serve, when=lambda e: e.resource != "namespaces" and e.query.keys() & {"limit", "watch"}
    )
    try:
        # What is replayed cannot be released, so the controller is only let try.
        flags = ("--dry-run", "--qps=50") if recording.due else ()
        with controller(who, proxy.kubeconfig, *flags) as running:
            running.await_log("listening")
            started = await_idle(running)
            listing.set()
            wait_for(lambda: both(running, "synced"), "the first lists", 300)
            if recording.due:
                return scrapes(running, recording.counts["pods"])
            result = {
                "cpu": await_idle(running) - started,
                "synced": memory_of(running, "VmRSS"),
            }
            assert running.metric("cache_objects", resource="pods") == recording.counts["pods"]
            if not relist:
                return result
            recording.phase = b"Pending"
            expire.set()
            wait_for(lambda: both(running, "recovered"), "the second lists", 300)
            running.samples()
            return {**result, "peak": memory_of(running, "VmHWM")}
    finally:
        proxy.close()


def scrapes(running, pods):
    """The slowest, until one has counted the pods."""
    taken = []

    def counted():
        started = time.perf_counter()
        due = running.metric("pods_due")
        taken.append(time.perf_counter() - started)
        return due > pods * 0.9

    wait_for(counted, "the due pods to be counted", 300)
    return {"scrape": max(taken), "peak": memory_of(running, "VmHWM")}


def both(running, event):
    return {"pods", "workloads"} <= {entry["resource"] for entry in running.logged(event)}


@on_a_sandbox
def memory(plane, rounds, _panels):
    scene = new_scene(plane)
    scene.add_groups(1, 10)
    for shape, size in {"in groups of 10": 10, "in no group": 1}.items():
        runs = defaultdict(list)
        for turn, count in ((turn, n) for turn in range(rounds) for n in (LIMIT // 10, LIMIT)):
            for who in in_turns(BOTH, turn):
                recording = Recording(scene, count, size)
                runs[who, count].append(
                    footprint(scene, who, recording, (turn, count) == (0, LIMIT))
                )

        def of(who, count, figure, runs=runs):
            return [run[figure] for run in runs[who, count] if figure in run]

        peaks = {who: max(of(who, LIMIT, "peak")) / MIB for who in BOTH}
        row(f"Peak at {LIMIT:,} pods {shape}", peaks, ".0f", " MiB", at_most=160)
        sizes = {
            who: [statistics.median(of(who, n, "synced")) for n in (LIMIT // 10, LIMIT)]
            for who in BOTH
        }
        each = {who: (whole - tenth) / (LIMIT * 0.9) for who, (tenth, whole) in sizes.items()}
        row(f"Memory for each pod {shape}", each, ".0f", " bytes")
        growth = {who: ratio(of(who, LIMIT, "cpu"), of(who, LIMIT // 10, "cpu")) for who in BOTH}
        row(f"CPU to list ten times the pods {shape}, times", growth, ".1f", at_most=10.5)
        spent = {who: statistics.median(of(who, LIMIT, "cpu")) for who in BOTH}
        row(f"CPU to list {LIMIT:,} pods {shape}", spent, ".1f", " s")
        stuck = footprint(scene, OURS, Recording(scene, LIMIT, size, due=True), relist=False)
        row(
            f"A scrape with {LIMIT:,} pods due {shape}",
            {OURS: stuck["scrape"]},
            ".2f",
            " s",
            at_most=1,
        )
        row(f"Peak with {LIMIT:,} pods due {shape}", {OURS: stuck["peak"] / MIB}, ".0f", " MiB")
