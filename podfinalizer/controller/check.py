"""Tests whether the controller could work with these credentials. It changes nothing."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from podfinalizer.controller.settings import Settings
from podfinalizer.core.model import Pod
from podfinalizer.kube.api import Api, parse
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.identity import who_am_i
from podfinalizer.kube.lease import holders
from podfinalizer.kueue.cache import ALL_NAMESPACES
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.kueue.wire import KUEUE

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_NAMESPACES_ARE_FOR = "the rule namespace-deleted, and for settings on a Namespace"


class Finding(Struct, frozen=True):
    result: Literal["ok", "warn", "fail"]
    text: str
    cure: str = ""


class _Server(Struct, rename="camel"):
    git_version: str


class _Answer(Struct):
    allowed: bool = False


class _Review(Struct):
    status: _Answer


def check(api: Api, settings: Settings) -> Iterator[Finding]:
    cluster, scopes = Cluster(api), settings.namespaces or [ALL_NAMESPACES]
    lease = (settings.lease[0] or api.namespace, settings.lease[1])
    try:
        version = parse(api.request("get", "/version"), _Server).git_version
        user = who_am_i(api)
        who = f"{user.username} (groups: {', '.join(user.groups)})"
        yield Finding("ok", f"connected to Kubernetes {version} as {who}")
        yield from _permissions(api, scopes, lease, settings.leader_elect)
    except ApiError as error:
        yield Finding("fail", f"connection: {error}", error.cure)
        return
    yield _workload_api(cluster, scopes[0])
    for scope in scopes:
        yield _admission(cluster, scope)
    yield _leader(api, settings)


def _permissions(
    api: Api, scopes: Sequence[str], lease: tuple[str, str], elects: bool
) -> Iterator[Finding]:
    for scope in scopes:
        for verb in ("list", "watch", "patch"):
            yield _permission(api, verb, "", "pods", scope)
        for verb in ("get", "list", "watch"):
            yield _permission(api, verb, KUEUE, "workloads", scope)
        yield _permission(api, "create", "events.k8s.io", "events", scope, only_for="Events")
        for verb in ("list", "watch"):
            yield _permission(api, verb, "", "namespaces", None, scope, _NAMESPACES_ARE_FOR)
    only_for = "" if elects else "--leader-elect"
    for verb, name in (("create", ""), ("get", lease[1]), ("update", lease[1])):
        yield _permission(api, verb, "coordination.k8s.io", "leases", lease[0], name, only_for)


def _permission(
    api: Api,
    verb: str,
    group: str,
    resource: str,
    scope: str | None,
    name: str = "",
    only_for: str = "",
) -> Finding:
    asked = {"verb": verb, "group": group, "resource": resource, "namespace": scope, "name": name}
    reply = api.request("create", _REVIEWS, body={"spec": {"resourceAttributes": asked}})
    what = f"{verb} {resource} {name if scope is None else _where(scope)}".strip()
    if parse(reply, _Review).status.allowed:
        return Finding("ok", f"may {what}")
    cure = f'grant `{verb}` on `{resource}` of the API group "{group}", as manifests/rbac does'
    if only_for:
        return Finding("warn", f"may not {what} (needed only for {only_for})", cure)
    return Finding("fail", f"may not {what}", cure)


def _workload_api(cluster: Cluster, scope: str) -> Finding:
    try:
        version = cluster.discover()
        if path := cluster.workloads(scope).locate():
            cluster.api.request("list", path, {"limit": 1})  # served is not yet readable
    except ApiError as error:
        return Finding("fail", f"cannot read Workloads: {error}", error.cure)
    if version is None:
        return Finding(
            "warn",
            "the Workload API is not installed, so every group counts as having no Workload",
            "install Kueue, unless it was removed on purpose",
        )
    return Finding("ok", f"the Workload API is {KUEUE}/{version}")


def _admission(cluster: Cluster, scope: str) -> Finding:
    try:
        pod = _pod_to_try(cluster, scope)
        if pod and cluster.release(pod, dry_run=True):
            return Finding("ok", f"a dry-run patch of {pod.namespace}/{pod.name} passed admission")
    except ApiError as error:
        by = f" by {error.webhook}" if error.webhook else ""
        return Finding("fail", f"a dry-run pod patch was stopped{by}: {error}", error.cure)
    return Finding(
        "warn",
        f"admission was not tested: Kueue has no pod {_where(scope)}",
        "run the check again once it has one",
    )


def _pod_to_try(cluster: Cluster, scope: str) -> Pod | None:
    """A stuck pod if there is one, since that is what the controller would patch."""
    fallback = None
    for pod in cluster.look(cluster.pods(scope)):
        if pod.has_finalizer and not pod.live:
            return pod
        fallback = fallback or pod
    return fallback


def _leader(api: Api, settings: Settings) -> Finding:
    try:
        held = holders(api, *settings.lease)
    except ApiError as error:
        return Finding("warn", f"cannot tell whether a controller holds the Lease: {error}")
    if held:
        return Finding("ok", f"a controller is at work: {'; '.join(held)}")
    return Finding(
        "warn",
        f"no controller holds a Lease named {settings.lease[1]}",
        "none if you have yet to install it, or it runs with --dry-run or without --leader-elect",
    )


def _where(scope: str) -> str:
    return f"in {scope}" if scope else "in all namespaces"
