"""A real Kueue and a real kubelet for a story. They act, and these only wait for them."""

import time
from datetime import datetime

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import objects, wait_for
from tests.support.shipped import kubectl


class RealKueue:
    def __init__(self, client):
        self.client = client

    def open_queue(self, namespace):
        flavors = [{"name": namespace, "resources": [{"name": "cpu", "nominalQuota": 1}]}]
        quota = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
        }
        self._create("ResourceFlavor", "", namespace, {})
        self._create("ClusterQueue", "", namespace, quota)
        self._create("LocalQueue", namespace, objects.QUEUE, {"clusterQueue": namespace})

    def submitted(self, template):
        return template

    def enqueue(self, namespace, group, pods):
        wait_for(lambda: self.client.get("workloads", namespace, group), f"{group}'s Workload")

    def admit(self, namespace, group, pods):
        """The tenant waits for the pods to run."""

    def evict(self, namespace, group, names):
        for name in names:
            _await_pod(self.client, namespace, name, "be deleted", _deleted)

    def preempt(self, namespace, group, names):
        """An urgent pod asks for the whole queue, and is withdrawn once it has had its effect."""
        priority = {"kind": "PriorityClass", "metadata": {"name": namespace}, "value": 100}
        self.client.create("priorityclasses", "", priority)
        pod = objects.pod_template("", 1)
        labels = {objects.KUEUE + "queue-name": objects.QUEUE}
        pod["metadata"] = {"name": "urgent", "labels": labels}
        pod["spec"]["priorityClassName"] = namespace
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1"
        self.client.create("pods", namespace, pod)
        self.evict(namespace, group, names)
        self.client.delete("pods", namespace, "urgent")

    def readmit(self, namespace, group, size):
        """Kueue does so in its own time, and no release may depend on when."""

    def finish(self, namespace, group):
        def finished():
            status = self.client.get("workloads", namespace, group)["status"]
            return any(condition["type"] == "Finished" for condition in status["conditions"])

        wait_for(finished, f"{group}'s Workload to finish")

    def _create(self, kind, namespace, name, spec):
        body = {"kind": kind, "metadata": {"name": name}, "spec": spec}

        def created():
            try:
                return self.client.create(f"{kind.lower()}s", namespace, body)
            except ApiError as error:
                if error.code != 500:  # a webhook that has no endpoint yet
                    raise
                return None

        wait_for(created, "Kueue's webhooks", 180)


class RealKubelet:
    def __init__(self, cluster):
        self.client, self.kubeconfig = cluster.client, cluster.kubeconfig

    def start(self, pod):
        """The tenant waits for the pod to run."""

    def succeed(self, namespace, name):
        self._signal(namespace, name, "USR2", "Succeeded")

    def fail(self, namespace, name, seconds_ago=0):
        pod = self._signal(namespace, name, "USR1", "Failed")
        # Kubernetes keeps whole seconds, and the order of two failures matters.
        latest = max(each["lastTransitionTime"] for each in pod["status"]["conditions"])
        next_second = datetime.fromisoformat(latest).timestamp() + 1
        wait_for(lambda: time.time() > next_second, "the next second")

    def stop(self, namespace, name):
        def stopped(pod):  # or released already, and perhaps recreated
            return not pod or not pod["metadata"].get("deletionGracePeriodSeconds")

        _await_pod(self.client, namespace, name, "stop", stopped)

    def _signal(self, namespace, name, signal, phase):
        # In the background, since the exec would otherwise die with the container.
        script = f"(sleep 0.2; kill -{signal} 1) >/dev/null 2>&1 &"
        kubectl(self.kubeconfig, "exec", "-n", namespace, name, "--", "sh", "-c", script)
        _await_pod(self.client, namespace, name, "end", lambda pod: pod["status"]["phase"] == phase)
        return self.client.get("pods", namespace, name)


def _await_pod(client, namespace, name, what, holds):
    wait_for(lambda: holds(client.get("pods", namespace, name)), f"{namespace}/{name} to {what}")


def _deleted(pod):
    return not pod or "deletionTimestamp" in pod["metadata"]
