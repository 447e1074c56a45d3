"""What a team learns by itself: from its pods' Events, and with rights in its own namespace."""

import json
import re

from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.control_plane import WORKLOAD_CRD, ControlPlane
from tests.support.command import diagnosed, environment, podfinalizer, tuned
from tests.support.shipped import kubectl
from tests.support.stage import POD_RULE, WORKLOAD_RULE, Stage, await_access, token_for
from tests.support.webhook import policy

HASTY = tuned(monitoring__inspector__PERIOD=0.2, monitoring__notices__SETTLING=0.1)


def ask(stage, *args, kubeconfig=None):
    result = podfinalizer(*args, KUBECONFIG=kubeconfig or stage.plane.kubeconfig)
    return result.returncode, " ".join((result.stdout + result.stderr).split())


def add_dead_gang(stage):
    stage.add_group("a", "b", group="gang", serving=False)
    stage.kubelet.fail(stage.namespace, "a", seconds_ago=600)


def test_describe_shows_the_trouble_and_the_metrics_name_the_namespace(stage, run):
    add_dead_gang(stage)
    dry = run("--dry-run", program=HASTY)
    labels = {"namespace": stage.namespace}
    dry.await_metric("groups_in_trouble", 1, diagnosis="no-replacement", **labels)
    wait_for(lambda: dry.metric("api_requests_total", verb="watch") >= 3, "its watches")
    controller = run(program=HASTY)
    wait_for(stage.events, "the Event")
    shown = kubectl(stage.plane.kubeconfig, "describe", "pod", "a", "-n", stage.namespace)
    assert "Warning  GroupInTrouble" in shown
    assert f"podfinalizer explain --group=gang -n {stage.namespace}" in shown
    controller.await_metric("namespace_stuck_quota", 8, resource="nvidia.com/gpu", **labels)
    assert dry.metric("api_requests_total", verb="create") == 0
    stage.kueue.finish(stage.namespace, "gang")
    wait_for(lambda: stage.namespace not in controller.get("/metrics")[1], "the series to go")


def test_a_policy_in_one_namespace_is_named_by_check_an_event_the_log_and_health(launch):
    with ControlPlane(controllers=()) as plane:
        free, guarded = Stage(plane, "a-free"), Stage(plane, "guarded")
        for stage in (free, guarded):
            stage.add_stuck("a")
        kubectl(plane.kubeconfig, "apply", "-f-", stdin=json.dumps(policy("guarded", "false")))
        wait_for(lambda: guarded.patch_is_refused("a"), "the policy")
        code, text = ask(free, "check")
        assert (code, "a-free/a passed" in text, "guarded/a was stopped by guarded" in text) == (
            1,
            True,
            True,
        )

        hasty = tuned(monitoring__inspector__PERIOD=0.2, controller__manager__STALLED_AFTER=8)
        controller = launch(
            [*hasty, "--listen=127.0.0.1:0"], environment(KUBECONFIG=plane.kubeconfig)
        )
        [event] = wait_for(guarded.events, "the Event")
        assert (event["reason"], "have guarded allow" in event["message"]) == (
            "ReleaseRefused",
            True,
        )
        controller.await_metric("groups_blocked", 1, cause="failing")
        assert controller.await_log("due pods are not being released")["group"] == "guarded/g"
        assert controller.get("/healthz") == (200, "no progress in 1 group: 1 failing\n")
        controller.end()

        keeps = {"metadata": {"finalizers": [objects.KUEUE + "resource-in-use"]}}
        plane.client.patch("workloads", "guarded", "g", keeps)
        plane.client.delete("customresourcedefinitions", "", WORKLOAD_CRD)
        wait_for(lambda: "API is being deleted" in ask(free, "check")[1], "check to notice")
        plane.client.patch("workloads", "guarded", "g", {"metadata": {"finalizers": None}})
        wait_for(lambda: "API is gone" in ask(free, "check")[1], "check to notice")


def test_with_rights_in_one_namespace_explain_looks_there_and_says_what_it_cannot_tell(
    stage, tmp_path
):
    client, here, named = stage.client, stage.namespace, {"metadata": {"name": "dev"}}
    client.create("serviceaccounts", here, named)
    client.create("roles", here, named | {"rules": [POD_RULE, WORKLOAD_RULE]})
    subjects = [{"kind": "ServiceAccount", "name": "dev", "namespace": here}]
    client.create(
        "rolebindings",
        here,
        named | {"roleRef": {"kind": "Role", "name": "dev"}, "subjects": subjects},
    )
    await_access(client, f"system:serviceaccount:{here}:dev", here, "", "pods", "list", True)
    config = stage.plane.write_kubeconfig(
        tmp_path / "config", {"token": token_for(client, here, "dev")}
    )
    kubectl(config, "config", "set-context", "--current", f"--namespace={here}")
    add_dead_gang(stage)
    stage.delete("b")
    for args in ((), ("a",)):
        code, text = ask(stage, "explain", *args, kubeconfig=config)
        assert (code, f"only the context's, {here}" in text, "no-replacement" in text) == (
            0,
            True,
            True,
        )
        assert re.search("you may not read all namespaces .*Nodes.*, so some causes", text)
    assert ask(stage, "explain", "-A", kubeconfig=config)[0] == 1


def test_owners_and_nodes_are_read_only_for_a_group_that_does_not_run_whole(stage, proxy):
    template = stage.placed(objects.pod_template("g", 2, serving=True))
    stage.client.create("statefulsets", stage.namespace, objects.statefulset("db", template, 2))
    wait_for(lambda: len(stage.held()) == 2, "its pods")
    stage.kueue.admit(stage.namespace, "g", pods := stage.client.items("pods", stage.namespace))
    for pod in pods:
        stage.kubelet.start(pod)
    assert not diagnosed(proxy.kubeconfig, stage.namespace)
    assert not proxy.seen(resource="statefulsets")
    stage.client.patch("statefulsets", stage.namespace, "db", {"spec": {"replicas": 1}})
    wait_for(lambda: "deletionTimestamp" in stage.pod("db-1")["metadata"], "the scaling")
    assert "is missing" in diagnosed(proxy.kubeconfig, stage.namespace)["silent-node"]["why"]
    stage.client.patch("pods", stage.namespace, "db-1", {"metadata": {"finalizers": None}})
    stage.kubelet.stop(stage.namespace, "db-1")
    command = diagnosed(proxy.kubeconfig, stage.namespace)["too-few-pods"]["command"]
    assert command == f"kubectl scale statefulset/db --replicas=2 -n {stage.namespace}"


def test_the_morning_after_explain_says_who_released_the_pod(stage):
    stage.add_group("a", "b", serving=False)
    stage.fail_and_delete("a")
    assert ask(stage, "release", "a", "--yes", "-n", stage.namespace)[0] == 0
    code, text = ask(stage, "explain", "a", "-n", stage.namespace)
    assert (code, "by rule manual, at the request of admin" in text) == (0, True)
    assert ask(stage, "explain", "never", "-n", stage.namespace)[0] == 2
