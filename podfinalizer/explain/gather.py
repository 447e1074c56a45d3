"""Gathers the objects of a cluster snapshot into jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from podfinalizer.core.group import Group, group_of
from podfinalizer.explain.job import Job, JobKind
from podfinalizer.objects.events import PodEvent
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.objects.workloads import Workload


def jobs_in(snapshot: ClusterSnapshot, settled_before: float) -> list[Job]:
    """Return every job. A Workload that changed after `settled_before` is not taken for leaked.

    Its pod may have been created after the pods were listed.
    """
    index = _Index(snapshot)
    pod_jobs = [index.pod_job(key) for key in sorted(index.group_keys())]
    pod_jobs = [job for job in pod_jobs if job.is_kueues]
    prebuilt = {job.group_workload.key for job in pod_jobs if job.group_workload}
    of_other_kinds = [
        workload
        for workload in snapshot.workloads
        if workload.of_another_kind and workload.key not in prebuilt
    ]
    of_other_kinds.sort(key=lambda workload: workload.key)
    return [
        *pod_jobs,
        *_leaked_workloads(index.workloads_of_vanished_pods(), settled_before),
        *_uncreated_pods(index.current_owners.values()),
        *map(index.job_of_another_kind, of_other_kinds),
    ]


class _Index:
    """Looks a job's objects up in a snapshot."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self.snapshot = snapshot
        # Without its pods, a Workload would pass for one that has lost them.
        self.workloads = [
            workload
            for workload in snapshot.workloads
            if not workload.variant and snapshot.knows("pods", workload.namespace)
        ]
        self.workload_by_pod_uid = {
            workload.owner_uids: workload for workload in self.workloads if workload.of_single_pod
        }
        self.current_owners = {
            name: owner for name, owner in snapshot.owners.items() if not owner.is_past_revision
        }
        self.owners_by_group = defaultdict[GroupKey, list[Owner]](list)
        for owner in self.current_owners.values():
            if owner.group:
                self.owners_by_group[GroupKey(owner.namespace, owner.group)].append(owner)
        self.events_by_pod_uid = defaultdict[str, list[PodEvent]](list)
        for event in sorted(snapshot.pod_events, key=lambda event: event.time or "", reverse=True):
            self.events_by_pod_uid[event.pod_uid].append(event)

    def group_keys(self) -> set[GroupKey]:
        keys = set(self.snapshot.kueues_pods)
        keys.update(workload.key for workload in self.workloads if workload.made_for_group)
        for key, owners in self.owners_by_group.items():
            if any(owner.failure for owner in owners):
                keys.add(key)
        return keys

    def workloads_of_vanished_pods(self) -> list[Workload]:
        present = {pod.uid for pod in self.snapshot.pods}
        return [found for uid, found in self.workload_by_pod_uid.items() if uid not in present]

    def pod_job(self, key: GroupKey) -> Job:
        group = group_of(self.snapshot, key)
        group = replace(
            group,
            looked_up=self.snapshot.knows("workloads", key.namespace),
            controllers=tuple(self._controllers_of(group)),
        )
        events = (event for pod in group.pods for event in self.events_by_pod_uid.get(pod.uid, ()))
        job = replace(Job.of(group), nodes=self._nodes_of(group), pod_events=tuple(events))
        if job.kind is JobKind.POD_GROUP:
            return replace(job, owners=self._owners_of(group))
        workload = self.workload_by_pod_uid.get(group.pods[0].uid)
        return replace(job, workloads=(workload,) if workload else ())

    def job_of_another_kind(self, workload: Workload) -> Job:
        return Job(
            JobKind.OTHER_KIND,
            workload.namespace,
            workloads=(workload,),
            may_have_pods=self._may_have_pods(workload),
        )

    def _may_have_pods(self, workload: Workload) -> bool:
        namespace = workload.namespace
        if (namespace, workload.made_for) in self._owners_of_pods:
            return True
        if not self.snapshot.knows("pods", namespace):
            return True
        # Any kind but a Job can create its pods through objects that are not read, as RayJob does.
        if namespace in self._with_unclaimed_pods and not workload.made_for.startswith("Job/"):
            return True
        # A dump can have been saved without pods, though Kueue says that they are ready.
        was_listed = namespace in self._with_pods or self.snapshot.has_every("pods", namespace)
        return workload.pods_ready and not was_listed

    @cached_property
    def _with_pods(self) -> set[str]:
        return {pod.namespace for pod in self.snapshot.pods}

    @cached_property
    def _owners_of_pods(self) -> set[tuple[str, str]]:
        return {(pod.namespace, pod.traits.owner) for pod in self.snapshot.pods if pod.traits.owner}

    @cached_property
    def _with_unclaimed_pods(self) -> set[str]:
        """The namespaces that have a pod which is not known to belong to some Workload."""
        workloads = self.snapshot.workloads
        owners = {(found.namespace, found.made_for) for found in workloads if found.made_for}
        uids = {uid for workload in workloads for uid in workload.owners}
        return {
            pod.namespace
            for pod in self.snapshot.pods
            if pod.uid not in uids and (pod.namespace, pod.traits.owner) not in owners
        }

    def _owners_of(self, group: Group) -> tuple[Owner, ...]:
        """Return the owners whose template names the group, its pods' owners, and Deployments."""
        names = set[str]()
        for owner in self.owners_by_group.get(group.key, ()):
            names |= {owner.name, owner.deployment}
        for pod in group.pods:
            names |= {pod.traits.controller, pod.traits.parent}
        owners = (self.current_owners.get((group.key.namespace, name)) for name in sorted(names))
        return tuple(owner for owner in owners if owner)

    def _controllers_of(self, group: Group) -> Iterator[Owner]:
        """Yield the owners of the stopped pods, which the rules may ask about."""
        namespace = group.key.namespace
        owners = self.snapshot.owners
        names = set[str]()
        for pod in group.pods:
            if not pod.live:
                names |= {pod.traits.controller, pod.traits.parent}
        names |= {
            owners[namespace, name].deployment for name in names if (namespace, name) in owners
        }
        for name in names:
            kind, _, _ = name.partition("/")
            if (namespace, name) in owners:
                yield owners[namespace, name]
            elif (f"{kind}s", namespace) in self.snapshot.complete:
                yield Owner(namespace, name, exists=False)

    def _nodes_of(self, group: Group) -> tuple[Node, ...]:
        names = sorted({pod.node for pod in group.pods if pod.deleting and pod.node})
        return tuple(node for node in map(self.snapshot.node, names) if node)


