"""Fills the sandbox with pods of a real size, in groups with real Workloads."""

import functools
import itertools

from podfinalizer.sandbox import objects
from podfinalizer.sandbox.control_plane import ControlPlane
from podfinalizer.sandbox.objects import condition
from tests.support.stage import Stage, each

_numbers = itertools.count()
_DIGEST = "sha256:" + "0123456789abcdef" * 4
_CONDITIONS = (
    "PodReadyToStartContainers",
    "Initialized",
    "Ready",
    "ContainersReady",
    "PodScheduled",
)


def _container(name):
    return {
        "name": name,
        "image": f"registry.example.com/ml/{name}:2.4.1",
        "args": ["--model=/models/large", "--port=8000", "--tensor-parallel-size=4"],
        "env": [
            {"name": f"SETTING_{n}", "value": f"a-value-of-usual-length-{n}"} for n in range(7)
        ],
        "ports": [{"name": name, "containerPort": 8000 + len(name)}],
        "resources": {"requests": {"cpu": "4", "memory": "16Gi"}, "limits": {"memory": "16Gi"}},
        "volumeMounts": [{"name": "models", "mountPath": "/models"}],
    }


def real_template():
    containers = [_container("server"), _container("metrics")]
    return {"spec": {"containers": containers, "volumes": [{"name": "models", "emptyDir": {}}]}}


def status(phase):
    containers = [
        {
            "name": name,
            "image": f"registry.example.com/ml/{name}:2.4.1",
            "imageID": f"registry.example.com/ml/{name}@{_DIGEST}",
            "containerID": f"containerd://{_DIGEST[7:]}",
            "ready": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": "2026-01-05T10:00:00Z"}},
        }
        for name in ("server", "metrics")
    ]
    conditions = [condition(kind, "Observed") for kind in _CONDITIONS]
    return {"phase": phase, "conditions": conditions, "containerStatuses": containers}


class Scene(Stage):
    def add_groups(self, count, size, phase="Running"):
        """Serving groups. Returns the pods' names, by group."""
        groups = {f"g{g}": [f"g{g}-{n}" for n in range(size)] for g in range(count)}

        def add(name):
            template = objects.pod_template(name.rpartition("-")[0], size, serving=True)
            template["spec"] |= real_template()["spec"]
            pod = objects.named(name, self.placed(template))
            self.client.create("pods", self.namespace, pod)
            return self.kubelet.set_status(self.namespace, name, status(phase))

        names = [name for members in groups.values() for name in members]
        self.pods = dict(zip(names, each(add, names), strict=True))
        for group, members in groups.items():
            self.kueue.admit(self.namespace, group, [self.pods[name] for name in members])
        return groups

    def add_evicted(self, count, size):
        """Groups whose pods have all exited after an eviction."""
        for group in self.add_groups(count, size, "Succeeded"):
            self.kueue.evict(self.namespace, group, [], "Preempted")

        each(self.delete, self.pods)  # a pod that has terminated gets no grace period


def sandbox():
    """With no controller manager: the garbage collector's writes would only add noise."""
    return ControlPlane(controllers=())


def on_a_sandbox(measure):
    @functools.wraps(measure)
    def run(rounds, panels):
        with sandbox() as plane:
            measure(plane, rounds, panels)

    return run


def new_scene(plane):
    return Scene(plane, f"bench-{next(_numbers)}")
