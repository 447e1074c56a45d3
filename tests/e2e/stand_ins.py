"""The sandbox's stand-ins, with the steps that only these stories need."""

from podfinalizer.sandbox.kubelet import KubeletStandIn
from podfinalizer.sandbox.kueue import KueueStandIn


class Kueue(KueueStandIn):
    def preempt(self, namespace, group, names):
        self.evict(namespace, group, names, "Preempted")


class Kubelet(KubeletStandIn):
    def succeed(self, namespace, name):
        self.set_status(namespace, name, {"phase": "Succeeded"})
