"""Random mishaps of Jobs, CronJobs, JobSets and LeaderWorkerSets, beside their real controllers.

Each must get its cause from `explain`, and run once the cure is followed. A healthy life must raise
no alarm, whenever it is asked about.
"""

import contextlib
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from podfinalizer.explain.wording import Commands
from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import SandboxError
from podfinalizer.sandbox.objects import IMAGE, KUEUE, condition
from tests.campaign import remedies, submissions
from tests.campaign.futures import Future, prepare
from tests.campaign.mirror import deleted, ended, holds, name, phase, uid
from tests.campaign.worlds import GPU, World
from tests.support.command import podfinalizer, tuned
from tests.support.shipped import run_printed

_KINDS = ("job", "cronjob", "jobset", "lws")
_IMPATIENT = tuned(explain__status__PATIENCE=0)
_QUOTA = 8
_SCHEDULED = condition("PodScheduled", "Scheduled")
_GATE = {"name": "example.com/approval"}


class Scene:
    """One job named x, alone in a queue."""

    def __init__(self, future, kind, size):
        self.future, self.kind, self.size = future, kind, size
        self.client, self.namespace = future.client, future.world.name
        self.labels = {KUEUE + "queue-name": "team"}
        container = {"name": "main", "image": IMAGE, "resources": {"limits": {GPU: 1}}}
        self.spec = {"containers": [container]}
        self._broken = set()
        self.broken_status = None  # what the kubelet or the scheduler says of a pod, if not Running

    def submit(self, change=lambda spec: None):
        [self.body] = submissions.manifest(self.kind, "x", self.labels, self.spec, self.size)
        change(self.body["spec"])
        self.client.create(submissions.resource_of(self.body), self.namespace, self.body)

    def patch(self, change):
        self.client.patch(submissions.resource_of(self.body), self.namespace, "x", change)

    def remove(self):
        path = self.client.path(submissions.resource_of(self.body), self.namespace, "x")
        self.client.api.request("delete", path, {"propagationPolicy": "Background"})

    def pods(self):
        pods = self.future.mirror.items("pods", self.namespace)
        return [pod for pod in pods if not (deleted(pod) or ended(pod))]

    def workloads(self):
        return self.future.mirror.items("workloads", self.namespace)

    def set_status(self, pod, status):
        with contextlib.suppress(ApiError):  # it has just been deleted
            self.client.patch("pods", self.namespace, name(pod), {"status": status}, "status")

    def tend(self):
        for pod in self.pods():
            if pod["spec"].get("schedulingGates"):
                continue
            if self.broken_status is None:
                self.future.run(pod, "Running")
            elif uid(pod) not in self._broken:
                self._broken.add(uid(pod))
                self.set_status(pod, self.broken_status)

    def until(self, is_done, what, seconds=100):
        """A CronJob can take a minute to make its Job."""
        assert self.future.until(lambda: [self.tend()] and is_done(), seconds), what

    def troubles(self, later=3600):
        return [name for report in remedies.reports(self.future, later) for name in report.troubles]

    def ask(self, subject=None):
        flags = ("explain", subject or f"{self.kind}/x", "-ojson", "-n", self.namespace)
        result = podfinalizer(*flags, program=_IMPATIENT, KUBECONFIG=self.future.arena.kubeconfig)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def told(self, diagnosis, words):
        """Return the advice, once it has this cause. Its first command has been run."""

        def is_found():
            reports = remedies.reports(self.future, 3600)
            found = (report for report in reports if report.troubles[:1] == [diagnosis])
            return any(words in str(report.advice(diagnosis, Commands())) for report in found)

        self.until(lambda: time.sleep(1) or is_found(), f"no {diagnosis} with {words!r}")
        advice = next(found for found in self.ask()["diagnoses"] if found["inTrouble"])
        assert (advice["name"], words in json.dumps(advice)) == (diagnosis, True), advice
        self.paste(advice)
        return advice

    def paste(self, advice):
        if advice["command"]:
            run_printed(self.future.arena.kubeconfig, advice["command"])

    def runs(self, pods=None):
        def is_whole():
            running = [pod for pod in self.pods() if phase(pod) == "Running"]
            is_ready = all(
                holds(w, "PodsReady") for w in self.workloads() if not holds(w, "Finished")
            )
            return len(running) == len(self.pods()) == (pods or self.size) and is_ready

        self.until(is_whole, "it does not run")
        assert not self.troubles(), self.troubles()

    def lives_without_alarm(self, is_done):
        def is_done_quietly():
            assert not (troubles := self.troubles(later=0)), troubles
            time.sleep(0.7)
            return is_done()

        self.until(is_done_quietly, "its life did not end")

    def resubmit(self):
        self.remove()
        self.until(lambda: not self.pods() and not self.workloads(), "it does not go")
        self.submit()

    def raise_the_quota(self, gpus):
        queue = _queue(self.namespace, gpus)
        self.client.patch("clusterqueues", "", self.namespace, {"spec": queue["spec"]})


