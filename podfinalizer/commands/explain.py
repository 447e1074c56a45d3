"""One look at the jobs that `explain` was asked about, and how that is taken from dumps."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.commands import names
from podfinalizer.commands.errors import BadInput
from podfinalizer.commands.focus import Focus, group_names
from podfinalizer.controller.settings import Settings
from podfinalizer.explain import status
from podfinalizer.explain.gather import jobs_in
from podfinalizer.explain.job import Job
from podfinalizer.kueue import dump
from podfinalizer.kueue.files import FileError
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.snapshot import ClusterSnapshot, ReadWarning


class Look(Struct, frozen=True):
    """What one look at a cluster, or at dumps, has found."""

    snapshot: ClusterSnapshot
    now: float
    jobs: Sequence[Job]  # all that were seen
    chosen: Sequence[Job]  # those that were asked about
    warnings: Sequence[ReadWarning]
    missing_namespaces: Sequence[str] = ()
    releases: Sequence[ClusterEvent] = ()  # the past releases of the pod that was named
    lacks_workloads: bool = False
    lacks_pods: bool = False

    @property
    def failures(self) -> list[str]:
        return [warning.text for warning in self.warnings if warning.failed]

    @property
    def is_whole(self) -> bool:
        """True if all was read. Only then can it be said that nothing is wrong."""
        return not (
            self.failures or self.missing_namespaces or self.lacks_workloads or self.lacks_pods
        )


def read_dumps(
    files: Sequence[str], settings: Settings, no_workloads: bool, needs_jobs: bool
) -> ClusterSnapshot:
    saved = dump.Dump(settings.kueue_deployment)
    name = ""  # of what is being read, for an error
    try:
        for path in dict.fromkeys(files):
            name = name_of_file(path)
            with opened(path) as file:
                saved.read(file)
        if len(files) > 1:
            name = "the dump"
        return saved.snapshot(settings.namespaces, no_workloads, needs_jobs)
    except (FileError, OSError) as error:
        raise BadInput(f"{name}: {getattr(error, 'strerror', error)}") from None


def name_of_file(path: str) -> str:
    return "standard input" if path == "-" else path


def opened(path: str) -> AbstractContextManager[IO[bytes]]:
    if path != "-":
        return Path(path).open("rb")
    if sys.stdin is None:
        raise BadInput("standard input is closed")
    return nullcontext(sys.stdin.buffer)


def at_files(files: Sequence[str], settings: Settings, no_workloads: bool, focus: Focus) -> Look:
    saved = read_dumps(files, settings, no_workloads, needs_jobs=True)
    look = look_at(saved, time.time(), focus)
    present = {getattr(found, "namespace", found.name) for found in saved.objects}
    missing = [namespace for namespace in settings.namespaces if namespace not in present]
    return replace(look, missing_namespaces=missing)


def look_at(snapshot: ClusterSnapshot, now: float, focus: Focus) -> Look:
    jobs = jobs_in(snapshot, now - status.PATIENCE, focus.namespaces)
    chosen = [job for job in jobs if focus.includes(job)]
    warnings = [*snapshot.warnings, *map(ReadWarning, snapshot.complaints(focus.namespaces))]
    lacking = {
        resource
        for resource, name in snapshot.unknown
        if name == ALL_NAMESPACES or focus.covers(name)
    }
    return Look(
        snapshot,
        now,
        jobs,
        chosen,
        warnings,
        lacks_workloads="workloads" in lacking,
        lacks_pods="pods" in lacking,
    )


def insist(look: Look, focus: Focus, warn: Callable[[str], None]) -> None:
    """Raise BadInput if something that was asked for by name does not exist."""
    if focus.owner and not look.chosen:
        seen = [job for job in look.jobs if focus.covers(job.namespace)]
        known = {name for job in seen for name in job.names}
        namespaces = {*focus.namespaces, *(job.namespace for job in look.jobs)}
        raise BadInput(names.no_owner(focus.typed, known, namespaces))
    if focus.pod is None and not focus.groups and not focus.nodes:
        return

    in_scope = [pod for pod in look.snapshot.pods if focus.covers(pod.namespace)]
    pods = {pod.name: pod for pod in reversed(in_scope)}
    groups = {pod.group for pod in in_scope if pod.group}
    if focus.pod is not None and not look.chosen:
        if focus.pod in pods and not focus.groups:
            owner = names.owner_name(pods[focus.pod].traits.owner)
            instead = f"; if it queues the pod's owner, ask about {owner}" if owner else ""
            raise BadInput(f"Kueue does not manage the pod {focus.pod!r} as a pod{instead}")
        if look.lacks_pods:
            raise BadInput("you may not read pods, so ask about the pod's Job, or its --group")
        raise BadInput(names.no_pod(focus.pod, pods.keys() - {focus.pod}, groups))
    if not_found := set(focus.groups) - {name for job in look.chosen for name in group_names(job)}:
        name = min(not_found)
        raise BadInput(names.no_group(name, pods, groups - {name}))
    for name in sorted(set(focus.nodes) - {pod.node for pod in in_scope}):
        node = look.snapshot.node(name)
        if node and not node.ready:
            raise BadInput(f"found no node {name!r}; `kubectl get nodes` lists them")
        warn(f"no pod at all is on a node named {name!r}")
