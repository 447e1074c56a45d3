"""Situations in which one condition of a rule or of a wait decides alone."""

import math

import pytest

from podfinalizer.core import reclaim
from podfinalizer.core.last_owner import last_owner
from podfinalizer.core.policy import Policy, duration, needs_its_name
from podfinalizer.core.preconditions import Read
from podfinalizer.core.state import GroupState
from podfinalizer.core.timers import blocks_end_by, blocks_of
from podfinalizer.core.verdicts import decide
from podfinalizer.core.waits.wait import LONGEST_BLOCK, final_delete_by
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.versions import KueueVersion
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

OLDER = KueueVersion((0, 16, 9))
NEWER = KueueVersion((0, 20, 0))
OF_DB = {"of_statefulset": True, "controller": "statefulset/db"}
DEAD = failed("a", deleted_at=NOW)
DEAD_DB = failed("a", deleted_at=NOW, **OF_DB)
SUCCESS_DB = succeeded("s", deleted_at=NOW, **OF_DB)
TWO_ROLES = (("main", 1), ("other", 1))


def verdict(pod, *others, **facts):
    verdicts = decide(group(pod, *others, **facts), Policy(), NOW)
    return next(found for found in verdicts if found.pod is pod)


def wait_named(name, pod, *others, **facts):
    """Return the wait in a list, which is empty if the wait does not apply."""
    found = verdict(pod, *others, **facts)
    assert found.releases
    return [active for active in found.waits if active.wait.name == name]


class TestPreconditions:
    def test_a_replaced_pod_depends_on_its_replacement_alone(self):
        found = verdict(DEAD, running("b"), workload=workload())
        assert (found.reason, found.preconditions.unchanged_pods) == ("replaced", {"b"})

    @pytest.mark.parametrize("older", [stopping("b"), running("b", has_finalizer=False)])
    def test_it_does_not_depend_on_a_pod_that_kueue_deletes_as_excess(self, older):
        found = verdict(DEAD, older, running("c", created_at=9), workload=workload())
        assert found.preconditions.unchanged_pods == {"c"}

    def test_it_does_not_depend_on_a_replacement_if_a_later_rule_releases_it_too(self):
        drained = failed("a", deleted_at=NOW, drained=True)
        found = verdict(drained, running("b"), workload=workload())
        assert (found.reason, found.preconditions.unchanged_pods) == ("replaced", set())

    def test_a_drained_pod_that_is_retriable_depends_on_no_other(self):
        drained = failed("a", deleted_at=NOW, drained=True)
        found = verdict(drained, running("b", retriable=False), workload=workload(2))
        assert (found.reason, found.preconditions.unchanged_pods) == ("drained", set())

    @pytest.mark.parametrize(
        ("in_the_way", "reads_it"),
        [(DEAD_DB, False), (failed("a", deleted_at=NOW, same_name=True), True)],
    )
    def test_a_success_depends_on_the_namespace_only_through_same_name(self, in_the_way, reads_it):
        found = verdict(SUCCESS_DB, in_the_way, workload=workload(2))
        assert (found.releases, Read.NAMESPACE in found.preconditions.reads) == (True, reads_it)

    @pytest.mark.parametrize(
        ("pods", "facts"),
        [
            ([exited("a", **OF_DB)], {"workload": workload(2, "a")}),
            ([DEAD_DB], {"workload": workload(2), "kueue": OLDER}),
            ([DEAD_DB, running("b")], {"workload": workload(2, holds_quota=True), "kueue": OLDER}),
        ],
        ids=["a last owner that is in the way", "no success", "an admitted group"],
    )
    def test_kueues_version_is_not_read_where_it_changes_nothing(self, pods, facts):
        found = verdict(*pods, **facts)
        assert (found.releases, Read.KUEUE_VERSION in found.preconditions.reads) == (True, False)


