"""Turns the verdicts that are due into releases, and adds what the Workload's owners rest on."""

from collections.abc import Sequence

from msgspec import Struct

from podfinalizer.core.grounds import ITSELF, UNCHANGED_GROUP, Fact, Grounds, witness
from podfinalizer.core.model import Group, Pod, Workload
from podfinalizer.core.verdicts import Verdict, last_owner, must_keep_workload


class Release(Struct, frozen=True):
    pod: Pod
    rule: str
    grounds: Grounds
    workload: Workload | None = None
    last_owner: bool | None = False  # this very release costs the Workload; None if not known
    user: str = ""  # who asked for it, if no rule did


def releases(group: Group, verdicts: Sequence[Verdict], due: Sequence[Verdict]) -> list[Release]:
    """`due` are the verdicts to be sent. Successes come first, and the last owner last."""
    workload, by_name = group.workload, group.workload_by_name
    owners = workload.owners if workload and workload.needs_an_owner else set()
    last = last_owner(group, uids := {verdict.pod.uid for verdict in due})
    staying = (
        verdict
        for verdict in verdicts
        if verdict.pod.uid in owners
        and (verdict.pod.uid not in uids or verdict.pod is last)
        and group.surely_carries_finalizer(verdict.pod)
    )
    keeper = min(staying, key=lambda v: (v.releases, not v.pod.live, v.pod.gated), default=None)
    kept = witness(keeper.pod) if keeper else ITSELF
    surely_kept = witness(keeper.pod, Fact.KEEPER) if keeper else ITSELF
    # Such a Workload is the group's own while some pod claims it, and foreign while none does.
    unmarked = by_name is not None and not by_name.made_for_group
    claimants = by_name.owners if by_name and unmarked else set()
    claiming = (pod for pod in group.pods if pod.traits.prebuilt or pod.uid in claimants)
    claimant = min(claiming, key=lambda pod: (not pod.live, pod.gated), default=None)
    claimed = witness(claimant) if claimant else UNCHANGED_GROUP

    def release(verdict: Verdict) -> Release:
        pod, rule, grounds = verdict.pod, verdict.rule, verdict.grounds
        if unmarked and not (pod.traits.prebuilt or pod.uid in claimants):
            grounds |= claimed
        if rule and workload and pod.uid in owners and pod is not last:
            must_be_sure = must_keep_workload(rule, workload.active) or group.has_another_controller
            grounds |= surely_kept if must_be_sure else kept
        return Release(pod, verdict.reason, grounds, workload, pod is last)

    return sorted(map(release, due), key=lambda it: (it.last_owner, not it.pod.counts_as_success))
