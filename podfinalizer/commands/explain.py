"""Where the objects of `explain` come from: a cluster, or dumps."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.commands import names
from podfinalizer.commands.errors import BadInput, Failed
from podfinalizer.commands.focus import Focus, names_of
from podfinalizer.controller.settings import Settings
from podfinalizer.core.group import Group
from podfinalizer.explain import census
from podfinalizer.kueue import dump
from podfinalizer.kueue.survey import Gap, Survey
from podfinalizer.objects.events import PodEvent

if TYPE_CHECKING:  # a dump is explained without importing the client
    from podfinalizer.kube.api import Api


class Look(Struct, frozen=True):
    survey: Survey
    now: float
    groups: Sequence[Group]  # all that were seen
    chosen: Sequence[Group]  # those that were asked about
    gaps: Sequence[Gap]
    missing_namespaces: Sequence[str] = ()
    releases: Sequence[PodEvent] = ()  # of the pod that was named
    lacks_workloads: bool = False

    @property
    def failures(self) -> list[str]:
        return [gap.text for gap in self.gaps if gap.failed]

    @property
    def is_whole(self) -> bool:
        """Only then can it be said that nothing is wrong."""
        return not (self.failures or self.missing_namespaces or self.lacks_workloads)


def at_files(files: Sequence[str], settings: Settings, no_workloads: bool, focus: Focus) -> Look:
    saved, name = dump.Dump(settings.kueue_deployment), ""
    try:
        for path in dict.fromkeys(files):
            name = "standard input" if path == "-" else path
            if path == "-" and sys.stdin is None:
                raise BadInput(f"{name} is closed")
            with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
                saved.read(file)
        name = name if len(files) == 1 else "the dump"
        look = _look(saved.survey(settings.namespaces, no_workloads), time.time(), focus)
    except (dump.DumpError, OSError) as error:
        raise BadInput(f"{name}: {getattr(error, 'strerror', error)}") from None
    present = {getattr(each, "namespace", each.name) for each in saved.objects}
    return replace(look, missing_namespaces=[n for n in settings.namespaces if n not in present])


def at_cluster(api: "Api", settings: Settings, focus: Focus, may_narrow: bool) -> Look:
    from podfinalizer.kube.errors import ApiError
    from podfinalizer.kueue import sources
    from podfinalizer.kueue.cluster import Cluster

    cluster = Cluster(api, kueue_deployment=settings.kueue_deployment)
    namespaces = settings.namespaces
    gaps = []
    try:
        try:
            survey = sources.from_cluster(cluster, namespaces)
        except ApiError as error:
            if error.code != 403 or namespaces or not may_narrow:
                raise
            namespaces = (cluster.api.namespace,)
            text = "you may not list the pods of all namespaces, so this is only the context's,"
            gaps.append(Gap(f"{text} {namespaces[0]}; -n names another"))
            survey = sources.from_cluster(cluster, namespaces)
    except ApiError as error:
        narrowed = gaps and error.code == 403
        cure = "name a namespace that you may read with -n" if narrowed else error.cure
        raise Failed(f"cannot read pods: {error}; {cure}") from None
    survey += sources.read_kueue_version(cluster)
    focus = replace(focus, namespaces=namespaces)
    look = _look(survey, cluster.api.server_time(), focus)
    unsettled = [group for group in look.chosen if not census.plainly_runs(group)]
    if waiting := [
        g for g in unsettled if any(not w.holds_quota and w.in_use for w in g.workloads)
    ]:
        survey += sources.read_queues(cluster, {group.key.namespace for group in waiting})
        if survey.queues.cluster:
            survey += sources.read_flavors(cluster)
        if namespaces:
            survey += sources.read_neighbours(cluster, survey, waiting)
        # Those that book the quota may be in trouble, so they get the closer look too.
        seen = _look(survey, look.now, focus).groups if namespaces else look.groups
        unsettled = [group for group in seen if not census.plainly_runs(group)]
    closer = sources.look_closer(cluster, unsettled, not namespaces, focus.nodes)
    if waiting or closer.objects or closer.gaps or closer.complete:
        look = _look(survey + closer, look.now, focus)
    chosen, releases, missing = list(look.chosen), [], []
    with sources.noting(gaps, "the owner of a pod"):
        for at, group in enumerate(chosen):
            chosen[at] = sources.with_controllers(cluster, group, settings.policy, look.now)
    if focus.pod:
        with sources.noting(gaps, "Events", unless_forbidden=True):  # few troubles hang on them
            releases = list(sources.past_releases(cluster, namespaces, focus.pod))
    with sources.noting(gaps, "the Namespace"):
        used = {pod.namespace for pod in look.survey.pods}
        missing = [n for n in settings.namespaces if n not in used and cluster.lacks_namespace(n)]
    gaps += look.gaps
    return replace(look, chosen=chosen, gaps=gaps, missing_namespaces=missing, releases=releases)


def _look(survey: Survey, now: float, focus: Focus) -> Look:
    groups = survey.groups(now - census.PATIENCE)
    gaps = [*survey.gaps, *map(Gap, survey.complaints(focus.namespaces))]
    chosen = list(filter(focus.names, groups))
    unknown = (name for resource, name in survey.unknown if resource == "workloads")
    lacks_workloads = any(not name or focus.covers(name) for name in unknown)
    return Look(survey, now, groups, chosen, gaps, lacks_workloads=lacks_workloads)


def insist(look: Look, focus: Focus, warn: Callable[[str], None]) -> None:
    """That what was asked for exists. Raises BadInput."""
    if focus.owner and not look.chosen:
        seen = [each for each in look.groups if focus.covers(each.key.namespace)]
        known = {name for each in seen for name in names_of(each)} - {""}
        spaces = {*focus.namespaces, *(each.key.namespace for each in look.groups)}
        raise BadInput(names.no_owner(focus.typed, known, spaces))
    if not (focus.pod is not None or focus.groups or focus.nodes):
        return
    survey, found = look.survey, {group.key.group for group in look.chosen}
    pods = [pod for pod in survey.pods if focus.covers(pod.namespace)]
    pod_names, group_names = {pod.name for pod in pods}, {pod.group for pod in pods} - {""}
    if focus.pod is not None and not look.chosen:
        if focus.pod in pod_names and not focus.groups:
            owner = next(names.owner_name(p.traits.owner) for p in pods if p.name == focus.pod)
            instead = f"; if it queues the pod's owner, ask about {owner}" if owner else ""
            raise BadInput(f"Kueue does not manage the pod {focus.pod!r} as a pod{instead}")
        raise BadInput(names.no_pod(focus.pod, pod_names - {focus.pod}, group_names))
    for name in sorted(set(focus.groups) - found):
        raise BadInput(names.no_group(name, pod_names, group_names - {name}))
    for name in sorted(set(focus.nodes) - {pod.node for pod in pods}):
        if (node := survey.node(name)) and not node.ready:
            raise BadInput(f"found no node {name!r}; `kubectl get nodes` lists them")
        warn(f"no pod at all is on a node named {name!r}")
