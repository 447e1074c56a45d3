"""Applies the controller's patches to the world, and fails on any harm. It knows none of the rules.

No client can prevent what others do between its decision and its write. So a patch is blamed only
for harm that was in plain view on the server when the controller read it, or, if it did not read,
when it took its snapshot. A lagging cache is no excuse.
"""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass

from podfinalizer.kueue.cluster import release_patch
from tests.simulation.world import deleted, ended


@dataclass(frozen=True)
class Decision:
    moment: int
    pods: dict
    workloads: dict


class Judge:
    def __init__(self, world, sole_controller):
        self.world = world
        self.sole_controller = sole_controller
        self.releases = Counter()
        self.next_moment = itertools.count().__next__
        self._applying = None
        self._losses = defaultdict(list)  # for each Workload, how its owners lost their finalizers
        world.on_finalizer_lost = self._owner_lost

    def note_decision(self):
        return Decision(self.next_moment(), dict(self.world.pods), dict(self.world.workloads))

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
        if rule in ("cancelled", "abandoned"):
            members = [pod for pod in patch.decision.pods.values() if pod.group == meant.group]
            staying = [pod for pod in members if not deleted(pod) or (pod.node and not ended(pod))]
            assert not staying, f"{rule} gave up a group that has {staying[0]}"
        if rule not in ("statefulset", "abandoned"):
            then = self._as_decided(patch, before.group)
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
        rule = last.release.rule
        assert rule != "replaced", f"replaced cost a Workload: {workload}"
        assert then.active or rule in ("cancelled", "abandoned"), f"lost a deactivation: {workload}"


def _counts(workload, pod):
    """Whether Kueue needs this pod in order to finish this Workload."""
    if workload is None or workload.finished or workload.deleting:
        return False
    its_own = workload.made_for_group or pod.prebuilt
    return its_own and pod.phase == "Succeeded" and not pod.serving
