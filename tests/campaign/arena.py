"""The cluster that lives are played in, its Kueue, and whoever else removes finalizers."""

import contextlib
import json
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox.control_plane import CONTROLLERS, WITHOUT_A_NODE, ControlPlane, stop
from podfinalizer.sandbox.kubelet import KubeletStandIn
from tests.campaign import controllers, kubelet
from tests.campaign.kueue import Kueue
from tests.campaign.mirror import Mirror, deleted, held, name, uid
from tests.e2e.clusters import node
from tests.support.command import MODULE, Running, environment, skewed
from tests.support.shipped import MANIFESTS, kubectl, tools
from tests.support.stage import token_for

WAYS = ("podfinalizer", "alone", "stripping")
# MultiKueue's watches fail on streamed lists, which the sandbox's etcd is too old for.
_API_FLAGS = (*WITHOUT_A_NODE, "--feature-gates=WatchList=false")
_API_FLAGS += ("--event-ttl=2m",)  # or they slow a long campaign down
_ONE_RESTART_IN = 15  # seconds; lives that ask within that time share it
# In seconds. The first outlasts a late final delete and then the 30 s for a late garbage collector,
# or a last owner that never asked its controller would keep its Workload all the same.
OUTAGES = {"manager-away": 60, "manager-slow": 30, "kueue-away": 30}
_SKEWS = {"clock-fast": 600, "clock-slow": -600}
_COLLECTOR_LAGS = 2
_CONTROLLERS = (*CONTROLLERS, "resourcequota")


@contextlib.contextmanager
def arena(kind, binary, config, tag, directory):
    with contextlib.ExitStack() as stack:
        tools()
        if kind == "node":
            cluster = stack.enter_context(node.cluster(lambda: False))
        else:
            cluster = stack.enter_context(
                ControlPlane((), workload_api=False, api_flags=_API_FLAGS)
            )
            KubeletStandIn(cluster.client).register_node()
        found = Arena(
            cluster, directory, kubelet.RealKubelet if kind == "node" else kubelet.Kubelet
        )
        stack.callback(found.close)
        found.open(binary, config, tag)
        if kind != "node":
            found.start_controller_manager()
        yield found


def _hold_back(process):
    """Once it has started up, it works only in short bursts."""
    time.sleep(5)
    while process.poll() is None:
        for step, seconds in ((signal.SIGSTOP, _COLLECTOR_LAGS), (signal.SIGCONT, 0.3)):
            process.send_signal(step)
            time.sleep(seconds)


