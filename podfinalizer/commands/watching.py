"""Looks at one job again whenever something that it depends on has changed."""

import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from podfinalizer.commands import names
from podfinalizer.commands.errors import BadInput, Failed
from podfinalizer.commands.explain import Look, insist
from podfinalizer.commands.focus import Focus
from podfinalizer.commands.reading import at_cluster, locate
from podfinalizer.controller.settings import Settings
from podfinalizer.explain.report import Report, reports_on
from podfinalizer.kube.informer import PERMISSION_POLL
from podfinalizer.kueue.watched import WatchedCluster

APPEARS_WITHIN = 10.0  # a Deployment that was just applied has no pod yet
_SHORTEST_PAUSE = 0.2  # changes come in bursts
_IDLE_SHARE = 3  # it rests this many times as long as it has worked


def looks(
    cluster: WatchedCluster,
    settings: Settings,
    focus: Focus,
    may_narrow: bool,
    warn: Callable[[str], None],
) -> Iterator[tuple[Look, list[Report]]]:
    """Yield the job's reports without end. They are empty once the job has been deleted."""
    settings = replace(
        settings, namespaces=tuple(settings.namespaces or locate(cluster, focus.owner, may_narrow))
    )
    seen_at = time.monotonic()
    has_been_seen = False
    is_cut_off = False
    while True:
        cluster.changed.clear()
        began = time.thread_time()
        look = _look_if_in_sync(cluster, settings, focus, may_narrow, has_been_seen)
        if look is None and not is_cut_off:
            warn("lost touch with the API server; the watch goes on once it is back")
        is_cut_off = look is None
        timeout = 1.0
        if look and look.chosen:
            has_been_seen = True
            reports = reports_on(look.chosen, look.snapshot, look.jobs, settings.policy, look.now)
            yield look, reports
            timeout = min(PERMISSION_POLL, *(report.changes_at - look.now for report in reports))
        elif look and time.monotonic() > seen_at + APPEARS_WITHIN:
            if not has_been_seen:
                insist(look, focus, warn)
            yield look, []
        pause = max(_SHORTEST_PAUSE, _IDLE_SHARE * (time.thread_time() - began))
        cluster.changed.wait(timeout)
        time.sleep(pause)
        if look is None or look.chosen:
            seen_at = time.monotonic()


def _look_if_in_sync(
    cluster: WatchedCluster, settings: Settings, focus: Focus, may_narrow: bool, is_patient: bool
) -> Look | None:
    """Return None while the cluster cannot be seen as it is. At the start, that is an error."""
    if not cluster.is_in_sync:
        return None
    try:
        look = at_cluster(cluster, settings, focus, may_narrow)
    except Failed:
        if is_patient:
            return None
        raise
    if look.failures and not is_patient:
        raise Failed(look.failures[0])
    if look.missing_namespaces:
        raise BadInput(names.no_namespace(look.missing_namespaces))
    return None if look.failures else look
