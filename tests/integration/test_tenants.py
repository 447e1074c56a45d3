"""Pods that any tenant can create, and that must not stop or swell the controller."""

import json

import pytest
from msgspec import Raw

from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.control_plane import ControlPlane
from tests.support.command import memory, podfinalizer
from tests.support.stage import each

MIB = 1 << 20


@pytest.fixture(scope="module")
def plane():
    """One of their own, since these pods would slow the other tests down."""
    with ControlPlane(controllers=()) as plane:
        yield plane


def bare_pod(name, **metadata):
    return {"metadata": {"name": name, **metadata}, "spec": objects.pod_template("", 1)["spec"]}


def add_deep(stage, name, **metadata):
    entry = {"manager": "x", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    text = json.dumps(bare_pod(name, managedFields=[{**entry, "fieldsV1": "@"}], **metadata))
    deep = '{"f:a":' * 1200 + "{}" + "}" * 1200
    target = stage.client.path("pods", stage.namespace)
    body = Raw(text.replace('"@"', deep).encode())
    assert b'{"f:a":' * 1200 in stage.client.api.request("create", target, body=body)


def test_a_deeply_nested_pod_costs_nothing_in_a_list_or_a_watch(stage, run):
    add_deep(stage, "listed")
    stage.add_stuck("a")
    for command in ("explain", "check"):
        result = podfinalizer(command, "-n", stage.namespace, KUBECONFIG=stage.plane.kubeconfig)
        assert (result.returncode, result.stderr) == (0, "")
    controller = run()
    stage.await_released("a")
    add_deep(stage, "watched", finalizers=[objects.KUEUE + "managed"])
    stage.delete("watched")
    controller.await_log("released", pod="watched")
    assert controller.metric("watch_restarts_total") == 0


def test_a_pod_that_cannot_be_read_is_named_and_holds_up_only_its_group(stage, run, proxy):
    def spoil(exchange, line):
        if b'"name":"odd"' in line and exchange.resource == "pods":
            line = line.replace(b'"creationTimestamp":"', b'"creationTimestamp":"x')
        exchange.send_chunk(line)

    controller = run("--abandoned-after=0", "--head-start=0", kubeconfig=proxy.kubeconfig)
    controller.await_ready()
    proxy.on_line = spoil
    stage.add_group("done", "odd", serving=False)
    stage.exit("done", "odd")
    assert (
        "creationTimestamp" in controller.await_log("an object is not valid", name="odd")["cause"]
    )
    stage.outwait()
    assert stage.held() == {"done", "odd"}


def test_the_peak_does_not_depend_on_the_size_of_pods_that_are_dropped(stage, run):
    notes = {"example.com/large": "x" * 250_000}
    pods = (bare_pod(f"large-{number}", annotations=notes) for number in range(1100))
    each(lambda pod: stage.client.create("pods", stage.namespace, pod) and None, pods)
    stage.add_single("z")
    controller = run()
    controller.await_log("released", pod="z")
    assert memory(controller, "VmHWM") < 128 * MIB


def test_long_names_are_neither_kept_nor_logged_and_stay_apart(stage, run):
    controller = run("--qps=0").await_ready()
    before = memory(controller, "VmRSS")

    def live_and_die(number):
        notes = {objects.KUEUE + "pod-group-name": "x" * 250_000 + str(number)}
        stage.add_pod(f"pod-{number}", annotations=notes)
        stage.fail_and_delete(f"pod-{number}")

    each(live_and_die, range(200))
    wait_for(lambda: len(controller.lines) > 200 and len(controller.released()) == 200, "releases")
    assert len({line["group"] for line in controller.logged("released")}) == 200
    assert max(map(len, controller.lines)) < 1000
    assert memory(controller, "VmRSS") - before < 20 * MIB  # of the 48 MiB of names
