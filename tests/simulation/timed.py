"""The real workers, each on a thread, under a clock that moves only when all of them wait.

So reads, the limiter and an exec plugin take as long as they really would, at no cost.
"""

import heapq
import itertools
import math
import threading
from collections import Counter
from dataclasses import dataclass

from podfinalizer.core.policy import Policy
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.rate_limiter import RateLimiter
from podfinalizer.kube.watch import Changed, InSync
from podfinalizer.kueue.deployment import FoundKueue
from podfinalizer.kueue.freshness import LIFETIME
from podfinalizer.objects.pods import Pod
from tests.support.builders import KUEUE, NOW
from tests.support.wiring import Wiring


class Clock:
    """One thread runs at a time, until it sleeps."""

    def __init__(self):
        self.now, self.over, self.errors = NOW, False, []
        self._sleepers, self._order = [], itertools.count()

    def start(self, job, goes_on=lambda: True):
        def run():
            woken.acquire()
            try:
                while not self.over and goes_on():
                    job()
            except BaseException as error:
                self.errors.append(error)
            self._wake_next()

        woken = self._book(0)
        threading.Thread(target=run, daemon=True).start()

    def sleep(self, seconds):
        woken = self._book(seconds)
        self._wake_next()
        woken.acquire()

    def finish(self):
        self.over = True
        while self._sleepers:
            self.sleep(1000)

    def _book(self, seconds):
        (woken := threading.Lock()).acquire()
        heapq.heappush(self._sleepers, (self.now + seconds, next(self._order), woken))
        return woken

    def _wake_next(self):
        self.now, _, woken = heapq.heappop(self._sleepers)
        woken.release()


@dataclass(frozen=True)
class Pace:
    """In seconds, but for `qps`."""

    qps: float = 50
    read: float = 0.01
    listing: float = 0.05
    renewal: float = 0  # of credentials, which last a minute

    @property
    def turn(self):
        """The most that one group's reads and its first patch can take."""
        return (4 / self.qps if self.qps else 0) + 3 * self.read + self.listing + self.renewal


class Timed:
    kueue = KUEUE

    def __init__(self, pace, workers=4):
        self.pace, self.clock = pace, Clock()
        self.objects, self.released_at, self.lists = {}, {}, Counter()
        self.refused, self.each_turn = Counter(), lambda: None
        self.workload_reads, self.patches = Counter(), []  # the second: each one's time and UID
        self.patch_takes = {}  # by namespace
        self._read_at, self._renew_at = {}, NOW + 2 * pace.read + 0.001
        now = lambda: self.clock.now  # noqa: E731
        limiter = RateLimiter(pace.qps, self.clock.sleep, now)
        self.wiring = Wiring(self, limiter, Policy(), 5, now, now, size=(workers, pace.qps))
        self.cache = self.wiring.cache
        for store in self.cache.scopes[""].stores.values():
            store.apply(InSync())
        for _ in range(workers + 1):
            self.clock.start(self._work)

    def put(self, found, gone=False):
        resource, name = f"{type(found).__name__.lower()}s", (found.namespace, found.name)
        self.objects[resource, name] = None if gone else found
        if resource != "owners":  # which no cache has
            self.cache.scopes[""].stores[resource].apply(Changed(name, None if gone else found))

    def run(self, uids, seconds):
        """Until these pods are released, or the time is up."""
        while self.clock.now < NOW + seconds and not uids <= self.released_at.keys():
            self.clock.sleep(max(0.5, self.pace.turn / 2))
        released_at = dict(self.released_at)
        self.clock.finish()
        assert not self.clock.errors, self.clock.errors
        return {uid: released_at.get(uid, math.inf) - NOW for uid in uids}

    def acts_until(self):
        return math.inf

    def renew_credentials(self):
        if self.pace.renewal and self.clock.now >= self._renew_at:
            self.clock.sleep(self.pace.renewal)
            self._renew_at = self.clock.now + 60

    def read_workload(self, key):
        found = self._read(self.pace.read, "workloads", (key.namespace, key.group))
        self._read_at[key] = self.clock.now
        self.workload_reads[key] += 1
        return found

    def read_namespace(self, name):
        return self._read(self.pace.read, "namespaces", ("", name))

    def read_owner(self, namespace, name):
        return self._read(self.pace.read, "owners", (namespace, name))

    def read_pod(self, namespace, name):
        return self._read(self.pace.read, "pods", (namespace, name))

    def find_kueue(self):
        self._read(self.pace.read, "", "")
        return FoundKueue(self.kueue)

    def list_pods(self, namespace, on_page):
        self.lists[namespace] += 1
        pods = [o for o in self.objects.values() if isinstance(o, Pod) and o.namespace == namespace]
        self._read(self.pace.listing, "", "")
        on_page()
        return pods

    def _read(self, seconds, *name):
        self.renew_credentials()
        found = self.objects.get(name)
        self.clock.sleep(seconds)
        self.each_turn()
        return found

    def _work(self):
        if (key := self.wiring.queue.poll()) is None:
            return self.clock.sleep(max(0.1, self.pace.turn / 8))
        return self.wiring.work(key)

    def start(self, job):
        ended = []
        self.clock.start(lambda: ended.append(job()), goes_on=lambda: not ended)

        def join():
            while not (ended or self.clock.over):
                self.clock.sleep(0.01)

        return join

    def write(self, release, send_by):
        pod = release.pod
        age = self.clock.now - self._read_at.get(pod.key, self.clock.now)
        assert age <= LIFETIME, f"sent {age:.0f} s after its read"
        self.patches.append((self.clock.now - NOW, pod.uid))
        self.clock.sleep(self.patch_takes.get(pod.namespace, 0.01))
        if self.refused[pod.uid] > 0:
            self.refused[pod.uid] -= 1
            raise ApiError(500, "refused")
        self.released_at[pod.uid] = self.clock.now
        self.put(pod, gone=True)
        return True
