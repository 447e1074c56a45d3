import math

import pytest
from msgspec.structs import replace

from podfinalizer.core import plan
from podfinalizer.kube.backoff import LONGEST_BACKOFF
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.watch import InSync, Interrupted, Listed, Listing
from podfinalizer.kueue.freshness import LIFETIME
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.versions import KueueVersion
from tests.support.builders import (
    NOW,
    controller,
    exited,
    failed,
    running,
    stopping,
    succeeded,
    withdrawn,
    workload,
)
from tests.support.rig import Rig, rollout


def test_a_pod_is_patched_once_however_long_the_cache_lags():
    rig = rollout(exited("a"))
    assert rig.drain() == ["a"]
    rig.put(running("other"))
    assert rig.drain(after=3600) == []
    assert rig.reads == ["g"]


def test_a_pod_recreated_under_its_name_is_a_new_pod():
    rig = rollout(exited("a"))
    rig.drain()
    rig.put(exited("a", uid="newer"))
    assert rig.drain() == ["a"]


def test_a_finalizer_that_was_put_back_during_a_gap_is_lifted_again():
    rig = rollout(failed("a", of_statefulset=True))
    assert rig.drain() + rig.drain(after=5) == ["a"]
    rig.stores["pods"].apply(Listing())
    rig.put(*rig.server.values())
    rig.stores["pods"].apply(Listed("2"))
    rig.stores["pods"].apply(InSync())
    assert rig.drain() + rig.drain(after=5) == ["a"]


def test_the_head_start_runs_from_when_the_pod_first_became_due():
    rig = rollout(exited("a", in_grace_period=True))
    assert rig.drain() + rig.drain(after=4) == []
    rig.put(running("other"))
    assert rig.drain() == []
    assert rig.drain(after=1) == ["a"]


def test_the_head_start_ends_when_its_cause_has_passed():
    rig = rollout(exited("a", in_grace_period=True))
    assert rig.drain() == []
    rig.put(exited("a"))
    assert rig.drain() == ["a"]


def test_the_last_owner_goes_as_soon_as_a_replacement_is_adopted():
    rig = Rig(workload(2, "a b"), exited("a"), exited("b"))
    assert rig.drain() == ["a"]
    rig.put(running("new"), workload(2, "a b new"))
    assert rig.drain() == ["b"]


def test_an_abandoned_group_is_released_on_time_with_no_event():
    rig = Rig(workload(), failed("a", deleted_at=NOW), abandoned_after=600)
    assert rig.drain() + rig.drain(after=599) == []
    assert rig.drain(after=1) == ["a"]


def test_the_workload_is_read_once_for_the_group_while_its_pods_and_owners_vanish():
    rig = rollout(*map(exited, "abc"))
    for name, owners in {"a": "live b c", "b": "live c", "c": "live"}.items():
        assert rig.take().pod.name == name
        rig.remove(name)
        rig.put(workload(4, owners))
    assert rig.reads == ["g"]


@pytest.mark.parametrize(
    ("cached", "pod"),
    [
        ([], failed("a", deleted_at=NOW)),
        ([workload(owners="earlier", finished=True)], failed("a", deleted_at=NOW)),
        ([workload(owners="a", finished=True)], succeeded("a", deleted_at=NOW)),
    ],
)
def test_a_stale_workload_releases_nothing(cached, pod):
    rig = Rig(*cached, pod)
    rig.server["g"] = workload(owners="a")
    assert rig.drain() + rig.drain(after=5) == []
    assert rig.reads == ["g"]


def test_a_deactivation_that_the_cache_has_missed_still_holds_the_last_owner():
    rig = Rig(workload(2, "a b"), exited("a"), exited("b"))
    rig.server["g"] = workload(2, "a b", active=False)
    assert rig.drain() + rig.drain(after=5) == ["a"]


def test_a_deactivation_survives_when_both_caches_are_behind():
    rig = rollout(exited("a"))
    rig.server |= {"g": workload(2, "a live", active=False), "live": None}
    assert rig.drain() + rig.drain(after=5) == []


@pytest.mark.parametrize(
    ("stale", "truth"),
    [
        ("b", None),
        ("b", running("b", has_finalizer=False)),
        ("b", running("b", uid="newer")),
        ("g", workload(owners="a")),
    ],
)
def test_replaced_does_not_rely_on_an_owner_that_only_the_cache_has(stale, truth):
    rig = Rig(workload(owners="a b"), failed("a", deleted_at=NOW), running("b"), head_start=0)
    rig.server[stale] = truth
    assert rig.drain() == []


