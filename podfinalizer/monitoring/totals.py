"""The running totals behind the gauges: what each group adds, and the sum of that."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from podfinalizer.core.verdicts import Hold
from podfinalizer.explain.report import Report
from podfinalizer.objects.pods import GroupKey, stuck_for
from podfinalizer.text import printable

Series = tuple[str, ...]  # a name, and the values of its labels
NANO = 10**9  # quota is added up in whole numbers, so that it returns to exactly 0
WITHOUT_QUOTA = "without quota"  # not a gauge: the groups whose diagnosis reads the queues


class _Part(Struct, frozen=True, gc=False):
    counts: tuple[tuple[Series, int], ...]
    stuck_since: float | None = None


@lru_cache(maxsize=1024)
def _one_copy(part: _Part) -> _Part:
    """Return an equal part that was seen before, so that similar groups share its memory."""
    return part


class Totals:
    """A group that only runs adds nothing, and takes no memory. The caller locks."""

    def __init__(self) -> None:
        self.sums = Counter[Series]()
        self._parts: dict[GroupKey, _Part] = {}

    def groups(self, having: Series | None = None) -> list[GroupKey]:
        parts = self._parts.items()
        return [key for key, part in parts if having is None or (having, 1) in part.counts]

    def stuck_since(self) -> float | None:
        return min(filter(None, (part.stuck_since for part in self._parts.values())), default=None)

    def put(self, key: GroupKey, report: Report | None) -> None:
        before = self._parts.pop(key, None)
        for series, amount in before.counts if before else ():
            self.add(series, -amount)
        counts = tuple(_counts(report).items()) if report else ()
        if report is None or not counts:
            return
        pods = (verdict.pod for verdict in report.verdicts)
        stuck = (pod for pod in pods if stuck_for(pod, report.status.now) is not None)
        since = min((pod.deleted_at or 0.0 for pod in stuck), default=None)
        shared = _one_copy(_Part(counts))
        self._parts[key] = shared if since is None else _Part(shared.counts, since)
        for series, amount in counts:
            self.add(series, amount)

    def add(self, series: Series, amount: int) -> None:
        self.sums[series] += amount
        if not self.sums[series]:
            self.sums.pop(series)


def _counts(report: Report) -> Counter[Series]:
    counts = Counter(_once_each(report))
    for resource, amount in report.stuck_quota.items():
        counts["queue", printable(report.cluster_queue), printable(resource)] = int(amount * NANO)
        counts["namespace", report.job.namespace, printable(resource)] = int(amount * NANO)
    return counts


def _once_each(report: Report) -> Iterator[Series]:
    for verdict in report.verdicts:
        if verdict.hold is not Hold.LIVE:  # the inspector counts live pods as they come and go
            yield ("held", verdict.hold) if verdict.hold else ("due",)
    for name in report.diagnoses:
        yield "diagnosed", name
    if report.troubles:
        yield "trouble", report.job.namespace, report.troubles[0]
    if report.status.waits_for_quota:
        yield (WITHOUT_QUOTA,)
