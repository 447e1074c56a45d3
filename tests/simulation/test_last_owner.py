"""A group that is deleted whole keeps its Workload, though everyone else is late."""

import math
from random import Random

import pytest
from msgspec.structs import replace

from tests.simulation.timed import Pace, Timed
from tests.support.builders import NOW, controller, exited, failed, running, workload


def evicted_pair(pace, started=True, size=2, **traits):
    timed = Timed(pace)
    timed.put(workload(size, "a b"))
    for name in "ab":
        timed.put(exited(name, started=started, **traits))
    return timed


def once_a_has_gone(timed, *steps):
    """Each step is a delay from then, and what happens after it."""

    def play(delay, step):
        while "a" not in timed.released_at and not timed.clock.over:
            timed.clock.sleep(0.1)
        timed.clock.sleep(delay)
        step()
        timed.clock.sleep(1000)

    for delay, step in steps:
        timed.clock.start(lambda delay=delay, step=step: play(delay, step))


def owned_by(timed, owners):
    return lambda: timed.put(replace(timed.objects["workloads", ("ml", "g")], owner_uids=owners))


@pytest.mark.parametrize("seed", range(30))
def test_the_last_owner_stays_until_its_heir_is_adopted_and_no_longer(seed):
    random = Random(seed)
    pace = Pace(read=random.choice((0.01, 7)))
    kind = random.choice(("replicaset", "statefulset"))
    timed = evicted_pair(pace, controller=f"{kind}/r", of_statefulset=kind == "statefulset")
    timed.put(controller(f"{kind}/r"))
    collected = random.choice((0.1, 3, 12))
    # The garbage collector and the owner's controller are one process, and lag alike.
    created = random.uniform(0, max(4, collected))
    adopted = max(collected, created) + random.choice((0.1, 8, 15))
    once_a_has_gone(
        timed,
        (collected, owned_by(timed, "b")),
        (created, lambda: timed.put(running("heir", serving=True))),
        (adopted, owned_by(timed, "b heir")),
    )
    took = timed.run({"a", "b"}, 100)
    assert adopted <= took["b"] - took["a"] <= adopted + pace.turn + 1


@pytest.mark.parametrize("away", [8, 45, 250])
@pytest.mark.parametrize("kind", ["replicaset", "statefulset"])
def test_it_stays_while_the_controller_manager_is_away(kind, away):
    timed = evicted_pair(Pace(), controller=f"{kind}/r", of_statefulset=kind == "statefulset")
    timed.put(controller(f"{kind}/r"))
    once_a_has_gone(
        timed,
        (away, lambda: timed.put(running("heir", serving=True))),
        (away + 1, owned_by(timed, "b heir")),
    )
    assert timed.run({"b"}, 300)["b"] == pytest.approx(away + 1, abs=0.5)


def test_it_goes_soon_after_its_controller_though_no_event_says_so():
    timed = evicted_pair(Pace(), controller="replicaset/r")
    timed.put(controller())
    once_a_has_gone(timed, (100, lambda: timed.put(controller(exists=False))))
    assert 100 < timed.run({"b"}, 200)["b"] < 115


@pytest.mark.parametrize(("heir", "seconds"), [(25, 26), (280, 281), (math.inf, 305)])
def test_a_launcher_has_five_minutes_to_replace_a_harmless_pod(heir, seconds):
    timed = Timed(Pace())
    timed.put(workload(2, "a b", eviction="Preempted"))
    for name in "ab":
        timed.put(failed(name, serving=True, started=True, deleted_at=NOW))
    if heir < math.inf:
        once_a_has_gone(
            timed,
            (heir, lambda: timed.put(running("heir", serving=True))),
            (heir + 1, owned_by(timed, "b heir")),
        )
    assert timed.run({"b"}, 400)["b"] == pytest.approx(seconds, abs=0.5)


@pytest.mark.parametrize(
    ("heir", "started", "size", "collected", "seconds"),
    [
        pytest.param(None, True, 2, 0.1, 5, id="no heir comes"),
        pytest.param({}, True, 2, 0.1, 305, id="Kueue is down"),
        pytest.param(None, True, 2, math.inf, 5, id="the garbage collector is down"),
        pytest.param(None, False, 2, 0.1, 5, id="no kubelet ever started it"),
        pytest.param({"role": "changed"}, True, 2, 0.1, 0, id="the role has changed"),
        pytest.param({"has_finalizer": False}, True, 2, 0.1, 5, id="the heir is not Kueue's"),
        pytest.param({}, True, 1, 0.1, 0, id="the heir is excess"),
    ],
)
def test_without_an_adoption_it_goes_all_the_same(heir, started, size, collected, seconds):
    timed = evicted_pair(Pace(), started, size)
    steps = [(collected, owned_by(timed, "b"))] * (collected < math.inf)
    if heir is not None:
        steps.append((0.1, lambda: timed.put(running("heir", serving=True, **heir))))
    once_a_has_gone(timed, *steps)
    assert timed.run({"b"}, 400)["b"] == pytest.approx(seconds, abs=0.5)


def test_another_owner_that_cannot_be_released_does_not_keep_it_for_good():
    timed = evicted_pair(Pace())
    timed.refused["a"] = math.inf
    assert timed.run({"b"}, 400)["b"] == pytest.approx(305, abs=0.5)
