"""Each outage is brought about beside a real Kueue, diagnosed, and cured by the printed command."""

import itertools
import json

import pytest

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.objects import EXITS_143, EXITS_WHEN_ASKED, pod_template
from tests.e2e.scenes import delete_and_stop, outwait_podfinalizer, run_under
from tests.support.command import diagnosed
from tests.support.shipped import kubectl, run_printed
from tests.support.webhook import policy

pytestmark = [pytest.mark.kueue, pytest.mark.usefixtures("sidecar")]


@pytest.fixture
def cure(tenant, cluster):
    def cure(name):
        def found():
            return diagnosed(cluster.kubeconfig, tenant.namespace).get(name)

        run_printed(cluster.kubeconfig, wait_for(found, f"the diagnosis {name}")["command"])

    return cure


@pytest.fixture
def type_in(tenant, cluster):
    return lambda command: kubectl(cluster.kubeconfig, "-n", tenant.namespace, *command.split())


def await_well(tenant, cluster, parent):
    status = ("rollout", "status", f"{parent}/g", "--timeout=60s", "-n", tenant.namespace)
    kubectl(cluster.kubeconfig, *status)
    tenant.await_running("g", 2)
    wait_for(lambda: not diagnosed(cluster.kubeconfig, tenant.namespace), "all diagnoses to pass")


def test_surge(tenant, cluster, cure, type_in):
    run_under(tenant, "deployment", 2)
    workload = tenant.uid("workloads", "g")
    surge = {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}}
    tenant.client.patch("deployments", tenant.namespace, "g", surge)
    type_in("rollout restart deployment/g")
    wait_for(lambda: "ExcessPodDeleted" in type_in("get events"), "Kueue to delete a surge pod")
    cure("surge")
    await_well(tenant, cluster, "deployment")
    tenant.insist_on_workload("g", workload)


@pytest.mark.parametrize(
    ("on_term", "name"), [(EXITS_143, "not-serving"), (EXITS_WHEN_ASKED, "reclaimed-place")]
)
def test_a_deployment_that_is_not_serving(tenant, cluster, cure, on_term, name):
    gone, _ = run_under(tenant, "deployment", 2, serving=False, on_term=on_term)
    delete_and_stop(tenant, gone)
    cure(name)
    await_well(tenant, cluster, "deployment")


@pytest.mark.parametrize(("replicas", "name"), [(1, "too-few-pods"), (3, "too-many-pods")])
def test_a_group_that_was_scaled(tenant, cluster, cure, type_in, replicas, name):
    run_under(tenant, "deployment", 2)
    workload = tenant.uid("workloads", "g")
    type_in(f"scale deployment/g --replicas={replicas}")
    cure(name)
    await_well(tenant, cluster, "deployment")
    tenant.insist_on_workload("g", workload)


def test_reclaimed_place(tenant, cluster, cure):
    uids = run_under(tenant, "statefulset", 2, serving=False)
    tenant.client.patch("pods", tenant.namespace, "g-1", {"metadata": {"finalizers": ["a.b/slow"]}})
    delete_and_stop(tenant, "g-1")
    wait_for(lambda: tenant.get("workloads", "g")["status"].get("reclaimablePods"), "the reclaim")
    tenant.client.patch("pods", tenant.namespace, "g-1", {"metadata": {"finalizers": None}})
    tenant.await_gone("pods", "g-1", uids["g-1"])
    outwait_podfinalizer(tenant)
    assert tenant.get("pods", "g-1")["spec"]["schedulingGates"]
    cure("reclaimed-place")
    wait_for(lambda: tenant.uid("pods", "g-0") != uids["g-0"], "the group to end")
    tenant.await_running("g", 2)


def test_deactivated(tenant, cluster, cure):
    run_under(tenant, "deployment", 2)
    tenant.set_active("g", False)
    wait_for(
        lambda: all(pod["spec"].get("schedulingGates") for pod in tenant.live_pods("g")),
        "the eviction",
    )
    cure("deactivated")
    await_well(tenant, cluster, "deployment")


def test_kueues_log_names_the_policy_that_refuses_the_ungating_and_it_restarts(tenant, cluster):
    rule = json.dumps(policy(tenant.namespace, "has(object.spec.schedulingGates)"))
    kubectl(cluster.kubeconfig, "apply", "-f-", stdin=rule)
    names = (f"p{number}" for number in itertools.count())

    def names_the_policy():  # a new pod each time, as the policy takes a moment to hold
        tenant.submit(name := next(names), pod_template(name, 1))
        advice = diagnosed(cluster.kubeconfig, tenant.namespace).get("kueue-stalled")
        return advice and "denied" in run_printed(cluster.kubeconfig, advice["command"]) and advice

    advice = wait_for(names_the_policy, "Kueue's log to name the policy")
    kubectl(cluster.kubeconfig, "delete", "-f-", stdin=rule)
    run_printed(cluster.kubeconfig, advice["otherwise"]["command"])
    kueue = ("deployment/kueue-controller-manager", "-n", "kueue-system")
    kubectl(cluster.kubeconfig, "rollout", "status", *kueue, "--timeout=180s")
    wait_for(lambda: not diagnosed(cluster.kubeconfig, tenant.namespace), "the pods to run", 120)
