"""`podfinalizer explain`: its flags, and where the objects come from."""

import time
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from podfinalizer.cli import options, page
from podfinalizer.controller.settings import Settings
from podfinalizer.core.model import Pod, Workload

if TYPE_CHECKING:
    from podfinalizer.kueue.cache import Cache


@click.command()
@click.argument("pod", required=False)
@options.cluster_flags
@click.option("-A", "--all-namespaces", is_flag=True, hidden=True)  # kubectl's habit; our default
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    metavar="FILE",
    help="Read saved `kubectl get pods,workloads -o json` or `-o yaml`. Repeats; - is stdin.",
)
@click.option("--no-workloads", is_flag=True, help="A dump with no Workloads is complete.")
@click.option("--show-live", is_flag=True, help="List the live pods too.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
@options.with_settings
def explain(
    settings: Settings,
    pod: str | None,
    files: tuple[str, ...],
    all_namespaces: bool,
    no_workloads: bool,
    show_live: bool,
    output: str,
) -> None:
    """Say of each pod with Kueue's finalizer whether it is released or held, and why.

    With POD (`name` or `pod/name`), show that pod and its group. It changes nothing.
    """
    from podfinalizer.cli import explain_json, explain_table
    from podfinalizer.core.report import Report
    from podfinalizer.explain.advice import Context
    from podfinalizer.kueue import sources

    if no_workloads and not files:
        raise click.UsageError("--no-workloads speaks of a dump, so it needs -f")
    if all_namespaces:
        settings = replace(settings, namespaces=())
    cache, warnings = (
        _from_files(files, settings, no_workloads) if files else _from_cluster(settings)
    )
    warnings += sources.complaints(cache)
    for warning in warnings:
        page.warn(warning)
    groups = sorted(cache.groups(), key=lambda group: group.key)
    name = options.pod_name(pod) if pod is not None else None
    if name is not None:
        groups = [group for group in groups if any(member.name == name for member in group.pods)]
        if not groups:
            raise click.UsageError(f"found no pod {name!r} that has Kueue's finalizer or a group")
    now = time.time()
    reports = [Report.of(group, settings.policy, now) for group in groups]
    chosen = tuple(
        f"--{key}={value}" for key in ("kubeconfig", "context") if (value := getattr(settings, key))
    )
    context = Context(chosen, from_files=bool(files))
    if output == "json":
        explain_json.show(reports, context, warnings)
    else:
        explain_table.show(reports, context, show_live, name)


def _from_files(
    files: tuple[str, ...], settings: Settings, no_workloads: bool
) -> tuple["Cache", list[str]]:
    from podfinalizer.kueue import dump, sources

    objects: list[sources.Found] = []
    warnings = []
    for path in dict.fromkeys(files):
        name = "standard input" if path == "-" else path
        try:
            with click.open_file(path, "rb") as file:
                contents = dump.read(file)
        except (dump.DumpError, OSError) as error:
            raise click.UsageError(f"{name}: {getattr(error, 'strerror', error)}") from None
        for found in contents:
            if isinstance(found, dump.Unreadable):
                warnings.append(f"{name}: {found.why}")
            else:
                objects.append(found)
    if any(isinstance(found, Workload) for found in objects) and not any(
        isinstance(found, Pod) for found in objects
    ):
        warnings.append("the dump has Workloads but none of Kueue's pods; were they left out?")
    return sources.from_objects(objects, settings.namespaces, no_workloads), warnings


def _from_cluster(settings: Settings) -> tuple["Cache", list[str]]:
    from podfinalizer.kube.errors import ApiError
    from podfinalizer.kueue import sources
    from podfinalizer.kueue.cluster import Cluster

    cluster = Cluster(options.connect(settings))
    try:
        return sources.from_cluster(cluster, settings.namespaces)
    except ApiError as error:
        raise click.ClickException(f"cannot read pods: {error}; {error.cure}") from None