def test_a_failed_read_releases_nothing_and_backs_off_even_under_events():
    rig = Rig(exited("a"))
    rig.broken = True
    assert rig.drain() == []
    rig.put(running("b"))
    assert (rig.drain(), len(rig.failures)) == ([], 1)
    rig.broken = False
    assert rig.drain(after=1) == ["a"]


@pytest.mark.parametrize("store", ["pods", "workloads"])
def test_nothing_is_released_while_a_cache_is_out_of_sync(store):
    rig = rollout(exited("a"), exited("b"))
    assert rig.take()
    rig.stores[store].apply(Interrupted())
    assert rig.drain(after=1) == []
    rig.stores[store].apply(InSync())
    assert rig.drain() == ["b"]


def test_a_change_drops_the_rest_of_the_plan():
    rig = Rig(
        workload(2, eviction="Preempted"), *(failed(n, serving=True, deleted_at=NOW) for n in "ab")
    )
    assert rig.take()
    rig.put(workload(2))
    assert rig.drain() == []


@pytest.mark.parametrize("earlier_changes", range(4))
def test_a_change_during_any_read_is_seen(earlier_changes):
    its = workload(2, "a live", eviction="Preempted")
    rig = Rig(its, failed("a", serving=True, deleted_at=NOW), running("live"))
    rig.during_reads = [replace(its, queue=f"q{n}") for n in range(earlier_changes)]
    rig.during_reads.append(replace(its, eviction=None))
    assert rig.drain() + rig.drain(after=60) == []


def test_a_large_groups_rest_does_not_keep_its_plan_alive():
    names = [f"pod-{number:03}" for number in range(100)]
    its = workload(100, " ".join(names))
    rig = Rig(its, *map(exited, names), head_start=0)
    assert rig.take()
    rig.put(replace(its, active=False))
    assert rig.drain() == []
    assert rig.drain(after=1) == names[1:-1]


def test_a_failing_pod_backs_off_alone():
    rig = rollout(exited("a"), exited("b"))
    assert rig.drain(refuse="a") == ["a", "b"]
    rig.put(exited("c"))
    assert rig.drain(refuse="a") == ["c"]
    assert rig.drain(after=1) == ["a"]


@pytest.mark.parametrize("group", ["g", ""])
def test_when_every_patch_fails_the_retries_are_few_and_new_pods_hardly_wait(group):
    names = [f"pod-{number}" for number in range(200)]
    rig = rollout(*(exited(name, group=group) for name in names))
    assert sorted(rig.drain(refuse=names)) == sorted(names)
    assert 8 <= sum(len(rig.drain(after=0.1, refuse=names)) for _ in range(100)) <= 14
    assert len(rig.reads) <= 15
    rig.put(exited("new", group=group))
    assert "new" in rig.drain(after=1, refuse=names)[:2]
    assert sorted(rig.drain(after=LONGEST_BACKOFF) + rig.drain(after=1)) == sorted(names)


def test_a_pod_that_failed_once_is_retried_before_many_that_are_refused():
    names = [f"pod-{number}" for number in range(200)]
    rig = Rig(*(exited(name, group="") for name in names))
    rig.drain(refuse=names)
    rig.put(exited("unlucky", group=""))
    rig.drain(after=1, refuse=[*names, "unlucky"])
    assert rig.drain(after=1, refuse=names)[0] == "unlucky"


def test_a_change_during_the_wait_for_a_turn_is_seen():
    its, pods = workload(3, "a b live"), [failed(n, serving=True, deleted_at=NOW) for n in "ab"]
    rig = Rig(replace(its, eviction="Preempted"), *pods, running("live"), qps=1)
    rig.during_waits = [its]
    assert (rig.drain(), rig.reads, rig.during_waits) == (["a"], ["g"], [])


def test_a_plan_ends_with_its_lifetime_and_with_the_lease():
    rig = rollout(*map(exited, "abc"))
    assert rig.take()
    rig.now += LIFETIME
    rig.lease_ends_at = rig.now + 1
    assert (bool(rig.take()), rig.reads) == (True, ["g", "g"])
    assert rig.drain(after=1) == []


def test_nothing_is_sent_once_the_controller_stops():
    rig = rollout(exited("a"), exited("b"))
    assert rig.take()
    rig.lease_ends_at = -math.inf
    assert rig.drain() == []


