"""Who may read the metrics: a token that may `get` the URL /metrics, as for Kueue's own."""

import hashlib
import math
import threading
import time
from collections.abc import Callable
from functools import cache

from podfinalizer.kube import identity
from podfinalizer.kube.api import Api
from podfinalizer.kube.config import ConfigError
from podfinalizer.kube.errors import ApiError, log_failure

KEPT_FOR = 60.0
_THROUGH_AN_OUTAGE = 3600.0  # or the alerts would go blind just when the API server is away
BETWEEN_STRANGERS = 0.2  # any pod can ask, and each review is a request under Kueue's identity
_MOST_KEPT = 256
ALLOWED, UNKNOWN, FORBIDDEN, TOO_MANY, CANNOT_TELL = 200, 401, 403, 429, 503


class Access:
    def __init__(
        self, connect: Callable[[], Api], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._connect, self._clock, self._lock = cache(connect), clock, threading.Lock()
        self._answers: dict[bytes, tuple[int, float]] = {}  # by a token's digest, with their time
        self._next_stranger_at = -math.inf

    def status(self, authorization: str) -> int:
        """The HTTP status for a request that has this header."""
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return UNKNOWN
        digest, now = hashlib.sha256(token.encode()).digest(), self._clock()
        with self._lock:
            answer, given_at = self._answers.get(digest, (UNKNOWN, -math.inf))
            if now < given_at + KEPT_FOR:
                return answer
            if answer != ALLOWED:
                if now < self._next_stranger_at:
                    return TOO_MANY
                self._next_stranger_at = now + BETWEEN_STRANGERS
        try:
            return self._keep(digest, self._review(token), now)
        except (ApiError, ConfigError) as error:
            said = ApiError(getattr(error, "code", 0), str(error).replace(token, "[token]"))
            log_failure("cannot review a scraper's token", said, resource="tokenreviews")
            is_known = answer == ALLOWED and now < given_at + _THROUGH_AN_OUTAGE
            return ALLOWED if is_known else CANNOT_TELL

    def _review(self, token: str) -> int:
        if (user := identity.owner_of(self._connect(), token)) is None:
            return UNKNOWN
        return ALLOWED if identity.may_get(self._connect(), user, "/metrics") else FORBIDDEN

    def _keep(self, digest: bytes, answer: int, now: float) -> int:
        with self._lock:
            kept = self._answers
            kept[digest] = answer, now
            if len(kept) > _MOST_KEPT:  # the oldest refusal goes, so no flood evicts a scraper
                del kept[min(kept, key=lambda it: (kept[it][0] == ALLOWED, kept[it][1]))]
        return answer
