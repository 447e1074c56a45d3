"""Who may read the metrics: a token that may `get` the URL /metrics, as for Kueue's own."""

import hashlib
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import NamedTuple

from podfinalizer.kube import identity
from podfinalizer.kube.api import Api
from podfinalizer.kube.config import ConfigError
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.rate_limiter import RateLimiter

KEPT_FOR = 60.0
_THROUGH_AN_OUTAGE = 3600.0  # so that the alerts still work while the API server is away
BETWEEN_STRANGERS = 0.2  # any pod can ask, and each review is a request under Kueue's identity
_STRANGER_WAITS = 2.0  # the longest that an unknown token waits for its review
_MOST_KEPT = 256
ALLOWED = 200
UNKNOWN = 401
FORBIDDEN = 403
TOO_MANY = 429
CANNOT_TELL = 503


class _Answer(NamedTuple):
    status: int
    given_at: float


class Access:
    def __init__(self, connect: Callable[[], Api]) -> None:
        self._connect = cache(connect)
        self._strangers = RateLimiter(1 / BETWEEN_STRANGERS, time.sleep)
        self._lock = threading.Lock()
        # Both by a token's digest.
        self._answers: dict[bytes, _Answer] = {}
        self._under_review: dict[bytes, Future[int]] = {}

    def status(self, authorization: str) -> int:
        """Return the HTTP status for a request that has this Authorization header."""
        scheme, _, token = authorization.strip().partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            return UNKNOWN
        digest = hashlib.sha256(token.encode()).digest()
        review = Future[int]()
        with self._lock:
            answer, given_at = self._answers.get(digest, (UNKNOWN, -math.inf))
            if time.monotonic() < given_at + KEPT_FOR:
                return answer
            shared_review = self._under_review.setdefault(digest, review)
        if shared_review is not review:  # another request has brought the same token
            return shared_review.result()
        status = CANNOT_TELL
        try:
            status = self._ask(token, digest, given_at if answer == ALLOWED else -math.inf)
        finally:
            del self._under_review[digest]
            review.set_result(status)
        return status

    def _ask(self, token: str, digest: bytes, allowed_at: float) -> int:
        now = time.monotonic()
        is_a_stranger = allowed_at == -math.inf
        if is_a_stranger and not self._strangers.wait(until=now + _STRANGER_WAITS):
            return TOO_MANY
        try:
            return self._keep(digest, self._review(token), now)
        except (ApiError, ConfigError) as error:
            failure = error if isinstance(error, ApiError) else ApiError(0, str(error))
            log_failure("cannot review a scraper's token", failure, resource="tokenreviews")
            return ALLOWED if now < allowed_at + _THROUGH_AN_OUTAGE else CANNOT_TELL

    def _review(self, token: str) -> int:
        user = identity.user_of(self._connect(), token)
        if user is None:
            return UNKNOWN
        return ALLOWED if identity.may_get(self._connect(), user, "/metrics") else FORBIDDEN

    def _keep(self, digest: bytes, answer: int, now: float) -> int:
        def oldest_refusal_first(key: bytes) -> tuple[bool, float]:
            return self._answers[key].status == ALLOWED, self._answers[key].given_at

        with self._lock:
            self._answers[digest] = _Answer(answer, now)
            if len(self._answers) > _MOST_KEPT:  # so a flood of bad tokens evicts no scraper
                del self._answers[min(self._answers, key=oldest_refusal_first)]
        return answer
