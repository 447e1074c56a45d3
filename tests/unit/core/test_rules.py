import math

import pytest
from msgspec.structs import replace

from podfinalizer.core.policy import Policy
from podfinalizer.core.preconditions import Read
from podfinalizer.core.verdicts import Hold, decide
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


def verdicts(*pods, disabled=(), abandoned_after=None, **facts):
    policy = Policy(frozenset(disabled), abandoned_after)
    return {verdict.pod.name: verdict for verdict in decide(group(*pods, **facts), policy, NOW)}


def reasons(*pods, **facts):
    return {name: verdict.reason for name, verdict in verdicts(*pods, **facts).items()}


def reason(pod, *others, **facts):
    return reasons(pod, *others, **facts)[pod.name]


@pytest.mark.parametrize(
    "its",
    [None, workload(finished=True), workload(deleting=True), workload(0, eviction="Preempted")],
)
def test_a_live_pod_is_held_whatever_else_is_true(its):
    pod = running("a", serving=True, termination_reason="WorkloadEvicted", of_statefulset=True)
    assert reason(pod, workload=its, abandoned_after=0) == "live"


def test_a_pod_without_the_finalizer_or_with_its_patch_sent_gets_no_verdict():
    assert reasons(exited("a", has_finalizer=False), exited("b"), patched={"b"}) == {}


@pytest.mark.parametrize("facts", [{"looked_up": False}, {"workload": workload(readable=False)}])
def test_no_rule_releases_a_pod_whose_workload_is_unknown(facts):
    pod = exited("a", termination_reason="WorkloadEvicted", of_statefulset=True)
    assert reason(pod, **facts) == "workload-unknown"


def test_a_pod_in_no_group_needs_no_workload():
    assert reason(stopping("a", group=""), looked_up=False) == "single-pod"


@pytest.mark.parametrize(
    ("pod", "its", "expected"),
    [
        (exited("a"), workload(eviction="Preempted"), "evicted"),
        (exited("a", termination_reason="WorkloadEvicted"), workload(), "evicted"),
        (exited("a", serving=False), workload(eviction="Preempted"), "counted"),
        (stopping("a", serving=True), workload(eviction="Preempted"), "stopping"),
        (succeeded("a", serving=True), workload(eviction="Preempted"), "undeleted"),
        (stopping("a", of_statefulset=True), workload(), "stopping"),
        (stopping("a", of_statefulset=True, serving=True), workload(), "statefulset"),
        (failed("a", of_statefulset=True), workload(), "statefulset"),
        (failed("a", group=""), None, "counted"),
        (succeeded("a", group=""), None, "counted"),
        (succeeded("a"), workload(finished=True), "workload-finished"),
        (stopping("a"), workload(deleting=True), "workload-deleted"),
        (succeeded("a"), workload(deleting=True), "counted"),
        (failed("a"), None, "no-workload"),
        (withdrawn("a"), None, "no-workload"),
        (stopping("a"), None, "stopping"),
        (succeeded("a"), None, "undeleted"),
        (exited("a"), workload(), "serving-gone"),
        (failed("a", serving=True, deleted_at=NOW), workload(), "awaiting-replacement"),
        (
            failed("a", serving=True, deleted_at=NOW, has_controller=True),
            workload(),
            "serving-gone",
        ),
        (stopping("a", serving=True, has_controller=True), workload(), "stopping"),
        (withdrawn("a"), workload(), "cancelled"),
        (withdrawn("a", started=True), workload(), "awaiting-replacement"),
        (failed("a", deleted_at=NOW), workload(), "awaiting-replacement"),
        (withdrawn("a", termination_reason="NotAdmitted"), workload(), "awaiting-replacement"),
    ],
)
def test_each_rule_takes_its_own_pods_and_no_others(pod, its, expected):
    assert reason(pod, workload=its) == expected


@pytest.mark.parametrize(
    ("prebuilt", "made_for_group", "owners", "expected"),
    [
        (False, False, "", "undeleted"),
        (False, False, "stranger", "undeleted"),
        (True, False, "", "workload-finished"),
        (False, True, "", "workload-finished"),
        (False, False, "a", "workload-finished"),
    ],
)
def test_a_workload_that_kueue_refuses_is_foreign(prebuilt, made_for_group, owners, expected):
    its = workload(1, owners, finished=True, made_for_group=made_for_group)
    assert reason(succeeded("a", prebuilt=prebuilt), workload=its) == expected


