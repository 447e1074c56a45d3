"""Finds the pod whose release would leave the Workload to the garbage collector."""

from collections.abc import Collection

from podfinalizer.core.group import Group
from podfinalizer.core.policy import is_harmless
from podfinalizer.objects.pods import Pod


def last_owner(group: Group, released: Collection[str]) -> Pod | None:
    """Return the last owner among the pods of these UIDs, or None if another owner remains."""
    workload = group.workload if released else None
    if workload is None or not workload.needs_an_owner or group.namespace_deleting:
        return None
    owner_uids = workload.owners
    owners = [pod for pod in group.pods if pod.uid in owner_uids]
    if any(pod.uid not in released and group.surely_carries_finalizer(pod) for pod in owners):
        return None

    def least_in_the_way(pod: Pod) -> tuple[object, ...]:
        return (
            group.surely_carries_finalizer(pod),  # a pod whose patch may have landed keeps nothing
            not pod.counts_as_success,
            not pod.traits.of_statefulset,
            is_harmless(pod, group),
            len(pod.name),  # together with the name, this picks the highest ordinal
            pod.name,
        )

    return max((pod for pod in owners if pod.uid in released), key=least_in_the_way, default=None)
