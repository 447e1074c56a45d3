"""`podfinalizer run`."""

import contextlib
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from podfinalizer import __version__
from podfinalizer.cli import options, page, recovery
from podfinalizer.cli.options import flag
from podfinalizer.commands import names
from podfinalizer.controller.settings import Settings
from podfinalizer.core.policy import duration
from podfinalizer.text import counted

if TYPE_CHECKING:
    from podfinalizer.cli.spool import Spool
    from podfinalizer.controller.manager import Controller

MOST_NAMESPACES = 150  # which fits the usual limit of 1,024 open files
_PATIENCE = 0.8  # for the patches in flight; stopping as a whole must fit in 2 s
_LOG_PATIENCE = 0.2  # for the last lines, if standard error is slow


@click.command(short_help="Release stuck pods, and keep watching for more.")
@options.cluster_flags
@flag("--once", is_flag=True, help="Release what is due now, print a summary, and exit.")
@flag("--dry-run", is_flag=True, help="Log what would be released, and write nothing.")
@flag(
    "--head-start",
    parse=duration,
    default="5s",
    help="How long the kubelet or Kueue gets to move first. 0 switches all waits off.",
)
@flag(
    "--workers",
    type=click.IntRange(1, 256),
    default=8,
    help="How many requests may be in flight at once.",
)
@flag("--qps", parse=options.rate, default="50", help="Patches and reads a second; 0 is no limit.")
@flag("--managed-only", is_flag=True, help="Watch only the pods with Kueue's `managed` label.")
@options.election_flags
@click.option(
    "--sidecar",
    is_flag=True,
    help="Whatever goes wrong, stay up and try again. An exit would take Kueue's webhooks down.",
)
@flag("--listen", parse=options.address, metavar="HOST:PORT", help="Serve health and /metrics.")
@flag(
    "--secure-metrics",
    is_flag=True,
    help="Serve over TLS, and /metrics only to a token that may get that URL.",
)
@flag(
    "--log-format",
    type=click.Choice(["json", "console"]),
    help="Default: console on a terminal, else json.",
)
@flag(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
)
@options.with_settings
def run(settings: Settings, sidecar: bool) -> int:
    """Run the controller until SIGTERM or SIGINT.

    Each flag is also read from PODFINALIZER_<FLAG>, as in PODFINALIZER_DRY_RUN=true.
    """
    if sidecar and settings.once:
        raise click.UsageError("--once would exit, which a sidecar must not")
    _allow_enough_files(settings)
    controller = None
    spool = None
    try:
        from podfinalizer.cli.spool import Spool
        from podfinalizer.controller.memory import keep_the_heap_small
        from podfinalizer.monitoring import metrics

        keep_the_heap_small()
        spool = Spool(metrics.LOG_LINES_DROPPED.inc)
        controller = _build(settings, spool)
        if settings.once:
            return _sweep(controller)
        controller.start()
        _await_a_lack_of_memory(controller)
        controller.stop(_PATIENCE)
        spool.flush(_LOG_PATIENCE)
        recovery.start_afresh(recovery.Stop("memory", *controller.lack_of_memory()))
    except KeyboardInterrupt:
        if settings.once:
            raise click.ClickException("interrupted before the sweep had ended") from None
        return 0
    finally:
        if controller:
            for number in recovery.SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            controller.stop(_PATIENCE)
        if spool:
            spool.flush(_LOG_PATIENCE)


def _await_a_lack_of_memory(controller: "Controller") -> None:
    from podfinalizer.monitoring import metrics

    # The alert of an earlier try goes on firing until this one has fitted.
    stop = recovery.last_stop()
    metrics.MEMORY_NEEDED.set(stop.memory_needed if stop else 0)
    while not controller.outgrown_limit:
        time.sleep(0.1)  # a signal that lands on another thread would not end a longer wait
        if stop and controller.cache.synced:
            metrics.MEMORY_NEEDED.set(0)


def _allow_enough_files(settings: Settings) -> None:
    """Raise the limit on open files. Each namespace has three watches, of two files each."""
    count = len(settings.namespaces)
    if count > MOST_NAMESPACES:
        raise click.UsageError(
            f"-n is given {count} times, and the limit is {MOST_NAMESPACES}: leave it out to watch"
            " all namespaces, or run several controllers, each with its own --lease"
        )
    if sys.platform != "win32":
        import resource

        needed = 6 * count + settings.workers + 50
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= hard < needed:
            raise click.UsageError(f"it needs {needed} open files, and `ulimit -n` allows {hard}")
        if 0 <= soft < needed:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def _build(settings: Settings, spool: "Spool") -> "Controller":
    from podfinalizer.cli.logs import log
    from podfinalizer.controller.manager import Controller
    from podfinalizer.monitoring import metrics, server
    from podfinalizer.monitoring.access import Access
    from podfinalizer.monitoring.gauges import Gauges

    api = options.connect(settings, spool, recovery.first_target())
    recovery.keep_target(api.target)
    log.info(
        "starting",
        version=__version__,
        server=api.host,
        context=api.context,
        namespaces=",".join(settings.namespaces) or "all",
        dry_run=settings.dry_run,
        disabled_rules=",".join(sorted(settings.policy.disabled)) or None,
        abandoned_after_seconds=settings.policy.abandoned_after,
        head_start_seconds=settings.head_start,
        managed_only=settings.managed_only,
        leader_elect=settings.leader_elect,
        workers=settings.workers,
        qps=settings.qps,
    )
    controller = Controller(api, settings, spool.flush)
    if settings.listen:
        metrics.REGISTRY.register(
            Gauges(controller.inspector, controller.informers, controller.readings)
        )
        metrics.DRY_RUN.set(settings.dry_run)
        access = Access(lambda: api) if settings.secure_metrics else None
        routes = server.Routes(controller.health, lambda: controller.cache.synced, access)
        server.serve(*settings.listen, routes, controller.threads)
    return controller


def _sweep(controller: "Controller") -> int:
    from podfinalizer.commands.sweep import sweep

    with _progress() as show:
        summary = sweep(controller, show)
    if not summary.began:
        raise click.ClickException(summary.error)
    verb = "Would release" if controller.settings.dry_run else "Released"
    released = _tally(summary.released)
    held = _tally(summary.held)
    page.write(f"{verb} {released}, held {held}, {summary.failed} failed.")
    if summary.last_owners:
        page.write(f"That costs {counted(summary.last_owners, 'group')} the Workload.")
    for pod, wait, awaits in summary.blocked:
        page.verbatim(f"{pod} waits for {awaits} (the wait `{wait}`).")
    for pod in summary.left_to_controller:
        page.verbatim(f"{pod} is left to the controller: no live pod keeps its Workload.")
    if summary.blocked and not controller.settings.dry_run:
        page.write("The sweep has not finished. Run it again later, or install the controller.")
    if summary.error:
        raise click.ClickException(summary.error)
    controller.cluster.api.retries_reads = True
    names.insist_on_namespaces(controller.cluster, controller.settings.namespaces)
    return 1 if summary.failed else 0


def _tally(pods: Counter[str]) -> str:
    kinds = ", ".join(f"{number} {kind}" for kind, number in pods.most_common())
    return counted(pods.total(), "pod") + (f" ({kinds})" if kinds else "")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = [*Progress.get_default_columns()[:2], MofNCompleteColumn()]
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Groups", total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
