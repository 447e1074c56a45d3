"""The worker's loop, which is the one place that requeues a key and reports a Result."""

import math
from collections.abc import Callable

from podfinalizer.controller.reconcile import Result
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.objects.pods import GroupKey


def new_queue(workers: int, qps: float, clock: Callable[[], float]) -> WorkQueue[GroupKey]:
    """Return a queue in which namespaces take turns."""
    if qps:  # more workers than requests a second would only take tokens far ahead
        workers = min(workers, math.ceil(qps))
    return WorkQueue(workers, lambda key: key.namespace, clock)


def process(
    queue: WorkQueue[GroupKey],
    reconcile: Callable[[GroupKey], Result],
    report: Callable[[GroupKey, Result], None],
    key: GroupKey,
) -> None:
    """Reconcile a key that `queue.get` has given out, and requeue it as the Result says."""
    try:
        result = reconcile(key)
        if not result.postponed:
            queue.forget(key)
        successful_retries = sum(sent.is_retry and sent.error is None for sent in result.sent)
        queue.succeeded(key, successful_retries)
        queue.add_at(key, result.requeue_at)
        if result.retry:
            queue.add_rate_limited(key, result.retry.retry_at, result.retry.failures)
        report(key, result)
    finally:
        queue.done(key)
