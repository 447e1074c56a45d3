"""Makes from a job's manifest the Workload that Kueue's integration for its kind would make."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from podfinalizer.kueue import decode, wire
from podfinalizer.kueue.manifests import Manifest, Metadata
from podfinalizer.objects.workloads import Workload

_TOPOLOGY_REQUEST = {  # by the annotation
    "podset-required-topology": "required",
    "podset-preferred-topology": "preferred",
    "podset-unconstrained-topology": "unconstrained",
    "podset-slice-required-topology": "podSetSliceRequiredTopology",
    "podset-slice-size": "podSetSliceSize",
    "podset-group-name": "podSetGroupName",
}


class PodTemplate(Struct):
    spec: dict[str, Any]
    metadata: Metadata = field(default_factory=Metadata)

    def setting(self, name: str) -> str:
        """Return one of Kueue's annotations or labels."""
        key = f"{wire.KUEUE}/{name}"
        return (self.metadata.annotations or {}).get(key) or (self.metadata.labels or {}).get(
            key, ""
        )


class _JobSpec(Struct):
    template: PodTemplate
    parallelism: int = 1
    completions: int | None = None

    @property
    def pods(self) -> int:
        return (
            self.parallelism
            if self.completions is None
            else min(self.parallelism, self.completions)
        )


class _Job(Struct):
    spec: _JobSpec
    metadata: Metadata = field(default_factory=Metadata)


class _ReplicatedJob(Struct):
    name: str
    template: _Job
    replicas: int = 1


class _JobSetSpec(Struct, rename="camel"):
    replicated_jobs: list[_ReplicatedJob]


class _JobSet(Struct):
    spec: _JobSetSpec


class _Group(Struct, rename="camel"):
    worker_template: PodTemplate
    leader_template: PodTemplate | None = None
    size: int = 1


class _Rolling(Struct, rename="camel"):
    max_surge: int | str | None = None


class _Strategy(Struct, rename="camel"):
    type: str = "RollingUpdate"
    rolling_update: _Rolling = field(default_factory=_Rolling)
    rolling_update_configuration: _Rolling = field(default_factory=_Rolling)


class _LeaderWorkerSetSpec(Struct, rename="camel"):
    leader_worker_template: _Group
    replicas: int = 1
    rollout_strategy: _Strategy = field(default_factory=_Strategy)


class _LeaderWorkerSet(Struct):
    spec: _LeaderWorkerSetSpec


class _ReplicatedSpec(Struct, rename="camel"):
    template: PodTemplate
    replicas: int = 1
    strategy: _Strategy = field(default_factory=_Strategy)
    pod_management_policy: str = "OrderedReady"


class _Replicated(Struct):
    spec: _ReplicatedSpec


class PodSet(NamedTuple):
    name: str
    size: int
    template: PodTemplate
    least: int | None = None


class Pods(Struct, frozen=True):
    """The pods that one object stands for."""

    sets: list[PodSet]
    copies: int = 1  # of those sets, each of which is queued by itself
    surges: bool = False  # its rollouts start new pods before they stop old ones
    starts_in_order: bool = False


def pods_of(manifest: Manifest) -> Pods:
    """Read a Job, a JobSet, a LeaderWorkerSet, a Pod, a Deployment or a StatefulSet.

    Raises ValueError.
    """
    match manifest.kind:
        case "Job":
            job = msgspec.convert(manifest.body, _Job)
            least = (job.metadata.annotations or {}).get(f"{wire.KUEUE}/job-min-parallelism")
            return Pods([PodSet("main", job.spec.pods, job.spec.template, wire.count(least))])
        case "JobSet":
            jobs = msgspec.convert(manifest.body, _JobSet).spec.replicated_jobs
            return Pods([_of_replicated_job(job) for job in jobs])
        case "LeaderWorkerSet":
            return _of_leader_worker_set(msgspec.convert(manifest.body, _LeaderWorkerSet).spec)
        case "Pod":
            return Pods([PodSet("main", 1, msgspec.convert(manifest.body, PodTemplate))])
    spec = msgspec.convert(manifest.body, _Replicated).spec
    if manifest.kind == "StatefulSet":
        is_ordered = spec.pod_management_policy != "Parallel"
        return Pods([PodSet("main", spec.replicas, spec.template)], starts_in_order=is_ordered)
    surges = spec.strategy.type != "Recreate" and spec.strategy.rolling_update.max_surge not in (
        0,
        "0%",
    )
    return Pods([PodSet("main", 1, spec.template)], spec.replicas, surges)


def _of_replicated_job(job: _ReplicatedJob) -> PodSet:
    return PodSet(job.name, job.replicas * job.template.spec.pods, job.template.spec.template)


def _of_leader_worker_set(spec: _LeaderWorkerSetSpec) -> Pods:
    group = spec.leader_worker_template
    sets = [PodSet("main", group.size, group.worker_template)]
    if group.leader_template:
        workers = PodSet("worker", group.size - 1, group.worker_template)
        sets = [PodSet("leader", 1, group.leader_template), workers]
    surge = spec.rollout_strategy.rolling_update_configuration.max_surge
    return Pods(sets, spec.replicas, surges=surge not in (None, 0, "0%"))


def workload_of(namespace: str, owner: str, queue: str, sets: Iterable[PodSet]) -> Workload:
    pod_sets = [
        {
            "name": pod_set.name,
            "count": pod_set.size,
            "minCount": pod_set.least,
            "template": {"spec": pod_set.template.spec},
            "topologyRequest": _topology_request(pod_set.template),
        }
        for pod_set in sets
    ]
    return as_workload(namespace, owner, {"queueName": queue, "podSets": pod_sets})


def as_workload(namespace: str, owner: str, spec: Mapping[str, Any]) -> Workload:
    """Return a Workload with this spec. Raises ValueError."""
    kind, _, name = owner.partition("/")
    # No object has such a name, so the Workload stands beside any that the job has already.
    metadata = {"namespace": namespace, "name": f"new {owner}", "uid": f"new {owner}"}
    reference = {"kind": kind, "name": name, "controller": True}
    body = {"metadata": metadata | {"ownerReferences": [reference]}, "spec": spec}
    _, workload = decode.workload(msgspec.json.encode(body), whole=True)
    if not workload.readable:
        raise ValueError(workload.complaint)
    return replace(workload, is_submitted=False)


def _topology_request(template: PodTemplate) -> dict[str, str]:
    request = {name: template.setting(annotation) for annotation, name in _TOPOLOGY_REQUEST.items()}
    return {name: value for name, value in request.items() if value}