@pytest.mark.parametrize(
    ("pod", "namespace", "expected"),
    [
        (succeeded("a", deleted_at=NOW), {"deleting": True}, "namespace-deleted"),
        (succeeded("a"), {"deleting": True}, "counted"),
        (failed("a", deleted_at=NOW), {"same_name": True}, "same-name"),
        (failed("a", deleted_at=NOW, same_name=True), {"same_name": False}, "same-name"),
        (failed("a", deleted_at=NOW, same_name=False), {"same_name": True}, "awaiting-replacement"),
        (stopping("a"), {"same_name": True}, "stopping"),
        (failed("a"), {"same_name": True}, "awaiting-replacement"),
        (failed("a", deleted_at=NOW - 9), {"abandoned_after": 9}, "abandoned"),
        (failed("a", deleted_at=1, abandoned_after=9), {"abandoned_after": math.inf}, "abandoned"),
    ],
)
def test_the_rules_that_read_the_namespace_and_only_when_it_is_known(pod, namespace, expected):
    facts = {"workload": workload(), "namespace": Namespace("ml", **namespace)}
    assert reason(pod, **facts) == expected
    assert reason(pod, **facts, namespace_known=False) in set(Hold)
    verdict = verdicts(pod, **facts)[pod.name]
    assert (Read.NAMESPACE in verdict.preconditions.reads) == verdict.releases


def test_a_setting_wins_over_the_flag_and_a_group_takes_the_longest():
    a, never = failed("a", deleted_at=1), failed("b", deleted_at=1, abandoned_after=math.inf)
    facts = {"workload": workload(2), "abandoned_after": 0}
    assert reason(a, **facts) == "abandoned"
    assert reason(a, never, **facts) == "awaiting-replacement"
    opted_out = Namespace("ml", abandoned_after=math.inf)
    assert reason(a, **facts, namespace=opted_out) == "awaiting-replacement"


def test_a_disabled_rule_wins_over_a_setting():
    pod = failed("a", deleted_at=NOW, same_name=True)
    assert reason(pod, workload=workload(), disabled=["same-name"]) == "disabled"


@pytest.mark.parametrize(
    ("pod", "other", "expected"),
    [
        (failed("a", deleted_at=NOW), running("b"), "drained"),
        (failed("a"), running("b"), "awaiting-replacement"),
        (succeeded("a", deleted_at=NOW), running("b"), "counted"),
        (failed("a", deleted_at=NOW, retriable=False), running("b"), "awaiting-replacement"),
        (failed("a", deleted_at=NOW, retriable=False), running("b", retriable=False), "drained"),
        (
            failed("a", deleted_at=NOW, retriable=False),
            stopping("b", retriable=False),
            "awaiting-replacement",
        ),
    ],
)
def test_a_drain_frees_a_failure_that_kueue_does_not_need(pod, other, expected):
    assert reason(replace(pod, drained=True), other, workload=workload(2)) == expected


def test_a_group_with_a_pod_that_stays_is_not_cancelled():
    assert reason(withdrawn("a"), running("b"), workload=workload(2)) == "awaiting-replacement"


def test_a_group_is_abandoned_once_its_last_pod_has_been_gone_long_enough():
    pods = failed("a", deleted_at=NOW - 900), failed("b", deleted_at=NOW - 600)
    assert reason(*pods, workload=workload(2), abandoned_after=600) == "abandoned"
    assert reason(*pods, workload=workload(2), abandoned_after=601) == "awaiting-replacement"
    assert reason(*pods, workload=workload(2)) == "awaiting-replacement"
    stays = stopping("c", deleted_at=NOW - 900)
    assert reason(*pods, stays, workload=workload(3), abandoned_after=1) == "awaiting-replacement"


def test_a_disabled_rule_leaves_the_pod_to_the_next_that_matches():
    pod, its = exited("a"), workload(eviction="Preempted")
    assert reason(pod, workload=its, disabled=["evicted"]) == "serving-gone"
    held = verdicts(pod, workload=its, disabled=["evicted", "serving-gone"])["a"]
    assert (held.reason, held.rule.name) == ("disabled", "evicted")


