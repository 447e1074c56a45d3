"""Reads from a cluster what `explain` needs. What it reads next depends on what it has found."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial

from msgspec.structs import replace

from podfinalizer.commands.errors import Failed
from podfinalizer.commands.explain import Look, look_at
from podfinalizer.commands.focus import Focus
from podfinalizer.controller.settings import Settings
from podfinalizer.explain.job import Job, plainly_runs
from podfinalizer.explain.rights import Permission, within_rights
from podfinalizer.explain.wording import Advice
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.identity import can_i
from podfinalizer.kueue import extras, sources
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.snapshot import ClusterSnapshot, ReadWarning

_ROLES = {  # and what each would add
    "the ClusterRole podfinalizer-viewer": {"ClusterQueues", "Cohorts"},
    "the role view in the namespace": {"pods", "Events"},
}


def at_cluster(cluster: Cluster, settings: Settings, focus: Focus, may_narrow: bool) -> Look:
    """Read the pods and Workloads, and then what else the jobs that do not plainly run need."""
    warnings: list[ReadWarning] = []
    namespaces = settings.namespaces or locate(cluster, focus.owner, may_narrow)
    # A job that waits needs every Workload. It may not wait, so they are read early only if
    # reading its own namespace's twice would cost much.
    with_neighbours = bool(focus.owner) and any(map(cluster.is_crowded, namespaces))
    snapshot, namespaces = _read_pods(cluster, namespaces, may_narrow, with_neighbours, warnings)
    snapshot += sources.read_kueue_version(cluster) + extras.read_submitted(cluster, namespaces)
    focus = replace(focus, namespaces=namespaces)
    look = look_at(snapshot, cluster.api.server_time(), focus)

    unsettled = [job for job in look.chosen if not plainly_runs(job)]
    waiting = [workload for job in unsettled for workload in job.workloads]
    waiting = [workload for workload in waiting if workload.in_use and not workload.holds_quota]
    if waiting:
        snapshot += read_the_queues(cluster, {workload.namespace for workload in waiting})
        if namespaces and not with_neighbours:
            # A question about one owner must be quick, so it reads no other namespace's pods.
            snapshot += sources.read_neighbours(cluster, snapshot, () if focus.owner else waiting)
            look = look if focus.owner else look_at(snapshot, look.now, focus)
        # The jobs that reserve the quota may be in trouble, so their details are read too.
        unsettled += [job for job in look.jobs if job.workloads and not plainly_runs(job)]
    details = read_details(cluster, unsettled, not namespaces, focus.nodes, snapshot.events)
    details += _read_settings(cluster, unsettled)
    if waiting or details != ClusterSnapshot([], warnings=[]):
        look = look_at(snapshot + details, look.now, focus)

    chosen = list(look.chosen)
    with sources.noting(warnings, "the owner of a pod"):
        for index, job in enumerate(chosen):
            if job.group:
                group = sources.with_controllers(cluster, job.group, settings.policy, look.now)
                chosen[index] = replace(job, group=group)
    releases = []
    if focus.pod:
        with sources.noting(warnings, "Events", unless_forbidden=True):  # no diagnosis needs these
            releases = sources.past_releases(cluster, namespaces, focus.pod)
    missing = []
    with sources.noting(warnings, "the Namespace"):
        with_pods = {pod.namespace for pod in look.snapshot.pods}
        empty = [name for name in settings.namespaces if name not in with_pods]
        missing = [name for name in empty if cluster.lacks_namespace(name)]
    return replace(
        look,
        chosen=chosen,
        warnings=in_one_line([*warnings, *look.warnings]),
        missing_namespaces=missing,
        releases=releases,
    )


def locate(cluster: Cluster, owner: str | None, may_narrow: bool) -> Sequence[str]:
    """Return the namespaces that have this owner. With none, every namespace must be searched."""
    try:
        return extras.namespaces_with(cluster, owner) if owner else ()
    except ApiError as error:
        if error.code != 403:
            raise Failed(f"cannot look for {owner}: {error}; {error.cure}") from None
    may_see_all = not may_narrow or can_i(cluster.api, "list", "", "pods", ALL_NAMESPACES)
    return () if may_see_all else [cluster.api.namespace]


def read_the_queues(cluster: Cluster, namespaces: Collection[str]) -> ClusterSnapshot:
    """Read all that decides whether a Workload of these namespaces fits."""
    snapshot = sources.read_queues(cluster, namespaces)
    snapshot += extras.read_limit_ranges(cluster, namespaces)
    if snapshot.queues.cluster:
        snapshot += extras.read_optional(cluster, "ResourceFlavor")
        snapshot += extras.read_runtime_classes(cluster)
    if any(flavor.has_topology for flavor in snapshot.queues.flavors.values()):
        snapshot += extras.read_all_nodes(cluster) + extras.read_optional(cluster, "Topology")
    return snapshot


def read_the_lines(cluster: Cluster, namespaces: Sequence[str]) -> ClusterSnapshot:
    """Read the queues and all the Workloads, or else those of these namespaces, and no pod."""
    snapshot = sources.from_cluster(cluster, namespaces, with_pods=False, with_neighbours=True)
    snapshot += sources.read_kueue_version(cluster) + extras.read_configuration(cluster)
    return snapshot + read_the_queues(cluster, namespaces)


def insist_on_every_read(snapshot: ClusterSnapshot) -> ClusterSnapshot:
    """Return the snapshot. Raise Failed if a read has failed that was not just forbidden."""
    for warning in snapshot.warnings:
        if warning.failed:
            raise Failed(warning.text)
    return snapshot


def in_one_line(warnings: Sequence[ReadWarning]) -> list[ReadWarning]:
    """Return the warnings with one for all that is forbidden, which says what would help."""
    forbidden = list(dict.fromkeys(warning.forbidden for warning in warnings if warning.forbidden))
    others = [warning for warning in dict.fromkeys(warnings) if not warning.forbidden]
    if not forbidden:
        return others
    roles = [role for role, what in _ROLES.items() if not what.isdisjoint(forbidden)]
    what = ", ".join(forbidden)
    text = f"you may not read {what}, so some causes cannot be told"
    if roles:
        text += f"; ask for {' and '.join(roles)}"
    return [ReadWarning(text, forbidden=what), *others]


def _read_settings(cluster: Cluster, jobs: Sequence[Job]) -> ClusterSnapshot:
    """Read those of Kueue's settings that can explain these jobs."""
    kinds = {kind for job in jobs for kind in _settings_that_explain(job)}
    is_wanted = any(map(_awaits_quota, jobs))
    settings = extras.read_configuration(cluster) if is_wanted else ClusterSnapshot([])
    for kind in sorted(kinds):
        settings += extras.read_optional(cluster, kind)
    return settings


