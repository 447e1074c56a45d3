"""Counts a group once, by role and by owner. Every diagnosis reads this, and nothing else."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy
from podfinalizer.core.verdicts import Verdict
from podfinalizer.explain.dryrun.backlog import Backlog
from podfinalizer.explain.dryrun.outlook import Cause, DryRun, Outlook
from podfinalizer.explain.rollouts import Rollouts
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import Progress

PATIENCE = 120.0  # for what Kueue, or podfinalizer, does within seconds when all is well


class Share(Struct, frozen=True):
    """The part of a group that one Deployment, StatefulSet or bare ReplicaSet makes."""

    name: str
    pods: Sequence[Pod]
    objects: Sequence[Owner]  # itself and its ReplicaSets, as far as they were read
    wants: int | None  # None if that is not known
    editable: bool

    @property
    def makes(self) -> int:
        """How many pods its controllers keep making, at the least."""
        sets = sum(each.replicas for each in self.objects if each.deployment)
        return max(sets, self.wants or 0, sum(pod.live for pod in self.pods))

    @property
    def rolling(self) -> bool:
        sets = {each.name for each in self.objects if each.deployment}
        return len(sets | {pod.traits.controller for pod in self.pods if pod.live}) > 1

    @property
    def roles(self) -> set[str]:
        live = [pod for pod in self.pods if pod.live]
        return {pod.traits.role for pod in live or self.pods}


class Surroundings:
    """What a group's diagnoses know of all the others."""

    def __init__(self, backlog: Backlog) -> None:
        self.backlog, self.dry_run, self.rollouts = backlog, DryRun(backlog), Rollouts(backlog)


