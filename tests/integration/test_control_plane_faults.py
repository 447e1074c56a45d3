"""Faults of the API server itself, on a control plane of their own."""

import threading

import pytest

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.control_plane import WORKLOAD_CRD, ControlPlane, stop, workload_crd
from tests.support.command import podfinalizer
from tests.support.faults import add_bystanders, assert_unharmed
from tests.support.proxy import Exchange

CRDS = "customresourcedefinitions"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controllers=()) as plane:
        yield plane


def kill_api_server(plane):
    stop(plane.processes.pop("kube-apiserver"), patience=0)


def remove_workload_api(plane):
    plane.client.delete(CRDS, "", WORKLOAD_CRD)
    wait_for(lambda: not plane.client.get(CRDS, "", WORKLOAD_CRD), "the CRD to go")


def test_the_api_server_is_down_at_start_and_then_killed_under_load(plane, stage, run, proxy):
    bystanders, names = add_bystanders(stage), [f"pod-{number}" for number in range(100)]
    stage.add_stuck(*names)
    # The tenth patch waits, with the rest behind it, until the server has been killed again.
    was_killed = threading.Event()
    proxy.inject(Exchange.forward, times=9, verb="patch")
    proxy.inject(lambda exchange: was_killed.wait(60) and exchange.forward(), verb="patch")
    kill_api_server(plane)
    try:
        assert podfinalizer("--once", KUBECONFIG=plane.kubeconfig).returncode == 1
        controller = run("--qps=20", kubeconfig=proxy.kubeconfig)
        assert "API server is up" in controller.await_log("cannot list or watch")["cure"]
        assert (controller.get("/healthz")[0], controller.get("/readyz")[0]) == (200, 503)
    finally:
        plane.start_api_server()
    controller.await_log("released")
    proxy.await_requests(10, verb="patch")
    kill_api_server(plane)
    was_killed.set()
    assert len(controller.released()) < len(names)
    plane.start_api_server()
    stage.await_released(*names)
    assert_unharmed(stage, controller, bystanders)


def test_the_workload_api_is_removed_installed_and_upgraded(plane, stage, run):
    stage.add_group("orphan", "live", group="before", serving=False)
    stage.fail_and_delete("orphan")
    controller = run().await_ready()
    remove_workload_api(plane)
    assert controller.await_log("released", pod="orphan")["rule"] == "no-workload"
    controller.await_log("the API is not installed")
    stage.client.patch("pods", stage.namespace, "live", {"metadata": {"finalizers": None}})
    stage.client.delete("pods", stage.namespace, "live", grace=0)

    # The informer looks for the API only now and then. A direct read must not wait for that.
    plane.install_workload_api(["v1beta1"])
    bystanders = add_bystanders(stage)
    controller.await_metric("cache_objects", 1, resource="workloads")

    upgraded = workload_crd(["v1beta2", "v1beta1"])
    upgraded["spec"]["versions"][1]["served"] = False
    plane.client.patch(CRDS, "", WORKLOAD_CRD, upgraded)
    plane.client.roots["workloads"] = "/apis/kueue.x-k8s.io/v1beta2"
    plane.await_workload_api()
    stage.add_stuck("a")
    stage.await_released("a")
    controller.await_metric("cache_objects", 2, resource="workloads")
    assert_unharmed(stage, controller, bystanders)


def test_workloads_in_a_version_that_we_do_not_know_are_unknown_not_absent(plane, stage, run):
    remove_workload_api(plane)
    plane.install_workload_api(["v9"])
    try:
        bystanders = add_bystanders(stage)
        controller = run()
        assert "served only as v9" in controller.await_log("cannot list or watch")["cause"]
        controller.await_metric("pods_held", 2, reason="workload-unknown")
        assert_unharmed(stage, controller, bystanders)
    finally:
        remove_workload_api(plane)
        plane.install_workload_api()
