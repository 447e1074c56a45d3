"""A worker's step: wait for a group and a turn, then send one patch or make one plan.

All the waiting comes first, and one worker at a time does it. So nothing waits between `take` and
the send, and a fresh plan is next in line however many workers there are.

There are no threads here: the simulation runs this very code.
"""

import threading
from collections.abc import Callable
from functools import partial

from podfinalizer.controller.planner import Plan, Planner, Snapshot
from podfinalizer.controller.tracker import Patch, Tracker
from podfinalizer.core.model import GroupKey
from podfinalizer.kube.throttle import Throttle
from podfinalizer.kube.workqueue import WorkQueue


class Workers:
    def __init__(
        self,
        queue: WorkQueue[GroupKey],
        tracker: Tracker,
        planner: Planner,
        throttle: Throttle,
        send: Callable[[Patch], None],
        on_failure: Callable[[GroupKey, Exception], None],
    ) -> None:
        self.door = threading.Lock()
        self._queue = queue
        self._tracker = tracker
        self._planner = planner
        self._throttle = throttle
        self._send = send
        self._on_failure = on_failure

    def next_request(self, get: Callable[[], GroupKey | None]) -> Callable[[], None] | None:
        """Waits until some group needs a request and may make it. Call the result at once.

        None once `get` has no more keys.
        """
        with self.door:
            while (key := get()) is not None:
                request = None
                try:
                    self._throttle.wait()
                    request = self._prepare(key)
                except Exception as error:
                    self._failed(key, error)
                finally:
                    if not isinstance(request, tuple):  # else it stays taken until its plan is made
                        self._queue.done(key)
                if request:
                    self._throttle.spend()
                    if isinstance(request, tuple):
                        return partial(self._confirm, key, *request)
                    return partial(self._send, request)
        return None

    def _prepare(self, key: GroupKey) -> Patch | tuple[Snapshot, Plan] | None:
        if patch := self._tracker.take(key):
            return patch
        if snapshot := self._tracker.snapshot(key, self._queue.is_retry(key)):
            draft = self._planner.draft(snapshot, snapshot.group)
            if self._planner.needs_reads(snapshot, draft):
                return snapshot, draft
            self._tracker.adopt(key, draft)
        return None

    def _confirm(self, key: GroupKey, snapshot: Snapshot, draft: Plan) -> None:
        try:
            plan = self._planner.confirm(snapshot, draft)
            self._throttle.spend(plan.reads - 1)
            self._tracker.adopt(key, plan)
        except Exception as error:
            self._failed(key, error)
        finally:
            self._queue.done(key)

    def _failed(self, key: GroupKey, error: Exception) -> None:
        self._tracker.read_failed(key, getattr(error, "retry_after", 0.0))
        self._on_failure(key, error)
