"""`make deploy` and `make undeploy` under a kubelet, on a Kueue with a Helm release's names."""

import contextlib
import os
import signal
import threading

import pytest
import yaml

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.objects import IMAGE as BUSYBOX
from tests.e2e import install
from tests.support import shipped

pytestmark = pytest.mark.kubelet

NAMESPACE, NAME = "queues", "batch-kueue-controller-manager"
NAMES = (f"KUEUE_NAMESPACE={NAMESPACE}", f"KUEUE_DEPLOYMENT={NAME}")
MISSPELT = "IMAGE=127.0.0.1:1/misspelt:1"
# The real controller, which syncs and then exits.
SHORT_LIVED = f"""
FROM {install.IMAGE}
USER 0
RUN mkdir /first && printf '%s\\n' '#!/bin/sh' '/opt/podfinalizer/bin/podfinalizer "$@" &' \\
    'sleep 20' 'echo last words' 'exit 1' > /first/podfinalizer && chmod +x /first/podfinalizer
ENV PATH=/first:$PATH
USER 65532
"""
NEVER_SYNCS = f"""
FROM {BUSYBOX}
RUN printf '%s\\n' '#!/bin/sh' 'trap exit TERM' 'sleep 9999 & wait' > /bin/podfinalizer \\
 && chmod +x /bin/podfinalizer
USER 65532
"""


class Kueue:
    def __init__(self, cluster):
        self.cluster, self.client = cluster, cluster.client
        text = shipped.KUEUE_FILE.read_text().replace("kueue-system", NAMESPACE)
        text = text.replace("kueue-controller-manager", NAME)
        shipped.apply(cluster.kubeconfig, yaml.safe_load_all(text))
        wait_for(self.serving, "Kueue's stand-in to be ready")

    def spec(self):
        return self.client.get("deployments", NAMESPACE, NAME)["spec"]

    def serving(self):
        """The UIDs of the pods that Kueue's webhooks would be sent to."""
        return {
            pod["metadata"]["uid"]
            for pod in self.client.items("pods", NAMESPACE)
            if "deletionTimestamp" not in pod["metadata"]
            for condition in pod["status"].get("conditions", [])
            if (condition["type"], condition["status"]) == ("Ready", "True")
        }

    @contextlib.contextmanager
    def serving_throughout(self):
        over, counts = threading.Event(), []

        def watch():
            while not over.wait(0.2):
                counts.append(len(self.serving()))

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            over.set()
        assert min(counts) > 0, "Kueue's webhooks had no endpoint"

    def state(self):
        binding = self.client.get("clusterrolebindings", "", "podfinalizer-sidecar")
        return self.spec(), binding and binding["subjects"]

    def make(self, *args):
        return install.make(self.cluster, *args, *NAMES)


@pytest.fixture(scope="module")
def kueue(cluster):
    yield Kueue(cluster)
    cluster.client.delete("namespaces", "", NAMESPACE)


def scrapes(kueue):
    """From inside the pod: with no token, and with one that has no right to the metrics."""
    script = """import http.client as h, ssl
token = open("/var/run/secrets/kubernetes.io/serviceaccount/token").read()
for headers in {}, {"Authorization": "Bearer " + token}:
    c = h.HTTPSConnection("127.0.0.1", 9464, context=ssl._create_unverified_context())
    c.request("GET", "/metrics", headers=headers)
    print(c.getresponse().status)"""
    wait_for(lambda: len(kueue.client.items("pods", NAMESPACE)) == 1, "the old pod to go")
    inside = ("exec", "-n", NAMESPACE, f"deployment/{NAME}", "-c", "podfinalizer", "--")
    return shipped.kubectl(kueue.cluster.kubeconfig, *inside, "python", "-c", script).split()


def test_deploy_adds_only_the_sidecar_and_undeploy_restores_the_deployment_exactly(kueue):
    original = kueue.spec()
    code, output = kueue.make("deploy", f"IMAGE={install.IMAGE}", "DRY_RUN=true")
    assert code == 0, output
    assert "It is a dry run on all namespaces" in output.strip().splitlines()[-1]
    assert scrapes(kueue) == ["401", "403"]
    spec, subjects = deployed = kueue.state()
    assert subjects == [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}]

    assert kueue.make("deploy", MISSPELT, "TIMEOUT=5s")[0] != 0  # a failed upgrade
    assert kueue.state() == deployed

    sidecar = spec["template"]["spec"]["containers"].pop()
    assert (sidecar["image"], sidecar["env"][0]["value"]) == (install.IMAGE, "true")
    assert spec == original
    for _ in range(2):
        assert kueue.make("undeploy")[0] == 0
        assert kueue.state() == (original, None)


