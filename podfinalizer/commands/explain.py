"""Reads the objects that `explain` needs, from a cluster or from dumps."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.commands import names
from podfinalizer.commands.errors import BadInput, Failed
from podfinalizer.commands.focus import Focus
from podfinalizer.controller.settings import Settings
from podfinalizer.explain import status
from podfinalizer.explain.gather import jobs_in
from podfinalizer.explain.job import Job, plainly_runs
from podfinalizer.kueue import dump
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.queues import Queues
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.snapshot import ClusterSnapshot, ReadWarning
from podfinalizer.objects.workloads import Workload

if TYPE_CHECKING:  # a dump is explained without importing the client
    from podfinalizer.kueue.cluster import Cluster


class Look(Struct, frozen=True):
    """What one look at a cluster, or at dumps, has found."""

    snapshot: ClusterSnapshot
    now: float
    jobs: Sequence[Job]  # all that were seen
    chosen: Sequence[Job]  # those that were asked about
    warnings: Sequence[ReadWarning]
    missing_namespaces: Sequence[str] = ()
    releases: Sequence[ClusterEvent] = ()  # the past releases of the pod that was named
    lacks_workloads: bool = False

    @property
    def failures(self) -> list[str]:
        return [warning.text for warning in self.warnings if warning.failed]

    @property
    def is_whole(self) -> bool:
        """True if all was read. Only then can it be said that nothing is wrong."""
        return not (self.failures or self.missing_namespaces or self.lacks_workloads)


def at_files(files: Sequence[str], settings: Settings, no_workloads: bool, focus: Focus) -> Look:
    saved = dump.Dump(settings.kueue_deployment)
    name = ""  # of what is being read, for an error
    try:
        for path in dict.fromkeys(files):
            name = "standard input" if path == "-" else path
            if path == "-" and sys.stdin is None:
                raise BadInput(f"{name} is closed")
            with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
                saved.read(file)
        if len(files) > 1:
            name = "the dump"
        look = _look(saved.snapshot(settings.namespaces, no_workloads), time.time(), focus)
    except (dump.DumpError, OSError) as error:
        raise BadInput(f"{name}: {getattr(error, 'strerror', error)}") from None
    present = {getattr(found, "namespace", found.name) for found in saved.objects}
    missing = [namespace for namespace in settings.namespaces if namespace not in present]
    return replace(look, missing_namespaces=missing)


def at_cluster(cluster: "Cluster", settings: Settings, focus: Focus, may_narrow: bool) -> Look:
    """Read the pods and Workloads, and then what else the jobs that do not plainly run need."""
    from podfinalizer.kueue import sources

    warnings: list[ReadWarning] = []
    snapshot, namespaces = _read_pods(cluster, settings.namespaces, may_narrow, warnings)
    snapshot += sources.read_kueue_version(cluster) + sources.read_submitted(cluster, namespaces)
    focus = replace(focus, namespaces=namespaces)
    look = _look(snapshot, cluster.api.server_time(), focus)

    unsettled = [job for job in look.chosen if not plainly_runs(job)]
    waiting = [workload for job in unsettled for workload in job.workloads]
    waiting = [workload for workload in waiting if workload.in_use and not workload.holds_quota]
    if waiting:
        with_waiting = {workload.namespace for workload in waiting}
        snapshot += sources.read_queues(cluster, with_waiting)
        snapshot += sources.read_limit_ranges(cluster, with_waiting)
        if snapshot.queues.cluster:
            snapshot += sources.read_optional(cluster, "ResourceFlavor")
        if _may_need_a_topology(waiting, snapshot.queues):
            snapshot += sources.read_all_nodes(cluster)
        if namespaces:
            snapshot += sources.read_neighbours(cluster, snapshot, waiting)
            look = _look(snapshot, look.now, focus)
        # The jobs that reserve the quota may be in trouble, so their details are read too.
        unsettled += [job for job in look.jobs if job.workloads and not plainly_runs(job)]
    details = read_details(cluster, unsettled, not namespaces, focus.nodes, snapshot.events)
    details += _read_settings(cluster, unsettled)
    if waiting or details != ClusterSnapshot([], warnings=[]):
        look = _look(snapshot + details, look.now, focus)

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
        warnings=[*warnings, *look.warnings],
        missing_namespaces=missing,
        releases=releases,
    )


def _may_need_a_topology(waiting: Sequence[Workload], queues: Queues) -> bool:
    names = {queues.cluster_queue_name(workload) for workload in waiting}
    flavors = {
        flavor for name in names & queues.cluster.keys() for flavor in queues.cluster[name].flavors
    }
    return any(queues.flavors[name].has_topology for name in flavors & queues.flavors.keys())


def _read_settings(cluster: "Cluster", jobs: Sequence[Job]) -> ClusterSnapshot:
    """Read those of Kueue's settings that can explain these jobs."""
    from podfinalizer.kueue import sources

    kinds = set()
    lacks_quota = False
    for job in jobs:
        owner = job.owner_object
        if job.workloads:
            lacks_quota = lacks_quota or (
                job.workloads[0].in_use and not job.workloads[0].holds_quota
            )
            if job.workloads[0].checks and job.workloads[0].holds_quota:
                kinds.add("AdmissionCheck")
        elif owner and not owner.ending:
            lacks_quota = True
            if owner.priority_class or owner.pod_priority_class:
                kinds.add("WorkloadPriorityClass" if owner.priority_class else "PriorityClass")
        if not job.workloads and any(pod.gated and pod.traits.priority_class for pod in job.pods):
            kinds.add("WorkloadPriorityClass")
    settings = sources.read_configuration(cluster) if lacks_quota else ClusterSnapshot([])
    for kind in sorted(kinds):
        settings += sources.read_optional(cluster, kind)
    return settings


