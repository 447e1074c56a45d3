"""`explain` for people: a table for each group, then the totals."""

from collections import defaultdict

from podfinalizer.cli import page
from podfinalizer.core import quota
from podfinalizer.core.report import Report, stuck_for, total_booked
from podfinalizer.core.rules import Hold, Verdict
from podfinalizer.explain.advice import Advice, Adviser, Context
from podfinalizer.text import counted, printable

_BESIDE_NAME = len("    Terminating  STUCK  hold awaiting-replacement")


def show(reports: list[Report], context: Context, show_live: bool, asked_for: str | None) -> None:
    for report in reports:
        adviser = Adviser(report, context)
        notes = adviser.beyond_reach()
        rows = [
            verdict
            for verdict in report.verdicts
            if verdict.reason is not Hold.LIVE or show_live or asked_for
        ]
        if not (rows or notes or report.booked or asked_for):
            continue
        _heading(report)
        _table(rows, adviser, report.now)
        if asked_for and all(verdict.pod.name != asked_for for verdict in rows):
            page.say(f"Pod {asked_for} does not have Kueue's finalizer.", indent=2)
        if hidden := len(report.verdicts) - len(rows):
            page.say(f"and {counted(hidden, 'live pod')}", indent=2)
        for note in notes:
            page.say(f"Beyond podfinalizer: {note.why}", indent=2, hang=4, color="red")
            _cure(note)
        page.say()
    _totals(reports)


def _heading(report: Report) -> None:
    key, workload = report.group.key, report.group.workload
    title = f"Group {key.namespace}/{key.group}" if key.group else f"No group, in {key.namespace}"
    page.say(title, color="bold")
    if workload and report.booked:
        queues = f"queue {workload.queue or '(none)'}, ClusterQueue {report.cluster_queue}"
        page.say(f"Books {quota.spelled(report.booked)} ({queues})", indent=2, hang=2)


def _table(verdicts: list[Verdict], adviser: Adviser, now: float) -> None:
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
        alike[adviser.on(verdict)].append(verdict)
    row("POD", "STATE", "STUCK", "VERDICT")
    for advice, members in alike.items():
        for verdict in members:
            pod = verdict.pod
            state = "Terminating" if pod.deleting else pod.phase or "Unknown"
            action, color = ("release", "green") if verdict.releases else ("hold", "yellow")
            age = _age(stuck_for(pod, now))
            row(printable(pod.name), state, age, f"{action} {verdict.reason}", color)
        page.say(advice.why, indent=6)
        _cure(advice)


def _cure(advice: Advice) -> None:
    if advice.cure:
        page.say(f"Freed by {advice.cure}", indent=6)
    if advice.command:
        page.verbatim(f"        {advice.command}", "cyan")
    if advice.cost:
        page.say(f"Cost: {advice.cost}", indent=6)


def _totals(reports: list[Report]) -> None:
    verdicts = [verdict for report in reports for verdict in report.verdicts]
    released = sum(verdict.releases for verdict in verdicts)
    live = sum(verdict.reason is Hold.LIVE for verdict in verdicts)
    held = len(verdicts) - released - live
    if verdicts:
        page.say(f"{counted(released, 'pod')} to release, {held} held, {live} live.", color="bold")
    else:
        page.say("No pod has Kueue's finalizer.", color="bold")
    for resource, amount in total_booked(reports).items():
        groups = counted(sum(resource in report.booked for report in reports), "stuck group")
        page.say(f"{quota.spelled({resource: amount})} held by {groups}", color="bold")


def _age(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"
