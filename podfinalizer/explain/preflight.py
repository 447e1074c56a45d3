"""Says what Kueue would do with a job that has not been submitted.

The job passes the same stages as one that has. Only if they find nothing in its way, or nothing
but quota, are Kueue's scheduling cycles played for it.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.policy import Policy
from podfinalizer.explain import resource_quotas
from podfinalizer.explain.context import ClusterContext
from podfinalizer.explain.job import Job, JobKind
from podfinalizer.explain.report import Report
from podfinalizer.explain.wording import Advice, Commands, listed, title
from podfinalizer.objects.queues import ClusterQueue
from podfinalizer.objects.snapshot import AnyObject, ClusterSnapshot
from podfinalizer.objects.submissions import Submission
from podfinalizer.objects.workloads import ResourceUsage, Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.cycle import Admission, Cycles
from podfinalizer.scheduling.forecast import Cause
from podfinalizer.scheduling.needs import reserved_by_flavor
from podfinalizer.text import counted

MOST_REPLICAS = 2000  # of one job, each of which takes a cycle of its own
_ONLY_QUOTA = (Cause.NOTHING, Cause.QUOTA, Cause.LENDERS_HEAD)
_NODES = "whether the nodes of its topology have room is not simulated"
_NOT_KNOWN = (Cause.UNKNOWN, Cause.UNCLEAR, Cause.DISPUTED, Cause.NODES)


class Outcome(StrEnum):
    STARTS = "starts"
    PREEMPTS = "preempts"
    WAITS = "waits"
    NEVER = "never"
    UNKNOWN = "unknown"


class Answer(Struct, frozen=True):
    submission: Submission
    outcome: Outcome
    advice: Advice
    admissions: Sequence[Admission] = ()  # one for each replica that gets quota without waiting
    other_queues: Sequence[str] = ()  # the LocalQueues in which it would start


class Preflight(Struct, frozen=True):
    snapshot: ClusterSnapshot
    now: float
    commands: Commands

    def answers(self, submissions: Sequence[Submission]) -> Iterator[Answer]:
        """Answer in order. Each job finds the cluster as those before it would leave it."""
        preflight = self
        for submission in submissions:
            answer = preflight.answer(submission)
            if answer.outcome not in (Outcome.STARTS, Outcome.PREEMPTS):
                answer = replace(answer, other_queues=list(preflight._other_queues(submission)))
            yield answer
            preflight = replace(preflight, snapshot=preflight._after(answer), now=preflight.now + 1)

    def answer(self, submission: Submission) -> Answer:
        if submission.fault:
            return Answer(
                submission, Outcome.NEVER, Advice(submission.fault, "correct the manifest.")
            )
        if submission.doubt or submission.about is None or submission.workload is None:
            return _unknown(submission, submission.doubt)
        if answer := self._before_the_queue(submission):
            return answer
        workload = self._workload(submission)
        if workload is None:
            return _unknown(submission, "the priority classes could not be read")
        report = self._report(submission, workload)
        if report.troubles:
            return Answer(
                submission, Outcome.NEVER, report.advice(report.troubles[0], self.commands)
            )
        is_of_pods = submission.about.kind != "Workload"
        for refusal in (
            resource_quotas.refusals(workload, submission.copies, self.snapshot)
            if is_of_pods
            else ()
        ):
            cure = (
                "change what its pods ask for, or have an administrator change the ResourceQuota."
            )
            return Answer(submission, Outcome.NEVER, Advice(refusal, cure))
        return self._in_the_queue(submission, workload, report)

    def _before_the_queue(self, submission: Submission) -> Answer | None:
        """Judge whether Kueue would make a Workload for it at all."""
        about = submission.about
        if about is None or about.kind == "Workload":
            return None
        report = self._report(submission, None)
        if report.troubles:
            return Answer(
                submission, Outcome.NEVER, report.advice(report.troubles[0], self.commands)
            )
        configuration = self.snapshot.configuration
        if not about.queue and configuration is None:
            doubt = "it names no queue. Kueue leaves it alone, unless its configuration has"
            return _unknown(submission, f"{doubt} manageJobsWithoutQueueName")
        if not about.queue and configuration and not configuration.manages_unlabelled:
            why = "It names no queue, so Kueue leaves it alone, and it runs outside any quota."
            return Answer(submission, Outcome.STARTS, Advice(why))
        if not (submission.copies and submission.workload and submission.workload.size):
            return Answer(submission, Outcome.STARTS, Advice("It has no pods, and needs no quota."))
        return None

    def _in_the_queue(self, submission: Submission, workload: Workload, report: Report) -> Answer:
        forecast = report.status.forecast
        backlog = report.status.backlog
        queue = backlog.queues.cluster_queue_of(workload)
        if forecast is None or "queued" not in report.diagnoses:
            return Answer(
                submission, Outcome.NEVER, Advice("It is not active.", "set spec.active.")
            )
        waits = report.advice("queued", self.commands)
        if forecast.doubt:
            return _unknown(submission, forecast.doubt)
        if queue is None or forecast.cause in _NOT_KNOWN:
            return _unknown(submission, _what_is_not_known(forecast.cause, queue, backlog))
        if submission.copies > MOST_REPLICAS:
            return _unknown(submission, f"it has more than {MOST_REPLICAS} replicas")
        if submission.copies > 1:
            cycles = Cycles(workload, queue, report.status.cluster.simulation, is_idle=True)
            most = len(_admit(cycles, submission.copies))
            if most < submission.copies and backlog.sees_all_lenders(queue):
                why = (
                    f"Only {most} of its {submission.copies} replicas could ever run at once in the"
                )
                cure = "ask for less, or have an administrator give the queue more quota."
                return Answer(
                    submission, Outcome.NEVER, Advice(f"{why} ClusterQueue {queue.name}.", cure)
                )
        has_rivals = len(backlog.line(queue.name)) > 1 or backlog.unseen(queue)
        if (
            queue.strict
            and has_rivals
            and (queue.by_usage or backlog.unseen(queue))
            and forecast.cause in (*_ONLY_QUOTA, Cause.AHEAD)
        ):
            return _unknown(
                submission, "its place in the StrictFIFO queue cannot be seen from here"
            )
        if forecast.cause not in _ONLY_QUOTA or (queue.strict and backlog.place(workload)):
            return Answer(submission, Outcome.WAITS, waits)
        return _by_the_cycles(submission, workload, queue, report, waits)

    def _workload(self, submission: Submission) -> Workload | None:
        """Return its Workload with its age and its priority, or None if that is not known."""
        about = submission.about
        workload = submission.workload
        if about is None or workload is None:
            return None
        classes = self.snapshot.queues.priorities
        if about.priority_class:
            found = classes.get(("WorkloadPriorityClass", about.priority_class))
        elif about.pod_priority_class:
            found = classes.get(("PriorityClass", about.pod_priority_class))
        else:
            found = next((found for found in classes.values() if found.is_default), None)
        if found is None and (about.priority_class or about.pod_priority_class):
            return None
        return replace(
            workload,
            priority=found.value if found and about.kind != "Workload" else workload.priority,
            created_at=self.now,
            progress=replace(workload.progress, created_at=self.now),
        )

    def _report(self, submission: Submission, workload: Workload | None) -> Report:
        about = submission.about
        assert about
        workloads = (workload,) if workload else ()
        job = Job(
            JobKind.OWNER,
            submission.namespace,
            workloads=workloads,
            owner=f"{about.kind}/{about.own_name}",
            objects=(replace(about, created_at=self.now),),
            is_submitted=False,
        )
        backlog = Backlog.of(self.snapshot + ClusterSnapshot(workloads))
        return Report.of(job, Policy(), self.now, ClusterContext(backlog))

    def _other_queues(self, submission: Submission) -> Iterator[str]:
        about = submission.about
        workload = submission.workload
        if about is None or workload is None or submission.fault:
            return
        starts_in: dict[object, bool] = {}  # LocalQueues that are alike get one answer
        for (namespace, name), local in sorted(self.snapshot.queues.local.items()):
            if namespace != submission.namespace or name == about.queue:
                continue
            key = local.cluster_queue, local.stop_policy
            if key not in starts_in:
                moved = replace(
                    submission,
                    about=replace(about, queue=name),
                    workload=replace(workload, queue=name),
                )
                starts_in[key] = self.answer(moved).outcome is Outcome.STARTS
            if starts_in[key]:
                yield name

    def _after(self, answer: Answer) -> ClusterSnapshot:
        """Return the cluster once the job has been submitted."""
        workload = self._workload(answer.submission)
        queue = self.snapshot.queues.cluster_queue_of(workload) if workload else None
        if workload is None or queue is None or answer.outcome in (Outcome.NEVER, Outcome.UNKNOWN):
            return self.snapshot
        queues = dict(self.snapshot.queues.cluster)
        changed: list[AnyObject] = []

        def count(holder: Workload, sign: int) -> None:
            reserved = dict(queues[holder.cluster_queue].reserved)
            for quota, amount in reserved_by_flavor(holder).items():
                reserved[quota] = reserved.get(quota, Decimal()) + sign * amount
            queues[holder.cluster_queue] = replace(queues[holder.cluster_queue], reserved=reserved)

        name = f"{workload.name} {len(self.snapshot.objects)}"  # a generateName can come twice
        for number, admission in enumerate(answer.admissions):
            admitted = _admitted(
                replace(workload, name=f"{name} {number}", uid=f"{name} {number}"), queue, admission
            )
            count(admitted, 1)
            changed.append(admitted)
            for victim in admission.victims:
                count(victim, -1)
                changed.append(replace(victim, finished=True))
        if answer.outcome is Outcome.WAITS:
            changed.append(replace(workload, name=name, uid=name))
        return self.snapshot + ClusterSnapshot([*changed, *queues.values()])


def _by_the_cycles(
    submission: Submission, workload: Workload, queue: ClusterQueue, report: Report, waits: Advice
) -> Answer:
    simulation = report.status.cluster.simulation
    cycles = Cycles(workload, queue, simulation)
    admissions = _admit(cycles, submission.copies)
    if cycles.doubt:
        return _unknown(submission, cycles.doubt)
    if not submission.knows_its_order:
        roles = workload.progress.templates[::-1]
        backwards = replace(workload, progress=replace(workload.progress, templates=roles))
        if _admit(Cycles(backwards, queue, simulation), 1) != admissions:
            return _unknown(
                submission, "its flavors depend on the order of its roles, which only Kueue knows"
            )
    flavors = simulation.backlog.queues.flavors
    used = {quota.flavor for admission in admissions for quota in admission.usage}
    if not used <= flavors.keys() or not set(queue.flavors) <= flavors.keys():
        return _unknown(submission, "the queue's ResourceFlavors could not be read")
    if any(flavors[name].has_topology for name in used):
        doubt = f"there is quota for it, but {_NODES}"
        return _unknown(submission, doubt)

    if not admissions:
        if cycles.kept_for:
            why = f"The unused quota that it could get is kept for the {title(cycles.kept_for)},"
            why += " which is first in a StrictFIFO queue."
            waits = Advice(why, "none is needed. It can start once that Workload has started.")
        return Answer(submission, Outcome.WAITS, waits)
    why = f"It gets quota in the ClusterQueue {queue.name}"
    victims = [victim for admission in admissions for victim in admission.victims]
    why += (
        f" by preempting {listed(f'the {title(victim)}' for victim in victims)}."
        if victims
        else " at once."
    )
    if admissions[0].pods < workload.size:
        why += (
            f" There is room for only {admissions[0].pods} of its {counted(workload.size, 'pod')}."
        )
    if queue.has_checks:
        why += " It then waits for any admission check of that queue."
    if len(admissions) < submission.copies:
        holders = listed(
            f"the {title(found)}" for found in simulation.backlog.admitted_in(queue.name)
        )
        why = f"Only {len(admissions)} of its {submission.copies} replicas get quota now."
        why += f" The others wait for {holders or 'Workloads of other queues'} to end."
        return Answer(submission, Outcome.WAITS, Advice(why), admissions)
    return Answer(
        submission, Outcome.PREEMPTS if victims else Outcome.STARTS, Advice(why), admissions
    )


def _admit(cycles: Cycles, copies: int) -> list[Admission]:
    admissions: list[Admission] = []
    while len(admissions) < copies and (admission := cycles.admit_one()):
        admissions.append(admission)
    return admissions


def _admitted(workload: Workload, queue: ClusterQueue, admission: Admission) -> Workload:
    usage = (
        ResourceUsage(quota.resource, f"{amount:f}", flavor=quota.flavor)
        for quota, amount in admission.usage.items()
    )
    return replace(
        workload,
        holds_quota=True,
        cluster_queue=queue.name,
        admitted_at=workload.created_at,
        pods_ready=True,
        usage=tuple(usage),
    )


def _what_is_not_known(cause: Cause, queue: ClusterQueue | None, backlog: Backlog) -> str:
    if queue is None:
        return "its ClusterQueue could not be read"
    if cause is Cause.NODES:
        return _NODES
    if cause is not Cause.UNKNOWN:
        return "Kueue and the simulation differ on an equivalent Workload"
    if not queue.reserved:
        return f"it fits if the ClusterQueue {queue.name} is idle, but its usage is not known"
    return "there is unused quota for it, but not all that may come first could be read"


def _unknown(submission: Submission, doubt: str) -> Answer:
    return Answer(submission, Outcome.UNKNOWN, Advice(f"It cannot be judged: {doubt}."))
