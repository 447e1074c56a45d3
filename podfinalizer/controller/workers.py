"""The worker's loop, which is the one place that requeues and reports; and its helpers."""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence

from podfinalizer.controller.reconcile import Result
from podfinalizer.core.model import GroupKey
from podfinalizer.core.releases import Release
from podfinalizer.kube.workqueue import WorkQueue

TURN = 16  # patches in a row, before a large group gives its worker to a group that waits

Queue = WorkQueue[GroupKey]
Start = Callable[[Callable[[], None]], Callable[[], None]]  # gives what waits for the job's end


def new_queue(workers: int, qps: float, clock: Callable[[], float]) -> Queue:
    """Namespaces take turns. More workers than requests a second would only book turns ahead."""
    return Queue(min(workers, math.ceil(qps or workers)), lambda key: key.namespace, clock)


def process(
    queue: Queue,
    reconcile: Callable[[GroupKey], Result],
    report: Callable[[GroupKey, Result], None],
    key: GroupKey,
) -> None:
    """What a worker does with each key that `queue.get` gives it."""
    try:
        result = reconcile(key)
        if not result.postponed:
            queue.forget(key)
        queue.succeeded(key, sum(each.is_retry and not each.error for each in result.sent))
        queue.add_at(key, result.requeue_at)
        if result.retry:
            queue.add_rate_limited(key, result.retry.retry_at, result.retry.failures)
        report(key, result)
    finally:
        queue.done(key)


def in_parallel(
    queue: Queue,
    start: Start,
    key: GroupKey,
    patch: Callable[[Release], object],
    releases: Sequence[Release],
) -> None:
    """Helpers take the places of idle workers, for as long as no other group needs them."""
    left, helping, joins = deque(releases), list[GroupKey](), []

    def patch_the_next() -> None:
        try:
            release = left.popleft()
        except IndexError:  # a helper was quicker
            return
        patch(release)

    def help_out() -> None:
        try:
            while left and not queue.is_crowded:
                patch_the_next()
        finally:
            helping.pop()
            queue.give_back(key)

    while left and (helping or len(releases) - len(left) < TURN or not queue.is_crowded):
        while len(helping) < len(left) - 1 and queue.borrow(key):
            helping.append(key)
            joins.append(start(help_out))
        patch_the_next()
    for join in joins:
        join()


def on_a_thread(job: Callable[[], None]) -> Callable[[], None]:
    (thread := threading.Thread(target=job, name="helper", daemon=True)).start()
    return thread.join
