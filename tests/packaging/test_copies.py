"""The container, the permissions and the alerts are written for each way to install, and agree."""

import json
import re

import pytest
import yaml

from podfinalizer import __version__
from podfinalizer.core.rules import RULES
from tests.support import shipped
from tests.support.command import MODULE, ROOT, environment, podfinalizer
from tests.support.shipped import CHART, KUEUE_FILE, MANIFESTS, one, render

EXTRAS = [f"{name}.enabled=true" for name in ("podMonitor", "prometheusRule", "dashboard")]


def chart(*values):
    flags = [f"--set={value}" for value in values]
    text = shipped.helm("/nonexistent", "template", "podfinalizer", CHART, *flags)
    return [each for each in yaml.safe_load_all(text) if each]


def pod_of(objects):
    return one(objects, "Deployment")["spec"]["template"]


def container(objects, *without):
    found = pod_of(objects)["spec"]["containers"][-1]
    return {key: value for key, value in found.items() if key not in ("image", *without)}


def grants(objects):
    rules = [rule for each in objects for rule in each.get("rules", ())]
    return {(name, verb) for r in rules for name in r["resources"] for verb in r["verbs"]}


@pytest.fixture
def sidecar(tmp_path):
    return shipped.kueue_with_component(tmp_path, acts=True)


@pytest.fixture(scope="module")
def standalone():
    return render(MANIFESTS / "standalone")


def test_the_container(sidecar, standalone):
    assert container(sidecar, "args") == container(
        standalone, "args", "livenessProbe", "readinessProbe"
    )
    assert set(container(sidecar)["args"]) ^ set(container(standalone)["args"]) == {"--sidecar"}
    assert container(chart(), "env", "imagePullPolicy") == container(standalone, "env")


def test_the_permissions(sidecar, standalone, stage):
    granted = grants(standalone)
    assert granted == grants(sidecar) == grants(chart()) == grants(chart("namespaces={a,b}"))
    cluster_wide = (
        "namespaces",
        "clusterqueues",
        "cohorts",
        "tokenreviews",
        "subjectaccessreviews",
    )
    namespaced = {grant for grant in granted if grant[0] not in cluster_wide}
    assert grants(render(MANIFESTS / "single-namespace")) == namespaced
    checked = podfinalizer("check", KUBECONFIG=stage.plane.kubeconfig).stdout
    assert {
        (resource, verb) for verb, resource in re.findall(r"may (\w+) (\w+)", checked)
    } == granted
    page = (
        (ROOT / "docs/install.md").read_text().partition("## Permissions")[2].partition("\n## ")[0]
    )
    rows = re.findall(r"^\| ([a-z]+)[^|]*\| ([^|]+) \|", page, re.MULTILINE)
    verbs = r"\b(?:get|list|watch|create|update|patch|delete)\b"
    assert {(name, verb) for name, cell in rows for verb in re.findall(verbs, cell)} == granted


def test_with_namespaces_the_chart_grants_nothing_in_the_others():
    objects = chart("namespaces={a,b}")
    rule, queues, *reviews = one(objects, "ClusterRole")["rules"]
    assert (queues["resources"], queues["verbs"]) == (["clusterqueues", "cohorts"], ["list"])
    assert [each["resources"] for each in reviews] == [["tokenreviews"], ["subjectaccessreviews"]]
    assert (rule["resources"], rule["resourceNames"]) == (["namespaces"], ["a", "b"])


def test_the_alerts_the_dashboard_and_what_is_scraped(sidecar):
    alerts = yaml.safe_load((MANIFESTS / "monitoring/alerts.yaml").read_text())
    charted, beside_kueue = chart(*EXTRAS), render(MANIFESTS / "monitoring")
    for extras, scraped in ((charted, charted), (beside_kueue, sidecar)):
        assert one(extras, "PrometheusRule")["spec"] == alerts
        monitor = one(extras, "PodMonitor")["spec"]
        labels = pod_of(scraped)["metadata"]["labels"]
        assert monitor["selector"]["matchLabels"].items() <= labels.items()
        [endpoint], secret = monitor["podMetricsEndpoints"], one(extras, "Secret")["metadata"]
        assert (endpoint["port"], endpoint["scheme"]) == (
            container(scraped)["ports"][0]["name"],
            "https",
        )
        assert endpoint["authorization"]["credentials"] == {"name": secret["name"], "key": "token"}
    dashboard = (MANIFESTS / "monitoring/dashboard.json").read_text()
    assert one(charted, "ConfigMap")["data"] == {"podfinalizer.json": dashboard}


