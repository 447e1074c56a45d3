"""Who waits in each ClusterQueue, in Kueue's order, and who books its quota.

Each answer is worked out once, for all the groups that ask.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, cached_property
from typing import TYPE_CHECKING

from podfinalizer.core import quota
from podfinalizer.core.model import Group, Owner, Pod, Workload
from podfinalizer.core.queues import Queues
from podfinalizer.core.survey import Survey

if TYPE_CHECKING:
    from podfinalizer.explain.diagnosis import Diagnosis


class Backlog:
    """The controller's has queues and no Workloads, so its Events can name no other team."""

    def __init__(
        self, survey: Survey, groups: Sequence[Group] = (), queues: Queues | None = None
    ) -> None:
        self.queues = queues or survey.queues
        self.sees_every_namespace = survey.queues.has_every("workloads")
        self.trouble_of: Callable[[Group], Diagnosis | None] = lambda group: None
        self._survey, self._groups = survey, groups
        self.holders = cache(self._holders)
        self.trouble = cache(self._trouble)
        self.all_wait_for_their_own = cache(self._all_wait_for_their_own)

    def line(self, cluster_queue: str) -> Sequence[Workload]:
        return self._lines.get(cluster_queue, ())

    def place(self, workload: Workload) -> int | None:
        """How many are ahead of it."""
        return self._places.get((workload.namespace, workload.name))

    def owner(self, namespace: str, name: str) -> Owner | None:
        return self._owners.get((namespace, name))

    def waits_for(self, holder: Pod) -> Sequence[Pod]:
        """The gated pods of its own: those of its Deployment's rollout, or those that it owns."""
        its_own = self._gated.get((holder.namespace, f"pod/{holder.name}"), [])
        parent = holder.namespace, holder.traits.parent
        return its_own or (self._gated.get(parent, []) if parent in self.rollouts else [])

    @cached_property
    def rollouts(self) -> dict[tuple[str, str], int]:
        """Each Deployment whose live pods are of several revisions, with how many are not gated."""
        pods = defaultdict(list)
        for pod in self._live_pods:
            if pod.traits.parent.startswith("deployment/"):
                pods[pod.namespace, pod.traits.parent].append(pod)
        rolling = (key for key, its in pods.items() if len({p.traits.controller for p in its}) > 1)
        return {key: sum(not pod.gated for pod in pods[key]) for key in rolling}

    def _holders(self, cluster_queue: str, resource: str) -> list[tuple[Workload, Decimal]]:
        """Those that book the most come first."""
        booked = ((w, quota.booked(w).get(resource)) for w in self._holding.get(cluster_queue, ()))
        return sorted(((w, n) for w, n in booked if n), key=lambda it: (-it[1], it[0].name))

    def _trouble(self, namespace: str, workload: str) -> "Diagnosis | None":
        group = self._group_of.get((namespace, workload))
        return self.trouble_of(group) if group else None

    def _all_wait_for_their_own(self, cluster_queue: str, resource: str) -> bool:
        holders, queue = self.holders(cluster_queue, resource), self.queues.cluster[cluster_queue]
        reserved = sum(n for (_, each), n in queue.reserved.items() if each == resource)
        groups = (self._group_of.get((each.namespace, each.name)) for each, _ in holders)
        stuck = all(group and any(map(self._is_in_a_wait, group.pods)) for group in groups)
        return bool(holders) and stuck and sum(amount for _, amount in holders) >= reserved

    def _is_in_a_wait(self, pod: Pod) -> bool:
        """An executor that runs is stuck too, while its driver waits for the others."""
        driver_waits = (pod.namespace, f"pod/{pod.traits.owning_pod}") in self._gated
        return pod.live and (driver_waits or bool(self.waits_for(pod)))

    @cached_property
    def _workloads(self) -> list[Workload]:
        return [each for each in self._survey.named(Workload).values() if not each.finished]

    @cached_property
    def _holding(self) -> dict[str, list[Workload]]:
        found = defaultdict(list)
        for each in self._workloads:
            if each.holds_quota:
                found[each.cluster_queue].append(each)
        return found

    @cached_property
    def _lines(self) -> dict[str, list[Workload]]:
        lines = defaultdict(list)
        for each in sorted(filter(self._is_in_line, self._workloads), key=_kueues_order):
            lines[self.queues.cluster_queue_name(each)].append(each)
        lines.pop("", None)
        return lines

    def _is_in_line(self, workload: Workload) -> bool:
        progress, local = workload.progress, self.queues.local_queue_of(workload)
        requeued = progress.condition("Requeued")
        sits_out = (
            progress.condition("WaitingForReplacementPods").holds,
            progress.condition("QuotaReserved").reason == "OnHold",
            progress.gated_by,
            requeued.reason and not requeued.holds,
            local and local.stop_policy,
        )
        return workload.active and not (workload.holds_quota or any(sits_out))

    @cached_property
    def _places(self) -> dict[tuple[str, str], int]:
        lines = self._lines.values()
        return {(w.namespace, w.name): place for line in lines for place, w in enumerate(line)}

    @cached_property
    def _owners(self) -> dict[tuple[str, str], Owner]:
        return self._survey.named(Owner)

    @cached_property
    def _group_of(self) -> dict[tuple[str, str], Group]:
        return {(w.namespace, w.name): group for group in self._groups for w in group.workloads}

    @cached_property
    def _live_pods(self) -> list[Pod]:
        return [pod for group in self._groups for pod in group.pods if pod.live]

    @cached_property
    def _gated(self) -> dict[tuple[str, str], list[Pod]]:
        """By the pod or the Deployment that they belong to."""
        found = defaultdict(list)
        for pod in (pod for pod in self._live_pods if pod.gated):
            owning_pod = pod.traits.owning_pod
            if owner := f"pod/{owning_pod}" if owning_pod else pod.traits.parent:
                found[pod.namespace, owner].append(pod)
        return found


def _kueues_order(workload: Workload) -> tuple[int, float, str]:
    """As its queue compares them: by priority, then by age, then by UID."""
    progress = workload.progress
    goes_to_the_back = workload.eviction in ("PodsReadyTimeout", "AdmissionCheck")
    since = progress.since("Evicted") if goes_to_the_back else progress.created_at
    return -workload.priority, since or 0.0, workload.uid


def title(workload: Workload) -> str:
    """As its user knows it."""
    kind, _, name = (workload.made_for or f"group/{workload.name}").partition("/")
    return f"{'pod' if kind == 'Pod' else kind} {workload.namespace}/{name}"
