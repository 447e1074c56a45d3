"""Names the pod that must be read from the server before some releases are sent."""

from podfinalizer.model import Group, Pod
from podfinalizer.rules import Rule, Verdict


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
