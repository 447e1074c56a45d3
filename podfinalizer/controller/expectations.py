"""The patches that were sent and that the cache does not show yet. The handlers do the locking."""

from collections.abc import Iterable

from msgspec import Struct

from podfinalizer.kube.backoff import backoff

# The API server gives a request up after a minute, so a failed patch cannot land later than this.
IN_DOUBT_FOR = 120.0


class Attempt(Struct, frozen=True, gc=False):
    """A request. It is in flight until it has landed or failed. A failed one may have landed."""

    landed: bool = False
    failed: bool = False
    failures: int = 0
    retry_at: float = 0.0

    @property
    def in_doubt_until(self) -> float:
        return self.retry_at + IN_DOUBT_FOR

    def after(self, error: Exception, now: float) -> "Attempt":
        """Return this attempt after one more failure."""
        pause = backoff(self.failures + 1, getattr(error, "retry_after", 0.0))
        return Attempt(failed=True, failures=self.failures + 1, retry_at=now + pause)


class Expectations:
    def __init__(self) -> None:
        self._attempts: dict[str, Attempt] = {}  # by UID

    def __len__(self) -> int:
        return len(self._attempts)

    def counts_as_patched(self, uid: str) -> bool:
        return uid in self._attempts and not self._attempts[uid].failed

    def among(self, uids: Iterable[str]) -> dict[str, Attempt]:
        return {uid: self._attempts[uid] for uid in uids if uid in self._attempts}

    def sending(self, uid: str) -> None:
        before = self._attempts.get(uid, Attempt())
        self._attempts[uid] = Attempt(failures=before.failures)

    def answered(self, uid: str, now: float, error: Exception | None) -> None:
        if before := self._attempts.get(uid):  # the watch may have been faster than the reply
            self._attempts[uid] = before.after(error, now) if error else Attempt(landed=True)

    def forget(self, uid: str) -> None:
        self._attempts.pop(uid, None)

    def forget_landed(self, uids: Iterable[str]) -> None:
        for uid, attempt in self.among(uids).items():
            if attempt.landed:
                del self._attempts[uid]
