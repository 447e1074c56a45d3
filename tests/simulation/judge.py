"""Applies the controller's patches to the world, and fails on any harm. It knows none of the rules.

No client can prevent what others do between its decision and its write. So a patch is blamed only
for harm that was in plain view on the server when the controller read it, or, if it did not read,
when it took its snapshot. A lagging cache is no excuse.
"""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from podfinalizer.kueue.cluster import release_patch
from tests.simulation.world import (
    NAMESPACE,
    deleted,
    ended,
    gone,
    is_dead,
    is_given_up,
    kubelet_is_finishing,
    nobody_wants,
)

_MAY_LOSE_A_SUCCESS = ("statefulset", "abandoned", "same-name", "namespace-deleted")


@dataclass(frozen=True)
class Decision:
    moment: int
    pods: dict
    workloads: dict
    namespaces: dict
    controllers: dict


class Judge:
    def __init__(self, world, sole_controller, patient):
        self.world = world
        self.patient = patient  # whether the controller was told to wait for others
        self.sole_controller = sole_controller
        self.releases = Counter()
        self.next_moment = itertools.count().__next__
        self._applying = None
        self._losses = defaultdict(list)  # for each Workload, how its owners lost their finalizers
        world.on_finalizer_lost = self._owner_lost

    def note_decision(self):
        seen = (
            self.world.pods,
            self.world.workloads,
            self.world.namespaces,
            self.world.controllers,
        )
        return Decision(self.next_moment(), *map(dict, seen))

    def apply(self, patch):
        meant, rule = patch.release.pod, patch.release.rule
        before = self.world.pods.get(meant.name)
        self._applying = patch
        self.world.patch(meant.name, release_patch(meant))
        self._applying = None
        after = self.world.pods.get(meant.name)
        if after == before:
            return
        self.releases[rule] += 1
        assert before.uid == meant.uid, f"touched a newer pod: {before}"
        assert deleted(before) or ended(before), f"touched a live pod: {before}"
        left = after.other_finalizers if after else ()
        assert left == before.other_finalizers, f"touched another finalizer: {before}"
        _assert_grounds(rule, meant, patch.decision)
        then = self._as_decided(patch, before.group)
        jams = rule != "abandoned" and _jams_eviction(then, meant, patch.decision, self.world.kueue)
        assert not jams, f"{rule} jammed {then}"
        # Kueue waits for good if a member that it has taken for excess vanishes under its hands.
        stalls = self.patient and meant.group and kubelet_is_finishing(meant, patch.sent_at)
        assert not stalls, f"{rule} overtook the kubelet: {meant}"
        # Kueue releases these too, by name, and would strip the successor that we let in.
        ending = then and then.made_for_group and (then.finished or then.deleting)
        ending = ending and not getattr(patch.decision.namespaces.get(NAMESPACE), "deleting", False)
        early = self.patient and patch.sent_at < self.world.stopped_at[meant.uid] + 4.999
        assert not (ending and early and meant.traits.of_statefulset), (
            "overtook Kueue's own release"
        )
        sent_on = then and then.made_for_group and then.remote
        assert not (sent_on and rule == "cancelled"), "cancelled a group that may run on a worker"
        assert not _is_run_again(meant, rule, patch.decision), f"{rule} had MultiKueue rerun a pod"
        if rule not in _MAY_LOSE_A_SUCCESS:
            lost = _counts(then, meant) and _counts(self.world.workloads.get(before.group), before)
            assert not lost, f"{rule} lost a success: {before}"

    def _as_decided(self, patch, name):
        """The Workload as it was at the decision, unless another has taken its name since."""
        then, now = patch.decision.workloads.get(name), self.world.workloads.get(name)
        return then if then and now and then.uid == now.uid else None

    def _owner_lost(self, pod):
        workload = self.world.workloads.get(pod.group)
        if not workload or pod.uid not in workload.owners or not self.sole_controller:
            return
        ours = self._applying
        order = (ours.decision.moment, ours.claimed) if ours else (self.next_moment(), 0)
        losses = self._losses[workload.uid]
        losses.append((order, ours))
        pods = self.world.pods.values()
        if any(other.has_finalizer and other.uid in workload.owners for other in pods):
            return
        # Nothing keeps the Workload now. That is the doing of whoever decided last.
        _, last = max(losses, key=lambda loss: loss[0])
        then = last and self._as_decided(last, workload.name)
        if not then or last.release.pod.uid not in then.owners:
            return
        if then.finished or then.deleting or then.has_other_owners:
            return
        if getattr(last.decision.namespaces.get(NAMESPACE), "deleting", False):
            return
        rule = last.release.rule
        assert rule not in ("replaced", "drained"), f"{rule} cost a Workload: {workload}"
        controller = last.decision.controllers.get(last.release.pod.traits.controller)
        members = [each for each in last.decision.pods.values() if each.group == workload.name]
        unwanted = rule in ("cancelled", "abandoned") or nobody_wants(controller, members)
        assert then.active or unwanted, f"lost a deactivation: {workload}"


