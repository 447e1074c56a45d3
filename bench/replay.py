"""Memory and CPU at Kubernetes' limit, from recorded API bytes: etcd would take too long to fill.

One pod and one Workload are recorded from the sandbox, and served again under other names.
"""

import json
import threading
import uuid
from urllib.parse import urlsplit

from bench.instruments import await_idle, cpu, ours
from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.objects import KUEUE
from tests.support.command import memory
from tests.support.proxy import Proxy, status


def _uid(number):
    return str(uuid.UUID(int=number)).encode()


class Recording:
    def __init__(self, scene, pods, group_size, kueues=True):
        """A group size of 1 gives pods in no group, each with a Workload of its own."""
        self.counts = {"pods": pods, "workloads": pods // group_size if kueues else 0}
        self.kept = sum(self.counts.values()) if kueues else 0
        self.size = group_size
        self.phase = b"Running"
        pod, workload = scene.pod("g0-0"), scene.workload("g0")
        pod["metadata"] |= {"name": "@name", "uid": "@uid"}
        pod["metadata"]["labels"][KUEUE + "pod-group-name"] = "@group"
        pod["spec"]["nodeName"], pod["status"]["phase"] = "@node", "@phase"
        workload["metadata"] |= {"name": "@group", "ownerReferences": ["@owners"]}
        if group_size == 1 or not kueues:
            del pod["metadata"]["labels"][KUEUE + "pod-group-name"]
            del workload["metadata"]["annotations"]
        if not kueues:
            del pod["metadata"]["finalizers"]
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
        owner = b'{"apiVersion":"v1","kind":"Pod","name":"a-pod","uid":"%s"}'
        members = range(number * self.size, (number + 1) * self.size)
        owners = b",".join(owner % _uid(member) for member in members)
        return self._workload.replace(b"@group", self._group(number)).replace(b'"@owners"', owners)

    def _group(self, number):
        return b"inference-server-group-%06d" % number

    def page(self, resource, query):
        start, total = int(query.get("continue", 0)), self.counts[resource]
        end = min(start + int(query["limit"]), total)
        meta = {"resourceVersion": "1", "continue": str(end) if end < total else ""}
        items = b",".join(map(getattr(self, resource), range(start, end)))
        return b'{"metadata":%s,"items":[%s]}' % (json.dumps(meta).encode(), items)


def footprint(scene, recording):
    """Memory in bytes after the first list and at its peak, and CPU for that list.

    The peak covers a scrape, and a relist of both resources in which every pod has changed.
    """
    proxy, expire = Proxy(scene.plane, scene.plane.directory / "replay"), threading.Event()
    expired = set()

    def serve(exchange):
        resource = urlsplit(exchange.path).path.rpartition("/")[2]
        if exchange.verb != "watch":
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
        serve, when=lambda exchange: "limit" in exchange.query or "watch" in exchange.query
    )
    try:
        with ours(proxy.kubeconfig) as controller:
            controller.await_log("starting")
            started = cpu(controller)
            wait_for(lambda: len(controller.logged("synced")) == 2, "the first lists", 300)
            result = {
                "cpu": await_idle(controller) - started,
                "synced": memory(controller, "VmRSS"),
            }
            cached = controller.metric("cache_objects")
            assert cached == recording.kept, cached
            recording.phase = b"Pending"
            expire.set()
            wait_for(lambda: len(controller.logged("recovered")) == 2, "the second lists", 300)
            controller.samples()
            return {**result, "peak": memory(controller, "VmHWM")}
    finally:
        proxy.close()
