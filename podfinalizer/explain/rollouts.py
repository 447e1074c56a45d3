"""Pods that hold their quota until gated pods of their own have started."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property

from podfinalizer.explain.dryrun.backlog import Backlog
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.queues import FlavorResource


class Rollouts:
    """The old pods of a Deployment's rollout are such pods, and so is a Spark driver."""

    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog
        self.book_all_of = cache(self._book_all_of)

    def waits_for(self, holder: Pod) -> Sequence[Pod]:
        """The gated pods of its own: those of its Deployment's rollout, or those that it owns."""
        its_own = self._gated.get((holder.namespace, f"pod/{holder.name}"), [])
        parent = holder.namespace, holder.traits.parent
        return its_own or (self._gated.get(parent, []) if parent in self.started else [])

    @cached_property
    def owners(self) -> dict[tuple[str, str], Owner]:
        return self._backlog.survey.named(Owner)

    @cached_property
    def started(self) -> dict[tuple[str, str], int]:
        """Each Deployment whose live pods are of several revisions, with how many are not gated."""
        pods = defaultdict(list)
        for pod in self._live_pods:
            if pod.traits.parent.startswith("deployment/"):
                pods[pod.namespace, pod.traits.parent].append(pod)
        rolling = (key for key, its in pods.items() if len({p.traits.controller for p in its}) > 1)
        return {key: sum(not pod.gated for pod in pods[key]) for key in rolling}

    def _book_all_of(self, cluster_queue: str, slot: FlavorResource) -> bool:
        holders = self._backlog.all_holders(cluster_queue, slot)
        groups = (self._backlog.group_of(each.workload) for each in holders)
        stuck = all(group and any(map(self._is_in_a_wait, group.pods)) for group in groups)
        reserved = self._backlog.today.used(cluster_queue, slot)
        return bool(holders) and stuck and sum(each.amount for each in holders) >= reserved

    def _is_in_a_wait(self, pod: Pod) -> bool:
        """An executor that runs is stuck too, while its driver waits for the others."""
        driver_waits = (pod.namespace, f"pod/{pod.traits.owning_pod}") in self._gated
        return pod.live and (driver_waits or bool(self.waits_for(pod)))

    @cached_property
    def _live_pods(self) -> list[Pod]:
        return [pod for group in self._backlog.groups for pod in group.pods if pod.live]

    @cached_property
    def _gated(self) -> dict[tuple[str, str], list[Pod]]:
        """By the pod or the Deployment that they belong to."""
        found = defaultdict(list)
        for pod in (pod for pod in self._live_pods if pod.gated):
            owning_pod = pod.traits.owning_pod
            if owner := f"pod/{owning_pod}" if owning_pod else pod.traits.parent:
                found[pod.namespace, owner].append(pod)
        return found
