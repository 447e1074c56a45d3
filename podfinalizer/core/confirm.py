"""What a release rests on: the pods that must not change, and the facts to read from the server."""

from collections.abc import Collection, Sequence
from enum import Enum, auto

from msgspec import Struct

from podfinalizer.core.model import Group, Pod, Workload
from podfinalizer.core.rules import NEED_A_NEW_OWNER, READ_THE_NAMESPACE, Rule, Verdict

MANUAL = "manual"  # in place of a rule, for a release on a person's word


class Fact(Enum):
    WORKLOAD = auto()
    NAMESPACE = auto()
    EVERY_POD = auto()
    KEEPER = auto()


class Release(Struct, frozen=True):
    """It rests on its Workload, its Namespace, its pod, its keeper, and perhaps every other pod."""

    pod: Pod
    rule: str
    workload: Workload | None = None
    last_owner: bool = False
    keeper: Pod | None = None  # the owner that keeps the Workload once this one has gone
    rests_on_all: bool = False

    def survives(self, changed: Collection[str], thinned: bool) -> bool:
        """Whether it stands, though the pods with these UIDs have changed.

        `thinned` says that an active pod has been released, which can shrink a role's surplus.
        """
        if thinned and self.rule == Rule.REPLACED:
            return False
        if self.rests_on_all:
            return not changed
        return self.pod.uid not in changed and not (self.keeper and self.keeper.uid in changed)


def releases(group: Group, verdicts: Sequence[Verdict], due: Sequence[Verdict]) -> list[Release]:
    """`due` are those of the group's verdicts that are to be sent."""
    workload, namesake = group.workload, group.namesake
    owners = workload.owners if workload and workload.needs_an_owner else set()
    leaving = {verdict.pod.uid for verdict in due if not verdict.last_owner}
    staying = (
        verdict
        for verdict in verdicts
        if verdict.pod.uid in owners
        and verdict.pod.uid not in leaving
        and group.surely_carries_finalizer(verdict.pod)
    )
    safest = min(staying, key=lambda v: (v.releases, not v.pod.live), default=None)
    # Whether such a Workload is the group's own depends on the other pods.
    doubtful = namesake is not None and not namesake.made_for_group
    return [
        Release(
            v.pod,
            v.reason.value,
            workload,
            v.last_owner,
            keeper=safest.pod if safest and v.pod.uid in owners and not v.last_owner else None,
            rests_on_all=v.reason is Rule.REPLACED
            or _needs_every_pod(v.pod, v.reason)
            or (doubtful and not v.pod.traits.prebuilt),
        )
        for v in due
    ]


def to_confirm(group: Group, due: Sequence[Release], known: Collection[Fact]) -> Fact | None:
    """The next fact to read from the server before these releases may be sent."""
    if not due or not group.key.group:
        return None
    # The cached Workload may be an earlier one of that name, or deactivated by now.
    if Fact.WORKLOAD not in known:
        return Fact.WORKLOAD
    reads_namespace = group.namespace_deleting or any(r.rule in READ_THE_NAMESPACE for r in due)
    if reads_namespace and Fact.NAMESPACE not in known:
        return Fact.NAMESPACE
    if Fact.EVERY_POD in known:
        return None
    if any(_needs_every_pod(release.pod, release.rule) for release in due):
        return Fact.EVERY_POD
    if Fact.KEEPER not in known and vital_keeper(due):
        return Fact.KEEPER
    return None


def vital_keeper(due: Sequence[Release]) -> Pod | None:
    """The keeper without which one of these pods would be held, and not merely delayed."""
    for release in due:
        deactivated = release.workload is not None and not release.workload.active
        if release.keeper and (deactivated or release.rule in NEED_A_NEW_OWNER):
            return release.keeper
    return None


def _needs_every_pod(pod: Pod, rule: str) -> bool:
    unretriable = rule == Rule.DRAINED and not pod.traits.retriable
    return unretriable or rule in (Rule.CANCELLED, Rule.ABANDONED, MANUAL)
