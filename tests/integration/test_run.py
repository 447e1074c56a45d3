"""The controller as a process, on a healthy API server."""

import signal

import pytest

from podfinalizer.objects.pods import FINALIZER
from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.objects import KUEUE
from tests.support.command import NEVER_TIMES_OUT, podfinalizer, tuned
from tests.support.stage import POD_RULE, Stage
from tests.support.webhook import refusing, webhook


def once(stage, *flags, kubeconfig=None):
    kubeconfig = kubeconfig or stage.plane.kubeconfig
    return podfinalizer("--once", "-n", stage.namespace, *flags, KUBECONFIG=kubeconfig)


def test_the_demo_comes_true_and_leaves_nothing_behind(tmp_path):
    result = podfinalizer("demo", TMPDIR=tmp_path)
    assert result.returncode == 0, result.stderr
    *stories, end = result.stdout.split("\n== ")[1:]
    for story in stories:
        before, after = story.split("podfinalizer runs:")
        assert ("<- stuck" in before, "released" in after, "Running" in after) == (True,) * 3
        assert "Terminating" not in after
    assert (len(stories), "No group is in trouble" in end, "waiting" in end) == (3, True, False)
    assert list(tmp_path.iterdir()) == []


def test_a_release_is_one_patch_one_line_and_one_event(stage, run, proxy):
    stage.add_group("live", group="g")
    other = "example.com/other"
    pod = stage.add_pod("a", finalizers=[other, FINALIZER])
    stage.kueue.adopt(stage.namespace, "g", [pod])
    controller = run(kubeconfig=proxy.kubeconfig).await_ready()
    stage.exit("a")
    [event] = wait_for(stage.events, "the Event")
    assert "serving-gone" in event["message"]
    assert stage.pod("a")["metadata"]["finalizers"] == [other]
    [line] = wait_for(lambda: controller.logged("released"), "the log line")
    about = {"pod": "a", "uid": pod["metadata"]["uid"], "group": "g", "rule": "serving-gone"}
    assert about.items() <= line.items()
    named = [(r["verb"], r["name"]) for r in proxy.requests if r["name"] or r["verb"] == "create"]
    named = [request for request in named if request != ("get", "kueue-controller-manager")]
    assert named == [("get", "g"), ("patch", "a"), ("create", "")]


def test_an_evicted_pod_waits_for_its_kubelets_final_delete(stage, run):
    stage.add_group("a", "b")
    run("--head-start=1h").await_ready()
    stage.kueue.evict(stage.namespace, "g", ["a", "b"], "Preempted")
    pod = stage.kubelet.set_status(stage.namespace, "a", {"phase": "Succeeded"})
    stage.outwait()
    assert stage.held() == {"a", "b"}
    stage.kubelet.final_delete(pod)
    stage.await_released("a")
    assert stage.held() == {"b"}


def test_a_failed_pod_keeps_its_workload_until_the_replacement_is_adopted(stage, run):
    stage.add_group("old", serving=False)
    uid = stage.workload()["metadata"]["uid"]
    stage.fail_and_delete("old")
    new = stage.add_pod("new", serving=False)
    run("--head-start=0").await_ready()
    stage.outwait()
    assert "old" in stage.held()
    stage.kueue.adopt(stage.namespace, "g", [new])
    stage.await_released("old")
    wait_for(lambda: len(stage.workload()["metadata"]["ownerReferences"]) == 1, "the collector")
    assert stage.workload()["metadata"]["uid"] == uid


def test_the_last_owner_of_a_deactivated_workload_goes_once_it_is_reactivated(stage, run):
    stage.add_group("a", "b")
    stage.client.patch("workloads", stage.namespace, "g", {"spec": {"active": False}})
    stage.exit("a", "b")
    run("--head-start=0")
    stage.await_released("a")
    stage.outwait()
    assert stage.held() == {"b"}
    stage.client.patch("workloads", stage.namespace, "g", {"spec": {"active": True}})
    wait_for(lambda: stage.workload() is None, "the collector to free the quota")


def test_a_lagging_cache_patches_once_and_never_a_newer_pod(stage, run, proxy):
    stage.add_stuck("a")

    def replace_it_first(exchange):
        stage.client.patch("pods", stage.namespace, "a", {"metadata": {"finalizers": None}})
        stage.add_pod("a")
        exchange.forward()

    proxy.mute("pods")
    proxy.inject(replace_it_first, verb="patch")
    controller = run("--log-level=debug", kubeconfig=proxy.kubeconfig)
    controller.await_log("already gone", pod="a")
    stage.client.delete("workloads", stage.namespace, "g")  # has the group decided again
    controller.await_metric("cache_objects", 0, resource="workloads")
    assert "a" in stage.held()
    assert (len(proxy.seen(verb="patch")), controller.released()) == (1, [])


def test_a_workload_that_the_watch_has_missed_still_counts(stage, run, proxy):
    proxy.mute("workloads")
    run(kubeconfig=proxy.kubeconfig).await_ready()
    stage.add_group("a", "b", serving=False)
    stage.exit("a")
    proxy.await_requests(1, verb="get", resource="workloads", name="g")
    stage.add_pod("later", group="")
    stage.exit("later")
    stage.await_released("later")
    assert stage.held() == {"a", "b"}


