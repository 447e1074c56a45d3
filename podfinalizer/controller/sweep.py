"""`run --once`: runs the controller until each group that had work at the start has settled."""

import time
from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from podfinalizer.controller.manager import Controller
from podfinalizer.core.model import GroupKey, Pod
from podfinalizer.core.releases import Release
from podfinalizer.core.verdicts import HeadStart, Hold, decide
from podfinalizer.kube.errors import ApiError

_LOOK_AGAIN = 0.05
_PATIENCE = 60.0
_ROUTINE_FAILURES = 4
WAIT_FOR_LEASE = 20.0  # enough for a dead leader's to expire


class SweepError(Exception):
    """The sweep could not see the cluster, or could not write to it."""


class Summary(Struct, frozen=True):
    released: Counter[str]  # by rule
    held: Counter[str]  # by reason
    last_owners: int  # among the released
    failed: int  # pods that could not be patched, and groups that could not be decided


def sweep(controller: Controller, show_progress: Callable[[int, int], None]) -> Summary:
    """`show_progress` is told how many groups have settled, of how many."""
    released: list[Release] = []
    failed: set[GroupKey | str] = set()

    def note_release(release: Release) -> None:
        released.append(release)
        failed.difference_update([release.pod.uid, release.pod.key])

    def note_failure(what: GroupKey | Pod) -> None:
        failed.add(what.uid if isinstance(what, Pod) else what)

    controller.on_released, controller.on_failed = note_release, note_failure
    controller.start()
    _await_readiness(controller)
    # Only these, so that the sweep ends on a busy cluster too.
    remaining = controller.tracker.unsettled()
    total = len(remaining)
    while remaining:
        _await_readiness(controller)
        remaining &= controller.tracker.unsettled() - failed
        show_progress(total - len(remaining), total)
    controller.stop(_PATIENCE)
    rules = Counter(release.rule for release in released)
    return Summary(rules, _held(controller), sum(r.last_owner for r in released), len(failed))


def _await_readiness(controller: Controller) -> None:
    deadline = time.monotonic() + WAIT_FOR_LEASE
    while True:
        time.sleep(_LOOK_AGAIN)
        _fail_if_blind(controller)
        if controller.stalled:
            raise SweepError("the sweep has stalled: no request is coming to an end")
        if controller.cache.synced and controller.leading:
            return
        if not controller.leading and time.monotonic() > deadline:
            raise SweepError("cannot take the Lease; another replica may be at work")


def _fail_if_blind(controller: Controller) -> None:
    for informer in controller.informers:
        if (error := informer.error) is None:
            continue
        # Even a healthy server says "later" and "list again" now and then.
        routine = isinstance(error, ApiError) and error.code in (410, 429)
        if not routine or informer.failures > _ROUTINE_FAILURES:
            cure = f"; {error.cure}" if isinstance(error, ApiError) else ""
            raise SweepError(f"cannot read {informer.resource.name}: {error}{cure}")


def _held(controller: Controller) -> Counter[str]:
    policy, now = controller.settings.policy, time.time()
    held: Counter[str] = Counter()
    for group in controller.cache.groups():
        for verdict in decide(group, policy, now):
            if not verdict.releases:
                held[verdict.reason] += 1
            elif controller.settings.head_start and verdict.stopping_until > now:
                own = verdict.waits_for is HeadStart.KUBELET
                held[Hold.STOPPING if own else Hold.LAST_OWNER] += 1
    return held