class TestSurplus:
    def replaced(self, *inactive, **facts):
        """Who is released when there is one replacement."""
        found = reasons(*inactive, running("new"), workload=workload(len(inactive)), **facts)
        return [name for name, why in found.items() if why == "replaced"]

    def test_the_earlier_of_failure_and_deletion_counts(self):
        a = failed("a", failed_at=5.0, deleted_at=6.0)
        assert self.replaced(a, failed("b", failed_at=9.0, deleted_at=4.0)) == ["b"]
        assert self.replaced(a, failed("b", failed_at=4.0, deleted_at=9.0)) == ["b"]

    def test_a_pod_with_no_time_comes_last(self):
        assert self.replaced(failed("a"), failed("b", failed_at=NOW)) == ["b"]

    def test_ties_go_to_the_newer_pod_and_then_by_name(self):
        assert self.replaced(failed("a", created_at=1.0), failed("b", created_at=2.0)) == ["b"]
        assert self.replaced(failed("b"), failed("a")) == ["a"]

    def test_a_pod_that_is_leaving_anyway_fills_the_number_first(self):
        early = failed("a", failed_at=1.0)
        assert self.replaced(early, failed("b", has_finalizer=False)) == []
        assert self.replaced(early, failed("b"), patched={"b"}) == []
        assert self.replaced(early, failed("b", of_statefulset=True)) == []
        assert self.replaced(early, exited("b")) == []
        assert self.replaced(early, failed("b", deleted_at=NOW, drained=True)) == ["b"]

    def test_a_disabled_rule_fills_nothing(self):
        pods = failed("a", failed_at=1.0), failed("b", of_statefulset=True)
        assert self.replaced(*pods, disabled=["statefulset"]) == ["a"]

    def test_a_patch_that_may_have_landed_is_retried_before_another_pod_is_taken(self):
        assert self.replaced(failed("a", failed_at=1.0), failed("b"), maybe_patched={"b"}) == ["b"]

    @pytest.mark.parametrize(
        ("node", "hold"), [("node-1", "counted"), ("", "awaiting-replacement")]
    )
    def test_a_succeeded_batch_pod_is_never_surplus(self, node, hold):
        found = reasons(
            succeeded("a", deleted_at=1.0, node=node),
            failed("b"),
            running("c"),
            workload=workload(),
        )
        assert found == {"a": hold, "b": "replaced", "c": "live"}

    @pytest.mark.parametrize(
        ("role", "roles"),
        [("", (("", 1),)), ("other", (("main", 1),)), ("main", (("main", None),))],
    )
    def test_a_role_of_unknown_size_has_no_surplus(self, role, roles):
        pods = failed("a", role=role), running("b", role=role)
        assert reason(*pods, workload=workload(roles=roles)) == "awaiting-replacement"


