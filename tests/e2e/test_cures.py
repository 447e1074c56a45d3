"""Each outage is brought about beside a real Kueue, diagnosed, and cured by the printed command."""

import pytest

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.objects import EXITS_143, EXITS_WHEN_ASKED
from tests.e2e.scenes import delete_and_stop, outwait_podfinalizer, run_under
from tests.support.command import diagnosed
from tests.support.shipped import kubectl, run_printed

pytestmark = [pytest.mark.kueue, pytest.mark.usefixtures("sidecar")]


@pytest.fixture
def cure(cast, cluster):
    def cure(name):
        def found():
            return diagnosed(cluster.kubeconfig, cast.namespace).get(name)

        run_printed(cluster.kubeconfig, wait_for(found, f"the diagnosis {name}")["command"])

    return cure


@pytest.fixture
def type_in(cast, cluster):
    return lambda command: kubectl(cluster.kubeconfig, "-n", cast.namespace, *command.split())


def await_well(cast, cluster, parent):
    status = ("rollout", "status", f"{parent}/g", "--timeout=60s", "-n", cast.namespace)
    kubectl(cluster.kubeconfig, *status)
    cast.await_running("g", 2)
    wait_for(lambda: not diagnosed(cluster.kubeconfig, cast.namespace), "all diagnoses to pass")


def test_surge(cast, cluster, cure, type_in):
    run_under(cast, "deployment", 2)
    workload = cast.uid("workloads", "g")
    surge = {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}}
    cast.client.patch("deployments", cast.namespace, "g", surge)
    type_in("rollout restart deployment/g")
    wait_for(lambda: "ExcessPodDeleted" in type_in("get events"), "Kueue to delete a surge pod")
    cure("surge")
    await_well(cast, cluster, "deployment")
    cast.confirm_workload("g", workload)


@pytest.mark.parametrize(
    ("on_term", "name"), [(EXITS_143, "not-serving"), (EXITS_WHEN_ASKED, "reclaimed-place")]
)
def test_a_deployment_that_is_not_serving(cast, cluster, cure, on_term, name):
    gone, _ = run_under(cast, "deployment", 2, serving=False, on_term=on_term)
    delete_and_stop(cast, gone)
    cure(name)
    await_well(cast, cluster, "deployment")


@pytest.mark.parametrize(("replicas", "name"), [(1, "too-few-pods"), (3, "too-many-pods")])
def test_a_group_that_was_scaled(cast, cluster, cure, type_in, replicas, name):
    run_under(cast, "deployment", 2)
    workload = cast.uid("workloads", "g")
    type_in(f"scale deployment/g --replicas={replicas}")
    cure(name)
    await_well(cast, cluster, "deployment")
    cast.confirm_workload("g", workload)


def test_reclaimed_place(cast, cluster, cure):
    uids = run_under(cast, "statefulset", 2, serving=False)
    cast.client.patch("pods", cast.namespace, "g-1", {"metadata": {"finalizers": ["a.b/slow"]}})
    delete_and_stop(cast, "g-1")
    wait_for(lambda: cast.get("workloads", "g")["status"].get("reclaimablePods"), "the reclaim")
    cast.client.patch("pods", cast.namespace, "g-1", {"metadata": {"finalizers": None}})
    cast.await_gone("pods", "g-1", uids["g-1"])
    outwait_podfinalizer(cast)
    assert cast.get("pods", "g-1")["spec"]["schedulingGates"]
    cure("reclaimed-place")
    wait_for(lambda: cast.uid("pods", "g-0") != uids["g-0"], "the group to end")
    cast.await_running("g", 2)


def test_deactivated(cast, cluster, cure):
    run_under(cast, "deployment", 2)
    cast.set_active("g", False)
    wait_for(
        lambda: all(pod["spec"].get("schedulingGates") for pod in cast.live_pods("g")),
        "the eviction",
    )
    cure("deactivated")
    await_well(cast, cluster, "deployment")
