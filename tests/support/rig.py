"""The controller's core with a clock that is moved by hand, and direct reads that can differ.

Its one worker stops at each patch, until the test asks for the next.
"""

import math
import threading

from podfinalizer.core.policy import Policy
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.rate_limiter import RateLimiter
from podfinalizer.kube.watch import Changed, InSync
from podfinalizer.kueue.deployment import FoundKueue
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from tests.support.builders import KUEUE, NOW, running, workload
from tests.support.wiring import Wiring


class Rig:
    start = None  # one worker has no helper
    kueue = KUEUE

    def __init__(self, *objects, abandoned_after=None, head_start=5, qps=0):
        self.now, self.lease_ends_at = NOW, math.inf
        self.server, self.reads = {}, []
        self.broken, self.pod_read_takes = False, 0
        self.during_reads = []  # each is put after one read of the Workload, before its reply
        self.during_waits = []  # and each of these during one wait for a turn
        self.refuses = False  # the patch that is in flight
        self._in_flight = self._crash = None
        self._workers_turn, self._tests_turn = threading.Semaphore(0), threading.Semaphore(0)
        policy, clock = Policy(abandoned_after=abandoned_after), lambda: self.now
        limiter = RateLimiter(qps, self._sleep, clock)
        self.wiring = Wiring(self, limiter, policy, head_start, clock, clock, size=(1, 0))
        self.stores = self.wiring.cache.scopes[""].stores
        for store in self.stores.values():
            store.apply(InSync())
        self.put(*objects)

    @property
    def failures(self):
        return [each.read_error for each in self.wiring.results if each.read_error]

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

    def find_kueue(self):
        return FoundKueue(self.kueue)

    def acts_until(self):
        return self.lease_ends_at

    def renew_credentials(self):
        pass

    def write(self, release, send_by):
        self._in_flight, self.refuses = release, False
        self._tests_turn.release()
        self._workers_turn.acquire()
        self._in_flight = None
        if self.refuses:
            raise ApiError(500, "refused")
        return True

    def take(self):
        """Answers the patch that is in flight, and gives the release that is sent next."""
        if self._in_flight:
            self._workers_turn.release()
        else:
            threading.Thread(target=self._work, daemon=True).start()
        assert self._tests_turn.acquire(timeout=60)
        if self._crash:
            raise self._crash
        return self._in_flight

    def drain(self, after=0, refuse=()):
        self.now += after
        sent = []
        while release := self.take():
            sent.append(release.pod.name)
            self.refuses = sent[-1] in refuse
        return sent

    def _work(self):
        gathered_at = self.now + 1.5
        try:
            while True:
                if (key := self.wiring.queue.poll()) is not None:
                    self.wiring.work(key)
                elif self.wiring.lists.namespaces and self.now < gathered_at:
                    self.now += 0.1
                else:
                    return
        except BaseException as error:
            self._crash = error
        finally:
            self._tests_turn.release()

    def _sleep(self, seconds):
        self.now += seconds
        if self.during_waits:
            self.put(self.during_waits.pop(0))


def rollout(*pods, **options):
    """These pods beside a live one, all of them adopted."""
    owners = " ".join(["live", *(pod.uid for pod in pods)])
    return Rig(workload(len(pods) + 1, owners), running("live"), *pods, **options)
