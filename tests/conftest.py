import fcntl
import itertools
import os
import shutil

import pytest

from podfinalizer.sandbox.control_plane import ControlPlane
from tests.support.command import MODULE, Running, environment
from tests.support.proxy import Proxy
from tests.support.shipped import install_as_in_the_image
from tests.support.stage import Stage

_numbers = itertools.count()
os.environ.setdefault("GOGC", "400")  # the control plane has memory to spare, and no CPU


@pytest.fixture(scope="session")
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def stage(plane):
    """A namespace of the test's own."""
    yield (stage := Stage(plane, f"test-{next(_numbers)}"))
    # A Lease that is still held would be a second controller to the next test's `check`.
    for lease in stage.client.items("leases", stage.namespace):
        stage.client.delete("leases", stage.namespace, lease["metadata"]["name"])


@pytest.fixture
def proxy(plane, tmp_path):
    proxy = Proxy(plane, tmp_path / "proxy-kubeconfig")
    yield proxy
    proxy.close()


@pytest.fixture
def launch():
    """Starts a command as a controller, and ends it with the test."""
    started = []

    def launch(command, env, cwd=None):
        started.append(Running(command, env, cwd))
        return started[-1]

    yield launch
    for running in started:
        running.end()
        print(*running.lines[-60:], sep="")  # shown if the test failed
        assert not any("Traceback" in line for line in running.lines)


@pytest.fixture
def run(plane, stage, launch):
    """Starts the controller on the test's namespace."""

    def run(*flags, kubeconfig=None, program=MODULE, **variables):
        command = [*program, "-n", stage.namespace, "--listen=127.0.0.1:0", *flags]
        return launch(command, environment(KUBECONFIG=kubeconfig or plane.kubeconfig, **variables))

    return run


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The `bin` of an installation like the image's."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    with (shared / "image.lock").open("w") as lock:  # the first process installs it for all
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (found := shared / "image/opt/bin").joinpath("podfinalizer").exists():
            shutil.rmtree(shared / "image", ignore_errors=True)
            install_as_in_the_image(shared / "image")
    return found
