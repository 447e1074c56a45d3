"""Turns the verdicts that are due into releases, with the preconditions that keep the Workload."""

from collections.abc import Container, Mapping, Sequence, Set
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.core.group import Group
from podfinalizer.core.last_owner import last_owner
from podfinalizer.core.preconditions import (
    UNCHANGED_GROUP,
    Preconditions,
    confirmed_owner,
    unchanged,
)
from podfinalizer.core.verdicts import Verdict
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import Workload


class Release(Struct, frozen=True):
    pod: Pod
    rule: str
    preconditions: Preconditions
    workload: Workload | None = None
    last_owner: bool | None = False  # this very release costs the Workload; None if not known
    due_since: float = 0.0  # by the steady clock: when the pod's last block ended
    user: str = ""  # who asked for the release, if no rule did


def make_releases(
    group: Group, verdicts: Sequence[Verdict], due_since: Mapping[str, float]
) -> list[Release]:
    """Return a release for each pod whose UID is in `due_since`. The successes come first."""
    if not due_since:
        return []
    workload = group.workload
    owners = workload.owners if workload and workload.needs_an_owner else set()
    last = last_owner(group, due_since)
    remaining_owner = _remaining_owner(group, verdicts, owners, due_since, last)
    claim = _claim_on_the_workload(group)

    releases = []
    for verdict in verdicts:
        pod = verdict.pod
        if pod.uid not in due_since:
            continue
        preconditions = verdict.preconditions
        if claim and pod.uid not in claim.by_uids:
            preconditions |= claim.preconditions
        if remaining_owner and pod.uid in owners and pod is not last:
            if _must_keep_the_workload(group, verdict, workload):
                preconditions |= confirmed_owner(remaining_owner)
            else:
                preconditions |= unchanged(remaining_owner)
        releases.append(
            Release(pod, verdict.reason, preconditions, workload, pod is last, due_since[pod.uid])
        )
    return sorted(releases, key=lambda release: not release.pod.counts_as_success)


def _remaining_owner(
    group: Group,
    verdicts: Sequence[Verdict],
    owners: Set[str],
    due: Container[str],
    last: Pod | None,
) -> Pod | None:
    """Return the owner that is most likely to keep the Workload while the due pods are released."""

    def remains(verdict: Verdict) -> bool:
        pod = verdict.pod
        stays_for_now = pod.uid not in due or pod is last
        return pod.uid in owners and stays_for_now and group.surely_carries_finalizer(pod)

    def most_lasting_first(verdict: Verdict) -> tuple[bool, ...]:
        return verdict.releases, not verdict.pod.live, verdict.pod.gated

    best = min(filter(remains, verdicts), key=most_lasting_first, default=None)
    return best.pod if best else None


def _must_keep_the_workload(group: Group, verdict: Verdict, workload: Workload | None) -> bool:
    """Return True if a stale cache must not make this pod the last owner by mistake."""
    may_give_up = verdict.rule and workload and verdict.rule.may_give_up(workload)
    return not may_give_up or group.has_another_controller


class _Claim(NamedTuple):
    by_uids: Set[str]  # the pods that make the Workload the group's own
    preconditions: Preconditions  # under which it stays the group's own, or stays foreign


def _claim_on_the_workload(group: Group) -> _Claim | None:
    """Return which pods claim a Workload that is not marked as a group's. None if it is marked.

    Such a Workload is the group's own while some pod claims it, and foreign while no pod does.
    """
    workload = group.workload_by_name
    if workload is None or workload.made_for_group:
        return None
    owners = workload.owners
    claiming = [pod for pod in group.pods if pod.traits.prebuilt or pod.uid in owners]
    if not claiming:
        return _Claim(set(), UNCHANGED_GROUP)
    most_lasting = min(claiming, key=lambda pod: (not pod.live, pod.gated))
    return _Claim({pod.uid for pod in claiming}, unchanged(most_lasting))