def test_an_image_that_exits_after_20_s_is_rolled_back_while_kueue_stays_up(kueue, cluster):
    install.load(cluster, "short-lived:1", SHORT_LIVED)
    before = kueue.state(), kueue.serving()
    code, output = kueue.make("deploy", "IMAGE=short-lived:1")
    assert (code != 0, "last words" in output, "rolled back" in output) == (True,) * 3, output
    assert (kueue.state(), kueue.serving()) == before


def test_an_image_that_stays_up_and_never_syncs_is_rolled_back(kueue, cluster):
    install.load(cluster, "never-syncs:1", NEVER_SYNCS)
    before = kueue.state()
    code, output = kueue.make("deploy", "IMAGE=never-syncs:1", "TIMEOUT=45s")
    assert (code != 0, "has not synced" in output) == (True, True), output
    assert (kueue.state(), bool(kueue.serving())) == (before, True)


def test_a_wrong_image_name_is_rolled_back_while_kueue_stays_up(kueue):
    before = kueue.state(), kueue.serving()
    code, output = kueue.make("deploy", MISSPELT, "TIMEOUT=10s")
    assert (code != 0, "misspelt" in output, "rolled back" in output) == (True,) * 3, output
    assert (kueue.state(), kueue.serving()) == before


def test_ctrl_c_rolls_back(kueue, cluster):
    before = kueue.state(), kueue.serving()
    process = install.start_make(cluster, "deploy", MISSPELT, *NAMES)
    wait_for(lambda: kueue.spec() != before[0][0], "the patch")
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate()[0]
    assert ("rolled back" in output, "has not finished" in output) == (True, False), output
    assert (kueue.state(), kueue.serving()) == before


def test_a_setting_is_kept_until_it_is_given_again_and_a_bad_one_never_stops_kueue(kueue, cluster):
    def sidecar():
        found = kueue.spec()["template"]["spec"]["containers"][-1]
        return {each["name"]: each["value"] for each in found["env"]}, found["resources"]["limits"]

    given = ("DRY_RUN=true", "QPS=7", "DISABLE_RULE=drained", "MEMORY_LIMIT=320Mi")
    with kueue.serving_throughout():
        assert (result := kueue.make("deploy", f"IMAGE={install.IMAGE}", *given))[0] == 0, result
        assert (result := kueue.make("deploy", "ABANDONED_AFTER=1h", "QPS="))[0] == 0, result
        kept = {"DRY_RUN": "true", "DISABLE_RULE": "drained", "ABANDONED_AFTER": "1h"}
        kept["KUEUE_DEPLOYMENT"] = f"{NAMESPACE}/{NAME}"
        assert sidecar() == ({f"PODFINALIZER_{k}": v for k, v in kept.items()}, {"memory": "320Mi"})

        before = kueue.state()
        code, output = kueue.make("deploy", "ABANDONED_AFTER=10")
        assert (code != 0, "not a duration" in output, "rolled back" in output) == (True,) * 3, (
            output
        )
        assert kueue.state() == before

        # As Kustomize would apply it, with nothing to roll it back.
        target = ("-n", NAMESPACE, f"deployment/{NAME}")
        bad = ("-c", "podfinalizer", "PODFINALIZER_ABANDONED_AFTER=10")
        shipped.kubectl(cluster.kubeconfig, "set", "env", *target, *bad)
        shipped.kubectl(cluster.kubeconfig, "rollout", "status", *target, "--timeout=2m")
        wait_for(lambda: len(kueue.client.items("pods", NAMESPACE)) == 1, "the old pod to go")
        log = ("logs", *target, "-c", "podfinalizer")
        wait_for(
            lambda: "not a duration" in shipped.kubectl(cluster.kubeconfig, *log), "its reason"
        )
        [pod] = kueue.client.items("pods", NAMESPACE)
        assert [each["restartCount"] for each in pod["status"]["containerStatuses"]] == [0, 0]
    assert kueue.make("undeploy")[0] == 0
