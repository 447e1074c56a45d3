"""Which waits apply to a pod, and what blocks them. Each race here did harm beside a real Kueue."""

import math

import pytest
from msgspec.structs import replace

from podfinalizer.core.policy import Policy
from podfinalizer.core.preconditions import Read
from podfinalizer.core.timers import blocks_end_by, first_look
from podfinalizer.core.verdicts import decide
from podfinalizer.objects.namespaces import Namespace
from tests.support.builders import (
    NOW,
    controller,
    exited,
    failed,
    group,
    running,
    stopping,
    succeeded,
    withdrawn,
    workload,
)

ENDING = Namespace("ml", deleting=True)
RECLAIMED = (("main", 1),)
OF_DB = {"of_statefulset": True, "controller": "statefulset/db"}


def verdict(pod, *others, **facts):
    [found] = [v for v in decide(group(pod, *others, **facts), Policy(), NOW) if v.pod is pod]
    assert found.releases
    return found


def waits(pod, *others, **facts):
    return " ".join(wait.name for wait, _ in verdict(pod, *others, **facts).waits)


def blocked_for(pod, *others, **facts):
    return blocks_end_by(verdict(pod, *others, **facts).waits, NOW) - NOW


def dead(name, **fields):
    return failed(name, **{"deleted_at": NOW, **fields})


def harmless(**fields):
    """An evicted serving pod that failed 100 s ago."""
    evicted = {"serving": True, "termination_reason": "WorkloadEvicted", "deleted_at": NOW - 100}
    return running("a", **{"phase": "Failed", "started": True} | evicted | fields)


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (exited("a"), ""),
        (exited("a", in_grace_period=True), "kubelet"),
        (stopping("a", of_statefulset=True, serving=True), "kubelet"),
        (stopping("a", group=""), ""),
        (dead("a", group=""), ""),
        (failed("a", of_statefulset=True), "kueue"),
    ],
)
def test_a_release_waits_only_for_someone_who_should_move_first(pod, expected):
    assert waits(pod, workload=workload() if pod.group else None) == expected


@pytest.mark.parametrize(("started", "seconds"), [(True, 330), (False, 0)])
def test_only_a_kubelet_that_has_started_the_pod_blocks_it(started, seconds):
    pod = stopping("a", serving=True, of_statefulset=True, started=started)
    assert blocked_for(pod, running("b"), workload=workload(2)) == seconds


def test_a_statefulset_of_one_keeps_its_workload_until_its_kubelet_is_done():
    pod = stopping("a", serving=True, of_statefulset=True, started=True)
    assert blocked_for(pod, workload=workload(1, "a")) == 330
    done = replace(pod, phase="Failed", in_grace_period=False)
    assert waits(done, workload=workload(1, "a")) == ""


