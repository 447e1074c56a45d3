"""The last owner asks its ReplicaSet or StatefulSet, and the server's clock times every wait."""

import json

import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import podfinalizer, skewed, tuned
from tests.support.shipped import kubectl
from tests.support.stage import ALL_RULES, OWNER_RULE

OFTEN = tuned(core__plan__ASK_AGAIN=0.2)
KINDS = pytest.mark.parametrize("resource", ["replicasets", "statefulsets"])


def explained(stage, *flags, stdin=None):
    flags = ("explain", "-ojson", "-n", stage.namespace, *flags)
    result = podfinalizer(*flags, stdin=stdin, KUBECONFIG=stage.plane.kubeconfig)
    [pod] = json.loads(result.stdout)["pods"]
    return pod["action"], pod["wait"], pod["awaits"]


def dump(stage):
    kinds = "pods,workloads.kueue.x-k8s.io,deployments,replicasets,statefulsets"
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
    flags, hasty = ("--once", "-n", stage.namespace), tuned(commands__sweep__WAIT_FOR_BLOCK=1)
    swept = podfinalizer(*flags, program=hasty, KUBECONFIG=stage.plane.kubeconfig)
    assert (swept.returncode, swept.stdout.splitlines()) == (
        0,
        [
            "Released 0 pods, held 1 pod (1 replacement), 0 failed.",
            f"{stage.namespace}/g-1 waits for {waiting[2]} (the wait `replacement`).",
            "The sweep has not finished. Run it again later, or install the controller.",
        ],
    )
    stage.client.patch(resource, stage.namespace, "g", {"spec": {"replicas": 0}})
    controller.await_log("released", pod="g-1", last_owner=True)


def test_once_goes_on_until_the_last_owner_has_an_heir(stage, run, proxy):
    stage.add_orphans("replicasets")
    patient = tuned(core__plan__ASK_AGAIN=0.2, commands__sweep__WAIT_FOR_BLOCK=3600)
    sweep = run("--once", "--head-start=100ms", kubeconfig=proxy.kubeconfig, program=patient)
    stage.await_released("g-0")
    proxy.await_requests(
        len(proxy.seen(resource="replicasets")) + 5, verb="get", resource="replicasets"
    )
    heir = stage.add_pod("heir")["metadata"]
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": "heir", "uid": heir["uid"]}]
    owners += stage.workload()["metadata"]["ownerReferences"]
    stage.client.patch("workloads", stage.namespace, "g", {"metadata": {"ownerReferences": owners}})
    assert sweep.process.wait(60) == 0
    assert sweep.await_log("released", pod="g-1")["last_owner"] is False


def test_once_goes_on_while_its_own_patches_make_more_pods_due(stage, run):
    stage.add_stuck("a")
    sweep = run("--once", "--head-start=1h")
    sweep.await_log("released", pod="a")
    stage.add_pod("b")
    stage.exit("b")
    sweep.await_log("released", pod="b")


def test_the_deployment_answers_for_a_replicaset_that_wants_no_pods(stage, run, proxy):
    stage.add_orphans("deployments")
    controller = run("--head-start=100ms", kubeconfig=proxy.kubeconfig, program=OFTEN)
    stage.await_released("g-0")
    proxy.await_requests(
        len(proxy.seen(resource="deployments")) + 5, verb="get", resource="deployments"
    )
    waiting = ("release", "replacement", "Kueue to adopt a replacement")
    assert explained(stage) == explained(stage, "-f-", stdin=dump(stage)) == waiting
    recreate = {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}
    stage.client.patch("deployments", stage.namespace, "d", recreate)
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
