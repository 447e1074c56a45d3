"""Tells a group's owners of its trouble, by Warning Events on one of its pods.

Nothing here sends a request or waits: the Events go to the recorder, which yields to releases.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from podfinalizer.controller.events import Event
from podfinalizer.core.model import GroupKey, Pod
from podfinalizer.explain.report import Report
from podfinalizer.explain.wording import Commands
from podfinalizer.kube.errors import ApiError
from podfinalizer.text import clipped

IN_TROUBLE, REFUSED = "GroupInTrouble", "ReleaseRefused"
RENEWAL = 1800.0  # the API server keeps an Event for an hour, by default
SETTLING = 5.0  # pods and Workloads come by different watches, which can disagree for a moment
MOST_TOLD, MOST_TOLD_IN_A_NAMESPACE = 2000, 200
EVENTS_A_SECOND, BURST = 2.0, 20


@dataclass(slots=True)
class _Notice:
    first_seen: float
    told_at: float = -math.inf
    told: tuple[str, str] = ("", "")  # of what, and on the pod of which UID


class Notices:
    """The inspector's thread calls `consider` for each group that does not run, and then `send`."""

    def __init__(self, record: Callable[[Event], None], wanted: Callable[[], bool]) -> None:
        self.wanted = wanted
        self._record = record
        self._refusals: dict[GroupKey, tuple[Pod, str]] = {}
        self._last_pass: dict[tuple[GroupKey, str], _Notice] = {}
        self._this_pass: dict[tuple[GroupKey, str], _Notice] = {}
        self._in_namespace: Counter[str] = Counter()
        self._due: list[tuple[int, _Notice, str, Event]] = []
        self._allowance, self._allowed_at = float(BURST), 0.0

    def refused(self, pod: Pod, error: ApiError) -> None:
        """From any thread."""
        if pod.key in self._refusals or len(self._refusals) < MOST_TOLD:
            self._refusals[pod.key] = pod, f"{clipped(error.message, 600)}. Cure: {error.cure}."

    def consider(self, report: Report) -> None:
        key = report.group.key
        pod, why = self._refusals.get(key, (None, ""))
        if pod and any(each.releases and each.pod.uid == pod.uid for each in report.verdicts):
            notice = self._notice(report, REFUSED)
            if notice and _is_due(report, notice, REFUSED):
                note = f"podfinalizer may not lift Kueue's finalizer: {why}"
                self._queue(notice, REFUSED, Event(pod, "Release", REFUSED, note, warning=True))
        for name in report.troubles[:1] if report.group.pods else ():
            notice, since = self._notice(report, IN_TROUBLE), report.diagnoses[name].since
            lasted = notice and any(map(report.census.is_long, (since, notice.first_seen)))
            if notice and lasted and _is_due(report, notice, name):
                self._queue(notice, name, _in_trouble(report, name))

    def send(self, now: float) -> None:
        earned = max(0.0, now - self._allowed_at) * EVENTS_A_SECOND
        self._allowance, self._allowed_at = min(BURST, self._allowance + earned), now
        # Namespaces take turns.
        for _, notice, what, event in sorted(self._due, key=lambda due: due[0]):
            if self._allowance >= 1 and self.wanted():
                self._allowance -= 1
                notice.told_at, notice.told = now, (what, event.pod.uid)
                self._record(event)
        for key in list(self._refusals):
            if (key, REFUSED) not in self._this_pass:
                self._refusals.pop(key)
        self._last_pass, self._this_pass, self._due = self._this_pass, {}, []
        self._in_namespace.clear()

    def _notice(self, report: Report, reason: str) -> _Notice | None:
        key = report.group.key
        if len(self._this_pass) >= MOST_TOLD:
            return None
        self._in_namespace[key.namespace] += 1
        if self._in_namespace[key.namespace] > MOST_TOLD_IN_A_NAMESPACE:
            return None
        notice = self._last_pass.get((key, reason)) or _Notice(report.census.now)
        return self._this_pass.setdefault((key, reason), notice)

    def _queue(self, notice: _Notice, what: str, event: Event) -> None:
        self._due.append((self._in_namespace[event.pod.namespace], notice, what, event))


def _is_due(report: Report, notice: _Notice, what: str) -> bool:
    census, (told, uid) = report.census, notice.told
    if census.now < notice.first_seen + SETTLING:
        return False
    outdated = told != what or all(pod.uid != uid for pod in census.pods)
    return census.now >= notice.told_at + RENEWAL or (outdated and census.is_long(notice.told_at))


def _in_trouble(report: Report, name: str) -> Event:
    key, commands = report.group.key, Commands().within(report.group.key.namespace)
    # The one that its owner would look at, and that is likely to stay.
    pod = min(
        report.census.pods, key=lambda pod: (pod.phase == "Running" and pod.live, pod.created_at)
    )
    # A cure needs the owners and the Nodes, which only `explain` reads.
    command = commands.podfinalizer(
        "explain", pod.name if key.single_pod else f"--group={key.group}"
    )
    note = (
        f"{name}: {clipped(report.advice(name, commands).why, 600)} For the cure, type: {command}"
    )
    return Event(pod, "Diagnose", IN_TROUBLE, note, warning=True)
