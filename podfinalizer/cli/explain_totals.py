"""The last lines of `explain` for people."""

from collections.abc import Sequence

from podfinalizer.cli import page
from podfinalizer.commands.focus import Focus
from podfinalizer.core.verdicts import Hold, Verdict
from podfinalizer.explain.diagnosis import State
from podfinalizer.explain.report import Report, total_asked_for, total_stuck_quota
from podfinalizer.explain.wording import is_or_are
from podfinalizer.objects.quota import format_quota
from podfinalizer.text import counted


def show_pods(reports: Sequence[Report], focus: Focus) -> None:
    verdicts = [verdict for report in reports for verdict in report.verdicts]
    released = sum(verdict.releases for verdict in verdicts)
    live = sum(verdict.hold is Hold.LIVE for verdict in verdicts)
    held = len(verdicts) - released - live
    if released or held or (live and not focus.is_by_name):
        parts: list[str] = []
        for what, number in {"to release": released, "held": held, "live": live}.items():
            if number:
                parts.append(f"{number if parts else counted(number, 'pod')} {what}")
        page.say(f"{', '.join(parts)}.", color="bold")
    elif not (reports or focus.is_by_name or focus.stuck):
        where = f" on {', '.join(focus.nodes)}" if focus.nodes else ""
        page.say(f"No pod{where} has Kueue's finalizer.", color="bold")
    for node in focus.nodes:
        _show_drain(node, verdicts)


def _show_drain(node: str, verdicts: Sequence[Verdict]) -> None:
    blockers = [
        verdict.pod.name
        for verdict in verdicts
        if verdict.pod.node == node and verdict.pod.deleting and verdict.hold is not Hold.STOPPING
    ]
    if blockers:
        names = ", ".join(blockers)
        page.say(f"A drain of {node} is waiting for Kueue's finalizer on {names}.", hang=2)
    else:
        page.say(f"Kueue's finalizer is not blocking a drain of {node}.")


def show_jobs(reports: Sequence[Report], focus: Focus, is_whole: bool) -> None:
    troubled = [report for report in reports if report.troubles]
    if troubled:
        page.say(f"{_how_many(troubled)} in trouble.", color="bold")
    if not is_whole:
        page.say("Not everything could be read, so some trouble may not be shown.", color="bold")
    elif not troubled:
        has_other_kinds = any(report.job.is_suspendable for report in reports)
        what = "group or job" if has_other_kinds else "group"
        page.say(f"No {what} is in trouble.", color="bold")

    for resource, amount in total_stuck_quota(reports).items():
        holders = [report for report in troubled if resource in report.stuck_quota]
        held = format_quota({resource: amount})
        page.say(f"{held} held by {_how_many(holders, 'stuck ')}", color="bold")

    waiting = [report for report in reports if report.state is State.WAITING]
    if not waiting or (focus.is_by_name and len(reports) == 1):
        return
    text = f"{_how_many(waiting)} {is_or_are(waiting)} waiting"
    if asked_for := total_asked_for(waiting):
        text += f", for {format_quota(asked_for)}"
    page.say(f"{text}.", color="bold")
    if not focus.is_by_name:
        page.say("`explain --brief` lists them, and `explain NAME` says why one waits.")


def _how_many(reports: Sequence[Report], adjective: str = "") -> str:
    of_other_kinds = sum(report.job.is_suspendable for report in reports)
    counts = {"group": len(reports) - of_other_kinds, "job": of_other_kinds}
    parts = (counted(number, adjective + noun) for noun, number in counts.items() if number)
    return " and ".join(parts)
