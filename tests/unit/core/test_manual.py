import pytest

from podfinalizer.core import manual
from podfinalizer.core.policy import Policy
from podfinalizer.core.state import GroupState
from podfinalizer.core.verdicts import decide
from podfinalizer.core.waits import WAITS
from podfinalizer.explain.costs import describe_costs
from tests.support.builders import (
    NOW,
    exited,
    failed,
    group,
    running,
    stopping,
    succeeded,
    workload,
)


def test_a_live_pod_is_not_released_even_on_a_persons_word():
    asked = group(running("a"), failed("b"), failed("c", has_finalizer=False), failed("unasked"))
    assert [each.pod.name for each in manual.releases(asked, {"a", "b", "c"})] == ["b"]


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (failed("a", deleted_at=NOW), ""),
        (exited("a"), ""),
        (exited("a", in_grace_period=True), "stall"),
        (exited("a", in_grace_period=True, of_statefulset=True), "stall"),
        (succeeded("a"), "success reclaimable"),
        (stopping("a"), "outcome reclaimable stall"),
        (failed("a", retriable=False), "ending"),
        (succeeded("a", deleted_at=NOW, same_name=True), "success reclaimable"),
    ],
)
def test_the_costs_name_all_that_the_rules_guard_against(pod, expected):
    state = GroupState(
        group(pod, running("b"), workload=workload(2, holds_quota=True)), Policy(), NOW
    )
    assert manual.costs(state, pod, is_last_owner=False) == expected.split()


def test_a_pod_that_was_reclaimed_costs_that_though_its_group_has_lost_its_quota():
    pod, its = succeeded("a", deleted_at=NOW), workload(2, reclaimed=(("main", 1),))
    state = GroupState(group(pod, running("b"), workload=its), Policy(), NOW)
    assert manual.costs(state, pod, is_last_owner=False) == ["success", "reclaimable"]


WAITING = {
    "kubelet": group(exited("a", in_grace_period=True), workload=workload()),
    "replacement": group(exited("a"), workload=workload(2, "a")),
    "readmission": group(
        failed("a", deleted_at=NOW, same_name=True), workload=workload(2, reclaimed=(("main", 1),))
    ),
    "kueue": group(exited("a"), workload=workload(deleting=True)),
}


@pytest.mark.parametrize("wait", WAITS, ids=lambda wait: wait.name)
def test_a_release_that_skips_a_wait_names_its_cost(wait):
    waiting = WAITING[wait.name]
    [verdict], [release] = decide(waiting, Policy(), NOW), manual.releases(waiting, {"a"})
    assert wait in dict(verdict.waits)
    costs = manual.costs(GroupState(waiting, Policy(), NOW), release.pod, release.last_owner)
    assert wait.cost in costs
    assert describe_costs(costs) != describe_costs([])
