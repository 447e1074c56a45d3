"""What happens to a group. Each event has a thread and a `random` of its own."""

import time

from podfinalizer.sandbox import objects
from podfinalizer.sandbox.objects import KUEUE, QUEUE
from tests.campaign.kubelet import set_ready
from tests.campaign.mirror import deleted, ended, holds, name, phase, runs, uid

READY_TIMEOUT = 20


def _some(play, random, fits=lambda pod: not deleted(pod)):
    pods = [pod for pod in play.pods() if fits(pod)]
    return random.sample(pods, min(len(pods), random.choice((1, 1, 2, 9))))


def delete(play, random, grace=None):
    for pod in _some(play, random):
        play.do(play.client.delete, "pods", play.namespace, name(pod), grace)


def force_delete(play, random):
    delete(play, random, grace=0)


def drain(play, random):
    for pod in _some(play, random, lambda pod: pod["spec"].get("nodeName") and not deleted(pod)):
        evict(play, pod)


def evict(play, pod):
    target = play.client.path("pods", play.namespace, name(pod)) + "/eviction"
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)}}
    play.do(play.client.api.request, "create", target, body=body)


def crash(play, random, code=1):
    for pod in _some(play, random, runs):
        play.do(play.kubelet.end, pod, code)


def succeed(play, random):
    crash(play, random, code=0)


def lose_node(play, random):
    if not (node := play.kubelet.own_node):
        return delete(play, random)
    play.kubelet.lost = True
    play.do(set_ready, play.client, node, "Unknown")
    for pod in play.pods():  # as the taint manager does
        if pod["spec"].get("nodeName") == node and not ended(pod):
            play.do(play.client.delete, "pods", play.namespace, name(pod))
    time.sleep(random.choice((3, 12)))
    return play.life.undone and play.do(play.client.delete, "nodes", "", node)


def rival(name):
    pod = objects.pod_template("", 1)
    pod["metadata"] = {"labels": {KUEUE + "queue-name": QUEUE, KUEUE + "priority-class": "urgent"}}
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1"
    pod["spec"]["schedulingGates"] = [{"name": "example.com/never"}]  # it only takes the quota
    pod["spec"]["activeDeadlineSeconds"] = 86400  # which keeps it out of `refuse_pods`
    return objects.named(name, pod)


def preempt(play, random):
    """A rival Workload asks for the whole queue, and is withdrawn a while after it has got it."""
    urgent = f"rival-{random.randrange(10**6)}"
    play.do(play.client.create, "pods", play.namespace, rival(urgent))

    def admitted():
        found = play.mirror.items("workloads", play.namespace)
        return any(urgent in name(each) and holds(each, "Admitted") for each in found)

    play.until(admitted, 8)
    time.sleep(random.choice((0, 1, 5)))
    play.do(play.client.delete, "pods", play.namespace, urgent)


def stop_queue(play, random):
    for policy, pause in (("HoldAndDrain", random.choice((1, 5))), ("None", 0)):
        change = {"spec": {"stopPolicy": policy}}
        play.do(play.client.patch, "clusterqueues", "", play.namespace, change)
        time.sleep(pause)


def deactivate(play, random):
    play.deactivated |= play.set_active(False)
    if play.life.undone or not play.life.in_one_group:  # a single pod takes its Workload along
        time.sleep(random.choice((1, 5, 12)))
        play.set_active(True)
        play.deactivated.clear()


def time_out(play, random):
    """The group starts again, and its pods do not become ready until Kueue has evicted it."""
    play.kubelet.unready = True
    stop_queue(play, random)
    play.until(lambda: "PodsReadyTimeout" in str(play.workloads()), READY_TIMEOUT + 15)
    play.kubelet.unready = False


def delete_workload(play, random):
    for workload in play.workloads():
        play.judge.asked_to_go.add(uid(workload))
        play.do(play.client.delete, "workloads", play.namespace, name(workload))


def lose_workload(play, random):
    """It vanishes under a group that lacks a pod, and so Kueue does not stop the others."""
    play.do(play.kubelet.end, play.pods()[0], 1)
    for workload in play.workloads():
        change = {"metadata": {"finalizers": None}}
        play.do(play.client.patch, "workloads", play.namespace, name(workload), change)
    delete_workload(play, random)


