"""Finds the queues that `explain` was asked about."""

from collections.abc import Sequence

from podfinalizer.commands import names
from podfinalizer.commands.errors import BadInput
from podfinalizer.explain.queue_view import QueueView, view_of
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.scheduling.backlog import Backlog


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
