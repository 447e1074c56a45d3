"""Plays the lives, replays each bad ending with Kueue alone, and fails on any harm.

It fails too if `explain` calls a healthy group troubled, or its advice does not mend one that is.
"""

import dataclasses
import itertools
import json
import os
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import click

from podfinalizer.cli import logs
from podfinalizer.sandbox import SandboxError
from tests.campaign import events, multikueue, operator, owners, stories
from tests.campaign.arena import OUTAGES, WAYS, arena
from tests.campaign.lives import REPLAYS, Life, life_of
from tests.campaign.play import Play
from tests.support.command import ROOT

_ITS_OWN = {"stalled-by-itself", "jammed-by-itself"}  # on a pod that Kueue itself let go of
_STUCK = {"down", "left-behind", "unevictable", *_ITS_OWN}
_numbers = itertools.count()


@dataclasses.dataclass
class Ending:
    life: Life
    faults: set[str]
    suspicious: set[str]
    misadvice: set[str]


def play_one(arena, life):
    with Play(arena, life, f"life-{life.seed}-{next(_numbers)}") as play:
        try:
            faults, misadvice = (set(), operator.overcome(play)) if life.obstacle else _live(play)
        except (SandboxError, AssertionError) as error:
            faults, misadvice = set(), {"not-played"}
            play.note(repr(error))
    story = "\n".join([str(life), *play.whole_story(), str(faults | misadvice)])
    (arena.directory / f"{life.seed}-{arena.way}.txt").write_text(story)
    outcome = " ".join([*sorted(faults), *map(str.upper, misadvice)]) or "well"
    print(f"{life.seed:6} {arena.way:12} {life.shape:18} {life.obstacle or life.late:16} {outcome}")
    return Ending(life, faults, play.suspicious, misadvice)


def _live(play):
    well, judge, asks = play.live(), play.judge, play.arena.way == "podfinalizer"
    ill = set() if well else {"left-behind" if play.removed else "down"}
    faults = play.blame(judge.losses() | judge.stalls() | ill)
    if not play.until(lambda: not judge.leftovers(), 15):
        faults |= judge.leftovers()
        play.suspicious |= judge.leftovers()
    misadvice = operator.false_alarms(play) if well and asks else set()
    # An eviction changes what there is to mend, so a group that is down gets one only on suspicion.
    if not play.removed and (well or judge.may_be_jammed()):
        if not judge.can_be_evicted():
            faults |= play.blame({"unevictable"} | judge.stalls() | judge.jams())
        if not well and asks:
            play.set_active(not play.deactivated)
            well = play.settle()
    return faults, misadvice if well or not asks else operator.mend(play)


def _needs(life):
    """Kueue's settings and restarts reach every life, so those that need them are played apart."""
    times_out = "time-out" in life.events or life.obstacle == "requeue-limit"
    restarts = any("restart" in event for event in life.events)
    return life.obstacle == "kueue-removed", times_out, restarts, life.late


def play_all(arena, lives, way, at_once):
    lives, endings = [life for life in lives if way == "podfinalizer" or not life.obstacle], []
    for needs, batch in itertools.groupby(sorted(lives, key=_needs), _needs):
        (removes, times_out, _, late), alike = needs, list(batch)
        arena.prepare(way, f"{events.READY_TIMEOUT}s" if times_out else "1h", late)
        # An outage begins once all the lives of a wave have started.
        size = at_once if late in OUTAGES else len(alike)
        for wave in (alike[at : at + size] for at in range(0, len(alike), size)):
            arena.gathered = threading.Barrier(len(wave))
            with ThreadPoolExecutor(len(wave) if removes else at_once) as pool:
                playing = []
                for life in wave:
                    playing.append(pool.submit(play_one, arena, life))
                    time.sleep(0.3)  # not all in step
            endings += [each.result() for each in playing]
    return endings


def harms_among(arena, endings, at_once):
    """The faults that no replay with Kueue alone has. A trace to Kueue explains being stuck."""
    suspects = {e.life: e.suspicious - (_STUCK if e.faults & _ITS_OWN else set()) for e in endings}
    for times in REPLAYS:
        suspects = {life: faults for life, faults in suspects.items() if faults}
        lives = list(suspects) * times
        if times == REPLAYS[-1]:
            lives = _in_company(lives, [ending.life for ending in endings], at_once)
        for ending in play_all(arena, lives, "alone", at_once):
            suspects.get(ending.life, set()).difference_update(ending.faults)
    return {life: faults for life, faults in suspects.items() if faults}


def _in_company(lives, others, at_once):
    """Among others, as they were first played: on an idle cluster Kueue wins its races."""
    for needs in set(map(_needs, lives)):
        alike = [life for life in others if _needs(life) == needs and life not in lives]
        lives = lives + alike[: 2 * at_once]
    return Random(0).sample(lives, len(lives))


def summarize(way, endings):
    endings = [ending for ending in endings if not ending.life.obstacle]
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
@click.option("--stories", "tells", is_flag=True, help="Instead: which stories need podfinalizer.")
@click.option("--owners", "times", is_flag=True, help="Instead: time what follows an owner's fate.")
@click.option("--multikueue", "two", is_flag=True, help="Instead: a manager and a worker cluster.")
@click.option("--upgrade-to", nargs=2, metavar="BIN CONFIG", help="Under all the lives at once.")
def main(seeds, ways, at_once, fix, out, tells, times, two, upgrade_to):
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
        if tells:
            raise SystemExit(not stories.tell(place))
        if times:
            raise SystemExit(not owners.tell(place))
        if two:
            with arena(kind, binary, config, out.absolute() / "last/worker") as worker:
                raise SystemExit(not multikueue.tell(place, worker))
        if upgrade_to:  # each life waits for it, so all are played in one batch
            lives = [life for life in lives if not any(_needs(life)) and not life.obstacle]
            place.upgrade, at_once = upgrade_to, len(lives)
        endings = {way: play_all(place, lives, way, at_once) for way in ways}
        harms = harms_among(place, endings.get("podfinalizer", ()), at_once)
    for way in ways:
        summarize(way, endings[way])
    for life, faults in harms.items():
        print(f"HARM: {' '.join(sorted(faults))} in {life}")
    for (diagnosis, command), count in sorted(place.pasted.items()):
        print(f"pasted {count} times for {diagnosis}: {command}")
    wrong = [ending for ending in endings.get("podfinalizer", ()) if ending.misadvice]
    for ending in wrong:
        print(f"ADVICE: {' '.join(sorted(ending.misadvice))} in {ending.life}")
    print(f"{len(harms)} harms, {len(wrong)} lives ill advised. Stories and objects are in {out}.")
    raise SystemExit(bool(harms or wrong))


main()