def _correct_a_label(scene, advice, label, value):
    if advice["otherwise"]:  # a CronJob's present run
        scene.paste(advice["otherwise"])
    elif "--overwrite" not in advice["command"]:
        scene.labels[KUEUE + label] = value
        scene.resubmit()


def queue_is_misspelt(scene):
    scene.labels[KUEUE + "queue-name"] = "teams"
    scene.submit()
    _correct_a_label(
        scene, scene.told("inadmissible", "teams does not exist"), "queue-name", "team"
    )


def priority_is_misspelt(scene):
    scene.labels[KUEUE + "priority-class"] = "hihg"
    scene.submit()
    _correct_a_label(scene, scene.told("not-queued", "hihg"), "priority-class", "high")


def label_is_misspelt(scene):
    scene.labels = {KUEUE + "queuename": "team"}
    scene.submit()
    scene.told("not-queued", "queuename is misspelt")
    scene.labels = {KUEUE + "queue-name": "team"}
    scene.resubmit()


def too_large(scene):
    scene.spec["containers"][0]["resources"]["limits"][GPU] = _QUOTA + 1
    scene.submit()
    scene.told("inadmissible", "can never fit")
    scene.raise_the_quota(scene.size * (_QUOTA + 1))


def _does_not_start(scene, status, words):
    scene.broken_status = status
    scene.submit()
    scene.told("not-starting", words)
    scene.broken_status = None
    for pod in scene.pods():
        ready = [condition("Ready", "Probed")]
        scene.set_status(pod, {"phase": "Running", "conditions": ready, "containerStatuses": None})


def _waiting(reason, restarts):
    state = {"waiting": {"reason": reason}}
    about = {"name": "main", "image": IMAGE, "imageID": "", "ready": False}
    statuses = [about | {"state": state, "lastState": {}, "restartCount": restarts}]
    return {"conditions": [_SCHEDULED], "containerStatuses": statuses}


def unschedulable(scene):
    said = condition("PodScheduled", "Unschedulable", False) | {"message": "Insufficient gpu"}
    _does_not_start(scene, {"conditions": [said]}, "Insufficient gpu")


def cannot_pull(scene):
    _does_not_start(scene, _waiting("ImagePullBackOff", 0), "ImagePullBackOff")


def crashes(scene):
    unready = {"phase": "Running", "conditions": [_SCHEDULED, condition("Ready", "Crashed", False)]}
    _does_not_start(scene, _waiting("CrashLoopBackOff", 5) | unready, "CrashLoopBackOff")


def keeps_a_gate(scene):
    scene.spec["schedulingGates"] = [_GATE]
    scene.submit()

    def only_has_that_gate():
        gates = [pod["spec"].get("schedulingGates") for pod in scene.pods()]
        return gates == [[_GATE]] * scene.size

    scene.until(only_has_that_gate, "Kueue does not remove its own gate")
    scene.told("other-gate", _GATE["name"])

    def lift():
        for pod in scene.pods():
            if _GATE in pod["spec"].get("schedulingGates", ()):
                rest = {"spec": {"schedulingGates": [_GATE | {"$patch": "delete"}]}}
                rest["metadata"] = {"resourceVersion": pod["metadata"]["resourceVersion"]}
                with contextlib.suppress(ApiError):  # the mirror was behind
                    scene.client.patch("pods", scene.namespace, name(pod), rest)
        return sum(phase(pod) == "Running" for pod in scene.pods()) == scene.size

    scene.until(lift, "the gate stays")


def _refused(scene, pods):
    limit = {"metadata": {"name": "few"}, "spec": {"hard": {"pods": pods}}}
    scene.future.create("resourcequotas", scene.namespace, limit)
    scene.submit()
    scene.told("cannot-create", "exceeded quota")
    scene.client.delete("resourcequotas", scene.namespace, "few")


def all_pods_refused(scene):
    _refused(scene, 0)


def some_pods_refused(scene):
    _refused(scene, scene.size - 1)


def _with_a_check(scene):
    check = {"kind": "AdmissionCheck", "metadata": {"name": scene.namespace}}
    scene.future.create("admissionchecks", "", check | {"spec": {"controllerName": "a.b/budget"}})
    strategy = {"admissionChecksStrategy": {"admissionChecks": [{"name": scene.namespace}]}}
    scene.client.patch("clusterqueues", "", scene.namespace, {"spec": strategy})
    scene.submit()
    scene.told("admission-check", "a.b/budget")


def _answer(scene):
    def is_admitted():
        for workload in scene.workloads():
            scene.future.answer_the_check(workload, is_granted=True)
        return any(holds(workload, "Admitted") for workload in scene.workloads())

    scene.until(is_admitted, "it is not admitted")


def check_is_unanswered(scene):
    _with_a_check(scene)
    _answer(scene)


def check_is_inactive(scene):
    _with_a_check(scene)
    scene.future.set_check_active(scene.namespace, False)
    scene.told("inadmissible", "inactive")
    scene.future.set_check_active(scene.namespace, True)
    _answer(scene)


