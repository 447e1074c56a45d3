"""Finds the controllers that fail to create their pods."""

import math
from collections import defaultdict

from podfinalizer.explain.job import CreationFailure
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.job_objects import reference
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.snapshot import ClusterSnapshot

FAILED_CREATE = "FailedCreate"


def creation_failures(snapshot: ClusterSnapshot) -> dict[tuple[str, str], CreationFailure]:
    """Return the failures that still stand, by the owner's namespace and name.

    A ReplicaSet has a condition for this. StatefulSets and Jobs have only Events, and an Event
    outlasts its cause by an hour.
    """
    events = defaultdict(list)
    for event in snapshot.events:
        if event.reason == FAILED_CREATE and not event.about.startswith("replicaset/"):
            events[event.namespace, event.about].append(event)
    pods = defaultdict(list)
    for pod in snapshot.pods if events else ():
        pods[pod.namespace, reference(pod.traits.owner)].append(pod)

    failures = {}
    for key, of_one_owner in events.items():
        standing = [event for event in of_one_owner if _stands(event, pods[key], snapshot)]
        if standing:
            last = max(standing, key=lambda event: event.last_at or 0.0)
            since = min((event.first_at for event in standing if event.first_at), default=None)
            failures[key] = CreationFailure(last.about, last.message, since)
    for key, owner in snapshot.owners.items():
        if owner.failure and owner.replicas:
            failures[key] = CreationFailure(owner.name, owner.failure.message, owner.failure.since)
    return failures


def _stands(event: ClusterEvent, pods: list[Pod], snapshot: ClusterSnapshot) -> bool:
    key = event.namespace, event.about
    if owner := snapshot.owners.get(key):
        if not owner.exists or len(pods) >= owner.replicas:
            return False
    elif found := snapshot.job_objects.get(key):
        is_of_an_earlier_one = (event.last_at or math.inf) < (found.created_at or 0.0)
        if found.suspended or found.ending or is_of_an_earlier_one:
            return False
    return event.last_at is None or all(pod.created_at <= event.last_at for pod in pods)
