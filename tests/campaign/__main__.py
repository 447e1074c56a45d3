"""Plays the lives, replays each bad ending with Kueue alone, and fails on any harm."""

import dataclasses
import itertools
import json
import os
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from podfinalizer.cli import logs
from tests.campaign import events
from tests.campaign.arena import WAYS, arena
from tests.campaign.lives import Life, life_of
from tests.campaign.play import Play
from tests.support.command import ROOT
from tests.support.shipped import kubectl

_KINDS = "pods,workloads.kueue.x-k8s.io,replicasets,deployments,statefulsets"
_REPLAYS = 3  # Kueue has races of its own, so one good ending alone proves little
_numbers = itertools.count()


@dataclasses.dataclass
class Ending:
    life: Life
    faults: set[str]


def play_one(arena, life):
    with Play(arena, life, f"life-{life.seed}-{next(_numbers)}") as play:
        well, judge = play.live(), play.judge
        faults = judge.losses() | judge.stalls()
        faults |= set() if well else {"left-behind" if play.removed else "down"}
        saved = arena.directory / f"{life.seed}-{arena.way}"
        if faults and arena.way == "podfinalizer":
            dump = kubectl(arena.kubeconfig, "get", _KINDS, "-n", play.namespace, "-o", "json")
            saved.with_suffix(".json").write_text(dump)
        if not play.removed and not judge.can_be_evicted():
            faults.add("unevictable")
        saved.with_suffix(".txt").write_text("\n".join([str(life), *play.story, str(faults)]))
    print(f"{life.seed:6} {arena.way:12} {life.shape:18} {' '.join(sorted(faults)) or 'well'}")
    return Ending(life, faults)


def play_all(arena, lives, way, at_once):
    """Kueue's settings and restarts reach every life, so those that need them are played apart."""

    def needs(life):
        return "time-out" in life.events, any("restart" in event for event in life.events)

    endings = []
    for (times_out, _), alike in itertools.groupby(sorted(lives, key=needs), needs):
        arena.prepare(way, f"{events.READY_TIMEOUT}s" if times_out else "1h")
        with ThreadPoolExecutor(at_once) as pool:
            playing = []
            for life in alike:
                playing.append(pool.submit(play_one, arena, life))
                time.sleep(0.3)  # not all in step
        endings += [each.result() for each in playing]
    return endings


def harms_among(arena, endings, at_once):
    """The faults that no replay with Kueue alone has. Kueue's own stall explains all else."""
    suspects = {e.life: set(e.faults) for e in endings if "stalled-by-itself" not in e.faults}
    for _ in range(_REPLAYS):
        suspects = {life: faults for life, faults in suspects.items() if faults}
        for ending in play_all(arena, suspects, "alone", at_once):
            suspects[ending.life] -= ending.faults
    return {life: faults for life, faults in suspects.items() if faults}


def summarize(way, endings):
    faults = Counter(fault for ending in endings for fault in ending.faults)
    well = sum(not ending.faults for ending in endings)
    print(f"{way}: {well} of {len(endings)} lives ended well; {dict(faults.most_common())}")


def _seeds(text):
    spans = (part.partition("-") for part in text.split(","))
    return [n for first, _, last in spans for n in range(int(first), int(last or first) + 1)]


@click.command()
@click.option("--seeds", type=_seeds, default="1-100", show_default=True, metavar="1-100,250")
@click.option("--way", "ways", type=click.Choice(WAYS), multiple=True, default=WAYS[:1])
@click.option("--at-once", type=click.IntRange(1), help="Default: 36, or 6 on the node.")
@click.option("--fix", type=json.loads, default="{}", help='Fields of each life: {"size": 3}.')
@click.option("--out", type=Path, default=ROOT / "build/campaign", help="For logs and objects.")
def main(seeds, ways, at_once, fix, out):
    """Play seeded random lives of pod groups beside the Kueue in KUEUE_BIN and KUEUE_CONFIG."""
    binary, config = os.environ.get("KUEUE_BIN"), os.environ.get("KUEUE_CONFIG")
    kind = os.environ.get("CLUSTER", "sandbox")
    if not (binary and config) or kind not in ("sandbox", "node"):
        raise click.UsageError("set KUEUE_BIN and KUEUE_CONFIG; CLUSTER is sandbox or node")
    fixed = {key: tuple(v) if isinstance(v, list) else v for key, v in fix.items()}
    lives = [dataclasses.replace(life_of(seed), **fixed) for seed in seeds]
    at_once = at_once or (6 if kind == "node" else 36)
    logs.configure("console", "error")
    shutil.rmtree(out / "last", ignore_errors=True)
    with arena(kind, binary, config, out.absolute() / "last") as place:
        endings = {way: play_all(place, lives, way, at_once) for way in ways}
        harms = harms_among(place, endings.get("podfinalizer", ()), at_once)
    for way in ways:
        summarize(way, endings[way])
    for life, faults in harms.items():
        print(f"HARM: {' '.join(sorted(faults))} in {life}")
    print(f"{len(harms)} harms. Each life's story, and the objects of the bad ones, are in {out}.")
    raise SystemExit(bool(harms))


main()
