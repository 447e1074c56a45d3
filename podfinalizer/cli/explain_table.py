"""`explain` for people: a table for each group, then the totals."""

from collections import defaultdict
from collections.abc import Sequence

from podfinalizer.cli import page
from podfinalizer.commands.focus import Focus
from podfinalizer.core import quota
from podfinalizer.core.model import PodEvent, stuck_for
from podfinalizer.core.verdicts import Hold, Verdict
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.diagnosis import State
from podfinalizer.explain.report import Report, total_asked_for, total_booked
from podfinalizer.explain.stages import DIAGNOSES
from podfinalizer.explain.wording import Advice, Commands
from podfinalizer.text import age, counted, printable

_BESIDE_NAME = len("    Terminating  STUCK  held: awaiting-replacement")
_STATES = {State.TROUBLE: "in trouble", State.WAITING: "waiting", State.FINE: "fine"}


def show(
    reports: Sequence[Report],
    commands: Commands,
    focus: Focus,
    releases: Sequence[PodEvent],
    whole: bool,
) -> None:
    for each in sorted(releases, key=lambda each: each.time or ""):
        when = f" at {each.time[:19]}Z" if each.time else ""
        page.say(f"A pod {each.namespace}/{focus.pod} was released{when}:", color="bold")
        page.say(each.message, indent=2)
        page.say()
    if releases and not reports:
        return
    for report in sorted(reports, key=lambda report: list(State).index(report.state)):
        rows = [
            verdict
            for verdict in report.verdicts
            if verdict.reason is not Hold.LIVE
            or (focus.show_live or focus.is_by_name or verdict.pod.node in focus.nodes)
        ]
        # A busy cluster has thousands that only wait for their turn, so those are counted.
        if rows or focus.is_by_name or not all(DIAGNOSES[n].routine for n in report.diagnoses):
            _group(report, commands, rows, focus)
    _pod_totals(reports, focus)
    _group_totals(reports, focus, whole)


def show_briefly(reports: Sequence[Report]) -> None:
    # Resources do not add up, so they are compared one by one, the extended ones first.
    resources = list(total_booked(reports))

    def rank(report: Report) -> tuple[object, ...]:
        booked = report.booked
        return not report.troubles, *(-booked.get(resource, 0) for resource in resources)

    rows = [("NAMESPACE", "NAME", "STATE", "DIAGNOSIS", "FOR", "QUOTA")]
    for report in sorted(
        (r for r in reports if r.diagnoses or r.state is not State.FINE), key=rank
    ):
        key, cause = report.group.key, next(iter(report.diagnoses), "")
        lasted = _age(report.lasted(cause) if cause else None)
        amounts = quota.spelled(report.booked or report.asked_for) or "-"
        rows.append((key.namespace, _name(report), report.state, cause or "-", lasted, amounts))
    widths = [min(63, max(len(printable(row[column])) for row in rows)) for column in range(5)]
    for *cells, amounts in rows:
        padded = (printable(cell).ljust(width) for cell, width in zip(cells, widths, strict=True))
        page.verbatim("  ".join([*padded, amounts]))


def _name(report: Report) -> str:
    key, workloads = report.group.key, report.workloads
    if key.group or key.single_pod:
        return key.group or f"pod/{key.single_pod}"
    if workloads:
        return f"workload/{workloads[0].name}{',...' * (len(workloads) > 1)}"
    return report.census.shares[0].name


def _title(report: Report) -> str:
    key = report.group.key
    if key.group or key.single_pod:
        return f"{'Group' if key.group else 'Pod'} {key.namespace}/{key.group or key.single_pod}"
    if report.workloads:
        return f"{counted(len(report.workloads), 'Workload')} with no pod, in {key.namespace}"
    return f"Pods of {_name(report)}, in {key.namespace}"


def _group(report: Report, commands: Commands, rows: Sequence[Verdict], focus: Focus) -> None:
    booked = report.booked
    page.say(f"{_title(report)}: {_STATES[report.state]}", color="bold")
    if booked:
        queues = (
            f"queue {report.workloads[0].queue or '(none)'}, ClusterQueue {report.cluster_queue}"
        )
        page.say(f"Books {quota.spelled(booked)} ({queues})", indent=2, hang=2)
    for name in report.diagnoses:
        advice, color = report.advice(name, commands), "red" if name in report.troubles else None
        page.say(f"{name}: {advice.why}", indent=2, hang=4, color=color)
        _cure(advice, "Cure")
    if report.state is State.WAITING and not report.diagnoses:
        page.say("Its pods are starting or stopping, which has not taken long so far.", indent=2)
    _table(rows, Adviser(report, commands), report.census.now)
    if focus.pod and all(verdict.pod.name != focus.pod for verdict in rows):
        page.say(f"Pod {focus.pod} does not have Kueue's finalizer.", indent=2)
    if hidden := len(report.verdicts) - len(rows):
        page.say(f"and {counted(hidden, 'live pod')}", indent=2)
    page.say()


