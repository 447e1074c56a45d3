"""Accounts for one reconcile's requests at the rate limiter that all workers share.

A reconcile waits for a token once, before its direct reads. The reads and the first patch then go
out without waiting, and delay the requests that come after them. If they waited too, then under a
low `--qps` the decision would expire before its first patch was sent.
"""

import math
import threading
from typing import Protocol

from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.rate_limiter import RateLimiter


class Credentials(Protocol):
    def renew_credentials(self) -> None: ...


class Tokens:
    def __init__(self, limiter: RateLimiter, credentials: Credentials) -> None:
        self._limiter = limiter
        self._credentials = credentials
        self._has_unused_token = False
        self._first_patch = threading.Lock()  # the first patch takes this, and never gives it back

    def wait_for_the_first(self) -> None:
        """Wait for the token of the reconcile's first request."""
        self._wait(math.inf)
        self._has_unused_token = True

    def take(self) -> None:
        """Take a token for a request that does not wait."""
        if self._has_unused_token:
            self._has_unused_token = False
        else:
            self._limiter.take_without_waiting()

    def take_for_a_patch(self, until: float) -> bool:
        """Take a token for a patch. Return False if none would come before `until`."""
        is_first_patch = self._first_patch.acquire(blocking=False)
        if not is_first_patch or self._limiter.paused:
            return self._wait(until)
        self.take()
        self._credentials.renew_credentials()
        return True

    def pause_if_throttled(self, error: Exception) -> None:
        """Pause all workers for as long as a 429 from the API server asks.

        A 429 from a webhook is about one pod, so only that pod backs off.
        """
        if isinstance(error, ApiError) and error.code == 429 and not error.webhook:
            self._limiter.pause(error.retry_after)

    def _wait(self, until: float) -> bool:
        has_token = self._limiter.wait(until)
        if has_token:
            # An exec plugin can take any time, so it runs before a deadline is checked.
            self._credentials.renew_credentials()
        return has_token
