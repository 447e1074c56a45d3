"""Stands in for Kueue, by writing what it would write.

It does only what it is told, and never removes a finalizer.
"""

import copy

from podfinalizer.objects.pods import FINALIZER
from podfinalizer.sandbox import objects
from podfinalizer.sandbox.client import Client, Object
from podfinalizer.sandbox.objects import KUEUE, ROLE, condition

_GPUS_PER_POD = 4


class KueueStandIn:
    def __init__(self, client: Client) -> None:
        self.client = client

    def open_queue(self, namespace: str) -> None:
        """Do nothing, since the stand-in's quota has no end."""

    def submitted(self, template: Object) -> Object:
        """Return the pod as Kueue's webhook would leave it."""
        pod = copy.deepcopy(template)
        pod["metadata"]["finalizers"] = [FINALIZER]
        pod["metadata"]["labels"][KUEUE + "managed"] = "true"
        pod["spec"]["schedulingGates"] = [{"name": KUEUE + "admission"}]
        return pod

    def enqueue(self, namespace: str, group: str, pods: list[Object]) -> None:
        """Make the Workload if need be, and adopt the pods."""
        if not self.client.get("workloads", namespace, group):
            self.client.create("workloads", namespace, objects.workload(group, _size(pods)))
        self.adopt(namespace, group, pods)

    def admit(self, namespace: str, group: str, pods: list[Object]) -> None:
        self.enqueue(namespace, group, pods)
        self.readmit(namespace, group, _size(pods))
        for pod in pods:
            if pod["spec"].get("schedulingGates"):
                ungated = {"spec": {"schedulingGates": None}}
                self.client.patch("pods", namespace, pod["metadata"]["name"], ungated)

    def adopt(self, namespace: str, group: str, pods: list[Object]) -> None:
        workload = self.client.get("workloads", namespace, group) or {"metadata": {}}
        owners = {owner["uid"]: owner for owner in workload["metadata"].get("ownerReferences", [])}
        for pod in pods:
            name = pod["metadata"]["name"]
            uid = pod["metadata"]["uid"]
            owners[uid] = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
        change = {"metadata": {"ownerReferences": list(owners.values())}}
        self.client.patch("workloads", namespace, group, change)

    def readmit(self, namespace: str, group: str, size: int) -> None:
        usage = {"nvidia.com/gpu": str(size * _GPUS_PER_POD)}
        assignments = [{"name": ROLE, "count": size, "resourceUsage": usage}]
        self._set_status(
            namespace,
            group,
            admission={"clusterQueue": "gpus", "podSetAssignments": assignments},
            conditions=[
                condition("Admitted", "Admitted"),
                condition("Evicted", "Readmitted", False),
            ],
        )

    def evict(
        self, namespace: str, group: str, names: list[str], cause: str = "Deactivated"
    ) -> None:
        self._set_status(namespace, group, conditions=[condition("Evicted", cause)])
        target = condition("TerminationTarget", f"WorkloadEvictedDueTo{cause}")
        for name in names:
            marked = {"status": {"conditions": [target]}}
            self.client.patch("pods", namespace, name, marked, "status")
            self.client.delete("pods", namespace, name)

    def finish(self, namespace: str, group: str) -> None:
        self._set_status(namespace, group, conditions=[condition("Finished", "Succeeded")])

    def _set_status(self, namespace: str, group: str, **status: object) -> None:
        self.client.patch("workloads", namespace, group, {"status": status}, "status")


def _size(pods: list[Object]) -> int:
    return int(pods[0]["metadata"]["annotations"][KUEUE + "pod-group-total-count"])