def _assert_grounds(rule, pod, decision):
    """A rule that gives something up must have had its reason on the server."""
    members = [other for other in decision.pods.values() if other.group == pod.group]
    namespace = decision.namespaces.get(NAMESPACE)

    def setting(name, of):
        own = getattr(of.traits, name)
        return getattr(namespace, name, None) if own is None else own

    if rule in ("cancelled", "abandoned"):
        staying = [one for one in members if not gone(one)]
        assert not staying, f"{rule} gave up a group that has {staying[0]}"
    if rule == "cancelled":
        assert not any(one.started for one in members), "cancelled a group that has run"
    if rule == "abandoned":
        assert math.inf not in [setting("abandoned_after", one) for one in members], "told never"
    if rule == "namespace-deleted":
        assert getattr(namespace, "deleting", False), "the Namespace was not being deleted"
    if rule == "same-name":
        assert setting("same_name", pod), "nobody asked for same-name"
    if rule == "drained" and not pod.traits.retriable:
        heirs = [one for one in members if not (one.traits.retriable or deleted(one) or ended(one))]
        assert heirs, "drained took the only sign that the group is not retriable"
    if rule in ("workload-finished", "workload-deleted"):
        workload = decision.workloads[pod.group]
        owned = workload.made_for_group or workload.owners or pod.traits.prebuilt
        assert owned or any(one.traits.prebuilt for one in members), "went by a foreign Workload"


def _is_run_again(pod, rule, decision):
    """MultiKueue's manager copies each pod of an unfinished group that its worker lacks."""
    spent = pod.traits.copied and pod.group and pod.node and not pod.traits.serving
    finished = getattr(decision.workloads.get(pod.group), "finished", False)
    closed = getattr(decision.namespaces.get(NAMESPACE), "deleting", False)
    return spent and not (finished or closed or rule == "abandoned")


def _jams_eviction(workload, pod, decision, kueue):
    """Kueue can evict no group that has lost a pod whose quota it took back, or may be about to."""
    if getattr(decision.namespaces.get(NAMESPACE), "deleting", False):
        return False
    members = [one for one in decision.pods.values() if one.group == pod.group]
    success = pod if gone(pod) or ended(pod) else replace(pod, phase="Succeeded")
    if not _counts(workload, success) or is_given_up(members, decision.controllers):
        return False
    is_kept_out = kueue.number == (0, 19, 2) and _lacks_a_pod(workload, members)
    return workload.holds_quota or (workload.active and not is_kept_out)


def _lacks_a_pod(workload, members):
    """A newer Kueue does not admit it while a Failed pod stays in a place, unless prebuilt."""
    if any(one.traits.prebuilt for one in members):
        return False
    taken = Counter(one.traits.role for one in members if not is_dead(one))
    failed = {one.traits.role for one in members if one.phase == "Failed"}
    return any(taken[role] < size for role, size in workload.roles if role in failed)


def _counts(workload, pod):
    """Whether Kueue needs this pod in order to finish this Workload."""
    if workload is None or workload.finished or workload.deleting:
        return False
    its_own = workload.made_for_group or pod.traits.prebuilt
    return its_own and pod.phase == "Succeeded" and not pod.traits.serving