def has_failed(scene):
    scene.submit()
    scene.runs()
    job = scene.client.items("jobs", scene.namespace)[0]
    scene.client.patch("jobs", scene.namespace, name(job), {"spec": {"activeDeadlineSeconds": 1}})
    scene.until(lambda: all(holds(w, "Finished") for w in scene.workloads()), "it does not fail")
    [said] = scene.ask()["workloads"]
    assert (said["state"], bool(said["failure"])) == ("failed", True), said
    scene.resubmit()


def _roll_out(scene, surge):
    settings = {"maxSurge": surge, "maxUnavailable": 1 - surge}
    rollout = {"type": "RollingUpdate", "rollingUpdateConfiguration": settings}
    scene.raise_the_quota(2 * scene.size)
    scene.submit(lambda spec: spec.update(replicas=2, rolloutStrategy=rollout))
    scene.runs(2 * scene.size)
    newer = {"metadata": {"annotations": {"version": "2"}}}
    scene.patch(
        {"spec": {"leaderWorkerTemplate": {"leaderTemplate": newer, "workerTemplate": newer}}}
    )
    scene.size *= 2


def _is_rolled_out(scene):
    newer = [pod for pod in scene.pods() if pod["metadata"]["annotations"].get("version") == "2"]
    return len(newer) == len(scene.pods()) == scene.size


def surges_in_a_full_queue(scene):
    _roll_out(scene, surge=1)
    scene.told("waits-on-itself", "maxSurge")
    scene.until(lambda: _is_rolled_out(scene), "the rollout does not end")


def healthy_rollout(scene):
    _roll_out(scene, surge=0)
    scene.lives_without_alarm(lambda: _is_rolled_out(scene))


def healthy_restart(scene):
    scene.submit()
    scene.runs()
    pod = scene.pods()[-1]
    assert scene.ask(name(pod))["diagnoses"] == []
    if scene.kind == "lws":
        scene.client.delete("pods", scene.namespace, name(pod))
    else:
        scene.future.run(pod, "Failed")
    ends_at = time.monotonic() + 15  # a Job backs off for ten seconds
    scene.lives_without_alarm(
        lambda: time.monotonic() > ends_at and len(scene.pods()) == scene.size
    )


def healthy_ordered_start(scene):
    policy = "LeaderReady" if scene.kind == "lws" else {"startupPolicyOrder": "InOrder"}
    scene.submit(lambda spec: spec.update(startupPolicy=policy))
    scene.lives_without_alarm(lambda: len(scene.pods()) == scene.size)


_KINDS_OF = {
    **dict.fromkeys(
        (
            queue_is_misspelt,
            priority_is_misspelt,
            label_is_misspelt,
            too_large,
            unschedulable,
            cannot_pull,
            keeps_a_gate,
            all_pods_refused,
            some_pods_refused,
            check_is_unanswered,
            check_is_inactive,
            healthy_restart,
        ),
        _KINDS,
    ),
    crashes: ("job", "cronjob", "jobset"),  # a LeaderWorkerSet makes such a group again
    has_failed: ("job", "jobset"),
    surges_in_a_full_queue: ("lws",),
    healthy_rollout: ("lws",),
    healthy_ordered_start: ("jobset", "lws"),
}
_LIVES = [(life, kind) for life, kinds in _KINDS_OF.items() for kind in kinds]


def _queue(title, gpus):
    flavor = {"name": "any", "resources": [{"name": GPU, "nominalQuota": gpus}]}
    spec = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": [flavor]}],
    }
    return {"kind": "ClusterQueue", "metadata": {"name": title}, "spec": spec}


def _play(arena, seed):
    """So many seeds in a row as there are lives play each life once."""
    life, kind = _LIVES[seed % len(_LIVES)]
    title = f"m{seed}"
    local = {"kind": "LocalQueue", "metadata": {"name": "team"}, "spec": {"clusterQueue": title}}
    queues = [("clusterqueues", "", _queue(title, _QUOTA)), ("localqueues", title, local)]
    outcome = "holds"
    with Future(arena, World(title, [title], queues, [])) as future:
        scene = Scene(future, kind, size=Random(seed).randint(2, 4))
        try:
            life(scene)
            scene.runs()
        except (SandboxError, AssertionError, ApiError) as error:
            outcome = f"FAILS: {error!r}; explain says {scene.troubles()}"
            events = arena.client.items("events", title)
            items = [*future.dump(), *({"kind": "Event"} | event for event in events)]
            (arena.directory.parent / f"mishap-{seed}.json").write_text(json.dumps(items))
        with contextlib.suppress(ApiError):
            scene.remove()
    print(f"mishap {seed}, {kind}, {life.__name__.replace('_', ' ')}: {outcome}")
    return outcome == "holds"


def tell(arena, seeds, at_once):
    prepare(arena)
    arena.run_sets()
    with ThreadPoolExecutor(at_once) as pool:
        outcomes = Counter(pool.map(lambda seed: _play(arena, seed), seeds))
    print(f"{outcomes[True]} of {len(seeds)} mishaps hold.")
    return not outcomes[False]
