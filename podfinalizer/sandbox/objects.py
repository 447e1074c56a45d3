"""Builds pods and Workloads as a user would write them."""

from podfinalizer.sandbox.client import Object

KUEUE = "kueue.x-k8s.io/"
QUEUE = "team"
ROLE = "worker"
IMAGE = "busybox:1.37"

# What the container does on a real node. The stand-in goes by the same scripts.
EXITS_WHEN_ASKED = "trap 'exit 0' TERM; sleep 9999 & wait"
LINGERS = "trap '' TERM; sleep 9999"
FAILS = "exit 1"
FAILS_LATER = "sleep 20; exit 1"


def pod_template(
    group: str, size: int, script: str = EXITS_WHEN_ASKED, serving: bool = False
) -> Object:
    annotations = {KUEUE + "pod-group-total-count": str(size), KUEUE + "role-hash": ROLE}
    if serving:
        annotations[KUEUE + "pod-group-serving"] = "true"
    container = {
        "name": "main",
        "image": IMAGE,
        "command": ["sh", "-c", script],
        "resources": {"requests": {"cpu": "10m"}},
    }
    return {
        "metadata": {
            "labels": {KUEUE + "queue-name": QUEUE, KUEUE + "pod-group-name": group},
            "annotations": annotations,
        },
        "spec": {
            "containers": [container],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 600,
        },
    }


def named(name: str, template: Object) -> Object:
    return {**template, "metadata": {**template["metadata"], "name": name}}


def statefulset(name: str, template: Object, replicas: int) -> Object:
    return {
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "serviceName": name,
            "podManagementPolicy": "Parallel",  # a group is admitted only once it is whole
            "selector": {"matchLabels": {KUEUE + "pod-group-name": name}},
            "template": {**template, "spec": {**template["spec"], "restartPolicy": "Always"}},
        },
    }


def workload(name: str, size: int) -> Object:
    template = {"spec": pod_template(name, size)["spec"]}
    return {
        "kind": "Workload",
        "metadata": {"name": name},
        "spec": {
            "queueName": QUEUE,
            "podSets": [{"name": ROLE, "count": size, "template": template}],
        },
    }
