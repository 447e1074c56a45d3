import json
import os
import re

import pytest
import yaml

from podfinalizer.sandbox import wait_for
from tests.support import shipped
from tests.support.shipped import MANIFESTS
from tests.support.stage import await_access, token_for


def rules_of(name):
    return next(yaml.safe_load_all((MANIFESTS / "rbac" / name / "rbac.yaml").read_text()))["rules"]


RULES = rules_of("cluster") + rules_of("lease")
GRANTS = [
    (rule | {"resources": [resource]}, verb)
    for rule in RULES
    for resource in rule["resources"]
    for verb in rule["verbs"]
]


@pytest.fixture
def install(plane, stage, tmp_path):
    """Applies a kustomization with Pod Security enforced, and returns its Deployment."""

    def install(name):
        labels = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
        if name == "standalone":
            objects = shipped.render(MANIFESTS / name)
        else:
            plane.client.patch("namespaces", "", stage.namespace, labels)
            overlay = {
                "namespace": stage.namespace,
                "resources": [os.path.relpath(MANIFESTS / name, tmp_path)],
            }
            (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
            objects = shipped.render(tmp_path)
        shipped.apply(plane.kubeconfig, objects)
        deployment = shipped.one(objects, "Deployment")
        namespace = deployment["metadata"]["namespace"]
        wait_for(lambda: plane.client.items("pods", namespace), "Pod Security to admit its pod")
        labels["metadata"]["labels"] = None  # the scenes' pods are not restricted
        plane.client.patch("namespaces", "", stage.namespace, labels)
        return deployment

    return install


def test_the_sidecar_cannot_take_kueue_out_of_service(tmp_path):
    deployment = shipped.one(shipped.kueue_with_component(tmp_path), "Deployment")
    manager, sidecar = deployment["spec"]["template"]["spec"]["containers"]
    assert not [key for key in sidecar if key.endswith("Probe")]
    [port] = [entry["containerPort"] for entry in sidecar["ports"]]
    assert port not in [entry["containerPort"] for entry in manager["ports"]]
    assert {f"--listen=:{port}", "--leader-elect"} <= set(sidecar["args"])
    assert sidecar["resources"]["limits"]["memory"]


@pytest.mark.parametrize("name", ["standalone", "single-namespace"])
def test_it_runs_as_shipped_and_follows_its_rotating_token(
    name, install, plane, stage, launch, image, tmp_path
):
    deployment = install(name)
    namespace = deployment["metadata"]["namespace"]
    controller = launch(*shipped.as_a_pod(plane, deployment, image, tmp_path), cwd=tmp_path)
    stage.add_stuck("a")
    wait_for(stage.events, "the first release's Event")

    plane.client.delete("serviceaccounts", namespace, "podfinalizer")  # and its tokens with it
    controller.await_log("cannot take or renew the Lease", code=401)
    stage.add_stuck("b", group="later")
    plane.client.create("serviceaccounts", namespace, {"metadata": {"name": "podfinalizer"}})
    (tmp_path / "token").write_text(token_for(plane.client, namespace, "podfinalizer"))
    controller.await_log("released", pod="b")
    refused = {entry["resource"] for entry in controller.entries() if entry.get("code") == 403}
    assert refused == ({"namespaces"} if name == "single-namespace" else set())


@pytest.mark.parametrize(
    ("rule", "verb"), GRANTS, ids=[f"{verb} {rule['resources'][0]}" for rule, verb in GRANTS]
)
def test_each_granted_verb_is_needed(rule, verb, stage, run, tmp_path):
    others = [{**each, "verbs": [v]} for each, v in GRANTS if (each, v) != (rule, verb)]
    token = stage.add_account([])
    stage.client.patch("clusterroles", "", stage.role(), {"rules": others})
    user = f"system:serviceaccount:{stage.namespace}:tester"
    await_access(stage.client, user, stage.namespace, "", "pods", others[0]["verbs"][0], True)
    stage.add_pod("orphan")
    stage.fail_and_delete("orphan")
    if rule["apiGroups"] == ["apps"]:
        stage.add_orphans(rule["resources"][0])
    kubeconfig = stage.plane.write_kubeconfig(tmp_path / "config", {"token": token})
    if rule["resources"][0] in ("localqueues", "clusterqueues", "cohorts"):
        stage.add_queue(stage.namespace, gpus=8)
        stage.client.patch("clusterqueues", "", stage.namespace, {"spec": {"cohortName": "c"}})
        stage.add_waiting("waits")
    lease = ("--leader-elect", f"--lease={stage.namespace}/podfinalizer")
    if verb != "create" or rule["resources"] != ["leases"]:
        stage.add_free_lease("podfinalizer")
    is_for_scrapes = rule["resources"][0].endswith("reviews")
    controller = run(*lease, *["--secure-metrics"] * is_for_scrapes, kubeconfig=kubeconfig)
    if is_for_scrapes:
        assert controller.get("/metrics", token)[0] == 503

    def refusals():
        warnings = (entry for entry in controller.entries() if entry["level"] == "warning")
        return [entry["cause"] for entry in warnings if entry.get("code") == 403]

    [cause] = wait_for(refusals, "a refusal")
    assert f'cannot {verb} resource "{rule["resources"][0]}"' in cause
    assert controller.process.poll() is None


def test_alerts_dashboard_and_docs_name_the_real_metrics(stage, run):
    stage.add_stuck("a")
    stage.add_group("waits", group="secret-name", serving=False)
    stage.kubelet.fail(stage.namespace, "waits", seconds_ago=600)
    stage.delete("waits")
    controller = run()
    controller.await_metric("releases_total", 1, rule="serving-gone")
    controller.await_metric("api_requests_total", 1, verb="patch", code="200")
    controller.await_metric("release_latency_seconds_count", 1)
    wait_for(lambda: controller.metric("oldest_stuck_pod_age_seconds") > 0, "the pod to age")
    controller.await_metric("stuck_quota", 4, queue="gpus", resource="nvidia.com/gpu")
    assert "secret-name" not in controller.get("/metrics")[1]

    samples = [sample for sample in controller.samples() if sample.name.startswith("podfinalizer_")]
    labels = {sample.name: set(sample.labels) for sample in samples}
    panels = json.loads((MANIFESTS / "monitoring/dashboard.json").read_text())["panels"]
    [alerts] = yaml.safe_load((MANIFESTS / "monitoring/alerts.yaml").read_text())["groups"]
    for query in [*alerts["rules"], *(target for panel in panels for target in panel["targets"])]:
        known = [labels[name] for name in re.findall(r"podfinalizer_\w+", query["expr"])]
        grouped_by = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query["expr"])))
        assert set(grouped_by) <= {"cluster"}.union(*known)
    documented = re.findall(
        r"^\| `(podfinalizer_\w+)", (MANIFESTS / "../docs/monitoring.md").read_text(), re.M
    )
    assert set(documented) == {re.sub("_(bucket|sum|count)$", "", name) for name in labels}


def test_kubectl_patch_gives_what_the_component_gives(plane, tmp_path):
    def template():
        return plane.client.get("deployments", "kueue-system", name)["spec"]["template"]

    def patch(file):
        flags = ("-n", "kueue-system", "--warnings-as-errors", f"--patch-file={MANIFESTS / file}")
        shipped.kubectl(plane.kubeconfig, "patch", f"deployment/{name}", *flags)
        return template()

    name = "kueue-controller-manager"
    shipped.apply(plane.kubeconfig, yaml.safe_load_all(shipped.KUEUE_FILE.read_text()))
    original, patched = template(), patch("sidecar/patch.yaml")
    assert patch("sidecar/remove.yaml") == original != patched
    shipped.apply(plane.kubeconfig, shipped.kueue_with_component(tmp_path, acts=True))
    component = template()
    component["spec"]["containers"][1]["image"] = patched["spec"]["containers"][1]["image"]
    assert component == patched
