"""A pod that stays due is released within so many turns, however slow or busy the world is."""

import itertools
import math
from random import Random

import pytest
from msgspec.structs import replace

from podfinalizer.controller.helpers import PATCHES_IN_A_ROW
from podfinalizer.kueue.freshness import LIFETIME
from tests.simulation.timed import Pace, Timed
from tests.support.builders import NOW, exited, failed, running, withdrawn, workload

HEAD_START = 5


def placed(found, namespace, group):
    if hasattr(found, "group"):
        name = f"{group}{found.name}"
        return replace(found, namespace=namespace, group=group, name=name, uid=name)
    owners = " ".join(group + owner for owner in found.owners)
    return replace(found, namespace=namespace, name=group, owner_uids=owners)


# For each: its objects, and the pods that are due.
GROUPS = {
    "cancelled": ([workload(2, "a b"), withdrawn("a"), withdrawn("b")], "ab"),
    "rollout": ([workload(2, "a z"), exited("a"), running("z")], "a"),
    "replaced": ([workload(1, "a z"), failed("a", deleted_at=NOW), running("z")], "a"),
    "drained": (
        [
            workload(2, "a z"),
            failed("a", deleted_at=NOW, drained=True, retriable=False),
            running("z", retriable=False),
        ],
        "a",
    ),
    "of-an-old-kueue": (
        [workload(2, "z", made_for_group=False), exited("a"), running("z")],
        "a",
    ),
}


def add(timed, kind, namespace, group):
    objects, due = GROUPS[kind]
    for found in objects:
        timed.put(placed(found, namespace, group))
    return {group + name for name in due}


def keep_busy(timed, groups):
    """Excess pods come and go, and a live pod changes in ways that no rule reads."""
    turns = itertools.count()

    def change():
        turn = next(turns)
        for group in groups:
            extra = running(f"x{turn // 2}", gated=True, created_at=NOW)
            timed.put(placed(extra, "slow", group), gone=turn % 2)
            live = timed.objects["pods", ("slow", f"{group}z")]
            timed.put(replace(live, other_finalizers=(f"example.com/{turn}",)))

    timed.each_turn = change


@pytest.mark.parametrize("seed", range(40))
def test_a_due_pod_is_released_within_its_turns(seed):
    random = Random(seed)
    pace = Pace(
        qps=random.choice((0, 50, 50, 1, 0.1)),
        read=random.choice((0.01, 0.01, 7)),
        listing=random.choice((0.05, 10.5)),
        renewal=random.choice((0, 0, 12)),
    )
    timed, kinds = Timed(pace), random.choices(list(GROUPS), k=random.choice((1, 8)))
    due = {uid for n, kind in enumerate(kinds) for uid in add(timed, kind, "slow", f"g{n}")}
    if random.random() < 0.5:
        keep_busy(timed, [f"g{n}" for n, kind in enumerate(kinds) if kind != "cancelled"])
    timed.put(placed(exited("single"), "other", ""))
    allowed = 3 * len(due) * pace.turn + HEAD_START + 5
    took = timed.run(due | {"single"}, allowed)
    assert max(took.values()) <= allowed, f"starved under {pace}: {kinds}"
    assert took["single"] <= 2 * pace.turn + 1, f"held up by another namespace under {pace}"


def test_a_slow_namespace_takes_one_worker_and_shares_its_list():
    timed = Timed(Pace(listing=10.5))
    due = {uid for n in range(8) for uid in add(timed, "cancelled", "slow", f"g{n}")}
    timed.clock.sleep(2)
    timed.put(placed(exited("single"), "other", ""))
    took = timed.run(due | {"single"}, 60)
    assert (max(took.values()) < 30, took["single"] < 3, timed.lists["slow"]) == (True, True, 2)


@pytest.mark.parametrize("namespace", ["busy", "other"])
def test_a_retry_waits_for_its_backoff_and_one_turn(namespace):
    timed = Timed(Pace())
    timed.refused["unlucky"] = 1
    timed.put(placed(exited("unlucky"), namespace, ""))
    for number in range(500):
        timed.put(placed(exited(f"p{number}"), "busy", ""))
    assert timed.run({"unlucky"}, 20)["unlucky"] < 1


def test_one_namespaces_refusals_delay_no_retry_in_another():
    timed = Timed(Pace())
    for number in range(100):
        timed.refused[f"p{number}"] = math.inf
        timed.put(placed(exited(f"p{number}"), "refusing", ""))
    timed.refused["unlucky"] = 3
    timed.put(placed(exited("unlucky"), "other", ""))
    assert timed.run({"unlucky"}, 20)["unlucky"] < 3


def test_slow_patches_in_one_namespace_use_every_worker_and_keep_no_other_waiting():
    timed, slow = Timed(Pace(), workers=8), {f"p{number}" for number in range(48)}
    timed.patch_takes["slow"] = 9
    for name in slow:
        timed.put(placed(exited(name), "slow", ""))
    timed.clock.sleep(1)
    timed.put(placed(exited("single"), "other", ""))
    took = timed.run(slow | {"single"}, 100)
    assert took["single"] < 1.5
    assert max(took.values()) == pytest.approx(48 / 8 * 9, abs=2)


