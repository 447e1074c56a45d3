"""The cluster's objects as plain dicts, so that no life has to poll the server."""

import threading
import time
from collections import defaultdict
from functools import partial

import msgspec

from podfinalizer.kube.informer import Informer, Resource
from podfinalizer.kube.parsing import identity_of
from podfinalizer.kube.store import Store
from podfinalizer.objects.pods import FINALIZER
from podfinalizer.sandbox import wait_for


class Mirror:
    def __init__(self, client):
        self.listeners = {}  # by namespace; each is told (resource, old, new)
        self.changed_at = defaultdict(float)
        self.stopping, self._stores = threading.Event(), {}
        for resource in ("pods", "workloads", "nodes", "deployments", "statefulsets"):
            store = Store(threading.RLock(), lambda found: "all")
            store.listeners.append(partial(self._changed, resource))
            watched = Resource(resource, partial(client.path, resource, ""), _whole)
            informer = Informer(client.api, watched, store)
            threading.Thread(target=informer.run, args=[self.stopping], daemon=True).start()
            self._stores[resource] = store
        wait_for(lambda: all(store.synced for store in self._stores.values()), "the mirror")

    def items(self, resource, namespace):
        return sorted(self._stores[resource].indexed(namespace, "all"), key=name)

    def get(self, resource, namespace, name):
        return self._stores[resource].get((namespace, name))

    def _changed(self, resource, old, new):
        namespace = (new or old)["metadata"].get("namespace", "")
        self.changed_at[namespace] = time.monotonic()
        if listener := self.listeners.get(namespace):
            listener(resource, old, new)


def _whole(raw):
    found = msgspec.json.decode(raw)
    found["metadata"].pop("managedFields", None)
    return identity_of(raw), found


def name(found):
    return found["metadata"]["name"]


def uid(found):
    return found["metadata"]["uid"]


def deleted(found):
    return "deletionTimestamp" in found["metadata"]


def phase(pod):
    return pod["status"]["phase"]


def forgotten(pod):
    """The API server leaves such a pod behind when a delete is cut off."""
    return deleted(pod) and not (pod["metadata"].get("finalizers") or "nodeName" in pod["spec"])


def ended(pod):
    return phase(pod) in ("Succeeded", "Failed")


def runs(pod):
    return phase(pod) == "Running" and not deleted(pod)


def held(pod):
    return FINALIZER in pod["metadata"].get("finalizers", ())


def holds(found, condition):
    conditions = found.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)
