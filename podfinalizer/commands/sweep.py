"""`run --once`: runs the controller until each group that had work at the start has settled."""

import math
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.controller.manager import Controller
from podfinalizer.controller.reconcile import Result
from podfinalizer.core.plan import BlockedPod, Outcome
from podfinalizer.kube.errors import ApiError
from podfinalizer.objects.pods import GroupKey

_LOOK_AGAIN = 0.05
_PATIENCE = 60.0  # for the patches in flight
RETRY_FOR = 10.0  # after the last new failure, or the last release; enough for a second read
_FAILED_WATCHES = 5  # in a row, which takes a few seconds
WAIT_FOR_BLOCK = 30.0
WAIT_FOR_LEASE = 30.0  # enough for a dead leader's to expire


class Summary(Struct, frozen=True):
    released: Counter[str]  # by rule
    held: Counter[str]  # by the name of the hold, or of the wait that is blocked
    blocked: list[BlockedPod]  # among the held pods, each named with its namespace
    left_to_controller: list[str]  # among the held pods too
    last_owners: int  # among the released pods
    failed: int  # pods that were due and are left
    error: str  # why the sweep ended early
    began: bool  # the sweep has seen the cluster, so the numbers mean something


class _Released(NamedTuple):
    rule: str
    was_last_owner: bool


class _Tally:
    """What the workers have reported. A worker writes only the entries of the group that it has."""

    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.released: list[_Released] = []
        self.outcomes: dict[GroupKey, Outcome] = {}
        self.failing: set[GroupKey] = set()  # the groups in which all that is left has failed
        self.retry_at = -math.inf  # of the latest group to fail for the first time
        self._ever_failed: set[GroupKey] = set()
        self._released_at: dict[GroupKey, float] = {}
        self._blocked_since: dict[tuple[GroupKey, BlockedPod], float] = {}
        controller.on_result = self._note

    def keys(self) -> set[GroupKey]:
        """Return the groups that have work, or have had work so far."""
        # A group moves through these three in this order, so no group is missed.
        with_candidates = self.controller.handlers.keys()
        queued = self.controller.queue.keys()
        return with_candidates | queued | set(self._released_at.copy())

    def is_unsettled(self, key: GroupKey) -> bool:
        # A group in the queue has changed, or has yet to report its last releases.
        return key in self.controller.queue or self.is_unfinished(key) or self._may_move_on(key)

    def is_unfinished(self, key: GroupKey) -> bool:
        if not self.controller.handlers.has_candidates(key):
            return False
        outcome = self.outcomes.get(key)
        return outcome is None or outcome.left > 0 or key in self.failing

    def _may_move_on(self, key: GroupKey) -> bool:
        """Return True if our last patch, or the end of a block, may yet make another pod due."""
        settings = self.controller.settings
        if settings.dry_run or not key.group:
            return False
        now = time.monotonic()
        if now < self._released_at.get(key, -math.inf) + settings.head_start:
            return True
        outcome = self.outcomes.get(key)
        if outcome is None or not self.controller.handlers.has_candidates(key):
            return False
        return any(now < self._blocked_since[key, pod] + WAIT_FOR_BLOCK for pod in outcome.blocked)

    def _note(self, key: GroupKey, result: Result) -> None:
        now = time.monotonic()
        for sent in result.sent:
            if sent.found:
                self.released.append(_Released(sent.release.rule, bool(sent.release.last_owner)))
                if key.group:
                    self._released_at[key] = now
        error = next((sent.error for sent in result.sent if sent.error), result.read_error)
        if error and key not in self._ever_failed:
            self._ever_failed.add(key)
            self.retry_at = max(self.retry_at, now + getattr(error, "retry_after", 0.0))
        if result.retry or error:
            self.failing.add(key)
        else:
            self.failing.discard(key)
        if result.outcome is None or not self.controller.cache.synced:
            self.outcomes.pop(key, None)  # the group will be decided again
            return
        for pod in result.outcome.blocked:
            self._blocked_since.setdefault((key, pod), now)
        self.outcomes[key] = result.outcome


def sweep(controller: Controller, show_progress: Callable[[int, int], None]) -> Summary:
    """Run one sweep. `show_progress` is told how many groups have settled, and of how many."""
    tally = _Tally(controller)
    controller.start()
    error = _await_readiness(controller)
    began = not error
    # Only the groups that had work at the start count, so that a sweep of a busy cluster ends too.
    remaining = tally.keys() if began else set()
    total = len(remaining)
    while remaining:
        error = _await_readiness(controller)
        if error:
            break
        remaining = set(filter(tally.is_unsettled, remaining))
        show_progress(total - len(remaining), total)
        hopeless = tally.failing | controller.blocked().keys()
        gives_up_at = max(tally.retry_at, controller.writer.landed_at) + RETRY_FOR
        if remaining <= hopeless and time.monotonic() > gives_up_at:
            break
    controller.stop(_PATIENCE)
    return _summarize(tally, remaining, error, began)


def _summarize(tally: _Tally, remaining: set[GroupKey], error: str, began: bool) -> Summary:
    controller = tally.controller
    held = Counter[str]()
    blocked: list[BlockedPod] = []
    left_to_controller: list[str] = []
    for key, outcome in sorted(tally.outcomes.copy().items()):
        if controller.handlers.has_candidates(key):
            held += outcome.held
            blocked += [pod._replace(name=f"{key.namespace}/{pod.name}") for pod in outcome.blocked]
            left_to_controller += [f"{key.namespace}/{name}" for name in outcome.left_to_controller]
    failed = 0
    for key in filter(tally.is_unfinished, remaining):
        # A group that could not be decided has at least one pod that may be due.
        failed += max(1, tally.outcomes[key].left) if key in tally.outcomes else 1
    lease_error = controller.other_leaders.error if controller.other_leaders else None
    if left_to_controller and lease_error and not error:
        error = f"cannot tell whether a controller is at work: {lease_error}; {lease_error.cure}"
    released = Counter(pod.rule for pod in tally.released)
    last_owners = sum(pod.was_last_owner for pod in tally.released)
    return Summary(released, held, blocked, left_to_controller, last_owners, failed, error, began)


def _await_readiness(controller: Controller) -> str:
    """Wait until the controller can act. Return why it cannot, or "" once it can."""
    deadline = time.monotonic() + WAIT_FOR_LEASE
    while True:
        time.sleep(_LOOK_AGAIN)
        for informer in controller.informers:
            error = informer.error
            is_transient = isinstance(error, ApiError) and (error.is_transient or error.code == 410)
            if error and (not is_transient or informer.failures >= _FAILED_WATCHES):
                cure = f"; {error.cure}" if isinstance(error, ApiError) else ""
                return f"cannot read {informer.resource.name}: {error}{cure}"
        if controller.outgrown_limit:
            return f"out of memory: {controller.lack_of_memory().text}"
        if controller.stalled:
            return "the sweep has stalled: no request is coming to an end"
        if controller.has_seen_the_cluster and controller.leading:
            return ""
        if not controller.leading and time.monotonic() > deadline:
            return "cannot take the Lease; another replica may be at work"
