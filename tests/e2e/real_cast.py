"""The stories' cast on a real cluster: Kueue and the kubelet act, and this only waits for them."""

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import objects, wait_for

_PATIENCE = 180  # the first pod has an image to pull


def queues(name):
    """A flavor, a ClusterQueue and a LocalQueue, as (resource, namespace, object)."""
    flavors = [{"name": name, "resources": [{"name": "cpu", "nominalQuota": 1}]}]
    groups = [{"coveredResources": ["cpu"], "flavors": flavors}]
    cluster = {"spec": {"namespaceSelector": {}, "resourceGroups": groups}}
    local = {"metadata": {"name": objects.QUEUE}, "spec": {"clusterQueue": name}}
    return [
        ("resourceflavors", "", {"kind": "ResourceFlavor", "metadata": {"name": name}}),
        ("clusterqueues", "", {"kind": "ClusterQueue", "metadata": {"name": name}, **cluster}),
        ("localqueues", name, {"kind": "LocalQueue", **local}),
    ]


class RealCast:
    def __init__(self, client):
        self.client = client

    def open_namespace(self, namespace):
        self.client.create("namespaces", "", {"metadata": {"name": namespace}})
        wait_for(lambda: self.client.get("serviceaccounts", namespace, "default"), "its account")
        for queue in queues(namespace):
            wait_for(lambda queue=queue: self._created(*queue), "Kueue's webhooks", _PATIENCE)

    def submitted(self, template):
        return template

    def admit(self, namespace, group, names):
        for name in names:
            self._await(namespace, name, "start", lambda pod: pod and _phase(pod) != "Pending")

    def evict(self, namespace, group, names):
        for name in names:
            self._await(namespace, name, "be deleted", _deleted)

    def readmit(self, namespace, group, size):
        """Kueue does so in its own time, and no release may depend on when."""

    def fail(self, namespace, name, seconds_ago):
        self._await(namespace, name, "fail", lambda pod: pod and _phase(pod) == "Failed")

    def stop(self, namespace, name):
        def exited(pod):  # or has been released already, and perhaps recreated
            return not pod or not _deleted(pod) or _phase(pod) == "Succeeded"

        self._await(namespace, name, "exit", exited)

    def _created(self, resource, namespace, body):
        try:
            return self.client.create(resource, namespace, body)
        except ApiError as error:
            if error.code != 500:  # a webhook that has no endpoint yet
                raise
            return None

    def _await(self, namespace, name, what, holds):
        def condition():
            return holds(self.client.get("pods", namespace, name))

        wait_for(condition, f"{namespace}/{name} to {what}", _PATIENCE)


def _phase(pod):
    return pod["status"]["phase"]


def _deleted(pod):
    return not pod or "deletionTimestamp" in pod["metadata"]
