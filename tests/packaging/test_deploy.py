"""`make deploy` and `make undeploy`, on a Deployment shaped like Kueue's."""

import subprocess

import pytest
import yaml

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.stand_in import condition
from tests.support import shipped
from tests.support.command import ROOT

BROKEN = "example.com/misspelt:1"


class Kueue:
    def __init__(self, plane, namespace, name):
        self.plane, self.client, self.namespace, self.name = plane, plane.client, namespace, name
        text = shipped.KUEUE_FILE.read_text().replace("kueue-system", namespace)
        shipped.apply(
            plane.kubeconfig, yaml.safe_load_all(text.replace("kueue-controller-manager", name))
        )
        self.original = self.template()

    def template(self):
        return self.client.get("deployments", self.namespace, self.name)["spec"]["template"]

    def binding(self):
        return self.client.get("clusterrolebindings", "", "podfinalizer-sidecar")

    def make(self, *args):
        """Runs the target while playing a kubelet that can start any image but the broken one."""
        names = {"KUEUE_NAMESPACE": self.namespace, "KUEUE_DEPLOYMENT": self.name}
        process = subprocess.Popen(
            ["make", *args],
            cwd=ROOT,
            env=shipped.with_kubectl(self.plane.kubeconfig, **names),
            stderr=subprocess.PIPE,
            text=True,
        )
        wait_for(lambda: self._start_pods() or process.poll() is not None, f"make {args}", 200)
        return process.returncode, process.communicate()[1]

    def _start_pods(self):
        for pod in self.client.items("pods", self.namespace):
            images = [container["image"] for container in pod["spec"]["containers"]]
            if pod["status"]["phase"] == "Pending" and BROKEN not in images:
                ready = {
                    "status": {"phase": "Running", "conditions": [condition("Ready", "Ready")]}
                }
                self.client.patch("pods", self.namespace, pod["metadata"]["name"], ready, "status")


@pytest.fixture
def kueue(plane, stage):
    """Under the names that a Helm release would give it."""
    return Kueue(plane, f"{stage.namespace}-queues", "batch-kueue-controller-manager")


def test_deploy_leaves_kueues_container_alone_and_undeploy_restores_the_rest(kueue):
    assert kueue.make("deploy", "IMAGE=example.com/podfinalizer:1", "DRY_RUN=true")[0] == 0
    manager, sidecar = kueue.template()["spec"]["containers"]
    assert [manager] == kueue.original["spec"]["containers"]
    assert (sidecar["image"], sidecar["env"][0]["value"]) == ("example.com/podfinalizer:1", "true")
    subject = {"kind": "ServiceAccount", "name": kueue.name, "namespace": kueue.namespace}
    assert kueue.binding()["subjects"] == [subject]

    assert kueue.make("deploy", "IMAGE=example.com/podfinalizer:2")[0] == 0
    upgraded = kueue.template()
    assert upgraded["spec"]["containers"][1]["env"][0]["value"] == "false"
    assert kueue.make("deploy", f"IMAGE={BROKEN}", "TIMEOUT=2s")[0] != 0
    assert (kueue.template(), bool(kueue.binding())) == (upgraded, True)

    for _ in range(2):
        assert kueue.make("undeploy")[0] == 0
        assert (kueue.template(), kueue.binding()) == (kueue.original, None)


def test_a_first_deploy_that_fails_leaves_no_trace(kueue):
    assert "Set IMAGE" in kueue.make("deploy")[1]
    assert kueue.make("undeploy")[0] == 0  # and so Kueue is up before the clock below starts
    code, errors = kueue.make("deploy", f"IMAGE={BROKEN}", "TIMEOUT=2s")
    assert (code != 0, "rolled back" in errors) == (True, True)
    assert (kueue.template(), kueue.binding()) == (kueue.original, None)


def test_kubectl_patch_gives_what_the_component_gives(plane, tmp_path):
    kueue = Kueue(plane, "kueue-system", "kueue-controller-manager")
    patch = ("patch", f"deployment/{kueue.name}", "-n", kueue.namespace, "--warnings-as-errors")
    shipped.kubectl(
        plane.kubeconfig, *patch, "--patch-file", shipped.MANIFESTS / "sidecar/patch.yaml"
    )
    patched = kueue.template()
    shipped.kubectl(
        plane.kubeconfig, *patch, "--patch-file", shipped.MANIFESTS / "sidecar/remove.yaml"
    )
    assert kueue.template() == kueue.original != patched
    shipped.apply(plane.kubeconfig, shipped.kueue_with_component(tmp_path))
    assert kueue.template() == patched
    assert kueue.make("undeploy")[0] == 0
