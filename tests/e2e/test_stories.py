"""What the shipped sidecar does, and leaves alone, for people who use Kueue."""

import pytest

from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.objects import KUEUE, pod_template
from podfinalizer.sandbox.stories import STORIES
from tests.e2e.scenes import delete_and_stop, outwait_podfinalizer, run_group, run_under
from tests.support.shipped import kubectl

pytestmark = pytest.mark.usefixtures("sidecar")


@pytest.mark.parametrize("name", STORIES)
def test_the_readmes_story(cast, name):
    scene = STORIES[name](cast)
    scene.confirm_freed()
    scene.epilogue()
    freed = [*scene.freed, *(["job-a"] if name == "replacement" else [])]
    assert set(cast.releases()) == {scene.uids[pod] for pod in freed}


def test_a_deleted_serving_pod_is_replaced(cast):
    (gone, uid), (stays, _) = run_under(cast, "deployment", 2).items()
    workload = cast.uid("workloads", "g")
    delete_and_stop(cast, gone)
    cast.await_release(gone, uid, "serving-gone")
    assert stays in cast.await_running("g", 2)
    cast.confirm_workload("g", workload)


def test_a_deleted_deployment_frees_its_workload(cast):
    uids = run_under(cast, "deployment", 2)
    workload = cast.uid("workloads", "g")
    cast.delete("g", "deployments")
    wait_for(lambda: not cast.live_pods("g"), "the garbage collector")
    for name in uids:
        cast.kubelet.stop(cast.namespace, name)
    for name, uid in uids.items():
        cast.await_release(name, uid, "serving-gone")
    cast.await_gone("workloads", "g", workload)


def test_a_deleted_queued_group_frees_its_workload(cast):
    template = pod_template("g", 2)
    template["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "100"  # never admitted
    pods = [cast.submit(name, template) for name in "ab"]
    cast.kueue.enqueue(cast.namespace, "g", pods)
    workload = cast.uid("workloads", "g")
    for name in "ab":
        cast.delete(name)
    for name, pod in zip("ab", pods, strict=True):
        cast.await_release(name, pod["metadata"]["uid"], "cancelled")
    cast.await_gone("workloads", "g", workload)


def test_a_deleted_success_still_counts(cast):
    uids = run_group(cast, "a", "b")
    cast.kubelet.succeed(cast.namespace, "a")
    cast.delete("a")
    outwait_podfinalizer(cast)
    cast.confirm_held("a", uids["a"])
    cast.kubelet.succeed(cast.namespace, "b")
    cast.kueue.finish(cast.namespace, "g")
    cast.await_gone("pods", "a", uids["a"])


def test_the_workload_outlives_a_failure(cast):
    uids = run_group(cast, "old")
    workload = cast.uid("workloads", "g")
    cast.kubelet.fail(cast.namespace, "old")
    cast.delete("old")
    outwait_podfinalizer(cast)
    cast.confirm_held("old", uids["old"])
    run_group(cast, "new")
    cast.await_gone("pods", "old", uids["old"])
    cast.confirm_workload("g", workload)


def test_a_deactivation_holds(cast):
    uids = run_group(cast, "a", "b", serving=True)
    workload = cast.uid("workloads", "g")
    cast.set_active("g", False)
    cast.kueue.evict(cast.namespace, "g", ["a", "b"])
    for name in "ab":
        cast.kubelet.stop(cast.namespace, name)
    outwait_podfinalizer(cast)
    [kept] = [name for name in "ab" if cast.get("pods", name)]
    cast.confirm_held(kept, uids[kept])
    cast.confirm_workload("g", workload)
    assert cast.get("workloads", "g")["spec"]["active"] is False


@pytest.mark.kueue
@pytest.mark.parametrize("parent", ["statefulset", "deployment"])
def test_nothing_changes_for_kueues_own_integration(cast, parent):
    template = {**pod_template("", 2), "metadata": {"labels": {}}}
    body = getattr(objects, parent)("own", template, 2)
    body["metadata"]["labels"] = {KUEUE + "queue-name": objects.QUEUE}
    cast.client.create(f"{parent}s", cast.namespace, body)

    def two_running(without):
        pods = cast.client.items("pods", cast.namespace)
        running = [pod["metadata"] for pod in pods if pod["status"]["phase"] == "Running"]
        return len(pods) == len(running) == 2 and without not in str(running) and running

    first, _ = wait_for(lambda: two_running("deletionTimestamp"), "Kueue to admit both pods")
    assert first["labels"][KUEUE + "managed"] == "true"
    cast.delete(first["name"])
    wait_for(lambda: two_running(first["uid"]), "its replacement to run")
    assert {outwait_podfinalizer(cast)} == set(cast.releases())


@pytest.mark.kubelet
def test_the_sidecar_runs_confined_and_its_roles_suffice(cluster):
    pod = ("-n", "kueue-system", "deployment/kueue-controller-manager", "-c", "podfinalizer")

    def inside(script):
        return kubectl(cluster.kubeconfig, "exec", *pod, "--", "sh", "-c", script)

    assert inside("id -u").strip() == "65532"
    assert "Read-only file system" in inside("touch /tmp/x 2>&1 || true")
    assert "The controller can work" in inside("podfinalizer check --leader-elect")