def test_replacements_that_come_and_go_do_not_starve_a_release_that_needs_none_of_them():
    rig = rollout(exited("a"))
    rig.during_reads = [running(f"excess-{number}") for number in range(50)]
    assert (rig.drain(), rig.reads) == (["a"], ["g"])


@pytest.mark.parametrize("change", [running("live", has_finalizer=False), workload(3, "a b")])
def test_a_release_is_cancelled_with_the_owner_that_it_counted_on(change):
    rig = rollout(exited("a"), exited("b"))
    assert rig.take()
    rig.put(change)
    assert rig.drain() == []
    assert rig.drain(after=300) + rig.drain(after=5) == ["b"]


def test_a_release_that_rests_on_the_whole_group_ends_with_any_change_in_it():
    rig = Rig(workload(3, "a b c"), *map(withdrawn, "abc"))
    assert rig.take().rule == "cancelled"
    rig.put(running("new"))
    assert rig.drain(after=1) + rig.drain(after=5) == []
    assert rig.reads[:2] == ["every pod", "g"]


@pytest.mark.parametrize("pod", [withdrawn("a"), succeeded("a", deleted_at=NOW)])
def test_a_group_is_not_given_up_while_the_server_has_a_pod_that_the_cache_lacks(pod):
    rig = Rig(workload(2, "a"), pod, abandoned_after=0, head_start=0)
    rig.server["new"] = running("new")
    assert rig.drain() == []


def test_a_small_group_takes_turns_with_a_large_one():
    rig = rollout(*(exited(f"big-{number}") for number in range(500)))
    assert rig.take()
    rig.put(exited("small", group=""))
    assert "small" in rig.drain()[:17]


def test_a_large_group_is_not_decided_for_each_of_its_events(monkeypatch):
    decisions, decide = [], plan.decide
    monkeypatch.setattr(plan, "decide", lambda *args: decisions.append(1) or decide(*args))
    names = [f"pod-{number}" for number in range(1000)]
    rig = rollout(*map(running, names))
    sent = []
    for name in names:
        rig.put(exited(name))
        sent += rig.drain(after=0.001)
    assert sorted(sent + rig.drain(after=1)) == sorted(names)
    assert len(decisions) < 20


def test_a_pod_that_changes_group_is_decided_in_its_new_one():
    rig = Rig(workload(), failed("a", deleted_at=NOW))
    assert rig.drain() == []
    rig.put(exited("a", serving=False, group="other"))
    assert rig.take().rule == "no-workload"


def test_a_surplus_is_counted_again_when_an_active_pod_has_been_released():
    leaving = succeeded("a", of_statefulset=True, deleted_at=NOW)
    rig = Rig(
        workload(2, "live", active=False), leaving, failed("b", deleted_at=NOW), running("live")
    )
    assert rig.take() is None
    rig.now += 5
    assert rig.take().pod.name == "a"
    rig.remove("a")
    assert rig.drain() == []


def test_an_owner_whose_patch_failed_long_ago_is_relied_on_again():
    rig = Rig(workload(2, "a b", active=False), exited("a"), running("b"), head_start=0)
    assert rig.drain(refuse="a") == ["a"]
    rig.put(exited("a", serving=False), exited("b"))
    assert rig.drain(after=60) == []
    assert rig.drain(after=120) == ["b"]


@pytest.mark.parametrize("ends_by", ["exit", "grace"])
def test_the_last_owners_head_start_begins_once_the_old_pods_have_stopped(ends_by):
    pods = [stopping(name, of_statefulset=True, serving=True) for name in "ab"]
    rig = Rig(workload(2, "a b"), *pods)
    assert rig.drain() + rig.drain(after=5) + rig.drain(after=15) == ["a"]
    if ends_by == "exit":
        rig.remove("a")
        rig.put(exited("b", of_statefulset=True))
    assert rig.drain(after=10 * (ends_by == "grace")) + rig.drain(after=4.9) == []
    assert rig.drain(after=0.2) == ["b"]


def test_a_namespaces_setting_takes_effect_at_once_and_is_read_before_it_is_acted_on():
    rig = rollout(failed("a", deleted_at=NOW), failed("b", deleted_at=NOW))
    assert rig.drain() == []
    rig.put(Namespace("ml", same_name=True))
    assert rig.take().rule == "same-name"
    rig.put(Namespace("ml", same_name=False))
    assert rig.drain() == []
    rig.put(Namespace("ml", same_name=True))
    rig.server["ml"] = None
    assert rig.drain() == []


