"""`preflight`, `--watch` and the queue view on a real API server, for a user with few rights."""

import json
import signal
import subprocess

import pytest
import yaml

from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.control_plane import ControlPlane, stop
from podfinalizer.sandbox.objects import condition
from tests.campaign.submissions import manifest
from tests.support.command import MODULE, ROOT, environment, podfinalizer, tuned
from tests.support.stage import Stage, await_access, token_for

GPU = "nvidia.com/gpu"
KUEUE = "kueue.x-k8s.io"
# What Kueue's role batch-user allows of the kinds that the sandbox has.
BATCH_USER = [
    {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]},
    {
        "apiGroups": [KUEUE],
        "resources": ["workloads", "localqueues"],
        "verbs": ["get", "list", "watch"],
    },
]
VIEWER = yaml.safe_load((ROOT / "manifests/rbac/viewer/rbac.yaml").read_text())["rules"]


def job(name="train", gpus=4, queue=objects.QUEUE):
    spec = {
        "containers": [
            {"name": "main", "image": objects.IMAGE, "resources": {"limits": {GPU: gpus}}}
        ]
    }
    [body] = manifest("job", name, {f"{KUEUE}/queue-name": queue}, spec, 1)
    return body


def add_queue(stage, used):
    stage.add_queue(stage.namespace, gpus=8)
    stage.client.roots["jobs"] = "/apis/batch/v1"
    if not stage.client.get("resourceflavors", "", "any"):
        stage.client.create(
            "resourceflavors", "", {"kind": "ResourceFlavor", "metadata": {"name": "any"}}
        )
    reserved = [{"name": "any", "resources": [{"name": GPU, "total": used}]}]
    status = {"status": {"flavorsReservation": reserved}}
    stage.client.patch("clusterqueues", "", stage.namespace, status, "status")


def submit(stage, **fields):
    """Create a Job, and its Workload as Kueue would."""
    body = job(**fields)
    created = stage.client.create("jobs", stage.namespace, body)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "controller": True}
    metadata = {
        "name": "job-train",
        "ownerReferences": [owner | {"uid": created["metadata"]["uid"]}],
    }
    role = {"name": "main", "count": 1, "template": body["spec"]["template"]}
    spec = {"queueName": fields.get("queue", objects.QUEUE), "podSets": [role]}
    stage.client.create(
        "workloads", stage.namespace, {"kind": "Workload", "metadata": metadata, "spec": spec}
    )


def researcher(stage, directory, is_a_viewer):
    client, namespace, about = stage.client, stage.namespace, {"metadata": {"name": "researcher"}}
    client.create("serviceaccounts", namespace, about)
    subjects = [{"kind": "ServiceAccount", "name": "researcher", "namespace": namespace}]
    client.create("roles", namespace, about | {"rules": BATCH_USER})
    role = {"kind": "Role", "name": "researcher"}
    client.create("rolebindings", namespace, about | {"roleRef": role, "subjects": subjects})
    user = f"system:serviceaccount:{namespace}:researcher"
    await_access(client, user, namespace, "batch", "jobs", "create", True)
    if is_a_viewer:
        about = {"metadata": {"name": f"viewer-{namespace}"}}
        client.create("clusterroles", "", about | {"rules": VIEWER})
        role = {"kind": "ClusterRole", "name": f"viewer-{namespace}"}
        client.create("clusterrolebindings", "", about | {"roleRef": role, "subjects": subjects})
        await_access(client, user, "", KUEUE, "clusterqueues", "list", True)
    token = {"token": token_for(client, namespace, "researcher")}
    file = stage.plane.write_kubeconfig(directory / "config", token)
    config = json.loads(file.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    file.write_text(json.dumps(config))
    return file


def preflight(stage, body, kubeconfig):
    flags = ("preflight", "-f-", "-ojson", "-n", stage.namespace)
    result = podfinalizer(*flags, stdin=json.dumps(body), KUBECONFIG=kubeconfig)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)["answers"][0]


