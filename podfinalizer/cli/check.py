"""`podfinalizer check`."""

from typing import Any

import click

from podfinalizer.cli import options, page

_COLORS = {"ok": None, "warn": "yellow", "fail": "red"}


@click.command()
@options.cluster_flags
@options.election_flags
def check(**flags: Any) -> int:
    """Test the connection, the permissions, the Workload API and admission.

    Exits 1 if the controller could not work. It changes nothing.
    """
    from podfinalizer.check import check as findings
    from podfinalizer.telemetry import logs

    logs.configure("console", "warning")
    api = options.connect(flags["kubeconfig"], flags["context"])
    namespace, name = flags["lease"]
    lease = (namespace or api.namespace, name)
    failed = False
    for finding in findings(api, flags["namespaces"], lease, flags["leader_elect"]):
        page.say(f"{finding.result:4}  {finding.text}", hang=6, color=_COLORS[finding.result])
        if finding.cure:
            page.say(f"Cure: {finding.cure}.", indent=6)
        failed |= finding.result == "fail"
    page.say("The controller could not work." if failed else "The controller can work.")
    return 1 if failed else 0
