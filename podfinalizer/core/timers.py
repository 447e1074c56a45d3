"""The one rule for all waits: sit out each block in turn, and then one head start."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.core.waits.wait import Block, Wait


class ActiveWait(NamedTuple):
    """A wait that applies to a pod, with those of its blocks that apply."""

    wait: Wait
    blocks: Sequence[Block]


class Timer(Struct, frozen=True):
    """How long one pod has waited so far. The times are by the caller's steady clock."""

    wait_began: Mapping[str, float] = {}  # by the name of each wait that still applies
    block_began: Mapping[tuple[str, float], float] = {}  # by the key of each such block
    unblocked_at: float = math.inf
    ends_at: float = math.inf  # the end of the present block, or else of the head start
    wait: Wait | None = None
    block: Block | None = None


def blocks_of(waits: Sequence[ActiveWait]) -> list[Block]:
    return [block for active in waits for block in active.blocks]


def advance(
    before: Timer, waits: Sequence[ActiveWait], head_start: float, now: float, server_now: float
) -> Timer:
    """Return a pod's timer, given its timer at the last decision and the waits that apply now."""
    unblocked_at = min(before.unblocked_at, now)
    if not waits:
        return Timer(unblocked_at=unblocked_at, ends_at=unblocked_at)

    wait_began = {wait.name: before.wait_began.get(wait.name, now) for wait, _ in waits}
    block_began = {
        block.key: before.block_began[block.key]
        for block in blocks_of(waits)
        if block.key in before.block_began
    }
    for wait, blocks in waits:
        for block in blocks:
            # A block begins when its turn comes, so that it uses up no time of a later block.
            began = block_began.setdefault(block.key, now)
            ends_at = began + block.lasts if block.until is None else now + block.until - server_now
            if ends_at > now:
                return Timer(wait_began, block_began, math.inf, ends_at, wait, block)
            unblocked_at = max(unblocked_at, ends_at)

    latest_wait = max((wait for wait, _ in waits), key=lambda wait: wait_began[wait.name])
    ends_at = max(unblocked_at, wait_began[latest_wait.name]) + head_start
    return Timer(wait_began, block_began, unblocked_at, ends_at, latest_wait)


def first_look(waits: Sequence[ActiveWait], server_now: float) -> Timer:
    """Return the timer as a controller that has just started would see it."""
    return advance(Timer(), waits, 0.0, server_now, server_now)


def blocks_end_by(waits: Sequence[ActiveWait], since: float) -> float:
    """Return the latest server time at which the blocks end, if the first began at `since`."""
    ends_at = since
    for block in blocks_of(waits):
        if block.until is not None:
            ends_at = max(ends_at, block.until)
        elif block.may_last_longer:
            ends_at = math.inf
        else:
            ends_at += block.lasts
    return ends_at
