"""Makes a random world of queues and of work for them, from a seed. All its names are its own."""

from dataclasses import dataclass
from random import Random

from podfinalizer.sandbox.objects import IMAGE, KUEUE

GPU = "example.com/gpu"
PRIORITIES = {"low": -10, "high": 10, "urgent": 100}
_POLICIES = ("Never", "Never", "LowerPriority")


@dataclass(frozen=True)
class Work:
    """A Job, a single pod, or the pods of a group."""

    namespace: str
    name: str
    kind: str
    objects: list


@dataclass(frozen=True)
class World:
    name: str
    namespaces: list
    queues: list  # each as its resource, its namespace and its body
    work: list
    growth: tuple = ()  # an elastic Job's namespace, name and new size, and the Work that follows


def world_of(seed):
    dice, name = Random(f"world {seed}"), f"w{seed}"
    flavors = [_flavor(dice, f"{name}-f{n}", n) for n in range(dice.randint(1, 3))]
    names = [_name(each) for each in flavors]
    cohorts = _cohorts(dice, name, names)
    queues = [("resourceflavors", "", each) for each in flavors]
    # A Cohort that is named needs no object.
    queues += [("cohorts", "", each) for each in cohorts if each["spec"] or dice.random() < 0.5]
    namespaces = [f"{name}-t{n}" for n in range(dice.randint(1, 3))]
    for namespace in namespaces:
        cohort = _name(dice.choice(cohorts)) if cohorts and dice.random() < 0.9 else ""
        local = _object("LocalQueue", "team", clusterQueue=namespace)
        queues += [("clusterqueues", "", _cluster_queue(dice, namespace, cohort, names))]
        queues += [("localqueues", namespace, local)]
    work = []
    for number in range(dice.randint(5, 10)):
        # Kueue parks a Workload that equals a refused one, without looking at it.
        like = dice.randrange(number + 1) if dice.random() < 0.25 else number
        work.append(_work(Random(f"{seed} {like}"), f"x{number}", namespaces, len(flavors)))
    return World(name, namespaces, queues, work)


def work_of(workload):
    """Kueue names a Job's Workload `job-NAME-HASH`, and a group's after the group."""
    return workload.split("-")[1] if "-" in workload else workload


def _name(found):
    return found["metadata"]["name"]


