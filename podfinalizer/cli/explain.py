"""`podfinalizer explain`: its flags, and where the objects come from."""

import time
from typing import TYPE_CHECKING, Any

import click

from podfinalizer.cli import options, page
from podfinalizer.model import Pod, Workload
from podfinalizer.rules import Policy

if TYPE_CHECKING:
    from podfinalizer.cache import Cache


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
def explain(pod: str | None, files: tuple[str, ...], **flags: Any) -> None:
    """Say of each pod with Kueue's finalizer whether it is released or held, and why.

    With POD (`name` or `pod/name`), show that pod and its group. It changes nothing.
    """
    from podfinalizer.cli import explain_json, explain_table
    from podfinalizer.explain.advice import Context
    from podfinalizer.explain.report import Report

    if flags["no_workloads"] and not files:
        raise click.UsageError("--no-workloads speaks of a dump, so it needs -f")
    if flags["all_namespaces"]:
        flags["namespaces"] = ()
    cache, warnings = _from_files(files, flags) if files else _from_cluster(flags)
    for warning in warnings:
        page.warn(warning)
    groups = sorted(cache.groups(), key=lambda group: group.key)
    name = _pod_name(pod) if pod is not None else None
    if name is not None:
        groups = [group for group in groups if any(member.name == name for member in group.pods)]
        if not groups:
            raise click.UsageError(f"found no pod {name!r} that has Kueue's finalizer or a group")
    policy, now = Policy(frozenset(flags["disabled"]), flags["abandoned_after"]), time.time()
    reports = [Report.of(group, policy, now) for group in groups]
    chosen = tuple(f"--{key}={flags[key]}" for key in ("kubeconfig", "context") if flags[key])
    context = Context(chosen, from_files=bool(files))
    if flags["output"] == "json":
        explain_json.show(reports, context, warnings)
    else:
        explain_table.show(reports, context, flags["show_live"], name)


def _pod_name(argument: str) -> str:
    kind, slash, name = argument.rpartition("/")
    if slash and kind not in ("pod", "pods", "po"):
        raise click.UsageError(f"{argument!r} is not `name` or `pod/name`; -n gives the namespace")
    return name


def _from_files(files: tuple[str, ...], flags: dict[str, Any]) -> tuple["Cache", list[str]]:
    from podfinalizer.explain import dump, sources

    objects: list[Pod | Workload] = []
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
    if objects and not any(isinstance(found, Pod) for found in objects):
        warnings.append("the dump has Workloads but none of Kueue's pods; were they left out?")
    return sources.from_objects(objects, flags["namespaces"], flags["no_workloads"]), warnings


def _from_cluster(flags: dict[str, Any]) -> tuple["Cache", list[str]]:
    from podfinalizer.explain import sources
    from podfinalizer.kube.cluster import Cluster
    from podfinalizer.kube.errors import ApiError
    from podfinalizer.telemetry import logs

    logs.configure("console", "warning")
    cluster = Cluster(options.connect(flags["kubeconfig"], flags["context"]))
    try:
        return sources.from_cluster(cluster, flags["namespaces"])
    except ApiError as error:
        raise click.ClickException(f"cannot read pods: {error}; {error.cure}") from None
