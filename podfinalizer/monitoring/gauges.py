"""The metrics that describe the present, read from the controller at each scrape."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from podfinalizer.core.verdicts import Hold
from podfinalizer.explain.stages import DIAGNOSES
from podfinalizer.kube.informer import Informer
from podfinalizer.monitoring.inspector import Inspector
from podfinalizer.monitoring.totals import NANO, Series
from podfinalizer.objects.pods import GroupKey


class Readings(Struct, frozen=True):
    """What the controller says of itself just now."""

    queue_depth: int
    blocked: Mapping[GroupKey, str]
    leading: bool


class Gauges(Collector):
    def __init__(
        self, inspector: Inspector, informers: Sequence[Informer[Any]], read: Callable[[], Readings]
    ) -> None:
        self._inspector = inspector
        self._informers = informers
        self._read = read

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._pods()
        readings = self._read()
        now = time.monotonic()
        sizes: Counter[str] = Counter()
        ages: dict[str, float] = {}
        for informer in self._informers:
            name = informer.resource.name
            sizes[name] += len(informer.store)
            ages[name] = max(ages.get(name, 0.0), now - informer.heard_at)
        yield _by("cache_objects", "Objects in the cache.", ["resource"], sizes)
        yield _by(
            "watch_age_seconds", "Since the cache was known to be in sync.", ["resource"], ages
        )
        yield _one("queue_depth", "Groups that wait for a worker.", readings.queue_depth)
        blocked = {"failing": 0, "overtaken": 0} | Counter(readings.blocked.values())
        yield _by("groups_blocked", "Groups whose releases make no progress.", ["cause"], blocked)
        yield _one("leader", "1 if this replica acts, 0 if it stands by.", readings.leading)

    def _pods(self) -> Iterator[GaugeMetricFamily]:
        sums, oldest, age = self._inspector.totals()

        def named(name: str, unit: int = 1) -> dict[Series, float]:
            """Return the sums of one name, by the values of their labels."""
            found = {}
            for (its_name, *labels), amount in sums.items():
                if its_name == name:
                    found[tuple(labels)] = amount / unit
            return found

        held = {(reason,): 0 for reason in Hold} | named("held")
        known = sorted(name for name, diagnosis in DIAGNOSES.items() if diagnosis.in_the_cache)
        diagnosed = {(name,): 0 for name in known} | named("diagnosed")
        yield _one("inspection_age_seconds", "How old the counts of pods and groups are.", age)
        yield _by("pods_held", "Pods that keep the finalizer.", ["reason"], held)
        yield _by("groups_diagnosed", "Groups that have a diagnosis.", ["diagnosis"], diagnosed)
        yield _one("pods_due", "Pods that a rule releases, not yet patched.", sums["due",])
        yield _one("oldest_stuck_pod_age_seconds", "The longest stay in Terminating.", oldest)
        meaning = "Groups in trouble, by their first diagnosis."
        yield _by("groups_in_trouble", meaning, ["namespace", "diagnosis"], named("trouble"))
        meaning = "Quota that groups in trouble reserve."
        yield _by("stuck_quota", meaning, ["queue", "resource"], named("queue", NANO))
        by_namespace = named("namespace", NANO)
        yield _by("namespace_stuck_quota", meaning, ["namespace", "resource"], by_namespace)


def _one(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"podfinalizer_{name}", meaning, value=float(value))


def _by(
    name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, Any]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"podfinalizer_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key if isinstance(key, tuple) else [key], float(value))
    return family
