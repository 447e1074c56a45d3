"""Which waits apply to a pod, and what blocks them. Each race here did harm beside a real Kueue."""

import pytest
from msgspec.structs import replace

from podfinalizer.core.grounds import Fact
from podfinalizer.core.model import Namespace
from podfinalizer.core.policy import Policy
from podfinalizer.core.timers import blocks_end_by, first_look
from podfinalizer.core.verdicts import decide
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
            ([dead("a", same_name=True)], workload(2, "a", reclaimed=(("main", 1),)), False),
            ([dead("a", same_name=True), succeeded("b")], workload(2, "a"), False),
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
            (controller(first_ordered_pod="a"), False),
            (controller(first_ordered_pod="0"), True),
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
        ],
    )
    def test_a_pod_that_awaits_adoption_in_a_vacant_place_is_expected(self, others, seconds):
        assert blocked_for(exited("a"), *others, workload=workload(2, "a")) == seconds

    @pytest.mark.parametrize(
        ("started", "read", "seconds"),
        [
            (True, (), 30),
            (False, (), 0),
            (True, (controller(replicas=0, readable=False),), 30),
            (True, (controller(replicas=0),), 0),
        ],
    )
    def test_with_nobody_to_ask_it_outwaits_a_late_garbage_collector(self, started, read, seconds):
        pod = exited("a", started=started, controller="replicaset/r" * len(read))
        assert blocked_for(pod, workload=workload(2, "a vanished"), controllers=read) == seconds
        assert blocked_for(pod, workload=workload(2, "a"), controllers=read) == 0

    def test_it_waits_for_the_other_pods_to_stop_and_then_to_be_released(self):
        other = stopping("a", serving=True, of_statefulset=True, started=True)
        assert blocked_for(exited("b"), other, workload=workload(2, "a b")) == 330 + 300
        assert blocked_for(exited("b"), other, workload=workload(2, "a b"), patched={"a"}) == 330

    def test_any_change_in_the_group_cancels_its_release_unless_no_place_is_left(self):
        assert verdict(exited("a"), workload=workload(2, "a")).grounds.whole_group
        assert not verdict(exited("a"), workload=workload(1, "a")).grounds.whole_group
        assert not verdict(exited("a"), workload=workload(2)).grounds.whole_group


class TestReadmission:
    @pytest.mark.parametrize(
        ("its", "expected"),
        [
            (workload(2), "readmission"),
            (workload(2, active=False, holds_quota=True), "readmission"),
            (workload(2, active=False), ""),
            (workload(2, finished=True), "kueue"),
            (None, ""),
        ],
    )
    def test_a_success_whose_name_is_needed_waits_while_its_group_can_run(self, its, expected):
        pod = succeeded("a", deleted_at=NOW, same_name=True)
        assert waits(pod, dead("b"), workload=its) == expected

    def test_others_do_not(self):
        pod = succeeded("a", deleted_at=NOW, same_name=True)
        assert waits(pod, workload=workload(1)) == ""
        assert waits(pod, workload=workload(2), namespace=ENDING) == ""
        assert waits(dead("a", same_name=True), workload=workload(2)) == ""
        unnamed = succeeded("a", deleted_at=1.0, abandoned_after=0)
        assert waits(unnamed, workload=workload(2)) == ""

    @pytest.mark.parametrize(
        ("other", "reclaimed", "seconds", "lists_pods"),
        [
            (running("b"), "main", 300, False),
            (running("b"), "other", 0, False),
            (dead("b"), "main", 0, True),
            (dead("b"), "other", 0, False),
            (stopping("b", started=True), "other", 330, False),
        ],
    )
    def test_a_reclaimed_pod_outwaits_a_readmission(self, other, reclaimed, seconds, lists_pods):
        pod = succeeded("a", deleted_at=NOW - 3600, same_name=True)
        its = workload(2, reclaimed=((reclaimed, 1),))
        assert blocked_for(pod, other, workload=its) == seconds
        assert (Fact.EVERY_POD in verdict(pod, other, workload=its).grounds.reads) == lists_pods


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
            pytest.param(running, {"retriable": False}, "", id="another pod runs on"),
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
        assert blocked_for(*pods, workload=its) == (30 if expected else 0)
