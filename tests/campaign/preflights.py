"""Asks `preflight` about a new job in a world that is at rest, and then submits the job."""

import json
import time
from random import Random

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox.objects import KUEUE
from tests.campaign import submissions
from tests.campaign.mirror import deleted, holds, name, uid
from tests.campaign.worlds import GPU, PRIORITIES, pod_spec
from tests.support.command import podfinalizer

NAME = "new"
_QUIET = 4
_LONGEST_WAIT = 30


def _new_job(seed, namespaces, version, runtime_class):
    """Return its namespace, its objects, and the number of Workloads that Kueue makes for it."""
    dice = Random(f"preflight {seed}")
    kind = dice.choice(submissions.KINDS)
    labels = {KUEUE + "queue-name": "team" if dice.random() < 0.95 else "teams"}
    if dice.random() < 0.6:
        labels[KUEUE + "priority-class"] = dice.choice(
            [*PRIORITIES, "urgent", "urgent"] * 3 + ["hihg"]
        )
    size = dice.choice([1, 1, 2, 2, 3])
    spec = pod_spec(dice, flavors=1)
    if dice.random() < 0.7:  # or most of them would never fit
        spec["containers"][0]["resources"]["limits"] = {GPU: dice.randint(1, 5 - size)}
        spec = {"containers": spec["containers"], "tolerations": [{"operator": "Exists"}]}
    if runtime_class:
        spec["runtimeClassName"] = runtime_class
    objects = submissions.manifest(kind, NAME, labels, spec, size, version)
    if kind == "group" and size > 1 and dice.random() < 0.5:
        objects[0]["spec"] = pod_spec(dice, flavors=1, cpu=2)
    if kind == "job" and size > 1 and dice.random() < 0.3:
        objects[0]["metadata"]["annotations"] = {KUEUE + "job-min-parallelism": "1"}
    return dice.choice(namespaces), objects, size if kind == "deployment" else 1


def _ask(future, namespace, objects):
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    flags = ("preflight", "-f", "-", "-ojson", "-n", namespace)
    result = podfinalizer(*flags, stdin=manifest, KUBECONFIG=future.arena.kubeconfig)
    assert result.returncode in (0, 3), result.stderr
    [answer] = json.loads(result.stdout)["answers"]
    assert (result.returncode == 3) == (answer["answer"] == "never")
    return answer


def _submit(future, namespace, objects):
    for body in objects:
        if body["kind"] == "CronJob":  # as `kubectl create job --from` does, in place of a wait
            job = body["spec"]["jobTemplate"]
            body = {
                "kind": "Job",
                "metadata": job["metadata"] | {"name": NAME},
                "spec": job["spec"],
            }
        resource = submissions.resource_of(body)
        future.client.create(resource, namespace, body)
        future.extra.append((resource, namespace, name(body)))


class Trial:
    """One new job in one world. It leaves again at once, so that the world's future is its own."""

    def __init__(self, future, seed):
        self._future = future
        self._seed = seed
        self._namespace, self.objects, self._copies = "", [], 1
        self.said = {"answer": "not asked"}
        self._outcome, self._flavors = None, []

    def ask_and_submit(self):
        future = self._future
        # An elastic Job keeps its quota while it waits to grow, so there nothing comes to an end.
        namespaces = [found for found in future.world.namespaces if not found.endswith("-e")]
        running = (w for w in future.workloads().values() if holds(w, "Admitted"))
        busy = sorted(w["metadata"]["namespace"] for w in running)
        namespaces += [
            found for found in busy if "-t" in found
        ] * 3  # where there is most to decide
        version = future.arena.kueue.version
        classes = (body for kind, _, body in future.world.queues if kind == "runtimeclasses")
        self._namespace, self.objects, self._copies = _new_job(
            self._seed, namespaces, version, next(map(name, classes), "")
        )
        self.said = _ask(self._future, self._namespace, self.objects)
        if self.said["answer"] != "unknown":
            self._outcome, self._flavors = self._submit()

    def faults(self):
        """Call this once all that can run has ended. What starts only now was waiting."""
        answer = self.said["answer"]
        if answer == "unknown":
            return []
        outcome = self._outcome or ("never" if self._submit()[0] in (None, "never") else "waits")
        if outcome != answer:
            return [f"preflight said {answer}, and Kueue shows {outcome}"]
        promised = self.said["flavorsByReplica"]
        if self._flavors and _in_any_order(self._flavors) != _in_any_order(promised):
            return [f"preflight said {promised}, and Kueue gave {self._flavors}"]
        return []

    def _submit(self):
        """Return the outcome and the flavors. The outcome is None if it gets no quota now."""
        future = self._future
        preemptors = set()
        future.on_workload = lambda workload: preemptors.update(_preemptors_of(workload))
        try:
            _submit(future, self._namespace, self.objects)
        except ApiError as error:
            if error.code not in (400, 403, 422):
                raise
            self._withdraw()
            return "never", []
        future.until(lambda: len(self._workloads()) == self._copies, 12)
        is_promised = self.said["answer"] in ("starts", "preempts")  # nothing ends meanwhile
        quiet = _LONGEST_WAIT if is_promised else _QUIET
        future.rest(quiet=quiet, until=lambda: len(self._with_quota()) == self._copies)
        with_quota = self._with_quota()
        self._withdraw()
        if len(with_quota) < self._copies:
            return None, []
        has_preempted = any(uid(w) in message for w in with_quota for message in preemptors)
        assignments = (w["status"]["admission"]["podSetAssignments"] for w in with_quota)
        flavors = [
            {role["name"]: role["flavors"] for role in roles if role["count"]}
            for roles in assignments
        ]
        return "preempts" if has_preempted else "starts", flavors

    def _withdraw(self):
        future = self._future

        def has_gone():
            pods = future.mirror.items("pods", self._namespace)
            pods = [pod for pod in pods if pod["metadata"].get("labels", {}).get("app") == NAME]
            left = [("pods", pod) for pod in pods] + [("workloads", w) for w in self._workloads()]
            future.delete(
                (kind, self._namespace, name(found)) for kind, found in left if not deleted(found)
            )
            return not left

        future.delete(future.extra)
        future.extra.clear()
        assert future.until(lambda: time.sleep(0.5) or has_gone(), 60), "the new job does not go"

    def _workloads(self):
        found = self._future.mirror.items("workloads", self._namespace)
        return [workload for workload in found if NAME in name(workload).split("-")]

    def _with_quota(self):
        return [workload for workload in self._workloads() if holds(workload, "QuotaReserved")]


def _preemptors_of(workload):
    conditions = workload.get("status", {}).get("conditions", ())
    return [found["message"] for found in conditions if found["reason"] == "Preempted"]


def _in_any_order(flavors_by_replica):
    """Kueue may name a role otherwise, so only the flavors of the roles are compared."""
    return sorted(
        sorted(sorted(role.items()) for role in roles.values()) for roles in flavors_by_replica
    )
