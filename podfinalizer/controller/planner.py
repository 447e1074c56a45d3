"""Turns a snapshot of a group into a plan: decide, verify by direct reads, decide again.

It keeps no state, and takes the time from the snapshot, so a plan's age includes its reads.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.ledger import Attempt
from podfinalizer.controller.podlists import Listed, PodLists
from podfinalizer.core.model import Group, GroupKey, Namespace, Pod, Workload
from podfinalizer.core.policy import Policy, abandoned_at
from podfinalizer.core.releases import Fact, Release, next_to_read, releases
from podfinalizer.core.verdicts import decide

LIFETIME = 10.0  # bounds the age of a direct read
PROLONGED = 6  # head starts


def good_until(asked_at: float, answered_at: float) -> float:
    """A slow answer is good for a while too, or a slow server would stop every release."""
    return max(asked_at + LIFETIME, answered_at + LIFETIME / 2)


class Reader(Protocol):
    """Reads past every cache. None is proof of absence, and any doubt is an ApiError."""

    def read_workload(self, key: GroupKey) -> Workload | None: ...
    def read_namespace(self, name: str) -> Namespace | None: ...
    def read_pod(self, namespace: str, name: str) -> Pod | None: ...
    def list_pods(self, namespace: str, on_page: Callable[[], None]) -> Iterable[Pod]: ...


class Snapshot(Struct, frozen=True):
    """Times are the monotonic clock's, but for `wall_time`."""

    group: Group
    generation: int
    now: float
    wall_time: float
    due_since: Mapping[str, float]  # by UID
    failed: Mapping[str, Attempt]  # by UID
    may_retry: bool


class Plan(Struct, frozen=True):
    generation: int
    expires_at: float
    releases: Sequence[Release]
    due_since: Mapping[str, float]
    wake_at: float  # when time alone changes the answer
    next_retry: Attempt | None  # of the failed pods that it leaves out, the most promising
    settled: bool  # nothing is left to try, nor a head start to wait out but a kubelet's
    verified: bool = False


class Planner(Struct, frozen=True):
    reader: Reader
    policy: Policy
    head_start: float
    clock: Callable[[], float]

    def draft(self, snapshot: Snapshot, group: Group) -> Plan:
        """The plan, if the group is as it seems. No I/O."""
        now, failed = snapshot.now, snapshot.failed
        verdicts = decide(group, self.policy, snapshot.wall_time)
        abandoned_in = abandoned_at(group, self.policy) - snapshot.wall_time
        timers = [now + abandoned_in, *(attempt.in_doubt_until for attempt in failed.values())]
        wake_at = min((when for when in timers if when > now), default=math.inf)
        due, due_since, left_out, waiting = [], {}, [], False
        for verdict in (verdict for verdict in verdicts if verdict.releases):
            uid, patient = verdict.pod.uid, bool(self.head_start and verdict.waits_for)
            if patient and (begins_in := verdict.begins_at - snapshot.wall_time) > 0:
                wake_at = min(wake_at, now + begins_in)
                continue
            begun_at = now + begins_in if patient else -math.inf
            begins_by = now + PROLONGED * self.head_start * verdict.behind_other_owners
            due_since[uid] = max(min(snapshot.due_since.get(uid, math.inf), begins_by), begun_at)
            lasts = self.head_start * (PROLONGED if verdict.adoption_under_way else 1)
            if patient and (ends_in := verdict.lasts_until - snapshot.wall_time) > 0:
                wake_at = min(wake_at, now + ends_in)
            elif patient and now < due_since[uid] + lasts:
                wake_at, waiting = min(wake_at, due_since[uid] + lasts), True
            elif uid in failed and not (snapshot.may_retry and failed[uid].retry_at <= now):
                left_out.append(failed[uid])
            else:
                due.append(verdict)
        due.sort(key=lambda v: (v.last_owner, failed.get(v.pod.uid, Attempt()).failures))
        return Plan(
            snapshot.generation,
            now + LIFETIME,
            releases(group, verdicts, due) if due else (),
            due_since,
            wake_at,
            min(left_out, key=lambda attempt: (attempt.failures, attempt.retry_at), default=None),
            settled=group.looked_up and not due and not waiting,
        )

    def is_fresh(self, listed: Listed) -> bool:
        return self.clock() < good_until(listed.asked_at, listed.answered_at)

    def verify(
        self, snapshot: Snapshot, plan: Plan, lists: PodLists, on_request: Callable[[], None]
    ) -> Plan:
        """The plan, as the server bears it out. Raises ApiError."""
        group, cached, shared_until = snapshot.group, set(snapshot.group.pods), math.inf
        key, known = group.key, set[Fact]()
        while fact := next_to_read(group, plan.releases, known):
            known.add(fact)
            if fact is Fact.KEEPER:
                on_request()
                if self._has_finalizer(next(r.keeper for r in plan.releases if r.needs_keeper)):
                    continue
                known.add(fact := Fact.EVERY_POD)  # one stale pod discredits the others
            if fact is Fact.EVERY_POD:
                # Another's list began before the snapshot, so it must show all that the cache does.
                if (listed := lists.take(key)) and set(listed.pods) == cached:
                    shared_until = good_until(listed.asked_at, listed.answered_at)
                else:
                    listed = lists.read(
                        key, lambda: self.reader.list_pods(key.namespace, on_request)
                    )
                group, known = replace(group, pods=listed.pods), {fact}  # it may have been slow
            elif fact is Fact.NAMESPACE:
                on_request()
                group = replace(group, namespace=self.reader.read_namespace(key.namespace))
            else:
                on_request()
                group = replace(group, namesake=self.reader.read_workload(key))
            plan = self.draft(snapshot, group)
        now = self.clock()
        expires_at = min(good_until(snapshot.now, now), max(shared_until, now + LIFETIME / 10))
        # The ledger follows the cache, so a pod that is newer than that waits for its event.
        due = [each for each in plan.releases if each.pod in cached]
        return replace(plan, releases=due, expires_at=expires_at, verified=True)

    def _has_finalizer(self, pod: Pod | None) -> bool:
        found = pod and self.reader.read_pod(pod.namespace, pod.name)
        return bool(pod and found and found.uid == pod.uid and found.has_finalizer)
