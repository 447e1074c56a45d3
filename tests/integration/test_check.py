"""`check` and `explain` against a cluster."""

import json
import re

import pytest

from podfinalizer.sandbox.control_plane import free_ports
from tests.support import cases
from tests.support.command import MODULE, environment, podfinalizer, skewed
from tests.support.stage import POD_RULE
from tests.support.webhook import NAME, refusing, webhook


def ask(stage, *args, kubeconfig=None):
    kubeconfig = kubeconfig or stage.plane.kubeconfig
    result = podfinalizer(*args, "-n", stage.namespace, "--kubeconfig", kubeconfig)
    return result.returncode, " ".join((result.stdout + result.stderr).split())


def test_check_passes_and_changes_nothing(stage):
    stage.add_stuck("a")
    code, text = ask(stage, "check")
    assert code == 0
    assert "kueue.x-k8s.io/v1beta2" in text
    assert f"patch of {stage.namespace}/a passed" in text
    assert "a" in stage.held()


def test_check_and_the_metrics_show_a_dry_run(stage, run):
    assert "this is a dry run" in ask(stage, "check", "--dry-run")[1]
    assert "this is a dry run" not in ask(stage, "check")[1]
    assert (run("--dry-run").metric("dry_run"), run().metric("dry_run")) == (1, 0)


@pytest.mark.parametrize(("also", "code"), [("", 0), ("-n{}", 1)])
def test_two_leaders_fail_the_check_only_if_they_share_a_namespace(stage, launch, also, code):
    scopes = {"one": [f"-n{stage.namespace}"], "two": ["-nelsewhere", also.format(stage.namespace)]}
    for name, flags in scopes.items():
        stage.add_free_lease(name)
        command = [
            *MODULE,
            "--leader-elect",
            f"--lease={stage.namespace}/{name}",
            *filter(None, flags),
        ]
        launch(command, environment(KUBECONFIG=stage.plane.kubeconfig)).await_log("leading")
    result, text = ask(stage, "check")
    assert (result, f"two controllers act in {stage.namespace}" in text) == (code, bool(code))


def test_check_says_when_it_had_no_pod_to_try(stage):
    code, text = ask(stage, "check")
    assert code == 0
    assert "warn admission was not tested" in text


def test_check_names_each_missing_permission_and_fails_only_for_needed_ones(stage, tmp_path):
    kubeconfig = stage.plane.write_kubeconfig(tmp_path / "config", {"token": stage.add_account()})
    assert ask(stage, "check", kubeconfig=kubeconfig)[0] == 0
    assert ask(stage, "check", "--leader-elect", kubeconfig=kubeconfig)[0] == 1
    stage.grant([POD_RULE])
    code, text = ask(stage, "check", kubeconfig=kubeconfig)
    assert code == 1
    assert "fail may not watch workloads" in text
    assert "warn may not create events" in text
    assert "Cure: grant `watch` on `workloads`" in text


def test_check_names_the_webhook_that_refuses_or_is_down(stage):
    stage.add_stuck("a")
    for review, cure in ((refusing("a"), "allow the removal"), (None, "back up")):
        with webhook(stage, "a", review):
            code, text = ask(stage, "check")
        assert code == 1
        assert f"stopped by {NAME}" in text
        assert cure in text


def test_no_server_and_a_wrong_token_each_get_their_cure(stage, tmp_path):
    nowhere = f"https://127.0.0.1:{free_ports(1)[0]}"
    for server, token, status, said in [
        (nowhere, "s3cret", 1, "cannot reach"),
        (None, "s3cret", 1, "renew the credentials"),
        (None, "s3cret\nmore", 2, "characters that no token has"),
    ]:
        kubeconfig = stage.plane.write_kubeconfig(tmp_path / "config", {"token": token}, server)
        for command in ("check", "explain"):
            code, text = ask(stage, command, kubeconfig=kubeconfig)
            assert (code, said in text, "s3cret" in text) == (status, True, False)


def test_explain_only_reads_and_agrees_with_the_servers_own_lists(stage, proxy, tmp_path):
    stage.add_stuck("a")
    files = []
    for resource in ("pods", "workloads"):
        listed = stage.client.api.request("list", stage.client.path(resource, stage.namespace))
        (tmp_path / resource).write_bytes(listed)
        files += ["-f", tmp_path / resource]
    for source in (files, []):
        _, text = ask(stage, "explain", "-o", "json", *source, kubeconfig=proxy.kubeconfig)
        assert cases.given(json.loads(text)) == {"a": "release serving-gone", "g-live": "hold live"}
    assert {request["verb"] for request in proxy.requests} == {"get", "list"}


def test_explain_without_access_to_workloads_holds_and_says_why(stage, tmp_path):
    stage.add_stuck("a")
    user = {"token": stage.add_account([POD_RULE])}
    kubeconfig = stage.plane.write_kubeconfig(tmp_path / "config", user)
    code, text = ask(stage, "explain", kubeconfig=kubeconfig)
    assert code == 0
    assert "held: workload-unknown" in text
    assert re.search("you may not read [^;]*Workloads[^;]*, so some causes cannot be told", text)
    assert "podfinalizer check" in text


@pytest.mark.parametrize("skew", [600, -600])
def test_a_wrong_clock_misleads_neither_check_nor_explain(stage, run, skew):
    lease = f"--lease={stage.namespace}/l"
    stage.add_free_lease("l")
    run("--leader-elect", lease, program=skewed(-skew)).await_log("leading")
    stage.add_group("a", "b", serving=False)
    stage.kubelet.fail(stage.namespace, "a", seconds_ago=0 if skew > 0 else 300)
    options = {"program": skewed(skew), "KUBECONFIG": stage.plane.kubeconfig}
    assert (
        "a controller is at work"
        in podfinalizer("check", lease, "-n", stage.namespace, **options).stdout
    )
    said = podfinalizer("explain", "-n", stage.namespace, **options).stdout
    assert ("No group is in trouble" in said) == (skew > 0)
