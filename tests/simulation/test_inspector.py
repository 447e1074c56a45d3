"""The running totals equal a pass over the whole cache, whatever has happened meanwhile."""

from collections import Counter
from random import Random

import pytest

from podfinalizer.core.group import group_of
from podfinalizer.core.policy import Policy
from podfinalizer.explain.context import ClusterContext
from podfinalizer.explain.job import Job
from podfinalizer.explain.report import Report
from podfinalizer.kube.watch import Changed, InSync, Interrupted
from podfinalizer.kueue.cache import Cache
from podfinalizer.monitoring import inspector
from podfinalizer.monitoring.notices import Notices
from podfinalizer.monitoring.totals import Totals
from podfinalizer.objects.queues import LocalQueue, Queues
from podfinalizer.scheduling.backlog import Backlog
from tests.simulation import world
from tests.simulation.world import Shape, World
from tests.support.builders import NOW, failed, workload

POLICY = Policy(abandoned_after=200)
EVERY = frozenset({("localqueues", "")})
QUEUES = [
    Queues(),
    Queues(complete=EVERY),
    Queues({("ml", ""): LocalQueue("ml", "")}, complete=EVERY),
]


def full_pass(cache, cluster, queues):
    totals, reports = Totals(), []
    keys = {pod.key for pod in cluster.pods.values()}
    for key in keys | {each.key for each in cluster.workloads.values() if each.made_for_group}:
        context = ClusterContext(Backlog.for_the_controller(queues))
        job = Job.of(group_of(cache, key), from_cache=True)
        reports.append(Report.of(job, POLICY, cluster.now, context))
        totals.put(key, reports[-1])
    live = sum(verdict.pod.live for report in reports for verdict in report.verdicts)
    oldest = max((report.stuck_for or 0 for report in reports), default=0)
    return totals.sums + Counter({("held", "live"): live}), oldest


@pytest.mark.parametrize("seed", range(30))
def test_the_running_totals_equal_a_full_pass(seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(inspector, "_SCRAPE_WAITS", 0)
    monkeypatch.setattr(inspector, "_BATCH", random.choice((1, 100)))
    monkeypatch.setattr(inspector, "_MOST_CHANGED", random.choice((2, 1000)))
    parents = ("", "ReplicaSet", "StatefulSet")
    shapes = [
        Shape(name, (("a", 2),), random.random() < 0.5, random.choice(parents), False, "")
        for name in ("g", "h", "i", "")
    ]
    cluster, cache, queues = World(random, shapes, tempo=10), Cache(), QUEUES[0]
    notices = Notices(lambda event: None, lambda: True)
    looks = inspector.Inspector(cache, POLICY, notices, lambda: cluster.now, lambda: queues)
    stores, actions = cache.scopes[""].stores, world.ALWAYS | world.SOMETIMES
    for name, store in stores.items():
        store.apply(InSync())
        cluster.feeds[name].append(type("Feed", (), {"append": staticmethod(store.apply)}))
    for _ in range(120):
        for action in random.choices(
            list(actions), list(actions.values()), k=random.choice((0, 6))
        ):
            action(cluster)
            if random.random() < 0.2:
                looks.step()
        if random.random() < 0.1:
            stores["workloads"].apply(random.choice((Interrupted(), InSync(), InSync())))
        if random.random() < 0.3:
            queues = random.choice(QUEUES)
            cluster.now += random.choice((inspector.QUEUES_LAST, 130, 700))
        while looks.step() or looks.step():
            pass
        sums, oldest, _ = looks.totals()
        expected, expected_oldest = full_pass(cache, cluster, queues)
        assert (sums, oldest) == (expected, pytest.approx(expected_oldest))


def test_a_group_that_does_not_change_is_not_looked_at_again(monkeypatch):
    cache, now, looked, of = Cache(), [NOW], [], Report.of
    monkeypatch.setattr(Report, "of", lambda *args: looked.append(now[0] - NOW) or of(*args))
    notices = Notices(lambda event: None, lambda: False)
    looks = inspector.Inspector(cache, Policy(), notices, lambda: now[0], Queues)
    stores = cache.scopes[""].stores
    stores["pods"].apply(Changed(("ml", "a"), failed("a", deleted_at=NOW)))
    stores["workloads"].apply(Changed(("ml", "g"), workload(1, "a", holds_quota=True)))
    for store in stores.values():
        store.apply(InSync())
    for now[0] in range(int(NOW), int(NOW) + 1000, 5):
        looks.step()
    assert looked == [0, 120, 125]  # when it becomes trouble, and when an Event could be sent
