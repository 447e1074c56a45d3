"""Makes a life's pods: through Kubernetes' controllers, or as a launcher would."""

import itertools
import time

from podfinalizer.sandbox import objects
from podfinalizer.sandbox.objects import KUEUE, QUEUE
from tests.campaign.lives import GRACE, KUEUES_OWN
from tests.campaign.mirror import deleted, ended, holds, name, phase, uid

GROUP = "g"
_BETWEEN_TRIES = 1.0


def template(life, cpu="10m"):
    on_term = f"sleep {life.exit_delays[0]}; exit {life.exit_codes[0]}"
    pod = objects.pod_template(GROUP, life.size, on_term, life.serving)
    labels, notes = pod["metadata"]["labels"], pod["metadata"]["annotations"]
    del notes[KUEUE + "role-hash"]  # Kueue works it out
    pod["spec"]["terminationGracePeriodSeconds"] = GRACE
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu
    if not life.retriable:
        notes[KUEUE + "retriable-in-group"] = "false"
    if life.shape in ("single", "single-statefulset", *KUEUES_OWN):
        del labels[KUEUE + "pod-group-name"]
        notes.clear()
    if life.shape in KUEUES_OWN:
        labels.clear()
    if life.shape == "same-name":
        notes["podfinalizer/same-name"] = "true"
    if life.ordered and life.shape == "statefulset":  # it makes no second pod until the first runs
        notes[KUEUE + "pod-group-fast-admission"] = "true"
    if life.abandoned_after:
        notes["podfinalizer/abandoned-after"] = "5s"
    return pod


def owners(life):
    """For each: its resource, its name, its replicas and its pods' CPU."""
    if life.shape == "several":
        first = life.size // 2
        other_role = "20m" if life.seed % 2 else "10m"
        return [
            ("statefulsets", life.names[0], first, "10m"),
            ("deployments", life.names[1], life.size - first, other_role),
        ]
    kind = life.shape.rpartition("-")[2]
    owned = kind in ("statefulset", "deployment")
    return [(f"{kind}s", life.names[0], life.size, "10m")] * owned


def owner_object(life, resource, name, replicas, pod):
    found = getattr(objects, resource[:-1])(name, pod, replicas)
    if life.shape in KUEUES_OWN:
        found["metadata"]["labels"] = {KUEUE + "queue-name": QUEUE}
    if resource == "statefulsets":
        found["spec"]["ordinals"] = {"start": life.first_ordinal}
    if life.ordered and resource == "statefulsets":
        found["spec"]["podManagementPolicy"] = "OrderedReady"
    if life.recreate:
        found["spec"]["strategy"] = {"type": "Recreate"}
    return found


class Launcher:
    """Keeps a pod in each place until its work is done. A success is not run again, unless the
    pod's name is how the launcher knows of it."""

    def __init__(self, play):
        self.play, self.life = play, play.life
        self.stopped = False
        self.finished = False
        self.done = set()  # the places whose pod has succeeded
        self.delay, self._due_at = self.life.launch_delay, {}
        self._numbers = itertools.count()
        self._current, self._made_at, self._void, self._seen = {}, {}, set(), set()

    @property
    def busy(self):
        """A pod is on its way."""
        pending = any(time.monotonic() < due_at + 2 for due_at in self._due_at.copy().values())
        return pending and not (self.stopped or self.finished)

    def saw(self, resource, old, new):
        self._seen.add(uid(new or old))
        if resource == "workloads" and new and self.life.in_one_group:
            self.finished |= holds(new, "Finished")
        if resource == "pods" and new and phase(new) == "Succeeded" and not self.life.serving:
            for place, pod in self._current.copy().items():
                if uid(pod) == uid(new) not in self._void and self.life.shape != "same-name":
                    self.done.add(place)

    def start_over(self):
        """Its group was ended for it, so none of the work counts."""
        self._void |= set(map(uid, self._current.copy().values()))
        self.done.clear()

    def step(self):
        for place in range(self.life.size):
            rests = time.monotonic() < self._made_at.get(place, 0) + _BETWEEN_TRIES
            if not (self.stopped or self.finished or rests or place in self.done):
                self._fill(place)

    def _fill(self, place):
        play, made = self.play, self._current.get(place)
        pod = made and play.mirror.get("pods", play.namespace, name(made))
        if made and uid(made) not in self._seen:  # the mirror is behind
            return
        same_name = self.life.shape == "same-name"
        if pod and same_name:
            if phase(pod) == "Failed" and not deleted(pod):
                play.client.delete("pods", play.namespace, name(pod))
            return
        if pod and not ended(pod) and (pod["spec"].get("nodeName") or not deleted(pod)):
            return
        if made and self.delay:
            due_at = self._due_at.setdefault(uid(made), time.monotonic() + self.delay)
            if time.monotonic() < due_at:
                return
        new = f"p{place}" if same_name else f"p{place}-{next(self._numbers)}"
        self._made_at[place] = time.monotonic()
        body = objects.named(new, play.template("10m"))
        self._current[place] = play.client.create("pods", play.namespace, body)
