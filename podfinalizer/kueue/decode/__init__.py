"""Turns the API server's objects into the structs of `objects`.

Any tenant can write these objects. So whatever an object holds, the result is small. An object
that cannot be read becomes the value that releases the least, with a complaint.
"""

from podfinalizer.kueue.decode.others import event, labelled_namespace, namespace, node, owner
from podfinalizer.kueue.decode.pods import pod
from podfinalizer.kueue.decode.workloads import group_workload, workload

__all__ = [
    "event",
    "group_workload",
    "labelled_namespace",
    "namespace",
    "node",
    "owner",
    "pod",
    "workload",
]