@pytest.mark.parametrize("qps", [50, 0.1])
def test_a_large_group_keeps_another_namespace_waiting_for_one_turn(qps):
    timed, names = Timed(Pace(qps)), [f"p{number}" for number in range(48)]
    for found in (workload(49, " ".join(["z", *names])), running("z"), *map(exited, names)):
        timed.put(placed(found, "large", "g"))
    timed.clock.sleep(0.05)
    timed.put(placed(exited("single"), "other", ""))
    assert timed.run({"single"}, 1000)["single"] <= min(PATCHES_IN_A_ROW / qps + 0.2, 5 / qps + 1)


def test_many_cancelled_groups_drain_at_the_rate_allowed_on_few_lists():
    timed = Timed(Pace())
    due = {uid for n in range(400) for uid in add(timed, "cancelled", "ml", f"g{n}")}
    requests = 2 * len(due)  # at the most, a read for each patch
    assert max(timed.run(due, 100).values()) <= requests / 50 + HEAD_START
    assert timed.lists["ml"] <= 6


def test_a_group_that_makes_no_progress_is_reported():
    timed = Timed(Pace(qps=1))
    due, turns = add(timed, "rollout", "ml", "g"), itertools.count()
    its = timed.objects["workloads", ("ml", "g")]
    timed.each_turn = lambda: timed.put(replace(its, active=bool(next(turns) % 2), uid=str(turns)))
    assert timed.wiring.setbacks.blocked(60) == {}
    timed.clock.sleep(70)
    assert list(timed.wiring.setbacks.blocked(60).values()) == ["overtaken"]
    timed.each_turn = lambda: None
    assert max(timed.run(due, 100).values()) < 80
    assert timed.wiring.setbacks.blocked(60) == {}


def test_a_large_group_is_patched_in_parallel():
    timed, names = Timed(Pace(), workers=8), [f"p{number}" for number in range(1000)]
    timed.patch_takes["ml"] = 0.16
    for found in (workload(1001, " ".join(["z", *names])), running("z"), *map(exited, names)):
        timed.put(found)
    assert max(timed.run(set(names), 200).values()) < 22


@pytest.mark.parametrize("namespace", ["ml", "other"])
def test_a_large_groups_hanging_patches_hold_up_only_its_own_namespace(namespace):
    timed, names = Timed(Pace(), workers=8), [f"p{number}" for number in range(100)]
    timed.patch_takes["ml"] = 4
    for found in (workload(101, " ".join(["z", *names])), running("z"), *map(exited, names)):
        timed.put(found)
    timed.clock.sleep(1)
    timed.put(placed(exited("single"), namespace, ""))
    assert timed.run({"single"}, 100)["single"] < (8.5 if namespace == "ml" else 1.5)


def test_many_workers_behind_a_low_rate_read_each_workload_once():
    """All the turns together outlast a plan, so a worker that read before its turn reads twice."""
    timed = Timed(Pace(qps=4), workers=256)
    due = {uid for n in range(70) for uid in add(timed, "rollout", "ml", f"g{n}")}
    assert LIFETIME < max(timed.run(due, 100).values()) < 100
    assert list(timed.workload_reads.values()) == [1] * 70


@pytest.mark.parametrize("group", ["", "g"], ids=["single pods", "one group"])
def test_new_work_goes_before_retries_and_they_are_few(group):
    timed, names = Timed(Pace(qps=100)), [f"p{number}" for number in range(100)]
    objects = [workload(101, " ".join(["z", *names])), running("z")] if group else []
    for found in [*objects, *map(exited, names)]:
        timed.put(placed(found, "ml", group))
    timed.refused.update({group + name: math.inf for name in names})
    timed.clock.sleep(10)
    timed.put(placed(exited("good"), "ml", ""))
    assert timed.run({"good"}, 20)["good"] < 10.5
    retried_at = [moment for moment, uid in timed.patches if uid != "good"][len(names) :]
    assert retried_at[7] - retried_at[0] > 2
    assert len(retried_at) < 30


def test_a_drain_in_one_namespace_keeps_no_other_waiting():
    timed = Timed(Pace(qps=5), workers=8)
    for number in range(200):
        timed.put(placed(exited(f"p{number}"), "draining", ""))
    timed.clock.sleep(1)
    timed.put(placed(exited("urgent"), "other", ""))
    assert timed.run({"urgent"}, 100)["urgent"] < 3


def test_a_pod_that_no_kubelet_has_started_goes_within_ten_seconds():
    timed = Timed(Pace())
    for found in (workload(2, "a z"), exited("a", in_grace_period=True), running("z")):
        timed.put(found)
    assert timed.run({"a"}, 400)["a"] < 10
