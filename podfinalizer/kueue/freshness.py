"""Direct reads, and for how long a release may depend on their answers."""

from collections.abc import Callable, Iterable
from typing import Protocol

from podfinalizer.kueue.deployment import FoundKueue
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.workloads import Workload

LIFETIME = 10.0


class Reader(Protocol):
    """Reads from the API server, and from no cache. None is proof of absence; any doubt raises."""

    def read_workload(self, key: GroupKey) -> Workload | None: ...
    def read_namespace(self, name: str) -> Namespace | None: ...
    def read_owner(self, namespace: str, owner: str) -> Owner: ...
    def find_kueue(self) -> FoundKueue: ...
    def read_pod(self, namespace: str, name: str) -> Pod | None: ...
    def list_pods(self, namespace: str, on_page: Callable[[], None]) -> Iterable[Pod]: ...


def good_until(asked_at: float, answered_at: float) -> float:
    """Return when an answer expires."""
    # A slow answer is good for a while too, or a slow server would stop every release.
    return max(asked_at + LIFETIME, answered_at + LIFETIME / 2)


def is_still_held(reader: Reader, pod: Pod) -> bool:
    """Return True if the pod still has the finalizer, and is still live if it was."""
    found = reader.read_pod(pod.namespace, pod.name)
    if found is None or found.uid != pod.uid:
        return False
    return found.has_finalizer and (found.live or not pod.live)
