"""Plays the lives, plays each bad ending again with Kueue alone, and fails on any harm.

It fails too if `explain` calls a healthy group troubled, or its advice does not mend one that is.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import threading
from collections import Counter
from pathlib import Path

import click

from podfinalizer.cli import logs
from tests.campaign import (
    batches,
    controllers,
    futures,
    incidents,
    mishaps,
    multikueue,
    owners,
    pitfalls,
    researcher,
    stories,
)
from tests.campaign.arena import WAYS, arena
from tests.campaign.lives import life_of
from tests.support.command import ROOT


def _campaign(arenas, lives, pitfall_tries, ways, at_once, extras=()):
    """Prints what it finds. Gives whether there was no harm, and no wrong advice."""

    seats = threading.Semaphore(2 * at_once)
    for place in arenas:
        place.seats = seats

    def play(place, batch):
        ours = "podfinalizer"
        endings = {way: batches.play_batch(place, batch, way, at_once, way == ours) for way in ways}
        return endings, batches.harms_among(place, endings.get(ours, ()), at_once)

    # The pitfalls go first, since one of them waits for minutes.
    lives = [*list(pitfalls.STORY_OF) * pitfall_tries, *lives]
    played, extras_passed = batches.in_batches(arenas, lives, play, extras)
    endings = {way: [each for batch, _ in played for each in batch[way]] for way in ways}
    avoided = not pitfall_tries or pitfalls.report(endings, arenas[0].kueue.tag)
    for way in ways:
        drawn = (ending for ending in endings[way] if ending.life not in pitfalls.STORY_OF)
        lived = [ending for ending in drawn if not ending.life.obstacle]
        faults = Counter(fault for ending in lived for fault in ending.faults)
        well = sum(ending.well for ending in lived)
        print(f"{way}: {well} of {len(lived)} lives ended well; {dict(faults.most_common())}")
    harms, ours = [harm for _, found in played for harm in found], endings.get("podfinalizer", ())
    for ending in (ending for ending in ours if "restart-loop" in ending.faults):
        print(f"LOOP: {ending.restarts} restarts in {ending.life}")
    for life, fault, rates in harms:
        print(f"HARM: {fault} in {rates}: {life}")
    for (diagnosis, command), count in sorted(sum((a.pasted for a in arenas), Counter()).items()):
        print(f"pasted {count} times for {diagnosis}: {command}")
    wrong = [ending for ending in ours if ending.misadvice]
    for ending in wrong:
        print(f"ADVICE: {' '.join(sorted(ending.misadvice))} in {ending.life}")
    print(f"{len(harms)} harms, {len(wrong)} lives ill advised.")
    return avoided and all(extras_passed) and not (harms or wrong)


def _extras(clean_arena, world_seeds, at_once):
    """The worlds get an arena that no life has used, since `explain` sees the whole cluster."""

    def tell_worlds(place):
        with batches.seated(place, at_once):
            return futures.tell([clean_arena], world_seeds, at_once)

    def tell_stories(place):
        with batches.seated(place, at_once):
            return stories.tell(place)

    return tell_worlds, tell_stories


def _seeds(text):
    spans = (part.partition("-") for part in text.split(","))
    return [n for first, _, last in spans for n in range(int(first), int(last or first) + 1)]


@click.command()
@click.option(
    "--seeds", type=_seeds, metavar="1-100,250", help="Default: 1-100, or none with --pitfalls."
)
@click.option("--way", "ways", type=click.Choice(WAYS), multiple=True, default=WAYS[:1])
@click.option(
    "--at-once",
    type=click.IntRange(1),
    help="In each cluster: 15, or 6 on the node. Twice that in all.",
)
@click.option("--clusters", type=click.IntRange(1), default=2, help="Sandboxes, side by side.")
@click.option("--fix", type=json.loads, default="{}", help='Fields of each life: {"size": 3}.')
@click.option("--out", type=Path, default=ROOT / "build/campaign", help="For logs and objects.")
@click.option("--stories", "tells", is_flag=True, help="Instead: which stories need podfinalizer.")
@click.option("--pitfalls", "tries", type=click.IntRange(0), default=0, help="Each so many times.")
@click.option("--full", type=_seeds, metavar="SEEDS", help="Also the stories, and these worlds.")
@click.option("--owners", "times", is_flag=True, help="Instead: time what follows an owner's fate.")
@click.option("--multikueue", "two", is_flag=True, help="Instead: a manager and a worker cluster.")
@click.option("--worlds", is_flag=True, help="Instead: judge `explain` on random queues.")
@click.option("--incidents", "cures", is_flag=True, help="Instead: follow the cures of a few Jobs.")
@click.option(
    "--mishaps", "kinds", is_flag=True, help="Instead: random faults of four kinds of job."
)
@click.option("--preflight", "asks", is_flag=True, help="Instead: those, and `preflight` too.")
@click.option("--upgrade-to", nargs=3, metavar="BIN CONFIG TAG", help="Under all lives at once.")
def main(
    seeds,
    ways,
    at_once,
    clusters,
    fix,
    out,
    tells,
    tries,
    full,
    times,
    two,
    worlds,
    cures,
    kinds,
    asks,
    upgrade_to,
):
    """Play seeded random lives of pod groups beside the Kueue in KUEUE_BIN and KUEUE_CONFIG.

    KUEUE_TAG is the tag of the image in its Deployment, such as v0.19.2. Any other text, such as
    main, leaves podfinalizer without proof of the version.
    """
    binary, config = os.environ.get("KUEUE_BIN"), os.environ.get("KUEUE_CONFIG")
    tag, kind = os.environ.get("KUEUE_TAG"), os.environ.get("CLUSTER", "sandbox")
    if not (binary and config and tag) or kind not in ("sandbox", "node"):
        raise click.UsageError(
            "set KUEUE_BIN, KUEUE_CONFIG and KUEUE_TAG; CLUSTER is sandbox or node"
        )
    if (kinds or asks) and not all(map(os.environ.get, controllers.VARIABLES)):
        raise click.UsageError(f"set {', '.join(controllers.VARIABLES)}")
    seeds = seeds or ([] if tries else _seeds("1-100"))
    fixed = {key: tuple(v) if isinstance(v, list) else v for key, v in fix.items()}
    lives = [dataclasses.replace(life_of(seed), **fixed) for seed in seeds]
    at_once = at_once or (6 if kind == "node" else 15)
    clusters = (
        2
        if two
        else 1
        if kind == "node" or tells or times or cures or kinds or upgrade_to
        else clusters
    )
    logs.configure("console", "warning")  # so that it shows if the mirror loses its watch
    os.environ.setdefault("GOGC", "400")  # the control plane has memory to spare, and no CPU
    shutil.rmtree(out := out.absolute() / "last", ignore_errors=True)
    with contextlib.ExitStack() as stack:
        folders = (out / f"cluster-{number}" for number in range(clusters))
        arenas = [stack.enter_context(arena(kind, binary, config, tag, each)) for each in folders]
        stack.callback(logs.configure, "console", "error")  # as the clusters end, so do the watches
        if upgrade_to:  # each life waits for it, so all are played in one batch
            lives = [life for life in lives if not any(batches.needs(life)) and not life.obstacle]
            lives = lives[: batches.LARGEST_BATCH]
            arenas[0].upgrade, at_once = upgrade_to, len(lives)
        if tells or times or two:
            passed = (stories if tells else owners if times else multikueue).tell(*arenas)
        elif cures:
            passed = researcher.tell(*arenas) & incidents.tell(*arenas)
        elif kinds:
            passed = mishaps.tell(*arenas, seeds, at_once)
        elif worlds or asks:
            passed = futures.tell(arenas, seeds, at_once, asks)
        elif full:
            clean_arena = stack.enter_context(arena(kind, binary, config, tag, out / "worlds"))
            extras = _extras(clean_arena, full, at_once)
            passed = _campaign(arenas, lives, tries, ways, at_once, extras)
        else:
            passed = _campaign(arenas, lives, tries, ways, at_once)
    print(f"Stories and objects are in {out}.")
    raise SystemExit(not passed)


main()
