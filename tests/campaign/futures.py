"""Asks `explain` about a world that is at rest, and then lets Kueue show who was right.

All that runs succeeds, again and again. What Kueue admits was waiting, and what it never admits
was in trouble. Then the cures are followed, and Kueue must admit the rest.
"""

import contextlib
import json
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import SandboxError
from podfinalizer.sandbox.objects import condition, timestamp
from tests.campaign import preflights, remedies, variations
from tests.campaign.mirror import deleted, ended, holds, name, phase, uid
from tests.campaign.worlds import PRIORITIES, work_of
from tests.support.command import podfinalizer, tuned

_PATIENCE = 8  # in place of two minutes
_QUIET = 3  # Kueue looks at parked Workloads again a second after a change
_LONGEST_WAIT = 30  # for an admission that `explain` has promised
_MOST_CURES = 12
_WITNESSES = ("with Kueue's configuration", "without it")
_ALL_BUT_CONFIG_MAPS = [
    {"apiGroups": groups, "resources": resources, "verbs": ["get", "list"]}
    for groups, resources in (
        ([""], ["pods", "namespaces", "nodes", "events", "limitranges", "resourcequotas"]),
        (["apps", "batch", "kueue.x-k8s.io", "node.k8s.io", "scheduling.k8s.io"], ["*"]),
    )
]


class Restarts:
    """Restarts Kueue only once every world in play has asked for that, so it disturbs none."""

    def __init__(self, arena):
        self._arena, self._changed = arena, threading.Condition()
        self._playing = self._done = 0
        self._asking = []  # what each world wants done just before the restart

    @contextlib.contextmanager
    def playing(self):
        with self._changed:
            self._playing += 1
        try:
            yield
        finally:
            with self._changed:
                self._playing -= 1
                self._restart_if_all_ask()

    def ask(self, first=lambda: None):
        with self._changed:
            self._asking.append(first)
            before = self._done
            self._restart_if_all_ask()
            self._changed.wait_for(lambda: self._done > before)

    def _restart_if_all_ask(self):
        if self._asking and len(self._asking) == self._playing:
            try:
                for first in self._asking:
                    first()
                self._arena.prepare("alone")
            finally:
                self._asking, self._done = [], self._done + 1
                self._changed.notify_all()


