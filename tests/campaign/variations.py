"""Adds Kueue's settings, topologies, LimitRanges, checks, elastic Jobs and overhead to a world."""

import copy
import dataclasses
from random import Random

from podfinalizer.sandbox.objects import IMAGE, KUEUE
from tests.campaign.worlds import GPU, Work, world_of

SHARING = 15  # so many worlds in a row share one configuration, since a new one needs a restart
_BLOCKS_ADMISSION_EVERY = 45
FPGA = "example.com/fpga"
RACK = "example.com/rack"
_HOST = "kubernetes.io/hostname"


def batch_of(seed):
    """A batch's worlds are played side by side, which blockAdmission does not allow."""
    return seed // SHARING, seed % _BLOCKS_ADMISSION_EVERY == 0


def settings_of(seed, version, can_ignore_undeclared):
    """Return the part of Kueue's configuration that is drawn."""
    dice = Random(f"settings {seed // SHARING}")
    as_gpus = {"input": FPGA, "strategy": "Replace", "outputs": {GPU: 2}}
    choices = [
        {},
        {},
        {"excludeResourcePrefixes": ["example.com/f"]},
        {"transformations": [as_gpus]},
    ]
    if can_ignore_undeclared:
        choices.append({"quotaCheckStrategy": "IgnoreUndeclared"})
    settings = {"resources": dice.choice(choices)}
    switch = {"enable": True} if version == "v1beta1" else {}
    if dice.random() < 0.25:
        settings["fairSharing"] = switch | {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}
    if seed % _BLOCKS_ADMISSION_EVERY == 0:
        settings["waitForPodsReady"] = switch | {"timeout": "1h", "blockAdmission": True}
    return settings


def wide_world_of(seed):
    world = copy.deepcopy(world_of(seed))
    dice = Random(f"wide {seed}")
    for work in world.work:
        if dice.random() < 0.08:
            for spec in pod_specs(work):
                spec["containers"][0]["resources"]["limits"][FPGA] = 1
    if dice.random() < 0.2:
        _add_a_limit_range(dice, world)
    if dice.random() < 0.15:
        _add_a_check(dice, world)
    if dice.random() < 0.25:
        _add_a_topology(dice, world)
    if dice.random() < 0.15:
        world = _with_an_elastic_job(dice, world)
    if dice.random() < 0.25:
        _add_a_runtime_class(dice, world)
    return world


def pod_specs(work):
    return [body["spec"].get("template", body)["spec"] for body in work.objects]