class TestLastOwner:
    def test_a_replaced_pod_is_held_until_its_replacement_is_adopted(self):
        pods = failed("a"), running("b")
        assert reason(*pods, workload=workload(owners="a")) == "last-owner"
        assert reason(*pods, workload=workload(owners="a b")) == "replaced"

    def test_an_owner_counts_by_uid_and_only_with_its_finalizer(self):
        its = workload(owners="a b")
        assert reason(failed("a"), running("b", uid="newer"), workload=its) == "last-owner"
        assert reason(failed("a"), running("b", has_finalizer=False), workload=its) == "last-owner"

    @pytest.mark.parametrize("sent", ["patched", "maybe_patched"])
    def test_an_owner_whose_patch_was_sent_keeps_nothing_alive(self, sent):
        its = workload(2, "a b", active=False)
        assert reason(exited("a"), exited("b"), workload=its, **{sent: {"b"}}) == "last-owner"

    def test_a_held_owner_whose_patch_may_have_landed_keeps_nothing_alive(self):
        pods = failed("a", of_statefulset=True), failed("b")
        its = workload(2, "a b", active=False)
        assert reason(*pods, workload=its, maybe_patched={"b"}) == "last-owner"

    @pytest.mark.parametrize("field", ["finished", "deleting", "has_other_owners"])
    def test_a_workload_that_does_not_need_its_pods_has_no_last_owner(self, field):
        its = workload(owners="a", active=False, **{field: True})
        assert verdicts(exited("a"), workload=its)["a"].releases

    def test_an_owner_that_surely_has_its_finalizer_is_the_one_to_hold(self):
        facts = {"workload": workload(2, "a b", active=False), "maybe_patched": {"b"}}
        found = reasons(exited("a"), exited("b"), **facts)
        assert found == {"a": "last-owner", "b": "serving-gone"}

    def test_if_every_owners_patch_may_have_landed_none_is_tried_again(self):
        facts = {"workload": workload(2, "a b", active=False), "maybe_patched": {"a", "b"}}
        assert set(reasons(exited("a"), exited("b"), **facts).values()) == {"last-owner"}

    def test_a_drained_pod_is_held_until_its_replacement_is_adopted(self):
        pod = failed("a", deleted_at=NOW, drained=True)
        assert reason(pod, workload=workload(owners="a")) == "last-owner"

    def test_a_namespace_that_is_going_takes_even_a_deactivated_workload_along(self):
        facts = {"workload": workload(owners="a", active=False)}
        assert verdicts(exited("a"), **facts, namespace=Namespace("ml", True))["a"].releases

    def test_a_group_that_was_given_up_goes_even_if_deactivated(self):
        its = workload(owners="a", active=False)
        assert reason(withdrawn("a"), workload=its) == "cancelled"
        assert reason(failed("a", deleted_at=1.0), workload=its, abandoned_after=5) == "abandoned"

    def test_it_is_the_last_by_name_of_the_owners_released(self):
        found = verdicts(exited("b"), exited("a"), exited("c"), workload=workload(3, "a b"))
        assert [name for name, verdict in found.items() if verdict.last_owner] == ["b"]

    def test_abandoned_frees_a_deactivated_group_though_an_earlier_rule_matches(self):
        pod, its = exited("a", deleted_at=1.0), workload(owners="a", active=False)
        assert reason(pod, workload=its, abandoned_after=5) == "abandoned"
        assert reason(pod, workload=its, abandoned_after=5, disabled=["abandoned"]) == "last-owner"

    @pytest.mark.parametrize(
        ("read", "others", "expected"),
        [
            ([controller(exists=False)], [], "serving-gone"),
            ([controller(exists=False)], [running("new")], "last-owner"),
            ([controller(replicas=0)], [], "last-owner"),
            ([controller(readable=False)], [], "last-owner"),
            ([controller("replicaset/other", exists=False)], [], "last-owner"),
            ([], [], "last-owner"),
        ],
    )
    def test_a_deactivated_group_goes_once_nobody_wants_it(self, read, others, expected):
        pod, its = exited("a", controller="replicaset/r"), workload(2, "a", active=False)
        assert reason(pod, *others, workload=its, controllers=tuple(read)) == expected


@pytest.mark.parametrize("needs_name", [{"of_statefulset": True}, {"same_name": True}])
def test_a_pod_whose_quota_kueue_may_have_reclaimed_stays(needs_name):
    pod, its = succeeded("a", deleted_at=NOW, **needs_name), workload(2, holds_quota=True)
    assert reason(pod, running("b"), workload=its) == "counted"
    assert reason(stopping("a", **needs_name), running("b"), workload=its) == "stopping"
    assert reason(pod, failed("b", deleted_at=NOW, **needs_name), workload=its) == "counted"
    for freed in (replace(pod, phase="Failed"), exited("a", **needs_name)):
        assert verdicts(freed, running("b"), workload=its)["a"].releases


@pytest.mark.parametrize(
    ("others", "facts", "goes"),
    [
        ([running("b")], {}, False),
        ([running("b")], {"workload": workload(2, active=False)}, True),
        ([running("b")], {"workload": workload(2, active=False, holds_quota=True)}, False),
        ([failed("b", of_statefulset=True)], {}, True),
        ([failed("b", same_name=True)], {}, True),
        ([failed("b")], {}, False),
        ([withdrawn("b", of_statefulset=True)], {}, False),
        ([failed("b", of_statefulset=True, has_finalizer=False)], {}, False),
        ([failed("b", of_statefulset=True)], {"maybe_patched": {"b"}}, False),
        ([failed("b", of_statefulset=True), running("c")], {}, False),
        ([failed("b", of_statefulset=True, fast_admission=True)], {}, False),
        ([failed("b", of_statefulset=True, prebuilt=True)], {}, False),
    ],
)
def test_without_quota_a_success_goes_only_while_kueue_cannot_admit_it(others, facts, goes):
    pod = succeeded("a", deleted_at=NOW, of_statefulset=True)
    assert verdicts(pod, *others, **{"workload": workload(2)} | facts)["a"].releases == goes