def _table(verdicts: Sequence[Verdict], adviser: Adviser, now: float) -> None:
    if not verdicts:
        return
    longest = max(len(printable(verdict.pod.name)) for verdict in verdicts)
    width = min(max(longest, len("POD")), page.width() - _BESIDE_NAME)

    def row(name: str, state: str, age: str, verdict: str, color: str | None = None) -> None:
        if len(name) > width:  # whole, so that it can be copied
            page.verbatim(f"  {name}", color)
            name = ""
        page.verbatim(f"  {name:{width}}  {state:11}  {age:5}  {verdict}", color)

    # Pods of which the same is true share one explanation.
    alike: defaultdict[Advice, list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        alike[adviser.on(verdict, ["POD"])].append(verdict)
    row("POD", "STATE", "STUCK", "VERDICT")
    for members in alike.values():
        for verdict in members:
            pod = verdict.pod
            state = "Terminating" if pod.deleting else pod.phase or "Unknown"
            action, color = ("to release", "green") if verdict.releases else ("held", "yellow")
            said = "live" if pod.live else f"{action}: {verdict.reason}"
            row(printable(pod.name), state, _age(stuck_for(pod, now)), said, color)
        advice = adviser.on(members[0], [verdict.pod.name for verdict in members])
        page.say(advice.why, indent=6)
        _cure(advice, "Cure")


def _cure(advice: Advice, label: str) -> None:
    if advice.cure:
        page.say(f"{label}: {advice.cure}", indent=6)
    if advice.command:
        page.verbatim(f"        {advice.command}", "cyan")
    if advice.cost:
        page.say(f"Cost: {advice.cost}", indent=6)
    if advice.otherwise:
        _cure(advice.otherwise, "Failing that")


def _pod_totals(reports: Sequence[Report], focus: Focus) -> None:
    verdicts = [verdict for report in reports for verdict in report.verdicts]
    released = sum(verdict.releases for verdict in verdicts)
    live = sum(verdict.reason is Hold.LIVE for verdict in verdicts)
    held = len(verdicts) - released - live
    if verdicts:
        page.say(f"{counted(released, 'pod')} to release, {held} held, {live} live.", color="bold")
    elif not (reports or focus.is_by_name or focus.stuck):
        where = f" on {', '.join(focus.nodes)}" if focus.nodes else ""
        page.say(f"No pod{where} has Kueue's finalizer.", color="bold")
    for node in focus.nodes:
        here = (v for v in verdicts if v.pod.node == node and v.pod.deleting)
        if blockers := ", ".join(v.pod.name for v in here if v.reason is not Hold.STOPPING):
            page.say(f"A drain of {node} is waiting for Kueue's finalizer on {blockers}.", hang=2)
        else:
            page.say(f"Kueue's finalizer is not blocking a drain of {node}.")


def _group_totals(reports: Sequence[Report], focus: Focus, whole: bool) -> None:
    troubled = [report.booked for report in reports if report.troubles]
    if troubled:
        page.say(f"{counted(len(troubled), 'group')} in trouble.", color="bold")
    if not whole:
        page.say("Not everything could be read, so some trouble may not be shown.", color="bold")
    elif not troubled:
        page.say("No group is in trouble.", color="bold")
    for resource, amount in total_booked(reports).items():
        groups = counted(sum(resource in booked for booked in troubled), "stuck group")
        page.say(f"{quota.spelled({resource: amount})} held by {groups}", color="bold")
    if waiting := [report for report in reports if report.state is State.WAITING]:
        asked = quota.spelled(total_asked_for(waiting))
        verb = "is" if len(waiting) == 1 else "are"
        summary = f"{counted(len(waiting), 'group')} {verb} waiting{asked and f', for {asked}'}."
        page.say(summary, color="bold")
        if not focus.is_by_name:
            page.say("`explain --brief` lists them, and `explain POD` says why a pod waits.")


def _age(seconds: float | None) -> str:
    return "-" if seconds is None else age(seconds)
