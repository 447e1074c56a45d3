"""Says how a life has ended. It knows outcomes, and none of the rules."""

import math
import time
from collections import defaultdict

from tests.campaign.lives import GRACE, KUEUES_OWN
from tests.campaign.mirror import deleted, ended, forgotten, held, holds, phase, runs, uid

# After these, no Workload can be kept: it was asked to go, or no pod fits it, or one pod is left.
_END_A_WORKLOAD = {"delete-workload", "resize", "scale"}
_WATCH_LAG = 2  # pods and Workloads are seen through different watches


class Judge:
    def __init__(self, play):
        self.play, self.life = play, play.life
        self.first_workload = None
        self.was_spent = self._has_reclaimed = self._orphaned_when_spent = False
        self._ever_owned, self._vanished_successes = defaultdict(set), set()
        self.finished_at = self.success_lost_at = math.inf

    def saw(self, resource, old, new):
        if resource == "workloads" and new:
            owners = new["metadata"].get("ownerReferences", ())
            self._ever_owned[uid(new)] |= {owner["uid"] for owner in owners}
        if resource == "workloads" and new and self.life.in_one_group:
            self.first_workload = self.first_workload or uid(new)
            # Kueue cannot book a reclaimed place again, and the pod that had it is wanted back.
            if uid(new) == self.first_workload and self.life.shape != "gang":
                self._has_reclaimed = "reclaimablePods" in (status := new.get("status", {}))
                self.was_spent = self._has_reclaimed and "admission" in status
            if holds(new, "Finished"):
                self.finished_at = min(self.finished_at, time.monotonic())
        if resource == "pods" and not new and self._has_reclaimed:
            # Once its owners have gone it is given up, however late the garbage collector comes.
            owners = self._ever_owned[self.first_workload]
            self._orphaned_when_spent |= owners.isdisjoint(map(uid, self.play.pods()))
        if resource == "pods" and not new and phase(old) == "Succeeded":
            self._vanished_successes.add(uid(old))
            counted = self.life.shape == "gang" and not (self.life.serving or self.play.removed)
            if counted:
                self.success_lost_at = min(self.success_lost_at, time.monotonic())

    def is_well(self):
        play = self.play
        pods, workloads = self._pods(), play.workloads()
        if play.removed:
            return not pods and not workloads
        if any(pod["metadata"].get("deletionGracePeriodSeconds") for pod in pods):
            return False  # its kubelet has not finished with it, and on a lost node never will
        in_use = (each for each in workloads if not (deleted(each) or holds(each, "Finished")))
        if any(not each["spec"].get("active", True) for each in in_use):
            booked = any(holds(workload, "QuotaReserved") for workload in workloads)
            # Kueue deletes a group's excess pods even then, as fast as they are made.
            churns = self.life.in_one_group and play.wanted() > self.life.size
            rests = not (booked or churns or any(phase(pod) == "Running" for pod in pods))
            return bool(play.deactivated) and rests
        if any(deleted(pod) and phase(pod) != "Succeeded" for pod in pods):
            return False
        if play.launcher and play.launcher.finished:
            # Pods that came too late for the finished Workload may run under a new one.
            return not any(held(pod) or not ended(pod) for pod in pods) or (
                not any(holds(each, "Finished") for each in workloads) and self._none_waits()
            )
        return self.runs_whole() and not (play.finishing and any(map(held, pods)))

    def _pods(self):
        return [pod for pod in self.play.pods() if not forgotten(pod)]

    def _none_waits(self):
        pods = self.play.pods()
        return sum(runs(pod) or phase(pod) == "Succeeded" for pod in pods) == self.life.size

    def runs_whole(self):
        play, pods = self.play, self._pods()
        # Only a launcher's batch pod is done once it has succeeded. Others are wanted back.
        counts = play.launcher and not self.life.serving
        done = [pod for pod in pods if counts and phase(pod) == "Succeeded"]
        done = [pod for pod in done if not (deleted(pod) and self.life.shape == "same-name")]
        running = [pod for pod in pods if runs(pod) and holds(pod, "Ready")]
        if self.life.shape == "single":
            return len(running) + len(play.launcher.done) == self.life.size
        # A group that is left short books quota in vain, until Kueue evicts it for good.
        sized = play.wanted() in (0, self.life.size) or not self.life.in_one_group
        whole = sized and len(running) + len(done) == play.wanted() and play.rolled_out()
        return whole and all(pod in running or pod in done or _spent(pod) for pod in pods)

    def losses(self):
        play, life, lost = self.play, self.life, set()
        ended_for_it = (
            "delete-workload" in life.events or self.finished_at < math.inf or play.removed
        )
        if (
            self.success_lost_at + _WATCH_LAG < self.finished_at
            and "delete-workload" not in life.events
        ):
            lost.add("lost-success")
        if ended_for_it or not life.in_one_group:
            return lost
        present = {uid(each) for each in play.workloads() if not deleted(each)}
        # A lone pod leaves room for its replacement if it fails, and the two differ in name.
        fails = life.shape == "deployment" and 0 not in life.exit_codes
        has_room = life.size > 1 or (fails and "rollout" not in life.events)
        spent = self.was_spent or self._orphaned_when_spent
        could_keep = has_room and not spent and _END_A_WORKLOAD.isdisjoint(life.events)
        if could_keep and life.shape not in KUEUES_OWN and self.first_workload not in present:
            lost.add("lost-workload")
        if play.deactivated - present:
            lost.add("lost-deactivation")
        return lost

    def leftovers(self):
        """Nobody wants the group, and its pods say so. That Kueue leaves them too is no excuse."""
        life, pods = self.life, self._pods()
        told = life.abandoned_after or (life.serving and self.play.owners)
        gone = all(deleted(p) and (ended(p) or "nodeName" not in p["spec"]) for p in pods)
        gone &= not any(pod["metadata"].get("deletionGracePeriodSeconds") for pod in pods)
        left = self.play.removed and told and gone and any(map(held, pods))
        return {"left-unwanted"} if left and self.play.arena.way == "podfinalizer" else set()

    def stalls(self):
        arena = self.play.arena
        if awaited := arena.kueue.awaited(self.play.namespace):
            ours = awaited & arena.released(self.play.namespace)
            return {"stalled-by-release" if ours else "stalled-by-itself"}
        return set()

    def jams(self):
        """Whose release let a pod vanish, whose quota the Workload has given back."""
        spent = [w for w in self.play.workloads() if w.get("status", {}).get("reclaimablePods")]
        lost = self._vanished_successes & {o for w in spent for o in self._ever_owned[uid(w)]}
        ours = lost & self.play.arena.released(self.play.namespace)
        return {"jammed-by-release" if ours else "jammed-by-itself"} if lost else set()

    def may_be_jammed(self):
        play = self.play
        return "reclaimablePods" in str(play.workloads()) or play.arena.kueue.is_failing(
            play.namespace
        )

    def can_be_evicted(self):
        """Tries it: the pods must stop, and the quota must come free."""
        play = self.play

        def booked():
            in_use = (w for w in play.workloads() if not (deleted(w) or holds(w, "Finished")))
            return {uid(workload) for workload in in_use if holds(workload, "QuotaReserved")}

        if not (before := booked()):
            return True
        play.note("the judge evicts it")
        play.set_active(False)
        if play.until(lambda: not before & booked(), 2 * GRACE + 15):
            return True
        # Kueue has done its part if a deleted pod still runs, as on a lost node.
        return any(deleted(pod) and phase(pod) == "Running" for pod in play.pods())


def _spent(pod):
    return ended(pod) and not deleted(pod) and not held(pod)
