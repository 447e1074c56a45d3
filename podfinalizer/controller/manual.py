"""`release`: one pass over the pods that a person has named, through the controller's own write."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.controller import events, planner
from podfinalizer.core import manual
from podfinalizer.core.model import Group, GroupKey, Pod, Workload
from podfinalizer.core.policy import Policy
from podfinalizer.core.releases import Release
from podfinalizer.core.rules import Facts
from podfinalizer.kube.api import micro_time
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kueue import release
from podfinalizer.kueue.cluster import Cluster


class Offer(Struct, frozen=True):
    """One release, as it is shown before the question."""

    release: Release
    costs: list[manual.Cost]


class _Lenient(Cluster):
    """A person may release a pod whose Workload cannot be read, once told that."""

    def read_workload(self, key: GroupKey) -> Workload | None:
        try:
            return super().read_workload(key)
        except ApiError:
            return Workload(key.namespace, key.group, readable=False)


def offers(cluster: Cluster, pods: Sequence[Pod]) -> list[Offer]:
    """Reads each of their groups afresh, and gives the releases that are possible by now."""
    by_key = attrgetter("key")
    groups = groupby(sorted(pods, key=by_key), by_key)
    return [offer for key, its in groups for offer in _offers_in(cluster, Group(key, tuple(its)))]


def carry_out(cluster: Cluster, accepted: Sequence[Offer]) -> Iterator[tuple[Offer, str | None]]:
    """Takes what `offers` gave. Gives each with why it was not released, or None if it was."""
    for _, of_group in groupby(accepted, lambda offer: offer.release.pod.key):
        left = deque(of_group)
        while left:
            # The answer may have taken minutes, and a large group outlasts a read too.
            expires_at = time.monotonic() + planner.LIFETIME
            try:
                fresh = offers(cluster, [offer.release.pod for offer in left])
            except ApiError as error:
                yield from ((offer, f"cannot read its group: {error}") for offer in left)
                break
            now = {offer.release.pod.uid: offer for offer in fresh}
            while left:
                shown = left.popleft()
                problem = _send(cluster, shown, now.get(shown.release.pod.uid))
                yield shown, problem
                if problem or time.monotonic() > expires_at:
                    break


def _offers_in(cluster: Cluster, asked: Group) -> list[Offer]:
    uids, group = {pod.uid for pod in asked.pods}, replace(asked, namespace_known=False)

    def decide(seen: Group) -> list[Release]:
        nonlocal group
        group = seen
        return manual.releases(seen, uids)

    due, _ = release.confirm(_Lenient(cluster.api), group, decide(group), decide)
    facts = Facts(group, Policy(), time.time())
    return [Offer(each, manual.costs(facts, each.pod, each.last_owner)) for each in due]


def _send(cluster: Cluster, shown: Offer, fresh: Offer | None) -> str | None:
    if fresh is None:
        return "it has gone or lost the finalizer since it was shown"
    if not set(fresh.costs) <= set(shown.costs):
        return "its release would now cost more than was shown"
    try:
        if not release.write(cluster, fresh.release, dry_run=False):
            return "it has gone since it was shown"
    except ApiError as error:
        return f"{error}; {error.cure}"
    try:
        events.send(cluster.api, fresh.release, micro_time())
    except ApiError as error:
        log_failure("cannot record an Event", error, resource="events")
    return None