class TestReplacement:
    @pytest.mark.parametrize(
        ("pods", "its", "room"),
        [
            ([exited("a")], workload(2, "a"), True),
            ([exited("a")], workload(1, "a"), False),
            ([dead("a", serving=True, has_controller=True)], workload(1, "a"), True),
            ([withdrawn("a")], workload(1, "a"), True),
            ([dead("a", of_statefulset=True)], workload(1, "a"), False),
            ([dead("a", same_name=True)], workload(2, "a", reclaimed=RECLAIMED), True),
            ([dead("a", same_name=True), succeeded("b")], workload(2, "a"), True),
            ([dead("a", same_name=True), running("b")], workload(2, "a"), True),
            ([exited("a"), running("b", role="new")], workload(2, "a"), False),
            ([exited("a"), running("b", role="new"), running("c")], workload(2, "a"), True),
        ],
    )
    def test_the_last_owner_waits_only_if_there_is_room(self, pods, its, room):
        assert ("replacement" in waits(*pods, workload=its)) == room

    @pytest.mark.parametrize(
        ("read", "expected"),
        [
            (controller(), True),
            pytest.param(None, True, id="not read"),
            (controller(replicas=0), False),
            (controller(exists=False), False),
            (controller(group="another"), False),
            (controller(first_pod="a", ordered=True), False),
            (controller(first_pod="0", ordered=True), True),
            (controller(first_pod="a"), True),
            (controller(first_pod="a", replicas=1), False),
            (controller(first_pod="0", replicas=1), True),
            (controller(replicas=0, readable=False), False),
        ],
    )
    def test_its_controller_says_whether_a_replacement_is_expected(self, read, expected):
        pod, facts = exited("a", controller="replicaset/r"), {"workload": workload(2, "a")}
        found = verdict(pod, **facts, controllers=(read,) if read else ())
        block = first_look(found.waits, NOW).block
        assert bool(block and block.asks_controller) == expected

    @pytest.mark.parametrize(
        ("others", "seconds"),
        [
            ([running("new")], 300),
            ([running("new", has_finalizer=False)], 0),
            ([running("new"), running("b", has_finalizer=False)], 0),
            ([running("new"), failed("b", has_finalizer=False)], 300),
            ([failed("b")], 0),
            ([succeeded("new", deleted_at=NOW)], 300),
        ],
    )
    def test_a_pod_that_awaits_adoption_in_a_vacant_place_is_expected(self, others, seconds):
        assert blocked_for(exited("a"), *others, workload=workload(2, "a")) == seconds

    def test_a_pod_that_was_adopted_already_is_not_expected(self):
        its, doubted = workload(2, "a b"), {"maybe_patched": {"b"}}
        assert blocked_for(exited("a"), running("b"), workload=its, **doubted) == 0

    @pytest.mark.parametrize(
        ("maker", "fields", "seconds"),
        [
            (controller(), {}, math.inf),
            (controller(), {"started": False}, 300),
            (controller(), {"phase": "Succeeded"}, 300),
            (controller(), {"same_name": True}, 300),
            (controller(), {"abandoned_after": 60}, 300),
            (controller(replicas=0), {}, 200),
            (controller(replicas=0), {"phase": "Succeeded"}, 0),
            (controller(replicas=0), {"abandoned_after": 60}, 0),
            (controller(exists=False), {}, 0),
            (controller(group="another"), {}, 0),
            (controller(replicas=0, readable=False), {}, 200),
            (controller(replicas=0, readable=False), {"failed_at": NOW - 10}, 290),
            (controller(replicas=0, readable=False), {"started": False}, 0),
        ],
    )
    def test_a_harmless_pod_gets_all_the_time_that_it_can(self, maker, fields, seconds):
        pod = harmless(**{"controller": maker.name} | fields)
        assert blocked_for(pod, workload=workload(2, "a"), controllers=(maker,)) == seconds

    @pytest.mark.parametrize(
        ("fields", "seconds"),
        [({}, 200), ({"started": False}, 0), ({"same_name": True}, 0), ({"abandoned_after": 9}, 0)],
    )
    def test_a_launcher_has_five_minutes_to_replace_a_harmless_pod(self, fields, seconds):
        assert blocked_for(harmless(**fields), workload=workload(2, "a")) == seconds

    def test_a_release_that_is_early_for_being_abandoned_rests_on_that(self):
        reads = verdict(harmless(abandoned_after=9), workload=workload(2, "a")).preconditions.reads
        assert reads == {Read.EVERY_POD, Read.NAMESPACE}

    @pytest.mark.parametrize(
        ("replicaset", "deployment", "seconds"),
        [
            ({"replicas": 0}, {}, math.inf),
            ({"exists": False}, {}, math.inf),
            ({"replicas": 0}, {"recreates": True}, 0),
            ({"replicas": 0, "deployment_replicas": 0}, {"recreates": True}, math.inf),
            ({}, {"recreates": True}, math.inf),
            ({"replicas": 0}, {"group": "another"}, 0),
            ({"exists": False}, {"exists": False}, 0),
            ({"replicas": 0}, {"readable": False}, 200),
        ],
    )
    def test_the_deployment_answers_for_an_idle_replicaset(self, replicaset, deployment, seconds):
        pod = harmless(controller="replicaset/r", parent="deployment/d")
        read = controller(**replicaset), controller("deployment/d", **deployment)
        assert blocked_for(pod, workload=workload(2, "a"), controllers=read) == seconds

    @pytest.mark.parametrize(
        ("its", "wants", "room"),
        [
            ({"reclaimed": RECLAIMED, "holds_quota": True}, 0, False),
            ({"reclaimed": RECLAIMED, "holds_quota": True}, 2, True),
            ({"reclaimed": RECLAIMED}, 0, True),
            ({"holds_quota": True}, 0, True),
        ],
    )
    def test_a_workload_that_loses_its_successes_is_not_kept(self, its, wants, room):
        pod, read = dead("a", **OF_DB), (controller("statefulset/db", wants),)
        found = waits(pod, workload=workload(2, "a", **its), controllers=read)
        assert ("replacement" in found) == room

    def test_it_waits_for_the_other_pods_to_stop_and_then_to_be_released(self):
        other = stopping("a", serving=True, of_statefulset=True, started=True)
        assert blocked_for(exited("b"), other, workload=workload(2, "a b")) == 330 + 300
        assert blocked_for(exited("b"), other, workload=workload(2, "a b"), patched={"a"}) == 330

    def test_any_change_in_the_group_cancels_its_release_unless_no_place_is_left(self):
        assert verdict(exited("a"), workload=workload(2, "a")).preconditions.whole_group
        assert not verdict(exited("a"), workload=workload(1, "a")).preconditions.whole_group
        assert not verdict(exited("a"), workload=workload(2)).preconditions.whole_group


