"""Turns the API server's objects into the structs of `objects`.

Any tenant can write these objects. So whatever an object holds, the result is small. An object
that cannot be read becomes the value that releases the least, with a complaint.
"""

from podfinalizer.kueue.decode.others import labelled_namespace, namespace, node, owner, pod_event
from podfinalizer.kueue.decode.pods import pod
from podfinalizer.kueue.decode.workloads import group_workload, workload

__all__ = [
    "group_workload",
    "labelled_namespace",
    "namespace",
    "node",
    "owner",
    "pod",
    "pod_event",
    "workload",
]
