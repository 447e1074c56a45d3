"""One group's verdicts and diagnoses, and the quota that its trouble costs."""

from collections.abc import Iterable

from msgspec import Struct

from podfinalizer.core import quota
from podfinalizer.core.diagnoses import Diagnosis, Facts, Severity, diagnose, plainly_well
from podfinalizer.core.model import Group, Workload, stuck_for
from podfinalizer.core.policy import Policy
from podfinalizer.core.verdicts import Verdict, decide


class Report(Struct, frozen=True):
    group: Group
    policy: Policy
    now: float
    verdicts: list[Verdict]
    diagnoses: dict[Diagnosis, Severity]

    @classmethod
    def of(cls, group: Group, policy: Policy, now: float) -> "Report":
        verdicts = decide(group, policy, now)
        diagnoses = {} if plainly_well(group) else diagnose(Facts(group, verdicts, now))
        return cls(group, policy, now, verdicts, diagnoses)

    @property
    def in_trouble(self) -> bool:
        return Severity.TROUBLE in self.diagnoses.values()

    @property
    def stuck_for(self) -> float | None:
        """The longest among the pods that carry the finalizer."""
        ages = (stuck_for(verdict.pod, self.now) for verdict in self.verdicts)
        return max((age for age in ages if age is not None), default=None)

    @property
    def workloads(self) -> tuple[Workload, ...]:
        """The group's own, or those of pods in no group. All are in one ClusterQueue."""
        return (own,) if (own := self.group.workload) else self.group.single_workloads

    @property
    def cluster_queue(self) -> str:
        return next((workload.cluster_queue for workload in self.workloads), "")

    @property
    def booked(self) -> quota.Quota:
        """Empty unless the group is in trouble."""
        workloads = self.workloads if self.in_trouble else ()
        return quota.total(amount for each in workloads for amount in quota.booked(each).items())


def total_booked(reports: Iterable[Report]) -> quota.Quota:
    return quota.total(amount for report in reports for amount in report.booked.items())
