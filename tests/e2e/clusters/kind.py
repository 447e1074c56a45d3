"""A kind cluster. kind runs in a container that has the host's engine, through testcontainers."""

import contextlib
import platform
import secrets
import tempfile
from pathlib import Path

from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from podfinalizer.sandbox import binaries
from podfinalizer.sandbox.client import Client
from tests.e2e.clusters import LOGS, Cluster
from tests.support.shipped import execute

TOOLBOX = "debian:12-slim"  # conda-forge's programs need glibc's loader, which Alpine lacks
PREFIX = "/opt/tools"
STEPS = {
    "create": ["create", "cluster", "--wait=5m"],
    "kubeconfig": ["get", "kubeconfig"],
    "load": ["load", "docker-image"],
    "logs": ["export", "logs", "/logs"],
    "delete": ["delete", "cluster"],
}


def tools():
    """For the container, which is Linux whatever this machine is."""
    subdir = "linux-64" if platform.machine() == "x86_64" else "linux-aarch64"
    return binaries.fetch("kubernetes-kind", "docker-cli", subdir=subdir).parent


@contextlib.contextmanager
def cluster(failed):
    name = f"podfinalizer-{secrets.token_hex(3)}"
    LOGS.mkdir(parents=True, exist_ok=True)
    toolbox = (
        DockerContainer(TOOLBOX)
        .with_command("sleep 86400")
        .with_env("PATH", f"{PREFIX}/bin:/usr/bin:/bin")
        .with_volume_mapping(testcontainers_config.ryuk_docker_socket, "/var/run/docker.sock", "rw")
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
            kind("create")
            kubeconfig.write_bytes(kind("kubeconfig"))
            yield Cluster(kubeconfig, Client(kubeconfig), load)
            went_well = not failed()
        finally:
            if not went_well:
                with contextlib.suppress(AssertionError):  # there may be no cluster to ask
                    kind("logs")
            kind("delete")
