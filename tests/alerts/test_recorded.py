"""The alerts and the dashboard, on series recorded from the controller. It needs promtool."""

import json
import re
from collections import defaultdict

import pytest
import yaml

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.objects import condition
from tests.support.shipped import MANIFESTS, execute

# How many minutes each scrape stands for. Kueue's own timeout is 30, and its backoff grows.
ADMITTED, EVICTED, CURED = 28, 8, 10


def record(stage, controller):
    """A scrape for each minute of a dead gang's life: stuck, evicted, readmitted, and ended."""
    stage.add_group("a", "b", serving=False)
    stage.kubelet.fail(stage.namespace, "a", seconds_ago=600)

    def scrape(quota, troubles):
        controller.await_metric("stuck_quota", quota)
        controller.await_metric("groups_in_trouble", troubles)
        return controller.samples()

    minutes = [scrape(8, 1)] * ADMITTED
    evicted = {"admission": None, "conditions": [condition("Evicted", "PodsReadyTimeout")]}
    stage.client.patch("workloads", stage.namespace, "g", {"status": evicted}, "status")
    minutes += [scrape(0, 1)] * EVICTED
    stage.kueue.readmit(stage.namespace, "g", 2)
    minutes += [scrape(8, 1)] * ADMITTED
    stage.kueue.finish(stage.namespace, "g")
    wait_for(lambda: "a" not in stage.held(), "the release")
    return minutes + [scrape(0, 0)] * CURED


def as_scraped(minutes, target):
    series = defaultdict(lambda: ["stale"] * len(minutes))
    for minute, samples in enumerate(minutes):
        for sample in samples:
            own = {f"exported_{k}" if k in target else k: v for k, v in sample.labels.items()}
            labels = ", ".join(f"{k}={json.dumps(v)}" for k, v in (own | target).items())
            series[f"{sample.name}{{{labels}}}"][minute] = f"{sample.value:f}"
    return [{"series": name, "values": " ".join(values)} for name, values in series.items()]


def expect(expression, minute, *labels):
    samples = [{"labels": each, "value": 1} for each in labels]
    return {"expr": expression, "eval_time": f"{minute}m", "exp_samples": samples}


@pytest.mark.parametrize("target", [{}, {"cluster": "east", "namespace": "kueue-system"}])
def test_they_name_the_namespace_and_fire_throughout(stage, run, tmp_path, target):
    minutes = record(stage, run().await_ready())
    cluster = 'cluster="east", ' * bool(target)
    trouble = f'{{{cluster}alertname="PodfinalizerGroupInTrouble", namespace="{stage.namespace}"}}'
    quota = f'{{{cluster}alertname="PodfinalizerQuotaStuck", queue="gpus"}}'
    firing = 'count by (cluster, alertname, namespace, queue) (ALERTS{alertstate="firing"})'
    tests = [expect(firing, 10), expect(firing, 20, trouble), expect(firing, len(minutes) - 1)]
    tests += [expect(firing, m, trouble, quota) for m in range(31, len(minutes) - CURED)]

    panels = json.loads((MANIFESTS / "monitoring/dashboard.json").read_text())["panels"]
    for panel in panels:
        for query in (each["expr"].replace("$__rate_interval", "5m") for each in panel["targets"]):
            chosen = re.sub(r"\$cluster", ".*", query).replace("$namespace", stage.namespace)
            tests.append(expect(f"group({chosen})", 20, "{}"))
            if panel["type"] == "table":
                tests.append(
                    expect(
                        f"count by (namespace) ({chosen})", 20, f'{{namespace="{stage.namespace}"}}'
                    )
                )
            if target:
                tests.append(expect(query.replace("$cluster", "west"), 20))

    test = {
        "interval": "1m",
        "input_series": as_scraped(minutes, target),
        "promql_expr_test": tests,
    }
    rules = {"rule_files": [str(MANIFESTS / "monitoring/alerts.yaml")], "evaluation_interval": "1m"}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(rules | {"tests": [test]}))
    assert "SUCCESS" in execute("promtool", "test", "rules", tmp_path / "test.yaml")