class Future:
    def __init__(self, arena, world):
        self.arena, self.world, self.client, self.mirror = arena, world, arena.client, arena.mirror
        self.admitted, self.given_up, self.made = set(), set(), []
        self.extra = []  # jobs from outside the world, each as a resource, namespace and name
        self.on_workload = lambda workload: None

    def __enter__(self):
        for each in self.world.namespaces:
            self.client.create(
                "namespaces", "", {"metadata": {"name": each, "labels": {"team": each}}}
            )
            self.mirror.listeners[each] = self._note
        for resource, namespace, body in self.world.queues:
            self.create(resource, namespace, body)
        return self

    def __exit__(self, *_):
        """So that the lists stay short, and Kueue does not keep trying the heads that are left."""
        for work in self.world.work:
            self.remove(work)
        self.delete(self.extra)
        for resource, namespace, each in reversed(self.made):
            with contextlib.suppress(ApiError):
                self.client.delete(resource, namespace, each)

    def create(self, resource, namespace, body):
        if self.arena.kueue.version == "v1beta1":
            text = json.dumps(body).replace('"cohortName"', '"cohort"')
            body = json.loads(text.replace('"MayStopSearch"', '"Borrow"'))
        self.made.append((resource, namespace, name(self.client.create(resource, namespace, body))))
        if resource == "admissionchecks":
            self.set_check_active(name(body), body.get("status", {}).get("active", True))
        if resource == "nodes":  # as its kubelet and the node controller would
            ready = {"status": {"conditions": [condition("Ready", "KubeletReady")]}}
            self.client.patch("nodes", "", name(body), ready, "status")
            self.client.patch("nodes", "", name(body), {"spec": body["spec"]})

    def set_check_active(self, check, is_active):
        active = condition("Active", "Configured", is_active) | {"message": "its budget"}
        self.client.patch(
            "admissionchecks", "", check, {"status": {"conditions": [active]}}, "status"
        )

    def submit(self):
        for work in self.world.work:
            for body in work.objects:
                self.client.create("jobs" if work.kind == "job" else "pods", work.namespace, body)
            time.sleep(0.4)
        self.until(lambda: len(self.workloads().keys() | self.given_up) == len(self.world.work), 60)
        if self.world.growth:
            namespace, job, size, follower = self.world.growth
            self.rest(quiet=1)
            first = uid(self.workloads()[job])
            self.client.patch("jobs", namespace, job, {"spec": {"parallelism": size}})
            self.until(lambda: uid(self.workloads()[job]) != first, 30)
            time.sleep(1)  # Kueue orders by whole seconds
            self.world.work.append(follower)
            self.client.create("jobs", namespace, follower.objects[0])
            self.until(lambda: follower.name in self.workloads(), 30)

    def workloads(self):
        """By the name of the work. Of an elastic Job's slices, this has the one that matters."""
        found = (w for each in self.world.namespaces for w in self.mirror.items("workloads", each))
        in_order = sorted(found, key=lambda w: (not holds(w, "Finished"), not holds(w, "Admitted")))
        by_work = {work_of(name(each)): each for each in in_order if not deleted(each)}
        return {key: workload for key, workload in by_work.items() if key != preflights.NAME}

    def waiting(self):
        left = {key: w for key, w in self.workloads().items() if key not in self.given_up}
        return {
            key for key, w in left.items() if not (holds(w, "Admitted") or holds(w, "Finished"))
        }

    def rest(self, succeeding=False, quiet=_QUIET, until=lambda: False):
        state, since = None, time.monotonic()

        def is_quiet():
            nonlocal state, since
            if (now := self._step(succeeding)) is None or now != state:
                state, since = now, time.monotonic()
            return time.monotonic() > since + quiet or until()

        if not self.until(is_quiet, 180):
            raise SandboxError("it did not come to rest")

    def drain(self, promised):
        self.rest(succeeding=True)
        self.until(
            lambda: [self._step(True)] and promised <= self.admitted | self.given_up, _LONGEST_WAIT
        )
        self.rest(succeeding=True)

    def ask(self, everywhere, kubeconfig=None):
        """As its user would. Gives the diagnoses by the name of the work."""
        scope = [] if everywhere else [f"-n{each}" for each in self.world.namespaces]
        impatient = tuned(explain__status__PATIENCE=_PATIENCE)
        result = podfinalizer(
            "explain",
            "-ojson",
            *scope,
            program=impatient,
            KUBECONFIG=kubeconfig or self.arena.kubeconfig,
        )
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        found = json.loads(result.stdout)["diagnoses"]
        ours = [each for each in found if each["namespace"] in self.world.namespaces]
        return {work_of(each["workloads"][0]): each for each in reversed(ours) if each["workloads"]}

    def dump(self):
        items = [self.client.get(*each) for each in self.made]
        for namespace in self.world.namespaces:
            items += [self.client.get("namespaces", "", namespace)]
            items += [
                *self.mirror.items("workloads", namespace),
                *self.mirror.items("pods", namespace),
            ]
        items.append(self.client.get("configmaps", "kueue-system", "kueue-manager-config"))
        return [{"kind": "Pod"} | each for each in items if each]

    def _note(self, resource, old, new):
        if resource == "workloads" and new:
            self.on_workload(new)
        is_admitted = resource == "workloads" and new and holds(new, "Admitted")
        if is_admitted and not (old and holds(old, "Admitted")):
            self.admitted.add(work_of(name(new)))

    def _step(self, succeeding):
        """Stands in for the kubelet. Gives what could still move, or None if something must."""
        workloads, busy = self.workloads(), False
        for work in self.world.work:
            its = workloads.get(work.name, {})
            # Nobody makes a preempted pod again, so its launcher gives up.
            # Kueue can admit a group again before the eviction is seen here.
            lost_pods = holds(its, "Evicted") or holds(its, "WaitingForReplacementPods")
            if work.kind != "job" and lost_pods and work.name not in self.given_up:
                self.given_up.add(work.name)
                self.remove(work)
        pods = [pod for each in self.world.namespaces for pod in self.mirror.items("pods", each)]
        for pod in pods:
            if not (deleted(pod) or ended(pod) or pod["spec"].get("schedulingGates")):
                labels = pod["metadata"].get("labels", {})
                # An elastic Job keeps running while it waits to grow.
                keeps_running = labels.get("job-name") in self.waiting() or "app" in labels
                self.run(pod, "Succeeded" if succeeding and not keeps_running else "Running")
        for each in workloads.values():
            if self.answer_the_check(each, succeeding):
                continue
            runs = holds(each, "QuotaReserved") and not holds(each, "Finished")
            busy |= runs and (succeeding or holds(each, "Evicted") or not holds(each, "PodsReady"))
        flags = [(key, holds(w, "Admitted"), holds(w, "Finished")) for key, w in workloads.items()]
        return None if busy else (flags, [(uid(pod), phase(pod)) for pod in pods])

    def answer_the_check(self, workload, is_granted):
        """Stand in for a check's controller. Return True if the Workload is kept waiting."""
        states = workload.get("status", {}).get("admissionChecks", ())
        if not holds(workload, "QuotaReserved") or holds(workload, "Evicted") or not states:
            return False
        [state] = states
        answer = {"state": "Ready" if is_granted else "Pending", "message": "asked the budget"}
        if state["state"] == "Pending" and not answer.items() <= state.items():
            patch = {
                "metadata": {"resourceVersion": workload["metadata"]["resourceVersion"]},
                "status": {"admissionChecks": [state | answer]},
            }
            with contextlib.suppress(ApiError):  # the mirror was behind
                namespace = workload["metadata"]["namespace"]
                self.client.patch("workloads", namespace, name(workload), patch, "status")
        return not is_granted and state["state"] == "Pending"

    def run(self, pod, to):
        if phase(pod) != to:
            ready = [condition("Ready", "Probed", to == "Running")]
            status = {"phase": to, "startTime": timestamp(), "conditions": ready}
            patch = {
                "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
                "status": status,
            }
            with contextlib.suppress(ApiError):  # the mirror was behind
                self.client.patch("pods", pod["metadata"]["namespace"], name(pod), patch, "status")

    def remove(self, work):
        resource, its = "jobs" if work.kind == "job" else "pods", self.workloads().get(work.name)
        targets = [(resource, work.namespace, name(body)) for body in work.objects]
        self.delete([*targets, *([("workloads", work.namespace, name(its))] if its else [])])

    def delete(self, targets):
        for target in targets:
            with contextlib.suppress(ApiError):
                path = self.client.path(*target)
                self.client.api.request("delete", path, {"propagationPolicy": "Background"})

    def until(self, is_done, seconds):
        deadline = time.monotonic() + seconds
        while not (done := is_done()) and time.monotonic() < deadline:
            time.sleep(0.3)
        return done


