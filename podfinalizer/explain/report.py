"""One group's verdicts and diagnoses, and the quota that its trouble costs."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy, abandoned_at
from podfinalizer.core.verdicts import Verdict, decide
from podfinalizer.explain.census import Census, Surroundings, plainly_runs
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, State
from podfinalizer.explain.dryrun.backlog import Backlog
from podfinalizer.explain.stages import DIAGNOSES, STAGES
from podfinalizer.explain.stages.start import UNEXPLAINED
from podfinalizer.explain.wording import Advice, Commands
from podfinalizer.kueue.survey import Survey
from podfinalizer.objects import quota
from podfinalizer.objects.pods import stuck_for
from podfinalizer.objects.workloads import Workload

UNSEEN = Surroundings(Backlog(Survey([])))


def diagnose(census: Census) -> dict[str, Finding]:
    """Walks through the stages. The cause comes first, and its symptoms are left out."""
    found: dict[str, Finding] = {}
    seen: set[Severity] = set()
    for each in DIAGNOSES.values() if census.sees_the_workload else STAGES["leaving"]:
        if census.group.other_kind and not each.of_any_kind:
            continue
        accounted_for = each is UNEXPLAINED and seen - {Severity.NOTE}
        if accounted_for or (each.symptom and Severity.TROUBLE in seen):
            continue
        finding = each.test(census)
        # A cause that is young explains a symptom too, unless the symptom has lasted.
        explained = each.symptom and Severity.YOUNG in seen
        if finding and not (explained and finding.severity is not Severity.TROUBLE):
            found[each.name] = finding
            seen.add(finding.severity)
    return dict(sorted(found.items(), key=lambda item: item[1].severity is not Severity.TROUBLE))


class Report(Struct, frozen=True):
    census: Census
    diagnoses: dict[str, Finding]
    state: State

    @classmethod
    def of(
        cls, group: Group, policy: Policy, now: float, around: Surroundings = UNSEEN
    ) -> "Report":
        census = Census(group, decide(group, policy, now), policy, now, around)
        found = {} if plainly_runs(group) or not group.is_kueues else diagnose(census)
        severities = {each.severity for each in found.values()} - {Severity.NOTE}
        state = State.WAITING if severities else State.FINE
        shown = {
            name: each for name, each in found.items() if each.severity is not Severity.PASSING
        }
        return cls(census, shown, State.TROUBLE if Severity.TROUBLE in severities else state)

    def advice(self, name: str, commands: Commands) -> Advice:
        diagnosis = DIAGNOSES[name]
        advice = diagnosis.advice(self.census, commands.within(self.group.key.namespace))
        if self.census.copied and diagnosis.cured_by_the_manager:
            cure = (
                "this is MultiKueue's copy, so ask `podfinalizer explain` on the manager cluster."
            )
            return Advice(advice.why, cure)
        if self.diagnoses[name].severity is Severity.YOUNG and (advice.cost or advice.otherwise):
            return Advice(advice.why, "none yet. This often passes; ask again if it lasts.")
        return advice

    @property
    def changes_at(self) -> float:
        """When time alone could next change this report."""
        census = self.census
        grace_ends = (v.pod.deleted_at or 0.0 for v in self.verdicts)
        moments = (census.changes_at, abandoned_at(self.group, census.policy), *grace_ends)
        return min((each for each in moments if each > census.now), default=math.inf)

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
        return next(map(self.census.backlog.queues.cluster_queue_name, self.workloads), "")

    @property
    def asked_for(self) -> quota.Quota:
        """Empty unless the group is waiting, and has no quota."""
        outlook = self.census.outlook if self.state is State.WAITING else None
        return outlook.demand.total if outlook else {}

    @property
    def booked(self) -> quota.Quota:
        """Empty unless the group is in trouble."""
        workloads = self.workloads if self.workloads and self.troubles else ()
        return quota.total(amount for each in workloads for amount in quota.reserved(each).items())


def total_booked(reports: Iterable[Report]) -> quota.Quota:
    return quota.total(amount for report in reports for amount in report.booked.items())


def total_asked_for(reports: Iterable[Report]) -> quota.Quota:
    return quota.total(amount for report in reports for amount in report.asked_for.items())


def reports_on(
    chosen: Iterable[Group], survey: Survey, groups: Sequence[Group], policy: Policy, now: float
) -> list[Report]:
    """`groups` are all of the survey's, among which the chosen ones may wait."""
    around = Surroundings(Backlog(survey, groups))

    def first_trouble(group: Group) -> Diagnosis | None:
        troubles = Report.of(group, policy, now, around).troubles
        return DIAGNOSES[troubles[0]] if troubles else None

    around.backlog.trouble_of = first_trouble
    return [Report.of(group, policy, now, around) for group in chosen]
