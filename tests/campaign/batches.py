"""Plays many lives at once, and plays again those that may show a harm."""

import contextlib
import itertools
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from podfinalizer.sandbox import SandboxError
from tests.campaign import events, harms, operator
from tests.campaign.arena import OUTAGES
from tests.campaign.play import Play

LARGEST_BATCH = 120
_numbers = itertools.count()
_seating = threading.Lock()


def play_one(arena, life, asks):
    with Play(arena, life, f"life-{life.seed}-{next(_numbers)}") as play:
        try:
            faults, misadvice = (
                (set(), operator.overcome(play)) if life.obstacle else _live(play, asks)
            )
        except (SandboxError, AssertionError) as error:
            faults, misadvice = set(), {"not-played"}
            play.note(repr(error))
    story = "\n".join([str(life), *play.whole_story(), str(faults | misadvice)])
    (arena.directory.parent / f"{play.namespace}-{arena.way}.txt").write_text(story)
    outcome = " ".join([*sorted(faults), *map(str.upper, misadvice)]) or "well"
    about = f"{life.shape:18} {life.obstacle or life.late:16}"
    print(f"{play.namespace:18} {arena.way:12} {about} {outcome}")
    found = map(frozenset, (faults, play.suspicious))
    return harms.Ending(life, *found, play.restarts, frozenset(misadvice))


def _live(play, asks):
    well, judge = play.live(), play.judge
    ill = set() if well else {"left-behind" if play.removed else "down"}
    faults, play.restarts = play.blame(judge.losses() | judge.stalls() | ill), judge.restarts()
    if judge.made_a_trade():
        play.suspicious.discard("lost-workload")
    if "restart-loop" in faults:  # it would not hold still for the rest
        return faults, operator.on_a_loop(play) if asks else set()
    if not play.until(lambda: not judge.leftovers(), 15):
        faults |= judge.leftovers()
        play.suspicious |= judge.leftovers()
    if well and play.deactivated and not play.removed and play.arena.way == "alone":
        faults |= set() if _wakes_up(play) else {"down-once-active"}
    misadvice = operator.false_alarms(play) if well and asks else set()
    # An eviction changes what there is to mend, so a group that is down gets one only on suspicion.
    if not play.removed and (well or judge.may_be_jammed()):
        if not judge.can_be_evicted():
            faults |= play.blame({"unevictable"} | judge.stalls() | judge.jams())
        if not well and asks:
            play.set_active(not play.deactivated)
            well = play.settle()
    return faults, misadvice if well or not asks else operator.mend(play)


def _wakes_up(play):
    """A deactivated group rests whether or not it is stuck, so only waking it tells."""
    play.set_active(True)
    play.deactivated = set()
    return play.settle()


def needs(life):
    """Kueue's settings and restarts reach every life, so those that need them are played apart."""
    times_out = "time-out" in life.events or life.obstacle == "requeue-limit"
    restarts = any("restart" in event for event in life.events)
    return life.obstacle == "kueue-removed", times_out, restarts, life.late


def play_batch(arena, lives, way, at_once, asks=False):
    """The lives have the same needs. With `asks`, `explain` is put to the test too."""
    lives, endings = [life for life in lives if way == "podfinalizer" or not life.obstacle], []
    if not lives:
        return []
    removes, times_out, _, late = needs(lives[0])
    arena.prepare(way, f"{events.READY_TIMEOUT}s" if times_out else "1h", late)
    # An outage begins once all the lives of a wave have started.
    together = removes or late in OUTAGES
    waves = -(-len(lives) // (2 * at_once)) if together else 1
    for wave in (lives[at::waves] for at in range(waves)):
        arena.gathered = threading.Barrier(len(wave))
        if together:
            _take_seats(arena, len(wave))
        with ThreadPoolExecutor(len(wave) if together else at_once) as pool:
            playing = []
            for life in wave:
                playing.append(pool.submit(_play_seated, arena, life, asks, has_a_seat=together))
                time.sleep(0.3)  # not all in step
        endings += [each.result() for each in playing]
    return endings


def _take_seats(arena, count):
    """The arenas share their seats, which limits the load however many arenas there are."""
    with _seating:  # two waves that each held some seats would wait for each other
        for _ in range(count):
            arena.seats.acquire()


def _play_seated(arena, life, asks, has_a_seat):
    if not has_a_seat:
        _take_seats(arena, 1)
    try:
        return play_one(arena, life, asks)
    finally:
        arena.seats.release()


def harms_among(arena, endings, at_once):
    """Each harm as its life, its fault and its rates."""
    # Of a life that was played several times, the worst ending is judged.
    by_charges = sorted(endings, key=lambda ending: len(harms.charges(ending)))
    endings = list({ending.life: ending for ending in by_charges}.values())
    ours, alone = {each.life: [each] for each in endings}, {each.life: [] for each in endings}
    undecided = [(each.life, fault) for each in endings for fault in sorted(harms.charges(each))]
    found = []
    for done, times in enumerate(harms.REPLAYS):
        lives = list(dict.fromkeys(life for life, _ in undecided)) * times
        for way, plays in (("alone", alone), ("podfinalizer", ours))[: 1 + bool(done)]:
            for ending in play_batch(arena, lives, way, at_once):
                plays[ending.life].append(ending)
        charges, undecided = undecided, []
        for life, fault in charges:
            plays = ours[life], alone[life]
            if (harmed := harms.verdict(fault, *plays)) is None:
                undecided.append((life, fault))
            elif done:
                bad, bad_alone = harms.counts(fault, *plays)
                rates = f"{bad} of {len(ours[life])}, and {bad_alone} with Kueue alone"
                print(f"{life.seed} {fault}: {rates}: {'HARM' if harmed else 'no harm'}")
                found += [(life, fault, rates)] * harmed
    return found


def in_batches(arenas, lives, play, extras=()):
    """Gives `play(arena, batch)` for each batch, and `extra(arena)` for each extra.

    Each arena takes the next of these when it is free, so the extras fill the idle end of a run.
    """
    batches, free = [], queue.SimpleQueue()
    for _, group in itertools.groupby(sorted(lives, key=needs, reverse=True), needs):
        alike = list(group)
        parts = -(-len(alike) // LARGEST_BATCH)
        batches += [alike[at::parts] for at in range(parts)]
    for arena in arenas:
        free.put(arena)

    def in_a_free_arena(job):
        arena = free.get()
        try:
            return job(arena)
        finally:
            free.put(arena)

    jobs = [partial(play, batch=batch) for batch in sorted(batches, key=len, reverse=True)]
    with ThreadPoolExecutor(len(arenas)) as pool:
        results = list(pool.map(in_a_free_arena, [*jobs, *extras]))
    return results[: len(jobs)], results[len(jobs) :]


@contextlib.contextmanager
def seated(arena, count):
    _take_seats(arena, count)
    try:
        yield
    finally:
        arena.seats.release(count)