@pytest.mark.parametrize("final_delete", [True, False])
def test_a_kubelet_that_started_the_pod_is_awaited_for_five_minutes(final_delete):
    rig = rollout(exited("a", in_grace_period=True, started=True, deleted_at=NOW + 30))
    assert rig.drain() + rig.drain(after=329) == []
    blocked = ("a", "kubelet", "its kubelet to finish with it")
    assert rig.wiring.results[-1].outcome == plan.Outcome({"kubelet": 1}, 0, [blocked])
    if final_delete:
        rig.put(exited("a", started=True))
    assert rig.drain(after=not final_delete) + rig.drain(after=5 * (not final_delete)) == ["a"]


def test_no_head_start_waits_for_nobody():
    pods = [exited(name, in_grace_period=True, started=True, deleted_at=NOW + 30) for name in "ab"]
    assert Rig(workload(2, "a b"), *pods, head_start=0).drain() == ["a", "b"]


def test_the_last_owners_head_start_begins_with_the_last_final_delete():
    late = {"of_statefulset": True, "in_grace_period": True, "started": True}
    rig = Rig(workload(2, "a b"), exited("a", **late), exited("b", of_statefulset=True))
    assert rig.drain() + rig.drain(after=60) == []
    rig.put(exited("a", of_statefulset=True, started=True))
    assert rig.drain() == ["a"]
    rig.remove("a")
    assert rig.drain() + rig.drain(after=4.9) == []
    assert rig.drain(after=0.2) == ["b"]


@pytest.mark.parametrize(
    ("traits", "at_once"),
    [({"of_statefulset": True}, True), ({"same_name": True}, True), ({}, False)],
)
def test_a_group_of_one_waits_for_no_adoption_that_needs_its_name(traits, at_once):
    pod = failed("a", deleted_at=NOW, serving=True, has_controller=True, **traits)
    assert Rig(workload(1, "a"), pod).drain() == ["a"] * at_once


def test_a_reclaimed_pod_stays_while_the_server_has_a_pod_that_the_cache_lacks():
    pod = succeeded("a", deleted_at=NOW, of_statefulset=True)
    rig = Rig(workload(2, holds_quota=True), pod, head_start=0)
    rig.server["new"] = running("new")
    assert rig.drain() == []


def test_a_release_is_cancelled_when_a_new_pod_makes_a_foreign_workload_the_groups_own():
    pods = (failed(name, deleted_at=NOW) for name in "ab")
    rig = Rig(workload(3, made_for_group=False), *pods, head_start=0)
    assert rig.take().rule == "no-workload"
    rig.put(running("new", prebuilt=True))
    assert rig.drain() == []


def test_an_unretriable_pod_is_not_drained_on_the_word_of_a_pod_that_only_the_cache_has():
    drained = failed("a", deleted_at=NOW, drained=True, retriable=False)
    rig = Rig(workload(3, "live"), running("live"), drained, running("heir", retriable=False))
    del rig.server["heir"]
    assert rig.drain() + rig.drain(after=5) == []


def test_a_namespaces_old_setting_is_not_acted_on_while_namespaces_are_out_of_sync():
    rig = Rig(Namespace("ml", same_name=True), workload(2, "b"), running("b"))
    rig.stores["namespaces"].apply(Interrupted())
    rig.put(failed("a", deleted_at=NOW))
    assert rig.drain() == []
    rig.stores["namespaces"].apply(InSync())
    assert rig.drain() == ["a"]


@pytest.mark.parametrize("answer", ["none yet", "an error"])
def test_a_new_list_makes_no_patch_be_forgotten_but_those_that_have_landed(answer):
    rig = rollout(exited("a"))
    assert rig.take()
    if answer == "an error":
        rig.refuses = True
        assert rig.drain() == []
    rig.stores["pods"].apply(Listing())
    rig.put(*rig.server.values())
    rig.stores["pods"].apply(Listed("2"))
    rig.stores["pods"].apply(InSync())
    assert rig.drain() == []


def evicted_batch(**options):
    """A StatefulSet whose pod a has failed, and whose pod b has succeeded. Its pod c is new."""
    stopped = {"deleted_at": NOW, "of_statefulset": True}
    its = workload(3, "a b c", eviction="Preempted", holds_quota=True, reclaimed=(("main", 1),))
    pods = failed("a", **stopped), succeeded("b", **stopped), running("c")
    return its, Rig(its, *pods, **options)