def test_the_chart_passes_lint_packs_whole_and_knows_the_version_and_the_rules(tmp_path):
    shipped.helm("/nonexistent", "lint", "--strict", CHART, *(f"--set={each}" for each in EXTRAS))
    shipped.helm("/nonexistent", "package", CHART, "--destination", tmp_path)
    packed = shipped.helm("/nonexistent", "template", tmp_path / f"podfinalizer-{__version__}.tgz")
    assert f"podfinalizer:{__version__}" in packed
    assert grants(filter(None, yaml.safe_load_all(packed))) == grants(chart())
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert schema["properties"]["disabledRules"]["items"]["enum"] == list(RULES)


@pytest.mark.parametrize(
    "value",
    ["dryrun=false", "dryRun=no", "disabledRules={live}", "abandonedAfter=10", "namespaces={}"],
)
def test_the_schema_refuses_a_mistake(value):
    with pytest.raises(AssertionError, match="schema"):
        chart(value)


def test_each_value_reaches_the_controller(plane, launch):
    values = "dryRun=true namespaces={a,b} disabledRules={drained,evicted} abandonedAfter=1m"
    values += " headStart=2s managedOnly=true workers=3 qps=0 nodeSelector.pool=system"
    values += " kueueDeployment=queues/batch"
    objects = chart(*values.split())
    assert pod_of(objects)["spec"]["nodeSelector"] == {"pool": "system"}
    variables = {each["name"]: each["value"] for each in container(objects)["env"]}
    controller = launch(MODULE, environment(KUBECONFIG=plane.kubeconfig, **variables))
    expected = {"dry_run": True, "namespaces": "a,b", "disabled_rules": "drained,evicted"}
    expected |= {"abandoned_after_seconds": 60, "head_start_seconds": 2, "managed_only": True}
    controller.await_log("starting", **expected, workers=3, qps=0)
    assert controller.entries()[0]["event"] == "starting"  # no variable was unknown
    assert "queues/batch" in controller.await_log("Kueue's version is not known")["cause"]


def test_the_component_fits_a_helm_release_of_another_name(tmp_path):
    kueue = KUEUE_FILE.read_text().replace("kueue-system", "queues")
    kueue = kueue.replace("kueue-controller-manager", "batch-kueue-controller-manager")
    objects = shipped.kueue_with_component(
        tmp_path, kueue, shipped.documented("install.md", "subjects")
    )
    assert container(objects)["name"] == "podfinalizer"
    subject = {
        "kind": "ServiceAccount",
        "name": "batch-kueue-controller-manager",
        "namespace": "queues",
    }
    assert one(objects, "ClusterRoleBinding")["subjects"] == [subject]
    assert one(objects, "Role")["metadata"]["namespace"] == "queues"


def test_the_component_finds_kueue_under_a_fullname_override_or_else_fails(tmp_path):
    *others, deployment = yaml.safe_load_all(KUEUE_FILE.read_text())
    deployment["metadata"]["name"] = "batch-controller-manager"
    with pytest.raises(AssertionError, match="containers/1"):
        shipped.kueue_with_component(tmp_path / "a", yaml.safe_dump_all([*others, deployment]))
    labels = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
    deployment["metadata"]["labels"] = labels
    objects = shipped.kueue_with_component(
        tmp_path / "b", yaml.safe_dump_all([*others, deployment])
    )
    assert container(objects)["name"] == "podfinalizer"


def test_each_way_to_install_starts_as_a_dry_run(tmp_path):
    standalone = shipped.documented("install.md", "manifests/standalone")
    by_hand = shipped.documented("install.md", "--patch-file").splitlines()[1].removesuffix("|")
    patch = shipped.execute("sh", "-c", by_hand, cwd=ROOT, env=environment(IMAGE="mine:1"))
    for objects in (
        chart(),
        shipped.kueue_with_component(tmp_path / "a"),
        shipped.in_a_clone(tmp_path / "b", standalone),
        shipped.in_a_clone(tmp_path / "c", standalone.replace("standalone", "single-namespace")),
        [yaml.safe_load(patch)],
    ):
        assert {"name": "PODFINALIZER_DRY_RUN", "value": "true"} in container(objects)["env"]


@pytest.mark.parametrize("tag", ["1", "20260105", "v1.2"])
def test_a_tag_may_be_a_number_on_the_command_line_or_in_a_file(tag, tmp_path):
    (tmp_path / "values").write_text(f"image: {{tag: {tag}}}")
    for flag in (f"--set=image.tag={tag}", f"--values={tmp_path / 'values'}"):
        assert f'"podfinalizer:{tag}"' in shipped.helm("/nonexistent", "template", CHART, flag)
