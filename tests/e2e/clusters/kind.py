"""A kind cluster. kind runs in a container that has the host's engine, through testcontainers."""

import contextlib
import os
import platform
import secrets
import tempfile
from pathlib import Path

from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from podfinalizer.sandbox import SandboxError, binaries
from podfinalizer.sandbox.client import Client
from tests.e2e.clusters import LOGS, Cluster
from tests.support.shipped import execute

TOOLBOX = "debian:12-slim"  # conda-forge's programs need glibc's loader, which Alpine lacks
PREFIX = "/opt/tools"
KIND = "0.31"
NODES = {"1.31": "1.31.14", "1.32": "1.32.11", "1.33": "1.33.7", "1.34": "1.34.3"}  # built for it
SOCKET = "/var/run/docker.sock"
STEPS = {
    # Without --retain, a cluster that fails to start is deleted, and its logs with it.
    "create": ["create", "cluster", "--wait=5m", "--retain"],
    "kubeconfig": ["get", "kubeconfig"],
    "load": ["load", "docker-image"],
    "logs": ["export", "logs", "/logs"],
    "delete": ["delete", "cluster"],
}


def tools():
    """For the container, which is Linux whatever this machine is."""
    subdir = "linux-64" if platform.machine() == "x86_64" else "linux-aarch64"
    return binaries.fetch(f"kubernetes-kind {KIND}.*", "docker-cli", subdir=subdir).parent


def node_image(version):
    if version not in NODES:
        raise SandboxError(f"on kind {KIND}, K8S is one of {', '.join(NODES)}, not {version!r}")
    return f"kindest/node:v{NODES[version]}"


def socket_to_mount(engine, ours):
    """As the engine's own machine names it.

    testcontainers gives the socket that we connect to, which is right for rootless Docker. Docker
    Desktop's is on the host, and its engine is in a virtual machine that has the usual one.
    """
    overridden = "TESTCONTAINERS_DOCKER_SOCKET_OVERRIDE" in os.environ
    return (
        SOCKET if "Docker Desktop" in engine.get("OperatingSystem", "") and not overridden else ours
    )


def owner_of_logs(engine):
    """As a container sees the user who runs the tests. To rootless Docker's, that is root."""
    mapped = "rootless" in str(engine.get("SecurityOptions")) or "Docker Desktop" in str(engine)
    return "0:0" if mapped else f"{os.getuid()}:{os.getgid()}"


@contextlib.contextmanager
def cluster(failed):
    name, engine = f"podfinalizer-{secrets.token_hex(3)}", DockerClient().client.info()
    image = node_image(os.environ.get("K8S") or binaries.NEWEST)
    socket = socket_to_mount(engine, testcontainers_config.ryuk_docker_socket)
    testcontainers_config.ryuk_docker_socket = socket  # its own helper mounts that too
    LOGS.mkdir(parents=True, exist_ok=True)
    toolbox = (
        DockerContainer(TOOLBOX)
        .with_command("sleep 86400")
        .with_env("PATH", f"{PREFIX}/bin:/usr/bin:/bin")
        .with_volume_mapping(socket, SOCKET, "rw")
        .with_volume_mapping(tools(), PREFIX, "ro")
        .with_volume_mapping(LOGS, "/logs", "rw")
    )

    def kind(step, *more):
        code, output = toolbox.exec(["kind", *STEPS[step], *more, f"--name={name}"])
        assert code == 0, f"kind {step}:\n{output.decode(errors='replace')}"
        return output

    def load(image, context):
        execute("docker", "build", "--tag", image, context)
        kind("load", image)

    with toolbox, tempfile.TemporaryDirectory() as directory:
        kubeconfig, went_well = Path(directory) / "kubeconfig", False
        try:
            kind("create", f"--image={image}")
            kubeconfig.write_bytes(kind("kubeconfig"))
            yield Cluster(kubeconfig, Client(kubeconfig), load)
            went_well = not failed()
        finally:
            if not went_well:
                with contextlib.suppress(AssertionError):  # there may be no cluster to ask
                    kind("logs")
                toolbox.exec(["chown", "-R", owner_of_logs(engine), "/logs"])
            kind("delete")
