"""Settings on a Namespace, and going without the permission to read them."""

import threading

import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import NEVER_TIMES_OUT, STOPS_PATIENTLY, podfinalizer, tuned
from tests.support.stage import ALL_RULES, NAMESPACE_RULE, Stage
from tests.support.webhook import webhook


def annotate(stage, **settings):
    notes = {f"podfinalizer/{name.replace('_', '-')}": value for name, value in settings.items()}
    stage.client.patch("namespaces", "", stage.namespace, {"metadata": {"annotations": notes}})


def add_held(stage, name="a"):
    stage.add_group(name, f"{name}-live", group=name, serving=False)
    stage.fail_and_delete(name)


def test_a_team_opts_in_without_a_restart_and_only_its_namespace_is_asked_for(stage, run, proxy):
    add_held(stage)
    controller = run(kubeconfig=proxy.kubeconfig).await_ready()
    annotate(stage, same_name="yes")
    assert "same-name" in controller.await_log("an object is not valid")["cause"]
    stage.outwait()
    assert "a" in stage.held()
    annotate(stage, same_name="true")
    controller.await_log("released", pod="a", rule="same-name")
    selectors = {request["query"]["fieldSelector"] for request in proxy.seen(resource="namespaces")}
    assert selectors == {f"metadata.name={stage.namespace}"}


def test_under_the_old_roles_all_else_works_and_a_new_permission_is_noticed(stage, run, tmp_path):
    kubeconfig = stage.kubeconfig_with(ALL_RULES, tmp_path)
    annotate(stage, same_name="true")
    add_held(stage)
    add_held(stage, "own")
    own = {"metadata": {"annotations": {"podfinalizer/same-name": "true"}}}
    stage.client.patch("pods", stage.namespace, "own", own)
    controller = run(kubeconfig=kubeconfig, program=tuned(kube__informer__PERMISSION_POLL=0.2))
    controller.await_ready().await_log("released", pod="own")
    stage.outwait()
    assert "a" in stage.held()
    assert controller.metric("watch_restarts_total") == 0
    checked = podfinalizer("check", "-n", stage.namespace, KUBECONFIG=kubeconfig)
    assert checked.returncode == 0
    assert "needed only for the rule namespace-deleted" in " ".join(checked.stdout.split())
    stage.grant([*ALL_RULES, NAMESPACE_RULE])
    stage.await_released("a")


def test_while_namespaces_cannot_be_read_only_the_rules_that_read_them_wait(stage, run, proxy):
    stage.add_group("a", serving=False)
    stage.fail_and_delete("a")
    stage.add_stuck("b", group="web")
    proxy.inject(lambda exchange: exchange.answer(500), resource="namespaces")
    run("--abandoned-after=0", "--head-start=0", kubeconfig=proxy.kubeconfig)
    stage.await_released("b")
    stage.outwait()
    assert "a" in stage.held()
    proxy.heal()
    stage.await_released("a")


def test_the_record_says_why_and_what_it_cost(stage, run):
    stage.add_group("a", "b")
    workload = stage.workload()["metadata"]["uid"]
    stage.kueue.evict(stage.namespace, "g", ["a", "b"], "Preempted")
    for name in "ab":
        stage.kubelet.stop(stage.namespace, name)
    rehearsal = run("--head-start=0", "--dry-run").await_log("would release", pod="b")
    flags = ("--head-start=0", "--disable-rule=drained", "--abandoned-after=1m")
    controller = run(*flags, program=STOPS_PATIENTLY)
    policy = {"disabled_rules": "drained", "abandoned_after_seconds": 60, "head_start_seconds": 0}
    controller.await_log("starting", **policy)
    about = {"phase": "Succeeded", "eviction": "WorkloadEvictedDueToPreempted"}
    about |= {"workload_uid": workload, "cluster_queue": "gpus"}
    assert (
        controller.await_log("released", pod="a", last_owner=False, **about)["stuck_seconds"] >= 0
    )
    last = controller.await_log("released", pod="b", last_owner=True, **about)
    assert "loses its Workload" in last["cost"] == rehearsal["cost"]
    controller.await_metric("last_owner_releases_total", 1)
    wait_for(lambda: len(stage.events()) == 2, "the Events")
    told = {e["involvedObject"]["name"]: "last owner" in e["message"] for e in stage.events()}
    assert told == {"a": False, "b": True}
    controller.process.terminate()
    controller.await_log("stopped")


@pytest.mark.parametrize("obstacle", ["slow", "429"])
def test_one_namespaces_webhook_keeps_no_other_waiting(stage, plane, run, obstacle):
    other, asked, over = Stage(plane, f"{stage.namespace}-other"), [], threading.Event()
    stage.add_single("probe", *(f"pod-{number}" for number in range(12)))

    def review(pod):
        if pod["metadata"].get("finalizers"):
            return {"allowed": False}  # the probe
        asked.append(pod)
        if obstacle == "slow":
            over.wait(60)
        later = {"code": 429, "message": "later", "details": {"retryAfterSeconds": 60}}
        return {"allowed": False, "status": later}

    with webhook(stage, "probe", review):
        controller = run("-n", other.namespace, program=NEVER_TIMES_OUT)
        wait_for(lambda: len(asked) >= (8 if obstacle == "slow" else 1), "the first patches")
        other.add_single("urgent")
        other.await_released("urgent", timeout=30)  # which is less than it was told to wait
        failures = controller.metric("release_failures_total")
        over.set()
    assert obstacle != "slow" or failures == 0  # none has timed out
