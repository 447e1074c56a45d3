"""Looks up in a snapshot what belongs to a job of any kind."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from podfinalizer.explain.creation import creation_failures
from podfinalizer.explain.job import Job
from podfinalizer.explain.lineage import Lineage
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.job_objects import reference
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.snapshot import ClusterSnapshot


class Index:
    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self.snapshot = snapshot
        self.lineage = Lineage(snapshot)
        self.failures = creation_failures(snapshot)
        self._events = defaultdict[tuple[str, str], list[ClusterEvent]](list)
        for event in snapshot.events:
            self._events[event.namespace, event.about].append(event)
            self._events[event.namespace, event.about_uid].append(event)

    def completed(self, job: Job) -> Job:
        """Add to a job the objects that its pods, its Workloads and its owner lead to."""
        namespace = job.namespace
        owner = job.owner or next((found.made_for for found in job.workloads), "")
        at_the_top = self.lineage.upwards(namespace, reference(owner))
        # Pods of one controller have the same owners, and a job can have thousands.
        one_of_each = {pod.traits.owner: pod for pod in job.pods}.values()
        above_pods = [name for pod in one_of_each for name in self.lineage.above(pod)]
        # The groups of a LeaderWorkerSet share their owner, but each has only what its pods own.
        if job.is_suspendable or not job.pods:
            below = self.lineage.below(namespace, at_the_top[:1])
        else:
            below = self.lineage.below(namespace, (f"pod/{pod.name}" for pod in job.pods))
        of_group = [name for found in job.owners for name in (found.deployment, found.name)]
        top_down = dict.fromkeys([*of_group, *at_the_top[::-1], *above_pods[::-1], *sorted(below)])
        workloads = [f"workload/{workload.name}" for workload in job.workloads]

        objects = (self.snapshot.job_objects.get((namespace, name)) for name in top_down)
        failures = (self.failures.get((namespace, name)) for name in top_down)
        on_the_way_up = {*at_the_top, *above_pods} - below
        return replace(
            job,
            owner=owner,
            names=frozenset(filter(None, [*top_down, *workloads])),
            objects=tuple(found for found in objects if found and found.name in on_the_way_up),
            failures=tuple(filter(None, failures)),
            nodes=self._nodes_of(job.pods),
            events=self._events_on(job, [*at_the_top[:1], *workloads]),
        )

    def _nodes_of(self, pods: Iterable[Pod]) -> tuple[Node, ...]:
        names = sorted({pod.node for pod in pods if pod.deleting and pod.node})
        return tuple(node for node in map(self.snapshot.node, names) if node)

    def _events_on(self, job: Job, names: Sequence[str]) -> tuple[ClusterEvent, ...]:
        if not self._events:
            return ()
        # A StatefulSet's pods reuse their names, so pods are looked up by their UIDs.
        keys = [*names, *(pod.uid for pod in job.pods)]
        events = [event for key in keys for event in self._events.get((job.namespace, key), ())]
        return tuple(sorted(events, key=lambda event: event.last_at or 0.0, reverse=True))
