"""Releases on a person's word, and what each one costs. They need no rule, but never a live pod."""

from collections.abc import Collection
from enum import StrEnum

from podfinalizer.core.confirm import MANUAL, Release
from podfinalizer.core.model import Group, Pod
from podfinalizer.core.rules import last_owner


class Cost(StrEnum):
    UNKNOWN = "unknown"
    SUCCESS = "success"
    OUTCOME = "outcome"
    ENDING = "ending"
    WORKLOAD = "workload"
    DEACTIVATION = "deactivation"


def releases(group: Group, uids: Collection[str]) -> list[Release]:
    """For those of these pods that are held and not live, the last owner last."""
    pods = [p for p in group.pods if p.uid in uids and group.carries_finalizer(p) and not p.live]
    last = last_owner(group, {pod.uid for pod in pods})
    pods.sort(key=lambda pod: (pod is last, pod.name))
    return [Release(pod, MANUAL, group.workload, pod is last, rests_on_all=True) for pod in pods]


def costs(group: Group, pod: Pod, is_last_owner: bool) -> list[Cost]:
    workload = group.workload
    counts = workload is not None and not (
        workload.finished or workload.deleting or pod.traits.serving
    )
    holds = {
        Cost.UNKNOWN: not group.workload_known,
        Cost.SUCCESS: counts and pod.succeeded,
        Cost.OUTCOME: counts and not pod.terminated and not pod.withdrawn,
        Cost.ENDING: counts and not pod.traits.retriable and not group.has_live_unretriable_pod(),
        Cost.WORKLOAD: is_last_owner,
        Cost.DEACTIVATION: is_last_owner and workload is not None and not workload.active,
    }
    return [cost for cost, applies in holds.items() if applies]
