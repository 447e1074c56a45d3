"""The metrics that describe the present, worked out from the controller at each scrape."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from podfinalizer.controller.manager import Controller
from podfinalizer.core.diagnoses import Diagnosis, plainly_well
from podfinalizer.core.report import Report
from podfinalizer.core.verdicts import Hold

# It drops the pods that have no finalizer, so it cannot tell that one of those has vanished.
_NOT_IN_THE_CACHE = {Diagnosis.VANISHED_PODS}


class Gauges(Collector):
    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._pods()
        controller, now = self._controller, time.monotonic()
        sizes: Counter[str] = Counter()
        ages: dict[str, float] = {}
        for informer in controller.informers:
            name = informer.resource.name
            sizes[name] += len(informer.store)
            ages[name] = max(ages.get(name, 0.0), now - informer.heard_at)
        yield _by("cache_objects", "Objects in the cache.", ["resource"], sizes)
        yield _by(
            "watch_age_seconds", "Since the cache was known to be in sync.", ["resource"], ages
        )
        yield _one("queue_depth", "Groups that wait for a worker.", len(controller.queue))
        yield _one("leader", "1 if this replica acts, 0 if it stands by.", controller.leading)

    def _pods(self) -> Iterator[GaugeMetricFamily]:
        now = time.time()
        held = dict.fromkeys(Hold, 0)
        diagnosed = dict.fromkeys(sorted(set(Diagnosis) - _NOT_IN_THE_CACHE), 0)
        due, oldest = 0, 0.0
        booked: defaultdict[tuple[str, str], Decimal] = defaultdict(Decimal)
        for group in self._controller.cache.groups():
            if plainly_well(group):
                held[Hold.LIVE] += sum(pod.has_finalizer for pod in group.pods)
                continue
            report = Report.of(group, self._controller.settings.policy, now)
            for verdict in report.verdicts:
                if verdict.hold:
                    held[verdict.hold] += 1
                else:
                    due += 1
            for name in report.diagnoses:
                diagnosed[name] += 1
            oldest = max(oldest, report.stuck_for or 0.0)
            for resource, amount in report.booked.items():
                booked[report.cluster_queue, resource] += amount
        yield _by("pods_held", "Pods that keep the finalizer.", ["reason"], held)
        yield _by("groups_diagnosed", "Groups that have a diagnosis.", ["diagnosis"], diagnosed)
        yield _one("pods_due", "Pods that a rule releases, not yet patched.", due)
        yield _one("oldest_stuck_pod_age_seconds", "The longest stay in Terminating.", oldest)
        yield _by(
            "stuck_quota", "Quota that groups in trouble book.", ["queue", "resource"], booked
        )


def _one(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"podfinalizer_{name}", meaning, value=float(value))


def _by(
    name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, Any]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"podfinalizer_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key if isinstance(key, tuple) else [key], float(value))
    return family