class Census:
    def __init__(
        self,
        group: Group,
        verdicts: Sequence[Verdict],
        policy: Policy,
        now: float,
        around: Surroundings,
    ) -> None:
        self.around, self.backlog = around, around.backlog
        self.changes_at = math.inf  # the first moment that was asked about, and has not come
        self.group, self.verdicts, self.policy, self.now = group, verdicts, policy, now
        self.pods = sorted(group.pods, key=lambda pod: pod.name)
        self.live = [pod for pod in self.pods if pod.live]
        # MultiKueue's pods start elsewhere, and keep the gate here.
        self.gated = [pod for pod in self.live if pod.gated and not pod.started]
        own, self.workloads = group.workload, group.workloads
        # Someone wants it to run: a Workload of another kind stands for pods that are not judged.
        self.is_wanted = bool(self.pods or group.other_kind)
        self.own_workload = (
            self.workloads[0] if own or (self.workloads and self.is_wanted) else None
        )
        # The same, but only while it is neither finished nor deleted.
        self.workload = (
            self.own_workload if self.own_workload and self.own_workload.in_use else None
        )
        self.progress = self.own_workload.progress if self.own_workload else Progress()
        self.declared = max((pod.traits.total for pod in self.pods), default=0)
        self.booked = dict(own.roles) if own else {}
        self.size = own.size if own else self.declared if group.key.group else len(self.pods)

    def is_long(self, since: float | None, times: float = 1) -> bool:
        return since is not None and self.has_come(since + times * PATIENCE)

    def has_come(self, moment: float) -> bool:
        """Each diagnosis asks the time through here, so that `changes_at` is known."""
        if moment > self.now:
            self.changes_at = min(self.changes_at, moment)
        return moment <= self.now

    @property
    def sees_the_workload(self) -> bool:
        """The controller's cache drops those of single pods, and keeps little of a Job's."""
        whole = not (self.own_workload and self.own_workload.abridged)
        return whole and (self.group.surveyed or bool(self.group.key.group))

    @property
    def workload_known(self) -> bool:
        return self.group.looked_up and self.group.workload_known

    @property
    def active(self) -> bool:
        return self.workload is not None and self.workload.active

    @property
    def evicted(self) -> bool:
        return self.workload is not None and self.workload.evicted

    @property
    def holds_quota(self) -> bool:
        return self.workload is not None and self.workload.holds_quota

    @property
    def admitted(self) -> bool:
        # Quota and checks that are Ready are not yet admission: Kueue may wait for new nodes.
        pending = self.gated or self.progress.awaited_checks or self.group.other_kind
        checked = self.admitted_at is not None or not pending
        return self.active and self.holds_quota and checked and not self.evicted

    @property
    def admitted_at(self) -> float | None:
        return self.own_workload.admitted_at if self.own_workload else None

    @property
    def waits_for_quota(self) -> bool:
        return self.active and not self.holds_quota and (self.is_wanted or self.copied)

    @property
    def waiting_since(self) -> float | None:
        return latest([self.progress.since("QuotaReserved", False), self.progress.created_at])

    @cached_property
    def outlook(self) -> Outlook | None:
        waits = self.waits_for_quota
        return self.around.dry_run.outlook(self.workloads[0]) if waits else None

    def waits_for(self, *causes: Cause) -> bool:
        return self.outlook is not None and self.outlook.cause in causes

    @cached_property
    def kueues_statefulset(self) -> Owner | None:
        """The owner, if Kueue's own StatefulSet integration has made the group."""
        parents = {pod.traits.parent for pod in self.pods}
        if not (self.prebuilt and len(parents) == 1 and self.pods[0].traits.of_statefulset):
            return None
        found = (each for each in self.group.owners if each.name in parents and each.names_a_queue)
        return next((each for each in found if each.exists and not each.controlled), None)

    @cached_property
    def disagreement(self) -> tuple[str, set[str]] | None:
        """A setting in which the live pods differ, though Kueue needs them alike."""
        settings = {
            "queue-name": {pod.traits.queue for pod in self.live},
            "pod-group-total-count": {str(pod.traits.total) for pod in self.live},
        }
        return next((each for each in settings.items() if len(each[1]) > 1), None)

    @property
    def has_ended(self) -> bool:
        idle = self.workload is None or not (self.pods or self.holds_quota)
        return idle and all(pod.phase == "Running" for pod in self.live)

    @cached_property
    def prebuilt(self) -> bool:
        return any(pod.traits.prebuilt for pod in self.pods)

    @cached_property
    def copied(self) -> bool:
        """This is a MultiKueue worker, which gets the Workload first and the pods once it fits."""
        return bool(self.own_workload and self.own_workload.copied) or any(
            pod.traits.copied for pod in self.pods
        )

    @cached_property
    def starts_in_order(self) -> bool:
        """It gets its Workload before all its pods exist."""
        return self.prebuilt or any(pod.traits.fast_admission for pod in self.pods)

    @cached_property
    def lacks_serving(self) -> bool:
        owned = (pod for pod in self.live or self.pods if pod.group and pod.traits.parent)
        return not all(pod.traits.serving for pod in owned)

    @cached_property
    def filled(self) -> Counter[str]:
        return Counter(pod.traits.role for pod in self.pods if fills_its_place(pod))

    @cached_property
    def short(self) -> dict[str, int]:
        """For each role that lacks pods, how many."""
        # To Kueue a serving pod that has succeeded keeps its place, so a newcomer does not last.
        spent = (p for p in self.pods if p.traits.serving and p.succeeded and not p.deleting)
        blocked = Counter(pod.traits.role for pod in spent)
        lacking = {
            role: max((size or 0) - self.filled[role], blocked[role])
            for role, size in self.booked.items()
        }
        return {role: number for role, number in lacking.items() if number > 0}

    @cached_property
    def runs_whole(self) -> bool:
        members = [pod for pod in self.pods if fills_its_place(pod)]
        at_work = all(pod.succeeded or runs(pod) for pod in members)
        filled = all(self.filled[role] >= (size or 0) for role, size in self.booked.items())
        return at_work and bool(self.live) and len(members) >= self.size and filled

    @cached_property
    def shares(self) -> list[Share]:
        pods, objects = defaultdict(list), defaultdict(list)
        for pod in self.pods:
            if pod.group and pod.traits.parent:
                pods[pod.traits.parent].append(pod)
        for each in self.group.owners:
            objects[each.deployment or each.name].append(each)
        return [self._share(name, pods[name], objects[name]) for name in sorted({*pods, *objects})]

    @cached_property
    def wanted(self) -> int | None:
        """How many pods there would be if each owner had its way, where that is known."""
        if not self.shares or any(share.wants is None for share in self.shares):
            return None
        bare = sum(not pod.traits.parent and fills_its_place(pod) for pod in self.pods)
        return bare + sum(share.wants or 0 for share in self.shares)

    @cached_property
    def short_since(self) -> float | None:
        """By the pods that have left their places, else by Kueue's conditions."""
        left = defaultdict(list)
        for pod in self.pods:
            if not fills_its_place(pod) and (stopped := stopped_at(pod)) is not None:
                left[pod.traits.role].append(stopped)
        # Those that stopped last: the others have been replaced.
        traces = [t for role, n in self.short.items() for t in sorted(left[role])[-n:]]
        noted = self.progress.since("WaitingForReplacementPods")
        if traces or noted is not None:
            return earliest([*traces, noted])
        # With no trace, the pods that are there may be the first of a new set.
        changes = [self.admitted_at, self.progress.since("Evicted"), self.progress.created_at]
        return latest([*changes, earliest(pod.created_at for pod in self.live)])

    def _share(self, name: str, pods: Sequence[Pod], objects: Sequence[Owner]) -> Share:
        group, top = self.group.key.group, next((o for o in objects if o.name == name), None)
        if top and not top.exists:
            return Share(name, pods, (), 0, editable=False)
        # One that makes other groups' pods too has a count that says nothing of this group.
        if self.prebuilt or any(each.group != group for each in objects):
            return Share(name, pods, [o for o in objects if o.group == group], None, editable=False)
        wants = top.replicas if top else None
        if objects and not top:
            noted = {each.deployment_replicas for each in objects}
            wants = noted.pop() if len(noted) == 1 else None
            wants = objects[0].replicas if wants is None and len(objects) == 1 else wants
        return Share(name, pods, objects, wants, not any(each.controlled for each in objects))