def play(arena, seed, restarts, asks_preflight):
    """Gives what was said, and what was wrong."""
    world = variations.wide_world_of(seed)
    with restarts.playing(), Future(arena, world) as future:
        trial = preflights.Trial(future, seed) if asks_preflight else None
        try:
            said, faults = _judge(future, seed, restarts, trial)
        except (SandboxError, AssertionError, ApiError) as error:
            said, faults = ({}, {}), [f"not played: {error!r}"]
            _save(future, seed, faults=faults, said=said, items=[])
    usual = ("queued", "inadmissible", "blocked", "admission-check")
    for key, each in ((key, each) for key, each in said[0].items() if each["name"] not in usual):
        given_up = ", and was given up" * (key in future.given_up)
        print(f"world {seed}: {key} is {each['name']}{given_up}")
    print(f"world {seed}: {'; '.join(faults) or 'holds'}")
    names = Counter()
    if trial:
        names["by preflight", trial.said["answer"]] += 1
        if trial.said["answer"] == "unknown":
            print(f"world {seed}: {trial.said['why']}")
    for witness, answers in zip(_WITNESSES, said, strict=True):
        for answer in answers.values():
            names[witness, "not known" if "is not known:" in answer["why"] else answer["name"]] += 1
    return names, faults


def _judge(future, seed, restarts, trial):
    future.submit()
    future.rest(quiet=_PATIENCE + 1)
    waiting, dump = future.waiting(), future.dump()
    kubeconfigs = future.arena.kubeconfig, future.arena.without_the_configuration
    said = [future.ask(seed % 2, kubeconfig) for kubeconfig in kubeconfigs]
    troubles = [{key for key in its if its[key]["inTrouble"]} - future.given_up for its in said]
    future.admitted -= waiting  # a Job may have run, and been preempted
    if trial:
        trial.ask_and_submit()
    remedies.end_the_holds(future)
    future.drain(promised=waiting - set.intersection(*troubles))
    started = future.admitted | future.given_up
    faults = []
    for witness, answers, troubled in zip(_WITNESSES, said, troubles, strict=True):
        its = [f"{key} runs, and is called {answers[key]['name']}" for key in troubled - waiting]
        its += [f"nothing is said of {key}" for key in waiting - answers.keys()]
        its += [f"false alarm on {key}" for key in troubled & waiting & started]
        its += [f"false all clear on {key}" for key in waiting - troubled - started]
        faults += [f"{fault} ({witness})" for fault in its]
    of_preflight = trial.faults() if trial else []
    faults += _cure(future, seed, restarts) if not faults else []
    faults += of_preflight
    if faults:
        new = {"new": trial.objects, "preflight": trial.said} if trial else {}
        _save(future, seed, faults=faults, said=said, items=dump, **new)
    return said, faults


