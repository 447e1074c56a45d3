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
        """True if a deleted serving pod that exits 0 leaves its place vacant. None if not known."""
        return self._has_change((0, 18, 7), (0, 19, 3))

    @property
    def matches_each_flavor_alone(self) -> bool | None:
        """True if Kueue matches a flavor by its own labels alone. None if not known.

        An older Kueue also holds a flavor to the labels of the other flavors in its resource group.
        """
        return self._has_change((0, 17, 6), (0, 18, 2))

    @property
    def can_ignore_undeclared(self) -> bool | None:
        """True if Kueue has the setting quotaCheckStrategy. None if not known."""
        return self._has_change((0, 18, 0))

    @property
    def adds_outputs_to_requests(self) -> bool:
        """True if Kueue is known to add a transformation's output to a request for that resource.

        An older Kueue counts either the sum or the request alone, by chance.
        """
        return self._has_change((0, 18, 5), (0, 19, 1)) is True

    def _has_change(self, *first_releases: Number) -> bool | None:
        """Return True if this version has a change, given the first release with it on each branch.

        All later branches have the change too.
        """
        if self.number is None:
            return None
        for first in first_releases:
            is_same_branch = self.number[:2] == first[:2]
            if is_same_branch:
                return self.number >= first
        return self.number > max(first_releases)


UNKNOWN_KUEUE = KueueVersion()
