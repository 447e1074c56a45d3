"""Installing with Helm, under a kubelet."""

from pathlib import Path

import pytest
import yaml

from podfinalizer.sandbox import wait_for
from tests.e2e import install
from tests.e2e.scenes import delete_and_stop, run_group
from tests.support import shipped
from tests.support.shipped import CHART, helm, kubectl

pytestmark = pytest.mark.kubelet

KINDS = "all,serviceaccounts,configmaps,secrets,leases,roles,rolebindings"


def test_the_chart_is_installed_as_a_dry_run_made_live_and_uninstalled_whole(tenant, cluster):
    def inventory():
        here = kubectl(cluster.kubeconfig, "get", KINDS, "-n", "tools", "-oname")
        wide = "clusterroles,clusterrolebindings,roles,rolebindings"
        return here + kubectl(cluster.kubeconfig, "get", wide, "--all-namespaces", "-oname")

    def log():
        return kubectl(cluster.kubeconfig, "logs", "-n", "tools", "deployment/podfinalizer")

    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    tenant.client.create("namespaces", "", {"metadata": {"name": "tools", "labels": restricted}})
    wait_for(lambda: "kube-root-ca" in inventory() and "default" in inventory(), "the namespace")
    before = inventory()
    release = ("podfinalizer", CHART, "--namespace=tools", "--wait")
    repository, tag = install.IMAGE.split(":")
    values = f"image.repository={repository},image.tag={tag},dashboard.enabled=true"
    helm(
        cluster.kubeconfig, "install", *release, f"--set={values},namespaces={{{tenant.namespace}}}"
    )

    uids = run_group(tenant, "a", "b", serving=True)
    delete_and_stop(tenant, "a")
    wait_for(lambda: "would release" in log(), "the dry run's line")
    assert '"warning"' not in log()
    tenant.insist_on_finalizer("a", uids["a"])
    helm(cluster.kubeconfig, "upgrade", *release, "--reuse-values", "--set=dryRun=false,replicas=2")
    tenant.await_release("a", uids["a"], "serving-gone")
    helm(cluster.kubeconfig, "upgrade", *release, "--reuse-values", "--set=qps=20")  # Lease in use

    helm(cluster.kubeconfig, "uninstall", "podfinalizer", "--namespace=tools", "--wait")
    wait_for(lambda: not tenant.client.items("pods", "tools"), "its pods to stop")
    assert inventory() == before


@pytest.mark.kueue_source
def test_the_component_over_kueues_own_chart_is_accepted_and_has_its_roles(cluster, tmp_path):
    kueues_chart = Path(install.KUEUE_CONFIG).parent / "charts/kueue"
    rendered = helm(cluster.kubeconfig, "template", "kueue", kueues_chart, "-n", "kueue-system")
    objects = shipped.kueue_with_component(tmp_path, rendered)
    deployment = shipped.one(objects, "Deployment")
    pod = deployment["spec"]["template"]["spec"]
    assert [container["name"] for container in pod["containers"]] == ["manager", "podfinalizer"]
    ours = [each for each in objects if each["metadata"]["name"].startswith("podfinalizer")]
    subject = {"kind": "ServiceAccount", "name": pod["serviceAccountName"]}
    assert shipped.one(ours, "ClusterRoleBinding")["subjects"][0].items() >= subject.items()
    deployment["metadata"]["name"] = "from-the-chart"
    flags = ("--dry-run=server", "--validate=strict", "--filename=-")
    kubectl(cluster.kubeconfig, "create", *flags, stdin=yaml.safe_dump_all([deployment, *ours]))
