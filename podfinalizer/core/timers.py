"""The one rule for all waits: sit out each block in turn, and then one head start."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from podfinalizer.core.waits import Block, Wait

Waits = Sequence[tuple[Wait, Sequence[Block]]]


class Timer(Struct, frozen=True):
    """One pod's waiting so far. Its times are by the caller's steady clock."""

    began: Mapping[object, float] = {}  # of each wait and block that still applies
    unblocked_at: float = math.inf
    ends_at: float = math.inf  # of the block, or else of the head start
    wait: Wait | None = None
    block: Block | None = None


def advance(before: Timer, waits: Waits, head_start: float, now: float, server_now: float) -> Timer:
    blocks = [(wait, block) for wait, its in waits for block in its]
    began: dict[object, float] = {wait.name: before.began.get(wait.name, now) for wait, _ in waits}
    began |= {b.key: before.began[b.key] for _, b in blocks if b.key in before.began}
    unblocked_at = min(before.unblocked_at, now)
    for wait, block in blocks:
        # A block begins when its turn comes, so that it does not use up the time of a later one.
        since = began.setdefault(block.key, now)
        ends_at = since + block.lasts if block.until is None else now + block.until - server_now
        if ends_at > now:
            return Timer(began, math.inf, ends_at, wait, block)
        unblocked_at = max(unblocked_at, ends_at)
    if not waits:
        return Timer(began, unblocked_at, unblocked_at)
    latest = max((wait for wait, _ in waits), key=lambda wait: began[wait.name])
    return Timer(began, unblocked_at, max(unblocked_at, began[latest.name]) + head_start, latest)


def first_look(waits: Waits, server_now: float) -> Timer:
    """As a controller that has just started would see it."""
    return advance(Timer(), waits, 0.0, server_now, server_now)


def blocks_end_by(waits: Waits, since: float) -> float:
    """The latest that the blocks can end, by the server's clock, if the first began then."""
    for block in (block for _, blocks in waits for block in blocks):
        lasts = math.inf if block.may_last_longer else block.lasts
        since = since + lasts if block.until is None else max(since, block.until)
    return since
