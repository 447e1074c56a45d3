"""Where the objects of `explain` come from: a cluster, or dumps."""

import contextlib
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from msgspec import Struct

from podfinalizer.cli import environment, options, page
from podfinalizer.cli.explain_table import Focus
from podfinalizer.controller.settings import Settings
from podfinalizer.core.model import Group, Workload
from podfinalizer.core.survey import Survey
from podfinalizer.explain import census
from podfinalizer.kueue import dump

if TYPE_CHECKING:
    from podfinalizer.kueue.sources import PastRelease


class Look(Struct, frozen=True):
    survey: Survey
    now: float
    groups: Sequence[Group]  # those that were named, or all
    warnings: Sequence[str]
    releases: Sequence["PastRelease"] = ()  # of the pod that was named


def at_files(files: Sequence[str], settings: Settings, no_workloads: bool, focus: Focus) -> Look:
    for variable, nearest in environment.unknown():
        page.warn(f"the unknown variable {variable} is ignored; try {nearest}")
    saved, name = dump.Dump(), ""
    try:
        for path in dict.fromkeys(files):
            name = "standard input" if path == "-" else path
            if path == "-" and sys.stdin is None:
                raise click.UsageError(f"{name} is closed")
            with click.open_file(path, "rb") as file:
                saved.read(file)
        name = name if len(files) == 1 else "the dump"
        return _look(saved.survey(settings.namespaces, no_workloads), time.time(), focus)
    except (dump.DumpError, OSError) as error:
        raise click.UsageError(f"{name}: {getattr(error, 'strerror', error)}") from None


def at_cluster(settings: Settings, focus: Focus, may_narrow: bool) -> Look:
    from podfinalizer.kube.errors import ApiError
    from podfinalizer.kueue import sources
    from podfinalizer.kueue.cluster import Cluster

    cluster, namespaces = Cluster(options.connect(settings)), settings.namespaces
    narrowed = []
    try:
        try:
            survey = sources.from_cluster(cluster, namespaces)
        except ApiError as error:
            if error.code != 403 or namespaces or not may_narrow:
                raise
            namespaces = (cluster.api.namespace,)
            narrowed.append(
                "you may not list the pods of all namespaces, so this is only the context's,"
                f" {namespaces[0]}; -n names another"
            )
            survey = sources.from_cluster(cluster, namespaces)
    except ApiError as error:
        cure = "name a namespace that you may read with -n" if narrowed else error.cure
        raise click.ClickException(f"cannot read pods: {error}; {cure}") from None
    look = _look(survey, cluster.api.server_time(), focus)
    unsettled = [group for group in look.groups if not census.plainly_runs(group)]
    if (closer := sources.look_closer(cluster, survey, unsettled, not namespaces)) is not survey:
        look = _look(closer, look.now, focus)
    releases = []
    if focus.pod:
        with contextlib.suppress(ApiError):  # few troubles hang on it
            releases = list(sources.past_releases(cluster, namespaces, focus.pod))
    groups, warnings = list(look.groups), [*narrowed, *look.warnings]
    for at, group in enumerate(groups):
        try:
            groups[at] = sources.with_controller(cluster, group, settings.policy, look.now)
        except ApiError as error:
            warnings.append(f"cannot read the controller of a pod of {group.key.group}: {error}")
    return Look(look.survey, look.now, groups, warnings, releases)


def _look(survey: Survey, now: float, focus: Focus) -> Look:
    groups, warnings = (
        survey.groups(now - census.PATIENCE),
        [*survey.warnings, *survey.complaints()],
    )
    if not groups and any(each.has_other_owners for each in survey.named(Workload).values()):
        warnings.append(f"no Workload here is a pod's or a pod group's. {dump.OTHER_KINDS}")
    return Look(survey, now, list(filter(focus.names, groups)), warnings)
