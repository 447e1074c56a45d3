"""Turns a snapshot of a group into a plan: decide, confirm by direct reads, decide again.

It keeps no state, and takes the time from the snapshot, so a plan's age includes its reads.
"""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.ledger import Attempt
from podfinalizer.core.model import Group
from podfinalizer.core.policy import Policy, abandoned_at
from podfinalizer.core.releases import Release, next_to_read, releases
from podfinalizer.core.verdicts import decide
from podfinalizer.kueue import release

LIFETIME = 10.0  # bounds the age of a direct read


class Snapshot(Struct, frozen=True):
    """Times are the monotonic clock's, but for `wall_time`."""

    group: Group
    generation: int
    now: float
    wall_time: float
    acts_until: float  # the end of the Lease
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
    reads: int = 0


class Planner(Struct, frozen=True):
    reader: release.Reader
    policy: Policy
    head_start: float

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
            due_since[uid] = snapshot.due_since.get(uid, now)
            if patient and (ends_in := verdict.lasts_until - snapshot.wall_time) > 0:
                wake_at = min(wake_at, now + ends_in)
            elif patient and now < due_since[uid] + self.head_start:
                wake_at, waiting = min(wake_at, due_since[uid] + self.head_start), True
            elif uid in failed and not (snapshot.may_retry and failed[uid].retry_at <= now):
                left_out.append(failed[uid])
            else:
                due.append(verdict)
        due.sort(key=lambda v: (v.last_owner, failed.get(v.pod.uid, Attempt()).failures))
        return Plan(
            snapshot.generation,
            min(now + LIFETIME, snapshot.acts_until),
            releases(group, verdicts, due) if due else (),
            due_since,
            wake_at,
            min(left_out, key=lambda attempt: (attempt.failures, attempt.retry_at), default=None),
            settled=group.looked_up and not due and not waiting,
        )

    def needs_reads(self, snapshot: Snapshot, draft: Plan) -> bool:
        return next_to_read(snapshot.group, draft.releases, known=()) is not None

    def confirm(self, snapshot: Snapshot, draft: Plan) -> Plan:
        """The plan, as the server bears it out. Raises ApiError."""
        plan = draft

        def decide_again(group: Group) -> Sequence[Release]:
            nonlocal plan
            plan = self.draft(snapshot, group)
            return plan.releases

        due, reads = release.confirm(self.reader, snapshot.group, draft.releases, decide_again)
        # The ledger follows the cache, so a pod that is newer than that waits for its event.
        cached = set(snapshot.group.pods)
        return replace(plan, releases=[each for each in due if each.pod in cached], reads=reads)
