"""Confirms a plan by direct reads, since the cache can lag and names are reused.

Before any pod of a group is released, its Workload is read. A release's preconditions can ask for
more reads, and `Read` has their order. After each answer the group is planned again, which can ask
for another read, or leave nothing to release.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller.podlists import PodLists
from podfinalizer.controller.tokens import Tokens
from podfinalizer.core.group import Group
from podfinalizer.core.plan import Plan
from podfinalizer.core.preconditions import Read
from podfinalizer.kube.errors import ApiError
from podfinalizer.kueue.freshness import Reader, good_until, is_still_held

_SHORTEST_LIFETIME = 1.0  # of a plan whose list of pods was good when the plan was made


class Confirmed(Struct, frozen=True):
    plan: Plan
    expires_at: float = -math.inf  # no patch of the plan may be sent after this
    read_error: Exception | None = None  # of a read that the plan could do without


class Plans(Protocol):
    def plan(self, group: Group) -> Plan: ...


@dataclass(slots=True)
class Knowledge:
    """The group as the direct reads have shown it so far."""

    group: Group
    done: set[Read] = field(default_factory=set)  # the reads that were made, or have failed
    confirmed_owners: set[str] = field(default_factory=set)  # the UIDs of pods that were read
    pods_good_until: float = math.inf
    error: Exception | None = None


def next_read(plan: Plan, knowledge: Knowledge) -> Read | None:
    """Return the first read that the plan needs and that has not been made."""
    group = knowledge.group
    if not group.key.group:
        return None  # a single pod's release depends on nothing but that pod
    needed = set[Read]()
    if group.next_owner_to_read(plan.asks_controller):
        needed.add(Read.CONTROLLER)
    for release in plan.releases:
        needed |= release.preconditions.reads
        owner = release.preconditions.remaining_owner
        if Read.EVERY_POD in knowledge.done or (owner and owner.uid in knowledge.confirmed_owners):
            needed.discard(Read.REMAINING_OWNER)
    if plan.releases:
        # The cached Workload may be an earlier one of that name, or may be deactivated by now.
        needed.add(Read.WORKLOAD)
        if group.namespace_deleting:
            needed.add(Read.NAMESPACE)
    return next((read for read in Read if read in needed and read not in knowledge.done), None)


class Confirmer:
    def __init__(self, reader: Reader, lists: PodLists, clock: Callable[[], float]) -> None:
        self._reader = reader
        self.lists = lists
        self._clock = clock

    def confirm(self, cached: Group, plan: Plan, planner: Plans, tokens: Tokens) -> Confirmed:
        """Make the reads that the plan needs, and return the plan that follows from them."""
        began_at = self._clock()
        knowledge = Knowledge(cached)
        while read := next_read(plan, knowledge):
            # Any other read may be slow, so the Workload is read again after it.
            knowledge.done.discard(Read.WORKLOAD)
            before = knowledge.group
            self._read(read, plan, knowledge, cached, tokens)
            if knowledge.group is not before:
                plan = planner.plan(knowledge.group)

        if Read.EVERY_POD in knowledge.done:
            # A pod that is newer than the cache waits for its watch event.
            cached_pods = set(cached.pods)
            releases = [release for release in plan.releases if release.pod in cached_pods]
            plan = replace(plan, releases=releases)
        now = self._clock()
        pods_good_until = max(knowledge.pods_good_until, now + _SHORTEST_LIFETIME)
        return Confirmed(plan, min(good_until(began_at, now), pods_good_until), knowledge.error)

    def _read(
        self, read: Read, plan: Plan, knowledge: Knowledge, cached: Group, tokens: Tokens
    ) -> None:
        group = knowledge.group
        if read is not Read.EVERY_POD:  # a list takes a token for each page
            tokens.take()
        match read:
            case Read.EVERY_POD:
                self._list_pods(knowledge, cached, tokens)
            case Read.CONTROLLER:
                self._read_a_controller(plan, knowledge, tokens)
            case Read.NAMESPACE:
                namespace = self._reader.read_namespace(group.key.namespace)
                knowledge.group = replace(group, namespace=namespace)
                knowledge.done.add(read)
            case Read.KUEUE_VERSION:
                knowledge.group = replace(group, kueue=self._reader.find_kueue().version)
                knowledge.done.add(read)
            case Read.REMAINING_OWNER:
                owners = (release.preconditions.remaining_owner for release in plan.releases)
                owner = next(owner for owner in owners if owner)
                if is_still_held(self._reader, owner):
                    knowledge.confirmed_owners.add(owner.uid)
                else:  # one stale pod discredits the other cached pods
                    self._list_pods(knowledge, cached, tokens)
            case Read.WORKLOAD:
                group = replace(group, workload_by_name=self._reader.read_workload(group.key))
                knowledge.group = group.with_labelled_groups(self._reader.read_workload)
                knowledge.done.add(read)

    def _list_pods(self, knowledge: Knowledge, cached: Group, tokens: Tokens) -> None:
        list_pods = partial(self._reader.list_pods, cached.key.namespace, tokens.take)
        listed = self.lists.current_pods(cached, list_pods)
        knowledge.pods_good_until = listed.good_until
        # The list may have been slow, so all that was read before it is read again.
        knowledge.group = replace(knowledge.group, pods=listed.pods, controllers=())
        knowledge.done = {Read.EVERY_POD}
        knowledge.confirmed_owners.clear()

    def _read_a_controller(self, plan: Plan, knowledge: Knowledge, tokens: Tokens) -> None:
        """Read one owner. The read is not noted as done, since there may be more owners."""
        group = knowledge.group
        name = group.next_owner_to_read(plan.asks_controller)
        try:
            knowledge.group = group.with_owner(self._reader.read_owner(group.key.namespace, name))
        except ApiError as error:
            # The pod that depends on this owner goes on waiting. The other pods need not wait.
            tokens.pause_if_throttled(error)
            knowledge.error = error
            knowledge.done.add(Read.CONTROLLER)
