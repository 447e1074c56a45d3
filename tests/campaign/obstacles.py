"""What keeps a group from starting, and how a person mends it once `explain` has named it.

Each sets its scene, yields the diagnosis and the words that must name it, and then mends it.
"""

import json

from podfinalizer.sandbox.objects import KUEUE, QUEUE, condition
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
    yield "inadmissible", QUEUE
    play.create("LocalQueue", play.namespace, QUEUE, {"clusterQueue": play.namespace})


def stopped_queue(play):
    _change_queue(play, stopPolicy="Hold")
    play.start()
    yield "inadmissible", "inactive"
    _change_queue(play, stopPolicy="None")


def too_large(play):
    _change_queue(play, resourceGroups=play.quota("5m"))
    play.start()
    yield "inadmissible", "maximum capacity"
    _change_queue(play, resourceGroups=play.quota(1))


def resource_quota(play):
    play.create("ResourceQuota", play.namespace, "q", {"hard": {"pods": play.life.size // 2}})
    play.until(lambda: play.client.get("resourcequotas", play.namespace, "q")["status"], 30)
    play.start()
    yield "cannot-create", "exceeded quota"
    play.do(play.client.delete, "resourcequotas", play.namespace, "q")


def foreign_gate(play):
    play.edit_template = lambda pod: pod["spec"].update(schedulingGates=[{"name": _GATE}])
    play.start()
    yield "other-gate", _GATE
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
    yield "kueue-stalled", "policy"
    kubectl(play.arena.kubeconfig, "delete", "-f-", stdin=objects)


def no_node(play):
    play.edit_template = lambda pod: pod["spec"].update(nodeSelector={NOWHERE: play.namespace})
    play.blocked = True
    play.start()
    yield "not-starting", "node selector"
    play.blocked = False


def requeue_limit(play):
    play.kubelet.unready = True
    play.start()
    play.until(lambda: "RequeuingLimitExceeded" in str(play.workloads()), 240)
    play.kubelet.unready = False
    play.until(lambda: not any(holds(each, "QuotaReserved") for each in play.workloads()), 30)
    yield "deactivated", "RequeuingLimitExceeded"


def kueue_removed(play):
    play.start()
    play.until(play.judge.runs_whole, 120)
    play.arena.remove_kueue()
    play.removed = True
    for workload in play.workloads():
        play.do(play.client.delete, "workloads", play.namespace, name(workload))
    play.remove()
    play.until(lambda: not play.pods(), 30)
    yield "leftover-workload", "resource-in-use"


def meet(play):
    return globals()[play.life.obstacle.replace("-", "_")](play)
