"""A Workload, and what Kueue has written on it."""

from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.templates import Template

IN_USE = "kueue.x-k8s.io/resource-in-use"  # Kueue's finalizer on a Workload


class ResourceUsage(NamedTuple):
    """The quota of one resource that one role was admitted with."""

    resource: str
    quantity: str
    admitted: int = 1  # the number of pods that the quantity is for
    still_reserved: int = 1  # the number of those pods that have not given their quota back
    flavor: str = ""  # the cache leaves this out


class Request(NamedTuple):
    """What all the pods of a role ask for, as Kueue has counted it."""

    role: str
    resource: str
    quantity: str


class Refusal(Struct, frozen=True, gc=False, array_like=True):
    """One reason that Kueue's scheduler gave for not assigning a flavor to a role."""

    kind: str  # `kueue/refusals.py` lists the kinds
    role: str = ""
    flavor: str = ""
    resource: str = ""
    amount: str = ""  # for the kind "size": what the role asks for
    most: str = ""  # for the kind "size": the most that the flavor could give


class Word(IntEnum):
    """What the message of a Workload with no quota amounts to."""

    NONE = 0  # the scheduler has not evaluated it, or not since its last eviction
    WAITS = 1  # only for something that passes, such as quota that is in use
    REFUSES = 2  # the role at which the scheduler stopped can get no flavor
    FAULT = 3  # a state that other objects show too, such as an inactive queue
    UNCLEAR = 4


class CheckState(NamedTuple):
    """What a Workload's status says of one admission check."""

    name: str
    state: str
    message: str
    since: float | None


class Progress(Struct, frozen=True, gc=False, array_like=True):
    """What Kueue says of a Workload that is not simply admitted and ready. No rule reads this."""

    conditions: tuple[Condition, ...] = ()
    created_at: float | None = None
    deleted_at: float | None = None
    in_use_index: int | None = None  # the position of Kueue's finalizer among all the finalizers
    requests: tuple[Request, ...] = ()  # only while it has no quota, once Kueue has evaluated it
    templates: tuple[Template, ...] = ()  # only while it has no quota; the cache leaves them out
    refusals: tuple[Refusal, ...] = ()
    gated_by: str = ""  # the controller that keeps the Workload out of the queue
    retry_at: float | None = None  # when the backoff of an admission check in Retry ends
    word: Word = Word.NONE
    timed_out: bool = False  # waitForPodsReady evicted it last, and it has not been ready since
    timeout_cause: str = ""  # WaitForStart or WaitForRecovery, if all its time-outs had one cause
    awaited_checks: tuple[str, ...] = ()
    unhealthy_nodes: tuple[str, ...] = ()

    @property
    def kept_since(self) -> float | None:
        """When the Workload was deleted, if Kueue's finalizer still keeps it."""
        return None if self.in_use_index is None else self.deleted_at

    def condition(self, kind: str) -> Condition:
        """Return the condition of this type. A missing condition is false, and has no time."""
        for condition in self.conditions:
            if condition.type == kind:
                return condition
        return Condition(kind)

    def since(self, kind: str, is_true: bool = True) -> float | None:
        """Return since when the condition has had this status, or None if it has another."""
        condition = self.condition(kind)
        return condition.since if condition.is_true == is_true else None


class Workload(Struct, frozen=True, gc=False, array_like=True):
    namespace: str
    name: str
    uid: str = ""
    readable: bool = True  # if not, no field below is known
    abridged: bool = False  # it is a Job's, so the cache has kept only what the rules read
    roles: tuple[tuple[str, int | None], ...] = ()  # name and size; None if the size is no number
    owner_uids: str = ""  # joined by spaces, so that a large group has one string and not thousands
    has_other_owners: bool = False  # some owner is not a pod
    made_for_group: bool = False
    of_single_pod: bool = False  # its one owner is a pod that is in no group
    variant: bool = False  # it is a variant of another Workload, under concurrent admission
    active: bool = True
    eviction: str | None = None  # the reason, while it is evicted
    finished: bool = False
    deleting: bool = False
    remote: bool = False  # MultiKueue runs it on another cluster
    copied: bool = False  # MultiKueue has copied it to this worker cluster
    holds_quota: bool = False
    awaits_replacement: bool = False  # Kueue says that a place in the group is vacant
    queue: str = ""
    cluster_queue: str = ""
    admitted_at: float | None = None
    usage: tuple[ResourceUsage, ...] = ()
    reclaimed: tuple[tuple[str, int], ...] = ()  # for each role, how many pods gave quota back
    complaint: str = ""  # which of its fields could not be read
    progress: Progress = Progress()
    # The cache leaves the remaining fields out.
    priority: int = 0
    created_at: float = 0.0
    pods_ready: bool = False
    cluster_name: str = ""  # the worker cluster on which MultiKueue runs it
    made_for: str = ""  # "Pod/NAME" or "Job/NAME"; empty if only a group's pods own it
    owners_api: str = ""  # the API group of that owner's kind
    uncounted: tuple[str, ...] = ()  # the resources of its templates that Kueue has left out
    replaces: str = ""  # for a slice of an elastic job: the Workload that it is to replace
    checks: tuple[CheckState, ...] = ()  # only until it is admitted
    is_submitted: bool = True  # if not, `preflight` has made it, and Kueue does not count it
    is_nominated: bool = False  # MultiKueue has offered it to worker clusters

    @property
    def key(self) -> GroupKey:
        return GroupKey(self.namespace, self.name)

    @property
    def owners(self) -> set[str]:
        """The UIDs of the pods among its owners."""
        return set(self.owner_uids.split())

    @property
    def size(self) -> int:
        return sum(count or 0 for _, count in self.roles)

    @property
    def evicted(self) -> bool:
        return self.eviction is not None

    @property
    def in_use(self) -> bool:
        return not self.finished and not self.deleting

    @property
    def of_another_kind(self) -> bool:
        """True if it was not made for pods, as a Job's. Pods can still name it as prebuilt."""
        return self.readable and not (self.made_for_group or self.owner_uids or self.variant)

    @property
    def needs_an_owner(self) -> bool:
        """True if the Workload is in use, and would be garbage collected if its pods vanished."""
        return self.in_use and not self.has_other_owners
