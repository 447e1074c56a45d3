"""The patches that were sent and that the cache does not show yet. The caller does the locking."""

import random
from collections.abc import Iterable

from msgspec import Struct

from podfinalizer.kube.workqueue import backoff

# When a retry fails as well, the cause is probably not that pod's own: a webhook is down, or a
# permission is missing. All pods that have failed twice then pause together.
_FAILURES_BEFORE_PAUSING = 2
_PAUSE = 1.0


class _Attempt(Struct, gc=False):
    in_flight: bool = True
    landed: bool = False
    failures: int = 0
    retry_at: float = 0.0


class Ledger:
    def __init__(self) -> None:
        self._attempts: dict[str, _Attempt] = {}  # by UID
        self._paused_until = 0.0

    def __contains__(self, uid: str) -> bool:
        return uid in self._attempts

    def sort_out(self, uids: Iterable[str]) -> tuple[frozenset[str], frozenset[str]]:
        """Those that count as patched, and those whose patch failed but may have landed."""
        tried = {uid: self._attempts[uid] for uid in uids if uid in self._attempts}
        patched = frozenset(uid for uid, a in tried.items() if a.in_flight or a.landed)
        return patched, frozenset(tried.keys() - patched)

    def failures(self, uid: str) -> int:
        return self._attempts[uid].failures if uid in self._attempts else 0

    def ready_at(self, uid: str, now: float) -> float:
        """When this pod may be patched, as far as its earlier failures go."""
        attempt = self._attempts.get(uid)
        if attempt is None:
            return now
        if attempt.failures >= _FAILURES_BEFORE_PAUSING and now < self._paused_until:
            # The jitter keeps the same pods from always being first after the pause.
            return max(attempt.retry_at, self._paused_until + random.uniform(0, _PAUSE / 4))
        return attempt.retry_at

    def may_send(self, uid: str, now: float) -> bool:
        attempt = self._attempts.get(uid)
        sent = attempt is not None and (attempt.in_flight or attempt.landed)
        return not sent and self.ready_at(uid, now) <= now

    def sending(self, uid: str) -> None:
        self._attempts.setdefault(uid, _Attempt()).in_flight = True

    def landed(self, uid: str) -> None:
        if attempt := self._attempts.get(uid):  # the watch may have been faster than the reply
            attempt.in_flight, attempt.landed = False, True

    def failed(self, uid: str, now: float, retry_after: float) -> None:
        if attempt := self._attempts.get(uid):
            attempt.in_flight = False
            attempt.failures += 1
            attempt.retry_at = now + max(backoff(attempt.failures), retry_after)
            if attempt.failures > _FAILURES_BEFORE_PAUSING:
                self._paused_until = now + _PAUSE

    def forget(self, uid: str) -> None:
        self._attempts.pop(uid, None)

    def forget_if_landed(self, uids: Iterable[str]) -> None:
        for uid in uids:
            if uid in self._attempts and self._attempts[uid].landed:
                del self._attempts[uid]
