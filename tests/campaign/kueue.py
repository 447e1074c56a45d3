"""A real Kueue as a plain process on loopback, and what its log says that it waits for."""

import base64
import copy
import json
import re
import shutil
import threading
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import yaml

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import SandboxError, binaries, wait_for
from podfinalizer.sandbox.control_plane import free_ports, spawn, stop
from podfinalizer.sandbox.objects import named, pod_template
from tests.support import shipped

# Its metrics' certificate has a fixed path, so it gets an /etc of its own.
_OWN_ETC = 'mount -t tmpfs tmpfs /etc; mkdir -p /etc/kueue/metrics; cp -r "$0" /etc/kueue/metrics'
_WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_TRACED = re.compile(rb'^.*"(?:finalizedPods|Reconciler error)".*$', re.MULTILINE)
_render = cache(shipped.render)


def by_url(value, port, certs):
    """Return the objects with a URL on loopback in place of each webhook's Service."""
    if isinstance(value, list):
        return [by_url(inner, port, certs) for inner in value]
    if not isinstance(value, dict):
        return value
    if "path" in value.get("service", ()):
        authority = base64.b64encode((certs / "tls.crt").read_bytes()).decode()
        return {"url": f"https://127.0.0.1:{port}{value['service']['path']}", "caBundle": authority}
    return {key: by_url(inner, port, certs) for key, inner in value.items()}


