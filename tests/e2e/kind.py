"""A kind cluster with a real Kueue and the sidecar.

kind runs in a container that has the Docker client and the host's engine, through testcontainers.
"""

import contextlib
import secrets

from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from podfinalizer.sandbox.client import Client
from tests.e2e.real_cast import RealCast
from tests.support.command import ROOT
from tests.support.shipped import execute, kubectl, tools, with_kubectl

KUEUE = "https://github.com/kubernetes-sigs/kueue/releases/download/v0.19.2/manifests.yaml"
IMAGE = "podfinalizer:e2e"
LOGS = ROOT / "build/kind-logs"

KIND = {
    "create": ["create", "cluster", "--wait=5m"],
    "kubeconfig": ["get", "kubeconfig"],
    "load": ["load", "docker-image", IMAGE],
    "logs": ["export", "logs", "/logs"],
    "delete": ["delete", "cluster"],
}


def toolbox_arguments():
    return {
        "image": "docker:28-cli",
        "command": "sleep 86400",
        "volumes": [
            (testcontainers_config.ryuk_docker_socket, "/var/run/docker.sock", "rw"),
            (str(tools() / "kind"), "/usr/local/bin/kind", "ro"),  # statically linked
            (str(ROOT), "/src", "ro"),
            (str(LOGS), "/logs", "rw"),
        ],
    }


@contextlib.contextmanager
def kind_cluster(directory, tests_failed):
    name, kubeconfig = f"podfinalizer-{secrets.token_hex(3)}", directory / "kubeconfig"
    LOGS.mkdir(parents=True, exist_ok=True)
    with DockerContainer(**toolbox_arguments()) as toolbox:

        def run(*command):
            code, output = toolbox.exec(list(command))
            assert code == 0, f"{command}:\n{output.decode(errors='replace')}"
            return output

        def kind(step):
            return run("kind", *KIND[step], f"--name={name}")

        went_well = False
        try:
            kind("create")
            kubeconfig.write_bytes(kind("kubeconfig"))
            kubectl(kubeconfig, "apply", "--server-side", "--filename", KUEUE)
            run("docker", "build", "--tag", IMAGE, "/src")
            kind("load")
            variables = with_kubectl(kubeconfig, IMAGE=IMAGE, TIMEOUT="5m")
            execute(ROOT / "scripts/sidecar.sh", "deploy", env=variables)
            yield RealCast(Client(kubeconfig))
            went_well = not tests_failed()
        finally:
            if not went_well:
                with contextlib.suppress(AssertionError):  # there may be no cluster to ask
                    kind("logs")
            kind("delete")