def evict_group(play, random):
    for policy in ("HoldAndDrain", "None"):
        change = {"spec": {"stopPolicy": policy}}
        play.do(play.client.patch, "clusterqueues", "", play.namespace, change)
        play.until(lambda: all(deleted(pod) or not runs(pod) for pod in play.pods()), 10)


def _set_local_queue(play, policy):
    change = {"spec": {"stopPolicy": policy}}
    play.do(play.client.patch, "localqueues", play.namespace, QUEUE, change)


def drain_queue(play, random):
    """The LocalQueue is drained, and resumed just as a kubelet is done with a pod that exited 0.

    A release would come at that moment too, so it races with the admission.
    """
    ran = {uid(pod) for pod in play.pods() if runs(pod)}

    def is_done_with_one():
        left = [pod for pod in play.pods() if uid(pod) in ran]
        done = [pod for pod in left if pod["metadata"].get("deletionGracePeriodSeconds") == 0]
        return len(done) == len(left) or any(phase(pod) == "Succeeded" for pod in done)

    _set_local_queue(play, "HoldAndDrain")
    play.until(is_done_with_one, 20, every=0.01)
    _set_local_queue(play, "None")


def drain_queue_briefly(play, random):
    """The LocalQueue is drained, and resumed two seconds after the pods have stopped."""
    _set_local_queue(play, "HoldAndDrain")
    play.until(lambda: not any(phase(pod) == "Running" for pod in play.pods()), 10, every=0.01)
    time.sleep(2)
    _set_local_queue(play, "None")


def delete_each(play, random):
    for pod in sorted(play.pods(), key=lambda pod: (len(name(pod)), name(pod))):
        play.do(play.client.delete, "pods", play.namespace, name(pod))
        time.sleep(0.25)  # so that they stop in this order


def refuse_pods(play):
    """Gives what waits until the time is up, and then lets pods be made again."""
    quota = {"hard": {"pods": 0}, "scopes": ["NotTerminating"]}
    play.create("ResourceQuota", play.namespace, "full", quota)
    play.until(lambda: play.client.get("resourcequotas", play.namespace, "full")["status"], 5)
    play.note("pods are refused")

    def end():
        time.sleep(play.life.refused_for)
        play.do(play.client.delete, "resourcequotas", play.namespace, "full")
        time.sleep(1)
        play.note("pods are no longer refused")
        end_the_backoff(play)

    return end


def end_the_backoff(play):
    """A controller whose pods were refused waits as long again. Any change ends that."""
    change = {"metadata": {"annotations": {"waited": str(time.time())}}}
    for resource in ("replicasets", "statefulsets"):
        for owner in play.do(play.client.items, resource, play.namespace):
            play.do(play.client.patch, resource, play.namespace, name(owner), change)


def _change_owner(play, random, template):
    resource, owner, *_ = random.choice(play.owners)
    play.do(play.change, resource, owner, {"spec": {"template": template}})


def rollout(play, random):
    _change_owner(play, random, {"metadata": {"annotations": {"version": str(random.random())}}})


def resize(play, random):
    containers = [{"name": "main", "resources": {"requests": {"cpu": "30m"}}}]
    _change_owner(play, random, {"spec": {"containers": containers}})


def scale(play, random):
    resource, owner, replicas, _ = random.choice(play.owners)
    other = random.choice((0, replicas - 1, replicas + 1))
    for count in (other, replicas)[: 1 + play.life.undone]:
        play.do(play.change, resource, owner, {"spec": {"replicas": count}})
        time.sleep(random.choice((1, 6)))


def pause(play, random):
    resource, owner, replicas, _ = play.owners[0]
    for count, seconds in ((0, 20), (replicas, 0)):
        play.do(play.change, resource, owner, {"spec": {"replicas": count}})
        time.sleep(seconds)


def half_a_rollout(play, random):
    """What the controller manager has done if it leaves before it scales the new ReplicaSet up."""
    rollout(play, random)
    for old in play.client.items("replicasets", play.namespace):
        play.do(play.change, "replicasets", name(old), {"spec": {"replicas": 0}})
    delete_each(play, random)


def restart_kueue(play, random):
    play.arena.restart("kueue")


def restart_podfinalizer(play, random):
    play.arena.restart("releaser")


def happen(event, play, random):
    play.note(event)
    globals()[event.replace("-", "_")](play, random)
