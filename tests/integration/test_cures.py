"""The printed commands that need no Kueue, run through the real kubectl."""

import json

import pytest

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.objects import KUEUE
from tests.support.command import diagnosed, podfinalizer
from tests.support.shipped import run_printed


def found(stage, name):
    return diagnosed(stage.plane.kubeconfig, stage.namespace)[name]


def paste(stage, advice, *more):
    return run_printed(stage.plane.kubeconfig, " ".join([advice["command"], *more]))


def test_the_workloads_of_vanished_pods_are_cleared_and_a_living_pods_is_not(stage):
    for name in ("gone", "also-gone", "lives"):
        pod = stage.add_pod(name, group="", finalizers=[])
        stage.kueue.admit(stage.namespace, f"pod-{name}", [pod])
        [owner] = stage.workload(f"pod-{name}")["metadata"]["ownerReferences"]
        meta = {"annotations": None, "finalizers": [KUEUE + "resource-in-use"]}
        meta["ownerReferences"] = [owner | {"controller": True}]
        stage.client.patch("workloads", stage.namespace, f"pod-{name}", {"metadata": meta})
    for name in ("gone", "also-gone"):
        stage.client.delete("pods", stage.namespace, name, grace=0)
        wait_for(lambda n=name: "deletionTimestamp" in stage.workload(f"pod-{n}")["metadata"], "GC")
    paste(stage, found(stage, "vanished-pods"))
    left = [each["metadata"]["name"] for each in stage.client.items("workloads", stage.namespace)]
    assert left == ["pod-lives"]


def test_a_workload_with_no_pods_is_cleared(stage):
    stage.kueue.enqueue(stage.namespace, "g", [stage.add_pod("a", group="other")])
    stage.kueue.readmit(stage.namespace, "g", 1)
    paste(stage, found(stage, "no-pods"))
    assert stage.workload() is None


@pytest.mark.parametrize("dearer", [False, True])
def test_a_held_pods_two_cures(stage, dearer):
    stage.add_group("a", "b", serving=False)
    stage.kubelet.fail(stage.namespace, "a", seconds_ago=600)
    stage.delete("a")
    result = podfinalizer(
        "explain", "-ojson", "-n", stage.namespace, KUBECONFIG=stage.plane.kubeconfig
    )
    advice = json.loads(result.stdout)["pods"][0]
    paste(stage, advice["otherwise"]) if dearer else paste(stage, advice, "--yes")
    assert ("a" in stage.held(), stage.workload() is None) == (dearer, dearer)


def test_the_controller_counts_groups_by_diagnosis(stage, run):
    stage.add_group("a", "b", serving=False)
    controller = run().await_ready()
    assert controller.metric("groups_diagnosed") == 0
    stage.kubelet.fail(stage.namespace, "a", seconds_ago=600)
    controller.await_metric("groups_diagnosed", 1, diagnosis="no-replacement")
    controller.await_metric("stuck_quota", 8)
