"""What operators run: the default flags, with each patch going through a real Kueue's webhook."""

import time
from types import SimpleNamespace

from bench.figures import row
from bench.instruments import VERSIONS, Disappearances, controller
from bench.scene import new_scene
from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.objects import KUEUE
from tests.e2e import install
from tests.e2e.clusters import node
from tests.support.stage import each

PODS = 2000


def _add(scene, name, group):
    """With Kueue's finalizer but no queue, so that Kueue sees each write and leaves it alone."""
    pod = objects.named(name, scene.placed(objects.pod_template(group, 10)))
    pod["metadata"]["labels"] = {KUEUE + "pod-group-name": group}
    pod["spec"]["nodeName"] = "elsewhere"
    scene.client.create("pods", scene.namespace, pod)


def _measure(plane, who):
    big, other = new_scene(plane), new_scene(plane)
    for scene in (big, other):
        wait_for(lambda s=scene: s.client.get("serviceaccounts", s.namespace, "default"), "it")

    def add_stuck(number):
        _add(big, f"pod-{number}", f"g{number // 10}")
        big.client.delete("pods", big.namespace, f"pod-{number}", grace=0)
        big.kubelet.fail(big.namespace, f"pod-{number}")

    each(add_stuck, range(PODS))
    _add(other, "db-0", "db")
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db"}
    owned = {"metadata": {"ownerReferences": [owner | {"controller": True}]}}
    with (
        Disappearances(big.client, big.namespace) as drained,
        Disappearances(other.client, other.namespace) as gone,
        controller(who, plane.kubeconfig, "--qps=50") as running,
    ):
        times = [drained.next() for _ in range(100)]
        other.client.patch("pods", other.namespace, "db-0", owned)  # earlier, it would be collected
        asked = time.perf_counter()
        other.client.delete("pods", other.namespace, "db-0", grace=0)
        delay = gone.next() - asked
        times += [drained.next() for _ in range(PODS - 100)]
        running.await_log("released", pod="db-0", rule="statefulset")  # and not by Kueue
    return times[-1] - times[0], delay


def defaults(_rounds, _panels):
    with node.cluster(failed=bool) as cluster:
        install.kueue(cluster)
        plane = SimpleNamespace(client=cluster.client, kubeconfig=cluster.kubeconfig)
        taken = {who: _measure(plane, who) for who in VERSIONS}
    for place, what in enumerate([f"{PODS:,} pods", "An urgent pod elsewhere, meanwhile"]):
        figures = {who: taken[who][place] for who in VERSIONS}
        row(f"{what}, at the defaults, beside Kueue", figures, ".2f", " s")
