"""`run --once`: runs the controller until each group that had work at the start has settled."""

import math
import time
from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from podfinalizer.controller.manager import Controller
from podfinalizer.controller.reconcile import Result
from podfinalizer.core.plan import Outcome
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
    blocked: list[tuple[str, str, str]]  # among the held: a pod, its wait, and what that awaits
    left_to_controller: list[str]  # among the held too
    last_owners: int  # among the released
    failed: int  # pods that were due and are left
    error: str  # why the sweep ended early
    began: bool  # it has seen the cluster, so the numbers mean something


class _Tally:
    """What the workers have reported. Each writes only the entries of the group that it has."""

    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.released: list[tuple[str, bool]] = []
        self.outcomes: dict[GroupKey, Outcome] = {}
        self.failing: set[GroupKey] = set()  # all that is left of them has failed
        self.retry_at = -math.inf  # of the latest group to fail for the first time
        self._ever_failed: set[GroupKey] = set()
        self.released_at: dict[GroupKey, float] = {}
        self._blocked_since: dict[object, float] = {}
        controller.on_result = self._note

    def keys(self) -> set[GroupKey]:
        """The groups that have work, or have had it so far. In this order, none slips through."""
        controller = self.controller
        return controller.handlers.keys() | controller.queue.keys() | set(self.released_at.copy())

    def unsettled(self, keys: set[GroupKey]) -> set[GroupKey]:
        """A group in the queue has changed since, or has yet to report its last releases."""
        return {key for key in keys if key in self.controller.queue} | self.unfinished(keys)

    def unfinished(self, keys: set[GroupKey]) -> set[GroupKey]:
        return {
            key
            for key in keys
            if self.controller.handlers.has_candidates(key) and not self._rests(key)
        }

    def in_motion(self, keys: set[GroupKey]) -> set[GroupKey]:
        """Those in which our last patch, or the end of a block, may yet make another pod due."""
        settings, now = self.controller.settings, time.monotonic()

        def moves(key: GroupKey) -> bool:
            outcome = (
                self.outcomes.get(key) if self.controller.handlers.has_candidates(key) else None
            )
            blocks = (
                self._blocked_since[key, each] for each in (outcome.blocked if outcome else ())
            )
            patched = now < self.released_at.get(key, -math.inf) + settings.head_start
            return patched or now < max(blocks, default=-math.inf) + WAIT_FOR_BLOCK

        return set() if settings.dry_run else {key for key in keys if key.group and moves(key)}

    def _rests(self, key: GroupKey) -> bool:
        outcome = self.outcomes.get(key)
        return outcome is not None and not outcome.left and key not in self.failing

    def _note(self, key: GroupKey, result: Result) -> None:
        for release in (each.release for each in result.sent if each.found):
            self.released.append((release.rule, bool(release.last_owner)))
            if key.group:
                self.released_at[key] = time.monotonic()
        error = next((each.error for each in result.sent if each.error), result.read_error)
        if error and key not in self._ever_failed:
            self._ever_failed.add(key)
            retry_at = time.monotonic() + getattr(error, "retry_after", 0.0)
            self.retry_at = max(self.retry_at, retry_at)
        (self.failing.add if result.retry or error else self.failing.discard)(key)
        if not (result.outcome and self.controller.cache.synced):  # it will be decided again
            self.outcomes.pop(key, None)
            return
        for each in result.outcome.blocked:
            self._blocked_since.setdefault((key, each), time.monotonic())
        self.outcomes[key] = result.outcome


def sweep(controller: Controller, show_progress: Callable[[int, int], None]) -> Summary:
    """`show_progress` is told how many groups have settled, of how many."""
    tally = _Tally(controller)
    controller.start()
    error = _await_readiness(controller)
    began = not error
    # Only the groups that had work at the start, so that the sweep ends on a busy cluster too.
    remaining = tally.keys() if began else set()
    total = len(remaining)
    while remaining and not (error := _await_readiness(controller)):
        remaining = tally.unsettled(remaining) | tally.in_motion(remaining)
        show_progress(total - len(remaining), total)
        hopeless = tally.failing | controller.blocked().keys()
        gives_up_at = max(tally.retry_at, controller.writer.landed_at) + RETRY_FOR
        if remaining <= hopeless and time.monotonic() > gives_up_at:
            break
    controller.stop(_PATIENCE)
    outcomes = {
        key: each for key, each in tally.outcomes.items() if controller.handlers.has_candidates(key)
    }
    held = Counter[str]()
    for outcome in outcomes.values():
        held += outcome.held
    # A group that could not be decided has at least one pod that may be due.
    left = (outcomes[key].left if key in outcomes else 0 for key in tally.unfinished(remaining))
    rules = Counter(rule for rule, _ in tally.released)
    last_owners = sum(last for _, last in tally.released)
    blocked = [
        (f"{key.namespace}/{pod}", wait, awaits)
        for key in sorted(outcomes)
        for pod, wait, awaits in outcomes[key].blocked
    ]
    left_to_controller = [
        f"{key.namespace}/{pod}"
        for key in sorted(outcomes)
        for pod in outcomes[key].left_to_controller
    ]
    lease_error = controller.other_leaders and controller.other_leaders.error
    if left_to_controller and lease_error and not error:
        error = f"cannot tell whether a controller is at work: {lease_error}; {lease_error.cure}"
    failed = sum(max(1, each) for each in left)
    return Summary(rules, held, blocked, left_to_controller, last_owners, failed, error, began)


def _await_readiness(controller: Controller) -> str:
    """Gives why the sweep cannot go on, or nothing."""
    deadline = time.monotonic() + WAIT_FOR_LEASE
    while True:
        time.sleep(_LOOK_AGAIN)
        for informer in controller.informers:
            error = informer.error
            may_pass = isinstance(error, ApiError) and (error.may_pass or error.code == 410)
            if error and (not may_pass or informer.failures >= _FAILED_WATCHES):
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