def test_successes_go_first_and_the_failed_pod_once_kueue_has_forgotten_them():
    its, rig = evicted_batch()
    assert rig.drain() + rig.drain(after=60) == []
    rig.put(replace(its, holds_quota=False))
    assert rig.drain() == ["b"]
    rig.remove("b")
    assert rig.drain(after=60) == []
    rig.put(replace(its, holds_quota=False, reclaimed=()))
    assert rig.drain() == ["a"]


@pytest.mark.parametrize(("owners", "sent"), [("a b c", ["b", "a"]), ("b", ["a"])])
def test_no_success_is_sent_after_the_failed_pod_that_keeps_kueue_from_admitting(owners, sent):
    its, rig = evicted_batch(head_start=0)
    rig.put(replace(its, holds_quota=False, owner_uids=owners))
    assert rig.drain() == sent


def test_a_deleted_statefulsets_success_goes_though_no_event_says_so():
    of_db = {"deleted_at": NOW, "of_statefulset": True, "controller": "statefulset/db"}
    its = workload(2, "a", holds_quota=True, reclaimed=(("main", 1),))
    rig = Rig(its, succeeded("a", **of_db), controller("statefulset/db"))
    assert rig.drain() + rig.drain(after=3600) == []
    rig.put(controller("statefulset/db", exists=False))
    assert rig.drain(after=8) == ["a"]


def test_a_harmless_last_owner_outwaits_any_refusal_and_five_minutes_of_failed_reads():
    pod = failed("a", serving=True, started=True, deleted_at=NOW, has_controller=True)
    pod = replace(pod, traits=replace(pod.traits, controller="replicaset/r", parent="deployment/d"))
    rig = Rig(workload(1, "a"), pod, controller(replicas=0), controller("deployment/d"))
    assert [name for _ in range(20) for name in rig.drain(after=100)] == []
    rig.server["deployment/d"] = ApiError(500, "broken")
    assert [name for _ in range(30) for name in rig.drain(after=10)] == []
    assert [name for _ in range(9) for name in rig.drain(after=10)] == ["a"]


def test_a_failed_pods_five_minutes_run_from_the_loss_of_the_quota():
    its = workload(2, "a b", holds_quota=True, reclaimed=(("main", 1),))
    rig = Rig(its, running("a", same_name=True), running("b"))
    assert rig.drain() + rig.drain(after=3600) == []
    rig.put(failed("a", deleted_at=NOW, same_name=True))
    rig.put(replace(its, holds_quota=False))
    assert rig.drain() + rig.drain(after=300) + rig.drain(after=4.9) == []
    assert rig.drain(after=0.2) == ["a"]


@pytest.mark.parametrize("its", [workload(2, "a", deleting=True), workload(2, "a")])
def test_a_slow_kubelet_does_not_use_up_the_head_start(its):
    traits = {"of_statefulset": True, "serving": True, "started": True}
    rig = Rig(its, stopping("a", **traits))
    assert rig.drain() + rig.drain(after=20) == []
    rig.put(failed("a", deleted_at=NOW, **traits))  # a force delete keeps the earlier time
    assert rig.drain() + rig.drain(after=4.9) == []
    assert rig.drain(after=0.2) == ["a"]


def test_a_replacement_that_is_seen_during_the_read_keeps_the_last_owner():
    rig = Rig(workload(2, "a"), exited("a"))
    assert rig.drain() == []
    rig.during_reads = [running("new")]
    assert (rig.drain(after=5) + rig.drain(after=60), rig.during_reads) == ([], [])


@pytest.mark.parametrize("names", ["ab", "ba"])
@pytest.mark.parametrize("role_left", [True, False])
def test_of_two_owners_only_the_release_that_costs_the_workload_says_so(names, role_left):
    traits = {"of_statefulset": True, "serving": True, "started": True}
    pods = [exited(names[0], **traits), stopping(names[1], **traits)]
    rig, costs = Rig(workload(2, "a b"), *pods, *[running("c", role="new")] * role_left), []
    for _ in range(200):
        rig.now += 5
        costs += [release.last_owner for release in iter(rig.take, None)]
    assert costs == [False, True]


