"""Says when a release is too costly to rest on the cache, and what to read from the server first.

Most releases rest on facts that never revert (deleting, terminated), so a lagging cache only
delays them. These are the others.
"""

from podfinalizer.model import Group, Pod
from podfinalizer.rules import Rule, Verdict


def needs_fresh_workload(group: Group, releases: list[Verdict]) -> bool:
    if not group.key.group or not releases:
        return False
    workload = group.workload
    if workload is None:
        return True  # not knowing is not absence
    owners = set(workload.owners)
    return any(
        verdict.pod.uid not in owners  # the cached Workload may be an earlier one of that name
        or verdict.last_owner  # it may have been deactivated just now
        or verdict.reason is Rule.REPLACED  # its sizes and owners may have changed
        or (verdict.pod.succeeded and not verdict.pod.serving)  # a lost success is lost for good
        or not workload.active
        for verdict in releases
    )


def owner_relied_on(group: Group, verdicts: list[Verdict], releases: list[Verdict]) -> Pod | None:
    """The pod that must still have its finalizer, lest these releases cost the Workload."""
    workload = group.workload
    if workload is None or not workload.needs_an_owner or not releases:
        return None
    if workload.active and all(verdict.reason is not Rule.REPLACED for verdict in releases):
        return None
    owners = set(workload.owners)
    leaving = {verdict.pod.uid for verdict in releases}
    if owners.isdisjoint(leaving):
        return None
    staying = [v for v in verdicts if v.pod.uid in owners and v.pod.uid not in leaving]
    safest = min(staying, key=lambda v: (v.releases, not v.pod.live), default=None)
    return safest.pod if safest else None
