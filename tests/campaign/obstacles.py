"""What keeps a group from starting, and how a person mends it once `explain` has named it.

Each sets its scene, yields the diagnosis and the words that must name it, and then mends it. A
diagnosis that ends in ! is trouble, and one that does not is a wait. A scene that is no obstacle to
this Kueue yields nothing, and then the group must run with no alarm.
"""

import json
from dataclasses import replace
from random import Random

from podfinalizer.sandbox.objects import KUEUE, QUEUE, condition
from tests.campaign.events import rival, rollout
from tests.campaign.kubelet import NOWHERE
from tests.campaign.mirror import holds, name
from tests.support.shipped import kubectl
from tests.support.webhook import policy

_GATE = "example.com/wait-for-data"


def _change_queue(play, **spec):
    play.do(play.client.patch, "clusterqueues", "", play.namespace, {"spec": spec})


def missing_queue(play):
    play.do(play.client.delete, "localqueues", play.namespace, QUEUE)
    play.start()
    yield "inadmissible!", QUEUE
    play.create("LocalQueue", play.namespace, QUEUE, {"clusterQueue": play.namespace})


def stopped_queue(play):
    _change_queue(play, stopPolicy="Hold")
    play.start()
    yield "queued", "Hold"
    _change_queue(play, stopPolicy="None")


def _submit(play, name, cpu):
    """A rival that takes quota when it gets it, and never runs."""
    pod = rival(f"rival-{name}")
    del pod["metadata"]["labels"][KUEUE + "priority-class"]
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu
    play.do(play.client.create, "pods", play.namespace, pod)
    found = play.until(
        lambda: f"pod-rival-{name}" in str(play.mirror.items("workloads", play.namespace)), 60
    )
    play.until(lambda: False, 1.5)  # the line goes by whole seconds
    assert found


def _withdraw(play, *names):
    for each in names:
        play.do(play.client.delete, "pods", play.namespace, f"rival-{each}")


def _block_the_head(play):
    _change_queue(play, queueingStrategy="StrictFIFO")
    _submit(play, "hog", "700m")
    _submit(play, "head", "700m")


def blocking_head(play):
    _block_the_head(play)
    play.start()
    yield "queued", f"pod {play.namespace}/rival-head is first"
    _withdraw(play, "head")


def restarted_queue(play):
    """Behind the head, its Workload goes on saying that the queue is inactive."""
    _block_the_head(play)
    _change_queue(play, stopPolicy="Hold")
    play.until(lambda: False, 2)
    play.start()
    play.until(lambda: "inactive" in str(play.workloads()), 60)
    _change_queue(play, stopPolicy="None")
    play.until(lambda: False, 3)
    yield "queued", "rival-hog"
    _withdraw(play, "head", "hog")


def _two_flavors(play, second):
    [group] = play.quota("5m")
    group["flavors"].append(
        {"name": "spare", "resources": [{"name": "cpu", "nominalQuota": second}]}
    )
    _change_queue(play, resourceGroups=[group])


def busy_flavor(play):
    _two_flavors(play, "1")
    _submit(play, "hog", "1")
    play.start()
    yield "queued", "rival-hog"
    _withdraw(play, "hog")


def no_flavor_fits(play):
    _two_flavors(play, "6m")
    play.start()
    yield "inadmissible!", "never fit"
    _two_flavors(play, "1")


def full_rollout(play):
    _change_queue(play, resourceGroups=play.quota(f"{10 * play.life.size}m"))
    play.start()
    play.until(play.judge.runs_whole, 120)
    surges = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    play.do(play.change, "deployments", "a", {"spec": surges})
    rollout(play, Random(0))
    yield "waits-on-itself!", "maxSurge"


def time_limit(play):
    limit = {KUEUE + "max-exec-time-seconds": "40"}
    play.edit_template = lambda pod: pod["metadata"]["labels"].update(limit)
    play.start()
    play.until(lambda: "DeactivatedDueToMaximum" in str(play.workloads()), 150)
    play.until(lambda: not any(holds(each, "QuotaReserved") for each in play.workloads()), 30)
    [workload] = play.workloads()
    if play.life.size % 2 == 0 and not holds(workload, "DeactivationTarget"):
        # Kueue leaves this behind when it loses a race with its own cache, which is rare.
        again = condition("DeactivationTarget", "MaximumExecutionTimeExceeded")
        status = {"status": {"conditions": [*workload["status"]["conditions"], again]}}
        play.do(play.client.patch, "workloads", play.namespace, name(workload), status, "status")
    yield "deactivated!", "accumulatedPastExecutionTimeSeconds"


