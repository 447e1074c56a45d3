"""Releases on a person's word, and what each one costs. They need no rule, but never a live pod."""

from collections.abc import Collection

from podfinalizer.core.costs import Cost
from podfinalizer.core.grounds import EVERY_POD
from podfinalizer.core.model import Group, Pod
from podfinalizer.core.releases import Release
from podfinalizer.core.verdicts import last_owner
from podfinalizer.core.waits import WAITS, Decision

MANUAL = "manual"  # in place of a rule


def releases(group: Group, uids: Collection[str]) -> list[Release]:
    """For those of these pods that are held and not live, the last owner last."""
    pods = [p for p in group.pods if p.uid in uids and group.carries_finalizer(p) and not p.live]
    last, workload = last_owner(group, {pod.uid for pod in pods}), group.workload
    pods.sort(key=lambda pod: (pod is last, pod.name))
    known = group.workload_known
    return [Release(p, MANUAL, EVERY_POD, workload, p is last if known else None) for p in pods]


def costs(decision: Decision, pod: Pod, is_last_owner: bool) -> list[Cost]:
    facts, workload = decision.facts, decision.workload
    counts = workload is not None and workload.in_use and not pod.traits.serving
    holds = {
        Cost.UNKNOWN: not facts.group.workload_known,
        Cost.SUCCESS: counts and pod.succeeded,
        Cost.OUTCOME: counts and not pod.terminated and not pod.withdrawn,
        Cost.RECLAIMABLE: facts.is_reclaimable(pod),
        Cost.RERUN: pod.prevents_a_rerun and not (workload and workload.finished),
        Cost.ENDING: counts and not pod.traits.retriable and not facts.live_unretriable_pod,
        Cost.WORKLOAD: is_last_owner,
        Cost.DEACTIVATION: is_last_owner and workload is not None and not workload.active,
    }
    # A person's release waits for nobody. A pod that is not deleted stays, so it overtakes nobody.
    skips_waits = pod.deleting and facts.group.workload_known
    skipped = {wait.cost for wait in WAITS if skips_waits and wait.applies(pod, decision)}
    return [cost for cost in Cost if holds.get(cost) or cost in skipped]
