"""What `make deploy` refuses before it changes anything."""

import subprocess

import pytest
import yaml

from tests.support import shipped
from tests.support.command import ROOT

NO_SURGE = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}


@pytest.mark.parametrize(
    ("args", "variables", "strategy", "words"),
    [
        ([], {"PODFINALIZER_DRY_RUN": "true"}, {}, "make deploy PODFINALIZER_DRY_RUN=true"),
        ([], {"NAMESPACE": "ml"}, {}, "make deploy NAMESPACE=ml"),
        (["DRY_RUN="], {}, {}, "true or false"),
        (["PODFINALIZER_DRY_RUN="], {}, {}, "true or false"),
        (["DRY_RUN=true"], {}, NO_SURGE, "standalone"),
        (["DRY_RUN=true"], {}, {"rollingUpdate": {"maxSurge": "0%"}}, "standalone"),
        (["DRY_RUN=true"], {}, {"type": "Recreate"}, "standalone"),
    ],
)
def test_it_says_why_and_leaves_kueue_alone(stage, args, variables, strategy, words):
    *_, kueue = yaml.safe_load_all(shipped.KUEUE_FILE.read_text())
    kueue["metadata"]["namespace"] = stage.namespace
    kueue["spec"] |= {"strategy": strategy, "replicas": 0}
    before = stage.client.create("deployments", stage.namespace, kueue)
    command = ["make", "deploy", "IMAGE=mine:1", f"KUEUE_NAMESPACE={stage.namespace}", *args]
    variables = shipped.with_kubectl(stage.plane.kubeconfig, **variables)
    result = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert (result.returncode != 0, words in result.stderr) == (True, True), result.stderr
    after = stage.client.get("deployments", stage.namespace, kueue["metadata"]["name"])
    assert after["spec"] == before["spec"]
