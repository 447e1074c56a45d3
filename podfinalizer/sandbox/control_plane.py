"""Runs etcd, kube-apiserver and kube-controller-manager on loopback, and always ends them."""

import contextlib
import ctypes
import json
import secrets
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from podfinalizer.kube.config import ConfigError
from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import SandboxError, binaries, wait_for
from podfinalizer.sandbox.client import Client, Object

WORKLOAD_CRD = "workloads.kueue.x-k8s.io"

CONTROLLERS = (
    "statefulset",
    "deployment",
    "replicaset",
    "garbagecollector",
    "namespace",
    "serviceaccount",
)

_PR_SET_PDEATHSIG = 1
# These two wait for controllers and kubelets that are not here.
WITHOUT_A_NODE = ("--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",)


def spawn(command: Sequence[str | Path], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a process that the kernel ends if we are killed. Call it from a lasting thread."""
    prctl = ctypes.CDLL(None).prctl
    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen(
        command,
        start_new_session=True,  # Ctrl-C is for us, who end things in order
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        **options,
    )


def stop(process: "subprocess.Popen[bytes]", patience: float = 5.0) -> None:
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(patience)
    process.kill()
    process.wait()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [port for _, port in (listener.getsockname() for listener in held)]


def workload_crd(versions: Sequence[str] = ("v1beta2", "v1beta1")) -> Object:
    """Return a CRD with Kueue's names and no schema. The first version is the stored one."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    common = {
        "served": True,
        "schema": {"openAPIV3Schema": anything},
        "subresources": {"status": {}},
    }
    return {
        "metadata": {"name": WORKLOAD_CRD},
        "spec": {
            "group": "kueue.x-k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "Workload", "plural": "workloads", "singular": "workload"},
            "versions": [
                {"name": name, "storage": name == versions[0], **common} for name in versions
            ],
        },
    }


class ControlPlane:
    """A context manager. `client` and `kubeconfig` are the administrator's."""

    def __init__(
        self,
        controllers: Sequence[str] = CONTROLLERS,
        workload_api: bool = True,
        port: int | None = None,
        api_flags: Sequence[str] = WITHOUT_A_NODE,
    ) -> None:
        self._controllers = controllers
        self._with_workload_api = workload_api
        self._api_flags = api_flags
        self._bin = binaries.control_plane()
        self._cleanup = contextlib.ExitStack()
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._etcd_port, self._peer_port, free = free_ports(3)
        self.port = port or free
        self.token = secrets.token_hex(16)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.directory = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="sandbox-"))
            )
            stack.callback(self._kill_all)
            self._start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def certificate(self) -> Path:
        """The self-signed certificate for 127.0.0.1. Its key is beside it, as `.key`."""
        return self.directory / "apiserver.crt"

    def write_kubeconfig(self, target: Path, user: Object, server: str | None = None) -> Path:
        server = server or f"https://127.0.0.1:{self.port}"
        cluster = {"server": server, "certificate-authority": str(self.certificate)}
        content = {
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
        }
        target.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **content}))
        return target

    def start_api_server(self) -> None:
        key = self.directory / "accounts.key"
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.directory}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.0.0.0/24",
            *self._api_flags,
        )
        self._await("the API server", self._connect)

    def start_controllers(self, controllers: Sequence[str], qps: int = 200) -> None:
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--root-ca-file={self.certificate}",
            "--leader-elect=false",
            "--secure-port=0",
            f"--kube-api-qps={qps}",
        )

    def install_workload_api(self, versions: Sequence[str] = ("v1beta2", "v1beta1")) -> None:
        self.client.create("customresourcedefinitions", "", workload_crd(versions))
        self.client.roots["workloads"] = f"/apis/kueue.x-k8s.io/{versions[0]}"
        self.await_workload_api()

    def await_workload_api(self) -> None:
        self._await("the Workload API", lambda: self.client.items("workloads", ""))

    def _start(self) -> None:
        key = self.directory / "accounts.key"
        subprocess.run(
            [self._bin / "openssl", "genrsa", "-out", key], check=True, capture_output=True
        )
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig(
            self.directory / "kubeconfig", {"token": self.token}
        )
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        self._spawn(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )
        self.start_api_server()
        # Before the garbage collector, which looks for new kinds only twice a minute.
        if self._with_workload_api:
            self.install_workload_api()
        if self._controllers:
            self.start_controllers(self._controllers)

    def _connect(self) -> None:
        self.client = Client(self.kubeconfig)
        self.client.api.request("get", "/readyz")

    def _spawn(self, program: str, *flags: str) -> None:
        with (self.directory / f"{program}.log").open("ab") as log:
            self.processes[program] = spawn([self._bin / program, *flags], stdout=log, stderr=log)

    def _await(self, what: str, attempt: Callable[[], object]) -> None:
        def succeeds() -> bool:
            for program, process in self.processes.items():
                if process.poll() is not None:
                    log = (self.directory / f"{program}.log").read_text(errors="replace")
                    raise SandboxError(f"{program} has exited: {log[-600:]}")
            try:
                attempt()
            except (ApiError, ConfigError):
                return False
            return True

        wait_for(succeeds, what, timeout=120)

    def _kill_all(self) -> None:
        while self.processes:
            _, process = self.processes.popitem()
            stop(process, patience=0)  # nothing of theirs is worth saving
