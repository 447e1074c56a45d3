"""One job's verdicts and diagnoses, and the quota that its trouble costs."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.policy import Policy, abandoned_at
from podfinalizer.core.verdicts import Verdict
from podfinalizer.explain.context import ClusterContext, Trouble
from podfinalizer.explain.diagnosis import Finding, Severity, State
from podfinalizer.explain.job import Job, plainly_runs
from podfinalizer.explain.stages import DIAGNOSES, STAGES
from podfinalizer.explain.stages.start import UNEXPLAINED
from podfinalizer.explain.status import JobStatus
from podfinalizer.explain.wording import Advice, Commands
from podfinalizer.objects import quota
from podfinalizer.objects.pods import stuck_for
from podfinalizer.objects.queues import Queues
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import Backlog

NO_CLUSTER = ClusterContext(Backlog.for_the_controller(Queues()))


def diagnose(status: JobStatus) -> dict[str, Finding[Any]]:
    """Try the diagnoses stage by stage. The cause comes first, and its symptoms are left out."""
    findings: dict[str, Finding[Any]] = {}
    severities: set[Severity] = set()
    candidates = DIAGNOSES.values() if status.sees_the_workload else STAGES["leaving"]
    for diagnosis in candidates:
        if diagnosis.of_gated_pods and status.job.is_suspendable:
            continue
        if diagnosis.symptom and Severity.TROUBLE in severities:
            continue
        if diagnosis is UNEXPLAINED and severities - {Severity.NOTE}:
            continue
        finding = diagnosis.test(status)
        if finding is None:
            continue
        # A cause that is young explains a symptom too, unless the symptom has lasted.
        is_explained = diagnosis.symptom and Severity.YOUNG in severities
        if finding.severity is Severity.TROUBLE or not is_explained:
            findings[diagnosis.name] = finding
            severities.add(finding.severity)
    troubles_first = sorted(
        findings, key=lambda name: findings[name].severity is not Severity.TROUBLE
    )
    return {name: findings[name] for name in troubles_first}


class Report(Struct, frozen=True):
    status: JobStatus
    diagnoses: dict[str, Finding[Any]]
    state: State

    @classmethod
    def of(
        cls, job: Job, policy: Policy, now: float, cluster: ClusterContext = NO_CLUSTER
    ) -> "Report":
        status = JobStatus(job, policy, now, cluster)
        findings = diagnose(status) if job.is_kueues and not plainly_runs(job) else {}
        severities = {finding.severity for finding in findings.values()}
        if Severity.TROUBLE in severities:
            state = State.TROUBLE
        elif severities - {Severity.NOTE}:
            state = State.WAITING
        elif status.failure:
            state = State.FAILED
        else:
            state = State.FINE
        shown = {
            name: finding
            for name, finding in findings.items()
            if finding.severity is not Severity.PASSING
        }
        return cls(status, shown, state)

    def advice(self, name: str, commands: Commands) -> Advice:
        diagnosis = DIAGNOSES[name]
        finding = self.diagnoses[name]
        advice = diagnosis.advice(
            finding.evidence, self.status, commands.within(self.job.namespace)
        )
        if self.status.copied and diagnosis.cured_by_the_manager:
            return Advice(
                advice.why,
                "this is MultiKueue's copy, so ask `podfinalizer explain` on the manager cluster.",
            )
        if finding.severity is Severity.YOUNG and (advice.cost or advice.otherwise):
            return Advice(advice.why, "none yet. This often passes; ask again if it lasts.")
        if not advice.command:
            advice = replace(advice, cure=re.sub(":$", ".", advice.cure))
        return commands.permitted(advice)

    def lasted(self, name: str) -> float | None:
        since = self.diagnoses[name].since
        return max(0.0, self.status.now - since) if since else None

    @property
    def changes_at(self) -> float:
        """When time alone could next change this report."""
        moments = [self.status.changes_at]
        moments += [verdict.pod.deleted_at or 0.0 for verdict in self.verdicts]
        if self.job.group:
            moments.append(abandoned_at(self.job.group, self.status.policy))
        return min((moment for moment in moments if moment > self.status.now), default=math.inf)

    @property
    def job(self) -> Job:
        return self.status.job

    @property
    def verdicts(self) -> Sequence[Verdict]:
        return self.status.verdicts

    @property
    def workloads(self) -> tuple[Workload, ...]:
        return self.job.workloads

    @property
    def troubles(self) -> list[str]:
        findings = self.diagnoses.items()
        return [name for name, finding in findings if finding.severity is Severity.TROUBLE]

    @property
    def is_notable(self) -> bool:
        """False for a job that is fine or has failed, which is shown only if it is asked about."""
        return self.state in (State.TROUBLE, State.WAITING)

    @property
    def failure(self) -> str:
        """The reason for which the job has failed for good. It is empty for any other job."""
        failure = self.status.failure
        return (failure.message or failure.reason or failure.type) if failure else ""

    @property
    def stuck_for(self) -> float | None:
        """The longest time in Terminating among the pods that carry the finalizer."""
        ages = (stuck_for(verdict.pod, self.status.now) for verdict in self.verdicts)
        return max((age for age in ages if age is not None), default=None)

    @property
    def cluster_queue(self) -> str:
        if not self.workloads:
            return ""
        return self.status.backlog.queues.cluster_queue_name(self.workloads[0])

    @property
    def place(self) -> int | None:
        """Its place in its queue, from 1. None if it is not in line, or the order is not known."""
        backlog = self.status.backlog
        workload = self.status.workload
        queue = backlog.queues.cluster_queue_of(workload) if workload else None
        if workload is None or queue is None or queue.by_usage or backlog.unseen(queue):
            return None
        ahead = backlog.place(workload)
        return None if ahead is None else ahead + 1

    @property
    def asked_for(self) -> quota.Quota:
        """The quota that the job waits for. It is empty for a job that is not waiting."""
        forecast = self.status.forecast if self.state is State.WAITING else None
        return forecast.demand.total if forecast else {}

    @property
    def stuck_quota(self) -> quota.Quota:
        """The quota that the job reserves. It is empty for a job that is not in trouble."""
        if self.state is not State.TROUBLE:
            return {}
        reserved = (quota.reserved(workload) for workload in self.workloads)
        return quota.total(amount for amounts in reserved for amount in amounts.items())


def total_stuck_quota(reports: Iterable[Report]) -> quota.Quota:
    return quota.total(amount for report in reports for amount in report.stuck_quota.items())


def total_asked_for(reports: Iterable[Report]) -> quota.Quota:
    return quota.total(amount for report in reports for amount in report.asked_for.items())


def reports_on(
    chosen: Iterable[Job],
    snapshot: ClusterSnapshot,
    jobs: Sequence[Job],
    policy: Policy,
    now: float,
) -> list[Report]:
    """Report on the chosen jobs. `jobs` are all of the snapshot's, among which they may wait."""

    def first_trouble(job: Job) -> Trouble | None:
        troubles = Report.of(job, policy, now, cluster).troubles
        return Trouble(troubles[0], DIAGNOSES[troubles[0]].has_pods) if troubles else None

    cluster = ClusterContext(Backlog.of(snapshot), jobs, first_trouble)
    return [Report.of(job, policy, now, cluster) for job in chosen]
