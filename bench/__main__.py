"""Runs the measures, prints each beside its goal, and draws the chart."""

import subprocess
import traceback

import click

from bench import chart, figures, instruments
from bench.defaults import defaults
from bench.drains import drains
from bench.growth import growth
from bench.memory import memory
from bench.questions import crowd, questions
from bench.reactions import events, latencies
from bench.startup import startup
from tests.e2e.install import KUEUE_BIN
from tests.support.command import ROOT

CHART = ROOT / "build/performance.svg"
MEASURES = {
    each.__name__: each
    for each in (drains, latencies, events, memory, growth, startup, crowd, questions, defaults)
}


@click.command()
@click.argument("only", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
@click.option("--against", metavar="REVISION", help="Measure this git revision in the same run.")
def main(only, rounds, against):
    """Measure podfinalizer beside a bare client, kopf and kubectl."""
    if "defaults" in only and not KUEUE_BIN:
        raise click.UsageError("the measure `defaults` needs KUEUE_BIN and KUEUE_CONFIG")
    if against:
        try:
            instruments.add_revision(against)
        except subprocess.CalledProcessError:
            raise click.UsageError(f"git does not know the revision {against!r}") from None
    panels, failed = {}, []
    figures.heading()
    for name in only or [name for name in MEASURES if KUEUE_BIN or name != "defaults"]:
        try:
            MEASURES[name](rounds, panels)
        except Exception:  # the other measures are still worth having
            traceback.print_exc()
            failed.append(name)
    if not (only or KUEUE_BIN):
        print("\nThe measure `defaults` was left out: it needs KUEUE_BIN and KUEUE_CONFIG.")
    if panels:
        CHART.parent.mkdir(exist_ok=True)
        CHART.write_text(chart.draw(panels))
        print(f"\nThe chart is in {CHART.relative_to(ROOT)}.")
    if failed:
        raise click.ClickException(f"these measures failed: {', '.join(failed)}")


main()
