"""Serves lists at Kubernetes' limit from recorded API bytes: etcd would take too long to fill.

One pod and one Workload are recorded from the sandbox, and served again under other names, UIDs,
nodes and times.
"""

import json
import threading
import time
import uuid
import zlib

from podfinalizer.sandbox.objects import KUEUE, condition
from tests.support.proxy import status

# For each shape, the size of a group; 0 for pods in no group.
SHAPES = {"running": 10, "queued": 1, "failed": 2, "due": 0, "unlike": 1}
_LACKS = "insufficient unused quota for nvidia.com/gpu in flavor {}, @lacks more needed"
_FLAVORS = ("a100-on-demand", "a100-spot", "h100-on-demand", "h100-reserved")
_WAITS = "couldn't assign flavors to pod set 4b0469f7: " + ", ".join(map(_LACKS.format, _FLAVORS))


class Recording:
    def __init__(self, pod, workload, shape, pods):
        self.pods, self.size, self.version = pods, SHAPES[shape], 0
        self._namespace = b'"%s"' % pod["metadata"]["namespace"].encode()
        self._began = int(time.time()) - 3600
        pod["metadata"] |= {"name": "@name", "uid": "@uid", "creationTimestamp": "@time"}
        pod["metadata"]["labels"][KUEUE + "pod-group-name"] = "@group"
        pod["metadata"]["annotations"][KUEUE + "pod-group-total-count"] = str(self.size)
        pod["spec"]["nodeName"] = "@node"
        workload["metadata"] |= {"name": "@group", "uid": "@uid", "creationTimestamp": "@time"}
        workload["metadata"]["ownerReferences"] = ["@owners"]
        workload["spec"]["podSets"][0]["count"] = self.size or 1
        getattr(self, f"_make_{shape}")(pod, workload)
        for each in workload["status"]["conditions"]:
            each["lastTransitionTime"] = "@time"
        texts = (json.dumps(each, separators=(",", ":")).encode() for each in (pod, workload))
        self._pod, self._workload = texts

    def _make_running(self, pod, workload):
        pass

    def _make_queued(self, pod, workload):
        pod["spec"] |= {"nodeName": None, "schedulingGates": [{"name": KUEUE + "admission"}]}
        pod["status"] = {"phase": "Pending"}
        waits = condition("QuotaReserved", "Pending", False) | {"message": _WAITS}
        unready = condition("PodsReady", "WaitForStart", False)
        unready["message"] = "Not all pods are ready or succeeded"
        asks = [{"name": "4b0469f7", "resources": {"nvidia.com/gpu": "8", "cpu": "8"}}]
        workload["status"] = {"conditions": [waits, unready], "resourceRequests": asks}

    def _make_unlike(self, pod, workload):
        """Queued, and no two groups have the same role, requests, queue or owner."""
        self._make_queued(pod, workload)
        meta = pod["metadata"]
        meta["annotations"][KUEUE + "role-hash"] = workload["spec"]["podSets"][0]["name"] = "@role"
        meta["labels"][KUEUE + "queue-name"] = workload["spec"]["queueName"] = "team-@role"
        owner = {
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "name": "@group",
            "controller": True,
        }
        meta["ownerReferences"], [asks] = [owner], workload["status"]["resourceRequests"]
        asks["name"], asks["resources"]["memory"] = "@role", "@sizeKi"

    def _make_failed(self, pod, workload):
        del pod["metadata"]["annotations"][KUEUE + "pod-group-serving"]
        pod["metadata"]["deletionTimestamp"], pod["status"]["phase"] = "@time", "Failed"
        short = condition("WaitingForReplacementPods", "PodsFailed")
        workload["status"]["conditions"].append(short | {"message": "Some Failed pods need more"})

    def _make_due(self, pod, workload):
        del pod["metadata"]["labels"][KUEUE + "pod-group-name"], workload["metadata"]["annotations"]
        pod["metadata"]["deletionTimestamp"], pod["status"]["phase"] = "@time", "Succeeded"

    def page(self, resource, query, namespace=""):
        """With a namespace, all the objects are in that one."""
        total = self.pods if resource == "pods" else self.pods // (self.size or 1)
        start = int(query.get("continue", 0))
        end = min(start + int(query["limit"]), total)
        meta = {"resourceVersion": "1", "continue": str(end) if end < total else ""}
        meta["remainingItemCount"] = total - end
        make = self._a_pod if resource == "pods" else self._a_workload
        items = b",".join(map(make, range(start, end)))
        items = items.replace(self._namespace, b'"%s"' % namespace.encode()) if namespace else items
        return b'{"metadata":%s,"items":[%s]}' % (json.dumps(meta).encode(), items)

    def _a_pod(self, number):
        name, node = b"inference-server-7c55f4d784-%06d" % number, b"node-%04d" % (number % 5000)
        text = self._pod.replace(b"@name", name).replace(b"@node", node)
        return self._filled(text, number // (self.size or 1), number)

    def _a_workload(self, number):
        owner, size = (
            b'{"apiVersion":"v1","kind":"Pod","name":"a-pod",%s"uid":"%s"}',
            self.size or 1,
        )
        controls = b"" if self.size else b'"controller":true,'
        members = range(number * size, (number + 1) * size)
        owners = b",".join(owner % (controls, _uid(member)) for member in members)
        text = self._workload.replace(b'"@owners"', owners).replace(
            b"@lacks", b"%d" % (number % 64)
        )
        return self._filled(text, number, number + 10**9)

    def _filled(self, text, group, number):
        form = b"inference-group-%06d" if self.size else b"pod-inference-server-%06d-1f0aa"
        moment = time.gmtime(self._began - group - self.version)
        text = text.replace(b"@time", time.strftime("%Y-%m-%dT%H:%M:%SZ", moment).encode())
        text = text.replace(b"@role", b"%08x" % zlib.crc32(b"%d" % group))
        text = text.replace(b"@size", b"%d" % (10**6 + group))
        return text.replace(b"@group", form % group).replace(b"@uid", _uid(number))


def _uid(number):
    return str(uuid.UUID(int=number)).encode()


class Replay:
    """The proxy's lists of pods and Workloads come from the recording, once `open` is set."""

    def __init__(self, proxy, recording):
        self.open, self._proxy, self._recording = threading.Event(), proxy, recording
        self._expire, self._expired = threading.Event(), set()
        proxy.inject(self._serve, when=lambda exchange: exchange.resource in ("pods", "workloads"))

    def change_everything(self):
        """And end both watches, so that all is listed again."""
        self._recording.version += 1
        self._expire.set()

    def _serve(self, exchange):
        resource = exchange.resource
        namespace = exchange.path.partition("/namespaces/")[2].partition("/")[0]
        if exchange.verb != "watch":
            self.open.wait()
            return exchange.answer(200, self._recording.page(resource, exchange.query, namespace))
        exchange.begin_stream()
        seconds = int(exchange.query["timeoutSeconds"])
        if resource in self._expired:
            self._proxy.closing.wait(seconds)
        elif self._expire.wait(seconds):
            self._expired.add(resource)
            exchange.send_chunk(
                json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n"
            )
        return exchange.send_chunk(b"")
