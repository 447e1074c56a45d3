"""What no random world has. Each asks `explain`, follows its cure, and sees Kueue go on."""

import json

from podfinalizer.sandbox import SandboxError, objects
from podfinalizer.sandbox.kubelet import KubeletStandIn
from podfinalizer.sandbox.objects import IMAGE, KUEUE
from tests.campaign.futures import Future, prepare
from tests.campaign.mirror import holds, name
from tests.campaign.worlds import Work, World
from tests.support.command import podfinalizer, tuned
from tests.support.shipped import run_printed

_IMPATIENT = tuned(explain__status__PATIENCE=2)


def _world(title, flavor="any"):
    quota = {"name": flavor, "resources": [{"name": "cpu", "nominalQuota": 2}]}
    groups = [{"coveredResources": ["cpu"], "flavors": [quota]}]
    cluster = {"namespaceSelector": {}, "resourceGroups": groups}
    local = {"kind": "LocalQueue", "metadata": {"name": "team"}, "spec": {"clusterQueue": title}}
    queue = {"kind": "ClusterQueue", "metadata": {"name": title}, "spec": cluster}
    return World(title, [title], [("clusterqueues", "", queue), ("localqueues", title, local)], [])


def _job(future, job, labels=(), managed_by=None, **metadata):
    container = {"name": "main", "image": IMAGE, "resources": {"requests": {"cpu": 2}}}
    pod = {"metadata": metadata, "spec": {"restartPolicy": "Never", "containers": [container]}}
    about = {"name": job, "labels": {KUEUE + "queue-name": "team", **dict(labels)}}
    body = {"kind": "Job", "metadata": about, "spec": {"template": pod, "managedBy": managed_by}}
    future.world.work.append(Work(future.world.name, job, "job", [body]))
    future.client.create("jobs", future.world.name, body)


def _told(future, subject, diagnosis, words):
    """The advice, once `explain SUBJECT` has this trouble."""
    said = []

    def names_it():
        flags = ("explain", subject, "-ojson", "-n", future.world.name)
        result = podfinalizer(*flags, program=_IMPATIENT, KUBECONFIG=future.arena.kubeconfig)
        said[:] = json.loads(result.stdout or "{}").get("diagnoses", [result.stderr])
        return any(type(it) is dict and it["name"] == diagnosis and it["inTrouble"] for it in said)

    assert future.until(names_it, 60), said
    assert (said[0]["name"], words in json.dumps(said[0])) == (diagnosis, True), said
    return said[0]


def _paste(future, advice):
    return run_printed(future.arena.kubeconfig, advice["command"])


def _await(future, work, condition="Admitted"):
    assert future.until(lambda: holds(future.workloads().get(work, {}), condition), 60), condition


def _configure(future, **settings):
    future.arena.kueue.settings = settings
    future.arena.prepare("alone")


def no_pods(future):
    _job(future, "idle", managed_by="example.com/nobody")
    _await(future, "idle")
    _job(future, "next")
    _paste(future, _told(future, "job/idle", "no-pods", "describe job.batch/idle")["otherwise"])
    _await(future, "next")


def not_starting(future):
    _job(future, "slow")
    assert "Pending" in _paste(future, _told(future, "job/slow", "not-starting", "not starting"))


def out_of_time(future):
    _job(future, "long", {KUEUE + "max-exec-time-seconds": "10"})
    _await(future, "long", "Evicted")
    assert future.until(lambda: "long" in future.waiting(), 30)
    _paste(future, _told(future, "job/long", "deactivated", "MaximumExecutionTimeExceeded"))
    _await(future, "long")


def no_nodes(future):
    client, title = future.client, future.world.name
    client.roots["topologies"] = client.roots["workloads"]
    levels = {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}
    future.create(
        "topologies", "", {"kind": "Topology", "metadata": {"name": title}, "spec": levels}
    )
    spec = {"nodeLabels": {"pool": title}, "topologyName": title}
    future.create(
        "resourceflavors", "", {"kind": "ResourceFlavor", "metadata": {"name": title}, "spec": spec}
    )
    _job(future, "wide", annotations={KUEUE + "podset-required-topology": "kubernetes.io/hostname"})
    _paste(future, _told(future, "job/wide", "inadmissible", "add nodes"))
    KubeletStandIn(client).register_node(title)
    room = {"status": {"allocatable": {"cpu": 4, "pods": 10}, "capacity": {"cpu": 4, "pods": 10}}}
    client.patch("nodes", "", title, room, "status")
    labels = {"pool": title, "kubernetes.io/hostname": title}
    client.patch("nodes", "", title, {"metadata": {"labels": labels}})
    _await(future, "wide")


def kueue_down(future):
    _job(future, "first")
    _await(future, "first")
    _job(future, "second")
    assert future.until(lambda: "more needed" in str(future.workloads()), 30)
    future.arena.kueue.remove()
    groups = future.world.queues[0][2]["spec"]["resourceGroups"]
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = 4
    future.client.patch(
        "clusterqueues", "", future.world.name, {"spec": {"resourceGroups": groups}}
    )
    _told(future, "job/second", "kueue-stalled", "rollout restart")
    _configure(future)  # which restarts it
    _await(future, "second")


def no_queue_name(future):
    names = ["default", future.world.name]  # the harness probes Kueue in the first
    rule = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}
    only_here = {"matchExpressions": [rule]}
    _configure(future, manageJobsWithoutQueueName=True, managedJobsNamespaceSelector=only_here)
    template = {"metadata": {"labels": {}}, "spec": objects.pod_template("", 2)["spec"]}
    future.create("statefulsets", future.world.name, objects.statefulset("web", template, 2))
    _paste(future, _told(future, "sts/web", "inadmissible", "label statefulset.apps/web"))
    _await(future, "web")
    future.rest()


def succeeded_pod(future):
    """Under Kueue's time-out the first group is evicted, and with the cure the second is not."""
    for group, timeout in (("short", "15s"), ("off", "0s")):
        ready = {"timeout": "15s", "recoveryTimeout": timeout, "blockAdmission": False}
        _configure(future, waitForPodsReady=ready)
        for each in "ab":
            pod = objects.named(f"{group}-{each}", objects.pod_template(group, 2))
            future.client.create("pods", future.world.name, pod)
        _await(future, group)
        future.rest()
        future.run(future.mirror.get("pods", future.world.name, f"{group}-a"), "Succeeded")
        _told(future, f"{group}-b", "not-ready", "0s switches it off")
        evicted = future.until(lambda g=group: holds(future.workloads()[g], "Evicted"), 30)
        assert evicted == (timeout != "0s")
        if evicted:
            _told(future, f"{group}-a", "no-replacement", "had been ready")
            future.client.delete("workloads", future.world.name, name(future.workloads()[group]))


INCIDENTS = no_pods, not_starting, out_of_time, no_nodes, kueue_down, no_queue_name, succeeded_pod


def tell(arena):
    """Gives whether each held. They go one by one, since some restart Kueue."""
    prepare(arena)
    failed = 0
    for incident in INCIDENTS:
        title = incident.__name__.replace("_", "-")
        try:
            with Future(arena, _world(title, title if incident is no_nodes else "any")) as future:
                incident(future)
            print(f"{title}: holds")
        except (SandboxError, AssertionError) as error:
            failed += 1
            print(f"{title}: FAILS: {error!r}")
    return not failed
