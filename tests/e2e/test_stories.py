"""What the shipped sidecar does, and leaves alone, for people who use Kueue."""

import pytest

from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.objects import KUEUE, pod_template
from podfinalizer.sandbox.stories import STORIES
from tests.e2e.scenes import delete_and_stop, outwait_podfinalizer, run_group, run_under
from tests.support.shipped import kubectl

pytestmark = pytest.mark.usefixtures("sidecar")


@pytest.mark.parametrize("name", STORIES)
def test_the_readmes_story(tenant, name):
    scene = STORIES[name](tenant)
    scene.await_freed()
    scene.epilogue()
    freed = [*scene.freed, *(["job-a"] if name == "replacement" else [])]
    assert set(tenant.releases()) == {scene.uids[pod] for pod in freed}


def test_a_deleted_serving_pod_is_replaced(tenant):
    (gone, uid), (stays, _) = run_under(tenant, "deployment", 2).items()
    workload = tenant.uid("workloads", "g")
    delete_and_stop(tenant, gone)
    tenant.await_release(gone, uid, "serving-gone")
    assert stays in tenant.await_running("g", 2)
    tenant.insist_on_workload("g", workload)


def test_a_deleted_deployment_frees_its_workload(tenant):
    uids = run_under(tenant, "deployment", 2)
    workload = tenant.uid("workloads", "g")
    tenant.delete("g", "deployments")
    wait_for(lambda: not tenant.live_pods("g"), "the garbage collector")
    for name in uids:
        tenant.kubelet.stop(tenant.namespace, name)
    for name, uid in uids.items():
        tenant.await_release(name, uid, "serving-gone")
    tenant.await_gone("workloads", "g", workload)


def test_a_deleted_queued_group_frees_its_workload(tenant):
    template = pod_template("g", 2)
    template["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "100"  # never admitted
    pods = [tenant.submit(name, template) for name in "ab"]
    tenant.kueue.enqueue(tenant.namespace, "g", pods)
    workload = tenant.uid("workloads", "g")
    for name in "ab":
        tenant.delete(name)
    for name, pod in zip("ab", pods, strict=True):
        tenant.await_release(name, pod["metadata"]["uid"], "cancelled")
    tenant.await_gone("workloads", "g", workload)


def test_a_deleted_success_still_counts(tenant):
    uids = run_group(tenant, "a", "b")
    tenant.kubelet.succeed(tenant.namespace, "a")
    tenant.delete("a")
    outwait_podfinalizer(tenant)
    tenant.insist_on_finalizer("a", uids["a"])
    tenant.kubelet.succeed(tenant.namespace, "b")
    tenant.kueue.finish(tenant.namespace, "g")
    tenant.await_gone("pods", "a", uids["a"])


def test_the_workload_outlives_a_failure(tenant):
    uids = run_group(tenant, "old")
    workload = tenant.uid("workloads", "g")
    tenant.kubelet.fail(tenant.namespace, "old")
    tenant.delete("old")
    outwait_podfinalizer(tenant)
    tenant.insist_on_finalizer("old", uids["old"])
    run_group(tenant, "new")
    tenant.await_gone("pods", "old", uids["old"])
    tenant.insist_on_workload("g", workload)


def test_a_deactivation_holds(tenant):
    uids = run_group(tenant, "a", "b", serving=True)
    workload = tenant.uid("workloads", "g")
    tenant.set_active("g", False)
    tenant.kueue.evict(tenant.namespace, "g", ["a", "b"])
    for name in "ab":
        tenant.kubelet.stop(tenant.namespace, name)
    outwait_podfinalizer(tenant)
    [kept] = [name for name in "ab" if tenant.get("pods", name)]
    tenant.insist_on_finalizer(kept, uids[kept])
    tenant.insist_on_workload("g", workload)
    assert tenant.get("workloads", "g")["spec"]["active"] is False


@pytest.mark.kueue
@pytest.mark.parametrize("parent", ["statefulset", "deployment"])
def test_nothing_changes_for_kueues_own_integration(tenant, parent):
    template = {**pod_template("", 2), "metadata": {"labels": {}}}
    body = getattr(objects, parent)("own", template, 2)
    body["metadata"]["labels"] = {KUEUE + "queue-name": objects.QUEUE}
    tenant.client.create(f"{parent}s", tenant.namespace, body)

    def two_running(without):
        pods = tenant.client.items("pods", tenant.namespace)
        running = [pod["metadata"] for pod in pods if pod["status"]["phase"] == "Running"]
        return len(pods) == len(running) == 2 and without not in str(running) and running

    first, _ = wait_for(lambda: two_running("deletionTimestamp"), "Kueue to admit both pods")
    assert first["labels"][KUEUE + "managed"] == "true"
    tenant.delete(first["name"])
    wait_for(lambda: two_running(first["uid"]), "its replacement to run")
    assert {outwait_podfinalizer(tenant)} == set(tenant.releases())


@pytest.mark.kubelet
def test_the_sidecar_runs_confined_and_its_roles_suffice(cluster):
    pod = ("-n", "kueue-system", "deployment/kueue-controller-manager", "-c", "podfinalizer")

    def inside(script):
        return kubectl(cluster.kubeconfig, "exec", *pod, "--", "sh", "-c", script)

    assert inside("id -u").strip() == "65532"
    assert "Read-only file system" in inside("touch /tmp/x 2>&1 || true")
    assert "The controller can work" in inside("podfinalizer check --leader-elect")
