"""Gathers the jobs whose owners Kueue suspends: Jobs, JobSets and the like."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from functools import cache, partial

from msgspec.structs import replace

from podfinalizer.explain.index import Index
from podfinalizer.explain.job import Job, JobKind
from podfinalizer.objects.job_objects import reference
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.workloads import Workload

_ELASTIC_GATE = "kueue.x-k8s.io/elastic-job"


def jobs_of_owners(index: Index, of_pods: Sequence[Job], asked: Sequence[str]) -> list[Job]:
    prebuilt = {job.group_workload.key for job in of_pods if job.group_workload}
    knows_pods = cache(partial(index.snapshot.knows, "pods"))

    def is_an_owners(workload: Workload) -> bool:
        if knows_pods(workload.namespace):
            return workload.of_another_kind and workload.key not in prebuilt
        # Without its pods, a pod group too is judged by its Workload alone.
        is_asked = not asked or workload.namespace in asked
        return is_asked and workload.readable and not workload.variant

    workloads = list(filter(is_an_owners, index.snapshot.workloads))
    workloads = _without_past_slices(sorted(workloads, key=lambda workload: workload.key))
    pods = _PodsByWorkload(index, workloads, {pod.uid for job in of_pods for pod in job.pods})
    queued = [index.completed(pods.job_of(workload)) for workload in workloads]
    unqueued = map(index.completed, _without_a_workload(index, [*of_pods, *queued]))
    return [*map(_apart_from_its_cron_job, queued), *map(_apart_from_its_cron_job, unqueued)]


def _without_past_slices(workloads: Sequence[Workload]) -> list[Workload]:
    """An elastic job gets a new Workload each time that it grows, and Kueue finishes the old."""
    replaced = {GroupKey(workload.namespace, workload.replaces) for workload in workloads}
    return [found for found in workloads if not (found.finished and found.key in replaced)]


class _PodsByWorkload:
    """Traces each pod that Kueue does not gate to the Workload of one of its owners."""

    def __init__(self, index: Index, workloads: Sequence[Workload], gated_uids: Set[str]) -> None:
        self._snapshot = index.snapshot
        self._by_key = {workload.key: workload for workload in workloads}
        self._by_owner = defaultdict[tuple[str, str], list[Workload]](list)
        for workload in workloads:
            self._by_owner[workload.namespace, reference(workload.made_for)].append(workload)
        self._pods = defaultdict[GroupKey, list[Pod]](list)
        self._with_pods = {pod.namespace for pod in self._snapshot.pods}
        self._with_untraced_pods = set[str]()
        for pod in self._snapshot.pods if workloads else ():
            if pod.uid in gated_uids:
                continue
            if its_workload := self._workload_of(pod, index.lineage.above(pod)):
                self._pods[its_workload.key].append(pod)
            else:
                self._with_untraced_pods.add(pod.namespace)

    def job_of(self, workload: Workload) -> Job:
        pods = tuple(self._pods.get(workload.key, ()))
        return Job(
            JobKind.OWNER,
            workload.namespace,
            pods,
            (workload,),
            may_have_other_pods=self._may_have_other_pods(workload),
        )

    def _workload_of(self, pod: Pod, owners: Sequence[str]) -> Workload | None:
        for owner in owners:
            if candidates := self._by_owner.get((pod.namespace, owner)):
                # The pods that an elastic job adds keep a gate until their slice has quota.
                has_quota = _ELASTIC_GATE not in pod.other_gates
                return max(
                    candidates, key=lambda found: (found.in_use, found.holds_quota == has_quota)
                )
        return self._by_key.get(GroupKey(pod.namespace, pod.traits.workload))

    def _may_have_other_pods(self, workload: Workload) -> bool:
        namespace = workload.namespace
        if not self._snapshot.knows("pods", namespace):
            return True
        # Any kind but a Job can create its pods through objects that were not read.
        if namespace in self._with_untraced_pods and not workload.made_for.startswith("Job/"):
            return True
        # A dump can have been saved without pods, though Kueue says that they are ready.
        was_listed = namespace in self._with_pods or self._snapshot.has_every("pods", namespace)
        return workload.pods_ready and not was_listed


def _without_a_workload(index: Index, known: Sequence[Job]) -> Iterator[Job]:
    """Yield a job for each topmost owner that no known job leads to."""
    objects = index.snapshot.job_objects
    taken = {(job.namespace, name) for job in known for name in job.names}
    with_running_jobs = {
        (found.namespace, found.controller) for found in objects.values() if not found.ending
    }
    for key, found in sorted(objects.items()):
        controller = objects.get((found.namespace, found.controller))
        if found.kind == "CronJob":
            is_left_out = key in with_running_jobs  # it stands for those Jobs
        else:
            is_left_out = key in taken or (controller is not None and controller.kind != "CronJob")
        if not is_left_out:
            is_for_kueue = bool(found.queue or found.stray_queue_label) and found.kind != "CronJob"
            yield Job(
                JobKind.OWNER,
                found.namespace,
                owner=f"{found.kind}/{found.own_name}",
                only_if_asked=not is_for_kueue,
            )


def _apart_from_its_cron_job(job: Job) -> Job:
    """A CronJob stands only for those of its Jobs that have not ended."""
    cron_job = job.cron_job
    if cron_job is None:
        return job
    if job.owner_object is cron_job:
        return replace(job, names=frozenset({cron_job.name}), failures=())
    has_ended = job.owner_object is not None and job.owner_object.ending is not None
    return replace(job, names=job.names - {cron_job.name}) if has_ended else job