def test_preflight_creates_nothing_even_if_the_name_is_taken(stage, proxy):
    add_queue(stage, used=0)
    before = stage.client.create("jobs", stage.namespace, job(gpus=1))
    for name in ("train", "other"):
        status, answer = preflight(stage, job(name), proxy.kubeconfig)
        assert (status, answer["answer"], answer["flavors"]) == (
            0,
            "starts",
            {"main": {GPU: "any"}},
        )
    [after] = stage.client.items("jobs", stage.namespace)
    assert after["metadata"]["resourceVersion"] == before["metadata"]["resourceVersion"]
    writes = [seen for seen in proxy.requests if seen["verb"] not in ("get", "list")]
    to_jobs = [seen for seen in writes if "selfsubjectaccessreviews" not in seen["path"]]
    assert [seen["query"]["dryRun"] for seen in to_jobs] == ["All"] * 3
    assert not proxy.seen(resource="pods")


def test_what_the_api_server_refuses_never_starts(stage):
    add_queue(stage, used=0)
    body = job()
    body["spec"]["paralelism"] = 2
    status, answer = preflight(stage, body, stage.plane.kubeconfig)
    assert (status, answer["answer"], "paralelism" in answer["why"]) == (3, "never", True)


@pytest.mark.parametrize("is_a_viewer", [False, True])
def test_a_researcher_gets_an_answer_one_warning_and_no_forbidden_command(
    stage, tmp_path, is_a_viewer
):
    add_queue(stage, used=0)
    kubeconfig = researcher(stage, tmp_path, is_a_viewer)
    assert preflight(stage, job(), kubeconfig)[1]["answer"] == (
        "starts" if is_a_viewer else "unknown"
    )
    assert preflight(stage, job(queue="nowhere"), kubeconfig)[1]["answer"] == "never"
    submit(stage, gpus=9)
    for subject in ("job/train", f"lq/{objects.QUEUE}", f"cq/{stage.namespace}"):
        result = podfinalizer("explain", subject, KUBECONFIG=kubeconfig)
        assert (result.returncode, result.stderr.count("\n")) == (0, 1), result.stderr
        assert ("podfinalizer-viewer" in result.stderr) != is_a_viewer
        assert f"Job {stage.namespace}/train" in result.stdout
    text = podfinalizer("explain", "job/train", KUBECONFIG=kubeconfig).stdout
    assert ("inadmissible" in text, "kubectl describe clusterqueues" in text) == (
        is_a_viewer,
        is_a_viewer,
    )


def test_a_question_about_a_job_lists_no_pod_of_another_namespace(stage, proxy, plane):
    other = Stage(plane, f"{stage.namespace}-other")
    other.add_group("a")
    admission = {"status": {"admission": {"clusterQueue": stage.namespace}}}
    other.client.patch("workloads", other.namespace, "g", admission, "status")
    add_queue(stage, used=8)
    stage.client.create("jobs", stage.namespace, job("only-here"))
    submit(stage)
    for flags in (["job/only-here"], ["job/train", "-n", stage.namespace]):
        assert podfinalizer("explain", *flags, KUBECONFIG=proxy.kubeconfig).returncode == 0
    paths = {seen["path"].partition("?")[0] for seen in proxy.seen(resource="pods")}
    assert paths == {f"/api/v1/namespaces/{stage.namespace}/pods"}


def workload_lists(proxy):
    """Return the namespace of each list that was begun, leaving out those that only count."""
    lists = proxy.seen(verb="list", resource="workloads")
    begun = [seen for seen in lists if "continue" not in seen["query"]]
    paths = [seen["path"].partition("?")[0] for seen in begun if seen["query"]["limit"] != "1"]
    return [path.partition("/namespaces/")[2].removesuffix("/workloads") for path in paths]


def test_preflight_lists_the_workloads_once(stage, proxy):
    add_queue(stage, used=8)
    submit(stage)
    assert preflight(stage, job("next"), proxy.kubeconfig)[1]["answer"] == "waits"
    assert workload_lists(proxy) == [""]


def test_a_crowded_namespace_is_listed_once_and_gets_the_same_answer(stage, proxy):
    add_queue(stage, used=8)
    submit(stage)
    flags = ("explain", "job/train", "-ojson", "-n", stage.namespace)
    crowded = tuned(kueue__cluster__PAGE_SIZE=0, kueue__cluster__CROWDED_SHARE=0)
    answers = [
        json.loads(podfinalizer(*flags, program=program, KUBECONFIG=proxy.kubeconfig).stdout)
        for program in (MODULE, crowded)
    ]
    assert workload_lists(proxy) == [stage.namespace, "", ""]
    # The first sentence says how long it has waited.
    usual, early = (answer["diagnoses"][0]["why"].partition(". ")[2] for answer in answers)
    assert usual == early
    assert "first in line" in early


