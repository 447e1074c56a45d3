"""The contenders that have no cache, no rules and no log: `python -m bench.bare WHO NAMESPACE`."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from bench.floor import Floor
from podfinalizer.core.preconditions import NO_PRECONDITIONS
from podfinalizer.core.releases import Release
from podfinalizer.kube import config
from podfinalizer.kube.api import JSON, STRATEGIC_MERGE, Api, path
from podfinalizer.kube.transport import Pool
from podfinalizer.kueue import wire
from podfinalizer.kueue.cluster import CORE, release_patch
from podfinalizer.monitoring import events
from podfinalizer.objects.pods import Pod

CONNECTIONS = 8  # as many as podfinalizer has workers by default


def _pods(floor, namespace, watching):
    """With `watching`, it holds a watch open from then on, and throws its bytes away."""
    target = path(CORE, namespace, "pods")
    listed = json.load(floor.send("GET", target))
    if watching:
        since = listed["metadata"]["resourceVersion"]
        reply = floor.send("GET", f"{target}?watch=true&resourceVersion={since}")

        def discard():
            while reply.read1(1 << 16):
                pass
            os._exit(1)  # without its watch it would look better than it is

        threading.Thread(target=discard, daemon=True).start()
    return [Pod(namespace, p["metadata"]["name"], p["metadata"]["uid"]) for p in listed["items"]]


def _each(job, items):
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(job, items))


def floor(namespace, watching=False):
    client = Floor(os.environ["KUBECONFIG"])
    _each(lambda p: client.release(namespace, p.name, p.uid), _pods(client, namespace, watching))


def bare_client(namespace):
    """Each patch and each Event, encoded beforehand, through the official client's connections."""
    server, encode = config.load(None, None), msgspec.json.encode
    pool = Pool(server.route, server.target.host, CONNECTIONS)
    pods = _pods(Floor(os.environ["KUBECONFIG"]), namespace, watching=True)
    patches = [(path(CORE, namespace, "pods", p.name), encode(release_patch(p))) for p in pods]
    told = (events.released(Release(pod, "evicted", NO_PRECONDITIONS)) for pod in pods)
    records = [encode(events.body(each, time.time())) for each in told]
    target = path(events.ROOT, namespace, "events")

    def send(method, kind, target, body):
        headers = {**dict(server.headers), "Content-Type": kind}
        reply = pool.urlopen(method, target, body=body, headers=headers)
        answer = reply.read()
        assert reply.status < 300, answer

    _each(lambda patch: send("PATCH", STRATEGIC_MERGE, *patch), patches)
    for record in records:
        send("POST", JSON, target, record)


class _Line(msgspec.Struct):
    object: wire.Pod


def bare_reader(namespace):
    """Parses each event once, for the fields that the rules read, and keeps nothing."""
    api, target = Api(None, None, 1), path(CORE, namespace, "pods")
    # With no version, the server would wait for its cache to catch up with etcd, and may give up.
    since = json.loads(api.request("list", target))["metadata"]["resourceVersion"]
    for line in api.watch(target, {"watch": "true", "resourceVersion": since}, 1800):
        msgspec.json.decode(line, type=_Line)
    raise SystemExit("the watch has ended")


CONTENDERS = {
    "floor": floor,
    "watching floor": lambda namespace: floor(namespace, watching=True),
    "bare client": bare_client,
    "bare reader": bare_reader,
}

if __name__ == "__main__":
    CONTENDERS[sys.argv[1]](sys.argv[2])
    threading.Event().wait()  # its CPU is read from outside, while it lives
