"""Runs the measures, prints each beside its goal, and draws the chart."""

import click

from bench import chart, figures
from bench.defaults import defaults
from bench.drains import drains
from bench.growth import growth
from bench.reactions import events, latencies
from bench.replay import memory
from bench.startup import startup
from tests.e2e.install import KUEUE_BIN
from tests.support.command import ROOT

CHART = ROOT / "build/performance.svg"
MEASURES = {each.__name__: each for each in (drains, latencies, events, memory, growth, startup)}


@click.command()
@click.argument("only", nargs=-1, type=click.Choice([*MEASURES, "defaults"]))
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
def main(only, rounds):
    """Measure podfinalizer beside its first release, a bare client, kopf and kubectl."""
    if "defaults" in only and not KUEUE_BIN:
        raise click.UsageError("the measure `defaults` needs KUEUE_BIN and KUEUE_CONFIG")
    panels = {}
    figures.heading()
    for name in (name for name in MEASURES if name in only or not only):
        MEASURES[name](rounds, panels)
    if KUEUE_BIN and ("defaults" in only or not only):
        defaults()
    elif not only:
        print("\nThe measure `defaults` was left out: it needs KUEUE_BIN and KUEUE_CONFIG.")
    if panels:
        CHART.parent.mkdir(exist_ok=True)
        CHART.write_text(chart.draw(panels))
        print(f"\nThe chart is in {CHART.relative_to(ROOT)}.")


main()
