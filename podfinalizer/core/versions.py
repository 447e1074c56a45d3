"""What differs between versions of Kueue. docs/kueue-versions.md lists every such assumption.

With no known version, a property is False if that is safe on all versions, and otherwise None.
"""

from msgspec import Struct

# Where Kueue's release manifest puts its Deployment: the namespace, and the name.
KUEUE_DEPLOYMENT = ("kueue-system", "kueue-controller-manager")

Number = tuple[int, int, int]


class KueueVersion(Struct, frozen=True, gc=False):
    number: Number | None = None  # None unless the cluster proves it

    def __str__(self) -> str:
        return ".".join(map(str, self.number)) if self.number else "unknown"

    @property
    def admits_only_whole_groups(self) -> bool:
        """True if Kueue is known to admit no group that lacks a pod."""
        return self._has_change((0, 17, 7), (0, 18, 3)) is True

    @property
    def reads_group_annotation(self) -> bool:
        """True if Kueue is known to prefer a pod's annotation `pod-group-name` to its label."""
        return self._has_change((0, 18, 0)) is True

    @property
    def replaces_exited_pods(self) -> bool | None:
        """Whether a deleted serving pod that exits 0 leaves its place vacant. None if not known."""
        return self._has_change((0, 18, 7), (0, 19, 3))

    @property
    def matches_each_flavor_alone(self) -> bool | None:
        """Whether a selector on a label that a flavor lacks is ignored, even if another flavor of
        the resource group has that label. None if not known.
        """
        return self._has_change((0, 17, 6), (0, 18, 2))

    def _has_change(self, *first_releases: Number) -> bool | None:
        """Takes the first release with a change, for each branch. Later branches have it too."""
        if self.number is None:
            return None
        for first in first_releases:
            if self.number[:2] == first[:2]:
                return self.number >= first
        return self.number > max(first_releases)


UNKNOWN_KUEUE = KueueVersion()
