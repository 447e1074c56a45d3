"""A one-node cluster without Docker: the sandbox's control plane, a scheduler, and a confined
containerd and kubelet. They and the tests share a network that leads nowhere else.
"""

import contextlib
import json
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from podfinalizer.sandbox import SandboxError, binaries, wait_for
from podfinalizer.sandbox.control_plane import CONTROLLERS, ControlPlane, spawn
from podfinalizer.sandbox.objects import IMAGE as BUSYBOX
from podfinalizer.sandbox.objects import NODE
from tests.e2e.clusters import LOGS, Cluster, buildah, debian
from tests.e2e.clusters.confinement import OWNER, Confinement
from tests.support.shipped import execute, tools

_NEEDS = ("unshare", "nsenter", "ip", "apt-get", "dpkg-deb")
_ADDRESS = "10.1.0.1"
_API_SERVICE = "10.0.0.1"  # with no kube-proxy, the API server itself listens there
_SOCKET = "/run/containerd/containerd.sock"
_SILENT_AFTER = 40  # the kubelet renews its Lease every 10 s

_FURNISH = f"""
mount -t proc proc /proc
for place in /run /var/lib /var/log /opt; do mount -t tmpfs tmpfs $place; done
mkdir /run/etc /run/etc-work
mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work /etc
mount --make-rshared /
hostname {NODE}
ip link set lo up
ip address add {_ADDRESS}/32 dev lo
ip address add {_API_SERVICE}/32 dev lo
"""
_CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{busybox}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.bin_dir = "{home}/usr/lib/cni"
cni.conf_dir = "{home}/network"
"""
_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "ptp",
    "ipam": {"type": "host-local", "subnet": "10.2.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "featureGates": {"KubeletInUserNamespace": True},
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "failSwapOn": False,
    "failCgroupV1": False,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "enforceNodeAllocatable": [],
    "resolvConf": "",
    "clusterDNS": [_ADDRESS],  # nothing answers there, but without one each pod gets a warning
    "imageGCHighThresholdPercent": 100,  # a collected image could not be pulled again
}
_API_FLAGS = (
    "--bind-address=0.0.0.0",
    "--enable-aggregator-routing",  # so that it reaches a webhook's pod without kube-proxy
    "--kubelet-preferred-address-types=InternalIP",
    "--disable-admission-plugins=TaintNodesByCondition",
)
_FOR_PODS = ("root-ca-cert-publisher", "endpoint", "endpointslice", "clusterrole-aggregation")


def require_platform():
    if os.geteuid():
        raise SandboxError("CLUSTER=node needs root, to map a range of user IDs: use sudo")
    if missing := [program for program in _NEEDS if not shutil.which(program)]:
        raise SandboxError(f"CLUSTER=node needs a Debian-like Linux, with {', '.join(missing)}")
    binaries.control_plane()


@contextlib.contextmanager
def cluster(failed):
    require_platform()
    with contextlib.ExitStack() as stack:
        # Its thread stays in the machine's network, where a build can fetch packages.
        outside = stack.enter_context(ThreadPoolExecutor(1))
        outside.submit(int).result()
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="node-")))
        _fill(home)
        inside = stack.enter_context(Confinement())
        variables = {"PATH": f"{home}/usr/bin:{home}/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin"}
        execute(*inside.command("sh", "-ec", _FURNISH), env=variables)
        buildah.build_bases()
        tools()  # fetched now, while there is a network
        stack.enter_context(inside.network())
        plane = stack.enter_context(
            ControlPlane((*CONTROLLERS, *_FOR_PODS), False, port=443, api_flags=_API_FLAGS)
        )
        stack.push(lambda kind, *_: _keep_logs(plane) if kind or failed() else None)

        def start(name, *command):
            with (plane.directory / f"{name}.log").open("ab") as log:
                plane.processes[name] = spawn(command, stdout=log, stderr=log, env=variables)

        def import_image(name):
            archive = home / "image.tar"
            buildah.save(name, archive)
            ctr = ("ctr", "--namespace=k8s.io", "images", "import", "--snapshotter=native")
            execute(*inside.command(*ctr, archive), env=variables)

        def load(name, context):
            outside.submit(buildah.build, name, context).result()
            import_image(name)

        shutil.copy(plane.certificate, home / "ca.crt")
        text = plane.kubeconfig.read_text().replace(str(plane.certificate), str(home / "ca.crt"))
        (home / "kubeconfig").write_text(text)
        start("containerd", *inside.command("containerd", f"--config={home}/containerd.toml"))
        scheduling = ("--leader-elect=false", "--secure-port=0")
        scheduler = binaries.control_plane() / "kube-scheduler"
        start("kube-scheduler", scheduler, f"--kubeconfig={plane.kubeconfig}", *scheduling)
        import_image(BUSYBOX)
        flags = (f"--config={home}/kubelet.json", f"--kubeconfig={home}/kubeconfig")
        start("kubelet", *inside.command("kubelet", *flags, f"--node-ip={_ADDRESS}"))
        wait_for(lambda: _exited(plane) or _ready(plane.client), "the Node to be ready")
        if problem := _exited(plane):
            raise SandboxError(problem)
        yield Cluster(plane.kubeconfig, plane.client, load, lambda: _trouble(plane))


def _fill(home):
    """The confined root may not be able to read the cache, so it gets copies."""
    runtime = debian.unpacked("containerd", "runc", "containernetworking-plugins")
    shutil.copytree(runtime / "usr", home / "usr", symlinks=True)
    shutil.copy(binaries.control_plane() / "kubelet", home / "usr/bin")
    (home / "containerd.toml").write_text(_CONTAINERD.format(home=home, busybox=BUSYBOX))
    (home / "kubelet.json").write_text(json.dumps(_KUBELET))
    (home / "network").mkdir()
    (home / "network/pods.conf").write_text(json.dumps(_NETWORK))
    os.chown(home, OWNER, OWNER)


def _ready(client):
    conditions = (client.get("nodes", "", NODE) or {}).get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def _exited(plane):
    dead = [name for name, process in plane.processes.items() if process.poll() is not None]
    return dead and f"{', '.join(dead)} has exited; see {LOGS}"


def _trouble(plane):
    if problem := _exited(plane):
        return problem

    def seconds_since(time):
        return (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()

    renewed = plane.client.get("leases", "kube-node-lease", NODE)["spec"]["renewTime"]
    if seconds_since(renewed) > _SILENT_AFTER or not _ready(plane.client):
        return f"the node is silent or not ready; see {LOGS}"
    for pod in plane.client.items("pods", ""):
        meta = pod["metadata"]
        ended = [s["state"].get("terminated") for s in pod["status"].get("containerStatuses", [])]
        unfinished = meta.get("deletionGracePeriodSeconds") and ended and all(ended)
        if unfinished and all(seconds_since(e["finishedAt"]) > _SILENT_AFTER for e in ended):
            return f"the kubelet has stopped finishing deletions ({meta['name']}); see {LOGS}"
    return None


def _keep_logs(plane):
    LOGS.mkdir(parents=True, exist_ok=True)
    for log in plane.directory.glob("*.log"):
        shutil.copy(log, LOGS)
