"""Reads and writes whole objects as plain dicts, for setting scenes."""

from pathlib import Path
from typing import Any

from podfinalizer.kube.api import MERGE, STRATEGIC_MERGE, Api, Query, parse, path
from podfinalizer.kube.errors import ApiError

Object = dict[str, Any]

_ROOTS = {
    "/api/v1": "events namespaces nodes pods resourcequotas serviceaccounts",
    "/apis/admissionregistration.k8s.io/v1": (
        "mutatingwebhookconfigurations validatingwebhookconfigurations"
    ),
    "/apis/apiextensions.k8s.io/v1": "customresourcedefinitions",
    "/apis/apps/v1": "deployments replicasets statefulsets",
    "/apis/coordination.k8s.io/v1": "leases",
    "/apis/kueue.x-k8s.io/v1beta2": "clusterqueues localqueues resourceflavors workloads",
    "/apis/node.k8s.io/v1": "runtimeclasses",
    "/apis/scheduling.k8s.io/v1": "priorityclasses",
    "/apis/rbac.authorization.k8s.io/v1": "clusterrolebindings clusterroles rolebindings roles",
}


class Client:
    """Reads and writes objects. An empty namespace means a cluster-wide object."""

    def __init__(self, kubeconfig: Path) -> None:
        self.api = Api(str(kubeconfig), None, connections=32)
        self.roots = {name: root for root, names in _ROOTS.items() for name in names.split()}

    def create(self, resource: str, namespace: str, body: Object) -> Object:
        root = self.roots[resource]
        api_version = root.removeprefix("/apis/").removeprefix("/api/")
        body = {"apiVersion": api_version, **body}
        return parse(self.api.request("create", path(root, namespace, resource), body=body), Object)

    def get(self, resource: str, namespace: str, name: str) -> Object | None:
        try:
            return parse(self.api.request("get", self.path(resource, namespace, name)), Object)
        except ApiError as error:
            if error.says_missing(resource, name):
                return None
            raise

    def items(self, resource: str, namespace: str) -> list[Object]:
        reply = parse(self.api.request("list", self.path(resource, namespace)), Object)
        return reply["items"] or []

    def patch(
        self, resource: str, namespace: str, name: str, body: Object, part: str = ""
    ) -> Object:
        """Patch an object, or its subresource `part`. Lists are merged only in pods."""
        kind = STRATEGIC_MERGE if resource == "pods" else MERGE
        target = self.path(resource, namespace, name) + (f"/{part}" if part else "")
        return parse(self.api.request("patch", target, body=body, content_type=kind), Object)

    def delete(self, resource: str, namespace: str, name: str, grace: int | None = None) -> None:
        query: Query = {} if grace is None else {"gracePeriodSeconds": grace}
        self.api.request("delete", self.path(resource, namespace, name), query)

    def path(self, resource: str, namespace: str, name: str = "") -> str:
        return path(self.roots[resource], namespace, resource, name)
