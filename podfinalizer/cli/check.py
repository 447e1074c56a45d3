"""`podfinalizer check`."""

import click

from podfinalizer.cli import options, page
from podfinalizer.controller.settings import Settings

_COLORS = {"ok": None, "warn": "yellow", "fail": "red"}


@click.command()
@options.cluster_flags
@options.election_flags
@options.with_settings
def check(settings: Settings) -> int:
    """Test the connection, the permissions, the Workload API and admission.

    Exits 1 if the controller could not work. It changes nothing.
    """
    from podfinalizer.controller.check import check as findings

    api, failed = options.connect(settings), False
    page.verbatim(f"Server: {api.description}")
    for finding in findings(api, settings):
        page.say(f"{finding.result:4}  {finding.text}", hang=6, color=_COLORS[finding.result])
        if finding.cure:
            page.say(f"Cure: {finding.cure}.", indent=6)
        failed |= finding.result == "fail"
    page.say("The controller could not work." if failed else "The controller can work.")
    return 1 if failed else 0