def _uncreated_pods(owners: Iterable[Owner]) -> Iterator[Job]:
    failing = defaultdict(list)
    for owner in sorted(owners, key=lambda owner: (owner.namespace, owner.name)):
        if owner.lacks_single_pods:
            failing[owner.namespace, owner.deployment or owner.name].append(owner)
    for (namespace, _), of_one_deployment in failing.items():
        yield Job(JobKind.UNCREATED_PODS, namespace, owners=tuple(of_one_deployment))


class _Leak(NamedTuple):
    """Leaked Workloads that agree in all of this have one cure, and are shown together."""

    namespace: str
    cluster_queue: str
    deleting: bool
    finalizer_index: int
    has_long_held_quota: bool
    has_long_been_kept: bool


def _leaked_workloads(workloads: Iterable[Workload], settled_before: float) -> Iterator[Job]:
    def is_settled(since: float | None) -> bool:
        return since is not None and since <= settled_before

    alike = defaultdict(list)
    for workload in workloads:
        holds_quota = bool(workload.usage) and not workload.finished
        leak = _Leak(
            workload.namespace,
            workload.cluster_queue,
            workload.deleting,
            finalizer_index=(workload.progress.in_use_index or 0) if workload.deleting else 0,
            has_long_held_quota=holds_quota and is_settled(workload.admitted_at),
            has_long_been_kept=is_settled(workload.progress.kept_since),
        )
        if leak.has_long_held_quota or leak.has_long_been_kept:
            alike[leak].append(workload)
    for leak in sorted(alike):
        yield Job(JobKind.LEAKED_WORKLOADS, leak.namespace, workloads=tuple(alike[leak]))
