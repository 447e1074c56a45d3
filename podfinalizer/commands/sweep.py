"""`run --once`: runs the controller until each group that had work at the start has settled."""

import math
import time
from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from podfinalizer.controller.manager import Controller
from podfinalizer.controller.planner import Blocked, Outcome
from podfinalizer.core.model import GroupKey
from podfinalizer.core.releases import Release
from podfinalizer.kube.errors import ApiError

_LOOK_AGAIN = 0.05
_PATIENCE = 60.0  # for the patches in flight
RETRY_FOR = 10.0  # after the last new failure, or the last release; enough for a second read
_FAILED_WATCHES = 5  # in a row, which takes a few seconds
WAIT_FOR_BLOCK = 30.0
WAIT_FOR_LEASE = 30.0  # enough for a dead leader's to expire


class Summary(Struct, frozen=True):
    released: Counter[str]  # by rule
    held: Counter[str]  # by the name of the hold, or of the wait that is blocked
    blocked: list[Blocked]  # among the held
    last_owners: int  # among the released
    failed: int  # pods that were due and are left
    error: str  # why the sweep ended early
    began: bool  # it has seen the cluster, so the numbers mean something


class _Tally:
    """What the plans have reported. Its listeners run under the tracker's lock, or change none."""

    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.released: list[tuple[str, bool]] = []
        self.outcomes: dict[GroupKey, Outcome] = {}
        self.failing: set[GroupKey] = set()  # all that is left of them has failed
        self.retry_until = -math.inf
        self._ever_failed: set[GroupKey] = set()
        self.released_at: dict[GroupKey, float] = {}
        self._blocked_since: dict[Blocked, float] = {}
        controller.on_released, controller.on_failed = self._released, self._failed
        controller.dispatcher.on_outcome = self._planned

    def unsettled(self, keys: set[GroupKey]) -> set[GroupKey]:
        tracker = self.controller.tracker
        return {key for key in keys if key in tracker and not self._is_settled(key)}

    def in_motion(self, keys: set[GroupKey]) -> set[GroupKey]:
        """Those in which our last patch, or the end of a block, may yet make another pod due."""
        settings, now = self.controller.settings, time.monotonic()

        def moves(key: GroupKey) -> bool:
            outcome = self.outcomes.get(key) if key in self.controller.tracker else None
            blocks = (self._blocked_since[each] for each in (outcome.blocked if outcome else ()))
            patched = now < self.released_at.get(key, -math.inf) + settings.head_start
            return patched or now < max(blocks, default=-math.inf) + WAIT_FOR_BLOCK

        return set() if settings.dry_run else {key for key in keys if key.group and moves(key)}

    def _is_settled(self, key: GroupKey) -> bool:
        outcome = self.outcomes.get(key)
        return outcome is not None and not outcome.left and key not in self.failing

    def _planned(self, key: GroupKey, outcome: Outcome, failed: bool) -> None:
        if self.controller.cache.synced:  # or else the group is planned again once it is
            for each in outcome.blocked:
                self._blocked_since.setdefault(each, time.monotonic())
            self.outcomes[key] = outcome
            (self.failing.add if failed else self.failing.discard)(key)

    def _released(self, release: Release) -> None:
        self.released.append((release.rule, release.last_owner))
        if release.pod.group:
            self.released_at[release.pod.key] = time.monotonic()
        self._keep_trying(0.0)

    def _failed(self, key: GroupKey, error: Exception, draft: Outcome | None) -> None:
        if key not in self._ever_failed:
            self._ever_failed.add(key)
            self._keep_trying(getattr(error, "retry_after", 0.0))
        if draft:
            self._planned(key, draft, failed=True)

    def _keep_trying(self, retry_after: float) -> None:
        self.retry_until = max(self.retry_until, time.monotonic() + retry_after + RETRY_FOR)


def sweep(controller: Controller, show_progress: Callable[[int, int], None]) -> Summary:
    """`show_progress` is told how many groups have settled, of how many."""
    tally = _Tally(controller)
    controller.start()
    error = _await_readiness(controller)
    began = not error
    # Only the groups that had work at the start, so that the sweep ends on a busy cluster too.
    remaining = controller.tracker.keys() | tally.released_at.copy().keys() if began else set()
    total = len(remaining)
    while remaining and not (error := _await_readiness(controller)):
        remaining = tally.unsettled(remaining) | tally.in_motion(remaining)
        show_progress(total - len(remaining), total)
        hopeless = tally.failing | controller.blocked().keys()
        if remaining <= hopeless and time.monotonic() > tally.retry_until:
            break
    controller.stop(_PATIENCE)
    outcomes = {key: each for key, each in tally.outcomes.items() if key in controller.tracker}
    held = Counter[str]()
    for outcome in outcomes.values():
        held += outcome.held
    # A group that could not be decided has at least one pod that may be due.
    left = (outcomes[key].left if key in outcomes else 0 for key in tally.unsettled(remaining))
    rules = Counter(rule for rule, _ in tally.released)
    last_owners = sum(last for _, last in tally.released)
    blocked = [each for key in sorted(outcomes) for each in outcomes[key].blocked]
    failed = sum(max(1, each) for each in left)
    return Summary(rules, held, blocked, last_owners, failed, error, began)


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
        if controller.memory.needed:
            return controller.memory.complaint
        if controller.stalled:
            return "the sweep has stalled: no request is coming to an end"
        if controller.cache.synced and controller.leading:
            return ""
        if not controller.leading and time.monotonic() > deadline:
            return "cannot take the Lease; another replica may be at work"
