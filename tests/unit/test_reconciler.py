import pytest
from msgspec.structs import replace

from podfinalizer.cache import Cache
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.watch import Changed, Interrupted, Listed, Listing, Watching
from podfinalizer.kube.workqueue import LONGEST_BACKOFF, WorkQueue
from podfinalizer.model import Pod
from podfinalizer.reconciler import Reconciler
from podfinalizer.rules import Policy
from tests.support.builders import NOW, exited, failed, running, succeeded, workload


class Bench:
    """A reconciler with a clock that is moved by hand, and direct reads that can differ."""

    def __init__(self, *objects, abandoned_after=None, **options):
        self.now = NOW
        self.server = {}
        self.reads = []
        self.broken = False
        self.cache = Cache()
        self.pods, self.workloads = self.cache.pods[""], self.cache.workloads[""]
        self.queue = WorkQueue(self.clock)
        policy = Policy(abandoned_after=abandoned_after)
        self.reconciler = Reconciler(
            self.cache,
            self.queue,
            self,
            policy,
            5,
            clock=self.clock,
            wall_clock=self.clock,
            **options,
        )
        self.pods.apply(Watching("1"))
        self.workloads.apply(Watching("1"))
        self.put(*objects)

    def clock(self):
        return self.now

    def put(self, *objects):
        for found in objects:
            self.server[found.name] = found
            store = self.pods if isinstance(found, Pod) else self.workloads
            store.apply(Changed(("ml", found.name), found))

    def read_workload(self, key):
        self.reads.append(key.group)
        if self.broken:
            raise ApiError(500, "broken")
        return self.server.get(key.group)

    def read_pod(self, namespace, name):
        self.reads.append(name)
        return self.server.get(name)

    def claim(self):
        while key := self.queue.poll():
            try:
                if release := self.reconciler.claim(key):
                    return release
            finally:
                self.queue.done(key)
        return None

    def drain(self, after=0, refuse=()):
        self.now += after
        sent = []
        while release := self.claim():
            sent.append(release.verdict.pod.name)
            answer = self.reconciler.failed if sent[-1] in refuse else self.reconciler.landed
            answer(release)
        return sent


def rollout(*pods, **options):
    """These pods beside a live one, all of them adopted."""
    owners = " ".join(["live", *(pod.uid for pod in pods)])
    return Bench(workload(len(pods) + 1, owners), running("live"), *pods, **options)


def test_a_pod_is_patched_once_however_long_the_cache_lags():
    bench = rollout(exited("a"))
    assert bench.drain() == ["a"]
    bench.put(running("other"))
    assert bench.drain(after=3600) == []
    assert bench.reads == ["g"]


def test_a_pod_recreated_under_its_name_is_a_new_pod():
    bench = rollout(exited("a"))
    bench.drain()
    bench.put(exited("a", uid="newer"))
    assert bench.drain() == ["a"]


def test_a_finalizer_that_was_put_back_during_a_gap_is_lifted_again():
    bench = rollout(failed("a", of_statefulset=True))
    assert bench.drain() + bench.drain(after=5) == ["a"]
    bench.pods.apply(Listing())
    bench.put(*bench.server.values())
    bench.pods.apply(Listed("2"))
    bench.pods.apply(Watching("2"))
    assert bench.drain() + bench.drain(after=5) == ["a"]


def test_the_head_start_runs_from_when_the_pod_first_became_due():
    bench = rollout(exited("a", in_grace_period=True))
    assert bench.drain() + bench.drain(after=4) == []
    bench.put(running("other"))
    assert bench.drain() == []
    assert bench.drain(after=1) == ["a"]


def test_the_head_start_ends_when_its_cause_has_passed():
    bench = rollout(exited("a", in_grace_period=True))
    assert bench.drain() == []
    bench.put(exited("a"))
    assert bench.drain() == ["a"]


def test_the_last_owner_goes_as_soon_as_a_replacement_is_adopted():
    bench = Bench(workload(2, "a b"), exited("a"), exited("b"))
    assert bench.drain() == ["a"]
    bench.put(running("new"), workload(2, "a b new"))
    assert bench.drain() == ["b"]


def test_an_abandoned_group_is_released_on_time_with_no_event():
    bench = Bench(workload(), failed("a", deleted_at=NOW), abandoned_after=600)
    assert bench.drain() + bench.drain(after=599) == []
    assert bench.drain(after=1) == ["a"]


def test_the_workload_is_read_once_for_the_group_while_its_pods_and_owners_vanish():
    bench = rollout(*map(exited, "abc"))
    for name, owners in {"a": "live b c", "b": "live c", "c": "live"}.items():
        assert bench.claim().verdict.pod.name == name
        bench.pods.apply(Changed(("ml", name), None))
        bench.put(workload(4, owners))
    assert bench.reads == ["g"]


