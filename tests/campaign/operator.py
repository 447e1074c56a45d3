"""A person who asks `explain`, and pastes what it prints."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import time
from pathlib import Path

from podfinalizer.commands.reading import read_details
from podfinalizer.core.policy import Policy
from podfinalizer.explain import status
from podfinalizer.explain.cures import HOLD_THE_LAUNCHER
from podfinalizer.explain.gather import jobs_in
from podfinalizer.explain.report import reports_on
from podfinalizer.kueue import queues, sources
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.sandbox.objects import QUEUE
from tests.campaign import events, obstacles
from tests.campaign.lives import GRACE
from tests.campaign.mirror import phase
from tests.support.command import podfinalizer, tuned
from tests.support.shipped import kubectl, with_kubectl

_KINDS = "pods,workloads.kueue.x-k8s.io,replicasets,deployments,statefulsets,nodes"
_KINDS += ",localqueues.kueue.x-k8s.io,clusterqueues.kueue.x-k8s.io"
_PATIENCE = 5  # in place of two minutes
_ROUNDS = 3
_ONLY_READS = re.compile(r"kubectl (describe|get|logs|events) ")


def glance(play, later=0.0):
    """The diagnoses as they would be so much later, without the cost of starting a process."""
    cluster = Cluster(play.client.api)
    snapshot, now = sources.from_cluster(cluster, [play.namespace]), time.time() + later
    snapshot += read_details(cluster, jobs_in(snapshot, now), everywhere=False)
    if not all(each.holds_quota for each in snapshot.workloads):
        snapshot += _own_queues(play)
    jobs = jobs_in(snapshot, now - status.PATIENCE)
    ours = (job for job in jobs if "rival" not in job.pod_name)
    return reports_on(ours, snapshot, jobs, Policy(), now)


def _own_queues(play):
    """A long campaign leaves too many LocalQueues behind to list them all at each glance."""
    found = {"LocalQueue": (play.namespace, QUEUE), "ClusterQueue": ("", play.namespace)}
    found = {kind: play.client.get(f"{kind.lower()}s", *name) for kind, name in found.items()}
    objects = [queues.decode(kind, json.dumps(it).encode())[1] for kind, it in found.items() if it]
    return ClusterSnapshot(objects, complete=frozenset({("localqueues", play.namespace)}))


def false_alarms(play):
    """Of a life that has ended well. Nothing in it may become trouble by lasting."""

    def alarms():
        found = {f"false-{name}" for each in glance(play, 3600) for name in each.troubles}
        # That alarm is true: Kueue's clock runs, and would have it evict the group.
        found -= {"false-not-ready"} if _awaits_recovery(play) else set()
        return found if play.judge.is_well() else set()

    found = set() if play.until(lambda: not alarms(), 20) else alarms()
    if found and play.deactivated:  # it rests either way, so only waking it shows who is right
        play.set_active(True)
        play.deactivated = set()
        return found if play.settle() else mend(play)
    return found


def _awaits_recovery(play):
    conditions = (c for w in play.workloads() for c in w.get("status", {}).get("conditions", ()))
    waits = any(each["reason"] == "WaitForRecovery" for each in conditions)
    return waits and any(phase(pod) == "Succeeded" for pod in play.pods())


def on_a_loop(play):
    """Only the loop of a StatefulSet of one is known, and has a cure."""
    if (play.life.shape, play.life.size) != ("statefulset", 1):
        return set()
    told = play.until(lambda: any("group-of-one" in each.diagnoses for each in glance(play)), 20)
    return set() if told else {"loop-unnamed"}


def explained(play, enough=lambda found: found["inTrouble"]):
    """Asks until it names something. The objects are saved under that name."""
    impatient, deadline = tuned(explain__status__PATIENCE=_PATIENCE), time.monotonic() + 60
    while True:
        flags = ("explain", "-ojson", "-n", play.namespace)
        result = podfinalizer(*flags, program=impatient, KUBECONFIG=play.arena.kubeconfig)
        assert result.returncode == 0, result.stderr
        said = json.loads(result.stdout)
        said["diagnoses"] = [
            found
            for found in said["diagnoses"]
            if enough(found) and "rival" not in str(found["pod"])
        ]
        if said["diagnoses"] or time.monotonic() > deadline:
            break
        time.sleep(6)
    names = "+".join(dict.fromkeys(found["name"] for found in said["diagnoses"])) or "nothing"
    save(play, f"{play.life.seed}-{names}")
    play.note(f"explain says {names}: {[found['why'] for found in said['diagnoses']]}")
    return said


def save(play, name):
    dump = kubectl(play.arena.kubeconfig, "get", _KINDS, "-n", play.namespace, "-ojson")
    (play.arena.directory / f"{name}.json").write_text(dump)


def mend(play):
    """Pastes the first cure, round after round. Gives what is still wrong with the advice."""

    def enough(found):  # what a person has deactivated is fine, until they want it gone
        return found["inTrouble"] or (play.removed and found["name"] == "deactivated")

    if play.launcher:  # whoever mends the group also makes its pods promptly
        play.launcher.delay = 0
    for _ in range(_ROUNDS):
        said = explained(play, enough)
        if play.judge.is_well():
            return set()
        names = [found["name"] for found in said["diagnoses"]]
        if not names or "unexplained" in names:
            return {"unexplained" if names else "called-fine"}
        if names[0] == "cannot-create":
            play.note("waited for the ReplicaSets to try again")  # for up to 17 minutes
            events.end_the_backoff(play)
        elif not any(_follow(play, advice, names[0]) for advice in _first_cures(said)):
            return {"no-cure"}
        if play.settle():
            return set()
    return {"not-mended"}


def _first_cures(said):
    return [*said["diagnoses"], *(pod for pod in said["pods"] if pod["action"] == "hold")]


def _follow(play, advice, diagnosis):
    """Up to the first command that changes something. Gives whether there was one."""
    while advice:
        if command := advice["command"]:
            play.arena.pasted[diagnosis, _kind_of(command)] += 1
            play.note(f"pasted: {command}")
            with _launcher_held(play, HOLD_THE_LAUNCHER in (advice["cost"] or "")):
                _paste(play, command)
            if not _ONLY_READS.match(command):
                return True
        advice = advice["otherwise"]
    return False


@contextlib.contextmanager
def _launcher_held(play, told_to):
    if holds := told_to and play.launcher and not play.launcher.stopped:
        play.launcher.stopped = True
    yield
    if holds:
        play.until(lambda: not play.pods(), 3 * GRACE)
        play.launcher.stopped = False


def _kind_of(command):
    steps = (" ".join(step.split()[:3]) for step in command.split(" && "))
    kinds = (re.sub(r"(release|--once) .*|/\S*|\.kueue\S*", r"\1", step) for step in steps)
    return " && ".join(dict.fromkeys(kinds))


def _paste(play, command):
    if "rollout restart deployment/kueue" in command:  # which is a plain process here
        return play.arena.restart("kueue")
    variables = with_kubectl(play.arena.kubeconfig)
    variables["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    try:
        options = {"stdin": terminal, "capture_output": True, "text": True, "timeout": 150}
        result = subprocess.run(["sh", "-c", command], env=variables, **options)
        return play.note(f"exit {result.returncode} {result.stderr[-300:]}")
    except subprocess.TimeoutExpired:
        return play.note("it hangs")
    finally:
        os.close(keyboard)
        os.close(terminal)


def overcome(play):
    """Meets the life's obstacle. Gives what is wrong with the advice."""
    scene = obstacles.meet(play)
    expected, words = next(scene, (None, None))
    if expected is None:
        return false_alarms(play) if play.until(play.judge.is_well, 90) else {"not-mended"}
    name, is_trouble = expected.rstrip("!"), expected.endswith("!")
    play.until(lambda: any(name in each.diagnoses for each in glance(play, 3600)), 60)
    play.until(lambda: False, _PATIENCE * (5 if name == "not-starting" else 1) + 1)
    said = explained(play, lambda it: it["inTrouble"] or (it["name"] == name and not is_trouble))
    found = said["diagnoses"]
    if is_trouble != any(each["inTrouble"] for each in found):
        return {"called-waiting" if is_trouble else "called-troubled"}
    if name not in (each["name"] for each in found) or words not in str(found):
        return {"misnamed"}
    cured = False
    for each in found[:1] if is_trouble else ():
        if each["command"] and _ONLY_READS.match(each["command"]):
            _follow(play, each | {"otherwise": None}, name)
        elif each["command"]:
            for cure in (one for one in found if one["name"] == each["name"]):
                cured |= _follow(play, cure, each["name"])
    next(scene, None)
    if play.until(play.judge.is_well, 90):
        return false_alarms(play)
    return {"not-mended"} if cured else mend(play)
