"""A release that is safe only beside some versions of Kueue needs proof of the version."""

import math

import pytest
from msgspec.structs import replace

from podfinalizer.core.policy import Policy
from podfinalizer.core.preconditions import Read
from podfinalizer.core.timers import blocks_end_by
from podfinalizer.core.verdicts import decide
from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.versions import KueueVersion
from tests.support.builders import (
    NOW,
    controller,
    exited,
    failed,
    group,
    running,
    succeeded,
    workload,
)
from tests.support.rig import Rig


def verdict(version, pod, *others, **facts):
    number = version and tuple(map(int, version.split(".")))
    its_group = group(pod, *others, kueue=KueueVersion(number), **facts)
    return next(found for found in decide(its_group, Policy(), NOW) if found.pod is pod)


def wait_names(found):
    return [wait.name for wait, _ in found.waits]


@pytest.mark.parametrize("needs_name", [{"of_statefulset": True}, {"same_name": True}])
@pytest.mark.parametrize(
    ("version", "is_released"),
    [
        *((old, False) for old in (None, "0.14.8", "0.16.9", "0.17.6", "0.18.0", "0.18.2")),
        *((new, True) for new in ("0.17.7", "0.17.10", "0.18.3", "0.19.0", "0.20.0")),
    ],
)
def test_a_vacant_place_frees_a_success_only_if_kueue_admits_no_short_group(
    version, is_released, needs_name
):
    success, failure = succeeded("a", deleted_at=NOW, **needs_name), failed("b", **needs_name)
    found = verdict(version, success, failure, workload=workload(2))
    assert found.releases == is_released
    assert (Read.KUEUE_VERSION in found.preconditions.reads) == is_released


@pytest.mark.parametrize(
    ("version", "changes", "does_wait"),
    [
        ("0.19.2", {}, True),
        ("0.16.9", {}, False),
        (None, {}, False),
        (None, {"active": False}, True),
        (None, {"reclaimed": (("main", 2),)}, True),
    ],
)
def test_a_failed_pod_waits_for_no_success_that_is_going_to_stay(version, changes, does_wait):
    of_db = {"deleted_at": NOW, "of_statefulset": True}
    its_workload = workload(3, **{"reclaimed": (("main", 1),)} | changes)
    found = verdict(version, failed("a", **of_db), succeeded("b", **of_db), workload=its_workload)
    assert ("readmission" in wait_names(found)) == does_wait
    assert does_wait or Read.KUEUE_VERSION in found.preconditions.reads


@pytest.mark.parametrize(
    ("version", "awaits_replacement", "waits", "blocked_for"),
    [
        ("0.18.6", False, [], 0),
        ("0.19.2", False, [], 0),
        ("0.19.2", True, [], 0),
        ("0.18.7", False, ["replacement"], math.inf),
        ("0.19.3", False, ["replacement"], math.inf),
        (None, False, ["kueue"], 0),
        (None, True, ["replacement", "kueue"], math.inf),
    ],
)
def test_an_exited_last_owner_stays_if_kueue_would_replace_it(
    version, awaits_replacement, waits, blocked_for
):
    pod = exited("a", started=True, controller="replicaset/r")
    its_workload = workload(1, "a", awaits_replacement=awaits_replacement)
    found = verdict(version, pod, workload=its_workload, controllers=(controller(),))
    assert wait_names(found) == waits
    assert blocks_end_by(found.waits, NOW) - NOW == blocked_for
    assert (Read.KUEUE_VERSION in found.preconditions.reads) == (not waits)


@pytest.mark.parametrize(("version", "seconds"), [("0.19.2", 0), ("0.20.0", 300)])
def test_a_launcher_gets_time_to_replace_an_exited_pod_if_kueue_would_give_it_time(
    version, seconds
):
    found = verdict(version, exited("a", started=True), workload=workload(2, "a"))
    assert blocks_end_by(found.waits, NOW) - NOW == seconds