class TestRules:
    def test_a_rule_that_reads_no_namespace_acts_without_it(self):
        assert verdict(DEAD_DB, workload=workload(2), namespace_known=False).reason == "statefulset"

    def test_same_name_says_nothing_while_the_namespace_is_not_known(self):
        pod = failed("a", same_name=True)
        assert not needs_its_name(pod, group(pod, namespace_known=False))

    def test_a_finished_workload_reclaims_nothing(self):
        finished = workload(2, finished=True, holds_quota=True)
        assert verdict(SUCCESS_DB, workload=finished).reason == "statefulset"

    def test_only_a_statefulsets_success_goes_because_its_owner_wants_no_pods(self):
        pod = succeeded("a", deleted_at=NOW, same_name=True, controller="replicaset/r")
        facts = {
            "workload": workload(2, holds_quota=True),
            "controllers": (controller(replicas=0),),
        }
        assert verdict(pod, **facts).reason == "counted"

    @pytest.mark.parametrize(
        ("pods", "fields", "is_asked"),
        [
            ([SUCCESS_DB, DEAD_DB], {}, True),
            ([SUCCESS_DB], {"finished": True}, False),
            ([DEAD_DB], {}, False),
            ([succeeded("s", deleted_at=NOW, controller="replicaset/r")], {}, False),
            ([SUCCESS_DB, running("b", **OF_DB)], {}, False),
            ([SUCCESS_DB, DEAD], {}, False),
        ],
    )
    def test_the_owners_are_asked_only_if_that_could_free_a_success(self, pods, fields, is_asked):
        state = GroupState(group(*pods, workload=workload(2, **fields)), Policy(), NOW)
        assert reclaim.may_be_unwanted(state) == is_asked

    def test_the_last_owner_is_among_the_pods_that_are_released(self):
        free = failed("z", deleted_at=NOW, has_finalizer=False)
        both = group(DEAD, free, workload=workload(2, "a z"), maybe_patched=frozenset("a"))
        assert last_owner(both, {"a"}) is DEAD

    def test_zero_needs_no_unit(self):
        assert duration("0") == 0


class TestTheWaitForKueue:
    def test_a_newer_kueue_releases_no_batch_pod_of_an_evicted_group(self):
        assert not wait_named("kueue", DEAD_DB, workload=workload(2, eviction="x"), kueue=NEWER)

    def test_a_newer_kueue_releases_nothing_for_a_role_that_only_has_too_many_live_pods(self):
        pod = failed("a", deleted_at=NOW, serving=True, role="other", **OF_DB)
        facts = {"workload": workload(roles=TWO_ROLES), "kueue": NEWER}
        assert not wait_named("kueue", pod, running("b"), running("c"), **facts)

    @pytest.mark.parametrize(
        ("retriable", "others", "facts", "seconds"),
        [
            (False, [stopping("b")], {}, 30),
            (True, [stopping("b")], {}, 0),
            (False, [stopping("b")], {"workload": workload(3, deleting=True)}, 0),
            (False, [stopping("b")], {"namespace": Namespace("ml", deleting=True)}, 0),
            (False, [stopping("b"), running("c")], {}, 0),
            (False, [failed("b", deleted_at=NOW, started=True, in_grace_period=True)], {}, 0),
        ],
    )
    def test_it_is_blocked_only_while_kueue_is_about_to_end_the_group(
        self, retriable, others, facts, seconds
    ):
        pod = failed("a", retriable=retriable, **OF_DB)
        waits = wait_named("kueue", pod, *others, **{"workload": workload(3)} | facts)
        assert (len(waits), max(0, blocks_end_by(waits, NOW) - NOW)) == (1, seconds)


class TestTheWaitForReadmission:
    def test_an_eviction_does_not_make_a_succeeded_pod_leave(self):
        evicted = workload(2, eviction="x", holds_quota=True)
        assert not wait_named("readmission", DEAD_DB, succeeded("b"), workload=evicted)

    def test_a_success_with_no_finalizer_leaves_on_an_older_kueue_too(self):
        free = succeeded("b", deleted_at=NOW, has_finalizer=False)
        assert wait_named("readmission", DEAD_DB, free, workload=workload(2), kueue=OLDER)


class TestTheWaitForAReplacement:
    def test_a_pod_that_is_released_is_none_to_adopt(self):
        pod = failed("a", deleted_at=NOW, **OF_DB)
        facts = {"workload": workload(2, "a"), "controllers": (controller("statefulset/db", 0),)}
        waits = wait_named("replacement", pod, exited("b"), **facts)
        assert (len(waits), [b for b in blocks_of(waits) if "adopt" in b.awaits]) == (1, [])

    @pytest.mark.parametrize(
        ("make", "started", "seconds"),
        [
            (exited, True, math.inf),
            (exited, False, LONGEST_BLOCK),
            (withdrawn, True, LONGEST_BLOCK),
        ],
    )
    def test_only_a_pod_that_ran_and_exited_waits_for_good(self, make, started, seconds):
        pod = make(
            "a", serving=True, started=started, has_controller=True, controller="replicaset/r"
        )
        facts = {"workload": workload(2, "a"), "controllers": (controller(),), "kueue": NEWER}
        assert blocks_end_by(wait_named("replacement", pod, **facts), NOW) - NOW == seconds

    def test_a_pod_that_never_started_gets_no_final_delete(self):
        assert final_delete_by(withdrawn("a", deleted_at=NOW + 30)) == 0
