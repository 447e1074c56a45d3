"""`release`: one pass over the pods that a person has named, through the controller's own write."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.commands import names
from podfinalizer.commands.errors import BadInput
from podfinalizer.core import manual
from podfinalizer.core.costs import Cost
from podfinalizer.core.model import Group, GroupKey, Pod, Workload
from podfinalizer.core.policy import Policy
from podfinalizer.core.releases import Release
from podfinalizer.core.rules import Facts
from podfinalizer.core.versions import UNKNOWN_KUEUE, KueueVersion
from podfinalizer.core.waits import Decision
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kueue import release
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.kueue.freshness import good_until, is_still_held
from podfinalizer.monitoring import events

Members = Mapping[GroupKey, Sequence[Pod]]


class Offer(Struct, frozen=True):
    """One release, as it is shown before the question."""

    release: Release
    costs: list[Cost]
    unread: str = ""  # why its Workload could not be read


def offers(cluster: Cluster, listed: Iterable[Pod], chosen: Sequence[Pod]) -> list[Offer]:
    """`listed` are all the namespace's pods. Each group's Workload is read."""
    members, by_key = _by_group(listed), attrgetter("key")
    kueue = cluster.find_kueue().version
    groups = groupby(sorted(chosen, key=by_key), by_key)
    return [
        offer for key, pods in groups for offer in _offers_in(cluster, kueue, members, key, pods)
    ]


def carry_out(
    cluster: Cluster, accepted: Sequence[Offer], user: str
) -> Iterator[tuple[Offer, str | None]]:
    """Takes what `offers` gave. Gives each with why it was not released, or None if it was."""
    members: Members = {}
    kueue = UNKNOWN_KUEUE
    listed_until = -math.inf  # the answer may have taken minutes, and a large group outlasts a read
    for key, of_group in groupby(accepted, lambda offer: offer.release.pod.key):
        left = deque(of_group)
        while left:
            try:
                if (asked_at := time.monotonic()) >= listed_until:
                    members = _by_group(cluster.read_all(cluster.pods(key.namespace)))
                    kueue = cluster.find_kueue().version
                    listed_until = good_until(asked_at, time.monotonic())
                pods = (offer.release.pod for offer in left)
                fresh = _offers_in(cluster, kueue, members, key, pods)
                expires_at = max(listed_until, time.monotonic() + 1)
                cluster.api.renew_credentials()
            except ApiError as error:
                yield from ((offer, f"cannot read its group: {error}") for offer in left)
                break
            now, kept = {offer.release.pod.uid: offer for offer in fresh}, False
            while left and time.monotonic() < expires_at - 0.5:
                shown = left.popleft()
                if (offer := now.get(shown.release.pod.uid)) is None:
                    yield shown, "it has gone or lost the finalizer since it was shown"
                    continue
                if offer.unread and not shown.unread:
                    problem: str | None = offer.unread
                elif not set(offer.costs) <= set(shown.costs):
                    problem = "its release would now cost more than was shown"
                else:
                    its = offer.release
                    its = replace(its, user=user, last_owner=its.last_owner and not kept)
                    problem = _send(cluster, its, expires_at)
                workload = offer.release.workload
                kept |= bool(problem and workload and offer.release.pod.uid in workload.owner_uids)
                yield shown, problem
            if left:
                listed_until = -math.inf


def _by_group(pods: Iterable[Pod]) -> Members:
    members = defaultdict(list)
    for pod in pods:
        members[pod.key].append(pod)
    return members


def _offers_in(
    cluster: Cluster, kueue: KueueVersion, members: Members, key: GroupKey, pods: Iterable[Pod]
) -> list[Offer]:
    group, unread = Group(key, tuple(members.get(key, ())), kueue=kueue), ""
    try:
        if key.group:
            group = replace(group, workload_by_name=cluster.read_workload(key))
            group = group.with_labelled_groups(cluster.read_workload)
    except ApiError as error:  # a person may release its pods all the same, once told that
        unread = f"cannot read the Workload {key.group}: {error}; {error.cure}"
        group = replace(group, workload_by_name=Workload(key.namespace, key.group, readable=False))
    decision = Decision(Facts(group, Policy(), cluster.api.server_time()))
    due = manual.releases(group, {pod.uid for pod in pods})
    return [
        Offer(each, manual.costs(decision, each.pod, bool(each.last_owner)), unread) for each in due
    ]


def _send(cluster: Cluster, its: Release, send_by: float) -> str | None:
    try:
        if not release.write(cluster, its, send_by, dry_run=False):
            return "it has gone since it was shown"
    except ApiError as error:
        try:  # only the reply may have been lost
            if error.was_not_applied or is_still_held(cluster, its.pod):
                return f"{error}; {error.cure}"
        except ApiError as also:
            return f"cannot tell whether the patch has landed: {error}; and then: {also}"
        release.record(cluster, its)
    try:
        events.send(cluster.api, events.released(its))
    except ApiError as error:
        log_failure("cannot record an Event", error, resource="events")
    return None


def choose(
    pods: Sequence[Pod], namespace: str, wanted: Sequence[str], groups: Sequence[str]
) -> tuple[list[Pod], dict[str, str], list[str]]:
    """The pods to offer, why the other names are refused, and which of them were not found."""
    by_name, known_groups = {pod.name: pod for pod in pods}, {pod.group for pod in pods} - {""}
    for group in sorted(set(groups) - known_groups):
        raise BadInput(f"in {namespace}, {names.no_group(group, by_name, known_groups)}")
    chosen = [pod for pod in pods if pod.group in groups and pod.has_finalizer and not pod.live]
    refused = {}
    for name in wanted:
        if (pod := by_name.get(name)) is None:
            among = f"among Kueue's pods in {namespace}"
            refused[name] = f"{among}, {names.no_pod(name, by_name, known_groups)}"
        elif not pod.has_finalizer:
            refused[name] = "it does not have Kueue's finalizer"
        elif pod.live:
            refused[name] = "it is live: neither deleted nor terminated"
        else:
            chosen.append(pod)
    return chosen, refused, [name for name in wanted if name not in by_name]
