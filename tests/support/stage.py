"""Sets scenes in one namespace of the sandbox."""

import contextlib
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

from podfinalizer.kube.errors import ApiError
from podfinalizer.objects.pods import FINALIZER
from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.control_plane import workload_crd
from podfinalizer.sandbox.kubelet import KubeletStandIn
from podfinalizer.sandbox.kueue import KueueStandIn

POD_RULE = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch", "patch"]}
WORKLOAD_RULE = {
    "apiGroups": ["kueue.x-k8s.io"],
    "resources": ["workloads"],
    "verbs": ["get", "list", "watch"],
}
EVENT_RULE = {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create"]}
NAMESPACE_RULE = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list", "watch"]}
OWNER_RULE = {
    "apiGroups": ["apps"],
    "resources": ["deployments", "replicasets", "statefulsets"],
    "verbs": ["get"],
}
# All that it cannot do without, and Events.
ALL_RULES = [POD_RULE, WORKLOAD_RULE, EVENT_RULE]


def each(function, items):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


def token_for(client, namespace, account, **spec):
    target = client.path("serviceaccounts", namespace, account) + "/token"
    return json.loads(client.api.request("create", target, body={"spec": spec}))["status"]["token"]


class Stage:
    def __init__(self, plane, namespace):
        self.plane = plane
        self._markers = itertools.count()
        self.client = plane.client
        self.kueue = KueueStandIn(plane.client)
        self.kubelet = KubeletStandIn(plane.client)
        self.namespace = namespace
        self.client.create("namespaces", "", {"metadata": {"name": namespace}})

    def placed(self, template):
        """The pod as Kueue and the scheduler would leave it."""
        pod = self.kueue.submitted(template)
        pod["spec"] |= {"schedulingGates": None, "nodeName": objects.NODE}
        return pod

    def add_pod(self, name, group="g", size=1, serving=True, **metadata):
        pod = self.placed(objects.pod_template(group, size, serving=serving))
        pod["metadata"] |= {"name": name, **metadata}
        return self.client.create("pods", self.namespace, pod)

    def add_group(self, *names, group="g", serving=True):
        pods = each(lambda name: self.add_pod(name, group, len(names), serving), names)
        self.kueue.admit(self.namespace, group, pods)
        each(self.kubelet.start, pods)

    def add_orphans(self, resource):
        """Serving pods that have exited. Their owner wants new ones, and cannot make them yet."""
        if resource == "deployments":
            return self._add_a_rollout()
        group, names = "g", ("g-0", "g-1")  # a StatefulSet disowns pods with other names or labels
        self.add_group(*names, group=group)
        self.exit(*names)
        template = objects.pod_template(group, len(names), serving=True)
        template["spec"]["priorityClassName"] = "missing"
        body = objects.statefulset(group, template, len(names))
        body["spec"] = {key: body["spec"][key] for key in ("replicas", "selector", "template")}
        body = {"metadata": body["metadata"], "spec": body["spec"]}
        owner = self.client.create(resource, self.namespace, body)
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        for name in names:
            labels = body["spec"]["selector"]["matchLabels"]
            change = {"metadata": {"ownerReferences": [reference], "labels": labels}}
            self.client.patch("pods", self.namespace, name, change)
        return None

    def _add_a_rollout(self):
        """The Deployment adopts the orphans' ReplicaSet as an old revision, and scales it to 0."""
        self.add_orphans("replicasets")

        def old():
            return self.client.get("replicasets", self.namespace, "g")["spec"]

        spec = old() | {"strategy": {"rollingUpdate": {"maxUnavailable": 2}}}
        spec["template"]["metadata"]["annotations"]["version"] = "2"
        labelled = {"metadata": {"labels": spec["selector"]["matchLabels"]}}
        self.client.patch("replicasets", self.namespace, "g", labelled)
        self.client.create("deployments", self.namespace, {"metadata": {"name": "d"}, "spec": spec})
        wait_for(lambda: not old()["replicas"], "the rollout")

    def add_queue(self, cluster_queue, gpus, **more):
        """The namespace's LocalQueue, and its ClusterQueue unless that exists."""
        flavor = {"name": "any", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": gpus}]}
        quotas = {"namespaceSelector": {}, "resourceGroups": [{"flavors": [flavor]}]}
        self._install("ResourceFlavor", "Cluster")
        for kind, namespace, name, spec in (
            ("ClusterQueue", "", cluster_queue, quotas | more),
            ("LocalQueue", self.namespace, objects.QUEUE, {"clusterQueue": cluster_queue}),
        ):
            self._install(kind, "Namespaced" if namespace else "Cluster")
            if not self.client.get(resource := f"{kind.lower()}s", namespace, name):
                body = {"kind": kind, "metadata": {"name": name}, "spec": spec}
                self.client.create(resource, namespace, body)

    def _install(self, kind, scope):
        crd, plural = workload_crd(), f"{kind.lower()}s"
        crd["metadata"]["name"] = name = f"{plural}.kueue.x-k8s.io"
        crd["spec"] |= {"scope": scope, "names": {"kind": kind, "plural": plural}}
        if not self.client.get("customresourcedefinitions", "", name):
            self.client.create("customresourcedefinitions", "", crd)

        def is_served():
            with contextlib.suppress(ApiError):
                return self.client.items(plural, "") is not None

        wait_for(is_served, f"the {kind} API")

    def add_waiting(self, group, **spec):
        """A gated group of one, whose Workload asks for four GPUs."""
        template = self.kueue.submitted(objects.pod_template(group, 1))
        pod = self.client.create("pods", self.namespace, objects.named(f"{group}-0", template))
        workload = objects.workload(group, 1)
        workload["spec"] |= spec
        [container] = workload["spec"]["podSets"][0]["template"]["spec"]["containers"]
        container["resources"] = {"limits": {"nvidia.com/gpu": 4}}
        owner = {"apiVersion": "v1", "kind": "Pod", "name": f"{group}-0"}
        workload["metadata"]["ownerReferences"] = [owner | {"uid": pod["metadata"]["uid"]}]
        self.client.create("workloads", self.namespace, workload)

    def add_orphaned(self, group):
        """A serving group of one that has exited, and whose ReplicaSet is gone."""
        # No garbage collector can look up this version, so the reference stays.
        owner = {"apiVersion": "apps/v0", "kind": "ReplicaSet", "name": group, "uid": group}
        owner["controller"] = True
        pod = self.add_pod(f"{group}-0", group, ownerReferences=[owner])
        self.kueue.admit(self.namespace, group, [pod])
        self.kubelet.start(pod)
        self.exit(f"{group}-0")

    def add_free_lease(self, name):
        """One that was handed over, and so can be taken at once."""
        spec = {"holderIdentity": "", "acquireTime": "2026-01-05T10:00:00.000000Z"}
        self.client.create("leases", self.namespace, {"metadata": {"name": name}, "spec": spec})

    def add_stuck(self, *names, group="g"):
        """Serving pods that have exited, beside a live one that keeps their Workload."""
        self.add_group(*names, f"{group}-live", group=group)
        self.exit(*names)

    def add_single(self, *names):
        """Pods in no group, which are released as soon as they are seen."""
        each(lambda name: self.add_pod(name, group=""), names)
        self.exit(*names)

    def exit(self, *names):
        def one(name):
            self.delete(name)
            self.kubelet.stop(self.namespace, name)

        each(one, names)

    def fail_and_delete(self, name):
        self.kubelet.fail(self.namespace, name)
        self.delete(name)

    def delete(self, name):
        self.client.delete("pods", self.namespace, name)

    def pod(self, name):
        return self.client.get("pods", self.namespace, name)

    def workload(self, name="g"):
        return self.client.get("workloads", self.namespace, name)

    def held(self):
        pods = (pod["metadata"] for pod in self.client.items("pods", self.namespace))
        return {meta["name"] for meta in pods if FINALIZER in meta.get("finalizers", [])}

    def await_released(self, *names, timeout=60):
        wait_for(lambda: self.held().isdisjoint(names), f"the release of {names[:5]}", timeout)

    def outwait(self):
        """Returns once the controller has dealt with all that happened before.

        A gauge shows only what it would decide. This has it release a later pod, with its Event,
        which is sent only when no other request is waiting.
        """
        name = f"marker-{next(self._markers)}"
        self.add_single(name)
        wait_for(lambda: name in str(self.events()), "the marker's Event")

    def events(self):
        found = self.client.items("events", self.namespace)
        return [event for event in found if event.get("reportingComponent") == "podfinalizer"]

    def role(self):
        return f"tester-{self.namespace}"

    def add_account(self, rules=ALL_RULES):
        """A ServiceAccount with these permissions. Returns a token."""
        metadata = {"metadata": {"name": self.role()}}
        self.client.create("serviceaccounts", self.namespace, {"metadata": {"name": "tester"}})
        self.client.create("clusterroles", "", {**metadata, "rules": rules})
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": self.role()},
            "subjects": [{"kind": "ServiceAccount", "name": "tester", "namespace": self.namespace}],
        }
        self.client.create("clusterrolebindings", "", {**metadata, **binding})
        self.grant(rules)
        return token_for(self.client, self.namespace, "tester")

    def grant(self, rules):
        """Replaces the account's permissions, and waits until the server goes by them."""
        self.client.patch("clusterroles", "", self.role(), {"rules": rules})
        user = f"system:serviceaccount:{self.namespace}:tester"
        for rule in [*ALL_RULES, NAMESPACE_RULE]:
            asked = (rule["apiGroups"][0], rule["resources"][0], rule["verbs"][-1])
            await_access(self.client, user, self.namespace, *asked, allowed=rule in rules)

    def kubeconfig_with(self, rules, directory):
        return self.plane.write_kubeconfig(directory / "config", {"token": self.add_account(rules)})

    def patch_is_refused(self, name):
        target = self.client.path("pods", self.namespace, name)
        patch = {"metadata": {"annotations": {"probe": "x"}}}
        try:
            self.client.api.request(
                "patch", target, {"dryRun": "All"}, patch, "application/merge-patch+json"
            )
        except ApiError:
            return True
        return False


def await_access(client, user, namespace, group, resource, verb, allowed, name=""):
    asked = {
        "namespace": namespace,
        "group": group,
        "resource": resource,
        "verb": verb,
        "name": name,
    }
    review = {"spec": {"user": user, "resourceAttributes": asked}}

    def settled():
        target = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        answer = json.loads(client.api.request("create", target, body=review))
        return answer["status"]["allowed"] == allowed

    wait_for(settled, f"{verb} {resource} to be allowed: {allowed}")
