"""`explain` for people: a table for each group, then the totals."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from podfinalizer.cli import page
from podfinalizer.commands.focus import Focus
from podfinalizer.core.verdicts import Hold, Verdict
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.diagnosis import State
from podfinalizer.explain.dryrun.backlog import title
from podfinalizer.explain.report import Report, total_asked_for, total_booked
from podfinalizer.explain.stages import DIAGNOSES
from podfinalizer.explain.waiting import asked_as
from podfinalizer.explain.wording import Advice, Commands
from podfinalizer.objects import quota
from podfinalizer.objects.events import PodEvent
from podfinalizer.objects.pods import stuck_for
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
        stuck = [verdict for verdict in report.verdicts if verdict.reason is not Hold.LIVE]
        rows = report.verdicts if focus.show_live or (stuck and focus.is_by_name) else stuck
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
        amounts = quota.format_quota(report.booked or report.asked_for) or "-"
        rows.append((key.namespace, _name(report), report.state, cause or "-", lasted, amounts))
    widths = [min(63, max(len(printable(row[column])) for row in rows)) for column in range(5)]
    for *cells, amounts in rows:
        padded = (printable(cell).ljust(width) for cell, width in zip(cells, widths, strict=True))
        page.verbatim("  ".join([*padded, amounts]))


def _name(report: Report) -> str:
    key, workloads = report.group.key, report.workloads
    if other := report.group.other_kind:
        return asked_as(other)
    if key.group or key.single_pod:
        return key.group or f"pod/{key.single_pod}"
    if workloads:
        return f"workload/{workloads[0].name}{',...' * (len(workloads) > 1)}"
    return report.census.shares[0].name


def _title(report: Report) -> str:
    key = report.group.key
    if other := report.group.other_kind:
        return title(other)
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
        page.say(f"Books {quota.format_quota(booked)} ({queues})", indent=2, hang=2)
    said: set[object] = set()
    for name in report.diagnoses:
        advice, color = report.advice(name, commands), "red" if name in report.troubles else None
        page.say(f"{name}: {advice.why}", indent=2, hang=4, color=color)
        _cure(advice, "Cure", said)
    if plain := _in_plain(report) * (focus.is_by_name or not report.diagnoses):
        page.say(plain, indent=2)
    _table(rows, Adviser(report, commands), report.census.now, said)
    if focus.pod and all(verdict.pod.name != focus.pod for verdict in report.verdicts):
        page.say(f"Pod {focus.pod} does not have Kueue's finalizer.", indent=2)
    if rows and (hidden := len(report.verdicts) - len(rows)):
        page.say(f"and {counted(hidden, 'live pod')}", indent=2)
    page.say()


def _in_plain(report: Report) -> str:
    """What no diagnosis says."""
    other = report.group.other_kind
    if other and report.census.admitted:
        return "Kueue has admitted it. `explain` does not judge its pods; `kubectl describe` does."
    if other and other.finished:
        return "It has finished."
    passing = report.state is State.WAITING and not report.diagnoses
    return "It is starting or stopping, which has not taken long so far." * passing


def _table(verdicts: Sequence[Verdict], adviser: Adviser, now: float, said: set[object]) -> None:
    if not verdicts:
        return
    longest = max(len(printable(verdict.pod.name)) for verdict in verdicts)
    width = min(max(longest, len("POD")), page.width() - _BESIDE_NAME)

    def row(name: str, state: str, age: str, verdict: str, color: str | None = None) -> None:
        if len(name) > width:  # whole, so that it can be copied
            page.verbatim(f"  {name}", color)
            name = ""
        page.verbatim(f"  {name:{width}}  {state:11}  {age:5}  {verdict}", color)

    # Pods that have one cure share it, and among them those that have one reason share that.
    alike = defaultdict[Advice, defaultdict[str, list[Verdict]]](lambda: defaultdict(list))
    for verdict in verdicts:
        advice = Advice("") if verdict.reason is Hold.LIVE else adviser.on(verdict, ["POD"])
        alike[replace(advice, why="")][advice.why].append(verdict)
    row("POD", "STATE", "STUCK", "VERDICT")
    for by_reason in alike.values():
        for why, members in by_reason.items():
            for verdict in members:
                pod = verdict.pod
                state = "Terminating" if pod.deleting else pod.phase or "Unknown"
                action, color = ("to release", "green") if verdict.releases else ("held", "yellow")
                text = "live" if pod.live else f"{action}: {verdict.reason}"
                row(printable(pod.name), state, _age(stuck_for(pod, now)), text, color)
            if why:
                page.say("As above." if why in said else why, indent=6)
            said.add(why)
        members = [verdict for each in by_reason.values() for verdict in each]
        _cure(adviser.on(members[0], [verdict.pod.name for verdict in members]), "Cure", said)


def _cure(advice: Advice, label: str, said: set[object]) -> None:
    """`said` has what was printed for this group already."""
    if advice.cure and (advice.command or advice.cure) not in said:
        page.say(f"{label}: {advice.cure}", indent=6)
        if advice.command:
            page.verbatim(f"        {advice.command}", "cyan")
    if advice.cost and (advice.command or advice.cost) not in said:
        page.say(f"Cost: {'as above.' if advice.cost in said else advice.cost}", indent=6)
    said |= {advice.cure, advice.command, advice.cost}
    if advice.otherwise:
        _cure(advice.otherwise, "Failing that", said)


def _pod_totals(reports: Sequence[Report], focus: Focus) -> None:
    verdicts = [verdict for report in reports for verdict in report.verdicts]
    released = sum(verdict.releases for verdict in verdicts)
    live = sum(verdict.reason is Hold.LIVE for verdict in verdicts)
    held = len(verdicts) - released - live
    if released or held or (live and not focus.is_by_name):
        counts = {"to release": released, "held": held, "live": live}
        (what, number), *rest = ((what, number) for what, number in counts.items() if number)
        parts = [f"{counted(number, 'pod')} {what}", *(f"{n} {what}" for what, n in rest)]
        page.say(f"{', '.join(parts)}.", color="bold")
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
    troubled = [report for report in reports if report.troubles]
    if troubled:
        page.say(f"{_how_many(troubled)} in trouble.", color="bold")
    if not whole:
        page.say("Not everything could be read, so some trouble may not be shown.", color="bold")
    elif not troubled:
        others = any(report.group.other_kind for report in reports)
        page.say(f"No group {'or Workload ' * others}is in trouble.", color="bold")
    for resource, amount in total_booked(reports).items():
        holders = _how_many([each for each in troubled if resource in each.booked], "stuck ")
        page.say(f"{quota.format_quota({resource: amount})} held by {holders}", color="bold")
    waiting = [report for report in reports if report.state is State.WAITING]
    if waiting and not (focus.is_by_name and len(reports) == 1):
        asked = quota.format_quota(total_asked_for(waiting))
        verb = "is" if len(waiting) == 1 else "are"
        page.say(f"{_how_many(waiting)} {verb} waiting{asked and f', for {asked}'}.", color="bold")
        if not focus.is_by_name:
            page.say("`explain --brief` lists them, and `explain NAME` says why one waits.")


def _how_many(reports: Sequence[Report], adjective: str = "") -> str:
    others = sum(report.group.other_kind is not None for report in reports)
    counts = {"group": len(reports) - others, "Workload": others}
    return " and ".join(counted(n, f"{adjective}{noun}") for noun, n in counts.items() if n)


def _age(seconds: float | None) -> str:
    return "-" if seconds is None else age(seconds)
