"""Every command reads Kueue's version from Kueue's Deployment."""

import json

import pytest

from podfinalizer.sandbox import objects, wait_for
from tests.support.command import podfinalizer, tuned
from tests.support.stage import ALL_RULES


@pytest.fixture
def flag(stage):
    return f"--kueue-deployment={stage.namespace}/kueue"


def install(stage, tag):
    """Or upgrades, and waits for the rollout."""
    template = objects.pod_template("", 1) | {"metadata": {"labels": {}}}
    template["spec"]["containers"] = [{"name": "manager", "image": f"example.com/kueue:{tag}"}]
    body = objects.deployment("kueue", template, 0)
    if stage.client.get("deployments", stage.namespace, "kueue"):
        stage.client.patch("deployments", stage.namespace, "kueue", {"spec": body["spec"]})
    else:
        stage.client.create("deployments", stage.namespace, body)

    def is_rolled_out():
        found = stage.client.get("deployments", stage.namespace, "kueue")
        return found["status"].get("observedGeneration") == found["metadata"]["generation"]

    wait_for(is_rolled_out, "the rollout")


def add_evicted_batch_group(stage):
    """Its success may go only if Kueue admits no group that lacks a pod."""
    notes = {"metadata": {"annotations": {"podfinalizer/same-name": "true"}}}
    stage.add_group("success", "failure", serving=False)
    for name in ("success", "failure"):
        stage.client.patch("pods", stage.namespace, name, notes)
    stage.client.patch("workloads", stage.namespace, "g", {"status": {"admission": None}}, "status")
    stage.kubelet.fail(stage.namespace, "failure")
    stage.exit("success")


def ask(stage, *args, kubeconfig=None):
    kubeconfig = kubeconfig or stage.plane.kubeconfig
    result = podfinalizer(*args, "-n", stage.namespace, KUBECONFIG=kubeconfig)
    assert result.returncode == 0, result.stdout + result.stderr
    return " ".join(result.stdout.split())


def test_the_controller_holds_a_success_until_kueue_is_known_to_be_new_enough(stage, run, flag):
    add_evicted_batch_group(stage)
    controller = run(flag, program=tuned(controller__kueue_version__PERIOD=0.2))
    unknown = controller.await_log("Kueue's version is not known")
    assert "there is no Deployment" in unknown["cause"]
    assert "keeps its Succeeded pods" in unknown["consequence"]
    install(stage, "v0.16.9")
    assert "lacks a pod" in controller.await_log("found Kueue", version="0.16.9")["consequence"]
    stage.outwait()
    assert "success" in stage.held()
    install(stage, "v0.19.2")
    controller.await_log("found Kueue", version="0.19.2", consequence=None)
    controller.await_log("released", pod="success", rule="same-name")


@pytest.mark.parametrize(("tag", "is_new"), [("v0.16.9", False), ("v0.19.2", True)])
def test_explain_release_and_once_go_by_the_version_too(stage, flag, tag, is_new):
    add_evicted_batch_group(stage)
    install(stage, tag)
    pods = json.loads(ask(stage, "explain", "-ojson", flag))["pods"]
    [success] = [pod for pod in pods if pod["name"] == "success"]
    assert success["reason"] == ("same-name" if is_new else "counted")
    assert is_new or flag in success["command"]
    [offer] = json.loads(ask(stage, "release", "success", "--dry-run", "-ojson", flag))["pods"]
    assert ("reclaimable" not in offer["costs"]) == is_new
    ask(stage, "--once", "--head-start=0", flag)
    assert ("success" not in stage.held()) == is_new


def test_check_says_which_kueue_it_found_and_what_follows(stage, flag, tmp_path):
    assert "warn Kueue's version is not known, since there is no" in ask(stage, "check", flag)
    for tag, said in {
        "main": "is 'example.com/kueue:main': only releases that are safe on every Kueue",
        "v0.16.9": "ok found Kueue 0.16.9: this Kueue can admit a group that lacks a pod",
        "v0.19.0": "warn found Kueue 0.19.0. podfinalizer was not tested beside it",
    }.items():
        install(stage, tag)
        assert said in ask(stage, "check", flag)
    kubeconfig = stage.kubeconfig_with(ALL_RULES, tmp_path)
    assert "/kueue is forbidden" in ask(stage, "check", flag, kubeconfig=kubeconfig)