class TestReadmission:
    @pytest.mark.parametrize(
        ("its", "other", "seconds"),
        [
            (workload(2), succeeded("b", deleted_at=NOW), 300),
            (workload(2), stopping("b"), 300),
            (workload(2, reclaimed=RECLAIMED), running("b"), 300),
            (workload(2, reclaimed=RECLAIMED, holds_quota=True, eviction=""), running("b"), 300),
            (workload(2, reclaimed=RECLAIMED, holds_quota=True), running("b"), 0),
            (workload(2, reclaimed=RECLAIMED, finished=True), running("b"), 0),
            (workload(2, reclaimed=RECLAIMED), succeeded("b"), 0),
            (workload(2, reclaimed=RECLAIMED), succeeded("b", **OF_DB), 300),
            (workload(2, reclaimed=RECLAIMED), succeeded("b", role="other"), 300),
            (workload(3, reclaimed=(("main", 2),)), succeeded("b"), 300),
            (workload(2), running("b"), 0),
            (workload(2), exited("b"), 0),
            (None, succeeded("b", deleted_at=NOW), 0),
        ],
    )
    def test_a_failed_pod_keeps_its_place_vacant_until_the_successes_are_gone(
        self, its, other, seconds
    ):
        assert blocked_for(dead("a", same_name=True), other, workload=its) == seconds

    def test_others_do_not(self):
        its = workload(2, reclaimed=RECLAIMED)
        assert waits(dead("a", same_name=True), workload=its, namespace=ENDING) == ""
        assert waits(dead("a", drained=True), workload=its) == ""
        assert waits(withdrawn("a", same_name=True), workload=its) == ""


class TestKueue:
    @pytest.mark.parametrize(
        ("its", "other", "expected"),
        [
            (workload(2), "statefulset/a", ""),
            (workload(2), "replicaset/b", "kueue"),
            (workload(1), "statefulset/a", "kueue"),
            (workload(2, finished=True), "statefulset/a", "kueue"),
            (workload(2, deleting=True), "statefulset/a", "kueue"),
            (None, "statefulset/a", "kueue"),
        ],
    )
    def test_it_goes_first_where_its_release_could_hit_the_successor(self, its, other, expected):
        pods = (
            dead("a", of_statefulset=True, controller="statefulset/a"),
            running("b", controller=other),
        )
        assert waits(*pods, workload=its) == expected
        assert waits(*pods, workload=its, namespace=ENDING) == ""

    @pytest.mark.parametrize("its", [None, workload(1)])
    def test_it_releases_no_serving_pod_that_has_succeeded(self, its):
        assert waits(exited("a"), running("b"), workload=its) == ""

    def test_it_goes_first_if_it_could_release_the_owners_that_stay(self):
        pods = dead("a"), dead("b"), withdrawn("c"), running("d")
        assert waits(*pods, workload=workload(2, "a b c", holds_quota=True)) == "kueue"

    def test_it_goes_first_if_an_admission_could_undo_the_finish(self):
        its = workload(2, "a", finished=True)
        assert waits(succeeded("a", deleted_at=NOW), workload=its) == "kueue"

    @pytest.mark.parametrize(
        ("other", "traits", "expected"),
        [
            pytest.param(stopping, {"retriable": False}, "kueue", id="nothing will run on"),
            pytest.param(running, {"retriable": False}, "kueue", id="another pod may stop soon"),
            pytest.param(stopping, {}, "", id="retriable"),
            pytest.param(stopping, {"retriable": False, "serving": True}, "", id="serving"),
        ],
    )
    def test_a_name_stays_taken_until_it_has_ended_an_unretriable_group(
        self, other, traits, expected
    ):
        pods = dead("a", same_name=True, **traits), other("b", **traits)
        its = workload(2, "a b", holds_quota=True)
        assert waits(*pods, workload=its) == expected
        assert blocked_for(*pods, workload=its) == (30 if expected and other is stopping else 0)


@pytest.mark.parametrize(
    ("other", "eviction", "does_wait"),
    [
        (running("b"), "Deactivated", True),
        (running("b", gated=True), "Deactivated", False),
        (running("b"), None, False),
    ],
    ids=["about to be stopped", "gated", "not evicted"],
)
def test_a_failed_pod_waits_for_pods_that_kueue_is_about_to_stop(other, eviction, does_wait):
    pod = failed("a", deleted_at=NOW, same_name=True)
    [found, _] = decide(
        group(pod, other, workload=workload(2, eviction=eviction, holds_quota=True)), Policy(), NOW
    )
    assert ("readmission" in [wait.name for wait, _ in found.waits]) == does_wait
