import pytest

from podfinalizer.core.rules import HeadStart, Policy, Rule, decide
from tests.support.builders import (
    NOW,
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
    policy = Policy(frozenset(map(Rule, disabled)), abandoned_after)
    return {verdict.pod.name: verdict for verdict in decide(group(*pods, **facts), policy, NOW)}


def reasons(*pods, **facts):
    return {name: verdict.reason for name, verdict in verdicts(*pods, **facts).items()}


def reason(pod, *others, **facts):
    return reasons(pod, *others, **facts)[pod.name]


@pytest.mark.parametrize(
    "its", [None, workload(finished=True), workload(deleting=True), workload(0, evicted=True)]
)
def test_a_live_pod_is_held_whatever_else_is_true(its):
    pod = running("a", serving=True, marked_evicted=True, of_statefulset=True)
    assert reason(pod, workload=its, abandoned_after=0) == "live"


def test_a_pod_without_the_finalizer_or_with_its_patch_sent_gets_no_verdict():
    assert reasons(exited("a", has_finalizer=False), exited("b"), patched={"b"}) == {}


@pytest.mark.parametrize("facts", [{"looked_up": False}, {"workload": workload(readable=False)}])
def test_no_rule_releases_a_pod_whose_workload_is_unknown(facts):
    pod = exited("a", marked_evicted=True, of_statefulset=True)
    assert reason(pod, **facts) == "workload-unknown"


def test_a_pod_in_no_group_needs_no_workload():
    assert reason(stopping("a", group=""), looked_up=False) == "single-pod"


@pytest.mark.parametrize(
    ("pod", "its", "expected"),
    [
        (exited("a"), workload(evicted=True), "evicted"),
        (exited("a", marked_evicted=True), workload(), "evicted"),
        (exited("a", serving=False), workload(evicted=True), "counted"),
        (stopping("a", serving=True), workload(evicted=True), "stopping"),
        (succeeded("a", serving=True), workload(evicted=True), "undeleted"),
        (stopping("a", of_statefulset=True), workload(), "statefulset"),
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
        (withdrawn("a", termination_target=True), workload(), "awaiting-replacement"),
    ],
)
def test_each_rule_takes_its_own_pods_and_no_others(pod, its, expected):
    assert reason(pod, workload=its) == expected


@pytest.mark.parametrize(
    ("prebuilt", "fields", "expected"),
    [
        (False, {"made_for_group": False, "has_controller": True}, "undeleted"),
        (True, {"made_for_group": False, "has_controller": True}, "workload-finished"),
        (False, {"made_for_group": True, "has_controller": True}, "workload-finished"),
        (False, {"made_for_group": False, "has_controller": False}, "workload-finished"),
    ],
)
def test_only_another_jobs_workload_is_foreign(prebuilt, fields, expected):
    its = workload(finished=True, **fields)
    assert reason(succeeded("a", prebuilt=prebuilt), workload=its) == expected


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
    pod, its = exited("a"), workload(evicted=True)
    assert reason(pod, workload=its, disabled=["evicted"]) == "serving-gone"
    held = verdicts(pod, workload=its, disabled=["evicted", "serving-gone"])["a"]
    assert (held.reason, held.overruled) == ("disabled", "evicted")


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

    def test_a_disabled_rule_fills_nothing(self):
        pods = failed("a", failed_at=1.0), failed("b", of_statefulset=True)
        assert self.replaced(*pods, disabled=["statefulset"]) == ["a"]

    def test_a_patch_that_may_have_landed_is_retried_before_another_pod_is_taken(self):
        assert self.replaced(failed("a", failed_at=1.0), failed("b"), maybe_patched={"b"}) == ["b"]

    def test_a_succeeded_batch_pod_is_active_and_never_surplus(self):
        found = reasons(
            succeeded("a", deleted_at=1.0), failed("b"), running("c"), workload=workload()
        )
        assert found == {"a": "counted", "b": "replaced", "c": "live"}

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

    def test_a_group_that_was_given_up_goes_even_if_deactivated(self):
        its = workload(owners="a", active=False)
        assert reason(withdrawn("a"), workload=its) == "cancelled"
        assert reason(failed("a", deleted_at=1.0), workload=its, abandoned_after=5) == "abandoned"

    def test_it_is_the_last_by_name_of_the_owners_released(self):
        found = verdicts(exited("b"), exited("a"), exited("c"), workload=workload(3, "a b"))
        waits = {name: verdict.waits_for for name, verdict in found.items()}
        assert waits == {"a": None, "b": HeadStart.ADOPTION, "c": None}


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (exited("a"), None),
        (exited("a", in_grace_period=True), HeadStart.KUBELET),
        (stopping("a", of_statefulset=True), None),
        (failed("a", of_statefulset=True), HeadStart.KUEUE),
    ],
)
def test_a_release_waits_only_for_someone_who_should_move_first(pod, expected):
    verdict = verdicts(pod, workload=workload())["a"]
    assert (verdict.releases, verdict.waits_for) == (True, expected)
