"""`release`: one pass over the pods that a person has named.

It confirms and patches with the controller's own parts. In place of the rules stands the person's
word: a pod is released only if that costs no more than was shown before the question.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.commands import names
from podfinalizer.commands.errors import BadInput
from podfinalizer.controller.confirm import Confirmer
from podfinalizer.controller.patcher import Patcher, Sent
from podfinalizer.controller.podlists import PodLists
from podfinalizer.controller.tokens import Tokens
from podfinalizer.core import manual
from podfinalizer.core.costs import Cost
from podfinalizer.core.group import Group
from podfinalizer.core.plan import Outcome, Plan
from podfinalizer.core.policy import Policy
from podfinalizer.core.releases import Release
from podfinalizer.core.state import GroupState
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.identity import can_i
from podfinalizer.kube.rate_limiter import RateLimiter
from podfinalizer.kueue import release as patches
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.kueue.freshness import good_until, is_still_held
from podfinalizer.monitoring import events
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.versions import UNKNOWN_KUEUE, KueueVersion
from podfinalizer.objects.workloads import Workload

# No patch is begun this close to its deadline, since a command does not retry a late patch.
_TIME_TO_SEND = 0.5


class Offer(Struct, frozen=True):
    """One release, as it is shown before the question."""

    release: Release
    costs: list[Cost]
    unread: str = ""  # why its Workload could not be read


class Selection(Struct, frozen=True):
    pods: list[Pod]  # to offer
    refused: dict[str, str]  # by name, why the other pods that were named are not offered
    not_found: list[str]  # the names among those that no pod has


def choose(
    pods: Sequence[Pod], namespace: str, wanted: Sequence[str], groups: Sequence[str]
) -> Selection:
    """Pick the pods that were asked for, by name or by group. Raise BadInput for a wrong group."""
    by_name = {pod.name: pod for pod in pods}
    known_groups = {pod.group for pod in pods if pod.group}
    if unknown_groups := set(groups) - known_groups:
        problem = names.no_group(min(unknown_groups), by_name, known_groups)
        raise BadInput(f"in {namespace}, {problem}")

    chosen = [pod for pod in pods if pod.group in groups and pod.has_finalizer and not pod.live]
    refused = {}
    for name in wanted:
        pod = by_name.get(name)
        if pod is None:
            problem = names.no_pod(name, by_name, known_groups)
            refused[name] = f"among Kueue's pods in {namespace}, {problem}"
        elif not pod.has_finalizer:
            refused[name] = "it does not have Kueue's finalizer"
        elif pod.live:
            refused[name] = "it is live: neither deleted nor terminated"
        else:
            chosen.append(pod)
    return Selection(chosen, refused, [name for name in wanted if name not in by_name])


def forbidden_among(cluster: Cluster, namespace: str, pods: Sequence[Pod]) -> dict[str, str]:
    """Return a problem, by name, for each of the pods that the user may not patch."""
    may_patch = partial(can_i, cluster.api, "patch", "", "pods", namespace)
    if not pods or may_patch():
        return {}
    problem = f"you may not patch pods in {namespace}"
    return {pod.name: problem for pod in pods if not may_patch(pod.name)}


def offers(cluster: Cluster, listed: Iterable[Pod], chosen: Sequence[Pod]) -> list[Offer]:
    """Return what releasing each chosen pod would cost. `listed` are all the namespace's pods."""
    listing = _Listing(_by_group(listed), cluster.find_kueue().version, math.inf)
    chosen_by_group = _by_group(chosen)
    found: list[Offer] = []
    for key in sorted(chosen_by_group):
        uids = {pod.uid for pod in chosen_by_group[key]}
        found += _confirm(cluster, listing.group(key), uids).values()
    return found


def carry_out(
    cluster: Cluster, accepted: Sequence[Offer], user: str
) -> Iterator[tuple[Offer, str | None]]:
    """Release what `offers` gave. Yield each offer with why it was not released, or with None."""
    listing = _Listing({}, UNKNOWN_KUEUE, -math.inf)
    for key, of_group in groupby(accepted, lambda offer: offer.release.pod.key):
        left = {offer.release.pod.uid: offer for offer in of_group}
        while left:
            try:
                # The answer may have taken minutes, and a large group outlasts one list.
                if time.monotonic() >= listing.good_until:
                    listing = _list_again(cluster, key.namespace)
                problems = _release_once(cluster, listing, key, left, user)
            except ApiError as error:
                problems = dict.fromkeys(left, f"cannot read its group: {error}")
            for uid, problem in problems.items():
                yield left.pop(uid), problem
            if left:  # the plan has expired, or the last owner must be judged again
                listing = replace(listing, good_until=-math.inf)


class _Listing(Struct, frozen=True):
    """One list of the namespace's pods, which stands where the controller has its cache."""

    members: Mapping[GroupKey, Sequence[Pod]]
    kueue: KueueVersion
    good_until: float

    def group(self, key: GroupKey) -> Group:
        return Group(key, tuple(self.members.get(key, ())), kueue=self.kueue)