class Arena:
    def __init__(self, cluster, directory, kubelet):
        self.kubeconfig, self.client, self.kubelet = cluster.kubeconfig, cluster.client, kubelet
        self.kueue, self.directory = Kueue(self.kubeconfig, self.client, directory), directory
        self.way, self.ready_timeout, self.mirror = "alone", "1h", None
        self.restarting, self.upgrade, self.late, self._cluster = False, None, "", cluster
        self._controller, self._lines, self._stripped = None, [], set()
        self._keeper = ThreadPoolExecutor(1)  # processes end with the thread that started them
        self._controllers = _CONTROLLERS
        self._managers = []  # of JobSet and LeaderWorkerSet
        self._collector = None  # a process of its own, while it alone is late
        self._restarted_at, self.pasted, self.gathered = {}, Counter(), None
        self.seats = None  # a semaphore for the lives that are being played

    def open(self, binary, config, tag):
        self.kueue.install(binary, config, tag)
        self._keeper.submit(self.kueue.start).result()
        self.client.roots["workloadpriorityclasses"] = self.client.roots["workloads"]
        urgent = {"kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 100}
        self.client.create("workloadpriorityclasses", "", urgent)
        for each in ("any", "spare"):
            flavor = {"kind": "ResourceFlavor", "metadata": {"name": each}}
            self.client.create("resourceflavors", "", flavor)
        self.mirror, self._sidecars_kubeconfig = Mirror(self.client), self._grant_shipped_roles()
        threading.Thread(target=self._strip, daemon=True).start()

    def _grant_shipped_roles(self):
        account = ("kueue-system", "kueue-controller-manager")
        self.client.create("serviceaccounts", account[0], {"metadata": {"name": account[1]}})
        kubectl(self.kubeconfig, "apply", "--kustomize", MANIFESTS / "sidecar/rbac")
        return self.kubeconfig_of(*account)

    def start_controller_manager(self, qps=20):
        """A low rate, as a stuck Deployment makes pods as fast as Kueue deletes them."""
        self._stop_collector()
        if running := self._cluster.processes.get("kube-controller-manager"):
            stop(running, patience=0)
        apart = ["garbagecollector"] * (self.late == "collector-late")
        if apart:
            self._cluster.start_controllers(apart, qps)
            self._collector = self._cluster.processes["kube-controller-manager"]
            threading.Thread(target=_hold_back, args=[self._collector], daemon=True).start()
        self._cluster.start_controllers(
            [each for each in self._controllers if each not in apart], qps
        )

    def run_jobs(self):
        self._controllers = (*_CONTROLLERS, "job", "cronjob")
        self._keeper.submit(self.start_controller_manager, 200).result()

    def run_sets(self):
        """Start the controllers of JobSet and LeaderWorkerSet, and have Kueue follow them."""
        for controller in controllers.CONTROLLERS:
            self._managers.append(
                self._keeper.submit(controllers.start, controller, self.kueue).result()
            )
        self.prepare("alone")

    def kubeconfig_for(self, account, rules, namespace="default"):
        """Return the kubeconfig of a new ServiceAccount, which has these rules everywhere."""
        about = {"metadata": {"name": account}}
        self.client.create("serviceaccounts", namespace, about)
        self.client.create("clusterroles", "", about | {"rules": rules})
        subject = {"kind": "ServiceAccount", "name": account, "namespace": namespace}
        binding = {"roleRef": {"kind": "ClusterRole", "name": account}, "subjects": [subject]}
        self.client.create("clusterrolebindings", "", about | binding)
        return self.kubeconfig_of(namespace, account)

    def kubeconfig_of(self, namespace, account):
        config = json.loads(self.kubeconfig.read_text())
        token = token_for(self.client, namespace, account, expirationSeconds=86400)
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"]["namespace"] = namespace
        target = self.kubeconfig.with_name(f"{namespace}-{account}")
        target.write_text(json.dumps(config))
        return target

    def _stop_collector(self):
        if self._collector:
            stop(self._collector, patience=0)
        self._collector = None

    def close(self):
        self._stop_collector()
        self._stop_controller()
        if self.mirror:
            self.mirror.stopping.set()
        self.kueue.stop()
        for manager in self._managers:
            stop(manager, patience=0)
        (self.directory / "podfinalizer.log").write_text("".join(self._lines))

    def prepare(self, way, ready_timeout="1h", late=""):
        self.way, self.ready_timeout, self.late = way, ready_timeout, late
        if bool(self._collector) != (late == "collector-late"):
            self._keeper.submit(self.start_controller_manager).result()
        if self._controller:  # so that it hands its Lease over
            stop(self._controller.process)
        self._restarted_at.clear()
        self.restart("kueue")
        self.restart("releaser")

    def restart(self, what):
        self._keeper.submit(self._restart, what).result()

    def remove_kueue(self):
        self._together(self.kueue.remove)

    def on_started(self):
        if self.upgrade:
            self._together(self._upgrade)
        elif self.late in OUTAGES:
            self._together(lambda: self.begin_outage(self.late, OUTAGES[self.late]))

    def begin_outage(self, kind, seconds):
        manager = self._cluster.processes["kube-controller-manager"]
        begin, end = {
            "manager-away": (
                lambda: manager.send_signal(signal.SIGSTOP),
                lambda: manager.send_signal(signal.SIGCONT),
            ),
            "manager-slow": (
                lambda: self.start_controller_manager(1),
                self.start_controller_manager,
            ),
            "kueue-away": (self.kueue.stop, lambda: self.kueue.start(self.ready_timeout)),
        }[kind]

        def last():
            time.sleep(seconds)
            end()
            # A ReplicaSet whose pods were refused has backed off for as long again.
            time.sleep(5 + seconds * (kind == "kueue-away"))
            self.restarting = False

        self.restarting = True
        begin()
        self._keeper.submit(last)

    def _upgrade(self):
        self.restarting = True
        self.kueue.stop()
        self.kueue.install(*self.upgrade)
        self.kueue.start(self.ready_timeout)
        self.upgrade, self.restarting = None, False

    def _together(self, step):
        """Once all the lives that are being played have asked for it."""
        if self.gathered.wait(200) == 0:
            self._keeper.submit(step).result()
        self.gathered.wait(200)

    def releases(self, namespace):
        lines = self._lines + (self._controller.lines if self._controller else [])
        its = (line for line in lines if f'"namespace": "{namespace}"' in line)
        return [json.loads(line) for line in its if '"event": "released"' in line]

    def released(self, namespace):
        return {each["uid"] for each in self.releases(namespace)} | self._stripped

    def _restart(self, what):
        if time.monotonic() < self._restarted_at.get(what, -99) + _ONE_RESTART_IN:
            return
        self.restarting = True
        if what == "kueue":
            self.kueue.start(self.ready_timeout)
        else:
            self._stop_controller()
            if self.way == "podfinalizer":
                program = skewed(_SKEWS[self.late]) if self.late in _SKEWS else MODULE
                variables = environment(KUBECONFIG=self._sidecars_kubeconfig)
                self._controller = Running([*program, "run", "--leader-elect"], variables)
                self._controller.await_log("leading")
                self._controller.await_log("synced", resource="pods")
        self._restarted_at[what] = time.monotonic()
        self.restarting = False

    def _stop_controller(self):
        if controller := self._controller:
            controller.end()
            self._lines, self._controller = self._lines + controller.lines, None

    def _strip(self):
        """The usual cure: every deleted pod loses the finalizer."""
        while not self.mirror.stopping.wait(0.2):
            for namespace in list(self.mirror.listeners) if self.way == "stripping" else ():
                for pod in self.mirror.items("pods", namespace):
                    if deleted(pod) and held(pod):
                        self._stripped.add(uid(pod))
                        patch = {"metadata": {"uid": uid(pod), "finalizers": None}}
                        with contextlib.suppress(ApiError):
                            self.client.patch("pods", namespace, name(pod), patch)
