"""`explain` for people: a paragraph and a table of pods for each job, and then the totals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from podfinalizer.cli import explain_totals, page
from podfinalizer.commands.focus import Focus
from podfinalizer.core.verdicts import Hold, Verdict
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.diagnosis import State
from podfinalizer.explain.job import JobKind
from podfinalizer.explain.report import Report, total_stuck_quota
from podfinalizer.explain.stages import DIAGNOSES
from podfinalizer.explain.status import JobStatus
from podfinalizer.explain.wording import (
    Advice,
    Commands,
    asked_as,
    is_or_are,
    listed,
    quota_by_flavor,
    title,
)
from podfinalizer.kueue.job_objects import QUEUE_NAME
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.job_objects import reference
from podfinalizer.objects.pods import stuck_for
from podfinalizer.objects.quota import format_quota
from podfinalizer.scheduling.needs import reserved_by_flavor
from podfinalizer.text import age, counted, printable

_BESIDE_NAME = len("    Terminating  STUCK  held: awaiting-replacement")


def show(
    reports: Sequence[Report],
    commands: Commands,
    focus: Focus,
    releases: Sequence[ClusterEvent],
    is_whole: bool,
) -> None:
    for event in sorted(releases, key=lambda event: event.time or ""):
        when = f" at {event.time[:19]}Z" if event.time else ""
        page.say(f"A pod {event.namespace}/{focus.pod} was released{when}:", color="bold")
        page.say(event.message, indent=2)
        page.say()
    if releases and not reports:
        return
    alike = {} if len(reports) == 1 else _with_one_cause(reports, commands)
    for report in sorted(reports, key=lambda report: list(State).index(report.state)):
        if sharing := alike.get(id(report)):
            if report is sharing[0]:
                _show_together(sharing, commands)
            continue
        stuck = [verdict for verdict in report.verdicts if verdict.hold is not Hold.LIVE]
        rows = report.verdicts if focus.show_live or (stuck and focus.is_by_name) else stuck
        # A busy cluster has thousands of jobs that only wait for their turn. Those are counted.
        is_routine = all(DIAGNOSES[name].routine for name in report.diagnoses)
        if rows or focus.is_by_name or not is_routine:
            _show_job(report, commands, rows, focus)
    explain_totals.show_pods(reports, focus)
    explain_totals.show_jobs(reports, focus, is_whole)


def _with_one_cause(reports: Sequence[Report], commands: Commands) -> dict[int, list[Report]]:
    """For each job that shares all that there is to say with others, return all of those jobs."""
    by_advice = defaultdict(list)
    for report in reports:
        has_rows = any(verdict.hold is not Hold.LIVE for verdict in report.verdicts)
        if report.troubles and not has_rows and not report.stuck_quota:
            advice = tuple((name, report.advice(name, commands)) for name in report.diagnoses)
            by_advice[advice].append(report)
    shared = (sharing for sharing in by_advice.values() if len(sharing) > 1)
    return {id(report): sharing for sharing in shared for report in sharing}


def _show_together(reports: Sequence[Report], commands: Commands) -> None:
    page.say(f"{counted(len(reports), 'job')}: in trouble", color="bold")
    page.say(f"{listed(map(title_of, reports))}. Of each:", indent=2, hang=2)
    _show_diagnoses(reports[0], commands, set())
    page.say()


def show_briefly(reports: Sequence[Report]) -> None:
    # Resources do not add up, so they are compared one by one, the extended ones first.
    resources = list(total_stuck_quota(reports))

    def most_stuck_first(report: Report) -> tuple[object, ...]:
        stuck = report.stuck_quota
        return not report.troubles, *(-stuck.get(resource, 0) for resource in resources)

    notable = [report for report in reports if report.diagnoses or report.is_notable]
    rows = [("NAMESPACE", "NAME", "STATE", "DIAGNOSIS", "FOR", "QUOTA")]
    for report in sorted(notable, key=most_stuck_first):
        cause = next(iter(report.diagnoses), "")
        lasted = _age(report.lasted(cause) if cause else None)
        amounts = format_quota(report.stuck_quota or report.asked_for) or "-"
        rows.append(
            (report.job.namespace, _name(report), report.state, cause or "-", lasted, amounts)
        )
    page.table(rows)


def _name(report: Report) -> str:
    job = report.job
    match job.kind:
        case JobKind.POD_GROUP:
            return job.group_name
        case JobKind.SINGLE_POD:
            return f"pod/{job.pod_name}"
        case JobKind.OWNER:
            return reference(job.owner) or asked_as(job.workloads[0])
        case JobKind.LEAKED_WORKLOADS:
            more = ",..." if len(job.workloads) > 1 else ""
            return f"workload/{job.workloads[0].name}{more}"
        case JobKind.UNCREATED_PODS:
            return report.status.shares[0].name


def title_of(report: Report) -> str:
    job = report.job
    match job.kind:
        case JobKind.POD_GROUP:
            return f"Group {job.namespace}/{job.group_name}"
        case JobKind.SINGLE_POD:
            return f"Pod {job.namespace}/{job.pod_name}"
        case JobKind.OWNER:
            kind, _, name = job.owner.partition("/")
            return f"{kind} {job.namespace}/{name}" if name else title(job.workloads[0])
        case JobKind.LEAKED_WORKLOADS:
            return f"{counted(len(job.workloads), 'Workload')} with no pod, in {job.namespace}"
        case JobKind.UNCREATED_PODS:
            return f"Pods of {_name(report)}, in {job.namespace}"


def _show_job(report: Report, commands: Commands, rows: Sequence[Verdict], focus: Focus) -> None:
    state = "in trouble" if report.state is State.TROUBLE else report.state
    page.say(f"{title_of(report)}: {state}", color="bold")
    if stuck_quota := report.stuck_quota:
        queue = report.workloads[0].queue or "(none)"
        where = f"queue {queue}, ClusterQueue {report.cluster_queue}"
        page.say(f"Reserves {format_quota(stuck_quota)} ({where})", indent=2, hang=2)
    said: set[str] = set()
    _show_diagnoses(report, commands, said)
    remark = remark_on(report)
    if remark and (focus.is_by_name or not report.diagnoses):
        page.say(remark, indent=2)
    has = quota_by_flavor(map(reserved_by_flavor, report.workloads))
    if has and focus.is_by_name and report.status.holds_quota and not stuck_quota:
        page.say(f"It has {has}, in the ClusterQueue {report.cluster_queue}.", indent=2)
    if rows:
        _show_pods(rows, Adviser(report, commands), report.status.now, said)
    if (
        focus.pod
        and report.job.group
        and all(verdict.pod.name != focus.pod for verdict in report.verdicts)
    ):
        page.say(f"Pod {focus.pod} does not have Kueue's finalizer.", indent=2)
    hidden = len(report.verdicts) - len(rows)
    if rows and hidden:
        page.say(f"and {counted(hidden, 'live pod')}", indent=2)
    page.say()


def _show_diagnoses(report: Report, commands: Commands, said: set[str]) -> None:
    for name in report.diagnoses:
        advice = report.advice(name, commands)
        color = "red" if name in report.troubles else None
        page.say(f"{name}: {advice.why}", indent=2, hang=4, color=color)
        show_cure(advice, "Cure", said)


def remark_on(report: Report) -> str:
    """Return what is worth saying of a job, and no diagnosis says."""
    if report.state is State.FAILED:
        failed = [pod for pod in report.job.pods if pod.failed and pod.failure]
        last = max(failed, key=lambda pod: pod.created_at, default=None)
        how = f" {last.name} failed: {last.failure.removesuffix('.')}." if last else ""
        return f"It has failed: {report.failure.removesuffix('.')}.{how}"
    if report.state is State.FINE and report.job.is_suspendable:
        return _remark_on_an_owner(report.status)
    if report.state is State.WAITING and not report.diagnoses:
        return "It is starting or stopping, which has not taken long so far."
    return ""


def _remark_on_an_owner(status: JobStatus) -> str:
    owner = status.job.owner_object
    if status.admitted and status.live:
        running = f"{counted(len(status.live), 'pod')} {is_or_are(status.live)} running"
        return f"Kueue has admitted it, and {running}."
    if status.admitted and not status.backlog.snapshot.knows("pods", status.job.namespace):
        return "Kueue has admitted it. Its pods could not be read, so none was judged."
    if status.admitted:
        return "Kueue has admitted it. No pod was found to be its own, so none was judged."
    if status.workloads or (owner and owner.ending):
        return "It has finished."
    if owner and owner.kind == "CronJob":
        return "It has no Job that has yet to end."
    if owner and not owner.queue:
        return f"Kueue does not queue it, since it has no label {QUEUE_NAME}."
    return "It has no Workload."


def _show_pods(verdicts: Sequence[Verdict], adviser: Adviser, now: float, said: set[str]) -> None:
    longest = max(len(printable(verdict.pod.name)) for verdict in verdicts)
    width = min(max(longest, len("POD")), page.width() - _BESIDE_NAME)

    def show_row(name: str, state: str, stuck: str, verdict: str, color: str | None = None) -> None:
        if len(name) > width:  # the name gets a line of its own, so that it can be copied whole
            page.verbatim(f"  {name}", color)
            name = ""
        page.verbatim(f"  {name:{width}}  {state:11}  {stuck:5}  {verdict}", color)

    show_row("POD", "STATE", "STUCK", "VERDICT")
    for by_reason in _by_cure_and_reason(verdicts, adviser):
        for why, members in by_reason.items():
            for verdict in members:
                pod = verdict.pod
                state = "Terminating" if pod.deleting else pod.phase or "Unknown"
                color = "green" if verdict.releases else "yellow"
                stuck = _age(stuck_for(pod, now))
                show_row(printable(pod.name), state, stuck, _format_verdict(verdict), color)
            if why:
                page.say("As above." if why in said else why, indent=6)
            said.add(why)
        sharing = [verdict for members in by_reason.values() for verdict in members]
        show_cure(adviser.on(sharing[0], [verdict.pod.name for verdict in sharing]), "Cure", said)


def _by_cure_and_reason(
    verdicts: Sequence[Verdict], adviser: Adviser
) -> Iterable[dict[str, list[Verdict]]]:
    """Group the pods by their cure, and within a cure by their reason, so each is printed once."""
    by_cure = defaultdict[Advice, dict[str, list[Verdict]]](dict)
    for verdict in verdicts:
        advice = Advice("") if verdict.hold is Hold.LIVE else adviser.on(verdict, ["POD"])
        by_cure[replace(advice, why="")].setdefault(advice.why, []).append(verdict)
    return by_cure.values()


def _format_verdict(verdict: Verdict) -> str:
    if verdict.pod.live:
        return "live"
    return f"{'to release' if verdict.releases else 'held'}: {verdict.reason}"


def show_cure(advice: Advice, label: str, said: set[str]) -> None:
    """Print a cure and its fallbacks, without what `said` shows was printed for this job before."""
    if advice.cure and (advice.command or advice.cure) not in said:
        page.say(f"{label}: {advice.cure}", indent=6)
        if advice.command:
            page.verbatim(f"        {advice.command}", "cyan")
    if advice.cost and (advice.command or advice.cost) not in said:
        page.say(f"Cost: {'as above.' if advice.cost in said else advice.cost}", indent=6)
    said |= {advice.cure, advice.command, advice.cost}
    if advice.otherwise:
        show_cure(advice.otherwise, "Failing that", said)


def _age(seconds: float | None) -> str:
    return "-" if seconds is None else age(seconds)
