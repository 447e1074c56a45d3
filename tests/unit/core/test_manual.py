import pytest

from podfinalizer.core import manual
from podfinalizer.core.policy import Policy
from podfinalizer.core.rules import Facts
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
        (exited("a", in_grace_period=True, of_statefulset=True), ""),
        (succeeded("a"), "success reclaimable"),
        (stopping("a"), "outcome reclaimable stall"),
        (failed("a", retriable=False), "ending"),
    ],
)
def test_the_costs_name_all_that_the_rules_guard_against(pod, expected):
    facts = Facts(group(pod, running("b"), workload=workload(2, holds_quota=True)), Policy(), NOW)
    assert manual.costs(facts, pod, is_last_owner=False) == expected.split()
