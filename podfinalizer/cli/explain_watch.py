"""`explain NAME --watch`: a line for each change of the answer, until the job runs or sticks."""

import json
import time
from collections.abc import Sequence

from msgspec.structs import replace

from podfinalizer.cli import explain_table, options, page
from podfinalizer.commands import reading, watching
from podfinalizer.commands.focus import Focus
from podfinalizer.controller.settings import Settings
from podfinalizer.explain.diagnosis import State
from podfinalizer.explain.report import Report
from podfinalizer.explain.wording import Commands
from podfinalizer.kueue.watched import WatchedCluster

STUCK = 3
_MOST_WATCHES = 64  # each needs a connection of its own


def follow(settings: Settings, focus: Focus, may_narrow: bool, as_json: bool) -> int:
    """Return the exit status."""
    # The informers would log each reconnection.
    api = options.connect(replace(settings, workers=_MOST_WATCHES, log_level="error"))
    cluster = WatchedCluster(api, settings.kueue_deployment)
    warned = set[str]()
    told: dict[str, object] = {}  # by the job's title
    for look, reports in watching.looks(cluster, settings, focus, may_narrow, page.warn):
        for warning in look.warnings:
            topic = "rights" if warning.forbidden else warning.text
            if topic not in warned:
                page.warn(warning.text)
            warned.add(topic)
        if not reports:
            _line(look.now, focus.typed or ", ".join(focus.groups), "deleted", "", "", as_json)
            return STUCK
        commands = options.commands_for(settings, reading.permitted_to(cluster, look.warnings))
        for report in reports:
            title = explain_table.title_of(report)
            if told.get(title) != _gist(report):
                told[title] = _gist(report)
                _tell(report, commands, as_json)
        if stuck := [report for report in reports if report.state in (State.TROUBLE, State.FAILED)]:
            if not as_json and stuck[0].troubles:
                advice = stuck[0].advice(stuck[0].troubles[0], commands)
                explain_table.show_cure(advice, "Cure", set())
            return STUCK
        if _all_run(reports):
            return 0
    return STUCK


def _all_run(reports: Sequence[Report]) -> bool:
    # A CronJob between two runs is fine, and has yet to run.
    is_idle = any(report.job.cron_job is report.job.owner_object is not None for report in reports)
    return not is_idle and all(report.state is State.FINE for report in reports)


def _gist(report: Report) -> object:
    """Return what must change for a new line. The words have ages in them, which always do."""
    forecast = report.status.forecast
    problems = (
        {pod.start_problem for pod in report.status.live} - {""} if report.diagnoses else None
    )
    return report.state, list(report.diagnoses), forecast and forecast.cause, report.place, problems


def _tell(report: Report, commands: Commands, as_json: bool) -> None:
    diagnosis = next(iter(report.diagnoses), "")
    why = report.advice(diagnosis, commands).why if diagnosis else explain_table.remark_on(report)
    _line(report.status.now, explain_table.title_of(report), report.state, diagnosis, why, as_json)


def _line(now: float, job: str, state: str, diagnosis: str, why: str, as_json: bool) -> None:
    if as_json:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now))
        entry = {
            "time": moment,
            "job": job,
            "state": state,
            "diagnosis": diagnosis or None,
            "why": why or None,
        }
        page.write(json.dumps(entry))
    else:
        words = ": ".join(filter(None, (job, state, diagnosis, why)))
        page.verbatim(f"{time.strftime('%H:%M:%S', time.localtime(now))} {words}")
