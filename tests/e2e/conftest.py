import contextlib
import importlib
import os
import re

import pytest

from podfinalizer.sandbox import SandboxError
from podfinalizer.sandbox.control_plane import ControlPlane
from podfinalizer.sandbox.tenant import Tenant
from tests.e2e import install, stand_ins
from tests.e2e.clusters import LOGS, Cluster
from tests.e2e.real import RealKubelet, RealKueue
from tests.support import shipped
from tests.support.command import ROOT, Running

CLUSTER = os.environ.get("CLUSTER", "sandbox")
# The markers of the tests that this run has no means for.
LACKING = {
    "kubelet": CLUSTER == "sandbox",
    "kueue": CLUSTER == "sandbox" or not install.REAL_KUEUE,
    "kueue_source": CLUSTER == "sandbox" or not install.KUEUE_CONFIG,
}


def pytest_report_collectionfinish():
    kueue = "a stand-in" if LACKING["kueue"] else install.REAL_KUEUE
    lacking = " or ".join(marker for marker, lacks in LACKING.items() if lacks)
    left_out = f"; tests marked {lacking} are deselected" if lacking else ""
    return f"end to end: the cluster is {CLUSTER}, and Kueue is {kueue}{left_out}"


def pytest_collection_modifyitems(config, items):
    left_out = [i for i in items if any(LACKING.get(mark.name) for mark in i.iter_markers())]
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


@pytest.fixture(scope="package")
def sandbox():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="package")
def cluster(request):
    """With Kueue installed, and podfinalizer's image loaded."""
    if CLUSTER not in ("kind", "node", "sandbox"):
        pytest.exit(f"CLUSTER is kind, node or sandbox, not {CLUSTER!r}", 2)
    with contextlib.ExitStack() as stack:
        try:
            if CLUSTER == "sandbox":
                plane = request.getfixturevalue("sandbox")
                cluster = Cluster(plane.kubeconfig, plane.client, load=None)
            else:
                maker = importlib.import_module(f"tests.e2e.clusters.{CLUSTER}")
                cluster = stack.enter_context(maker.cluster(lambda: request.session.testsfailed))
                install.kueue(cluster)
                cluster.load(install.IMAGE, ROOT)
        except SandboxError as error:
            pytest.exit(str(error), 1)
        yield cluster


@pytest.fixture(autouse=True)
def healthy_cluster(cluster):
    """Tells a broken cluster from a broken product."""
    yield
    if trouble := cluster.trouble():
        pytest.fail(trouble, pytrace=False)


@pytest.fixture(scope="module")
def sidecar(request, cluster, tmp_path_factory):
    if CLUSTER == "sandbox":
        directory = tmp_path_factory.mktemp("sidecar")
        with _as_a_process(*map(request.getfixturevalue, ("sandbox", "image")), directory):
            yield
        return
    code, output = install.make(cluster, "deploy", f"IMAGE={install.IMAGE}", "TIMEOUT=5m")
    assert code == 0, output
    install.await_webhook(cluster)
    yield
    if request.session.testsfailed:
        LOGS.mkdir(parents=True, exist_ok=True)
        pod = ("-n", "kueue-system", "deployment/kueue-controller-manager")
        for name in ("manager", "podfinalizer"):
            log = shipped.kubectl(cluster.kubeconfig, "logs", *pod, "-c", name)
            (LOGS / f"{name}.log").write_text(log)
    code, output = install.make(cluster, "undeploy")
    assert code == 0, output


@contextlib.contextmanager
def _as_a_process(plane, image, directory):
    """The rendered sidecar's own command, as the shipped ServiceAccount."""
    objects = shipped.kueue_with_component(directory, acts=True)
    shipped.apply(plane.kubeconfig, objects)
    deployment = shipped.one(objects, "Deployment")
    running = Running(*shipped.as_a_pod(plane, deployment, image, directory), cwd=directory)
    try:
        running.await_ready().await_log("leading")
        yield
    finally:
        running.process.terminate()
        running.process.wait()
        running.end()
        print(*running.lines, sep="")


@pytest.fixture
def tenant(request, cluster):
    """In a namespace of the test's own, which is cleared afterwards to spare the node."""
    client = cluster.client
    kueue = stand_ins.Kueue(client) if LACKING["kueue"] else RealKueue(client)
    kubelet = stand_ins.Kubelet(client) if LACKING["kubelet"] else RealKubelet(cluster)
    name = re.sub(r"[^a-z0-9]+", "-", request.node.name)[-50:].strip("-")
    tenant = Tenant(client, kueue, kubelet, name)
    tenant.open_namespace()
    yield tenant
    if client.get("namespaces", "", name):
        listing = ("get", "pods,workloads.kueue.x-k8s.io,events", "-n", name)
        print(shipped.kubectl(cluster.kubeconfig, *listing))  # shown if the test failed
        client.delete("namespaces", "", name)
