"""The one write. The controller and the command line both release pods through here."""

import structlog

from podfinalizer.core.releases import Release
from podfinalizer.kube.errors import ApiError
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.objects.pods import Pod, stuck_for

RELEASED = "FinalizerReleased"  # the reason of its Event
LAST_OWNER_COST = "the group loses its Workload, and with it its quota and its place in the queue"

log = structlog.get_logger()


def write(cluster: Cluster, release: Release, send_by: float, dry_run: bool) -> bool:
    """Send the patch and log it. Return False if the pod had vanished. Raises ApiError."""
    try:
        found = dry_run or cluster.release(release.pod, send_by=send_by)
    except BaseException as error:
        record_failure(release, error)
        raise
    if found:
        record(cluster, release, dry_run)
    else:
        log.info("already gone", **about(release.pod), rule=release.rule)
    return found


def record_failure(release: Release, error: BaseException | None) -> None:
    """Log a patch with no known success. Unlike a warning, this line is never held back.

    `error` is None if the answer is still awaited.
    """
    api_error = error if isinstance(error, ApiError) else None
    if api_error and api_error.was_not_applied:
        event = "not released"
    elif error:
        event = "sent, but the outcome is not known"
    else:
        event = "sent, but stopped before the answer"
    log.info(
        event,
        **about(release.pod),
        rule=release.rule,
        last_owner=release.last_owner,
        code=api_error.code if api_error else None,
        cause=api_error.message if api_error else None,
    )


def record(cluster: Cluster, release: Release, dry_run: bool = False) -> None:
    pod = release.pod
    workload = release.workload
    stuck = stuck_for(pod, cluster.api.server_time())
    log.info(
        "would release" if dry_run else "released",
        **about(pod),
        rule=release.rule,
        last_owner=release.last_owner,
        phase=pod.phase or None,
        eviction=_eviction(release),
        stuck_seconds=None if stuck is None else int(stuck),
        workload_uid=workload.uid if workload else None,
        cluster_queue=(workload.cluster_queue or None) if workload else None,
        local_queue=(workload.queue or None) if workload else None,
        user=release.user or None,
        **({"cost": LAST_OWNER_COST} if release.last_owner else {}),
    )


def about(pod: Pod) -> dict[str, str]:
    return {"namespace": pod.namespace, "pod": pod.name, "uid": pod.uid, "group": pod.group}


def _eviction(release: Release) -> str | None:
    pod = release.pod
    workload = release.workload
    if pod.marked_evicted:
        return pod.termination_reason
    if workload and workload.eviction:
        return workload.eviction
    return "EvictionByEvictionAPI" if pod.drained else None