def _object(kind, name, **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": spec}


def _add_a_limit_range(dice, world):
    """Each container that names no GPU gets one or two."""
    gpus = {GPU: dice.randint(1, 2)}
    limits = [{"type": "Container", "default": gpus, "defaultRequest": gpus}]
    namespace = dice.choice(world.namespaces)
    world.queues.append(("limitranges", namespace, _object("LimitRange", "gpus", limits=limits)))


def _add_a_runtime_class(dice, world):
    """Its overhead is large enough to decide. Its toleration reaches only the pods that exist."""
    body = {"kind": "RuntimeClass", "metadata": {"name": world.name}, "handler": "runc"}
    body["overhead"] = {"podFixed": {"cpu": dice.randint(2, 7)}}
    body["scheduling"] = {"tolerations": [{"key": "spot", "operator": "Exists"}]}
    world.queues.insert(0, ("runtimeclasses", "", body))
    for work in world.work:
        if "-t" in work.namespace and dice.random() < 0.3:
            for spec in pod_specs(work):
                spec["runtimeClassName"] = world.name


def _add_a_check(dice, world):
    check = _object("AdmissionCheck", world.name, controllerName="example.com/budget")
    check["status"] = {"active": dice.random() < 0.7}
    queue = dice.choice([body for resource, _, body in world.queues if resource == "clusterqueues"])
    queue["spec"]["admissionChecksStrategy"] = {"admissionChecks": [{"name": world.name}]}
    world.queues.insert(0, ("admissionchecks", "", check))


def _add_a_team(dice, world, suffix, flavor, gpus):
    """Add a namespace with a queue of its own, and return its name."""
    namespace = f"{world.name}-{suffix}"
    resources = [{"name": GPU, "nominalQuota": gpus}]
    queue = _object(
        "ClusterQueue",
        namespace,
        namespaceSelector={},
        queueingStrategy=dice.choice(["BestEffortFIFO", "StrictFIFO"]),
        resourceGroups=[
            {"coveredResources": [GPU], "flavors": [{"name": flavor, "resources": resources}]}
        ],
    )
    world.namespaces.append(namespace)
    world.queues.append(("clusterqueues", "", queue))
    world.queues.append(
        ("localqueues", namespace, _object("LocalQueue", "team", clusterQueue=namespace))
    )
    return namespace


def _job(namespace, name, size, gpus, annotations=None, of_pods=None, **pod):
    container = {"name": "main", "image": IMAGE, "resources": {"limits": {GPU: gpus}}}
    spec = {"restartPolicy": "Never", "containers": [container], **pod}
    metadata = {
        "name": name,
        "labels": {KUEUE + "queue-name": "team"},
        "annotations": annotations or {},
    }
    template = {"metadata": {"annotations": of_pods or {}}, "spec": spec}
    body = {
        "kind": "Job",
        "metadata": metadata,
        "spec": {"parallelism": size, "template": template},
    }
    return Work(namespace, name, "job", [body])


def _add_a_topology(dice, world):
    levels = [{"nodeLabel": RACK}, {"nodeLabel": _HOST}]
    pool = {"pool": world.name}
    flavor = _object(
        "ResourceFlavor", f"{world.name}-racks", nodeLabels=pool, topologyName=world.name
    )
    world.queues.append(("topologies", "", _object("Topology", world.name, levels=levels)))
    world.queues.append(("resourceflavors", "", flavor))
    is_tainted = dice.random() < 0.25
    for number in range(dice.randint(1, 4)):
        world.queues.append(
            (
                "nodes",
                "",
                node(world.name, str(number), number // 2, dice.randint(2, 4), is_tainted),
            )
        )
    namespace = _add_a_team(dice, world, "n", f"{world.name}-racks", dice.randint(6, 16))

    size, gpus = 1, 1
    for number in range(dice.randint(2, 4)):
        if number == 0 or dice.random() < 0.6:  # otherwise it is the last one with another level
            size, gpus = dice.randint(1, 3), dice.randint(1, 3)
        level = dice.choice([RACK, RACK, RACK, _HOST, _HOST, "example.com/hall"])
        request = {
            KUEUE + f"podset-{dice.choice(['required', 'required', 'preferred'])}-topology": level
        }
        tolerations = [{"key": "spot", "operator": "Exists"}] * (dice.random() < 0.6)
        world.work.append(
            _job(namespace, f"n{number}", size, gpus, None, request, tolerations=tolerations)
        )


def node(world, suffix, rack, gpus, is_tainted=False):
    name = f"{world}-{suffix}"
    room = {GPU: gpus, "pods": 50}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {"pool": world, RACK: str(rack), _HOST: name}},
        "spec": {"taints": [{"key": "spot", "effect": "NoSchedule"}] * is_tainted},
        "status": {"allocatable": room, "capacity": room},
    }


def _with_an_elastic_job(dice, world):
    """One Job runs beside it and one comes after it has grown."""
    namespace = _add_a_team(dice, world, "e", "any", 6)
    world.work.append(_job(namespace, "e0", 2, 1, {KUEUE + "elastic-job": "true"}))
    world.work.append(_job(namespace, "e1", 1, dice.randint(1, 4)))
    growth = namespace, "e0", dice.randint(3, 9), _job(namespace, "e2", 1, 1)
    return dataclasses.replace(world, growth=growth)
