"""Runs the measures, prints each beside its goal, and draws the chart."""

import json
import statistics
from collections import defaultdict

import click

from bench import chart, speed
from bench.replay import Recording, footprint
from tests.support.command import ROOT

PODS = 2000
LIMIT = 150_000
MIB = 1 << 20
CONTENDERS = ("floor", "podfinalizer", "peer")
CHART = ROOT / "build/performance.svg"


def report(measure, figures, goal="", met=False):
    outcome = "" if not goal else "met" if met else "**missed**"
    print(f"| {measure} | {figures} | {goal} | {outcome} |", flush=True)


def side_by_side(values, form, unit):
    others = (f"{who} {values[who]:{form}}" for who in values if who != "podfinalizer")
    return ", ".join([f"{values['podfinalizer']:{form}}{unit}", *others])


def median_of(runs, figure):
    return statistics.median(run[figure] for run in runs)


def drains(_plane, rounds, panels):
    for shape, (groups, size) in {"groups of 10": (PODS // 10, 10), "one group": (1, PODS)}.items():
        runs = defaultdict(list)
        for turn in range(rounds):
            for who in CONTENDERS[turn % 3 :] + CONTENDERS[: turn % 3]:
                runs[who].append(speed.drain(who, groups, size))
        rate = {who: median_of(runs[who], "rate") for who in CONTENDERS}
        panels[f"Draining {PODS:,} pods in {shape} (pods a second; more is better)"] = rate
        pairs = zip(runs["podfinalizer"], runs["floor"], strict=True)
        ratios = sorted(mine["rate"] / floor["rate"] for mine, floor in pairs)
        ratio = statistics.median(ratios)
        rates = side_by_side(rate, ".0f", "/s")
        figures = f"{ratio:.2f} of the floor ({ratios[0]:.2f} to {ratios[-1]:.2f}); {rates}"
        report(f"Drain, {shape}", figures, "0.9", ratio >= 0.9)

        server = {who: median_of(runs[who], "server cpu") for who in CONTENDERS}
        report("API server's CPU for that drain", side_by_side(server, ".1f", " s"))

        made = runs["podfinalizer"][0]["requests"]
        figures = f"{made['patch']} patches, {made['create']} Events, {made['get']} reads"
        report(
            f"Requests, {shape}",
            figures,
            "one write and one Event a pod",
            made["patch"] == PODS >= made["create"],
        )

        tenth = (groups // 10, size) if groups > 1 else (1, size // 10)
        small = [speed.drain("podfinalizer", *tenth) for _ in range(rounds)]
        big, small = median_of(runs["podfinalizer"], "cpu"), median_of(small, "cpu")
        figures = f"{big / small:.1f} times ({small:.2f} s to {big:.2f} s)"
        report(f"CPU to drain ten times the pods, {shape}", figures, "12 times", big / small <= 12)


def latencies(plane, rounds, panels):
    taken = speed.latency(plane, samples=200 * rounds)
    for cut in ("p50", "p99"):
        ms = {who: taken[who][cut] * 1000 for who in CONTENDERS}
        panels[f"One pod, {cut} (ms from its final delete; less is better)"] = ms
        ratio = ms["podfinalizer"] / ms["floor"]
        figures = f"{ratio:.2f} times the floor; {side_by_side(ms, '.1f', ' ms')}"
        report(f"One pod, {cut}", figures, "1.5 times", ratio <= 1.5)
    busy = speed.latency_during_drain(plane, PODS)
    figures = f"p50 {busy['p50'] * 1000:.0f} ms, worst {busy['max'] * 1000:.0f} ms"
    figures += f"; the drain took {busy['drain']:.1f} s"
    report(
        "One pod, while a large group drains",
        figures,
        "no wait for the drain",
        busy["max"] < busy["drain"] / 10,
    )


def events(plane, rounds, panels):
    ms = {who: seconds * 1000 for who, seconds in speed.cpu_per_event(plane, 2000 * rounds).items()}
    panels["CPU for each watch event (ms; less is better)"] = ms
    ratio = ms["peer"] / ms["podfinalizer"]
    figures = f"1/{ratio:.1f} of the peer's; {side_by_side(ms, '.2f', ' ms')}"
    report("CPU for each watch event", figures, "1/10", ratio >= 10)
    made = speed.idle_requests(plane, seconds=40)
    figures = ", ".join(f"{count} {verb}" for verb, count in made.items())
    report(
        "Requests in 40 idle seconds",
        figures,
        "watches and the Lease",
        set(made) <= {"watch", "update"},
    )


def over_rounds(runs):
    """The median of each figure, but the highest peak."""
    typical = {figure: median_of(runs, figure) for figure in runs[0]}
    return typical | {"peak": max(run["peak"] for run in runs)}


def memory(plane, rounds, panels):
    scene = speed.new_scene(plane)
    scene.add_groups(1, 10)
    size = len(json.dumps(scene.pod("g0-0"), separators=(",", ":")))
    for shape, options in {
        "in groups of 10": (10,),
        "in no group": (1,),
        "not Kueue's": (10, False),
    }.items():
        pairs = [
            [footprint(scene, Recording(scene, n, *options)) for n in (LIMIT // 10, LIMIT)]
            for _ in range(rounds)
        ]
        tenth, whole = map(over_rounds, zip(*pairs, strict=True))
        each = (whole["synced"] - tenth["synced"]) / (LIMIT * 0.9)
        goal, most = ("none", 32) if shape == "not Kueue's" else ("1 KiB", 1024)
        report(
            f"Memory for each pod {shape}",
            f"{each:.0f} bytes, of {size:,} in JSON",
            goal,
            each <= most,
        )
        figures = f"{whole['peak'] / MIB:.0f} MiB ({tenth['peak'] / MIB:.0f} at a tenth)"
        report(f"Peak at {LIMIT:,} pods {shape}", figures, "256 MiB", whole["peak"] <= 256 * MIB)
        ratio = whole["cpu"] / tenth["cpu"]
        figures = f"{ratio:.1f} times ({tenth['cpu']:.2f} s to {whole['cpu']:.2f} s)"
        report(f"CPU to list ten times the pods, {shape}", figures, "12 times", ratio <= 12)


MEASURES = {measure.__name__: measure for measure in (drains, latencies, events, memory)}


@click.command()
@click.argument("only", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
def main(only, rounds):
    """Measure podfinalizer beside a bare client (the floor) and a kopf operator (the peer)."""
    panels = {}
    print("| Measure | Result | Goal | |\n|---|---|---|---|")
    for name in only or MEASURES:
        with speed.sandbox() as plane:
            MEASURES[name](plane, rounds, panels)
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text(chart.draw(panels))
    print(f"\nThe chart is in {CHART.relative_to(ROOT)}.")


main()
