"""Answers for a new job that Kueue would put in line: it starts, preempts or waits."""

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from podfinalizer.explain.preflight.answer import Answer, Outcome, never, unknown
from podfinalizer.explain.report import Report
from podfinalizer.explain.wording import Advice, Commands, listed, title
from podfinalizer.objects.queues import ClusterQueue
from podfinalizer.objects.submissions import Submission
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.cycle import Admission, Cycles
from podfinalizer.scheduling.forecast import Cause, Simulation

_MOST_REPLICAS = 2000  # of one job, each of which takes a cycle of its own
_ONLY_QUOTA = (Cause.NOTHING, Cause.QUOTA, Cause.LENDERS_HEAD)
_NODES = "whether the nodes of its topology have room is not simulated"


def answer_in_line(
    submission: Submission, workload: Workload, report: Report, commands: Commands
) -> Answer:
    forecast = report.status.forecast
    simulation = report.status.cluster.simulation
    backlog = simulation.backlog
    queue = backlog.queues.cluster_queue_of(workload)
    if forecast is None or "queued" not in report.diagnoses:
        return never("It is not active.", "set spec.active.")
    if queue is None:
        return unknown("its ClusterQueue could not be read")
    if doubt := forecast.doubt or _what_is_not_known(forecast.cause, queue, backlog):
        return unknown(doubt)
    if submission.copies > _MOST_REPLICAS:
        return unknown(f"it has more than {_MOST_REPLICAS} replicas")
    if submission.copies > 1 and backlog.sees_all_lenders(queue):
        most = len(_admit(Cycles(workload, queue, simulation, is_idle=True), submission.copies))
        if most < submission.copies:
            return never(
                f"Only {most} of its {submission.copies} replicas could ever run at once in the"
                f" ClusterQueue {queue.name}.",
                "ask for less, or have an administrator give the queue more quota.",
            )

    waits = Answer(Outcome.WAITS, report.advice("queued", commands))
    if forecast.cause not in _ONLY_QUOTA or (queue.strict and backlog.place(workload)):
        return waits
    if answer := _by_the_cycles(submission, workload, queue, simulation):
        return answer
    if forecast.cause is Cause.NOTHING:
        return unknown("there is unused quota for it, which Kueue's search may not find")
    return waits


def _what_is_not_known(cause: Cause, queue: ClusterQueue, backlog: Backlog) -> str:
    has_rivals = len(backlog.line(queue.name)) > 1
    is_order_hidden = backlog.unseen(queue) or (queue.by_usage and has_rivals)
    if queue.strict and is_order_hidden and cause is not Cause.ON_HOLD:
        return "its place in the StrictFIFO queue cannot be seen from here"
    match cause:
        case Cause.NODES:
            return _NODES
        case Cause.UNCLEAR | Cause.DISPUTED:
            return "Kueue and the simulation differ on an equivalent Workload"
        case Cause.UNKNOWN if not queue.reserved:
            return f"it fits if the ClusterQueue {queue.name} is idle, but its usage is not known"
        case Cause.UNKNOWN:
            return "there is unused quota for it, but not all that may come first could be read"
    return ""


def _by_the_cycles(
    submission: Submission, workload: Workload, queue: ClusterQueue, simulation: Simulation
) -> Answer | None:
    """Return None if it only lacks quota."""
    cycles = Cycles(workload, queue, simulation)
    admissions = _admit(cycles, submission.copies)
    if cycles.doubt:
        return unknown(cycles.doubt)
    if not submission.knows_its_order:
        roles = workload.progress.templates[::-1]
        backwards = replace(workload, progress=replace(workload.progress, templates=roles))
        if _admit(Cycles(backwards, queue, simulation), 1) != admissions:
            return unknown("its flavors depend on the order of its roles, which only Kueue knows")
    if not admissions:
        return _kept_for(cycles.kept_for) if cycles.kept_for else None

    backlog = simulation.backlog
    flavors = backlog.queues.flavors
    if not flavors.keys() >= set(queue.flavors):
        return unknown("there is quota for it, but the queue's ResourceFlavors could not be read")
    if any(flavors[key.flavor].has_topology for found in admissions for key in found.usage):
        return unknown(f"there is quota for it, but {_NODES}")
    if len(admissions) < submission.copies:
        holders = _titles(backlog.admitted_in(queue.name)) or "Workloads of other queues"
        why = f"Only {len(admissions)} of its {submission.copies} replicas get quota now."
        why += f" The others wait for {holders} to end."
        return Answer(Outcome.WAITS, Advice(why), admissions)
    return _admitted(admissions, workload, queue)


def _kept_for(head: Workload) -> Answer:
    why = f"The unused quota that it could get is kept for the {title(head)}, which is first in a"
    cure = "none is needed. It can start once that Workload has started."
    return Answer(Outcome.WAITS, Advice(f"{why} StrictFIFO queue.", cure))


def _admitted(admissions: Sequence[Admission], workload: Workload, queue: ClusterQueue) -> Answer:
    victims = [victim for admission in admissions for victim in admission.victims]
    how = f"by preempting {_titles(victims)}" if victims else "at once"
    why = f"It gets quota in the ClusterQueue {queue.name} {how}."
    if admissions[0].pods < workload.size:
        why += f" There is room for only {admissions[0].pods} of its {workload.size} pods."
    if queue.has_checks:
        why += " It then waits for any admission check of that queue."
    return Answer(Outcome.PREEMPTS if victims else Outcome.STARTS, Advice(why), admissions)


def _titles(workloads: Iterable[Workload]) -> str:
    return listed(f"the {title(workload)}" for workload in workloads)


def _admit(cycles: Cycles, copies: int) -> list[Admission]:
    return list(islice(iter(cycles.admit_one, None), copies))
