"""Tests whether the controller could work with these credentials. It changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.settings import Settings
from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy
from podfinalizer.core.verdicts import Verdict, decide
from podfinalizer.explain.status import PATIENCE
from podfinalizer.kube.api import Api, parse
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.identity import can_i, who_am_i
from podfinalizer.kube.lease import every_holder
from podfinalizer.kube.retry_policies import RETRY_EXPIRED_LIST
from podfinalizer.kueue import decode
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.kueue.wire import KUEUE
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.workloads import Workload

_SAMPLE = 3  # of the pods that are due, in each namespace
_MOST_KEPT = 4000  # of stuck pods; each further namespace gets a smaller part
_REVIEWS = {"authentication.k8s.io": "tokenreviews", "authorization.k8s.io": "subjectaccessreviews"}
_NAMESPACES_ARE_FOR = "the rule namespace-deleted, and for settings on a Namespace"
_QUEUES_ARE_FOR = "Events and alerts that tell a group that waits from one that can never start"
_CONTROLLERS_ARE_FOR = (
    "keeping a Workload while a replacement pod is slow to come, and for freeing the last pod of a"
    " deactivated group whose owner was deleted"
)


class CheckResult(Struct, frozen=True):
    result: Literal["ok", "warn", "fail"]
    text: str
    cure: str = ""


class _Server(Struct, rename="camel"):
    git_version: str


def check(api: Api, settings: Settings) -> Iterator[CheckResult]:
    cluster = Cluster(api, kueue_deployment=settings.kueue_deployment)
    scopes = settings.namespaces or [ALL_NAMESPACES]
    try:
        version = parse(api.request("get", "/version"), _Server).git_version
        user = who_am_i(api)
        who = f"{user.username} (groups: {', '.join(user.groups)})"
        yield CheckResult("ok", f"connected to Kubernetes {version} as {who}")
        if not (settings.namespaces or can_i(api, "list", "", "pods", ALL_NAMESPACES)):
            cure = f"to check one namespace, name it: `podfinalizer check -n {api.namespace}`."
            cure += " For all of them, bind the ClusterRole of manifests/rbac/cluster"
            yield CheckResult("fail", "may not list pods in all namespaces", cure)
            return
        yield from _permissions(api, scopes, settings)
    except ApiError as error:
        yield CheckResult("fail", f"connection: {error}", error.cure)
        return
    yield _workload_api(cluster, scopes[0])
    yield _kueue_version(cluster)
    for scope in scopes:
        try:
            yield from _pods(cluster, scope, settings.policy)
        except ApiError as error:
            yield CheckResult("fail", f"cannot read pods {_where(scope)}: {error}", error.cure)
    yield _leader(api, settings)
    if settings.dry_run:
        cure = "none while you try it out. To let it act, set PODFINALIZER_DRY_RUN to false"
        yield CheckResult("warn", "this is a dry run, so the controller releases nothing", cure)


def _permissions(api: Api, scopes: Sequence[str], settings: Settings) -> Iterator[CheckResult]:
    for scope in scopes:
        for verb in ("list", "watch", "patch"):
            yield _permission(api, verb, "", "pods", scope)
        for verb in ("get", "list", "watch"):
            yield _permission(api, verb, KUEUE, "workloads", scope)
        yield _permission(api, "create", "events.k8s.io", "events", scope, only_for="Events")
        for resource in ("deployments", "replicasets", "statefulsets"):
            yield _permission(api, "get", "apps", resource, scope, only_for=_CONTROLLERS_ARE_FOR)
        yield _permission(api, "list", KUEUE, "localqueues", scope, only_for=_QUEUES_ARE_FOR)
        for verb in ("list", "watch"):
            yield _permission(api, verb, "", "namespaces", None, scope, _NAMESPACES_ARE_FOR)
    for resource in ("clusterqueues", "cohorts"):
        yield _permission(api, "list", KUEUE, resource, None, only_for=_QUEUES_ARE_FOR)
    for group, resource in _REVIEWS.items():
        yield _permission(api, "create", group, resource, None, only_for="--secure-metrics")
    only_for = "" if settings.leader_elect else "--leader-elect"
    namespace, lease = settings.lease
    namespace = namespace or api.namespace
    for verb, name in (("create", ""), ("get", lease), ("update", lease)):
        yield _permission(api, verb, "coordination.k8s.io", "leases", namespace, name, only_for)


def _permission(
    api: Api,
    verb: str,
    group: str,
    resource: str,
    scope: str | None,
    name: str = "",
    only_for: str = "",
) -> CheckResult:
    what = f"{verb} {resource} {name if scope is None else _where(scope)}".strip()
    if can_i(api, verb, group, resource, scope or "", name):
        return CheckResult("ok", f"may {what}")
    cure = f'grant `{verb}` on `{resource}` of the API group "{group}", as manifests/rbac does'
    if only_for:
        return CheckResult("warn", f"may not {what} (needed only for {only_for})", cure)
    return CheckResult("fail", f"may not {what}", cure)


def _workload_api(cluster: Cluster, scope: str) -> CheckResult:
    try:
        version = cluster.discover()
        if path := cluster.workloads(scope).locate():
            cluster.api.request("list", path, {"limit": 1})  # served is not yet readable
    except ApiError as error:
        return CheckResult("fail", f"cannot read Workloads: {error}", error.cure)
    if version is None:
        return CheckResult(
            "warn",
            "Kueue's Workload API is gone or not installed, so no group has a Workload",
            "install Kueue, unless it was removed on purpose",
        )
    if cluster.workloads_ending:
        return CheckResult(
            "warn",
            "Kueue's Workload API is being deleted, and waits for the Workloads that are left",
            "if Kueue is being removed, `podfinalizer explain --stuck` says how to free them",
        )
    return CheckResult("ok", f"the Workload API is {KUEUE}/{version}")


def _kueue_version(cluster: Cluster) -> CheckResult:
    try:
        found = cluster.find_kueue()
    except ApiError as error:
        return CheckResult("fail", f"cannot read Kueue's Deployment: {error}", error.cure)
    if found.version.number is None:
        text = f"Kueue's version is not known, since {found.why_unknown}: {found.consequence}"
        return CheckResult("warn", text, found.cure)
    text = f"found Kueue {found.version}"
    if found.consequence:
        text += f": {found.consequence}"
    if not found.is_tested:
        cure = "see docs/kueue-versions.md for the versions that are supported"
        return CheckResult("warn", f"{text}. podfinalizer was not tested beside it", cure)
    return CheckResult("ok", text)


def _pods(cluster: Cluster, scope: str, policy: Policy) -> Iterator[CheckResult]:
    """Try a dry-run patch in each namespace that has stuck pods, since policies can differ.

    This may run in the controller's own container, so it keeps only a sample.
    """
    stuck, any_pod = RETRY_EXPIRED_LIST(_sample, cluster, scope)
    workloads = dict[GroupKey, Workload]()
    left_over = False
    now = cluster.api.server_time()
    try:
        for workload in cluster.look(replace(cluster.workloads(scope), decoder=decode.workload)):
            if workload.key in stuck:
                workloads[workload.key] = workload
            kept_since = workload.progress.kept_since
            if kept_since and kept_since < now - PATIENCE:
                left_over = True
    except ApiError as error:
        yield CheckResult("fail", f"cannot read Workloads {_where(scope)}: {error}", error.cure)
    if left_over:
        text = "deleted Workloads have long been waiting for Kueue, so it may be down or gone"
        yield CheckResult("warn", text, "bring it back, or see `podfinalizer explain --stuck`")
    candidates = defaultdict[str, list[Verdict]](list)
    for key, pods in stuck.items():
        verdicts = decide(Group(key, tuple(pods), workloads.get(key)), policy, now)
        candidates[key.namespace].append(max(verdicts, key=lambda verdict: verdict.releases))
    for verdicts in candidates.values():
        due = [verdict.pod for verdict in verdicts if verdict.releases] or [verdicts[0].pod]
        evenly_spread = due[:: max(1, len(due) // _SAMPLE)]
        yield _admission(cluster, evenly_spread[:_SAMPLE])
    if any_pod and not stuck:
        yield _admission(cluster, [any_pod])
    elif not any_pod:
        text = f"admission was not tested: Kueue has no pod {_where(scope)}"
        yield CheckResult("warn", text, "run the check again once it has one")


def _sample(cluster: Cluster, scope: str) -> tuple[dict[GroupKey, list[Pod]], Pod | None]:
    """Return some stuck pods of each namespace, by group, and any one pod of Kueue's."""
    stuck = defaultdict[GroupKey, list[Pod]](list)
    kept = Counter[str]()
    pod = None
    for pod in cluster.look(cluster.pods(scope)):
        has_room = kept[pod.namespace] < max(_SAMPLE, _MOST_KEPT // (len(kept) + 1) ** 2)
        if pod.has_finalizer and not pod.live and has_room:
            stuck[pod.key].append(pod)
            kept[pod.namespace] += 1
    return stuck, pod


def _admission(cluster: Cluster, pods: Sequence[Pod]) -> CheckResult:
    for pod in pods:
        try:
            cluster.release(pod, dry_run=True)
        except ApiError as error:
            by = f" by {error.webhook}" if error.webhook else ""
            text = f"a dry-run patch of {pod.namespace}/{pod.name} was stopped{by}: {error}"
            return CheckResult("fail", text, error.cure)
    names = ", ".join(f"{pod.namespace}/{pod.name}" for pod in pods)
    return CheckResult("ok", f"a dry-run patch of {names} passed admission")


def _leader(api: Api, settings: Settings) -> CheckResult:
    try:
        every = every_holder(api, *settings.lease)
    except ApiError as error:
        if error.code != 403:
            return CheckResult("fail", f"cannot read the Lease: {error}", error.cure)
        cure = "let it list Leases, or a `run` without --leader-elect cannot stand by for another"
        return CheckResult(
            "warn", f"cannot tell whether a controller holds the Lease: {error}", cure
        )
    for one, other in combinations(every, 2):
        # An empty set stands for all namespaces.
        scopes = [scope for scope in (one.covers, other.covers, set(settings.namespaces)) if scope]
        shared = set(scopes[0]).intersection(*scopes) if scopes else set()
        if shared or not scopes:
            where = f"in {', '.join(sorted(shared))}" if scopes else "in all namespaces"
            cure = "remove one, or give them different namespaces. Together they can release a"
            cure += " group's last owner, which costs it the Workload"
            return CheckResult("fail", f"two controllers act {where}: {one}, and {other}", cure)
    if every:
        return CheckResult("ok", f"a controller is at work: {'; '.join(map(str, every))}")
    _, lease = settings.lease
    return CheckResult(
        "warn",
        f"no controller holds a Lease named {lease}",
        "none if you have yet to install it, or it runs with --dry-run or without --leader-elect",
    )


def _where(scope: str) -> str:
    return f"in {scope}" if scope else "in all namespaces"
