"""Sends the patches of a confirmed plan.

A patch is not sent if the plan has expired, if our Lease has run out, or if a change has broken its
preconditions. A patch that is not sent is no failure: the group is decided again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from msgspec import Struct

from podfinalizer.controller.tokens import Tokens
from podfinalizer.core.releases import Release
from podfinalizer.objects.pods import Pod


class Sent(Struct, frozen=True):
    release: Release
    is_retry: bool
    found: bool = False  # the pod was still there, and is now released
    error: Exception | None = None


class Writer(Protocol):
    def acts_until(self) -> float:
        """Return when this process must stop writing, as when its Lease runs out."""

    def write(self, release: Release, send_by: float) -> bool:
        """Send the patch, unless `send_by` has passed. Return False if the pod had vanished."""


class Tracker(Protocol):
    """Knows what has happened to the group since its snapshot, and to its earlier patches."""

    def failures_of(self, pod: Pod) -> int:
        """Return how often the pod's patch has failed in a row."""

    def allows(self, release: Release) -> bool:
        """Return True if no change has broken the release's preconditions."""

    def sending(self, release: Release) -> bool:
        """Check the release once more, and note in the same step that its patch is being sent."""

    def answered(self, release: Release, error: Exception | None) -> None: ...


class Runner(Protocol):
    def for_each(self, patch: Callable[[Release], object], releases: Sequence[Release]) -> None:
        """Call `patch` for the releases, perhaps in parallel. It may stop early to be fair."""


class Patcher:
    """Patches one group, once."""

    def __init__(
        self, writer: Writer, tracker: Tracker, tokens: Tokens, clock: Callable[[], float]
    ) -> None:
        self._writer = writer
        self._tracker = tracker
        self._tokens = tokens
        self._clock = clock
        self._sent: list[Sent] = []

    def patch(self, releases: Sequence[Release], expires_at: float, runner: Runner) -> list[Sent]:
        """Send the releases in a safe order, and return those that were sent."""
        last_owners = [release for release in releases if release.last_owner]
        others = [release for release in releases if not release.last_owner]
        first_tries = [release for release in others if not self._failures_of(release)]
        retries = [release for release in others if self._failures_of(release)]

        runner.for_each(partial(self._patch_one, expires_at=expires_at), first_tries)
        # Retries go one by one, since the rest would probably fail as the first does.
        self._patch_until_failure(sorted(retries, key=self._failures_of), expires_at)
        # The last owner is patched last, and only if all the others have succeeded. While another
        # pod is still there, giving up the Workload would gain the group nothing.
        succeeded = [sent for sent in self._sent if sent.error is None]
        if len(succeeded) == len(others):
            self._patch_until_failure(last_owners, expires_at)
        return self._sent

    def _patch_until_failure(self, releases: Sequence[Release], expires_at: float) -> None:
        for release in releases:
            if not self._patch_one(release, expires_at):
                break

    def _patch_one(self, release: Release, expires_at: float) -> bool:
        """Return True if the patch was sent and has succeeded."""
        if self._clock() >= expires_at or not self._tracker.allows(release):
            return False
        if not self._tokens.take_for_a_patch(until=expires_at):
            return False
        # The token may have taken a while, so all is checked again.
        send_by = min(expires_at, self._writer.acts_until())
        if self._clock() >= send_by or not self._tracker.sending(release):
            return False

        is_retry = self._failures_of(release) > 0
        try:
            sent = Sent(release, is_retry, found=self._writer.write(release, send_by))
        except Exception as error:
            self._tokens.pause_if_throttled(error)
            sent = Sent(release, is_retry, error=error)
        self._tracker.answered(release, sent.error)
        self._sent.append(sent)
        return sent.error is None

    def _failures_of(self, release: Release) -> int:
        return self._tracker.failures_of(release.pod)
