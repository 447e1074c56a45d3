"""The real cache, queue and reconciler, with their watches and requests moved a step at a time."""

from collections import deque
from dataclasses import dataclass

from podfinalizer.cache import Cache
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.watch import Changed, Interrupted, Listed, Listing, Watching
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.reconciler import Reconciler, Release
from tests.simulation.world import NAMESPACE

RESOURCES = ("pods", "workloads")


@dataclass
class Patch:
    release: Release
    decision: object  # what the judge noted when its group was last decided
    claimed: int
    applied: bool = False
    answered: bool = False


class Replica:
    def __init__(self, world, judge, policy, head_start):
        self.world = world
        self.random = world.random
        self.judge = judge
        self.settings = policy, head_start
        self.requests = 0
        self.patches = []
        self.feeds = {resource: deque() for resource in RESOURCES}
        for resource, feed in self.feeds.items():
            world.feeds[resource].append(feed)
        self.restart()

    def restart(self):
        # A new process takes longer to start than a patch takes to land.
        for patch in self.patches:
            if not patch.applied and self.random.random() < 0.5:
                self.judge.apply(patch)
        self.patches, self.decisions, self.reads_fail = [], {}, False
        self.cache, clock = Cache(), lambda: self.world.now
        self.queue = WorkQueue(clock)
        self.reconciler = Reconciler(
            self.cache, self.queue, self, *self.settings, clock=clock, wall_clock=clock
        )
        snapshot = self.cache.group

        def noting_snapshot(key):
            self.decisions[key] = self.judge.note_decision()
            return snapshot(key)

        self.cache.group = noting_snapshot
        for resource in RESOURCES:
            self.relist(resource)

    # Watches

    def store(self, resource):
        return getattr(self.cache, resource)[""]

    def relist(self, resource=None):
        resource = resource or self.random.choice(RESOURCES)
        self.store(resource).apply(Listing())
        objects = sorted(getattr(self.world, resource).items())
        feed = self.feeds[resource]
        feed.clear()
        feed.extend(Changed((NAMESPACE, name), value) for name, value in objects)
        feed.extend([Listed("1"), Watching("1")])

    def lose_watch(self):
        resource = self.random.choice(RESOURCES)
        if self.store(resource).synced:
            self.store(resource).apply(Interrupted())
            self.feeds[resource].appendleft(Watching("1"))

    def deliver(self, resource, count):
        feed = self.feeds[resource]
        for _ in range(min(count, len(feed))):
            self.store(resource).apply(feed.popleft())

    def see_pods(self):
        self.deliver("pods", self.random.randint(1, 6))

    def see_workloads(self):
        self.deliver("workloads", self.random.randint(1, 4))

    # Direct reads

    def read_workload(self, key):
        return self._read(self.world.workloads, key.group)

    def read_pod(self, namespace, name):
        return self._read(self.world.pods, name)

    def _read(self, objects, name):
        self.requests += 1
        if self.reads_fail:
            raise ApiError(500, "injected")
        return objects.get(name)

    # Workers

    def work(self):
        if (key := self.queue.poll()) is None:
            return False
        try:
            if release := self.reconciler.claim(key):
                self.requests += 1
                self.patches.append(Patch(release, self.decisions[key], self.judge.next_moment()))
        except ApiError:
            pass
        finally:
            self.queue.done(key)
        return True

    def work_while_reads_fail(self):
        self.reads_fail = True
        self.work()
        self.reads_fail = False

    def advance_patch(self):
        """The server applies a patch, or its reply arrives."""
        if self.patches:
            patch = self.random.choice(self.patches)
            if not patch.applied:
                patch.applied = True
                self.judge.apply(patch)
            elif not patch.answered:
                patch.answered = True
                self.reconciler.landed(patch.release)
            if patch.answered:
                self.patches.remove(patch)

    def fail_patch(self):
        """The worker sees an error. The patch may have landed, may land later, or never."""
        for patch in [patch for patch in self.patches if not patch.answered][:1]:
            patch.answered = True
            self.reconciler.failed(patch.release)
            if patch.applied or self.random.random() < 0.5:
                self.patches.remove(patch)

    def catch_up(self):
        """Does all that can be done without time passing."""
        for _ in range(10_000):
            for resource, feed in self.feeds.items():
                self.deliver(resource, len(feed))
            if self.patches:
                self.advance_patch()
            elif not self.work():
                return
        raise AssertionError("the controller never comes to rest")


ALWAYS = {Replica.work: 25, Replica.advance_patch: 12}
SOMETIMES = {
    Replica.relist: 1,
    Replica.lose_watch: 1,
    Replica.work_while_reads_fail: 2,
    Replica.fail_patch: 4,
    Replica.restart: 0.3,
}
