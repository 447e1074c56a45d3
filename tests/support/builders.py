"""Short ways to write the model's pods, Workloads and groups. A pod's UID is its name."""

from msgspec.structs import replace

from podfinalizer.core.group import Group
from podfinalizer.explain.job import CreationFailure, Job
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import GroupKey, Pod, Traits
from podfinalizer.objects.versions import KueueVersion
from podfinalizer.objects.workloads import Workload

KUEUE = KueueVersion((0, 19, 2))
NOW = 10_000.0
KEY = GroupKey("ml", "g")


def running(name, **fields):
    defaults = {"uid": name, "group": "g", "role": "main", "phase": "Running", "node": "node-1"}
    fields = {**defaults, "has_finalizer": True, **fields}
    traits = Traits(**{key: fields.pop(key) for key in Traits.__struct_fields__ if key in fields})
    return Pod("ml", name, traits=traits, **fields)


def stopping(name, **fields):
    return running(name, **{"deleted_at": NOW + 30, "in_grace_period": True, **fields})


def succeeded(name, **fields):
    return running(name, phase="Succeeded", **fields)


def failed(name, **fields):
    return running(name, phase="Failed", **fields)


def withdrawn(name, **fields):
    return running(name, **{"phase": "Pending", "node": "", "deleted_at": NOW, **fields})


def exited(name, **fields):
    """A serving pod that was deleted and exited 0, and that its kubelet is done with."""
    return succeeded(name, **{"serving": True, "deleted_at": NOW, **fields})


def workload(size=1, owners="", **fields):
    defaults = {"roles": (("main", size),), "made_for_group": True}
    return Workload("ml", "g", owner_uids=owners, **{**defaults, **fields})


def controller(name="replicaset/r", replicas=2, **fields):
    return Owner("ml", name, **{"group": "g", "replicas": replicas, **fields})


def group(*pods, workload=None, **fields):
    return Group(pods[0].key if pods else KEY, pods, workload, **{"kueue": KUEUE, **fields})


def job(*pods, owners=(), nodes=(), from_cache=True, **fields):
    """The same group, as a diagnosis sees it."""
    failing = (owner for owner in owners if owner.failure)
    failures = tuple(CreationFailure(o.name, o.failure.message, o.failure.since) for o in failing)
    found = Job.of(group(*pods, **fields), from_cache)
    return replace(found, owners=owners, nodes=nodes, failures=failures)
