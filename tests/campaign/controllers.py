"""The real managers of JobSet and LeaderWorkerSet, as plain processes on loopback."""

import json
import os
import socket
from typing import NamedTuple

import yaml

from podfinalizer.sandbox import SandboxError, wait_for
from podfinalizer.sandbox.control_plane import free_ports, spawn
from tests.campaign.kueue import by_url
from tests.support import shipped


class Controller(NamedTuple):
    variable: str  # with _BIN and _CONFIG, it names the manager and its folder `config`
    configuration: str  # the API of its configuration
    resource: str
    api: str
    integration: str


CONTROLLERS = (
    Controller(
        "JOBSET",
        "config.jobset.x-k8s.io/v1alpha1",
        "jobsets",
        "jobset.x-k8s.io/v1alpha2",
        "jobset.x-k8s.io/jobset",
    ),
    Controller(
        "LWS",
        "config.lws.x-k8s.io/v1alpha1",
        "leaderworkersets",
        "leaderworkerset.x-k8s.io/v1",
        "leaderworkerset.x-k8s.io/leaderworkerset",
    ),
)
VARIABLES = [f"{found.variable}_{part}" for found in CONTROLLERS for part in ("BIN", "CONFIG")]


def start(controller, kueue):
    """Install it and start it. Kueue follows its kind from Kueue's next start."""
    binary, config = (os.environ[f"{controller.variable}_{part}"] for part in ("BIN", "CONFIG"))
    port, probe_port = free_ports(2)
    rendered = shipped.render(f"{config}/default")
    wanted = [o for o in rendered if o["kind"].endswith(("Definition", "WebhookConfiguration"))]
    items = {"apiVersion": "v1", "kind": "List", "items": by_url(wanted, port, kueue.certs)}
    flags = ("--server-side", "--filename=-")
    shipped.kubectl(kueue.kubeconfig, "apply", *flags, stdin=json.dumps(items))
    established = ("--for=condition=Established", "--all", "customresourcedefinitions")
    shipped.kubectl(kueue.kubeconfig, "wait", *established)

    configuration = {
        "apiVersion": controller.configuration,
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": f"127.0.0.1:{probe_port}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(kueue.certs)},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
    }
    file = kueue.directory / f"{controller.resource}.yaml"
    file.write_text(yaml.safe_dump(configuration))
    command = [binary, f"--config={file}", f"--kubeconfig={kueue.kubeconfig}"]
    command.append("--metrics-bind-address=0")
    with file.with_suffix(".log").open("wb") as log:
        process = spawn(command, stdout=log, stderr=log, env=shipped.environment())

    def listens():
        if process.poll() is not None:
            raise SandboxError(
                f"{binary} has exited: {file.with_suffix('.log').read_text()[-900:]}"
            )
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listens, f"the webhooks of {controller.resource}", 60)
    kueue.frameworks.append(controller.integration)
    kueue.client.roots[controller.resource] = f"/apis/{controller.api}"
    return process
