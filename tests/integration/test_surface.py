"""The public surface. Whatever leaves these lists needs an upgrade step in CHANGELOG.md.

The names, flags and metrics must match exactly, so that a new one cannot be left out.
"""

import json
import re

import click
import pytest
import yaml

from podfinalizer.cli import commands
from podfinalizer.core.costs import Cost
from podfinalizer.core.rules import RULES
from podfinalizer.core.verdicts import Hold
from podfinalizer.core.waits import WAITS
from podfinalizer.explain.diagnosis import State
from podfinalizer.explain.preflight.answer import Outcome
from podfinalizer.explain.stages import DIAGNOSES
from podfinalizer.sandbox import wait_for
from tests.support.command import ROOT, podfinalizer

TARGET = "--kubeconfig --context -n --namespace --kueue-deployment"
SHARED = f"{TARGET} --disable-rule --abandoned-after"
RUN = "--once --dry-run --head-start --workers --qps --managed-only --listen --secure-metrics"
ELECTION = "--leader-elect --lease"
# For each command: the flags that are also variables, and the others.
FLAGS = {
    "run": (f"{SHARED} {RUN} {ELECTION} --log-format --log-level", "--sidecar"),
    "check": (f"{SHARED} {ELECTION} --dry-run", ""),
    "explain": (
        SHARED,
        "-A --all-namespaces -f --filename --no-workloads --show-live -o --output"
        " --group --node --stuck --brief -w --watch",
    ),
    "preflight": (TARGET, "-f --filename --dump -o --output"),
    "release": (f"{TARGET} --lease --dry-run", "--group -y --yes -o --output"),
    "demo": ("", ""),
}
NAMES = {
    tuple(RULES): "evicted statefulset single-pod workload-finished workload-deleted no-workload"
    " serving-gone replaced cancelled abandoned namespace-deleted same-name drained",
    Hold: "live workload-unknown disabled last-owner stopping awaiting-replacement undeleted"
    " counted remote-copy",
    tuple(wait.name for wait in WAITS): "kubelet replacement readmission kueue",
    tuple(wait.waits_for for wait in WAITS): "kubelet adoption kueue",
    tuple(
        DIAGNOSES
    ): "unreleased silent-node will-not-stop other-finalizer not-serving group-of-one"
    " surge too-many-pods too-few-pods cannot-create role-mismatch reclaimed-place no-replacement"
    " workload-unknown foreign-workload no-pods vanished-pods not-queued finished-workload"
    " leftover-workload deactivated inadmissible blocked waits-on-itself queued evicted"
    " admission-check kueue-stalled other-gate not-starting not-ready unexplained",
    Outcome: "starts preempts waits never unknown",
    State: "trouble waiting failed fine",
    Cost: "unknown success outcome reclaimable readmission stall race rerun ending workload"
    " deactivation",
}
METRICS = {
    "releases_total": "rule",
    "release_failures_total": "",
    "release_latency_seconds_bucket": "le",
    "pods_due": "",
    "pods_held": "reason",
    "oldest_stuck_pod_age_seconds": "",
    "stuck_quota": "queue resource",
    "queue_depth": "",
    "queue_retries_total": "",
    "api_requests_total": "verb code",
    "watch_restarts_total": "resource recovery",
    "watch_age_seconds": "resource",
    "cache_objects": "resource",
    "events_dropped_total": "",
    "leader": "",
    "last_owner_releases_total": "rule",
    "groups_diagnosed": "diagnosis",
    "log_lines_dropped_total": "",
    "thread_restarts_total": "thread",
    "build_info": "version python",
    "misconfigured": "",
    "dry_run": "",
    "memory_limit_bytes": "",
    "memory_needed_bytes": "",
    "groups_blocked": "cause",
    "groups_in_trouble": "namespace diagnosis",
    "namespace_stuck_quota": "namespace resource",
    "inspection_age_seconds": "",
    "release_latency_seconds_count": "",
    "release_latency_seconds_sum": "",
}
ADVICE = "why cure command cost otherwise"
CHART_VALUES = (
    "image.repository image.tag image.pullPolicy imagePullSecrets dryRun namespaces disabledRules"
    " abandonedAfter headStart managedOnly workers qps logLevel replicas resources nodeSelector"
    " tolerations affinity topologySpreadConstraints priorityClassName podMonitor.enabled"
    " podMonitor.labels prometheusRule.enabled prometheusRule.labels dashboard.enabled"
    " dashboard.labels kueueDeployment viewerRole"
)
TARGETS = (
    "help demo test test-fast lint e2e alerts mutants soak bench lock image push deploy undeploy"
)
KUSTOMIZATIONS = "sidecar sidecar/rbac standalone single-namespace monitoring rbac/viewer"
FILES = "sidecar/patch.yaml sidecar/remove.yaml monitoring/alerts.yaml monitoring/dashboard.json"