def _object(kind, name, **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": spec}


def _flavor(dice, name, number):
    spec = {"nodeLabels": {"model": str(number)}} if dice.random() < 0.7 else {}
    if dice.random() < 0.3:
        effect = dice.choice(["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"])
        spec["nodeTaints"] = [{"key": "spot", "value": "yes", "effect": effect}]
        spec["tolerations"] = [{"key": "spot", "operator": "Exists"}] * (dice.random() < 0.2)
    return _object("ResourceFlavor", name, **spec)


def _quotas(dice, flavors, has_parent, least=0):
    def resource(name, nominal):
        found = {"name": name, "nominalQuota": nominal}
        if has_parent and dice.random() < 0.3:
            found["borrowingLimit"] = dice.randint(0, 4)
        if has_parent and dice.random() < 0.3:
            found["lendingLimit"] = dice.randint(0, nominal)
        return found

    return [
        {
            "name": each,
            "resources": [
                resource(GPU, dice.randint(least, 8)),
                resource("cpu", dice.randint(6, 24)),
            ],
        }
        for each in flavors
    ]


def _groups(quotas):
    return [{"coveredResources": [GPU, "cpu"], "flavors": quotas}]


def _cohorts(dice, world, flavors):
    found = []
    for number in range(dice.choice([0, 1, 1, 2, 3])):
        spec = {"parentName": _name(dice.choice(found))} if found else {}
        if dice.random() < 0.4:
            spec["resourceGroups"] = _groups(_quotas(dice, flavors, has_parent=bool(spec)))
        found.append(_object("Cohort", f"{world}-c{number}", **spec))
    if len(found) > 1 and dice.random() < 0.06:
        found[0]["spec"]["parentName"] = _name(found[-1])
    return found


def _cluster_queue(dice, name, cohort, flavors):
    flavors = dice.sample(flavors, dice.randint(1, len(flavors)))
    flavors += [f"{name}-missing"] * (dice.random() < 0.03)
    reclaim = dice.choice([*_POLICIES, "Any"])
    preemption = {
        "withinClusterQueue": dice.choice([*_POLICIES, "LowerOrNewerEqualPriority"]),
        "reclaimWithinCohort": reclaim,
        "borrowWithinCohort": {"policy": "Never" if reclaim == "Never" else dice.choice(_POLICIES)},
    }
    selector = dice.choice([{}] * 25 + [None, {"matchLabels": {"team": "other"}}])
    spec = {
        "queueingStrategy": dice.choice(["BestEffortFIFO", "StrictFIFO"]),
        "preemption": preemption,
        "flavorFungibility": {"whenCanBorrow": dice.choice(["MayStopSearch", "TryNextFlavor"])},
        "resourceGroups": _groups(_quotas(dice, flavors, bool(cohort), least=0 if cohort else 4)),
        "namespaceSelector": {"matchLabels": {"team": name}} if dice.random() < 0.2 else selector,
        "stopPolicy": "Hold" if dice.random() < 0.05 else "None",
    }
    return _object("ClusterQueue", name, **spec, **({"cohortName": cohort} if cohort else {}))


def pod_spec(dice, flavors, cpu=1):
    def container(name, gpus, **fields):
        resources = {"limits": {GPU: gpus} if gpus else {}, "requests": {"cpu": cpu}}
        return {"name": name, "image": IMAGE, "resources": resources, **fields}

    spec = {
        "restartPolicy": "Never",
        "containers": [container("main", dice.choice([0, 1, 1, 2, 2, 3, 4]))],
    }
    model = str(dice.randrange(flavors + 1) if dice.random() < 0.2 else dice.randrange(flavors))
    if dice.random() < 0.02:
        spec["containers"][0]["resources"]["limits"]["example.com/fpga"] = 1
    if dice.random() < 0.15:
        sidecar = {"restartPolicy": "Always"} if dice.random() < 0.5 else {}
        spec["initContainers"] = [container("first", dice.randint(1, 4), **sidecar)]
    if dice.random() < 0.6:
        spec["tolerations"] = [{"key": "spot", "value": dice.choice(["yes"] * 5 + ["no"])}]
    if dice.random() < 0.15:
        spec["nodeSelector"] = {dice.choice(["model", "model", "zone"]): model}
    elif dice.random() < 0.15:
        rule = {"key": "model", "operator": dice.choice(["In", "NotIn", "Gt"]), "values": [model]}
        required = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
        spec["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
        }
    return spec


def _work(dice, name, namespaces, flavors):
    namespace, kind = dice.choice(namespaces), dice.choice(["job", "job", "pod", "group"])
    labels = {KUEUE + "queue-name": "team" if dice.random() < 0.97 else dice.choice(["teams", "x"])}
    if dice.random() < 0.4:
        labels[KUEUE + "priority-class"] = dice.choice(list(PRIORITIES))
    metadata = {"name": name, "labels": labels}
    if kind == "pod":
        return Work(
            namespace, name, kind, [{"metadata": metadata, "spec": pod_spec(dice, flavors)}]
        )
    if kind == "job":
        size = dice.choice([1, 1, 2, 3])
        if size > 1 and dice.random() < 0.2:
            metadata["annotations"] = {KUEUE + "job-min-parallelism": "1"}
        spec = {"parallelism": size, "template": {"spec": pod_spec(dice, flavors)}}
        return Work(namespace, name, kind, [{"kind": "Job", "metadata": metadata, "spec": spec}])
    roles = [pod_spec(dice, flavors, f"{1000 + n}m") for n in range(dice.randint(2, 3))]
    specs = [*roles, *[roles[-1]] * (dice.random() < 0.3)]
    metadata["labels"] = labels | {KUEUE + "pod-group-name": name}
    metadata["annotations"] = {KUEUE + "pod-group-total-count": str(len(specs))}
    pods = [
        {"metadata": metadata | {"name": f"{name}-{n}"}, "spec": s} for n, s in enumerate(specs)
    ]
    return Work(namespace, name, kind, pods)