@pytest.mark.parametrize("version", [None, "0.19.2", "0.20.0"])
def test_an_exited_pod_whose_name_is_needed_leaves_no_room_beside_any_kueue(version):
    its_workload = workload(1, "a", awaits_replacement=True)
    pod = exited("a", started=True, of_statefulset=True)
    assert wait_names(verdict(version, pod, workload=its_workload)) == []


@pytest.mark.parametrize(
    ("version", "eviction", "waits"),
    [("0.19.2", "Preempted", []), ("0.20.0", "Preempted", ["kueue"]), ("0.20.0", None, [])],
)
def test_a_kueue_that_releases_evicted_serving_pods_goes_first(version, eviction, waits):
    its_workload = workload(2, "a b", eviction=eviction)
    assert wait_names(verdict(version, exited("a"), running("b"), workload=its_workload)) == waits


@pytest.mark.parametrize(("version", "waits"), [("0.19.2", []), (None, ["kueue"])])
@pytest.mark.parametrize(
    ("eviction", "other_controller"), [("Preempted", "statefulset/db"), (None, "replicaset/web")]
)
def test_a_name_is_not_freed_under_the_hands_of_a_kueue_that_may_be_newer(
    version, waits, eviction, other_controller
):
    pod = exited("a", of_statefulset=True, controller="statefulset/db")
    other = running("b", controller=other_controller)
    its_workload = workload(2, "a b", eviction=eviction)
    assert wait_names(verdict(version, pod, other, workload=its_workload)) == waits


@pytest.mark.parametrize(
    ("version", "its_workload", "labels_workload", "reason"),
    [
        (None, None, workload(), "workload-unknown"),
        ((0, 17, 8), None, workload(), "workload-unknown"),
        ((0, 17, 8), workload(1, "other"), workload(), "workload-unknown"),
        (None, workload(1, "a"), workload(), "counted"),
        ((0, 18, 0), None, workload(), "no-workload"),
        (None, None, None, "no-workload"),
    ],
)
def test_a_pod_with_two_group_names_is_held_while_kueue_may_count_it_by_its_label(
    version, its_workload, labels_workload, reason
):
    pod = succeeded("a", deleted_at=NOW, labelled_group="other")
    its_group = group(pod, workload=its_workload, kueue=KueueVersion(version))
    its_group = its_group.with_labelled_groups({GroupKey("ml", "other"): labels_workload}.get)
    assert [found.reason for found in decide(its_group, Policy(), NOW)] == [reason]


@pytest.mark.parametrize(
    ("pod", "other", "eviction"),
    [
        (exited("a"), running("b"), "Preempted"),
        (exited("a", controller="statefulset/db"), running("b", controller="replicaset/r"), None),
    ],
    ids=["evicted", "replaced"],
)
def test_a_wait_is_skipped_only_on_a_fresh_read_of_the_version(pod, other, eviction):
    its_workload = workload(2, "a b", eviction=eviction)
    assert wait_names(verdict("0.20.0", pod, other, workload=its_workload)) == ["kueue"]
    found = verdict("0.19.2", pod, other, workload=its_workload)
    assert wait_names(found) == []
    assert Read.KUEUE_VERSION in found.preconditions.reads


def test_an_annotation_is_trusted_only_on_a_fresh_read_of_the_version():
    pod = succeeded("a", deleted_at=NOW, labelled_group="other")
    rig = Rig(pod, replace(workload(), name="other"), head_start=0)
    rig.kueue = KueueVersion((0, 16, 9))  # the cache still has a newer one
    assert rig.drain() == []
    rig.kueue = rig.wiring.cache.kueue
    rig.wiring.handlers.queue_all()
    assert rig.drain() == ["a"]


def test_a_release_that_is_alike_on_every_kueue_reads_no_version():
    found = verdict("0.19.2", exited("a"), running("b"), workload=workload(2, "a b"))
    assert found.releases
    assert Read.KUEUE_VERSION not in found.preconditions.reads