def _save(future, seed, **report):
    text = json.dumps({"kind": "List", **report, "later": future.dump()})
    (future.arena.directory.parent / f"world-{seed}.json").write_text(text)


def _cure(future, seed, restarts):
    """One cure can uncover the next obstacle, so it asks again."""
    paused = set()
    for _ in range(_MOST_CURES):
        if not (left := future.waiting() - paused):
            return []
        said = remedies.glance(future)
        # Behind a head that never starts, either of the two can be seen to.
        first = "blocked" if seed % 3 == 0 else "inadmissible"
        # A command that only asks about the head leads to the head's own advice.
        cures = [said[key] for key in sorted(left) if key in said]
        cures = [cure for cure in cures if not cure.command.startswith("podfinalizer explain")]
        advice = [cure for cure in cures if cure.name == first] or cures
        if not advice:
            future.drain(promised=left)
            return [f"false all clear on {key}, once cured" for key in left & future.waiting()]
        if all(each.name == "kueue-stalled" for each in advice):
            future.drain(promised=left)  # it is asked as if an hour had passed
            if not left & future.waiting():
                continue
            restarts.ask()
            future.arena.pasted["kueue-stalled", "restart Kueue"] += 1
            future.drain(promised=left)
        advice = [each for each in advice if each.name != "kueue-stalled"]
        for each in {(each.why, each.command): each for each in advice}.values():
            if "and then restart Kueue" in each.cure:
                restarts.ask(first=partial(remedies.follow, future, each))
                done = "change a setting, and restart Kueue"
            elif (done := remedies.follow(future, each)) is None:
                return [f"no cure for {each.name}: {each.why}"]
            future.arena.pasted[each.name, done] += 1
        future.rest(succeeding=True)
        paused = {key for key, w in future.workloads().items() if w["spec"]["active"] is False}
    return [f"{key} is not cured" for key in future.waiting() - paused]


def prepare(arena):
    arena.client.roots |= {"jobs": "/apis/batch/v1", "cronjobs": "/apis/batch/v1"}
    arena.client.roots |= dict.fromkeys(("cohorts", "topologies"), arena.client.roots["workloads"])
    arena.client.roots["limitranges"] = arena.client.roots["pods"]
    arena.kueue.log_level = "error"  # each StrictFIFO head is logged ten times a second
    arena.kueue.gates.add("ElasticJobsViaWorkloadSlices=true")
    for each, value in PRIORITIES.items():
        with contextlib.suppress(ApiError):  # the arena has one of them
            body = {"kind": "WorkloadPriorityClass", "metadata": {"name": each}, "value": value}
            arena.client.create("workloadpriorityclasses", "", body)
    arena.run_jobs()


def _play_all(arenas, seeds, at_once, asks_preflight):
    """Play each world under the configuration of its seed, and return the results."""
    by_settings = groupby(sorted(seeds), variations.batch_of)
    batches = [list(its_seeds) for _, its_seeds in by_settings]

    def in_one(arena):
        prepare(arena)
        if asks_preflight:
            arena.run_sets()
        arena.without_the_configuration = arena.kubeconfig_for("reader", _ALL_BUT_CONFIG_MAPS)
        can_ignore = not re.match(r"v0\.1[0-8]\.", arena.kueue.tag)
        results = []
        with contextlib.suppress(IndexError):  # the other arenas take batches too
            while batch := batches.pop(0):
                version = arena.kueue.version
                arena.kueue.settings = variations.settings_of(batch[0], version, can_ignore)
                arena.prepare("alone")
                restarts, playing = Restarts(arena), []
                with ThreadPoolExecutor(at_once) as pool:
                    for seed in batch:
                        playing.append(pool.submit(play, arena, seed, restarts, asks_preflight))
                        time.sleep(0.5)
                results += playing
        return [found.result() for found in results]

    with ThreadPoolExecutor(len(arenas)) as pool:
        return [result for share in pool.map(in_one, arenas) for result in share]


def tell(arenas, seeds, at_once, asks_preflight=False):
    """Prints what it finds. Gives whether every world held."""
    played = _play_all(arenas, seeds, at_once, asks_preflight)
    said = sum((names for names, _ in played), Counter())
    for witness in sorted({witness for witness, _ in said}):
        names = {name: count for (its, name), count in said.most_common() if its == witness}
        print(f"said {witness}: {names}")
    for (diagnosis, cure), count in sorted(sum((a.pasted for a in arenas), Counter()).items()):
        print(f"followed {count} times for {diagnosis}: {cure}")
    wrong = sum(bool(faults) for _, faults in played)
    print(f"{len(played) - wrong} of {len(played)} worlds hold.")
    return not wrong