def test_the_workload_is_read_after_a_slow_read_of_another_owner():
    its = workload(2, "a live", active=False)
    rig = Rig(replace(its, active=True), exited("a"), running("live"))
    rig.server["g"], rig.pod_read_takes = its, 30
    assert (rig.drain(), rig.reads) == (["a"], ["g", "live", "g"])


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (controller(), 305),
        (ApiError(500, "broken"), 305),
        (controller(replicas=0), 5),
        (controller(replicas=0, readable=False), 5),
    ],
)
def test_the_last_owner_waits_as_long_as_its_controller_may_make_a_pod(answer, seconds):
    rig = Rig(workload(2, "a"), exited("a", controller="replicaset/r"))
    rig.server["replicaset/r"] = answer
    assert rig.drain() + rig.drain(after=seconds - 5) + rig.drain(after=4.9) == []
    assert rig.drain(after=0.2) == ["a"]
    assert bool(rig.failures) == isinstance(answer, ApiError)


def test_a_deactivated_group_goes_when_its_controller_does_unless_the_server_has_a_new_pod():
    pod = exited("a", controller="replicaset/r")
    rig = Rig(workload(1, "a", active=False), pod, controller())
    assert rig.drain() + rig.drain(after=3600) == []
    assert set(rig.reads) == {"replicaset/r"}
    rig.server |= {"replicaset/r": controller(exists=False), "new": running("new")}
    assert rig.drain(after=plan.ASK_AGAIN) == []
    del rig.server["new"]
    rig.put(replace(pod, ended_at=NOW))
    assert rig.drain() == ["a"]


def test_a_group_that_is_only_held_has_no_state():
    rig = Rig(workload(2, "a"), failed("a", deleted_at=NOW))
    assert rig.drain() == []
    assert rig.wiring.remembers() == []


def test_a_change_of_the_pod_itself_cancels_its_release():
    rig = rollout(exited("a"))
    rig.during_reads = [exited("a", serving=False)]
    assert rig.drain() == []


def test_a_change_during_the_first_wait_for_a_turn_costs_no_second_read():
    rig = rollout(exited("a"), running("b"), qps=1)
    assert rig.drain() == ["a"]
    rig.during_waits = [replace(rig.server["g"], queue="another")]
    rig.put(exited("b"))
    assert (rig.drain(), rig.reads, rig.during_waits) == (["b"], ["g", "g"], [])


def test_the_last_owner_still_goes_last_when_its_group_has_given_up_its_turn():
    names = [f"pod-{number:02}" for number in range(40)]
    rig = Rig(workload(40, " ".join(names)), *map(exited, names), head_start=0)
    rig.put(exited("small", group=""))
    assert rig.drain() == [*names[:16], "small", *names[16:]]


def test_a_pod_that_only_a_list_shows_waits_for_its_event():
    rig = Rig(workload(3), withdrawn("a"), head_start=0)
    rig.server["b"] = withdrawn("b")
    assert rig.drain() == ["a"]


@pytest.mark.parametrize(("version", "sent"), [((0, 19, 2), ["a"]), ((0, 16, 9), ["b"])])
def test_a_release_that_rests_on_kueues_version_reads_the_version_again(version, sent):
    success = succeeded("a", deleted_at=NOW, of_statefulset=True)
    rig = Rig(workload(2, "a b"), success, failed("b", deleted_at=NOW, of_statefulset=True))
    rig.kueue = KueueVersion(version)  # the cache still has 0.19.2
    assert rig.drain() == sent


@pytest.mark.parametrize(
    ("led", "other_owner", "sent"),
    [
        ("ml", running("b"), ["a"]),
        ("ml", stopping("b", serving=True), []),
        ("", stopping("b", serving=True), []),
        ("elsewhere", stopping("b", serving=True), ["a"]),
    ],
)
def test_beside_another_controller_an_owner_goes_only_if_a_live_pod_owns_the_workload_too(
    led, other_owner, sent
):
    rig = Rig(workload(2, "a b"), exited("a"), other_owner)
    rig.wiring.cache.led_by_others = frozenset({led})
    assert rig.drain() == sent
    assert rig.wiring.results[-1].outcome.left_to_controller == (() if sent else ("a",))


def test_beside_another_controller_the_cache_is_no_proof_that_an_owner_is_live():
    rig = rollout(exited("a"))
    rig.wiring.cache.led_by_others = frozenset({"ml"})
    rig.server["live"] = exited("live")
    assert rig.drain() == []


def test_the_workload_of_a_pods_other_group_name_is_read_directly():
    rig = Rig(head_start=0)
    rig.kueue = rig.wiring.cache.kueue = KueueVersion((0, 16, 9))
    rig.server["other"] = replace(workload(1, "a"), name="other")
    rig.put(succeeded("a", deleted_at=NOW, labelled_group="other"))
    assert (rig.drain(), rig.reads) == ([], ["g", "other"])
