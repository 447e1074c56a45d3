"""Says how a life has ended. It knows outcomes, and none of the rules."""

import math
import time
from collections import defaultdict

from tests.campaign.lives import GRACE
from tests.campaign.mirror import deleted, ended, forgotten, held, holds, phase, runs, uid

_WATCH_LAG = 2  # pods and Workloads are seen through different watches
_LOOP = 4  # restarts for each place
_A_LAUNCHER_HAS = 300
_SUSPENDED_BY = "kueue.x-k8s.io/pod-suspending-parent"  # such a pod never has the finalizer


class Judge:
    def __init__(self, play):
        self.play, self.life = play, play.life
        self.asked_to_go = set()  # the Workloads that the life itself deletes
        self.finished_at = self.success_lost_at = math.inf
        self._ever_owned, self._vanished_successes = defaultdict(set), set()
        self._lost, self._stopped, self._was_cancelled = set(), set(), False

    def saw(self, resource, old, new):
        if resource == "workloads":
            self._saw_workload(old, new)
        elif old and new and runs(old) and _is_stopped_by_kueue(new):
            self._stopped |= set() if self.play.removed else {uid(new)}
        elif new and _is_withdrawn(new):
            self._was_cancelled |= all(map(_is_withdrawn, self.play.pods()))
        elif not new and phase(old) == "Succeeded":
            self._vanished_successes.add(uid(old))
            if self.life.shape == "gang" and not (self.life.serving or self.play.removed):
                self.success_lost_at = min(self.success_lost_at, time.monotonic())

    def _saw_workload(self, old, new):
        if new:
            owners = new["metadata"].get("ownerReferences", ())
            self._ever_owned[uid(new)] |= {owner["uid"] for owner in owners}
        if not self.life.in_one_group:
            return
        if new and holds(new, "Finished"):
            self.finished_at = min(self.finished_at, time.monotonic())
        has_done_its_work = self.play.launcher and holds(new or old, "Finished")
        if (not new or deleted(new)) and not has_done_its_work:
            self._lost.add(uid(new or old))

    def restarts(self):
        """How many running pods Kueue has stopped, though nothing in the life asked for that."""
        asked = (self._ever_owned[each] for each in self.asked_to_go.copy())
        return len(self._stopped.copy().difference(*asked))

    def loops(self):
        return self.restarts() >= _LOOP * self.life.size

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
        # A group that is left short reserves quota in vain, until Kueue evicts it for good.
        sized = play.wanted() in (0, self.life.size) or not self.life.in_one_group
        whole = sized and len(running) + len(done) == play.wanted() and play.rolled_out()
        return whole and all(pod in running or pod in done or _spent(pod) for pod in pods)

    def losses(self):
        play, life = self.play, self.life
        present = {uid(each) for each in play.workloads() if not deleted(each)}
        ended_for_it = self.asked_to_go or self.finished_at < math.inf or play.removed
        uncounted = self.success_lost_at + _WATCH_LAG < self.finished_at
        found = {
            "lost-success": uncounted and not self.asked_to_go,
            "lost-workload": self._lost - self.asked_to_go and not play.removed,
            "lost-deactivation": play.deactivated - present
            and life.in_one_group
            and not ended_for_it,
            "restarted": self.restarts(),
            "restart-loop": self.loops(),
        }
        return {fault for fault, is_so in found.items() if is_so}

    def made_a_trade(self):
        """One of those that docs/guarantees.md opens with, which may cost the Workload."""
        life = self.life
        rolled_out = life.recreate and not {"rollout", "resize"}.isdisjoint(life.events)
        return rolled_out or life.launch_delay > _A_LAUNCHER_HAS or self._was_cancelled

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
        # Kueue has done its part if only deleted pods still run, as on a lost node.
        running = [pod for pod in play.pods() if phase(pod) == "Running"]
        return bool(running) and all(map(deleted, running))


def _why_kueue_stopped(pod):
    conditions = pod["status"].get("conditions", ())
    return next((each["reason"] for each in conditions if each["type"] == "TerminationTarget"), "")


def _is_stopped_by_kueue(pod):
    """As excess, or for want of a Workload. Each eviction is one that the life has asked for."""
    reason = _why_kueue_stopped(pod)
    excess = not (reason or held(pod) or _SUSPENDED_BY in pod["metadata"].get("annotations", ()))
    return deleted(pod) and (excess or (reason and not reason.startswith("WorkloadEvicted")))


def _is_withdrawn(pod):
    by_its_user = held(pod) and not _why_kueue_stopped(pod)
    return deleted(pod) and "nodeName" not in pod["spec"] and by_its_user


def _spent(pod):
    return ended(pod) and not deleted(pod) and not held(pod)