def lacking(words, found):
    return set(words.split()) - set(found)


@pytest.mark.parametrize("command", FLAGS)
def test_flags_and_variables(command):
    options = [p for p in commands.commands[command].params if isinstance(p, click.Option)]
    variables = {flag: option.envvar for option in options for flag in option.opts}
    assert set(" ".join(FLAGS[command]).split()) == set(variables)
    for flag in re.findall(r"--(\S+)", FLAGS[command][0]):
        assert variables[f"--{flag}"] == f"PODFINALIZER_{flag.upper().replace('-', '_')}"


@pytest.mark.parametrize("names", NAMES)
def test_names(names):
    assert set(NAMES[names].split()) == set(names)


def test_make_targets_and_manifests():
    assert not lacking(TARGETS, re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
    folders = [f"{folder}/kustomization.yaml" for folder in KUSTOMIZATIONS.split()]
    for name in [*folders, *FILES.split()]:
        assert yaml.safe_load((ROOT / "manifests" / name).read_text())


def test_the_charts_values():
    values = yaml.safe_load((ROOT / "charts/podfinalizer/values.yaml").read_text())
    inner = (
        f"{key}.{each}" for key in values if isinstance(values[key], dict) for each in values[key]
    )
    assert not lacking(CHART_VALUES, [*values, *inner])


def test_json_routes_metrics_the_log_and_the_event(stage, run):
    stage.add_group("waits", group="batch", serving=False)
    stage.client.patch("pods", stage.namespace, "waits", {"metadata": {"finalizers": ["a.b/c"]}})
    stage.kubelet.fail(stage.namespace, "waits", seconds_ago=600)
    stage.delete("waits")
    stage.add_stuck("a")
    flags = ("explain", "-ojson", "-n", stage.namespace)
    explained = json.loads(podfinalizer(*flags, KUBECONFIG=stage.plane.kubeconfig).stdout)
    assert not lacking(
        "pods groups workloads diagnoses quota warnings releases complete waiting", explained
    )
    about = (
        "namespace name uid group phase deleting action reason waitsFor wait awaits stuckSeconds"
    )
    assert not lacking(f"{about} node lastOwner otherFinalizers {ADVICE}", explained["pods"][0])
    assert not lacking(
        "namespace name queue clusterQueue state inTrouble quota notes failure place flavors",
        explained["groups"][0],
    )
    note = f"name inTrouble {ADVICE}"
    assert not lacking(note, explained["groups"][0]["notes"][0])
    assert not lacking(f"namespace group pod owner workloads {note}", explained["diagnoses"][0])
    flags = (
        "release",
        "a",
        "--dry-run",
        *flags[1:],
    )
    offered = json.loads(podfinalizer(*flags, KUBECONFIG=stage.plane.kubeconfig).stdout)
    assert offered["dryRun"]
    assert not lacking("namespace name uid group released problem costs", offered["pods"][0])

    controller = run().await_ready()
    line = controller.await_log("released")
    assert not lacking("namespace pod uid group rule event level timestamp", line)
    assert not lacking("phase eviction stuck_seconds workload_uid cluster_queue last_owner", line)
    assert wait_for(stage.events, "the Event")[0]["reason"] == "FinalizerReleased"
    assert controller.get("/healthz")[0] == 200
    wait_for(lambda: controller.metric("stuck_quota"), "the count of groups in trouble")
    labels = {sample.name: set(sample.labels) for sample in controller.samples()}
    ours = {name: labels[name] for name in labels if name.startswith("podfinalizer_")}
    assert ours == {f"podfinalizer_{name}": set(its.split()) for name, its in METRICS.items()}
