"""Puts Kueue and podfinalizer into a cluster that has a kubelet, as an operator would."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import SandboxError, objects, wait_for
from podfinalizer.sandbox.control_plane import workload_crd
from podfinalizer.sandbox.objects import IMAGE as BUSYBOX
from tests.support import shipped
from tests.support.command import ROOT

IMAGE = "podfinalizer:e2e"
KUEUE_BIN, KUEUE_CONFIG, KUEUE_MANIFEST = (
    os.environ.get(f"KUEUE_{name}") for name in ("BIN", "CONFIG", "MANIFEST")
)
REAL_KUEUE = KUEUE_BIN or KUEUE_CONFIG or KUEUE_MANIFEST

# It only answers Kueue's readiness probe.
_STAND_IN = f"""
FROM {BUSYBOX}
RUN mkdir /www && echo ok > /www/readyz
USER 65532
ENTRYPOINT ["sh", "-c", "trap exit TERM; httpd -f -p 8081 -h /www & wait"]
"""


def load(cluster, name, dockerfile, **files):
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "Dockerfile").write_text(dockerfile)
        for target, source in files.items():
            shutil.copy(source, Path(directory) / target)
        cluster.load(name, Path(directory))


def kueue(cluster):
    load(cluster, "example.com/kueue:1", _STAND_IN)
    if KUEUE_MANIFEST:
        shipped.kubectl(cluster.kubeconfig, "apply", "--server-side", "--filename", KUEUE_MANIFEST)
    elif REAL_KUEUE:
        _from_binary(cluster)
    else:
        cluster.client.create("customresourcedefinitions", "", workload_crd())
        shipped.apply(cluster.kubeconfig, yaml.safe_load_all(shipped.KUEUE_FILE.read_text()))
    if REAL_KUEUE:
        # kind's own pods ask for 950m of two CPUs, and a rollout runs two Kueues of 500m each.
        manager = ("-n", "kueue-system", "deployment/kueue-controller-manager", "-c", "manager")
        shipped.kubectl(cluster.kubeconfig, "set", "resources", *manager, "--requests=cpu=100m")
        shipped.kubectl(cluster.kubeconfig, "rollout", "status", *manager[:3], "--timeout=5m")
        await_webhook(cluster)


def await_webhook(cluster):
    """A real Kueue's pod is ready a moment before its Service leads to it."""
    pod = objects.named("probe", objects.pod_template("probe", 1))

    def answers():
        target = cluster.client.path("pods", "default")
        with contextlib.suppress(ApiError):
            return b"finalizers" in cluster.client.api.request(
                "create", target, {"dryRun": "All"}, pod
            )

    if REAL_KUEUE:
        wait_for(answers, "Kueue's webhook", 180)


def _from_binary(cluster):
    if not (KUEUE_BIN and KUEUE_CONFIG):
        raise SandboxError("KUEUE_BIN and KUEUE_CONFIG go together")
    load(cluster, "kueue:e2e", "FROM scratch\nCOPY manager /\nUSER 65532", manager=KUEUE_BIN)
    # The visibility API needs an aggregation layer, which the node's API server lacks.
    rendered = [o for o in shipped.render(f"{KUEUE_CONFIG}/default") if o["kind"] != "APIService"]
    [manager] = shipped.one(rendered, "Deployment")["spec"]["template"]["spec"]["containers"]
    manager |= {"image": "kueue:e2e", "imagePullPolicy": "Never"}
    manager["args"].append("--feature-gates=VisibilityOnDemand=false")
    flags = ("--server-side", "--filename=-")
    shipped.kubectl(cluster.kubeconfig, "apply", *flags, stdin=yaml.safe_dump_all(rendered))


def start_make(cluster, *args):
    return subprocess.Popen(
        ["env", "--default-signal=INT", "make", *args],  # a background job would ignore Ctrl-C
        cwd=ROOT,
        env=shipped.with_kubectl(cluster.kubeconfig),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def make(cluster, *args):
    process = start_make(cluster, *args)
    output = process.communicate()[0]
    return process.returncode, output
