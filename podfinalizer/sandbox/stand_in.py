"""Plays the kubelet and Kueue on the sandbox, by writing what they would write.

It does only what it is told, and never lifts a finalizer.
"""

import copy
from datetime import UTC, datetime, timedelta

from podfinalizer.kube.errors import ApiError
from podfinalizer.model import FINALIZER
from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.client import Client, Object
from podfinalizer.sandbox.objects import KUEUE, ROLE

_GPUS_PER_POD = 4


class StandIn:
    def __init__(self, client: Client) -> None:
        self.client = client

    def open_namespace(self, namespace: str) -> None:
        self.client.create("namespaces", "", {"metadata": {"name": namespace}})

    def submitted(self, template: Object) -> Object:
        """The pod as Kueue's webhook and the scheduler would leave it."""
        pod = copy.deepcopy(template)
        pod["metadata"]["finalizers"] = [FINALIZER]
        pod["metadata"]["labels"][KUEUE + "managed"] = "true"
        pod["spec"]["nodeName"] = "node-1"
        return pod

    def admit(self, namespace: str, group: str, names: list[str]) -> None:
        self.admit_pods(namespace, group, [self._pod(namespace, name) for name in names])
        for name in names:
            self.set_pod_status(namespace, name, {"phase": "Running"})

    def admit_pods(self, namespace: str, group: str, pods: list[Object]) -> None:
        """Kueue makes the Workload if need be, adopts the pods, and books their quota."""
        size = int(pods[0]["metadata"]["annotations"][KUEUE + "pod-group-total-count"])
        if not self.client.get("workloads", namespace, group):
            workload = objects.workload(group, size)
            workload["metadata"]["annotations"] = {KUEUE + "is-group-workload": "true"}
            self.client.create("workloads", namespace, workload)
        self.adopt(namespace, group, pods)
        self.reserve(namespace, group, size)

    def adopt(self, namespace: str, group: str, pods: list[Object]) -> None:
        workload = self.client.get("workloads", namespace, group) or {"metadata": {}}
        owners = {owner["uid"]: owner for owner in workload["metadata"].get("ownerReferences", [])}
        for pod in pods:
            name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
            owners[uid] = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
        change = {"metadata": {"ownerReferences": list(owners.values())}}
        self.client.patch("workloads", namespace, group, change)

    def reserve(self, namespace: str, group: str, size: int) -> None:
        usage = {"nvidia.com/gpu": str(size * _GPUS_PER_POD)}
        assignments = [{"name": ROLE, "count": size, "resourceUsage": usage}]
        status = {
            "admission": {"clusterQueue": "gpus", "podSetAssignments": assignments},
            "conditions": [
                condition("Admitted", "Admitted"),
                condition("Evicted", "Readmitted", False),
            ],
        }
        self.client.patch("workloads", namespace, group, {"status": status}, "status")

    def evict(
        self, namespace: str, group: str, names: list[str], cause: str = "Deactivated"
    ) -> None:
        evicted = {"status": {"conditions": [condition("Evicted", cause)]}}
        self.client.patch("workloads", namespace, group, evicted, "status")
        for name in names:
            target = condition("TerminationTarget", f"WorkloadEvictedDueTo{cause}")
            self.set_pod_status(namespace, name, {"conditions": [target]})
            self.client.delete("pods", namespace, name)

    def readmit(self, namespace: str, group: str, size: int) -> None:
        self.reserve(namespace, group, size)

    def fail(self, namespace: str, name: str, seconds_ago: int = 0) -> None:
        unready = condition("ContainersReady", "PodFailed", False, seconds_ago)
        self.set_pod_status(namespace, name, {"phase": "Failed", "conditions": [unready]})

    def stop(self, namespace: str, name: str, phase: str = "Succeeded") -> None:
        """The kubelet's two steps on a deleted pod: the final phase, then the final delete."""
        pod = self.set_pod_status(namespace, name, {"phase": phase})
        self.final_delete(pod)

    def final_delete(self, pod: Object) -> None:
        meta = pod["metadata"]
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
        try:
            target = self.client.path("pods", meta["namespace"], meta["name"])
            self.client.api.request("delete", target, body=options)
        except ApiError as error:
            if error.code not in (404, 409):  # it has vanished, or has a successor already
                raise

    def set_pod_status(self, namespace: str, name: str, status: Object) -> Object:
        return self.client.patch("pods", namespace, name, {"status": status}, "status")

    def _pod(self, namespace: str, name: str) -> Object:
        return wait_for(lambda: self.client.get("pods", namespace, name), f"the pod {name}")


def condition(kind: str, reason: str, status: bool = True, seconds_ago: int = 0) -> Object:
    when = datetime.now(UTC) - timedelta(seconds=seconds_ago)
    return {
        "type": kind,
        "status": str(status),
        "reason": reason,
        "message": "",
        "lastTransitionTime": when.strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
