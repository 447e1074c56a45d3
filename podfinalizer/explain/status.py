"""A job's status: its pods counted by role and by owner. Every diagnosis reads only this."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from podfinalizer.core.policy import Policy
from podfinalizer.core.roles import Role, roles_of
from podfinalizer.core.verdicts import decide
from podfinalizer.explain.context import ClusterContext
from podfinalizer.explain.job import Job, JobKind, runs
from podfinalizer.explain.shares import Share, shares_of
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import Progress
from podfinalizer.scheduling.forecast import Cause, Forecast
from podfinalizer.scheduling.line import Absence, absences

PATIENCE = 120.0  # for what Kueue or podfinalizer does within seconds when all is well


class Disagreement(NamedTuple):
    setting: str
    values: set[str]


class JobStatus:
    def __init__(self, job: Job, policy: Policy, now: float, cluster: ClusterContext) -> None:
        self.job = job
        self.policy = policy
        self.now = now
        self.cluster = cluster
        self.backlog = cluster.backlog
        self.changes_at = math.inf  # the first moment that a diagnosis asked about, and is to come

        self.verdicts = decide(job.group, policy, now) if job.group else []
        self.pods = sorted(job.pods, key=lambda pod: pod.name)
        self.live = [pod for pod in self.pods if pod.live]
        # MultiKueue's pods start on another cluster, and keep their gate here.
        self.gated = [pod for pod in self.live if pod.gated and not pod.started]
        self.is_wanted = bool(self.pods) or job.is_suspendable  # someone wants the job to run

        self.workloads = job.workloads
        has_one_workload = bool(job.workloads) and job.kind is not JobKind.LEAKED_WORKLOADS
        self.own_workload = job.workloads[0] if has_one_workload else None
        # The same Workload, but only while it is neither finished nor being deleted.
        self.workload = (
            self.own_workload if self.own_workload and self.own_workload.in_use else None
        )
        self.progress = self.own_workload.progress if self.own_workload else Progress()

    # Time.

    def is_long(self, since: float | None, times: float = 1) -> bool:
        """Return True if PATIENCE has passed so many times since then."""
        return since is not None and self.has_come(since + times * PATIENCE)

    def has_come(self, moment: float) -> bool:
        """Return True if the moment has come. Diagnoses ask here, so that `changes_at` is known."""
        if moment > self.now:
            self.changes_at = min(self.changes_at, moment)
        return moment <= self.now

    def was_long_ago(self, moment: float) -> bool:
        """Like `is_long`, for a question whose answer changes only the wording of advice."""
        return moment + PATIENCE <= self.now

    # The Workload.

    @property
    def sees_the_workload(self) -> bool:
        """False in the controller for a single pod or a Job, whose Workloads it does not keep."""
        if self.own_workload and self.own_workload.abridged:
            return False
        return not self.job.from_cache or self.job.kind is JobKind.POD_GROUP

    @property
    def workload_known(self) -> bool:
        if group := self.job.group:
            return group.looked_up and group.workload_known
        return bool(self.workloads) or self.backlog.snapshot.knows("workloads", self.job.namespace)

    @property
    def name_is_taken(self) -> bool:
        """True if some Workload has the group's name, whether it is the group's own or foreign."""
        return self.job.group is not None and self.job.group.workload_by_name is not None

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
        if not self.active or not self.holds_quota or self.evicted:
            return False
        # Quota and checks that are Ready are not yet admission: Kueue may wait for new nodes.
        may_still_wait = self.gated or self.progress.awaited_checks or self.job.is_suspendable
        return self.admitted_at is not None or not may_still_wait

    @property
    def admitted_at(self) -> float | None:
        return self.own_workload.admitted_at if self.own_workload else None

    @property
    def waits_for_quota(self) -> bool:
        return self.active and not self.holds_quota and (self.is_wanted or self.copied)

    @property
    def waiting_since(self) -> float | None:
        refused_at = self.progress.since("QuotaReserved", is_true=False)
        return latest([refused_at, self.progress.created_at])

    @cached_property
    def forecast(self) -> Forecast | None:
        if self.workload is None or not self.waits_for_quota:
            return None
        return self.cluster.simulation.forecast(self.workload)

    def waits_for(self, *causes: Cause) -> bool:
        return self.forecast is not None and self.forecast.cause in causes

    @cached_property
    def absences(self) -> set[Absence]:
        """The reasons for which Kueue would keep the Workload out of the line."""
        return absences(self.own_workload, self.backlog.queues) if self.own_workload else set()

    @property
    def has_ended(self) -> bool:
        is_idle = self.workload is None or not (self.pods or self.holds_quota)
        return is_idle and all(pod.phase == "Running" for pod in self.live)

    @property
    def keeps_running(self) -> bool:
        """True if the Workload is evicted, and some of its pods have not been told to stop."""
        return self.evicted and any(not pod.gated for pod in self.live)

    @property
    def failure(self) -> Condition | None:
        """Why the job has failed for good, if it has."""
        owner = self.job.owner_object
        if owner and owner.ending and owner.ending.type == "Failed":
            return owner.ending
        finished = self.progress.condition("Finished")
        return finished if finished.is_true and finished.reason == "Failed" else None

    # How the pods were made.

    @cached_property
    def prebuilt(self) -> bool:
        return any(pod.traits.prebuilt for pod in self.pods)

    @cached_property
    def copied(self) -> bool:
        """True on a MultiKueue worker, which gets the Workload first and the pods once it fits."""
        if self.own_workload and self.own_workload.copied:
            return True
        return any(pod.traits.copied for pod in self.pods)

    @cached_property
    def starts_in_order(self) -> bool:
        """True if the group gets its Workload before all its pods exist."""
        return self.prebuilt or any(pod.traits.fast_admission for pod in self.pods)

    @cached_property
    def lacks_serving(self) -> bool:
        """True if a Deployment's or StatefulSet's pods are a group, and are not marked serving."""
        owned = (pod for pod in self.live or self.pods if pod.group and pod.traits.parent)
        return not all(pod.traits.serving for pod in owned)

    @cached_property
    def kueues_statefulset(self) -> Owner | None:
        """The owner, if Kueue's own StatefulSet integration has made the group."""
        parents = {pod.traits.parent for pod in self.pods}
        if not (self.prebuilt and len(parents) == 1 and self.pods[0].traits.of_statefulset):
            return None
        for owner in self.job.owners:
            is_editable = owner.exists and not owner.controlled
            if owner.name in parents and owner.names_a_queue and is_editable:
                return owner
        return None

    @cached_property
    def disagreement(self) -> Disagreement | None:
        """A setting in which the live pods differ, though Kueue needs them to agree."""
        settings = {
            "queue-name": {pod.traits.queue for pod in self.live},
            "pod-group-total-count": {str(pod.traits.total) for pod in self.live},
        }
        for setting, values in settings.items():
            if len(values) > 1:
                return Disagreement(setting, values)
        return None

    # The count by role.

    @cached_property
    def declared(self) -> int:
        """The size of the group, as its pods declare it."""
        return max((pod.traits.total for pod in self.pods), default=0)

    @cached_property
    def size(self) -> int:
        if self.job.group_workload:
            return self.job.group_workload.size
        if self.job.is_suspendable and self.own_workload:
            return self.own_workload.size
        return self.declared if self.job.kind is JobKind.POD_GROUP else len(self.pods)

    @cached_property
    def roles(self) -> dict[str, Role]:
        """Every role that the group's Workload or some pod names."""
        return roles_of(self.pods, self.job.group_workload)

    @cached_property
    def workload_roles(self) -> dict[str, Role]:
        return {name: role for name, role in self.roles.items() if role.in_workload}

    @cached_property
    def filled(self) -> dict[str, int]:
        """For each role, how many of its places are filled."""
        return {name: role.count(fills_its_place) for name, role in self.roles.items()}

    @cached_property
    def short(self) -> dict[str, int]:
        """For each role that lacks pods, how many it lacks."""
        short = {}
        for name, role in self.workload_roles.items():
            lacking = max(role.places - self.filled[name], role.count(_blocks_its_place))
            if lacking > 0:
                short[name] = lacking
        return short

    @cached_property
    def short_since(self) -> float | None:
        """Since when it lacks pods: by the pods that have left, or else by Kueue's conditions."""
        traces = [self.progress.since("WaitingForReplacementPods")]
        for name, lacking in self.short.items():
            left = (pod for pod in self.roles[name].pods if not fills_its_place(pod))
            stops = sorted(moment for moment in map(stopped_at, left) if moment is not None)
            traces += stops[-lacking:]  # the pods that stopped earlier have been replaced
        since = earliest(traces)
        if since is not None:
            return since
        # With no trace, the pods that are there may be the first of a new set.
        first_pod = earliest(pod.created_at for pod in self.live)
        evicted_at = self.progress.since("Evicted")
        return latest([self.admitted_at, evicted_at, self.progress.created_at, first_pod])

    @cached_property
    def runs_whole(self) -> bool:
        members = [pod for pod in self.pods if fills_its_place(pod)]
        if not self.live or len(members) < self.size:
            return False
        if any(self.filled[name] < role.places for name, role in self.workload_roles.items()):
            return False
        return all(pod.succeeded or runs(pod) for pod in members)

    # The count by owner.

    @cached_property
    def shares(self) -> list[Share]:
        return shares_of(self.job, self.pods, self.prebuilt)

    @cached_property
    def wanted(self) -> int | None:
        """How many pods there would be if each owner had its way. None if that is not known."""
        if not self.shares or any(share.wants is None for share in self.shares):
            return None
        bare = sum(not pod.traits.parent and fills_its_place(pod) for pod in self.pods)
        return bare + sum(share.wants or 0 for share in self.shares)


def fills_its_place(pod: Pod) -> bool:
    """Return True if the pod runs, may yet run, or has done its work."""
    return not pod.inactive and not (pod.traits.serving and pod.succeeded)


def _blocks_its_place(pod: Pod) -> bool:
    # To Kueue a serving pod that has succeeded keeps its place, so a new pod does not last.
    return pod.traits.serving and pod.succeeded and not pod.deleting


def stopped_at(pod: Pod) -> float | None:
    return earliest([pod.failed_at, pod.ended_at, pod.deleted_at])


def earliest(moments: Iterable[float | None]) -> float | None:
    return min((moment for moment in moments if moment is not None), default=None)


def latest(moments: Iterable[float | None]) -> float | None:
    return max((moment for moment in moments if moment is not None), default=None)
