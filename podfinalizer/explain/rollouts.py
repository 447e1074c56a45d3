"""Finds pods that keep their quota until gated pods of their own have started.

The old pods in the rollout of a Deployment or a LeaderWorkerSet are such pods, and so is a Spark
driver.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property

from podfinalizer.explain.job import Job, runs
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.queues import FlavorResource
from podfinalizer.scheduling.backlog import Backlog

_OwnerName = tuple[str, str]  # a namespace, and "deployment/NAME" or "pod/NAME"


class Rollouts:
    def __init__(
        self, backlog: Backlog, jobs: Sequence[Job], job_by_workload: Mapping[GroupKey, Job]
    ) -> None:
        self._backlog = backlog
        self._jobs = jobs
        self._job_by_workload = job_by_workload
        self.hold_all_of = cache(self._hold_all_of)

    def is_awaited(self, gated: Pod, job: Job) -> bool:
        """Return True if the old pods of a rollout stay until this gated pod is ready."""
        return (job.namespace, job.owner) in self._halted or self._waits_for_gated_pods(gated)

    def _waits_for_gated_pods(self, pod: Pod) -> bool:
        """Return True if the pod owns gated pods, or its Deployment's rollout has gated pods."""
        if (pod.namespace, f"pod/{pod.name}") in self._with_gated_pods:
            return True
        parent = pod.namespace, pod.traits.parent
        return parent in self.ungated_pods and parent in self._with_gated_pods

    @cached_property
    def ungated_pods(self) -> dict[_OwnerName, int]:
        """For each Deployment in a rollout, how many of its live pods are not gated."""
        by_deployment = defaultdict(list)
        for pod in self._live_pods:
            if pod.traits.parent.startswith("deployment/"):
                by_deployment[pod.namespace, pod.traits.parent].append(pod)
        return {
            deployment: sum(not pod.gated for pod in pods)
            for deployment, pods in by_deployment.items()
            if len({pod.traits.controller for pod in pods}) > 1
        }

    def _hold_all_of(self, cluster_queue: str, quota: FlavorResource) -> bool:
        """Return True if such waiting pods hold all that is reserved of a quota."""
        holders = self._backlog.all_holders(cluster_queue, quota)
        for holder in holders:
            job = self._job_by_workload.get(holder.workload.key)
            if job is None:
                return False
            if (job.namespace, job.owner) not in self._halted and not any(
                map(self._is_stuck, job.pods)
            ):
                return False
        held = sum(holder.amount for holder in holders)
        return bool(holders) and held >= self._backlog.today.used(cluster_queue, quota)

    def _is_stuck(self, pod: Pod) -> bool:
        # An executor that runs is stuck too, while its driver waits for the other executors.
        driver_waits = (pod.namespace, f"pod/{pod.traits.owning_pod}") in self._with_gated_pods
        return pod.live and (driver_waits or self._waits_for_gated_pods(pod))

    @cached_property
    def _halted(self) -> set[tuple[str, str]]:
        """The LeaderWorkerSets in whose rollout every pod is either ready or gated."""
        pods = defaultdict[tuple[str, str], list[Pod]](list)
        for job in self._jobs:
            if job.owner_object and job.owner_object.is_surging:
                pods[job.namespace, job.owner] += job.pods
        return {
            owner
            for owner, its_pods in pods.items()
            if any(pod.gated for pod in its_pods)
            and all(pod.gated or (runs(pod) and not pod.unready) for pod in its_pods)
        }

    @cached_property
    def _live_pods(self) -> list[Pod]:
        return [pod for job in self._jobs if job.group for pod in job.pods if pod.live]

    @cached_property
    def _with_gated_pods(self) -> set[_OwnerName]:
        owners = set()
        for pod in self._live_pods:
            owner = f"pod/{pod.traits.owning_pod}" if pod.traits.owning_pod else pod.traits.parent
            if pod.gated and owner:
                owners.add((pod.namespace, owner))
        return owners
