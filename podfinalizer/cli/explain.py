"""`podfinalizer explain`: its flags, and which jobs are shown."""

import time
from collections.abc import Sequence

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
@click.option(
    "-w", "--watch", is_flag=True, help="Print each change, until the job runs or sticks."
)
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
    watch: bool,
    files: tuple[str, ...],
    all_namespaces: bool,
    no_workloads: bool,
    show_live: bool,
    output: str,
) -> int:
    """Say why a pod is stuck or a job waits, and what to do. It changes nothing.

    To see only one, name a pod, or anything that Kueue queues: job/NAME, deploy/NAME, sts/NAME,
    rayjob/NAME, workload/NAME and so on. clusterqueue/NAME and localqueue/NAME show a queue.
    """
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
    is_a_queue = (owner or "").startswith(("clusterqueue/", "localqueue/"))
    if watch and (files or is_a_queue or not focus.is_by_name):
        raise click.UsageError("--watch follows one job in a cluster, as in `explain job/NAME -w`")
    if watch:
        from podfinalizer.cli import explain_watch

        return explain_watch.follow(settings, focus, not all_namespaces, output == "json")
    if owner and is_a_queue:
        _show_queue(owner, settings, files, output == "json")
    else:
        _show_jobs(
            settings,
            focus,
            files,
            no_workloads,
            not all_namespaces,
            "brief" if brief and output != "json" else output,
        )
    return 0


def _show_queue(asked: str, settings: Settings, files: Sequence[str], as_json: bool) -> None:
    from podfinalizer.cli import explain_queue
    from podfinalizer.commands import queues
    from podfinalizer.commands.explain import read_dumps

    warnings = []
    if files:
        snapshot = read_dumps(files, settings, no_workloads=True, needs_jobs=False)
        now = time.time()
    else:
        from podfinalizer.commands import reading

        cluster = options.cluster_of(settings)
        namespaces = settings.namespaces or [cluster.api.namespace]
        snapshot = reading.insist_on_every_read(reading.read_the_lines(cluster, namespaces))
        now = cluster.api.server_time()
        warnings = [warning.text for warning in reading.in_one_line(snapshot.warnings)]
    for warning in warnings:
        page.warn(warning)
    views = queues.views(asked, settings.namespaces, snapshot)
    if as_json:
        explain_queue.show_json(views, now, warnings)
        return
    for view in views:
        explain_queue.show(view, now)
        page.say()


def _show_jobs(
    settings: Settings,
    focus: Focus,
    files: Sequence[str],
    no_workloads: bool,
    may_narrow: bool,
    form: str,
) -> None:
    from podfinalizer.cli import explain_json, explain_table
    from podfinalizer.commands.explain import at_files, insist
    from podfinalizer.explain.report import reports_on

    if files:
        look = at_files(files, settings, no_workloads, focus)
        commands = options.commands_for(settings)
    else:
        from podfinalizer.commands import reading

        cluster = options.cluster_of(settings)
        look = reading.at_cluster(cluster, settings, focus, may_narrow)
        commands = options.commands_for(settings, reading.permitted_to(cluster, look.warnings))
    for warning in look.warnings:
        page.warn(warning.text)
    if look.missing_namespaces and len(look.missing_namespaces) == len(settings.namespaces):
        raise click.UsageError(names.no_namespace(look.missing_namespaces))
    if not (look.releases or look.failures):
        insist(look, focus, page.warn)
    shown = filter(focus.is_on_the_nodes, look.chosen)
    reports = reports_on(shown, look.snapshot, look.jobs, settings.policy, look.now)
    reports = [report for report in reports if report.troubles or not focus.stuck]
    if form == "json":
        explain_json.show(reports, commands, look, focus.is_by_name)
    elif form == "brief":
        explain_table.show_briefly(reports)
    else:
        explain_table.show(reports, commands, focus, look.releases, look.is_whole)
    if look.failures:
        raise click.ClickException("this answer is not complete, since a read failed; try again")
    if look.missing_namespaces:
        raise click.UsageError(names.no_namespace(look.missing_namespaces))