def _list_again(cluster: Cluster, namespace: str) -> _Listing:
    asked_at = time.monotonic()
    members = _by_group(cluster.read_all(cluster.pods(namespace)))
    kueue = cluster.find_kueue().version
    return _Listing(members, kueue, good_until(asked_at, time.monotonic()))


def _by_group(pods: Iterable[Pod]) -> dict[GroupKey, list[Pod]]:
    members = defaultdict(list)
    for pod in pods:
        members[pod.key].append(pod)
    return members


def _release_once(
    cluster: Cluster, listing: _Listing, key: GroupKey, shown: Mapping[str, Offer], user: str
) -> dict[str, str | None]:
    """Confirm and patch a group once. Return, by UID, the problem of each pod that is settled."""
    current = _confirm(cluster, listing.group(key), shown)
    problems: dict[str, str | None] = {}
    for uid, offer in shown.items():
        if problem := _what_has_changed(offer, current.get(uid)):
            problems[uid] = problem
    releases = [
        replace(offer.release, user=user) for uid, offer in current.items() if uid not in problems
    ]
    if problems.keys() & current.keys():  # a pod that stays may still own the Workload
        releases = [release for release in releases if not release.last_owner]

    person = _ManualWriter(cluster)
    patcher = Patcher(person, person, _unlimited_tokens(cluster), time.monotonic)
    expires_at = max(listing.good_until, time.monotonic() + 2 * _TIME_TO_SEND)
    for sent in patcher.patch(releases, expires_at - _TIME_TO_SEND, person):
        problems[sent.release.pod.uid] = _problem_of(cluster, sent)
    return problems


def _what_has_changed(shown: Offer, current: Offer | None) -> str | None:
    if current is None:
        return "it has gone or lost the finalizer since it was shown"
    if current.unread and not shown.unread:
        return current.unread
    if not set(current.costs) <= set(shown.costs):
        return "its release would now cost more than was shown"
    return None


def _problem_of(cluster: Cluster, sent: Sent) -> str | None:
    """Return why the pod was not released, or None if it was."""
    if sent.error is None:
        return None if sent.found else "it has gone since it was shown"
    error = sent.error
    if not isinstance(error, ApiError):
        raise error
    try:
        if error.was_not_applied or is_still_held(cluster, sent.release.pod):
            return f"{error}; {error.cure}"
    except ApiError as read_error:
        return f"cannot tell whether the patch has landed: {error}; and then: {read_error}"
    # Only the reply was lost.
    patches.record(cluster, sent.release)
    _record_event(cluster, sent.release)
    return None


def _record_event(cluster: Cluster, release: Release) -> None:
    try:
        events.send(cluster.api, events.released(release))
    except ApiError as error:
        log_failure("cannot record an Event", error, resource="events")


def _unlimited_tokens(cluster: Cluster) -> Tokens:
    return Tokens(RateLimiter(0, time.sleep), cluster.api)


def _confirm(cluster: Cluster, group: Group, uids: Collection[str]) -> dict[str, Offer]:
    """Read the group's Workload, and return the offer for each of these UIDs that still has one."""
    planner = _ManualPlanner(uids, cluster.api.server_time())
    no_lists = PodLists(lambda key: None, time.monotonic)
    confirmer = Confirmer(cluster, no_lists, time.monotonic)
    try:
        confirmer.confirm(group, planner.plan(group), planner, _unlimited_tokens(cluster))
    except ApiError as error:  # a person may release the pods all the same, once told so
        planner.unread = f"cannot read the Workload {group.key.group}: {error}; {error.cure}"
        unreadable = Workload(group.key.namespace, group.key.group, readable=False)
        planner.plan(replace(group, workload_by_name=unreadable))
    return planner.offers


class _ManualPlanner:
    """Plans to release the pods of some UIDs, and keeps the offers of its latest plan."""

    def __init__(self, uids: Collection[str], now: float) -> None:
        self._uids = uids
        self._now = now
        self.unread = ""
        self.offers: dict[str, Offer] = {}  # by UID

    def plan(self, group: Group) -> Plan:
        state = GroupState(group, Policy(), self._now)
        releases = manual.releases(group, self._uids)
        self.offers = {}
        for release in releases:
            costs = manual.costs(state, release.pod, bool(release.last_owner))
            self.offers[release.pod.uid] = Offer(release, costs, self.unread)
        return Plan(releases, Outcome(Counter(), left=len(releases)))


class _ManualWriter(Struct, frozen=True):
    """The patcher's Writer, Tracker and Runner for a command: it has no Lease, watch or helper."""

    cluster: Cluster

    def acts_until(self) -> float:
        return math.inf

    def write(self, release: Release, send_by: float) -> bool:
        found = patches.write(self.cluster, release, send_by + _TIME_TO_SEND, dry_run=False)
        if found:
            _record_event(self.cluster, release)
        return found

    def failures_of(self, pod: Pod) -> int:
        return 0

    def allows(self, release: Release) -> bool:
        return True

    def sending(self, release: Release) -> bool:
        return True

    def answered(self, release: Release, error: Exception | None) -> None:
        pass

    def for_each(self, patch: Callable[[Release], object], releases: Sequence[Release]) -> None:
        for release in releases:
            patch(release)
