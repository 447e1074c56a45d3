"""Goes through the whole cache now and then, for the gauges and for the Events of trouble.

A pass over a large cache takes seconds, so it has a thread of its own and rests in between.
"""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial

from podfinalizer.controller.notices import Notices
from podfinalizer.core.policy import Policy
from podfinalizer.core.verdicts import Hold
from podfinalizer.explain.census import plainly_runs
from podfinalizer.explain.report import Report
from podfinalizer.kueue.cache import Cache
from podfinalizer.text import printable

PERIOD = 10.0
_SCRAPE_WAITS = 0.5  # for a fresh pass; then it gets the last one
_REST_IF_ASKED, _REST = 3, 50  # in lengths of the last pass

Amounts = defaultdict[tuple[str, str], Decimal]


@dataclass
class Totals:
    began_at: float
    held: Counter[str] = field(default_factory=Counter)
    due: int = 0
    oldest: float = 0.0
    diagnosed: Counter[str] = field(default_factory=Counter)
    troubles: Counter[tuple[str, str]] = field(default_factory=Counter)  # by namespace too
    by_queue: Amounts = field(default_factory=partial(defaultdict, Decimal))
    by_namespace: Amounts = field(default_factory=partial(defaultdict, Decimal))

    def count(self, report: Report) -> None:
        namespace = report.group.key.namespace
        for verdict in report.verdicts:
            if verdict.hold:
                self.held[verdict.hold] += 1
            else:
                self.due += 1
        self.oldest = max(self.oldest, report.stuck_for or 0.0)
        for name in report.diagnoses:
            self.diagnosed[name] += 1
        for name in report.troubles[:1]:
            self.troubles[namespace, name] += 1
            for resource, amount in report.booked.items():
                self.by_queue[printable(report.cluster_queue), printable(resource)] += amount
                self.by_namespace[namespace, printable(resource)] += amount


class Inspector:
    def __init__(
        self, cache: Cache, policy: Policy, notices: Notices, wall_clock: Callable[[], float]
    ) -> None:
        self._cache, self._policy, self._notices = cache, policy, notices
        self._wall_clock = wall_clock
        self._changed = threading.Condition()
        self._totals = Totals(time.monotonic())
        self._asked_at = -math.inf

    def totals(self) -> Totals:
        with self._changed:
            asked_at = self._asked_at = time.monotonic()
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._totals.began_at >= asked_at, _SCRAPE_WAITS)
            return self._totals

    def run(self, stopping: threading.Event) -> None:
        took = 0.0
        while not stopping.wait(_REST_IF_ASKED * took):
            with self._changed:
                rest = max(PERIOD, _REST * took)
                asked = self._changed.wait_for(lambda: self._asked_at > self._totals.began_at, rest)
            if asked or self._notices.wanted():
                began = time.thread_time()
                totals = self.inspect()
                took = time.thread_time() - began
                with self._changed:
                    self._totals = totals
                    self._changed.notify_all()

    def inspect(self) -> Totals:
        totals, now = Totals(time.monotonic()), self._wall_clock()
        for group in self._cache.groups():
            if plainly_runs(group):
                totals.held[Hold.LIVE] += sum(pod.has_finalizer for pod in group.pods)
            else:
                totals.count(report := Report.of(group, self._policy, now))
                self._notices.consider(report)
        self._notices.send(now)
        return totals
