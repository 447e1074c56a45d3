"""What a release depends on: what to read again first, and the pods whose change cancels it."""

from collections.abc import Set
from enum import Enum, auto
from functools import lru_cache

from msgspec import Struct

from podfinalizer.objects.pods import Pod


class Read(Enum):
    """A direct read of the API server, in the order in which the reads are made."""

    EVERY_POD = auto()
    CONTROLLER = auto()  # a pod's ReplicaSet or StatefulSet, or the Deployment above that
    NAMESPACE = auto()
    KUEUE_VERSION = auto()
    REMAINING_OWNER = auto()  # the pod that still owns the Workload after the release
    WORKLOAD = auto()  # it comes last, so that it is the freshest


class Preconditions(Struct, frozen=True):
    """Beyond these, every release depends on its own pod and on its Workload."""

    reads: frozenset[Read] = frozenset()
    unchanged_pods: frozenset[str] = frozenset()  # the UIDs of pods that must stay as they are
    whole_group: bool = False  # no pod may come, go or change, except by our own releases
    remaining_owner: Pod | None = None  # the pod that Read.REMAINING_OWNER reads

    def __or__(self, other: "Preconditions") -> "Preconditions":
        """Return the preconditions that ask for all that either of the two asks for."""
        if self is NO_PRECONDITIONS:
            return other
        if other is NO_PRECONDITIONS:
            return self
        return _merge(self, other)

    def still_hold(self, changed: Set[str], released: Set[str]) -> bool:
        """Return True if no pod that the release depends on has changed since the decision.

        Others have changed the pods of the UIDs in `changed`. We have released those in `released`.
        """
        if self.whole_group and changed:
            return False
        return self.unchanged_pods.isdisjoint(changed) and self.unchanged_pods.isdisjoint(released)


@lru_cache(maxsize=8)  # the pods of a role share their preconditions, which can be large
def _merge(one: Preconditions, other: Preconditions) -> Preconditions:
    return Preconditions(
        one.reads | other.reads,
        one.unchanged_pods | other.unchanged_pods,
        one.whole_group or other.whole_group,
        one.remaining_owner or other.remaining_owner,
    )


def unchanged(pod: Pod) -> Preconditions:
    """Return the precondition that the cache shows no change of this pod."""
    return Preconditions(unchanged_pods=frozenset({pod.uid}))


def confirmed_owner(pod: Pod) -> Preconditions:
    """Return the precondition that a direct read shows that this owner still has the finalizer."""
    reads = frozenset({Read.REMAINING_OWNER})
    return Preconditions(reads, frozenset({pod.uid}), remaining_owner=pod)


NO_PRECONDITIONS = Preconditions()
UNCHANGED_GROUP = Preconditions(whole_group=True)
LIST_OF_PODS = Preconditions(frozenset({Read.EVERY_POD}))
EVERY_POD = LIST_OF_PODS | UNCHANGED_GROUP
NAMESPACE = Preconditions(frozenset({Read.NAMESPACE}))
KUEUE_VERSION = Preconditions(frozenset({Read.KUEUE_VERSION}))