@pytest.mark.parametrize(
    ("other", "owners_wishes", "goes"),
    [
        (failed, [{"replicas": 0}] * 2, True),
        (failed, [{"exists": False}] * 2, True),
        (failed, [{"replicas": 0}, {}], False),
        (failed, [{"replicas": 0}], False),
        (failed, [{"replicas": 0, "readable": False}] * 2, False),
        (running, [{"replicas": 0}] * 2, False),
    ],
)
def test_a_statefulsets_success_goes_once_nobody_wants_the_group(other, owners_wishes, goes):
    def of(name):
        return {"deleted_at": NOW, "of_statefulset": True, "controller": f"statefulset/{name}"}

    read = tuple(
        controller(f"statefulset/{n}", **each) for n, each in zip("ab", owners_wishes, strict=False)
    )
    pods, its = (succeeded("a", **of("a")), other("b", **of("b"))), workload(2, holds_quota=True)
    verdict = verdicts(*pods, workload=its, controllers=read)["a"]
    assert (verdict.releases, Read.EVERY_POD in verdict.preconditions.reads) == (goes, goes)


@pytest.mark.parametrize(
    ("last", "other"),
    [
        (exited("web-10", of_statefulset=True), exited("web-9", of_statefulset=True)),
        (exited("api-x"), exited("web-10", of_statefulset=True)),
        (failed("a", of_statefulset=True), succeeded("b", of_statefulset=True)),
        (failed("a", serving=True, deleted_at=NOW, started=True, has_controller=True), exited("b")),
    ],
)
def test_the_last_owner_is_the_pod_that_is_least_in_the_way(last, other):
    found = verdicts(last, other, workload=workload(2, f"{last.uid} {other.uid}", active=False))
    assert (found[last.name].reason, found[other.name].releases) == ("last-owner", True)


@pytest.mark.parametrize(
    ("deployment", "goes"),
    [([{}], False), ([], False), ([{"exists": False}], True), ([{"readable": False}], True)],
)
def test_a_deactivation_outlives_a_replicaset_that_its_deployment_has_pruned(deployment, goes):
    pod = exited("a", controller="replicaset/r", parent="deployment/d")
    read = controller(exists=False), *(controller("deployment/d", **each) for each in deployment)
    its = workload(2, "a", active=False)
    assert verdicts(pod, workload=its, controllers=read)["a"].releases == goes


@pytest.mark.parametrize("remote", [True, False])
def test_a_group_that_was_sent_to_a_worker_is_not_cancelled_though_no_start_is_seen(remote):
    assert (reason(withdrawn("a"), workload=workload(remote=remote)) == "cancelled") != remote


@pytest.mark.parametrize(
    ("pod", "facts", "expected"),
    [
        (failed("a", deleted_at=NOW), {}, "remote-copy"),
        (failed("a", deleted_at=NOW, drained=True), {"workload": workload()}, "remote-copy"),
        (failed("a", deleted_at=NOW), {"workload": workload(deleting=True)}, "remote-copy"),
        (failed("a"), {"workload": workload(finished=True)}, "workload-finished"),
        (failed("a", deleted_at=1.0), {"abandoned_after": 5}, "abandoned"),
        (failed("a", deleted_at=NOW), {"namespace": Namespace("ml", True)}, "namespace-deleted"),
        (withdrawn("a"), {}, "no-workload"),
        (exited("a"), {"workload": workload()}, "serving-gone"),
        (failed("a", deleted_at=NOW, group=""), {}, "single-pod"),
    ],
)
def test_on_a_multikueue_worker_a_batch_pod_that_ran_keeps_its_name(pod, facts, expected):
    assert reason(replace(pod, traits=replace(pod.traits, copied=True)), **facts) == expected


@pytest.mark.parametrize("needs_name", [{"of_statefulset": True}, {"same_name": True}])
def test_a_success_that_goes_for_a_vacant_place_rests_on_that_place(needs_name):
    pods = succeeded("a", deleted_at=NOW, **needs_name), failed("b", **needs_name)
    preconditions = verdicts(*pods, workload=workload(2))["a"].preconditions
    assert (preconditions.unchanged_pods, Read.EVERY_POD in preconditions.reads) == ({"b"}, True)