def test_odd_objects_hold_up_only_themselves(stage):
    for group, spec in {
        "count": {"podSets": [{"name": "worker", "count": "one"}]},
        "shape": 7,
    }.items():
        stage.add_group(f"{group}-old", f"{group}-new", group=group, serving=False)
        stage.client.patch("workloads", stage.namespace, group, {"spec": spec})
        stage.fail_and_delete(f"{group}-old")
    stage.add_pod("path", annotations={KUEUE + "pod-group-name": "count/status?x=../\n"})
    stage.fail_and_delete("path")
    result = once(stage)
    assert "Released 1 pod (1 no-workload)" in result.stdout
    assert "1 awaiting-replacement" in result.stdout
    assert "1 workload-unknown" in result.stdout


def test_once_waits_out_head_starts_and_records_its_events(stage):
    stage.add_group("a", "b")
    stage.exit("a", "b")
    result = once(stage, "--head-start=300ms")
    summary = "Released 2 pods (2 serving-gone), held 0 pods, 0 failed.\n"
    summary += "That costs 1 group the Workload.\n"
    assert (result.returncode, result.stdout) == (0, summary)
    assert (stage.held(), len(stage.events())) == (set(), 2)


def test_once_exits_1_if_a_release_fails_and_still_does_the_rest(stage):
    stage.add_stuck("a", "b")
    with webhook(stage, "a", refusing("a")):
        result = once(stage)
    assert (result.returncode, stage.held()) == (1, {"a", "g-live"})
    assert "1 failed" in result.stdout


def test_once_fails_fast_when_it_cannot_read(stage, tmp_path):
    stage.add_stuck("a")
    user = {"token": stage.add_account([POD_RULE])}
    result = once(stage, kubeconfig=stage.plane.write_kubeconfig(tmp_path / "config", user))
    assert (result.returncode, stage.held()) == (1, {"a", "g-live"})
    assert "cannot read workloads: 403" in result.stderr


def test_a_dry_run_says_each_release_once_and_writes_nothing(stage, run, proxy):
    stage.add_stuck("a")
    controller = run("--leader-elect", kubeconfig=proxy.kubeconfig, PODFINALIZER_DRY_RUN="true")
    controller.await_log("would release", pod="a")
    stage.add_pod("b")
    stage.exit("b")
    controller.await_log("would release", pod="b")
    assert len(controller.logged("would release")) == 2
    assert {request["verb"] for request in proxy.requests} == {"get", "list", "watch"}


def test_only_the_chosen_namespaces_and_rules_are_acted_on(stage, plane):
    second, other = (Stage(plane, f"{stage.namespace}-{suffix}") for suffix in "bc")
    for each in (stage, second, other):
        each.add_stuck("a")
    stage.add_group("b", group="batch", serving=False)
    stage.fail_and_delete("b")
    assert once(stage, "-n", second.namespace, "--disable-rule=serving-gone").returncode == 0
    assert stage.held() == {"a", "b", "g-live"}
    once(stage, "-n", second.namespace, "--abandoned-after=0", "--head-start=0")
    assert [each.held() for each in (stage, second, other)] == [{"g-live"}] * 2 + [{"a", "g-live"}]


def test_managed_only_leaves_the_filtering_to_the_server(stage):
    stage.add_stuck("labelled", "bare")
    unlabel = {"metadata": {"labels": {KUEUE + "managed": None}}}
    stage.client.patch("pods", stage.namespace, "bare", unlabel)
    once(stage, "--managed-only")
    assert stage.held() == {"bare", "g-live"}
    once(stage)
    assert stage.held() == {"g-live"}


def test_one_groups_pods_are_patched_in_parallel_past_a_hanging_one(stage, run, proxy):
    stage.add_stuck("a", "b", "c")
    proxy.inject(lambda exchange: proxy.closing.wait(), verb="patch", name="a")
    run("--workers=2", kubeconfig=proxy.kubeconfig, program=NEVER_TIMES_OUT)
    stage.await_released("b", "c")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_while_a_patch_hangs_and_the_lease_is_left_to_run_out(
    stage, run, proxy, stop
):
    stage.add_stuck("a", "b")
    for hanging in ({"name": "b"}, {"resource": "events"}):
        proxy.inject(lambda exchange: proxy.closing.wait(), **hanging)
    flags = ("--leader-elect", f"--lease={stage.namespace}/l")
    waits_for_its_log = tuned(kube__api___READ_TIMEOUT=3600, cli__run___LOG_PATIENCE=60)
    controller = run(*flags, kubeconfig=proxy.kubeconfig, program=waits_for_its_log)
    proxy.await_requests(1, verb="patch", name="b")
    proxy.await_requests(1, resource="events")
    controller.process.send_signal(stop)
    assert controller.process.wait(timeout=10) == 0  # the grace period of Kueue's pod
    assert controller.await_log("sent, but stopped before the answer")["pod"] == "b"
    assert stage.client.get("leases", stage.namespace, "l")["spec"]["holderIdentity"]
