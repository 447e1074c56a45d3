"""The real cache, handlers, queue, `reconcile` and worker's loop, moved a step at a time.

Wherever a worker waits, reads or patches, the world, the watches and the other workers move on.
"""

import math
from collections import deque
from dataclasses import dataclass, replace

from msgspec import structs

from podfinalizer.core.policy import abandoned_at, needs_its_name
from podfinalizer.core.releases import Release
from podfinalizer.core.verdicts import decide
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.rate_limiter import RateLimiter
from podfinalizer.kube.watch import Changed, InSync, Interrupted, Listed, Listing
from podfinalizer.kueue.cache import Cache
from podfinalizer.kueue.deployment import FoundKueue
from tests.simulation import races
from tests.simulation.world import change
from tests.support.wiring import Bug, Wiring

RESOURCES = tuple(Cache().scopes[""].stores)


@dataclass(eq=False)
class Request:
    release: Release
    decision: object  # what the judge noted when its group was last decided
    claimed: int
    sent_at: float
    applied: bool = False
    failed: bool = False


class Replica:
    def __init__(self, world, judge, policy, head_start, skew):
        self.skew = skew  # of its own clock, from the server's
        self.world = world
        self.kueue = world.kueue
        self.random = world.random
        self.judge = judge
        self.policy, self.head_start = policy, head_start
        self.meanwhile = lambda: None  # what others do while a worker waits or reads
        self.requests = self.controller_reads = 0
        self.patches = []
        self.feeds = {resource: deque() for resource in RESOURCES}
        for resource, feed in self.feeds.items():
            world.feeds[resource].append(feed)
        self.restart()

    def restart(self):
        # A new process takes longer to start than a patch takes to land.
        for patch in self.patches:
            if self.world.now <= patch.sent_at + 60 and self.random.random() < 0.5:
                self._apply(patch)
        self.patches, self.decisions, self.reads_fail = [], {}, False
        self.seen = {}  # by key, the group as its last decision saw it
        self.sent = set()  # the UIDs whose patch is on its way, or has landed
        self.tried = set()  # and those whose patch has failed
        self.unanswered = set()  # the groups whose last read of an owner has failed
        self.knowledge = {}  # by group: what was read of it, unless the cache has seen newer
        self._working_on, self._helpers, self.shared = [], [], {}
        limiter = RateLimiter(0, None, clock := lambda: self.world.now + self.skew)
        limiter.wait = lambda until: self.meanwhile() or True
        times = clock, lambda: self.world.now
        self.wiring = Wiring(self, limiter, self.policy, self.head_start, *times, size=(3, 0))
        self.cache, self.lists = self.wiring.cache, self.wiring.lists
        snapshot, current_pods = self.wiring.handlers.snapshot, self.lists.current_pods

        def noting_snapshot(key):
            if taken := snapshot(key):
                self.decisions[key], self.knowledge[key] = self.judge.note_decision(), {}
                self.seen[key] = taken.group
            return taken

        def noting_pods(group, list_pods):
            """The judge goes by the server as it was when that list was read."""
            found = current_pods(group, list_pods)
            key = group.key
            self.decisions[key] = replace(self.decisions[key], pods=self.shared[key])
            return found

        self.wiring.handlers.snapshot, self.lists.current_pods = noting_snapshot, noting_pods
        for resource in RESOURCES:
            self.relist(resource)

    # Watches

    def store(self, resource):
        return self.cache.scopes[""].stores[resource]

    def relist(self, resource=None):
        resource = resource or self.random.choice(RESOURCES)
        self.store(resource).apply(Listing())
        objects = sorted(getattr(self.world, resource).items())
        feed = self.feeds[resource]
        feed.clear()
        feed.extend(change(resource, name, value) for name, value in objects)
        feed.extend([Listed("1"), InSync()])

    def lose_watch(self):
        """The worst case: it counts as in sync again before it has replayed anything."""
        resource = self.random.choice(RESOURCES)
        if self.store(resource).synced:
            self.store(resource).apply(Interrupted())
            self.feeds[resource].appendleft(InSync())

    def deliver(self, resource, count):
        feed = self.feeds[resource]
        for _ in range(min(count, len(feed))):
            event = feed.popleft()
            if isinstance(event, Changed):
                self._learn(resource, self.store(resource).get(event.name), event.value)
            self.store(resource).apply(event)

    def _learn(self, resource, old, new):
        for key, known in self.knowledge.items() if old != new else ():
            if resource == "pods" and key in [pod.key for pod in (old, new) if pod]:
                if not (old and old.uid in self.sent and not (new and new.has_finalizer)):
                    known.pop("pods", None)
            elif resource == "namespaces":
                known.pop("namespace", None)
            elif resource == "workloads" and key == (new or old).key and not _alike(old, new):
                known.pop("workload_by_name", None)

    def see_pods(self):
        self.deliver("pods", self.random.randint(1, 6))

    def see_workloads(self):
        self.deliver("workloads", self.random.randint(1, 4))

    def see_namespaces(self):
        self.deliver("namespaces", 1)

    # Direct reads

    def read_workload(self, key):
        def read():
            self._note_read(key, "workloads")
            self.knowledge[key]["workload_by_name"] = self.world.workloads.get(key.group)
            return self.knowledge[key]["workload_by_name"]

        return self._read(read)

    def read_namespace(self, name):
        key = self._working_on[-1]

        def read():
            self._note_read(key, "namespaces")
            found = self.knowledge[key]["namespace"] = self.world.namespaces.get(name)
            self.seen[key] = structs.replace(self.seen[key], namespace=found)
            return found

        return self._read(read)

    def list_pods(self, namespace, on_page):
        key = self._working_on[-1]

        def read():
            waiting = self.lists.namespaces.get(namespace)
            for served in {key, *(waiting.asking if waiting and waiting.lister == key else ())}:
                self.shared[served] = dict(self.world.pods)
            self.knowledge[key]["pods"] = tuple(self.world.members(key.group))
            self.seen[key] = structs.replace(self.seen[key], pods=self.knowledge[key]["pods"])
            return list(self.world.pods.values())

        return self._read(read)

    def read_owner(self, namespace, name):
        key = self._working_on[-1]

        def read():
            self._note_read(key, "controllers")
            found = self.world.controllers[name]
            others = (o for o in self.knowledge[key].get("controllers", ()) if o.name != name)
            self.knowledge[key]["controllers"] = (found, *others)
            return found

        self.controller_reads += 1
        self.unanswered.add(key)
        found = self._read(read)
        self.unanswered.discard(key)
        return found

    def read_pod(self, namespace, name):
        return self._read(lambda: self.world.pods.get(name))

    def find_kueue(self):
        return self._read(lambda: FoundKueue(self.kueue))

    def _note_read(self, key, resource):
        now = {resource: dict(getattr(self.world, resource))}
        self.decisions[key] = replace(self.decisions[key], **now)

    def _read(self, read):
        self.requests += 1
        if self.reads_fail:
            raise ApiError(500, "injected")
        self.meanwhile()
        found = read()
        self.meanwhile()
        return found

    # Workers

    def work(self):
        if (key := self.wiring.queue.poll()) is not None:
            self._working_on.append(key)
            self.wiring.work(key)
            self._working_on.pop()
            self.wiring.results.clear()
        return key is not None

    def acts_until(self):
        return math.inf

    def renew_credentials(self):
        self.meanwhile()

    def start(self, job):
        """The helper runs when it gets a step, or else when it is waited for."""

        def run():
            if run in self._helpers:
                self._helpers.remove(run)
                job()

        self._helpers.append(run)
        return run

    def help_out(self):
        if self._helpers:
            self.random.choice(self._helpers)()

    def drain(self):
        """Enough work in a row to get to the end of a large group."""
        for _ in range(100):
            if not self.work():
                break

    def work_while_reads_fail(self):
        self.reads_fail = True
        self.work()
        self.reads_fail = False

    def write(self, release, send_by):
        try:
            request = self._send(release)
            self.meanwhile()
            if not request.failed:
                self._apply(request)
                self.meanwhile()
        except Exception as error:
            raise Bug from error
        if request.failed:
            self.sent.discard(release.pod.uid)
            raise ApiError(500, "injected")
        self.patches.remove(request)
        return True

    def _send(self, release):
        pod = release.pod
        self._assert_not_stale(pod, release.rule)
        seen, decision, now = self.seen[pod.key], self.decisions[pod.key], self.world.now
        namespace = decision.namespaces.get(pod.namespace)
        if self.head_start and not (namespace and namespace.deleting):
            races.assert_no_haste(self.world, release, seen.pods)
            if release.last_owner:
                facts = seen.pods, self.tried, decision.controllers, needs_its_name(pod, seen)
                facts += (now >= abandoned_at(seen, self.policy), pod.key not in self.unanswered)
                races.assert_no_replacement_was_coming(self.world, release, *facts)
        self.tried.add(pod.uid)
        self.requests += 1
        self.sent.add(pod.uid)
        self.patches.append(Request(release, decision, self.judge.next_moment(), now))
        return self.patches[-1]

    def _apply(self, request):
        if not request.applied:
            request.applied = True
            self.judge.apply(request)

    def _assert_not_stale(self, pod, rule):
        """All that this replica knows by now must still allow the patch that it sends."""
        group = self.cache.group(pod.key)
        assert group, f"sent {rule} with the pods out of sync"
        patched = frozenset(self.sent - {pod.uid})
        group = structs.replace(group, patched=patched, **self.knowledge[pod.key])
        owners = group.workload.owners - {pod.uid} if group.workload else ()
        kept = any(other.uid in owners and group.carries_finalizer(other) for other in group.pods)
        given_up = rule in ("cancelled", "abandoned")  # which a change of its name does not undo
        # As maybe patched, it comes first among equals: any of those may be the surplus one.
        for seen in (group, structs.replace(group, maybe_patched={pod.uid})):
            verdicts = decide(seen, self.policy, self.world.now)
            verdict = next((each for each in verdicts if each.pod.uid == pod.uid), None)
            assert verdict, f"sent {rule} for a pod that the cache has seen go"
            if verdict.releases or (verdict.reason == "last-owner" and (kept or given_up)):
                return
        raise AssertionError(f"sent {rule} on a stale decision; it is {verdict.reason}, in {group}")

    def land_late(self):
        """The server applies a patch whose worker has seen an error, unless it has given it up."""
        for request in [each for each in self.patches if each.failed][:1]:
            self.patches.remove(request)
            if self.world.now <= request.sent_at + 60:
                self._apply(request)

    def fail_patch(self):
        """The worker sees an error. The patch may have landed, may land later, or never."""
        for request in [each for each in self.patches if not each.failed][:1]:
            request.failed = True
            if request.applied or self.random.random() < 0.5:
                self.patches.remove(request)

    def catch_up(self):
        """Does all that can be done without time passing."""
        for _ in range(10_000):
            for resource, feed in self.feeds.items():
                self.deliver(resource, len(feed))
            if self.patches:
                self.land_late()
            elif not self.work():
                return
        raise AssertionError("the controller never comes to rest")


def _alike(old, new):
    return old and new and structs.replace(old, owner_uids=new.owner_uids) == new


ALWAYS = {Replica.work: 25, Replica.drain: 2, Replica.see_namespaces: 2}
ALWAYS |= {Replica.help_out: 6, Replica.land_late: 4}
SOMETIMES = {
    Replica.relist: 1,
    Replica.lose_watch: 1,
    Replica.work_while_reads_fail: 2,
    Replica.fail_patch: 4,
    Replica.restart: 0.3,
}