class Watch:
    def __init__(self, stage, kubeconfig, directory, program=MODULE):
        self.output = directory / "output"
        command = [*program, "explain", "job/train", "--watch", "-n", stage.namespace]
        with self.output.open("w") as file:
            variables = environment(KUBECONFIG=kubeconfig)
            self.process = subprocess.Popen(command, env=variables, stdout=file, stderr=file)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def says(self, words):
        wait_for(lambda: words in self.output.read_text(), f"the words {words!r}")


def set_conditions(stage, *conditions, **status):
    patch = {"status": {"conditions": conditions, **status}}
    stage.client.patch("workloads", stage.namespace, "job-train", patch, "status")


def test_a_watch_prints_each_change_lists_once_and_ends_when_the_job_runs(stage, proxy, tmp_path):
    add_queue(stage, used=8)
    submit(stage)
    with Watch(stage, proxy.kubeconfig, tmp_path) as watch:
        watch.says("waiting: queued")
        lists = len([seen for seen in proxy.requests if "limit" in seen["query"]])
        stage.client.patch(
            "localqueues", stage.namespace, objects.QUEUE, {"spec": {"stopPolicy": "Hold"}}
        )
        watch.says("on Hold")
        assert len([seen for seen in proxy.requests if "limit" in seen["query"]]) == lists
        set_conditions(stage, condition("Admitted", "Admitted"), admission={"clusterQueue": "q"})
        watch.says("starting")
        [owner] = stage.workload("job-train")["metadata"]["ownerReferences"]
        pod = {
            "metadata": {"name": "p", "ownerReferences": [owner]},
            "spec": job()["spec"]["template"]["spec"],
        }
        stage.kubelet.start(stage.client.create("pods", stage.namespace, pod))
        assert watch.process.wait(60) == 0
    lines = watch.output.read_text().splitlines()
    assert (len(lines), "1 pod is running" in lines[-1]) == (4, True), lines


def test_a_watch_ends_cleanly_when_it_is_interrupted(stage, tmp_path):
    add_queue(stage, used=8)
    submit(stage)
    with Watch(stage, researcher(stage, tmp_path, is_a_viewer=False), tmp_path) as watch:
        watch.says("waiting: queued")
        watch.process.send_signal(signal.SIGINT)
        assert watch.process.wait(60) == 130
    assert "Traceback" not in watch.output.read_text()


def test_a_watch_says_that_its_job_was_deleted(stage, tmp_path):
    add_queue(stage, used=8)
    submit(stage)
    hasty = tuned(commands__watching__APPEARS_WITHIN=0)
    with Watch(stage, stage.plane.kubeconfig, tmp_path, hasty) as watch:
        watch.says("waiting: queued")
        stage.client.delete("workloads", stage.namespace, "job-train")
        path = stage.client.path("jobs", stage.namespace, "train")
        stage.client.api.request("delete", path, {"propagationPolicy": "Background"})
        assert watch.process.wait(60) == 3
    assert "job/train: deleted" in watch.output.read_text()


def test_a_watch_survives_a_restart_of_the_api_server_and_ends_when_the_job_sticks(tmp_path):
    with ControlPlane(controllers=()) as plane:
        stage = Stage(plane, "ml")
        add_queue(stage, used=8)
        submit(stage)
        with Watch(stage, plane.kubeconfig, tmp_path) as watch:
            watch.says("waiting: queued")
            stop(plane.processes["kube-apiserver"], patience=0)
            watch.says("lost touch")
            plane.start_api_server()
            plane.await_workload_api()
            add_queue(stage, used=8)
            stage.client.delete("localqueues", "ml", objects.QUEUE)
            assert watch.process.wait(120) == 3
    assert "trouble: inadmissible" in watch.output.read_text()


def test_a_pod_is_not_refused_for_a_priority_class_that_its_manifest_creates(stage):
    add_queue(stage, used=0)
    spec = job()["spec"]["template"]["spec"] | {"priorityClassName": "new"}
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1}
    items = [priority | {"metadata": {"name": "new"}}]
    items += manifest("pod", "p", {f"{KUEUE}/queue-name": objects.QUEUE}, spec, 1)
    assert preflight(stage, items, stage.plane.kubeconfig)[1]["answer"] == "starts"
    assert preflight(stage, items[1:], stage.plane.kubeconfig)[1]["answer"] == "never"
