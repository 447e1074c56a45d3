"""`podfinalizer explain`: its flags, where the objects come from, and which groups are shown."""

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from podfinalizer.cli import environment, options, page
from podfinalizer.controller.settings import Settings
from podfinalizer.core.model import Group, Namespace, Pod, Workload

if TYPE_CHECKING:
    from podfinalizer.core.survey import Survey


@click.command()
@click.argument("pod", required=False)
@click.option("--group", metavar="NAME", help="Only this group, with its live pods.")
@click.option("--node", metavar="NODE", help="Only the groups with a pod on this node.")
@click.option("--stuck", is_flag=True, help="Only the groups that are in trouble.")
@options.cluster_flags
@click.option("-A", "--all-namespaces", is_flag=True, hidden=True)  # kubectl's habit; our default
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    metavar="FILE",
    help="Read saved `kubectl get -o json` or `-o yaml` output. Repeats; - is stdin.",
)
@click.option("--no-workloads", is_flag=True, help="A dump with no Workloads is complete.")
@click.option("--show-live", is_flag=True, help="List the live pods too.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
@options.with_settings
def explain(
    settings: Settings,
    pod: str | None,
    group: str | None,
    node: str | None,
    stuck: bool,
    files: tuple[str, ...],
    all_namespaces: bool,
    no_workloads: bool,
    show_live: bool,
    output: str,
) -> None:
    """Say why a pod group has stopped and what cures it, and which pods are released or held.

    With POD (`name` or `pod/name`), show that pod and its group. It changes nothing.
    """
    from podfinalizer.cli import explain_json, explain_table
    from podfinalizer.core.report import Report
    from podfinalizer.explain.wording import Context

    if no_workloads and not files:
        raise click.UsageError("--no-workloads speaks of a dump, so it needs -f")
    if all_namespaces:
        settings = replace(settings, namespaces=())
    focus = explain_table.Focus(pod and options.pod_name(pod), group, node, stuck, show_live)
    with page.failing_cleanly():
        survey = _from_files(files, settings, no_workloads) if files else _from_cluster(settings)
        warnings, now = [*survey.warnings, *survey.complaints()], time.time()
        for warning in warnings:
            page.warn(warning)
        groups = _narrow(survey, survey.groups(now), focus.pod, group, node)
        reports = [Report.of(each, settings.policy, now) for each in groups]
        reports = [report for report in reports if report.in_trouble or not stuck]
        chosen = {"--kubeconfig": settings.kubeconfig, "--context": settings.context}
        context = Context(tuple(f"{k}={v}" for k, v in chosen.items() if v), bool(files))
        if output == "json":
            explain_json.show(reports, context, warnings)
        else:
            explain_table.show(reports, context, focus)


def _narrow(
    survey: "Survey", groups: Sequence[Group], pod: str | None, name: str | None, node: str | None
) -> Sequence[Group]:
    if pod is not None:
        groups = [group for group in groups if any(member.name == pod for member in group.pods)]
        if not groups and any(name == pod for _, name in survey.named(Pod)):
            raise click.UsageError(f"the pod {pod!r} has neither Kueue's finalizer nor a group")
        if not groups:
            raise click.UsageError(f"found no pod {pod!r}")
    if name is not None and not (groups := [group for group in groups if group.key.group == name]):
        raise click.UsageError(f"found no group {name!r}")
    if node is not None:
        if all(each.node != node for each in survey.named(Pod).values()):
            page.warn(f"no pod at all is on a node named {node!r}")
        groups = [group for group in groups if any(member.node == node for member in group.pods)]
    return groups


def _from_files(files: Sequence[str], settings: Settings, no_workloads: bool) -> "Survey":
    from podfinalizer.core.survey import Found, Survey
    from podfinalizer.kueue import dump

    for variable, nearest in environment.unknown():
        page.warn(f"the unknown variable {variable} is ignored; try {nearest}")
    objects: list[Found] = []
    for path in dict.fromkeys(files):
        name = "standard input" if path == "-" else path
        if path == "-" and sys.stdin is None:
            raise click.UsageError(f"{name} is closed")
        try:
            with click.open_file(path, "rb") as file:
                objects += dump.read(file)
        except (dump.DumpError, OSError) as error:
            raise click.UsageError(f"{name}: {getattr(error, 'strerror', error)}") from None
    kinds = set(map(type, objects))
    wanted = settings.namespaces
    return Survey(
        [o for o in objects if not wanted or isinstance(o, Namespace) or o.namespace in wanted],
        frozenset() if no_workloads or Workload in kinds else frozenset({("workloads", "")}),
        ["the dump has Workloads but no pods; were they left out?"]
        * (Workload in kinds and Pod not in kinds),
    )


def _from_cluster(settings: Settings) -> "Survey":
    from podfinalizer.kube.errors import ApiError
    from podfinalizer.kueue import sources
    from podfinalizer.kueue.cluster import Cluster

    try:
        return sources.from_cluster(Cluster(options.connect(settings)), settings.namespaces)
    except ApiError as error:
        raise click.ClickException(f"cannot read pods: {error}; {error.cure}") from None
