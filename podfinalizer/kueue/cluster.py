"""The requests that are about Kueue: finding its API, direct reads, and the one write."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from msgspec import Raw, Struct

from podfinalizer.kube.api import STRATEGIC_MERGE, Api, Query, parse, path
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.informer import Resource
from podfinalizer.kube.retry_policies import RETRY_EXPIRED_LIST
from podfinalizer.kube.watch import PAGE_SIZE, Decoder, list_objects, list_quickly
from podfinalizer.kueue import configuration, decode, deployment
from podfinalizer.kueue.deployment import FoundKueue
from podfinalizer.kueue.wire import KUEUE
from podfinalizer.objects.configuration import Configuration
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import FINALIZER, GroupKey, Pod
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.versions import KUEUE_DEPLOYMENT
from podfinalizer.objects.workloads import Workload

T = TypeVar("T")
_Lister = Callable[[Api, str, Query, Decoder[T]], Iterable[T]]

CORE = "/api/v1"
APPS = "/apis/apps/v1"
VERSIONS = ("v1beta2", "v1beta1")
CROWDED_SHARE = 0.1  # a namespace with more of all the Workloads takes too long to list twice

_OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


class _Version(Struct):
    version: str


class _ApiGroup(Struct):
    name: str
    versions: list[_Version]  # the preferred one first


class _ApiGroups(Struct):
    groups: list[_ApiGroup]


class _ApiResource(Struct):
    name: str
    verbs: list[str] = []


class _ApiResources(Struct):
    resources: list[_ApiResource]


class _Rest(Struct, rename="camel"):
    remaining_item_count: int = 0


class _Items(Struct):
    metadata: _Rest
    items: list[Raw] | None = None


class _Finalizers(Struct):
    finalizers: list[str] = []


class _Patched(Struct):
    metadata: _Finalizers


class Cluster:
    def __init__(
        self,
        api: Api,
        managed_only: bool = False,
        kueue_deployment: tuple[str, str] = KUEUE_DEPLOYMENT,
    ) -> None:
        self.api = api
        self._kueue_deployment = kueue_deployment
        self._pod_query = {"labelSelector": f"{KUEUE}/managed=true"} if managed_only else {}
        # These bound the pages of lists in memory, however many namespaces and workers there are.
        self._pod_pages = threading.Lock()
        self._workload_pages = threading.Lock()
        self._workers_pages = threading.BoundedSemaphore(2)
        self._version: str | None = None  # as last discovered
        self.served: frozenset[str] = frozenset()  # Kueue's resources, in that version
        self.api_versions: dict[str, list[str]] = {}  # of each API group, the preferred one first
        self.workloads_ending = False  # their CRD is being deleted

    def resources(self, namespace: str) -> list[Resource[Any]]:
        """Return the resources that the controller watches."""
        return [self.pods(namespace), self.workloads(namespace), self.namespaces(namespace)]

    def pods(self, namespace: str) -> Resource[Pod]:
        locate = partial(path, CORE, namespace, "pods")
        return Resource("pods", locate, decode.pod, self._pod_query, gate=self._pod_pages)

    def workloads(self, namespace: str) -> Resource[Workload]:
        def locate() -> str | None:
            version = self.discover()
            return _workload_path(version, namespace) if version else None

        return Resource("workloads", locate, decode.group_workload, gate=self._workload_pages)

    def of_kueue(self, resource: str, namespace: str, decoder: Decoder[T]) -> Resource[T]:
        """Return a resource of Kueue's for a command, in the API version of Workloads."""

        def locate() -> str | None:
            version = self._version or self.discover()
            return path(f"/apis/{KUEUE}/{version}", namespace, resource) if version else None

        return Resource(resource, locate, decoder)

    def namespaces(self, name: str) -> Resource[Namespace]:
        query = {"fieldSelector": f"metadata.name={name}"} if name else {}
        locate = partial(path, CORE, "", "namespaces")
        return Resource("namespaces", locate, decode.namespace, query, optional=True)

    def discover(self) -> str | None:
        """Return the API version in which to read Workloads, or None if the server has none."""
        groups = parse(self.api.request("get", "/apis"), _ApiGroups).groups
        self.api_versions = {
            group.name: [found.version for found in group.versions] for group in groups
        }
        listed = self.api_versions.get(KUEUE, [])
        # The list of groups lags a new CRD by a moment, so our versions are tried regardless.
        candidates = dict.fromkeys([*listed, *VERSIONS])
        ours_first = sorted(candidates, key=lambda name: name not in VERSIONS)
        served = (name for name in ours_first if self._has_workloads(name, name in listed))
        version = next(served, None)
        if version is not None and version not in VERSIONS:
            raise ApiError(0, f"Workloads are served only as {version}: upgrade podfinalizer")
        self._version = version
        return version

    def _has_workloads(self, version: str, listed: bool) -> bool:
        try:
            reply = self.api.request("get", f"/apis/{KUEUE}/{version}")
        except ApiError as error:
            if error.code == 404 and not listed:
                return False
            raise
        resources = parse(reply, _ApiResources).resources
        workloads = [resource for resource in resources if resource.name == "workloads"]
        self.served = frozenset(resource.name for resource in resources)
        self.workloads_ending = any("create" not in resource.verbs for resource in workloads)
        return bool(workloads)

    def read_workload(self, key: GroupKey) -> Workload | None:
        """Read a Workload directly. None is proof that it is missing; any doubt is an ApiError."""
        if not _OBJECT_NAME.fullmatch(key.group):
            return None  # an annotation can hold any text, but no object has such a name
        if self._version:
            try:
                return self._get_workload(self._version, key)
            except ApiError as error:
                if error.code != 404:  # a 404 here says only that this version is not served
                    raise
        version = self.discover()
        return self._get_workload(version, key) if version else None

    def _get_workload(self, version: str, key: GroupKey) -> Workload | None:
        try:
            reply = self.api.request("get", _workload_path(version, key.namespace, key.group))
        except ApiError as error:
            if error.says_missing("workloads", key.group):
                return None
            raise
        _, workload = decode.workload(reply)
        return workload

    def read_namespace(self, name: str) -> Namespace | None:
        """Read a Namespace directly. If that is forbidden, it counts as having no settings."""
        return next(self.look(self.namespaces(name)), None)

    def lacks_namespace(self, name: str) -> bool:
        """Return True if the namespace is known to be missing and empty. Raises ApiError."""
        try:
            if self.count(self.namespaces(name)):
                return False
            return not (self.count(self.pods(name)) or self.count(self.workloads(name)))
        except ApiError as error:
            if error.code == 403:
                return False
            raise

    def count(self, resource: Resource[Any]) -> int:
        """Count objects in one small request. With a selector, the count is at most 1."""
        target = resource.locate()
        if target is None:
            return 0
        page = parse(self.api.request("list", target, {**resource.query, "limit": 1}), _Items)
        return len(page.items or ()) + page.metadata.remaining_item_count

    def is_crowded(self, namespace: str) -> bool:
        """Return True if the namespace has several pages of Workloads, and a large share of all."""

        def count_in(scope: str) -> int:
            return self.count(self.of_kueue("workloads", scope, decode.workload))

        try:
            own = count_in(namespace)
            return own > PAGE_SIZE and own >= CROWDED_SHARE * count_in(ALL_NAMESPACES)
        except ApiError:  # the answer only saves time, and the lists report their own failures
            return False

    def read_owner(self, namespace: str, owner: str) -> Owner:
        """Read an owner such as "statefulset/db". Any doubt is an ApiError."""
        unread = partial(Owner, namespace, owner)
        kind, _, name = owner.partition("/")
        if not _OBJECT_NAME.fullmatch(name):  # an owner reference can hold any text
            return unread(readable=False)
        try:
            reply = self.api.request("get", path(APPS, namespace, f"{kind}s", name))
        except ApiError as error:
            if error.says_missing(f"{kind}s", name):
                return unread(exists=False)
            if error.code == 403:
                log_failure("going on without an optional permission", error, resource=f"{kind}s")
                return unread(readable=False)
            raise
        _, found = decode.owner(kind, reply)
        if found is None:
            raise ApiError(0, f"the reply for {owner} cannot be read")
        return found

    def find_kueue(self) -> FoundKueue:
        """Read Kueue's Deployment. Raise ApiError, unless it is missing or forbidden."""
        namespace, name = self._kueue_deployment
        try:
            reply = self.api.request("get", path(APPS, namespace, "deployments", name))
        except ApiError as error:
            if error.says_missing("deployments", name):
                return FoundKueue(
                    why_unknown=f"there is no Deployment {namespace}/{name}",
                    cure="name Kueue's Deployment with --kueue-deployment NAMESPACE/NAME",
                )
            if error.code == 403:
                return FoundKueue(
                    why_unknown=f"reading the Deployment {namespace}/{name} is forbidden",
                    cure="grant `get` on that Deployment",
                )
            raise
        return deployment.decode(reply)

    def read_configuration(self) -> Configuration | None:
        """Read Kueue's ConfigMap. It is None if missing. Raises ApiError and ValueError."""
        namespace, deployment_name = self._kueue_deployment
        name = configuration.config_map_of(deployment_name)
        try:
            reply = self.api.request("get", path(CORE, namespace, "configmaps", name))
        except ApiError as error:
            if error.says_missing("configmaps", name):
                return None
            raise
        return configuration.decode(reply)

    def look(self, resource: Resource[T], lister: _Lister[T] = list_objects) -> Iterator[T]:
        """List a resource once, and yield the objects of interest."""
        try:
            if target := resource.locate():
                yield from lister(self.api, target, resource.query, resource.decoder)
        except ApiError as error:
            if not (resource.optional and error.code == 403):
                raise

    def read_all(self, resource: Resource[T]) -> list[T]:
        """List a resource for a command, which has no work queue that would try again."""
        return RETRY_EXPIRED_LIST(lambda: list(self.look(resource, list_quickly)))

    def list_pods(
        self, namespace: str, on_page: Callable[[], None] = lambda: None
    ) -> Iterator[Pod]:
        """List a namespace's pods directly."""
        target = path(CORE, namespace, "pods")
        return list_objects(
            self.api, target, self._pod_query, decode.pod, on_page, self._workers_pages
        )

    def read_pod(self, namespace: str, name: str) -> Pod | None:
        """Read a pod directly. As a list of one, this needs no permission to get pods."""
        query = {"fieldSelector": f"metadata.name={name}"}
        return next(list_objects(self.api, path(CORE, namespace, "pods"), query, decode.pod), None)

    def release(self, pod: Pod, dry_run: bool = False, send_by: float | None = None) -> bool:
        """Remove Kueue's finalizer from this very pod. Return False if it had already vanished."""
        query: Query = {"dryRun": "All"} if dry_run else {}
        target = path(CORE, pod.namespace, "pods", pod.name)
        body = release_patch(pod)
        try:
            reply = self.api.request(
                "patch",
                target,
                query,
                body,
                STRATEGIC_MERGE,
                send_by=send_by,
                changes_nothing=dry_run,
            )
        except ApiError as error:
            if error.says_missing("pods", pod.name) or error.says_other_uid():
                return False
            raise
        if FINALIZER in parse(reply, _Patched).metadata.finalizers:
            raise ApiError(409, "a mutating webhook put the finalizer back")
        return True


def release_patch(pod: Pod) -> dict[str, object]:
    # The server removes the one entry atomically, and refuses to change a UID.
    return {"metadata": {"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [FINALIZER]}}


def _workload_path(version: str, namespace: str, name: str = "") -> str:
    return path(f"/apis/{KUEUE}/{version}", namespace, "workloads", name)
