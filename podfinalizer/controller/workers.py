"""A worker's step: wait for a group and a turn, then send one patch or make one plan.

All the waiting comes first, for credentials too, and one worker at a time does it. So nothing waits
between `take` and the send, and a fresh plan is next in line however many workers there are.

There are no threads here: the simulation runs this very code.
"""

import itertools
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from podfinalizer.controller.planner import Plan, Planner, Snapshot
from podfinalizer.controller.podlists import PodLists
from podfinalizer.controller.tracker import Patch, Tracker
from podfinalizer.core.model import GroupKey
from podfinalizer.core.releases import Fact, next_to_read
from podfinalizer.kube.throttle import Throttle
from podfinalizer.kube.workqueue import WorkQueue


class Workers:
    def __init__(
        self,
        queue: WorkQueue[GroupKey],
        tracker: Tracker,
        planner: Planner,
        throttle: Throttle,
        renew_credentials: Callable[[], None],
        send: Callable[[Patch], None],
        on_failure: Callable[[GroupKey, Exception], None],
    ) -> None:
        self.one_at_a_time = threading.Lock()
        self.lists = PodLists(queue, planner.clock)
        tracker.on_forgotten = self.lists.leave
        self._queue = queue
        self._tracker = tracker
        self._planner = planner
        self._throttle = throttle
        self._renew_credentials = renew_credentials
        self._send = send
        self._on_failure = on_failure

    def next_request(self, get: Callable[[], GroupKey | None]) -> Callable[[], None] | None:
        """Waits until some group needs a request and may make it. Call the result at once.

        None once `get` has no more keys.
        """
        with self.one_at_a_time:
            while (key := get()) is not None:
                with ExitStack() as taken:
                    taken.callback(self._queue.done, key)
                    try:
                        self._throttle.wait()
                        self._renew_credentials()
                        if request := self._request_for(key, taken):
                            self._throttle.spend()
                            return request
                    except Exception as error:
                        self._failed(key, error)
        return None

    def _request_for(self, key: GroupKey, taken: ExitStack) -> Callable[[], None] | None:
        if patch := self._tracker.take(key):
            return partial(self._send, patch)
        if not (snapshot := self._tracker.snapshot(key, self._queue.claim_retry(key))):
            return None
        draft = self._planner.draft(snapshot, snapshot.group)
        first = next_to_read(snapshot.group, draft.releases, known=())
        if first is None:
            self.lists.leave(key)
            self._tracker.adopt(key, draft)
        elif first is not Fact.EVERY_POD or self.lists.may_go_on(key, self._planner.is_fresh):
            return partial(self._verify, snapshot, draft, taken.pop_all())
        else:
            self._tracker.postpone(key, draft)
        return None

    def _verify(self, snapshot: Snapshot, draft: Plan, taken: ExitStack) -> None:
        key, patch, requests = snapshot.group.key, None, itertools.count()

        def pay() -> None:
            if next(requests):  # the first had its turn
                self._throttle.spend()

        with taken:
            try:
                plan = self._planner.verify(snapshot, draft, self.lists, pay)
                self._tracker.adopt(key, plan)
                # The first patch belongs to this turn, and is paid for afterwards. Under a low
                # rate the next turn would come when the plan has expired.
                self._renew_credentials()
                patch = None if self._throttle.paused else self._tracker.take(key)
                if plan.releases and not patch:
                    self._queue.add(key)
            except Exception as error:
                self._failed(key, error)
            finally:
                self.lists.leave(key)
        if patch:
            self._throttle.spend()
            self._send(patch)

    def _failed(self, key: GroupKey, error: Exception) -> None:
        self._tracker.read_failed(key, getattr(error, "retry_after", 0.0))
        self._on_failure(key, error)
