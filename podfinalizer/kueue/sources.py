"""One look at a cluster, for `explain`."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from podfinalizer.core.survey import Found, Survey
from podfinalizer.kube.errors import ApiError
from podfinalizer.kueue import decode
from podfinalizer.kueue.cache import ALL_NAMESPACES
from podfinalizer.kueue.cluster import Cluster


def from_cluster(cluster: Cluster, namespaces: Sequence[str]) -> Survey:
    """Pods that cannot be read are an ApiError, and anything else is a warning."""
    objects: list[Found] = []
    unknown, warnings = set(), []
    for namespace in namespaces or [ALL_NAMESPACES]:
        pods, workloads, *others = cluster.resources(namespace)
        # Both with what the controller drops: it shows which pods have vanished.
        objects += cluster.look(replace(pods, decoder=partial(decode.pod, keep_all=True)))
        for resource in [
            replace(workloads, decoder=decode.workload),
            *others,
            cluster.replica_sets(namespace),
        ]:
            try:
                objects += list(cluster.look(resource))
            except ApiError as error:
                unknown.add((resource.name, namespace))
                warnings.append(f"cannot read {resource.name.title()}: {error}; {error.cure}")
    return Survey(objects, frozenset(unknown), warnings)
