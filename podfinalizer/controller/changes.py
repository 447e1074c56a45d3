"""A snapshot of a group, and the changes that the cache has seen since it was taken."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from msgspec import Struct

from podfinalizer.controller.expectations import Attempt
from podfinalizer.core.group import Group
from podfinalizer.core.releases import Release


@dataclass(slots=True)
class Changes:
    """The only changes that a plan foresees are those of its own patches."""

    cancel_all: bool = False  # the Workload or the Namespace changed, or a cache fell out of sync
    changed: set[str] = field(default_factory=set)  # the UIDs of pods that others have changed
    released: set[str] = field(default_factory=set)  # the UIDs of pods that we have patched

    def any(self) -> bool:
        return bool(self.cancel_all or self.changed or self.released)

    def allow(self, release: Release) -> bool:
        """Return True if none of the changes cancels the release."""
        if self.cancel_all or release.pod.uid in self.changed:
            return False
        return release.preconditions.still_hold(self.changed, self.released)


class GroupSnapshot(Struct, frozen=True):
    group: Group
    changes: Changes  # the handlers keep adding to these
    failed: Mapping[str, Attempt]  # the patches that have failed, by UID
    backing_off: Set[str]  # the UIDs among those that may not be tried again yet
    now: float  # by the steady clock
    server_now: float
