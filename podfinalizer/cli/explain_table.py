"""`explain` for people: a table for each group, then the totals."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from podfinalizer.cli import page
from podfinalizer.core import quota
from podfinalizer.core.model import Group, stuck_for
from podfinalizer.core.verdicts import Hold, Verdict
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.report import Report, total_booked
from podfinalizer.explain.wording import Advice, Commands
from podfinalizer.text import counted, printable

if TYPE_CHECKING:
    from podfinalizer.kueue.sources import PastRelease

_BESIDE_NAME = len("    Terminating  STUCK  hold awaiting-replacement")


class Focus(Struct, frozen=True):
    """What was asked for."""

    pod: str | None
    groups: Sequence[str]
    nodes: Sequence[str]
    stuck: bool
    show_live: bool

    def names(self, group: Group) -> bool:
        has_the_pod = self.pod is None or any(pod.name == self.pod for pod in group.pods)
        return has_the_pod and (not self.groups or group.key.group in self.groups)

    def is_on_the_nodes(self, group: Group) -> bool:
        return not self.nodes or any(pod.node in self.nodes for pod in group.pods)


def show(
    reports: Sequence[Report],
    commands: Commands,
    focus: Focus,
    releases: Sequence["PastRelease"],
    whole: bool,
) -> None:
    for each in sorted(releases, key=lambda each: each.event_time or ""):
        when = f" at {each.event_time[:19]}Z" if each.event_time else ""
        page.say(f"A pod {each.metadata.namespace}/{focus.pod} was released{when}:", color="bold")
        page.say(each.message, indent=2)
        page.say()
    if releases and not reports:
        return
    asked_for = bool(focus.pod or focus.groups)
    fine = 0
    for report in sorted(reports, key=lambda report: not report.troubles):
        rows = [
            verdict
            for verdict in report.verdicts
            if verdict.reason is not Hold.LIVE
            or (focus.show_live or asked_for or verdict.pod.node in focus.nodes)
        ]
        if rows or asked_for or report.diagnoses.keys() - {"queued"}:
            _group(report, commands, rows, focus)
            fine += not report.troubles
    _totals(reports, fine, focus, whole)


def show_briefly(reports: Sequence[Report]) -> None:
    # Resources do not add up, so they are compared one by one, the extended ones first.
    resources = list(total_booked(reports))

    def rank(report: Report) -> tuple[object, ...]:
        booked = report.booked
        return not report.troubles, *(-booked.get(resource, 0) for resource in resources)

    rows = [("NAMESPACE", "NAME", "DIAGNOSIS", "FOR", "QUOTA")]
    for report in sorted((each for each in reports if each.diagnoses), key=rank):
        key, cause = report.group.key, next(iter(report.diagnoses))
        name = key.group or (key.single_pod and f"pod/{key.single_pod}")
        name = name or f"({counted(len(report.workloads), 'Workload').replace(' ', '-')})"
        diagnosis = cause if report.troubles else f"{cause}(fine)"
        booked = quota.spelled(report.booked) or "-"
        rows.append((key.namespace, name, diagnosis, _age(report.lasted(cause)), booked))
    widths = [min(63, max(len(printable(row[column])) for row in rows)) for column in range(4)]
    for *cells, booked in rows:
        padded = (printable(cell).ljust(width) for cell, width in zip(cells, widths, strict=True))
        page.verbatim("  ".join([*padded, booked]))


def _group(report: Report, commands: Commands, rows: Sequence[Verdict], focus: Focus) -> None:
    key, booked = report.group.key, report.booked
    title = f"Group {key.namespace}/{key.group}" if key.group else f"No group, in {key.namespace}"
    page.say(f"{title}: {'in trouble' if report.troubles else 'fine'}", color="bold")
    if booked:
        queues = (
            f"queue {report.workloads[0].queue or '(none)'}, ClusterQueue {report.cluster_queue}"
        )
        page.say(f"Books {quota.spelled(booked)} ({queues})", indent=2, hang=2)
    for name in report.diagnoses:
        advice, color = report.advice(name, commands), "red" if name in report.troubles else None
        page.say(f"{name}: {advice.why}", indent=2, hang=4, color=color)
        _cure(advice, "Cure")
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
            action, color = ("release", "green") if verdict.releases else ("hold", "yellow")
            age = _age(stuck_for(pod, now))
            row(printable(pod.name), state, age, f"{action} {verdict.reason}", color)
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


def _totals(reports: Sequence[Report], fine: int, focus: Focus, whole: bool) -> None:
    verdicts = [verdict for report in reports for verdict in report.verdicts]
    released = sum(verdict.releases for verdict in verdicts)
    live = sum(verdict.reason is Hold.LIVE for verdict in verdicts)
    held = len(verdicts) - released - live
    if verdicts:
        page.say(f"{counted(released, 'pod')} to release, {held} held, {live} live.", color="bold")
    elif not (focus.pod or focus.groups or focus.stuck):
        where = f" on {', '.join(focus.nodes)}" if focus.nodes else ""
        page.say(f"No pod{where} has Kueue's finalizer.", color="bold")
    for node in focus.nodes:
        here = (v for v in verdicts if v.pod.node == node and v.pod.deleting)
        waited_for = [v.pod.name for v in here if v.reason is not Hold.STOPPING]
        blockers = ", ".join(waited_for) or "none of them"
        page.say(f"A drain of {node} now waits on the finalizer of: {blockers}.", hang=2)
    troubled = [report.booked for report in reports if report.troubles]
    also = (
        f"; {fine} more shown that {'is' if fine == 1 else 'are'} fine" if fine and troubled else ""
    )
    summary = (
        f"{counted(len(troubled), 'group')} in trouble{also}."
        if troubled
        else "No group is in trouble." * whole
    )
    if not whole:
        summary += " Not everything could be read, so some trouble may not be shown."
    page.say(summary.strip(), color="bold")
    for resource, amount in total_booked(reports).items():
        groups = counted(sum(resource in booked for booked in troubled), "stuck group")
        page.say(f"{quota.spelled({resource: amount})} held by {groups}", color="bold")


def _age(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"
