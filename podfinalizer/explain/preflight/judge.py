"""Sends each job of a manifest through the stages."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.policy import Policy
from podfinalizer.explain.context import ClusterContext
from podfinalizer.explain.job import Job, JobKind
from podfinalizer.explain.preflight import resource_quotas
from podfinalizer.explain.preflight.answer import Answer, Outcome, never, unknown
from podfinalizer.explain.preflight.in_line import answer_in_line
from podfinalizer.explain.report import Report
from podfinalizer.explain.wording import Advice, Commands
from podfinalizer.objects.job_objects import JobObject
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.objects.submissions import Submission
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.aftermath import after
from podfinalizer.scheduling.backlog import Backlog


def answers(
    submissions: Sequence[Submission], snapshot: ClusterSnapshot, now: float, commands: Commands
) -> Iterator[tuple[Submission, Answer]]:
    """Answer in order. Each job finds the cluster as those before it would leave it."""
    for submission in submissions:
        judge = _Judge(snapshot, now, commands)
        answer = judge.answer(submission)
        if answer.outcome not in (Outcome.STARTS, Outcome.PREEMPTS):
            answer = replace(answer, other_queues=list(judge.other_queues(submission)))
        yield submission, answer
        workload = judge.workload_of(submission)
        if workload and answer.outcome not in (Outcome.NEVER, Outcome.UNKNOWN):
            snapshot = after(snapshot, workload, answer.admissions, answer.outcome is Outcome.WAITS)
        now += 1  # so that the next job is behind this one


class _Judge(Struct, frozen=True):
    snapshot: ClusterSnapshot
    now: float
    commands: Commands

    def answer(self, submission: Submission) -> Answer:
        about = submission.about
        if submission.fault:
            return never(submission.fault, "correct the manifest.")
        if submission.doubt or about is None:
            return unknown(submission.doubt)
        has_pods = about.kind != "Workload"
        answer = self._without_a_workload(submission, about) if has_pods else None
        if answer:
            return answer

        workload = self.workload_of(submission)
        if workload is None:
            return unknown("the priority classes could not be read")
        report = self._report(about, workload)
        if report.troubles:
            return self._never(report)
        refusal = next(resource_quotas.refusals(workload, submission.copies, self.snapshot), "")
        if refusal and has_pods:
            return never(refusal, "ask for less, or have an administrator change that quota.")
        for name in self._runtime_classes_not_found(workload):
            if not self.snapshot.has_every("runtimeclasses"):
                return unknown(f"its RuntimeClass {name} could not be read, and may add overhead")
            if has_pods:
                why = (
                    f"The API server would refuse its pods: the RuntimeClass {name} does not exist."
                )
                return never(why, "name another, or have an administrator create that class.")
        return answer_in_line(submission, workload, report, self.commands)

    def other_queues(self, submission: Submission) -> Iterator[str]:
        """Yield the other LocalQueues of its namespace in which it would start at once."""
        about = submission.about
        workload = submission.workload
        if about is None or workload is None:
            return
        starts_in: dict[object, bool] = {}  # LocalQueues that are alike get one answer
        for (namespace, name), local in sorted(self.snapshot.queues.local.items()):
            if namespace != submission.namespace or name == about.queue:
                continue
            key = local.cluster_queue, local.stop_policy
            if key not in starts_in:
                moved = replace(submission, about=replace(about, queue=name))
                moved = replace(moved, workload=replace(workload, queue=name))
                starts_in[key] = self.answer(moved).outcome is Outcome.STARTS
            if starts_in[key]:
                yield name

    def workload_of(self, submission: Submission) -> Workload | None:
        """Return its Workload with its age and its priority, or None if that is not known."""
        about = submission.about
        workload = submission.workload
        if about is None or workload is None:
            return None
        priority = workload.priority if about.kind == "Workload" else self._priority(about)
        if priority is None:
            return None
        progress = replace(workload.progress, created_at=self.now)
        return replace(workload, priority=priority, created_at=self.now, progress=progress)

    def _priority(self, about: JobObject) -> int | None:
        classes = self.snapshot.queues.priorities
        if about.priority_class:
            named = classes.get(("WorkloadPriorityClass", about.priority_class))
        elif about.pod_priority_class:
            named = classes.get(("PriorityClass", about.pod_priority_class))
        else:
            default = self.snapshot.queues.default_priority
            return default.value if default else 0
        return named.value if named else None

    def _runtime_classes_not_found(self, workload: Workload) -> list[str]:
        named = {role.runtime_class for role in workload.progress.templates if role.count}
        return sorted(named - {"", *self.snapshot.runtime_classes})

    def _without_a_workload(self, submission: Submission, about: JobObject) -> Answer | None:
        """Return the answer for a job of which Kueue would make no Workload."""
        report = self._report(about, None)
        if report.troubles:
            return self._never(report)
        configuration = self.snapshot.configuration
        if not about.queue and configuration is None:
            doubt = "it names no queue. Kueue leaves it alone, unless its configuration has"
            return unknown(f"{doubt} manageJobsWithoutQueueName")
        if not about.queue and configuration and not configuration.manages_unlabelled:
            why = "It names no queue, so Kueue leaves it alone, and it runs outside any quota."
            return Answer(Outcome.STARTS, Advice(why))
        if not (submission.copies and submission.workload and submission.workload.size):
            return Answer(Outcome.STARTS, Advice("It has no pods, and needs no quota."))
        return None

    def _never(self, report: Report) -> Answer:
        return Answer(Outcome.NEVER, report.advice(report.troubles[0], self.commands))

    def _report(self, about: JobObject, workload: Workload | None) -> Report:
        workloads = (workload,) if workload else ()
        job = Job(
            JobKind.OWNER,
            about.namespace,
            workloads=workloads,
            owner=f"{about.kind}/{about.own_name}",
            objects=(replace(about, created_at=self.now),),
            is_submitted=False,
        )
        backlog = Backlog.of(self.snapshot + ClusterSnapshot(workloads))
        return Report.of(job, Policy(), self.now, ClusterContext(backlog))