@pytest.mark.parametrize(
    ("cached", "pod"),
    [
        ([], failed("a", deleted_at=NOW)),
        ([workload(owners="earlier", finished=True)], failed("a", deleted_at=NOW)),
        ([workload(owners="a", finished=True)], succeeded("a", deleted_at=NOW)),
    ],
)
def test_a_stale_workload_releases_nothing(cached, pod):
    bench = Bench(*cached, pod)
    bench.server["g"] = workload(owners="a")
    assert bench.drain() == []
    assert bench.reads == ["g"]


def test_a_deactivation_that_the_cache_has_missed_still_holds_the_last_owner():
    bench = Bench(workload(2, "a b"), exited("a"), exited("b"))
    bench.server["g"] = workload(2, "a b", active=False)
    assert bench.drain() + bench.drain(after=5) == ["a"]


def test_a_deactivation_survives_when_both_caches_are_behind():
    bench = rollout(exited("a"))
    bench.server |= {"g": workload(2, "a live", active=False), "live": None}
    assert bench.drain() + bench.drain(after=5) == []


@pytest.mark.parametrize(
    ("stale", "truth"),
    [
        ("b", None),
        ("b", running("b", has_finalizer=False)),
        ("b", running("b", uid="newer")),
        ("g", workload(owners="a")),
    ],
)
def test_replaced_does_not_rely_on_an_owner_that_only_the_cache_has(stale, truth):
    bench = Bench(workload(owners="a b"), failed("a", deleted_at=NOW), running("b"))
    bench.server[stale] = truth
    assert bench.drain() == []


def test_a_failed_read_releases_nothing_and_backs_off_even_under_events():
    bench = Bench(failed("a", deleted_at=NOW))
    bench.broken = True
    with pytest.raises(ApiError):
        bench.drain()
    bench.put(running("b"))
    assert bench.drain() == []
    bench.broken = False
    assert bench.drain(after=1) == ["a"]


@pytest.mark.parametrize("store", ["pods", "workloads"])
def test_nothing_is_released_while_a_cache_is_out_of_sync(store):
    bench = rollout(exited("a"), exited("b"))
    assert bench.claim()
    getattr(bench, store).apply(Interrupted())
    assert bench.drain(after=1) == []
    getattr(bench, store).apply(Watching("2"))
    assert bench.drain() == ["b"]


def test_a_change_drops_the_rest_of_the_plan():
    bench = Bench(
        workload(2, evicted=True), *(failed(n, serving=True, deleted_at=NOW) for n in "ab")
    )
    assert bench.claim()
    bench.put(workload(2))
    assert bench.drain() == []


def test_a_change_during_the_wait_for_a_turn_is_seen():
    pod = failed("a", serving=True, deleted_at=NOW)
    its = workload(2, "a live")
    bench = Bench(
        replace(its, evicted=True), pod, running("live"), wait_turn=lambda: bench.put(its)
    )
    assert bench.drain() == []


def test_a_failing_pod_backs_off_alone():
    bench = rollout(exited("a"), exited("b"))
    assert bench.drain(refuse="a") == ["a", "b"]
    bench.put(exited("c"))
    assert bench.drain(refuse="a") == ["c"]
    assert bench.drain(after=1) == ["a"]


def test_when_every_patch_fails_the_retries_are_few_and_new_pods_still_go_at_once():
    names = [f"pod-{number}" for number in range(40)]
    bench = rollout(*map(exited, names))
    bench.drain(refuse=names)
    bench.drain(after=1, refuse=names)
    assert sum(len(bench.drain(after=0.1, refuse=names)) for _ in range(100)) <= 10
    bench.put(exited("new"))
    assert bench.drain(refuse=names)[0] == "new"
    assert sorted(bench.drain(after=LONGEST_BACKOFF)) == sorted(names)


def test_a_small_group_takes_turns_with_a_large_one():
    bench = rollout(*(exited(f"big-{number}") for number in range(500)))
    assert bench.claim()
    bench.put(exited("small", group=""))
    assert "small" in bench.drain()[:17]


def test_a_large_group_is_not_decided_for_each_of_its_events(monkeypatch):
    from podfinalizer import reconciler

    decisions, decide = [], reconciler.decide
    monkeypatch.setattr(reconciler, "decide", lambda *args: decisions.append(1) or decide(*args))
    names = [f"pod-{number}" for number in range(1000)]
    bench = rollout(*map(running, names))
    sent = []
    for name in names:
        bench.put(exited(name))
        sent += bench.drain(after=0.001)
    assert sorted(sent + bench.drain(after=1)) == sorted(names)
    assert len(decisions) < 20


def test_a_pod_that_changes_group_is_decided_in_its_new_one():
    bench = Bench(workload(), failed("a", deleted_at=NOW))
    assert bench.drain() == []
    bench.put(failed("a", deleted_at=NOW, group="other"))
    assert bench.claim().verdict.reason == "no-workload"
