"""What the owner of a stuck group sees in `kubectl describe`, through the shipped roles."""

import json

import pytest

from podfinalizer.sandbox import objects, wait_for
from tests.e2e.scenes import delete_and_stop, run_group
from tests.support.shipped import kubectl
from tests.support.webhook import policy

pytestmark = pytest.mark.usefixtures("sidecar")


def test_a_trouble_and_a_refusal_are_told_on_the_pods(tenant, cluster):
    def described(name):
        return kubectl(cluster.kubeconfig, "describe", "pod", name, "-n", tenant.namespace)

    run_group(tenant, "dead", "left", group="gang")
    uids = run_group(tenant, "kept", "other", group="web", serving=True)
    rule = json.dumps(policy(tenant.namespace, "object.metadata.name != 'kept'"))
    kubectl(cluster.kubeconfig, "apply", "-f-", stdin=rule)
    try:
        tenant.kubelet.fail(tenant.namespace, "dead")
        long_ago = objects.condition("ContainersReady", "PodFailed", False, seconds_ago=600)

        def told():  # again and again, as a real kubelet may put the true time back
            aged = {"status": {"conditions": [long_ago]}}
            tenant.client.patch("pods", tenant.namespace, "dead", aged, "status")
            return "GroupInTrouble" in described("dead")

        wait_for(told, "the Event of the trouble", 180)
        assert f"podfinalizer explain --group=gang -n {tenant.namespace}" in described("dead")
        delete_and_stop(tenant, "kept")
        wait_for(lambda: "ReleaseRefused" in described("kept"), "the Event of the refusal")
    finally:
        kubectl(cluster.kubeconfig, "delete", "-f-", stdin=rule)
    tenant.await_release("kept", uids["kept"], "serving-gone")
