"""Preemptions, drains, deleted namespaces and reused names: none may hang, or lose a Workload."""

import subprocess

import pytest

from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.objects import EXITS_143, pod_template
from tests.e2e.scenes import delete_and_stop, outwait_podfinalizer, run_group, run_under
from tests.support.command import podfinalizer
from tests.support.shipped import kubectl, with_kubectl

pytestmark = pytest.mark.usefixtures("sidecar")
STOPS_SLOWLY = "sleep 20; exit 0"


def annotate(tenant, setting, value):
    notes = {"metadata": {"annotations": {f"podfinalizer/{setting}": value}}}
    tenant.client.patch("namespaces", "", tenant.namespace, notes)


def test_a_statefulset_that_stops_slowly_keeps_its_workload_through_a_preemption(tenant):
    uids = run_under(tenant, "statefulset", 2, on_term=STOPS_SLOWLY)
    workload = tenant.uid("workloads", "g")
    tenant.kueue.preempt(tenant.namespace, "g", list(uids))
    outwait_podfinalizer(tenant)
    assert all(tenant.get("pods", name)["metadata"].get("finalizers") for name in uids)
    for name in sorted(uids):
        tenant.kubelet.stop(tenant.namespace, name)
        tenant.await_gone("pods", name, uids[name])
        wait_for(lambda name=name: tenant.get("pods", name), "its successor")
        tenant.kueue.enqueue(tenant.namespace, "g", tenant.live_pods("g"))
    tenant.await_running("g", 2)
    tenant.insist_on_workload("g", workload)


@pytest.mark.kubelet
def test_a_drain_ends_and_the_group_takes_a_replacement(tenant, cluster):
    template = pod_template("g", 2, EXITS_143)
    tenant.submit("stays", template)
    template["metadata"]["labels"]["on"] = "the-drained-node"  # there is only one
    tenant.submit("goes", template)
    uids, workload = tenant.await_running("g", 2), tenant.uid("workloads", "g")
    node = tenant.get("pods", "goes")["spec"]["nodeName"]
    flags = ("--pod-selector=on=the-drained-node", "--force", "--timeout=60s")
    drain = subprocess.run(["kubectl", "drain", node, *flags], env=with_kubectl(cluster.kubeconfig))
    kubectl(cluster.kubeconfig, "uncordon", node)
    assert drain.returncode == 0
    tenant.await_release("goes", uids["goes"], "drained")
    tenant.submit("new", pod_template("g", 2))
    tenant.await_running("g", 2)
    tenant.insist_on_workload("g", workload)


def test_a_namespace_with_a_batch_group_goes(tenant):
    run_group(tenant, "a", "b", on_term=EXITS_143)
    tenant.client.delete("namespaces", "", tenant.namespace)
    wait_for(lambda: not tenant.live_pods("g"), "the namespace controller")
    for name in "ab":
        tenant.kubelet.stop(tenant.namespace, name)
    wait_for(lambda: not tenant.client.items("pods", tenant.namespace), "the pods to go")
    wait_for(
        lambda: not tenant.client.get("namespaces", "", tenant.namespace), "the Namespace to go"
    )


def test_a_launcher_that_reuses_names_goes_on_once_its_team_opts_in(tenant):
    uids = run_group(tenant, "a", "b", on_term=EXITS_143)
    workload = tenant.uid("workloads", "g")
    delete_and_stop(tenant, "a")
    outwait_podfinalizer(tenant)
    tenant.insist_on_finalizer("a", uids["a"])
    annotate(tenant, "same-name", "true")
    tenant.await_release("a", uids["a"], "same-name")
    tenant.submit("a", pod_template("g", 2))
    tenant.await_running("g", 2)
    tenant.insist_on_workload("g", workload)


def test_a_team_has_its_killed_groups_cleared(tenant):
    annotate(tenant, "abandoned-after", "1s")
    uids = run_group(tenant, "a", "b", on_term=EXITS_143)
    workload = tenant.uid("workloads", "g")
    for name in uids:
        delete_and_stop(tenant, name)
    for name, uid in uids.items():
        tenant.await_release(name, uid, "abandoned")
    tenant.await_gone("workloads", "g", workload)


def test_someone_elses_workload_of_the_groups_name_is_no_reason_to_hold_and_survives(tenant):
    theirs = objects.workload("g", 1)
    del theirs["metadata"]["annotations"]
    theirs["spec"]["podSets"][0]["name"] = "theirs"
    workload = tenant.client.create("workloads", tenant.namespace, theirs)["metadata"]["uid"]
    template = pod_template("g", 2)
    del template["metadata"]["labels"][objects.KUEUE + "queue-name"]  # or old Kueue deletes it
    template["metadata"]["finalizers"] = [objects.KUEUE + "managed"]
    template["spec"]["schedulingGates"] = [{"name": "example.com/wait"}]
    pods = [tenant.submit(name, template) for name in "ab"]
    tenant.delete("a")
    tenant.await_release("a", pods[0]["metadata"]["uid"], "no-workload")
    tenant.insist_on_workload("g", workload)


def test_a_person_releases_what_no_rule_frees_and_the_group_goes_on(tenant, cluster):
    uids = run_group(tenant, "a", "b", on_term=EXITS_143)
    workload = tenant.uid("workloads", "g")
    delete_and_stop(tenant, "a")
    flags = ("--group=g", "--yes", "-n", tenant.namespace)
    assert podfinalizer("release", *flags, KUBECONFIG=cluster.kubeconfig).returncode == 0
    tenant.await_release("a", uids["a"], "manual")
    tenant.submit("a", pod_template("g", 2))
    tenant.await_running("g", 2)
    tenant.insist_on_workload("g", workload)
