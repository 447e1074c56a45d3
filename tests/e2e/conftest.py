import contextlib
import os

import pytest

from podfinalizer.sandbox.control_plane import ControlPlane
from podfinalizer.sandbox.stand_in import StandIn
from tests.support import shipped
from tests.support.command import Running


@contextlib.contextmanager
def sandbox_cluster(directory, image):
    """The rendered sidecar's own command, as the shipped ServiceAccount, beside the stand-in."""
    with ControlPlane() as plane:
        objects = shipped.kueue_with_component(directory)
        shipped.apply(plane.kubeconfig, objects)
        deployment = shipped.one(objects, "Deployment")
        sidecar = Running(*shipped.as_a_pod(plane, deployment, image, directory), cwd=directory)
        try:
            sidecar.await_ready().await_log("leading")
            yield StandIn(plane.client)
        finally:
            sidecar.end()
            print(*sidecar.lines, sep="")


@pytest.fixture(scope="module")
def cast(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("e2e")
    match os.environ.get("CLUSTER", "sandbox"):
        case "sandbox":
            cluster = sandbox_cluster(directory, request.getfixturevalue("image"))
        case "kind":
            from tests.e2e.kind import kind_cluster

            cluster = kind_cluster(directory, lambda: request.session.testsfailed)
        case other:
            pytest.fail(f"CLUSTER is kind or sandbox, not {other!r}")
    with cluster as cast:
        yield cast
