"""The user in a story, with a Kueue and a kubelet. Each of those is real or a stand-in.

A stand-in makes a thing happen. For a real one, the same method waits until it has.
"""

from dataclasses import dataclass
from typing import Protocol

from podfinalizer.kueue.release import RELEASED
from podfinalizer.objects.pods import FINALIZER
from podfinalizer.sandbox import SandboxError, wait_for
from podfinalizer.sandbox.client import Client, Object
from podfinalizer.sandbox.objects import KUEUE, named

_PATIENCE = 180  # a first pod may have an image to pull


class Kueue(Protocol):
    def open_queue(self, namespace: str) -> None: ...
    def submitted(self, template: Object) -> Object: ...
    def enqueue(self, namespace: str, group: str, pods: list[Object]) -> None: ...
    def admit(self, namespace: str, group: str, pods: list[Object]) -> None: ...
    def evict(self, namespace: str, group: str, names: list[str]) -> None: ...
    def readmit(self, namespace: str, group: str, size: int) -> None: ...
    def finish(self, namespace: str, group: str) -> None: ...


class Kubelet(Protocol):
    def start(self, pod: Object) -> None: ...
    def fail(self, namespace: str, name: str, seconds_ago: int = 0) -> None: ...
    def stop(self, namespace: str, name: str) -> None: ...


@dataclass(frozen=True)
class Tenant:
    """Works in one namespace."""

    client: Client
    kueue: Kueue
    kubelet: Kubelet
    namespace: str

    def open_namespace(self) -> None:
        self.client.create("namespaces", "", {"metadata": {"name": self.namespace}})
        wait_for(lambda: self.get("serviceaccounts", "default"), "the namespace's account")
        self.kueue.open_queue(self.namespace)

    def get(self, resource: str, name: str) -> Object | None:
        return self.client.get(resource, self.namespace, name)

    def uid(self, resource: str, name: str) -> str | None:
        found = self.get(resource, name)
        return str(found["metadata"]["uid"]) if found else None

    def submit(self, name: str, template: Object) -> Object:
        pod = named(name, self.kueue.submitted(template))
        return self.client.create("pods", self.namespace, pod)

    def delete(self, name: str, resource: str = "pods") -> None:
        self.client.delete(resource, self.namespace, name)

    def set_active(self, group: str, active: bool) -> None:
        self.client.patch("workloads", self.namespace, group, {"spec": {"active": active}})

    def live_pods(self, group: str) -> list[Object]:
        return [
            pod
            for pod in self.client.items("pods", self.namespace)
            if pod["metadata"].get("labels", {}).get(KUEUE + "pod-group-name") == group
            and "deletionTimestamp" not in pod["metadata"]
            and pod["status"]["phase"] in ("Pending", "Running")
        ]

    def await_running(self, group: str, count: int) -> dict[str, str]:
        """Have the group admitted and started, and return the UIDs of its live pods by name."""

        def running() -> dict[str, str] | None:
            pods = self.live_pods(group)
            pending = [pod for pod in pods if pod["status"]["phase"] == "Pending"]
            if len(pods) != count:
                return None
            if not pending:
                return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in pods}
            if any(pod["spec"].get("schedulingGates") for pod in pending):
                self.kueue.admit(self.namespace, group, pods)
            else:
                for pod in pending:
                    self.kubelet.start(pod)
            return None

        return wait_for(running, f"{count} pods of {self.namespace}/{group} to run", _PATIENCE)

    def await_gone(self, resource: str, name: str, uid: str | None) -> None:
        wait_for(lambda: self.uid(resource, name) != uid, f"{resource}/{name} to go")

    def releases(self) -> dict[str, str]:
        """Return the notes of podfinalizer's releases, by the pod's UID."""
        return {
            event["involvedObject"]["uid"]: event["message"]
            for event in self.client.items("events", self.namespace)
            if event.get("reportingComponent") == "podfinalizer" and event["reason"] == RELEASED
        }

    def await_release(self, name: str, uid: str, rule: str) -> None:
        """Wait for the pod to vanish, and for the Event that shows it was podfinalizer's doing."""
        self.await_gone("pods", name, uid)
        note = wait_for(lambda: self.releases().get(uid), f"podfinalizer's Event on {name}")
        if f"by rule {rule}" not in note:
            raise SandboxError(f"{name} should have been released as {rule}: {note}")

    def insist_on_finalizer(self, name: str, uid: str) -> None:
        meta = (self.get("pods", name) or {}).get("metadata", {})
        if meta.get("uid") != uid or FINALIZER not in meta.get("finalizers", []):
            raise SandboxError(f"{self.namespace}/{name} should still have its finalizer")

    def insist_on_workload(self, group: str, uid: str | None) -> None:
        meta = (self.get("workloads", group) or {}).get("metadata", {})
        if not uid or meta.get("uid") != uid or "deletionTimestamp" in meta:
            raise SandboxError(f"the group {group} has lost its Workload")