def _read_pods(
    cluster: "Cluster", namespaces: Sequence[str], may_narrow: bool, warnings: list[ReadWarning]
) -> tuple[ClusterSnapshot, Sequence[str]]:
    """Return the first snapshot and its namespaces, which may be only the context's."""
    from podfinalizer.kube.errors import ApiError
    from podfinalizer.kueue import sources

    try:
        return sources.from_cluster(cluster, namespaces), namespaces
    except ApiError as error:
        if error.code != 403 or namespaces or not may_narrow:
            raise Failed(f"cannot read pods: {error}; {error.cure}") from None
    own = cluster.api.namespace
    text = "you may not list the pods of all namespaces, so this is only the context's,"
    warnings.append(ReadWarning(f"{text} {own}; -n names another"))
    try:
        return sources.from_cluster(cluster, [own]), [own]
    except ApiError as error:
        cure = "name a namespace that you may read with -n" if error.code == 403 else error.cure
        raise Failed(f"cannot read pods: {error}; {cure}") from None


def read_details(
    cluster: "Cluster",
    jobs: Sequence[Job],
    everywhere: bool,
    also_nodes: Sequence[str] = (),
    failures: Sequence[ClusterEvent] = (),
) -> ClusterSnapshot:
    """Read the owners, the Nodes and the Events of these jobs."""
    from podfinalizer.kueue import sources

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


def _look(snapshot: ClusterSnapshot, now: float, focus: Focus) -> Look:
    jobs = jobs_in(snapshot, settled_before=now - status.PATIENCE)
    chosen = [job for job in jobs if focus.includes(job)]
    warnings = [*snapshot.warnings, *map(ReadWarning, snapshot.complaints(focus.namespaces))]
    unknown = [namespace for resource, namespace in snapshot.unknown if resource == "workloads"]
    lacks_workloads = any(name == ALL_NAMESPACES or focus.covers(name) for name in unknown)
    return Look(snapshot, now, jobs, chosen, warnings, lacks_workloads=lacks_workloads)


def insist(look: Look, focus: Focus, warn: Callable[[str], None]) -> None:
    """Raise BadInput if something that was asked for by name does not exist."""
    if focus.owner and not look.chosen:
        seen = [job for job in look.jobs if focus.covers(job.namespace)]
        known = {name for job in seen for name in job.names}
        namespaces = {*focus.namespaces, *(job.namespace for job in look.jobs)}
        raise BadInput(names.no_owner(focus.typed, known, namespaces))
    if focus.pod is None and not focus.groups and not focus.nodes:
        return

    in_scope = [pod for pod in look.snapshot.pods if focus.covers(pod.namespace)]
    pods = {pod.name: pod for pod in reversed(in_scope)}
    groups = {pod.group for pod in in_scope if pod.group}
    if focus.pod is not None and not look.chosen:
        if focus.pod in pods and not focus.groups:
            owner = names.owner_name(pods[focus.pod].traits.owner)
            instead = f"; if it queues the pod's owner, ask about {owner}" if owner else ""
            raise BadInput(f"Kueue does not manage the pod {focus.pod!r} as a pod{instead}")
        raise BadInput(names.no_pod(focus.pod, pods.keys() - {focus.pod}, groups))
    if not_found := set(focus.groups) - {job.group_name for job in look.chosen}:
        name = min(not_found)
        raise BadInput(names.no_group(name, pods, groups - {name}))
    for name in sorted(set(focus.nodes) - {pod.node for pod in in_scope}):
        node = look.snapshot.node(name)
        if node and not node.ready:
            raise BadInput(f"found no node {name!r}; `kubectl get nodes` lists them")
        warn(f"no pod at all is on a node named {name!r}")
