"""What a release rests on: the facts to read first, and the pods whose change cancels it."""

from collections.abc import Set
from enum import Enum, auto
from functools import lru_cache

from msgspec import Struct

from podfinalizer.core.model import Pod


class Fact(Enum):
    """In the order of reading. The Workload comes last, so that it is the freshest."""

    EVERY_POD = auto()
    CONTROLLER = auto()  # a pod's ReplicaSet or StatefulSet, and the Deployment above that
    NAMESPACE = auto()
    KUEUE_VERSION = auto()
    KEEPER = auto()
    WORKLOAD = auto()


class Grounds(Struct, frozen=True):
    """Every release also rests on its own pod and on its Workload."""

    reads: frozenset[Fact] = frozenset()
    witnesses: frozenset[str] = frozenset()  # the UIDs of the pods that must stay as they are
    whole_group: bool = False  # no pod may come, go or change, unless we released it
    keeper: Pod | None = None  # for Fact.KEEPER: the owner that keeps the Workload afterwards

    def __or__(self, other: "Grounds") -> "Grounds":
        return other if self is ITSELF else self if other is ITSELF else _merged(self, other)

    def still_valid(self, changed: Set[str], released: Set[str]) -> bool:
        """Whether they still do, though others have changed some pods and we have released some."""
        if self.whole_group and changed:
            return False
        return self.witnesses.isdisjoint(changed) and self.witnesses.isdisjoint(released)


@lru_cache(maxsize=8)  # a role's pods share their grounds, which can be large
def _merged(one: Grounds, other: Grounds) -> Grounds:
    return Grounds(
        one.reads | other.reads,
        one.witnesses | other.witnesses,
        one.whole_group or other.whole_group,
        one.keeper or other.keeper,
    )


def witness(pod: Pod, *reads: Fact) -> Grounds:
    keeper = pod if Fact.KEEPER in reads else None
    return Grounds(frozenset(reads), frozenset({pod.uid}), keeper=keeper)


ITSELF = Grounds()
UNCHANGED_GROUP = Grounds(whole_group=True)
EVERY_POD = Grounds(frozenset({Fact.EVERY_POD}), whole_group=True)
NAMESPACE = Grounds(frozenset({Fact.NAMESPACE}))
KUEUE_VERSION = Grounds(frozenset({Fact.KUEUE_VERSION}))
