"""The controller's core with a clock that is moved by hand, and direct reads that can differ."""

import math

from podfinalizer.controller.dispatcher import Dispatcher
from podfinalizer.controller.planner import Planner
from podfinalizer.controller.tracker import Tracker
from podfinalizer.controller.workers import Workers
from podfinalizer.core.model import Owner, Pod
from podfinalizer.core.policy import Policy
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.throttle import Throttle
from podfinalizer.kube.watch import Changed, InSync
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.kueue.cache import Cache
from tests.support.builders import NOW, running, workload


class Rig:
    def __init__(self, *objects, abandoned_after=None, head_start=5, qps=0):
        self.now = NOW
        self.lease_ends = math.inf
        self.server = {}
        self.reads, self.failures, self._patches = [], [], []
        self.broken, self.pod_read_takes = False, 0
        self.during_reads = []  # each is put after one read of the Workload, before its reply
        self.during_waits = []  # and each of these during one wait for a turn
        self.cache, clock = Cache(), lambda: self.now
        self.stores = self.cache.scopes[""].stores
        self.queue = WorkQueue(clock)
        self.tracker = Tracker(self.cache, clock, acts_until=lambda: self.lease_ends, clock=clock)
        self.dispatcher, self.outcomes = Dispatcher(self.tracker, self.queue, clock), []
        self.dispatcher.on_outcome = lambda key, outcome, failed: self.outcomes.append(outcome)
        self.workers = Workers(
            self.dispatcher,
            Planner(self, Policy(abandoned_after=abandoned_after), head_start, clock),
            Throttle(qps, self._sleep, clock),
            lambda: None,
            self._patches.append,
            self._failed,
        )
        for store in self.stores.values():
            store.apply(InSync())
        self.put(*objects)

    def put(self, *objects):
        for found in objects:
            self.server[found.name] = found
            if (store := self.stores.get(f"{type(found).__name__.lower()}s")) is not None:
                store.apply(Changed((getattr(found, "namespace", ""), found.name), found))

    def remove(self, name):
        del self.server[name]
        self.stores["pods"].apply(Changed(("ml", name), None))

    def read_workload(self, key):
        self.reads.append(key.group)
        if self.broken:
            raise ApiError(500, "broken")
        found = self.server.get(key.group)
        if self.during_reads:
            self.put(self.during_reads.pop(0))
        return found

    def read_namespace(self, name):
        self.reads.append(name)
        return self.server.get(name)

    def list_pods(self, namespace, on_page):
        self.reads.append("every pod")
        return tuple(found for found in self.server.values() if type(found) is Pod)

    def read_owner(self, namespace, name):
        self.reads.append(name)
        if isinstance(found := self.server.get(name, Owner("ml", name, exists=False)), ApiError):
            raise found
        return found

    def read_pod(self, namespace, name):
        self.reads.append(name)
        self.now += self.pod_read_takes
        return self.server.get(name)

    def take(self):
        """The next patch that a worker would send."""
        gathered_at = self.now + 1.5
        while not self._patches:
            if request := self.workers.next_request(self.queue.poll):
                request()
            elif self.workers.lists and self.now < gathered_at:
                self.now += 0.1
            else:
                break
        return self._patches.pop() if self._patches else None

    def drain(self, after=0, refuse=()):
        self.now += after
        sent = []
        while patch := self.take():
            sent.append(patch.release.pod.name)
            (self.dispatcher.failed if sent[-1] in refuse else self.dispatcher.landed)(patch)
        return sent

    def _sleep(self, seconds):
        self.now += seconds
        if self.during_waits:
            self.put(self.during_waits.pop(0))

    def _failed(self, key, error, draft):
        assert isinstance(error, ApiError), error
        self.failures.append(error)


def rollout(*pods, **options):
    """These pods beside a live one, all of them adopted."""
    owners = " ".join(["live", *(pod.uid for pod in pods)])
    return Rig(workload(len(pods) + 1, owners), running("live"), *pods, **options)
