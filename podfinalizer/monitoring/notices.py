"""Tells a group's owners of its trouble, by Warning Events on one of its pods.

Nothing here sends a request or waits: the Events go to the recorder, which yields to releases.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from podfinalizer.explain import status
from podfinalizer.explain.report import Report
from podfinalizer.explain.wording import Commands
from podfinalizer.kube.errors import ApiError
from podfinalizer.monitoring.events import Event
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.text import clipped

IN_TROUBLE = "GroupInTrouble"
REFUSED = "ReleaseRefused"
RENEWAL = 1800.0  # the API server keeps an Event for an hour, by default
SETTLING = 5.0  # pods and Workloads come by different watches, which can disagree for a moment
MOST_TOLD = 2000
MOST_TOLD_IN_A_NAMESPACE = 200
EVENTS_A_SECOND = 2.0
BURST = 20


class _Subject(NamedTuple):
    key: GroupKey
    reason: str  # of the Event


class _Refusal(NamedTuple):
    pod: Pod
    why: str


class _Due(NamedTuple):
    topic: str  # the name of the diagnosis, or REFUSED
    event: Event


@dataclass(slots=True)
class _Notice:
    first_seen: float
    told_at: float = -math.inf
    told_topic: str = ""
    told_on_uid: str = ""  # the pod that the last Event was on


class Notices:
    """The inspector's thread calls `consider` for each group that it looks at, and then `send`."""

    def __init__(self, record: Callable[[Event], None], wanted: Callable[[], bool]) -> None:
        self.wanted = wanted
        self.look_again: Callable[[GroupKey], None] = lambda key: None
        self._record = record
        self._refusals: dict[GroupKey, _Refusal] = {}
        self._notices: dict[_Subject, _Notice] = {}
        self._in_namespace: Counter[str] = Counter()  # how many notices each namespace has
        self._turned_away: set[str] = set()  # the namespaces that had a group over a limit
        self._due: OrderedDict[str, dict[_Subject, _Due]] = OrderedDict()  # by namespace
        self._allowance = float(BURST)  # how many Events may be sent now
        self._allowed_at = 0.0

    def refused(self, pod: Pod, error: ApiError) -> None:
        """Note that a patch was denied. Any thread may call this."""
        is_new = pod.key not in self._refusals
        if is_new and len(self._refusals) >= MOST_TOLD:
            return
        why = f"{clipped(error.message, 600)}. Cure: {error.cure}."
        self._refusals[pod.key] = _Refusal(pod, why)
        if is_new:
            self.look_again(pod.key)

    def consider(self, key: GroupKey, report: Report | None) -> float:
        """Queue the Events that are due. Return when to consider the group again, if unchanged."""
        return min(self._consider_refusal(key, report), self._consider_trouble(key, report))

    def send(self, now: float) -> None:
        """Record as many of the due Events as the rate allows. Namespaces take turns."""
        earned = max(0.0, now - self._allowed_at) * EVENTS_A_SECOND
        self._allowance = min(BURST, self._allowance + earned)
        self._allowed_at = now
        while self._due and self._allowance >= 1 and self.wanted():
            namespace, of_namespace = self._due.popitem(last=False)
            subject = next(iter(of_namespace))
            due = of_namespace.pop(subject)
            if of_namespace:
                self._due[namespace] = of_namespace
            self._allowance -= 1
            notice = self._notices[subject]
            notice.told_at = now
            notice.told_topic = due.topic
            notice.told_on_uid = due.event.pod.uid
            self._record(due.event)
            self.look_again(subject.key)  # so that the Event's renewal is scheduled

    def has_room_again(self) -> bool:
        """Return True once, when the groups that were over a limit should be considered again."""
        counts = (self._in_namespace[namespace] for namespace in self._turned_away)
        some_has_room = any(count < MOST_TOLD_IN_A_NAMESPACE / 2 for count in counts)
        if some_has_room and len(self._notices) < MOST_TOLD / 2:
            self._turned_away.clear()
            return True
        return False

    def _consider_refusal(self, key: GroupKey, report: Report | None) -> float:
        subject = _Subject(key, REFUSED)
        refusal = self._refusals.get(key)
        if report and refusal:
            due_uids = (verdict.pod.uid for verdict in report.verdicts if verdict.releases)
            if refusal.pod.uid in due_uids:
                note = f"podfinalizer may not remove Kueue's finalizer: {refusal.why}"
                event = Event(refusal.pod, "Release", REFUSED, note, warning=True)
                return self._tell(subject, report, REFUSED, -math.inf, lambda: event)
        self._refusals.pop(key, None)
        self._forget(subject)
        return math.inf

    def _consider_trouble(self, key: GroupKey, report: Report | None) -> float:
        subject = _Subject(key, IN_TROUBLE)
        if not (report and report.troubles and report.job.pods):
            self._forget(subject)
            return math.inf
        name = report.troubles[0]
        since = report.diagnoses[name].since
        return self._tell(subject, report, name, since, lambda: _in_trouble(report, name))

    def _tell(
        self,
        subject: _Subject,
        report: Report,
        topic: str,
        since: float | None,
        make_event: Callable[[], Event],
    ) -> float:
        """Queue the Event if it is due. Otherwise return when it will be."""
        now = report.status.now
        notice = self._notice(subject, now)
        if notice is None:
            return math.inf
        # Neither time is in the future, unless the clock has been set back since.
        notice.first_seen = min(notice.first_seen, now)
        notice.told_at = min(notice.told_at, now)
        began = notice.first_seen if since is None else min(since, notice.first_seen)
        its_pod_has_gone = all(pod.uid != notice.told_on_uid for pod in report.job.pods)
        is_outdated = notice.told_topic != topic or its_pod_has_gone
        again_at = notice.told_at + (status.PATIENCE if is_outdated else RENEWAL)
        due_at = max(notice.first_seen + SETTLING, began + status.PATIENCE, again_at)
        if now < due_at:
            self._withdraw(subject)
            return due_at
        self._due.setdefault(subject.key.namespace, {})[subject] = _Due(topic, make_event())
        return math.inf

    def _notice(self, subject: _Subject, now: float) -> _Notice | None:
        """Return the subject's notice, or None if there is no room for a new one."""
        namespace = subject.key.namespace
        if subject not in self._notices:
            is_full = self._in_namespace[namespace] >= MOST_TOLD_IN_A_NAMESPACE
            if is_full or len(self._notices) >= MOST_TOLD:
                self._turned_away.add(namespace)
                return None
            self._notices[subject] = _Notice(now)
            self._in_namespace[namespace] += 1
        return self._notices[subject]

    def _forget(self, subject: _Subject) -> None:
        if self._notices.pop(subject, None):
            self._withdraw(subject)
            self._in_namespace -= Counter([subject.key.namespace])

    def _withdraw(self, subject: _Subject) -> None:
        of_namespace = self._due.get(subject.key.namespace, {})
        if of_namespace.pop(subject, None) and not of_namespace:
            del self._due[subject.key.namespace]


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
