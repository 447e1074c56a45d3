"""Releases on a person's word, and what each one costs. They need no rule, but never a live pod."""

from collections.abc import Collection
from enum import StrEnum

from podfinalizer.core.model import Group, Pod
from podfinalizer.core.releases import Release
from podfinalizer.core.rules import EVERY_POD, Facts
from podfinalizer.core.verdicts import could_stall_kueue, last_owner

MANUAL = "manual"  # in place of a rule


class Cost(StrEnum):
    UNKNOWN = "unknown"
    SUCCESS = "success"
    OUTCOME = "outcome"
    RECLAIMABLE = "reclaimable"
    STALL = "stall"
    RERUN = "rerun"
    ENDING = "ending"
    WORKLOAD = "workload"
    DEACTIVATION = "deactivation"


def releases(group: Group, uids: Collection[str]) -> list[Release]:
    """For those of these pods that are held and not live, the last owner last."""
    pods = [p for p in group.pods if p.uid in uids and group.carries_finalizer(p) and not p.live]
    last, workload = last_owner(group, {pod.uid for pod in pods}), group.workload
    pods.sort(key=lambda pod: (pod is last, pod.name))
    return [Release(pod, MANUAL, EVERY_POD, workload, pod is last) for pod in pods]


def costs(facts: Facts, pod: Pod, is_last_owner: bool) -> list[Cost]:
    workload = facts.workload
    in_use = workload is not None and workload.in_use
    counts = in_use and not pod.traits.serving
    holds = {
        Cost.UNKNOWN: not facts.group.workload_known,
        Cost.SUCCESS: counts and pod.succeeded,
        Cost.OUTCOME: counts and not pod.terminated and not pod.withdrawn,
        Cost.RECLAIMABLE: counts and facts.is_reclaimable(pod),
        Cost.STALL: in_use and could_stall_kueue(pod, facts),
        Cost.RERUN: pod.prevents_a_rerun and not (workload and workload.finished),
        Cost.ENDING: counts and not pod.traits.retriable and not facts.live_unretriable_pod,
        Cost.WORKLOAD: is_last_owner,
        Cost.DEACTIVATION: is_last_owner and workload is not None and not workload.active,
    }
    return [cost for cost, applies in holds.items() if applies]
