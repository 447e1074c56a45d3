"""Gathers the jobs whose pods Kueue gates: pod groups and single pods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from podfinalizer.core.group import Group, group_of
from podfinalizer.explain.index import Index
from podfinalizer.explain.job import Job, JobKind
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.workloads import Workload


def jobs_of_pods(index: Index, settled_before: float) -> list[Job]:
    pods = _Pods(index)
    jobs = [job for job in map(pods.job, sorted(pods.group_keys())) if job.is_kueues]
    jobs += _leaked_workloads(pods.workloads_of_vanished_pods(), settled_before)
    jobs += _uncreated_pods(pods.current_owners.values())
    return list(map(index.completed, jobs))


class _Pods:
    def __init__(self, index: Index) -> None:
        snapshot = index.snapshot
        self.snapshot = snapshot
        self.failures = index.failures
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

    def group_keys(self) -> set[GroupKey]:
        keys = set(self.snapshot.kueues_pods)
        keys.update(workload.key for workload in self.workloads if workload.made_for_group)
        for key, owners in self.owners_by_group.items():
            if any((owner.namespace, owner.name) in self.failures for owner in owners):
                keys.add(key)
        return keys

    def workloads_of_vanished_pods(self) -> list[Workload]:
        present = {pod.uid for pod in self.snapshot.pods}
        return [found for uid, found in self.workload_by_pod_uid.items() if uid not in present]

    def job(self, key: GroupKey) -> Job:
        group = group_of(self.snapshot, key)
        group = replace(
            group,
            looked_up=self.snapshot.knows("workloads", key.namespace),
            controllers=tuple(self._controllers_of(group)),
        )
        job = Job.of(group)
        if job.kind is JobKind.POD_GROUP:
            return replace(job, owners=self._owners_of(group))
        workload = self.workload_by_pod_uid.get(group.pods[0].uid)
        return replace(job, workloads=(workload,) if workload else ())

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
