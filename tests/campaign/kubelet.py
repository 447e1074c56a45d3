"""Stands in for the scheduler, the kubelet and the pod garbage collector, for one life's pods."""

import itertools
import threading
import time

from podfinalizer.sandbox.kubelet import KubeletStandIn
from podfinalizer.sandbox.objects import NODE, condition, timestamp
from tests.campaign.mirror import deleted, ended, forgotten, holds, name, phase, uid
from tests.support.shipped import kubectl

NOWHERE = "example.com/nowhere"  # a label that no node has


class Kubelet:
    def __init__(self, play):
        self.play, self.client, self.life = play, play.client, play.life
        self.lost, self.unready = False, False
        self._steps = KubeletStandIn(play.client)
        self._turns, self._stops = itertools.count(), {}  # for each UID: exit, code, final delete
        self._ending, self._ended = threading.Lock(), set()
        self.own_node = play.namespace if "lose-node" in play.life.events else None
        self._next_node = self.own_node or NODE
        if self.own_node:
            self._steps.register_node(self.own_node)

    @property
    def busy(self):
        return any(self._is_stopping(pod) and not self._is_cut_off(pod) for pod in self.play.pods())

    def step(self, pod):
        """Does what is due by now. Each write names the version that it was decided on."""
        spec, namespace = pod["spec"], self.play.namespace
        if self._is_cut_off(pod):
            return
        if self._is_stopping(pod):
            self._stop(pod)
        elif forgotten(pod):
            self._steps.final_delete(pod)
        elif deleted(pod) or ended(pod) or spec.get("schedulingGates"):
            pass
        elif NOWHERE in spec.get("nodeSelector", ()) and self.play.blocked:
            why = {"message": "0/1 nodes are available: 1 didn't match Pod's node selector."}
            if not pod["status"].get("conditions", [{}])[0].get("message", "").startswith("0/"):
                unscheduled = condition("PodScheduled", "Unschedulable", False) | why
                self._status(pod, conditions=[unscheduled])
        elif not spec.get("nodeName"):
            node, self._next_node = self._next_node, NODE
            binding = {"metadata": {"name": name(pod), "uid": uid(pod)}, "target": {"name": node}}
            target = self.client.path("pods", namespace, name(pod)) + "/binding"
            self.client.api.request("create", target, body=binding)
        elif phase(pod) == "Pending" or holds(pod, "Ready") == self.unready:
            ready = [condition("Ready", "Probed", not self.unready)]
            self._status(pod, phase="Running", startTime=timestamp(), conditions=ready)

    def end(self, pod, code):
        unready = [condition(kind, "PodFailed", False) for kind in ("Ready", "ContainersReady")]
        status = {"phase": "Failed", "conditions": unready}
        if not code:
            status = {"phase": "Succeeded", "conditions": [condition("Ready", "Done", False)]}
        if not self._was_on_the_lost_node(pod):  # a kubelet gives even a Pending pod a start time
            status["startTime"] = pod["status"].get("startTime") or timestamp()
        patch = {"metadata": {"uid": uid(pod)}, "status": status}
        # The API server would let a Succeeded pod become Failed. No kubelet does that.
        with self._ending:
            if uid(pod) not in self._ended:
                self.client.patch("pods", self.play.namespace, name(pod), patch, "status")
                self._ended.add(uid(pod))

    def _is_stopping(self, pod):
        return bool(pod["metadata"].get("deletionGracePeriodSeconds")) or (
            deleted(pod) and pod["spec"].get("nodeName") and not ended(pod)
        )

    def _was_on_the_lost_node(self, pod):
        return self.lost and pod["spec"].get("nodeName", "") == self.own_node

    def _is_cut_off(self, pod):
        return self._was_on_the_lost_node(pod) and self.play.mirror.get("nodes", "", self.own_node)

    def _stop(self, pod):
        if uid(pod) not in self._stops:
            turn, life = next(self._turns), self.life
            choices = (life.exit_delays, life.exit_codes, life.final_delays)
            delay, code, final = (each[turn % len(each)] for each in choices)
            if phase(pod) == "Pending" or self._was_on_the_lost_node(pod):
                delay, code, final = 0, 137, 0
            exits_at = time.monotonic() + delay
            self._stops[uid(pod)] = exits_at, code, exits_at + final
        exits_at, code, final_at = self._stops[uid(pod)]
        if not ended(pod) and time.monotonic() >= exits_at:
            self.end(pod, code)
        elif ended(pod) and time.monotonic() >= final_at:
            self._steps.final_delete(pod)

    def _status(self, pod, **status):
        patch = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}}
        self.client.patch(
            "pods", self.play.namespace, name(pod), patch | {"status": status}, "status"
        )


class RealKubelet:
    """It acts by itself, so its final deletes are never late and its node is never lost."""

    own_node, lost, unready = None, False, False

    def __init__(self, play):
        self.play = play

    @property
    def busy(self):
        return any(pod["metadata"].get("deletionGracePeriodSeconds") for pod in self.play.pods())

    def step(self, pod):
        pass

    def end(self, pod, code):
        script = f"(sleep 0.2; kill -{'USR1' if code else 'USR2'} 1) >/dev/null 2>&1 &"
        command = ("exec", "-n", self.play.namespace, name(pod), "--", "sh", "-c", script)
        try:
            kubectl(self.play.arena.kubeconfig, *command)
        except AssertionError as error:  # it has just stopped for another reason
            self.play.note(f"cannot signal {name(pod)}: {error}")


def set_ready(client, node, status):
    ready = condition("Ready", "Probed") | {"status": status}
    client.patch("nodes", "", node, {"status": {"conditions": [ready]}}, "status")