def _replicas(play):
    return play.client.get("statefulsets", play.namespace, "a")["status"]["replicas"]


def _scale_through_zero(play, count):
    """Gives whether the Workload has outlived the old pods. An older Kueue lets it go with them."""

    def scale(replicas):
        return play.do(play.change, "statefulsets", "a", {"spec": {"replicas": replicas}})

    play.start()
    play.until(play.judge.runs_whole, 120)
    scale(0)
    play.until(lambda: not (play.pods() or _replicas(play)), 60)
    has_outlived = not play.until(lambda: not play.workloads(), 10)
    assert play.until(lambda: scale(count), 30), "Kueue refuses to scale it up"
    play.life = play.judge.life = replace(play.life, size=count)
    return has_outlived


def statefulset_grown(play):
    if _scale_through_zero(play, play.life.size + 1):
        yield "finished-workload!", "--replicas=0"


def statefulset_shrunk(play):
    if _scale_through_zero(play, play.life.size - 1):
        yield "role-mismatch!", "delete workloads"


def too_large(play):
    _change_queue(play, resourceGroups=play.quota("5m"))
    play.start()
    yield "inadmissible!", "never fit"
    _change_queue(play, resourceGroups=play.quota(1))


def resource_quota(play):
    play.create("ResourceQuota", play.namespace, "q", {"hard": {"pods": play.life.size // 2}})
    play.until(lambda: play.client.get("resourcequotas", play.namespace, "q")["status"], 30)
    play.start()
    yield "cannot-create!", "exceeded quota"
    play.do(play.client.delete, "resourcequotas", play.namespace, "q")


def foreign_gate(play):
    play.edit_template = lambda pod: pod["spec"].update(schedulingGates=[{"name": _GATE}])
    play.start()
    yield "other-gate!", _GATE
    for pod in play.pods():
        lifted = {"spec": {"schedulingGates": [{"name": _GATE, "$patch": "delete"}]}}
        play.do(play.client.patch, "pods", play.namespace, name(pod), lifted)


def admission_check(play):
    check = play.namespace
    play.create("AdmissionCheck", "", check, {"controllerName": "example.com/check"})
    active = {"status": {"conditions": [condition("Active", "Active")]}}
    play.do(play.client.patch, "admissionchecks", "", check, active, "status")
    _change_queue(play, admissionChecksStrategy={"admissionChecks": [{"name": check}]})
    play.start()
    yield "admission-check", check
    for workload in play.workloads():
        checks = [each | {"state": "Ready"} for each in workload["status"]["admissionChecks"]]
        passed = {"status": {"admissionChecks": checks}}
        play.do(play.client.patch, "workloads", play.namespace, name(workload), passed, "status")


def refused_ungating(play):
    keeps = f"object.spec.?schedulingGates.orValue([]).exists(g, g.name == '{KUEUE}admission')"
    objects = json.dumps(policy(play.namespace, keeps))
    kubectl(play.arena.kubeconfig, "apply", "-f-", stdin=objects)
    play.until(lambda: False, 3)  # the server loads policies once a second
    play.start()
    yield "kueue-stalled!", "policy"
    kubectl(play.arena.kubeconfig, "delete", "-f-", stdin=objects)


def no_node(play):
    play.edit_template = lambda pod: pod["spec"].update(nodeSelector={NOWHERE: play.namespace})
    play.blocked = True
    play.start()
    yield "not-starting!", "node selector"
    play.blocked = False


def requeue_limit(play):
    play.kubelet.unready = True
    play.start()
    play.until(lambda: "RequeuingLimitExceeded" in str(play.workloads()), 240)
    play.kubelet.unready = False
    play.until(lambda: not any(holds(each, "QuotaReserved") for each in play.workloads()), 30)
    yield "deactivated!", "RequeuingLimitExceeded"


def kueue_removed(play):
    play.start()
    play.until(play.judge.runs_whole, 120)
    play.arena.remove_kueue()
    play.removed = True
    for workload in play.workloads():
        play.do(play.client.delete, "workloads", play.namespace, name(workload))
    play.remove()
    play.until(lambda: not play.pods(), 30)
    yield "leftover-workload!", "resource-in-use"


def meet(play):
    return globals()[play.life.obstacle.replace("-", "_")](play)