class Kueue:
    def __init__(self, kubeconfig, client, directory):
        self.kubeconfig, self.client, self.directory = kubeconfig, client, Path(directory)
        self.log = self.directory / "kueue.log"
        self.process, self.settings = None, {}
        self._port, self._probe_port = free_ports(2)
        self._lock = threading.Lock()
        self._read_to, self._awaited, self._failed_at = 0, defaultdict(set), {}
        self.certs = certs = self.directory / "certs"
        self.frameworks = ["batch/job", "pod", "deployment", "statefulset"]
        self.log_level = 3  # at which it logs the pods that it waits for
        self.gates = {"VisibilityOnDemand=false"}
        certs.mkdir(parents=True, exist_ok=True)
        self.log.write_bytes(b"")
        subject = ("-subj", "/CN=kueue", "-addext", "subjectAltName=IP:127.0.0.1")
        files = ("-keyout", certs / "tls.key", "-out", certs / "tls.crt")
        openssl = binaries.control_plane() / "openssl"
        shipped.execute(openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)

    def install(self, binary, config, tag):
        """Its CRDs, webhooks and Deployment. Over an older Kueue, this is the upgrade."""
        self.binary, self.config, self.tag = binary, config, tag
        rendered = _render(f"{config}/default")
        self.objects = [
            o for o in rendered if o["kind"] in (*_WEBHOOKS, "CustomResourceDefinition")
        ]
        [workloads] = [o for o in self.objects if o["metadata"]["name"].startswith("workloads.")]
        [self.version] = [v["name"] for v in workloads["spec"]["versions"] if v["storage"]]
        for resource in ("clusterqueues", "localqueues", "resourceflavors", "workloads"):
            self.client.roots[resource] = f"/apis/kueue.x-k8s.io/{self.version}"
        self.client.roots["admissionchecks"] = self.client.roots["workloads"]
        home = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kueue-system"}}
        # Kueue runs as a plain process, so the Deployment is there only to show its version.
        [deployment] = [copy.deepcopy(o) for o in rendered if o["kind"] == "Deployment"]
        deployment["spec"]["replicas"] = 0
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = (
            f"example.com/kueue:{tag}"
        )
        items = [home, deployment, *by_url(self.objects, self._port, self.certs)]
        objects = {"apiVersion": "v1", "kind": "List", "items": items}
        flags = ("--server-side", "--force-conflicts", "--filename=-")
        shipped.kubectl(self.kubeconfig, "apply", *flags, stdin=json.dumps(objects))
        served = f"/apis/kueue.x-k8s.io/{self.version}"
        wait_for(lambda: self._lists(served), "the Workload API")

    def _lists(self, served):
        try:
            return b'"workloads"' in self.client.api.request("get", served)
        except ApiError:
            return False

    def start(self, ready_timeout="1h"):
        """Or restarts. Call it from a lasting thread."""
        self.stop()
        if not self.objects:
            self.install(self.binary, self.config, self.tag)
        pods_ready = {"timeout": ready_timeout, "recoveryTimeout": "1h", "blockAdmission": False}
        pods_ready["requeuingStrategy"] = {"backoffBaseSeconds": 1, "backoffLimitCount": 2}
        certs = self.directory / "certs"
        configuration = {
            "apiVersion": f"config.kueue.x-k8s.io/{self.version}",
            "kind": "Configuration",
            "health": {"healthProbeBindAddress": f"127.0.0.1:{self._probe_port}"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": self._port, "certDir": str(certs)},
            "internalCertManagement": {"enable": False},
            "leaderElection": {"leaderElect": False},
            "controller": {"groupKindConcurrency": {"Pod": 25, "Workload.kueue.x-k8s.io": 10}},
            "clientConnection": {"qps": 300, "burst": 500},
            "integrations": {"frameworks": self.frameworks},
            "waitForPodsReady": pods_ready
            | ({"enable": True} if self.version == "v1beta1" else {}),
            **self.settings,
        }
        (file := self.directory / "kueue.yaml").write_text(yaml.safe_dump(configuration))
        data = {"controller_manager_config.yaml": file.read_text()}
        config_map = {"metadata": {"name": "kueue-manager-config"}, "data": data}
        self.client.roots["configmaps"] = self.client.roots["pods"]
        if self.client.get("configmaps", "kueue-system", "kueue-manager-config"):
            self.client.patch("configmaps", "kueue-system", "kueue-manager-config", config_map)
        else:
            self.client.create("configmaps", "kueue-system", config_map)
        flags = (
            f"--config={file}",
            f"--kubeconfig={self.kubeconfig}",
            f"--zap-log-level={self.log_level}",
        )
        confined = ("unshare", "--map-root-user", "--mount", "sh", "-ec", f'{_OWN_ETC}; exec "$@"')
        command = [
            *confined,
            certs,
            self.binary,
            *flags,
            f"--feature-gates={','.join(self.gates)}",
        ]
        with self.log.open("ab") as log:
            self.process = spawn(command, stdout=log, stderr=log, env=shipped.environment(GOGC=400))
        wait_for(self._answers, "Kueue's webhooks", 120)

    def stop(self):
        if self.process:
            stop(self.process, patience=0)
            self._trace()
            self._awaited.clear()  # that state was in its memory
        self.process = None

    def remove(self):
        """As a careless uninstall does: its CRDs, and so its finalizers, stay."""
        self.stop()
        for each in (each for each in self.objects if each["kind"] in _WEBHOOKS):
            self.client.delete(f"{each['kind'].lower()}s", "", each["metadata"]["name"])
        self.objects = []

    def awaited(self, namespace):
        """The UIDs that it expects to see without the finalizer, and has not."""
        self._trace()
        return set(self._awaited[namespace])

    def is_failing(self, namespace):
        self._trace()
        return time.monotonic() < self._failed_at.get(namespace, -99) + 30

    def _trace(self):
        with self._lock, self.log.open("rb") as log:
            log.seek(self._read_to)
            text = log.read().rpartition(b"\n")[0]
            self._read_to += len(text)
            for entry in map(json.loads, _TRACED.findall(text)):
                if "key" not in entry:
                    self._failed_at[entry.get("namespace", "").split("/")[-1]] = time.monotonic()
                elif "uids" in entry:
                    self._awaited[entry["key"]["namespace"]].update(entry["uids"])
                else:
                    self._awaited[entry["key"]["namespace"]].discard(entry.get("uid"))

    def _answers(self):
        if self.process.poll() is not None:
            shutil.copy(self.log, self.directory / "failed.log")
            raise SandboxError(f"Kueue has exited: {self.log.read_text()[-1500:]}")
        pod = named("probe", pod_template("probe", 1))
        try:
            target = self.client.path("pods", "default")
            return b"finalizers" in self.client.api.request(
                "create", target, {"dryRun": "All"}, pod
            )
        except ApiError:
            time.sleep(0.2)
            return False
