"""`podfinalizer explain`: its flags, and which jobs are shown."""

import click
from msgspec.structs import replace

from podfinalizer.cli import options, page
from podfinalizer.commands import names
from podfinalizer.commands.focus import Focus
from podfinalizer.controller.settings import Settings


@click.command(short_help="Say why a pod is stuck or a job waits, and what to do.")
@click.argument("pod", required=False, metavar="[POD | KIND/NAME]")
@click.option(
    "--group",
    "groups",
    metavar="NAME",
    multiple=True,
    help="Only this group. Repeats.",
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
@click.option("-A", "--all-namespaces", is_flag=True, help="All namespaces, which is the default.")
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
    """Say why a pod is stuck or a job waits, and what to do. It changes nothing.

    To see only one, name a pod, or anything that Kueue queues: job/NAME, deploy/NAME, sts/NAME,
    rayjob/NAME, workload/NAME and so on.
    """
    from podfinalizer.cli import explain_json, explain_table
    from podfinalizer.commands.explain import at_cluster, at_files, insist
    from podfinalizer.explain.report import reports_on
    from podfinalizer.explain.wording import Commands

    if no_workloads and not files:
        raise click.UsageError("--no-workloads speaks of a dump, so it needs -f")
    if all_namespaces:
        settings = replace(settings, namespaces=())
    owner = names.owner_name(pod) if pod else None
    pod_name = names.pod_name(pod) if pod and not owner else pod
    focus = Focus(
        namespaces=settings.namespaces,
        pod=None if owner else pod_name,
        owner=owner,
        typed=pod or "",
        groups=groups,
        nodes=nodes,
        stuck=stuck,
        show_live=show_live,
    )
    if files:
        look = at_files(files, settings, no_workloads, focus)
    else:
        from podfinalizer.kueue.cluster import Cluster

        cluster = Cluster(options.connect(settings), kueue_deployment=settings.kueue_deployment)
        look = at_cluster(cluster, settings, focus, may_narrow=not all_namespaces)
    for warning in look.warnings:
        page.warn(warning.text)
    if look.missing_namespaces and len(look.missing_namespaces) == len(settings.namespaces):
        raise click.UsageError(names.no_namespace(look.missing_namespaces))
    if not (look.releases or look.failures):
        insist(look, focus, page.warn)
    shown = filter(focus.is_on_the_nodes, look.chosen)
    reports = reports_on(shown, look.snapshot, look.jobs, settings.policy, look.now)
    reports = [report for report in reports if report.troubles or not stuck]
    chosen = {"--kubeconfig": settings.kubeconfig, "--context": settings.context}
    flags = tuple(f"{flag}={value}" for flag, value in chosen.items() if value)
    commands = Commands(flags, bool(files), kueue_deployment=settings.kueue_deployment)
    if output == "json":
        explain_json.show(reports, commands, look, focus.is_by_name)
    elif brief:
        explain_table.show_briefly(reports)
    else:
        explain_table.show(reports, commands, focus, look.releases, look.is_whole)
    if look.failures:
        raise click.ClickException("this answer is not complete, since a read failed; try again")
    if look.missing_namespaces:
        raise click.UsageError(names.no_namespace(look.missing_namespaces))
