"""The API server judges which pods `preflight` says that a ResourceQuota refuses."""

import json
from random import Random

import pytest

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import objects, wait_for
from tests.campaign.submissions import manifest
from tests.support.command import podfinalizer
from tests.support.worlds import GPU


def by_class(operator, *classes):
    scope = {"scopeName": "PriorityClass", "operator": operator, "values": classes}
    return {"scopeSelector": {"matchExpressions": [scope]}}


QUOTAS = {
    "all": {"hard": {"limits.cpu": 2}},
    "terminating": {"hard": {"requests.cpu": 2}, "scopes": ["Terminating"]},
    "lasting": {"hard": {f"requests.{GPU}": 1}, "scopes": ["NotTerminating"]},
    "best-effort": {"hard": {"pods": 0}, "scopes": ["BestEffort"]},
    "burstable": {"hard": {"cpu": 1}, "scopes": ["NotBestEffort", "Terminating"]},
    "in": {"hard": {f"requests.{GPU}": 1}, **by_class("In", "system-node-critical")},
    "not-in": {"hard": {f"requests.{GPU}": 1}, **by_class("NotIn", "system-node-critical")},
    "classless": {"hard": {"pods": 0}, **by_class("DoesNotExist")},
}


def random_pod(dice, runtime_class):
    resources = {"limits": {GPU: dice.randint(1, 2)}}
    if dice.random() < 0.7:
        resources[dice.choice(["requests", "limits"])] = {"cpu": dice.randint(1, 3)}
    options = {
        "activeDeadlineSeconds": 60,
        "priorityClassName": dice.choice(["system-node-critical", "system-cluster-critical"]),
        "runtimeClassName": runtime_class,
    }
    spec = {key: value for key, value in options.items() if dice.random() < 0.5}
    return spec | {"containers": [{"name": "main", "image": objects.IMAGE, "resources": resources}]}


def is_refused(stage, spec):
    body = {"metadata": {"name": "trial"}, "spec": spec}
    target = stage.client.path("pods", stage.namespace)
    try:
        stage.client.api.request("create", target, {"dryRun": "All"}, body)
    except ApiError as error:
        if "quota" not in error.message:
            raise
        return True
    return False


@pytest.mark.parametrize("name", QUOTAS)
def test_preflight_refuses_just_the_pods_that_the_api_server_refuses(stage, name):
    client, namespace = stage.client, stage.namespace
    stage.add_queue(namespace, gpus=100)
    resources = [{"name": resource, "nominalQuota": 100} for resource in (GPU, "cpu")]
    groups = [
        {"coveredResources": [GPU, "cpu"], "flavors": [{"name": "any", "resources": resources}]}
    ]
    client.patch("clusterqueues", "", namespace, {"spec": {"resourceGroups": groups}})
    overhead = {"handler": "runc", "overhead": {"podFixed": {"cpu": 1}}}
    client.create("runtimeclasses", "", {"metadata": {"name": namespace}, **overhead})
    hard = QUOTAS[name]["hard"]
    client.create("resourcequotas", namespace, {"metadata": {"name": name}, "spec": QUOTAS[name]})
    status = {"hard": hard, "used": dict.fromkeys(hard, 0)}
    client.patch("resourcequotas", namespace, name, {"status": status}, "status")
    dice = Random(name)
    specs = [random_pod(dice, namespace) for _ in range(24)]
    wait_for(lambda: any(is_refused(stage, spec) for spec in specs), "the quota to take effect")

    labels = {objects.KUEUE + "queue-name": objects.QUEUE}
    jobs = [manifest("job", f"j{n}", labels, spec, 1)[0] for n, spec in enumerate(specs)]
    flags = ("preflight", "-f-", "-ojson", "-n", namespace)
    text = "\n".join(map(json.dumps, jobs))
    result = podfinalizer(*flags, stdin=text, KUBECONFIG=stage.plane.kubeconfig)
    said = ["ResourceQuota" in answer["why"] for answer in json.loads(result.stdout)["answers"]]
    assert said == [is_refused(stage, spec) for spec in specs]
    assert set(said) == {True, False}
