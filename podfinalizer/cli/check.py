"""`podfinalizer check`."""

import click

from podfinalizer.cli import options, page
from podfinalizer.commands import names
from podfinalizer.controller.settings import Settings
from podfinalizer.text import counted

_COLORS = {"ok": None, "warn": "yellow", "fail": "red"}


@click.command(short_help="Test whether the controller could work with these credentials.")
@options.cluster_flags
@options.election_flags
@options.flag("--dry-run", is_flag=True, help="The controller is a dry run, so say that.")
@options.with_settings
def check(settings: Settings) -> int:
    """Test the connection, the permissions, the Workload API and admission.

    Exits 1 if the controller could not work. It changes nothing.
    """
    from podfinalizer.commands.check import check as findings
    from podfinalizer.kueue.cluster import Cluster

    api = options.connect(settings)
    results = []
    page.verbatim(f"Server: {api.description}")
    for finding in findings(api, settings):
        page.say(f"{finding.result:4}  {finding.text}", hang=6, color=_COLORS[finding.result])
        if finding.cure:
            page.say(f"Cure: {finding.cure}.", indent=6)
        results.append(finding.result)
    if "fail" not in results:
        names.insist_on_namespaces(Cluster(api), settings.namespaces)
    failed = "fail" in results
    warnings = results.count("warn")
    but = f", but mind {counted(warnings, 'warning')}" if warnings else ""
    page.say("The controller could not work." if failed else f"The controller can work{but}.")
    return 1 if failed else 0
