"""A worker's step: wait for a group and a turn, then send one patch or make one plan.

All the waiting comes first, for credentials too, and one worker at a time does it. So nothing waits
between `take` and the send, and a fresh plan is next in line however many workers there are.

There are no threads here: the simulation runs this very code.
"""

import itertools
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from podfinalizer.controller.dispatcher import Dispatcher
from podfinalizer.controller.planner import Outcome, Plan, Planner, Snapshot, next_to_read
from podfinalizer.controller.podlists import PodLists
from podfinalizer.controller.tracker import Patch
from podfinalizer.core.grounds import Fact
from podfinalizer.core.model import GroupKey
from podfinalizer.kube.throttle import Throttle


class Workers:
    def __init__(
        self,
        dispatcher: Dispatcher,
        planner: Planner,
        throttle: Throttle,
        renew_credentials: Callable[[], None],
        send: Callable[[Patch], None],
        on_failure: Callable[[GroupKey, Exception, Outcome | None], None],
    ) -> None:
        """`on_failure` is told of a failed read, with what the plan would have left."""
        self.one_at_a_time = threading.Lock()
        self.lists = PodLists(dispatcher.queue, planner.clock)
        dispatcher.on_forgotten = self.lists.leave
        self._dispatcher = dispatcher
        self._queue = dispatcher.queue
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
                            self._queue.request_began(key)
                            return partial(self._make, key, request)
                    except Exception as error:
                        self._failed(key, error)
        return None

    def _make(self, key: GroupKey, request: Callable[[], None]) -> None:
        try:
            request()
        finally:
            self._queue.request_ended(key)

    def _request_for(self, key: GroupKey, taken: ExitStack) -> Callable[[], None] | None:
        if patch := self._dispatcher.take(key):
            return partial(self._send, patch)
        if not (snapshot := self._dispatcher.snapshot(key)):
            return None
        draft = self._planner.draft(snapshot, snapshot.group)
        first = next_to_read(snapshot.group, draft)
        if first is None:
            self.lists.leave(key)
            self._dispatcher.adopt(key, draft)
        elif first is not Fact.EVERY_POD or self.lists.may_go_on(key, self._planner.is_fresh):
            return partial(self._verify, snapshot, draft, taken.pop_all())
        else:
            self._dispatcher.tracker.postpone(key, draft)
        return None

    def _verify(self, snapshot: Snapshot, draft: Plan, taken: ExitStack) -> None:
        key, patch, requests = snapshot.group.key, None, itertools.count()

        def pay() -> None:
            if next(requests):  # the first had its turn
                self._throttle.spend()

        with taken:
            try:
                plan = self._planner.verify(snapshot, draft, self.lists, pay)
                self._dispatcher.adopt(key, plan)
                if plan.error:
                    self._on_failure(key, plan.error, None)
                # The first patch belongs to this turn, and is paid for afterwards. Under a low
                # rate the next turn would come when the plan has expired.
                self._renew_credentials()
                patch = None if self._throttle.paused else self._dispatcher.take(key)
                if plan.releases and not patch:
                    self._queue.add(key)
            except Exception as error:
                self._failed(key, error, draft.outcome)
            finally:
                self.lists.leave(key)
        if patch:
            self._throttle.spend()
            self._send(patch)

    def _failed(self, key: GroupKey, error: Exception, draft: Outcome | None = None) -> None:
        self._dispatcher.read_failed(key, getattr(error, "retry_after", 0.0))
        self._on_failure(key, error, draft or Outcome(Counter(), 1))