def plainly_runs(group: Group) -> bool:
    """A quick test that nearly every group passes, and that spares it a census."""
    if other := group.other_kind:
        admitted = other.admitted_at is not None and other.active and not other.progress.conditions
        return admitted and group.may_have_pods
    pods, own = group.pods, group.workload or next(iter(group.single_workloads), None)
    if not pods or not all(map(runs, pods)):
        return False
    if own and (own.progress.conditions or not (own.in_use and own.active) or own.reclaimed):
        return False
    if not group.key.group:
        return True
    made = Counter(pod.traits.controller for pod in pods)
    return (
        own is not None
        and not is_a_statefulset_of_one(group)
        and Counter(pod.traits.role for pod in pods) == dict(own.roles)
        and all(pod.traits.serving or not pod.traits.parent for pod in pods)
        and all(each.replicas == made[each.name] and not each.failure for each in group.owners)
    )


def is_a_statefulset_of_one(group: Group) -> bool:
    """As a pod group that its user has named, and not as Kueue's own integration makes it."""
    if not (group.key.group and len(group.pods) == 1):
        return False
    traits = group.pods[0].traits
    return (
        traits.controller.startswith("statefulset/") and traits.total == 1 and not traits.prebuilt
    )


def runs(pod: Pod) -> bool:
    return pod.live and pod.phase == "Running" and not pod.start_problem


def fills_its_place(pod: Pod) -> bool:
    """It runs, or may yet, or has done its work."""
    return not (pod.inactive or (pod.traits.serving and pod.succeeded))


def stopped_at(pod: Pod) -> float | None:
    return earliest([pod.failed_at, pod.ended_at, pod.deleted_at])


def earliest(moments: Iterable[float | None]) -> float | None:
    return min((each for each in moments if each is not None), default=None)


def latest(moments: Iterable[float | None]) -> float | None:
    return max((each for each in moments if each is not None), default=None)
