"""Tells a group's owners of its trouble, by Warning Events on one of its pods.

Nothing here sends a request or waits: the Events go to the recorder, which yields to releases.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from podfinalizer.explain import status
from podfinalizer.explain.report import Report
from podfinalizer.explain.wording import Commands
from podfinalizer.kube.errors import ApiError
from podfinalizer.monitoring.events import Event
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.text import clipped

IN_TROUBLE, REFUSED = "GroupInTrouble", "ReleaseRefused"
RENEWAL = 1800.0  # the API server keeps an Event for an hour, by default
SETTLING = 5.0  # pods and Workloads come by different watches, which can disagree for a moment
MOST_TOLD, MOST_TOLD_IN_A_NAMESPACE = 2000, 200
EVENTS_A_SECOND, BURST = 2.0, 20

_About = tuple[GroupKey, str]  # and the Event's reason


@dataclass(slots=True)
class _Notice:
    first_seen: float
    told_at: float = -math.inf
    told: tuple[str, str] = ("", "")  # of what, and on the pod of which UID


class Notices:
    """The inspector's thread calls `consider` for each group that it looks at, and then `send`."""

    def __init__(self, record: Callable[[Event], None], wanted: Callable[[], bool]) -> None:
        self.wanted = wanted
        self.look_again: Callable[[GroupKey], None] = lambda key: None
        self._record = record
        self._refusals: dict[GroupKey, tuple[Pod, str]] = {}
        self._notices: dict[_About, _Notice] = {}
        self._in_namespace: Counter[str] = Counter()
        self._turned_away: set[str] = set()  # the namespaces that had a group over a limit
        self._due: OrderedDict[str, dict[_About, tuple[str, Event]]] = OrderedDict()
        self._allowance, self._allowed_at = float(BURST), 0.0

    def refused(self, pod: Pod, error: ApiError) -> None:
        """From any thread."""
        if (is_new := pod.key not in self._refusals) and len(self._refusals) >= MOST_TOLD:
            return
        self._refusals[pod.key] = pod, f"{clipped(error.message, 600)}. Cure: {error.cure}."
        if is_new:
            self.look_again(pod.key)

    def consider(self, key: GroupKey, report: Report | None) -> float:
        """Gives when the group should be considered again, if it does not change."""
        pod, why = self._refusals.get(key, (None, ""))
        refused = trouble = math.inf
        if report and pod and any(v.releases and v.pod.uid == pod.uid for v in report.verdicts):
            note = f"podfinalizer may not lift Kueue's finalizer: {why}"
            event = Event(pod, "Release", REFUSED, note, warning=True)
            refused = self._tell(key, report, REFUSED, REFUSED, -math.inf, lambda: event)
        else:
            self._refusals.pop(key, None)
            self._forget((key, REFUSED))
        if report and report.troubles and report.job.pods:
            since = report.diagnoses[name := report.troubles[0]].since
            trouble = self._tell(
                key, report, IN_TROUBLE, name, since, lambda: _in_trouble(report, name)
            )
        else:
            self._forget((key, IN_TROUBLE))
        return min(refused, trouble)

    def send(self, now: float) -> None:
        earned = max(0.0, now - self._allowed_at) * EVENTS_A_SECOND
        self._allowance, self._allowed_at = min(BURST, self._allowance + earned), now
        while self._due and self._allowance >= 1 and self.wanted():
            namespace, due = self._due.popitem(last=False)  # namespaces take turns
            what, event = due.pop(about := next(iter(due)))
            if due:
                self._due[namespace] = due
            self._allowance -= 1
            self._notices[about].told_at, self._notices[about].told = now, (what, event.pod.uid)
            self._record(event)
            self.look_again(about[0])  # to have its renewal booked

    def has_room_again(self) -> bool:
        """True once, when the groups that were over a limit should be considered again."""
        roomy = (
            n for n in self._turned_away if self._in_namespace[n] < MOST_TOLD_IN_A_NAMESPACE / 2
        )
        if len(self._notices) < MOST_TOLD / 2 and any(roomy):
            self._turned_away.clear()
            return True
        return False

    def _tell(
        self,
        key: GroupKey,
        report: Report,
        reason: str,
        what: str,
        since: float | None,
        make: Callable[[], Event],
    ) -> float:
        now = report.status.now
        if (notice := self._notice((key, reason), now)) is None:
            return math.inf
        # Neither is in the future, unless the clock has been set back since.
        notice.first_seen, notice.told_at = min(notice.first_seen, now), min(notice.told_at, now)
        began = notice.first_seen if since is None else min(since, notice.first_seen)
        told, uid = notice.told
        outdated = told != what or all(pod.uid != uid for pod in report.job.pods)
        again_at = notice.told_at + (status.PATIENCE if outdated else RENEWAL)
        due_at = max(notice.first_seen + SETTLING, began + status.PATIENCE, again_at)
        if now < due_at:
            self._withdraw((key, reason))
            return due_at
        self._due.setdefault(key.namespace, {})[key, reason] = what, make()
        return math.inf

    def _notice(self, about: _About, now: float) -> _Notice | None:
        namespace = about[0].namespace
        if about not in self._notices:
            is_full = self._in_namespace[namespace] >= MOST_TOLD_IN_A_NAMESPACE
            if is_full or len(self._notices) >= MOST_TOLD:
                self._turned_away.add(namespace)
                return None
            self._notices[about] = _Notice(now)
            self._in_namespace[namespace] += 1
        return self._notices[about]

    def _forget(self, about: _About) -> None:
        if self._notices.pop(about, None):
            self._withdraw(about)
            self._in_namespace -= Counter([about[0].namespace])

    def _withdraw(self, about: _About) -> None:
        due = self._due.get(about[0].namespace, {})
        if due.pop(about, None) and not due:
            del self._due[about[0].namespace]


def _in_trouble(report: Report, name: str) -> Event:
    job = report.job
    commands = Commands().within(job.namespace)
    # The pod that its owner would look at, and that is likely to stay.
    pod = min(
        report.status.pods, key=lambda pod: (pod.phase == "Running" and pod.live, pod.created_at)
    )
    # A cure needs the owners and the Nodes, which only `explain` reads.
    command = commands.podfinalizer("explain", job.pod_name or f"--group={job.group_name}")
    note = (
        f"{name}: {clipped(report.advice(name, commands).why, 600)} For the cure, type: {command}"
    )
    return Event(pod, "Diagnose", IN_TROUBLE, note, warning=True)
