"""A release with all that it rests on: the pods that must not change, and the facts to read."""

from collections.abc import Collection, Sequence, Set
from enum import Enum, auto
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.model import Group, Pod, Workload
from podfinalizer.core.rules import Grounds
from podfinalizer.core.verdicts import Verdict, must_keep_workload


class Fact(Enum):
    WORKLOAD = auto()
    NAMESPACE = auto()
    EVERY_POD = auto()
    KEEPER = auto()


class Release(Struct, frozen=True):
    pod: Pod
    rule: str
    grounds: Grounds
    workload: Workload | None = None
    last_owner: bool = False
    keeper: Pod | None = None  # the owner that keeps the Workload once this one has gone
    needs_keeper: bool = False  # without one it would be held, and not merely delayed
    user: str = ""  # who asked for it, if no rule did

    def survives(self, changed: Set[str], released: Set[str]) -> bool:
        """Whether it stands, though these pods have changed, and those have been released."""
        if (witnesses := self.grounds.witnesses) is None:
            return not changed
        if self.pod.uid in changed or (self.keeper and self.keeper.uid in changed):
            return False
        return witnesses.isdisjoint(changed) and witnesses.isdisjoint(released)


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
    safest = min(staying, key=lambda v: (v.releases, not v.pod.live, v.pod.gated), default=None)
    # Such a Workload is the group's own while some pod claims it, and foreign while none does.
    unmarked = namesake is not None and not namesake.made_for_group
    claimants = namesake.owners if namesake and unmarked else set()
    claiming = (pod for pod in group.pods if pod.traits.prebuilt or pod.uid in claimants)
    claimant = min(claiming, key=lambda pod: (not pod.live, pod.gated), default=None)

    def release(verdict: Verdict) -> Release:
        pod, rule, grounds = verdict.pod, verdict.rule, verdict.grounds
        if unmarked and not (pod.traits.prebuilt or pod.uid in claimants):
            grounds = _with_witness(grounds, claimant)
        keeper = safest.pod if safest and pod.uid in owners and not verdict.last_owner else None
        needed = bool(keeper and rule and workload and must_keep_workload(rule, workload.active))
        return Release(pod, verdict.reason, grounds, workload, verdict.last_owner, keeper, needed)

    return list(map(release, due))


@lru_cache(maxsize=8)  # a role's pods share their grounds, which can be large
def _with_witness(grounds: Grounds, pod: Pod | None) -> Grounds:
    if pod is None or grounds.witnesses is None:
        return replace(grounds, witnesses=None)
    return replace(grounds, witnesses=grounds.witnesses | {pod.uid})


def next_to_read(group: Group, due: Sequence[Release], known: Collection[Fact]) -> Fact | None:
    """The next fact to read from the server before these releases may be sent."""
    if not due or not group.key.group:
        return None
    # The slowest comes first, so that the others are fresh.
    needed = {
        Fact.EVERY_POD: any(release.grounds.lists_pods for release in due),
        # The cached Workload may be an earlier one of that name, or deactivated by now.
        Fact.WORKLOAD: True,
        Fact.NAMESPACE: group.namespace_deleting or any(r.grounds.reads_namespace for r in due),
        Fact.KEEPER: Fact.EVERY_POD not in known and any(r.needs_keeper for r in due),
    }
    return next((fact for fact, wanted in needed.items() if wanted and fact not in known), None)
