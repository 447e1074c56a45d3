"""Builds pods and Workloads as a user would write them."""

from datetime import UTC, datetime, timedelta

from podfinalizer.sandbox.client import Object

KUEUE = "kueue.x-k8s.io/"
QUEUE = "team"
ROLE = "worker"
NODE = "node-1"
IMAGE = "busybox:1.37"

# What a container does on SIGTERM. The kubelet's stand-in reads its exit code from here too.
EXITS_WHEN_ASKED = "exit 0"
EXITS_143 = "exit 143"
LINGERS = ""
# On a real node, SIGUSR1 has the container fail, and SIGUSR2 has it succeed.
_SCRIPT = "trap 'exit 1' USR1; trap 'exit 0' USR2; trap '{}' TERM; sleep 9999 & wait"


def exit_code_when_asked(pod: Object) -> int:
    return 143 if any(EXITS_143 in word for word in pod["spec"]["containers"][0]["args"]) else 0


def pod_template(
    group: str, size: int, on_term: str = EXITS_WHEN_ASKED, serving: bool = False
) -> Object:
    annotations = {KUEUE + "pod-group-total-count": str(size), KUEUE + "role-hash": ROLE}
    if serving:
        annotations[KUEUE + "pod-group-serving"] = "true"
    container = {
        "name": "main",
        "image": IMAGE,
        "args": ["sh", "-c", _SCRIPT.format(on_term)],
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
            "terminationGracePeriodSeconds": 600 if on_term == LINGERS else 30,
        },
    }


def named(name: str, template: Object) -> Object:
    return {**template, "metadata": {**template["metadata"], "name": name}}


def statefulset(name: str, template: Object, replicas: int) -> Object:
    # Parallel, since a group is admitted only once it is whole.
    return _parent(name, template, replicas, serviceName=name, podManagementPolicy="Parallel")


def deployment(name: str, template: Object, replicas: int) -> Object:
    # Kueue deletes a surge pod as excess.
    rolling = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    return _parent(name, template, replicas, strategy=rolling)


def _parent(name: str, template: Object, replicas: int, **spec: object) -> Object:
    labels = {**template["metadata"]["labels"], "app": name}
    return {
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {**template["metadata"], "labels": labels},
                "spec": {**template["spec"], "restartPolicy": "Always"},
            },
            **spec,
        },
    }


def workload(name: str, size: int) -> Object:
    template = {"spec": pod_template(name, size)["spec"]}
    return {
        "kind": "Workload",
        "metadata": {"name": name, "annotations": {KUEUE + "is-group-workload": "true"}},
        "spec": {
            "queueName": QUEUE,
            "podSets": [{"name": ROLE, "count": size, "template": template}],
        },
    }


def condition(kind: str, reason: str, status: bool = True, seconds_ago: int = 0) -> Object:
    return {
        "type": kind,
        "status": str(status),
        "reason": reason,
        "message": "",
        "lastTransitionTime": timestamp(seconds_ago),
    }


def timestamp(seconds_ago: int = 0) -> str:
    return (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")
