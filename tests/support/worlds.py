"""Builds queues and Workloads as a dump has them."""

import json

GPU, LONG_AGO = "nvidia.com/gpu", "2026-01-05T10:00:00Z"
API = "kueue.x-k8s.io/v1beta2"
ROLE = "couldn't assign flavors to pod set main: "
TAINT = "untolerated taint {k v NoSchedule <nil>} in flavor a"
AFFINITY = "flavor b doesn't match node affinity"
BUSY = f"insufficient unused quota for {GPU} in flavor b, 1 more needed"


def too_large(flavor, asked=8, most=4):
    sizes = f"requests (0) + current podset request ({asked}) > maximum capacity ({most})"
    return f"insufficient quota for {GPU} in flavor {flavor}, previously considered podsets {sizes}"


def condition(kind, status, reason="", message="", at=LONG_AGO):
    found = {"type": kind, "status": str(status), "reason": reason, "message": message}
    return found | {"lastTransitionTime": at}


def waiting(name="w", gpus=8, said=None, reason="Pending", namespace="ml", at=LONG_AGO, **spec):
    """A gated pod in no group, and its Workload."""
    meta = {"name": name, "namespace": namespace, "uid": name, "creationTimestamp": at}
    container = {"resources": {"limits": {GPU: gpus}}}
    pod = {
        "kind": "Pod",
        "metadata": meta | {"finalizers": ["kueue.x-k8s.io/managed"]},
        "spec": {"containers": [{}], "schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]},
        "status": {"phase": "Pending"},
    }
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": True}
    role = {"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}
    conditions = [] if said is None else [condition("QuotaReserved", False, reason, said)]
    workload = {
        "apiVersion": API,
        "kind": "Workload",
        "metadata": meta | {"name": f"pod-{name}", "ownerReferences": [owner]},
        "spec": {"queueName": "q", "podSets": [role], **spec},
        "status": {"conditions": conditions},
    }
    return [pod, workload]


def holding(name, gpus, phase="Running", kind="Pod", queue="pool", **fields):
    pod, workload = waiting(name, gpus, **fields)
    pod["spec"], pod["status"] = {"containers": [{}], "nodeName": "n"}, {"phase": phase}
    usage = [{"name": "main", "resourceUsage": {GPU: gpus}, "flavors": {GPU: "a"}}]
    workload["status"] = {
        "admission": {"clusterQueue": queue, "podSetAssignments": usage},
        "conditions": [condition("Admitted", True)],
    }
    workload["metadata"]["ownerReferences"][0]["kind"] = kind
    if kind != "Pod":
        pod["metadata"] = {"name": f"{name}-x", "namespace": pod["metadata"]["namespace"]}
        pod["metadata"]["ownerReferences"] = workload["metadata"]["ownerReferences"]
    return [pod, workload]


def local(namespace="ml", name="q", active=(True, "Ready"), **spec):
    meta, status = {"name": name, "namespace": namespace}, [condition("Active", *active)]
    found = {"apiVersion": API, "kind": "LocalQueue", "metadata": meta}
    return [found | {"spec": {"clusterQueue": "pool", **spec}, "status": {"conditions": status}}]


def cluster(name="pool", kind="ClusterQueue", active=(True, "Ready"), used=0, limits=(), **spec):
    quotas = spec.pop("quotas", {"a": 8})
    flavors = [
        {"name": flavor, "resources": [{"name": GPU, "nominalQuota": n, **dict(limits)}]}
        for flavor, n in quotas.items()
    ]
    status = {
        "conditions": [condition("Active", *active)],
        "flavorsReservation": [{"name": "a", "resources": [{"name": GPU, "total": used}]}],
    }
    found = {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "status": status}
    spec = {"namespaceSelector": {}, "resourceGroups": [{"flavors": flavors}], **spec}
    return [found | {"spec": spec}]


def first(ask, items, pod="w", *flags):
    return json.loads(ask(items, "-ojson", pod, *flags))["diagnoses"][0]


def kueue(tag):
    """Kueue's Deployment."""
    meta = {"name": "kueue-controller-manager", "namespace": "kueue-system"}
    pod = {"containers": [{"name": "manager", "image": f"kueue:{tag}"}]}
    spec = {"template": {"metadata": {}, "spec": pod}}
    return [{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": meta, "spec": spec}]


def configuration(**settings):
    """Kueue's ConfigMap."""
    frameworks = {"frameworks": ["batch/job", "pod"]}
    file = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "integrations": frameworks, **settings}
    meta = {"name": "kueue-manager-config", "namespace": "kueue-system"}
    data = {"controller_manager_config.yaml": json.dumps(file)}
    return [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}]
