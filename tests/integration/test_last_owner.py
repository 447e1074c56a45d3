"""The last owner asks its ReplicaSet or StatefulSet, and the server's clock times every wait."""

import json

import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import podfinalizer, skewed, tuned
from tests.support.shipped import kubectl
from tests.support.stage import ALL_RULES, OWNER_RULE

OFTEN = tuned(controller__planner__ASK_AGAIN=0.2)
KINDS = pytest.mark.parametrize("resource", ["replicasets", "statefulsets"])


def explained(stage, *flags, stdin=None):
    flags = ("explain", "-ojson", "-n", stage.namespace, *flags)
    result = podfinalizer(*flags, stdin=stdin, KUBECONFIG=stage.plane.kubeconfig)
    [pod] = json.loads(result.stdout)["pods"]
    return pod["action"], pod["wait"], pod["awaits"]


def dump(stage):
    kinds = "pods,workloads.kueue.x-k8s.io,replicasets,statefulsets"
    return kubectl(stage.plane.kubeconfig, "get", kinds, "-n", stage.namespace, "-ojson")


@KINDS
def test_it_stays_while_its_owner_wants_pods(stage, run, proxy, resource):
    stage.add_orphans(resource)
    controller = run("--head-start=100ms", kubeconfig=proxy.kubeconfig, program=OFTEN)
    stage.await_released("g-0")
    proxy.await_requests(len(proxy.seen(resource=resource)) + 5, verb="get", resource=resource)
    assert stage.held() == {"g-1"}
    waiting = ("release", "replacement", "Kueue to adopt a replacement")
    assert explained(stage) == explained(stage, "-f-", stdin=dump(stage)) == waiting
    swept = podfinalizer("--once", "-n", stage.namespace, KUBECONFIG=stage.plane.kubeconfig)
    assert (swept.returncode, "held 1 pod (1 replacement)" in swept.stdout) == (0, True)
    stage.client.patch(resource, stage.namespace, "g", {"spec": {"replicas": 0}})
    controller.await_log("released", pod="g-1", last_owner=True)


@KINDS
def test_a_deactivated_group_goes_with_its_owner(stage, run, proxy, resource):
    stage.add_orphans(resource)
    stage.client.patch("workloads", stage.namespace, "g", {"spec": {"active": False}})
    run("--head-start=100ms", kubeconfig=proxy.kubeconfig, program=OFTEN)
    stage.await_released("g-0")
    proxy.await_requests(len(proxy.seen(resource=resource)) + 5, verb="get", resource=resource)
    assert explained(stage) == ("hold", None, None)
    proxy.inject(lambda exchange: exchange.answer(500), resource=resource)
    stage.client.delete(resource, stage.namespace, "g")
    wait_for(lambda: not stage.client.get(resource, stage.namespace, "g"), "the owner to go")
    assert explained(stage)[0] == "release"
    proxy.await_requests(len(proxy.seen(resource=resource)) + 5, verb="get", resource=resource)
    assert stage.held() == {"g-1"}
    proxy.heal()
    stage.await_released("g-1")


def test_without_the_permission_it_goes_after_its_head_start_and_check_says_so(
    stage, run, tmp_path
):
    stage.add_orphans("replicasets")
    kubeconfig = stage.kubeconfig_with(ALL_RULES, tmp_path)
    assert OWNER_RULE not in ALL_RULES
    checked = podfinalizer("check", "-n", stage.namespace, KUBECONFIG=kubeconfig)
    assert checked.returncode == 0
    assert "only for keeping a Workload while" in " ".join(checked.stdout.split())
    run("--head-start=100ms", kubeconfig=kubeconfig).await_log(
        "released", pod="g-1", last_owner=True
    )


@pytest.mark.parametrize("skew", [600, -600])
def test_a_wrong_clock_changes_no_release(stage, run, skew):
    stage.add_group("stopping", "live")
    stage.delete("stopping")
    stage.kubelet.set_status(stage.namespace, "stopping", {"phase": "Succeeded"})
    for name, after in {"soon": "1s", "later": "5m"}.items():
        stage.add_group(name, group=name, serving=False)
        notes = {"metadata": {"annotations": {"podfinalizer/abandoned-after": after}}}
        stage.client.patch("pods", stage.namespace, name, notes)
        stage.fail_and_delete(name)
    controller = run("--head-start=100ms", program=skewed(skew))
    assert controller.await_log("released", pod="soon")["stuck_seconds"] in range(1, 120)
    stage.outwait()
    assert stage.held() == {"stopping", "live", "later"}
