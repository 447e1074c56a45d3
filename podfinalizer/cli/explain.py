"""`podfinalizer explain`: its flags, and which groups are shown."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from podfinalizer.cli import options, page
from podfinalizer.controller.settings import Settings
from podfinalizer.core.model import Group, Pod

if TYPE_CHECKING:
    from podfinalizer.cli.explain_table import Focus
    from podfinalizer.core.survey import Survey


@click.command()
@click.argument("pod", required=False)
@click.option(
    "--group",
    "groups",
    metavar="NAME",
    multiple=True,
    help="Only this group, with its live pods. Repeats.",
)
@click.option(
    "--node",
    "nodes",
    metavar="NODE",
    multiple=True,
    help="Only the groups with a pod on this node. Repeats.",
)
@click.option("--stuck", is_flag=True, help="Only the groups that are in trouble.")
@click.option("--brief", is_flag=True, help="One line for each group, the most stuck quota first.")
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
    groups: tuple[str, ...],
    nodes: tuple[str, ...],
    stuck: bool,
    brief: bool,
    files: tuple[str, ...],
    all_namespaces: bool,
    no_workloads: bool,
    show_live: bool,
    output: str,
) -> None:
    """Say why a pod group has stopped and what cures it, and which pods are released or held.

    With POD (`name` or `pod/name`), show that pod and its group. It changes nothing.
    """
    from podfinalizer.cli import explain_json, explain_look, explain_table
    from podfinalizer.explain.report import Report
    from podfinalizer.explain.wording import Commands

    if no_workloads and not files:
        raise click.UsageError("--no-workloads speaks of a dump, so it needs -f")
    if all_namespaces:
        settings = replace(settings, namespaces=())
    focus = explain_table.Focus(pod and options.pod_name(pod), groups, nodes, stuck, show_live)
    with page.failing_cleanly():
        if files:
            look = explain_look.at_files(files, settings, no_workloads, focus)
        else:
            look = explain_look.at_cluster(settings, focus, may_narrow=not all_namespaces)
        for warning in look.warnings:
            page.warn(warning)
        if not look.releases:
            _insist(look.survey, look.groups, focus)
        shown = filter(focus.is_on_the_nodes, look.groups)
        reports = [Report.of(each, settings.policy, look.now) for each in shown]
        reports = [report for report in reports if report.troubles or not stuck]
        chosen = {"--kubeconfig": settings.kubeconfig, "--context": settings.context}
        commands = Commands(tuple(f"{k}={v}" for k, v in chosen.items() if v), bool(files))
        if output == "json":
            explain_json.show(reports, commands, look.warnings, look.releases)
        elif brief:
            explain_table.show_briefly(reports)
        else:
            explain_table.show(reports, commands, focus, look.releases)


def _insist(survey: "Survey", groups: Sequence[Group], focus: "Focus") -> None:
    """That what was asked for exists."""
    if focus.pod is not None and not groups:
        if any(name == focus.pod for _, name in survey.named(Pod)) and not focus.groups:
            raise click.UsageError(
                f"the pod {focus.pod!r} has neither Kueue's finalizer nor a group"
            )
        raise click.UsageError(f"found no pod {focus.pod!r}")
    for name in sorted(set(focus.groups) - {group.key.group for group in groups}):
        raise click.UsageError(f"found no group {name!r}")
    for node in focus.nodes:
        if all(each.node != node for each in survey.named(Pod).values()):
            page.warn(f"no pod at all is on a node named {node!r}")
