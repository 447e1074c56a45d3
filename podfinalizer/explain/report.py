"""One group's verdicts and diagnoses, and the quota that its trouble costs."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from podfinalizer.core import quota
from podfinalizer.core.model import Group, Workload, stuck_for
from podfinalizer.core.policy import Policy
from podfinalizer.core.verdicts import Verdict, decide
from podfinalizer.explain.census import Census, plainly_runs
from podfinalizer.explain.diagnosis import Finding, Severity
from podfinalizer.explain.stages import DIAGNOSES, STAGES
from podfinalizer.explain.stages.start import UNEXPLAINED
from podfinalizer.explain.wording import Advice, Commands

# On a MultiKueue worker, the manager makes the pods and the Workload, and would undo a cure.
_THE_MANAGERS = {
    *STAGES["pods"],
    *map(DIAGNOSES.get, ("no-pods", "finished-workload", "deactivated")),
}


def diagnose(census: Census) -> dict[str, Finding]:
    """Walks through the stages. The cause comes first, and its symptoms are left out."""
    found: dict[str, Finding] = {}
    troubled = accounted_for = False
    for each in DIAGNOSES.values() if census.sees_the_workload else STAGES["leaving"]:
        if (each.symptom and troubled) or (each is UNEXPLAINED and accounted_for):
            continue
        if finding := each.test(census):
            troubled |= finding.severity is Severity.TROUBLE
            accounted_for |= finding.severity is not Severity.NOTE
            if finding.severity is not Severity.PASSING:
                found[each.name] = finding
    return dict(sorted(found.items(), key=lambda item: item[1].severity is not Severity.TROUBLE))


class Report(Struct, frozen=True):
    census: Census
    diagnoses: dict[str, Finding]

    @classmethod
    def of(cls, group: Group, policy: Policy, now: float) -> "Report":
        census = Census(group, decide(group, policy, now), policy, now)
        return cls(census, {} if plainly_runs(group) else diagnose(census))

    def advice(self, name: str, commands: Commands) -> Advice:
        diagnosis = DIAGNOSES[name]
        advice = diagnosis.advice(self.census, commands.within(self.group.key.namespace))
        if self.census.copied and diagnosis in _THE_MANAGERS:
            cure = (
                "this is MultiKueue's copy, so ask `podfinalizer explain` on the manager cluster."
            )
            return Advice(advice.why, cure)
        return advice

    def lasted(self, name: str) -> float | None:
        since = self.diagnoses[name].since
        return max(0.0, self.census.now - since) if since else None

    @property
    def group(self) -> Group:
        return self.census.group

    @property
    def verdicts(self) -> Sequence[Verdict]:
        return self.census.verdicts

    @property
    def troubles(self) -> list[str]:
        return [name for name, it in self.diagnoses.items() if it.severity is Severity.TROUBLE]

    @property
    def stuck_for(self) -> float | None:
        """The longest among the pods that carry the finalizer."""
        ages = (stuck_for(verdict.pod, self.census.now) for verdict in self.verdicts)
        return max((age for age in ages if age is not None), default=None)

    @property
    def workloads(self) -> tuple[Workload, ...]:
        """The group's own, or those of pods in no group. All are in one ClusterQueue."""
        return self.census.workloads

    @property
    def cluster_queue(self) -> str:
        return next((workload.cluster_queue for workload in self.workloads), "")

    @property
    def booked(self) -> quota.Quota:
        """Empty unless the group is in trouble."""
        workloads = self.workloads if self.workloads and self.troubles else ()
        return quota.total(amount for each in workloads for amount in quota.booked(each).items())


def total_booked(reports: Iterable[Report]) -> quota.Quota:
    return quota.total(amount for report in reports for amount in report.booked.items())
