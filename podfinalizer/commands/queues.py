"""Finds the queues that `explain` was asked about."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from podfinalizer.commands import names
from podfinalizer.commands.errors import BadInput, Failed
from podfinalizer.explain.queue_view import QueueView, view_of
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.scheduling.backlog import Backlog

if TYPE_CHECKING:  # a dump is explained without importing the client
    from podfinalizer.kueue.cluster import Cluster


def read_cluster(cluster: "Cluster", namespaces: Sequence[str]) -> ClusterSnapshot:
    """Read the queues and the Workloads. Who may not read all gets those of these namespaces."""
    from podfinalizer.commands.reading import read_the_queues
    from podfinalizer.kueue import extras, sources

    namespaces = namespaces or [cluster.api.namespace]
    snapshot = sources.read_kueue_version(cluster) + read_the_queues(cluster, namespaces)
    snapshot += sources.read_neighbours(cluster, snapshot) + extras.read_configuration(cluster)
    if not snapshot.has_every("workloads"):
        snapshot += sources.from_cluster(cluster, namespaces, with_pods=False)
    if failure := next((warning for warning in snapshot.warnings if warning.failed), None):
        raise Failed(failure.text)
    return snapshot


def views(asked: str, namespaces: Sequence[str], snapshot: ClusterSnapshot) -> list[QueueView]:
    """Return a view of the ClusterQueue, or one of each LocalQueue of that name."""
    kind, _, name = asked.partition("/")
    queues = snapshot.queues
    backlog = Backlog.of(snapshot)
    if kind == "localqueue":
        local = [
            found
            for found in queues.local.values()
            if not namespaces or found.namespace in namespaces
        ]
        known = {found.name for found in local}
        found_views = [
            view_of(found.cluster_queue, found, backlog) for found in local if found.name == name
        ]
    else:
        # One who may not read ClusterQueues can still see their own share of one.
        known = {*queues.cluster, *(found.cluster_queue for found in queues.local.values())}
        found_views = [view_of(name, None, backlog)] if name in known else []
    if not found_views:
        raise BadInput(names.no_queue(asked, known))
    return found_views
