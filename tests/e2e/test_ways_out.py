"""Preemptions, drains, deleted namespaces and reused names: none may hang, or lose a Workload."""

import subprocess

import pytest

from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.objects import EXITS_143, STOPS_SLOWLY, pod_template
from tests.e2e.scenes import delete_and_stop, outwait_podfinalizer, run_group, run_under
from tests.support.command import podfinalizer
from tests.support.shipped import kubectl, with_kubectl

pytestmark = pytest.mark.usefixtures("sidecar")


def annotate(cast, setting, value):
    notes = {"metadata": {"annotations": {f"podfinalizer/{setting}": value}}}
    cast.client.patch("namespaces", "", cast.namespace, notes)


def test_a_statefulset_that_stops_slowly_keeps_its_workload_through_a_preemption(cast):
    uids = run_under(cast, "statefulset", 2, on_term=STOPS_SLOWLY)
    workload = cast.uid("workloads", "g")
    cast.kueue.preempt(cast.namespace, "g", list(uids))
    outwait_podfinalizer(cast)
    [last] = [name for name in uids if cast.get("pods", name)["metadata"].get("finalizers")]
    for name in sorted(uids, key=lambda name: name == last):
        cast.kubelet.stop(cast.namespace, name)
        cast.await_gone("pods", name, uids[name])
        wait_for(lambda name=name: cast.get("pods", name), "its successor")
        cast.kueue.enqueue(cast.namespace, "g", cast.live_pods("g"))
    cast.await_running("g", 2)
    cast.confirm_workload("g", workload)


@pytest.mark.kubelet
def test_a_drain_ends_and_the_group_takes_a_replacement(cast, cluster):
    template = pod_template("g", 2, EXITS_143)
    cast.submit("stays", template)
    template["metadata"]["labels"]["on"] = "the-drained-node"  # there is only one
    cast.submit("goes", template)
    uids, workload = cast.await_running("g", 2), cast.uid("workloads", "g")
    node = cast.get("pods", "goes")["spec"]["nodeName"]
    flags = ("--pod-selector=on=the-drained-node", "--force", "--timeout=60s")
    drain = subprocess.run(["kubectl", "drain", node, *flags], env=with_kubectl(cluster.kubeconfig))
    kubectl(cluster.kubeconfig, "uncordon", node)
    assert drain.returncode == 0
    cast.await_release("goes", uids["goes"], "drained")
    cast.submit("new", pod_template("g", 2))
    cast.await_running("g", 2)
    cast.confirm_workload("g", workload)


def test_a_namespace_with_a_batch_group_goes(cast):
    run_group(cast, "a", "b", on_term=EXITS_143)
    cast.client.delete("namespaces", "", cast.namespace)
    wait_for(lambda: not cast.live_pods("g"), "the namespace controller")
    for name in "ab":
        cast.kubelet.stop(cast.namespace, name)
    wait_for(lambda: not cast.client.items("pods", cast.namespace), "the pods to go")
    wait_for(lambda: not cast.client.get("namespaces", "", cast.namespace), "the Namespace to go")


def test_a_launcher_that_reuses_names_goes_on_once_its_team_opts_in(cast):
    uids = run_group(cast, "a", "b", on_term=EXITS_143)
    workload = cast.uid("workloads", "g")
    delete_and_stop(cast, "a")
    outwait_podfinalizer(cast)
    cast.confirm_held("a", uids["a"])
    annotate(cast, "same-name", "true")
    cast.await_release("a", uids["a"], "same-name")
    cast.submit("a", pod_template("g", 2))
    cast.await_running("g", 2)
    cast.confirm_workload("g", workload)


def test_a_team_has_its_killed_groups_cleared(cast):
    annotate(cast, "abandoned-after", "1s")
    uids = run_group(cast, "a", "b", on_term=EXITS_143)
    workload = cast.uid("workloads", "g")
    for name in uids:
        delete_and_stop(cast, name)
    for name, uid in uids.items():
        cast.await_release(name, uid, "abandoned")
    cast.await_gone("workloads", "g", workload)


def test_someone_elses_workload_of_the_groups_name_is_no_reason_to_hold_and_survives(cast):
    theirs = objects.workload("g", 1)
    del theirs["metadata"]["annotations"]
    theirs["spec"]["podSets"][0]["name"] = "theirs"
    workload = cast.client.create("workloads", cast.namespace, theirs)["metadata"]["uid"]
    template = pod_template("g", 2)
    del template["metadata"]["labels"][objects.KUEUE + "queue-name"]  # or old Kueue deletes it
    template["metadata"]["finalizers"] = [objects.KUEUE + "managed"]
    template["spec"]["schedulingGates"] = [{"name": "example.com/wait"}]
    pods = [cast.submit(name, template) for name in "ab"]
    cast.delete("a")
    cast.await_release("a", pods[0]["metadata"]["uid"], "no-workload")
    cast.confirm_workload("g", workload)


def test_a_person_releases_what_no_rule_frees_and_the_group_goes_on(cast, cluster):
    uids = run_group(cast, "a", "b", on_term=EXITS_143)
    workload = cast.uid("workloads", "g")
    delete_and_stop(cast, "a")
    flags = ("--group=g", "--yes", "-n", cast.namespace)
    assert podfinalizer("release", *flags, KUBECONFIG=cluster.kubeconfig).returncode == 0
    cast.await_release("a", uids["a"], "manual")
    cast.submit("a", pod_template("g", 2))
    cast.await_running("g", 2)
    cast.confirm_workload("g", workload)