def _awaits_quota(job: Job) -> bool:
    if job.workloads:
        return any(workload.in_use and not workload.holds_quota for workload in job.workloads)
    return job.owner_object is not None and not job.owner_object.ending


def _settings_that_explain(job: Job) -> Iterator[str]:
    """Yield the kinds of object that the job names, and that may be missing."""
    if any(workload.checks and workload.holds_quota for workload in job.workloads):
        yield "AdmissionCheck"
    if job.workloads:
        return
    owner = job.owner_object if _awaits_quota(job) else None
    is_named_by_pods = any(pod.gated and pod.traits.priority_class for pod in job.pods)
    if is_named_by_pods or (owner and owner.priority_class):
        yield "WorkloadPriorityClass"
    elif owner and owner.pod_priority_class:
        yield "PriorityClass"


def _read_pods(
    cluster: Cluster,
    namespaces: Sequence[str],
    may_narrow: bool,
    with_neighbours: bool,
    warnings: list[ReadWarning],
) -> tuple[ClusterSnapshot, Sequence[str]]:
    """Return the first snapshot and its namespaces, which may be only the context's."""
    read = partial(sources.from_cluster, cluster, namespaces, with_neighbours=with_neighbours)
    try:
        return read(), namespaces
    except ApiError as error:
        if error.code != 403 or not (namespaces or may_narrow):
            raise Failed(f"cannot read pods: {error}; {error.cure}") from None
        refusal = error
    if not namespaces:
        own = cluster.api.namespace
        what = f"all namespaces (this is only the context's, {own}; -n names another)"
        warnings.append(ReadWarning("", forbidden=what))
        return _read_pods(cluster, [own], may_narrow, with_neighbours, warnings)
    snapshot = read(with_pods=False)
    if not all(snapshot.knows("workloads", namespace) for namespace in namespaces):
        raise Failed(f"cannot read pods: {refusal}; name a namespace that you may read with -n")
    warnings.append(ReadWarning("", forbidden="pods"))
    return snapshot, namespaces


def read_details(
    cluster: Cluster,
    jobs: Sequence[Job],
    everywhere: bool,
    also_nodes: Sequence[str] = (),
    failures: Sequence[ClusterEvent] = (),
) -> ClusterSnapshot:
    """Read the owners, the Nodes and the Events of these jobs."""
    wanted = sources.Details(owners=set(), nodes=set(also_nodes), events=set())
    for event in failures:  # a StatefulSet that has no pod shows its group only in its template
        if event.about.startswith("statefulset/"):
            wanted.owners.add((event.namespace, event.about))
    for job in jobs:
        owner_object = job.owner_object
        if owner_object and not (job.workloads or owner_object.ending):
            wanted.events.add((job.namespace, owner_object.kind))
        if any(check.state == "Ready" for found in job.workloads for check in found.checks):
            wanted.events.add((job.namespace, "Workload"))
        for owner in job.owners:
            if owner.deployment:
                wanted.owners.add((job.namespace, owner.deployment))
        for pod in job.pods:
            if pod.traits.parent and (pod.group or pod.gated):
                wanted.owners.add((job.namespace, pod.traits.parent))
            if pod.deleting and (pod.in_grace_period or not pod.gone):
                wanted.nodes.add(pod.node)
            if pod.gated and not job.workloads:
                wanted.events.add((job.namespace, "Pod"))
    wanted.nodes.discard("")
    return sources.read_details(cluster, wanted, everywhere)


def permitted_to(cluster: Cluster, warnings: Sequence[ReadWarning]) -> Callable[[Advice], Advice]:
    """Return what keeps advice within the user's rights. Who may read all is not asked about."""
    if not any(warning.forbidden for warning in warnings):
        return lambda advice: advice

    @cache
    def may(access: Permission) -> bool:
        with contextlib.suppress(ApiError):
            return can_i(cluster.api, *access)
        return True

    return partial(within_rights, may=may)
