"""Stands in for the scheduler and the kubelet, by writing what they would write."""

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox.client import Client, Object
from podfinalizer.sandbox.objects import NODE, condition, exit_code_when_asked, timestamp


class KubeletStandIn:
    def __init__(self, client: Client) -> None:
        self.client = client

    def register_node(self, name: str = NODE) -> None:
        self.client.create("nodes", "", {"metadata": {"name": name}})
        ready = {"status": {"conditions": [condition("Ready", "KubeletReady")]}}
        self.client.patch("nodes", "", name, ready, "status")

    def start(self, pod: Object) -> None:
        namespace = pod["metadata"]["namespace"]
        name = pod["metadata"]["name"]
        if not pod["spec"].get("nodeName"):
            binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": NODE}}
            target = self.client.path("pods", namespace, name) + "/binding"
            self.client.api.request("create", target, body=binding)
        self.set_status(namespace, name, {"phase": "Running", "startTime": timestamp()})

    def fail(self, namespace: str, name: str, seconds_ago: int = 0) -> None:
        unready = condition("ContainersReady", "PodFailed", False, seconds_ago)
        self.set_status(namespace, name, {"phase": "Failed", "conditions": [unready]})

    def stop(self, namespace: str, name: str) -> None:
        """Take the kubelet's two steps on a deleted pod: the final phase, then the final delete."""
        if pod := self.client.get("pods", namespace, name):
            phase = "Failed" if exit_code_when_asked(pod) else "Succeeded"
            self.final_delete(self.set_status(namespace, name, {"phase": phase}))

    def final_delete(self, pod: Object) -> None:
        meta = pod["metadata"]
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
        try:
            target = self.client.path("pods", meta["namespace"], meta["name"])
            self.client.api.request("delete", target, body=options)
        except ApiError as error:
            if error.code not in (404, 409):  # it has vanished, or has a successor already
                raise

    def set_status(self, namespace: str, name: str, status: Object) -> Object:
        return self.client.patch("pods", namespace, name, {"status": status}, "status")
