"""Ratios with their intervals, and the table that they go into."""

import math
import statistics
from random import Random
from typing import NamedTuple

from bench.instruments import OURS, VERSIONS

BOUND = "bound"  # a contender that does only what no safe controller can avoid


class Ratio(NamedTuple):
    value: float
    low: float
    high: float

    def __format__(self, form):
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


def ratio(mine, theirs, typical=statistics.geometric_mean):
    """Of samples taken in pairs, with the 95% interval that resampling the pairs gives."""
    pairs, random = list(zip(mine, theirs, strict=True)), Random(0)

    def of(sample):
        one, other = zip(*sample, strict=True)
        return typical(one) / typical(other)

    resampled = sorted(of(random.choices(pairs, k=len(pairs))) for _ in range(1000))
    return Ratio(of(pairs), resampled[25], resampled[-26])


def heading():
    titles = ["Measure", *VERSIONS, "Bound", "Goal", ""]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def row(measure, figures, form, unit="", at_least=-math.inf, at_most=math.inf):
    """`figures` has a number or a Ratio for each column that was measured."""
    cells = [f"{figures[w]:{form}}{unit}" if w in figures else "" for w in (*VERSIONS, BOUND)]
    goal, outcome = "", ""
    if bounds := [bound for bound in (at_least, at_most) if math.isfinite(bound)]:
        mine = figures[OURS]
        value, *ends = mine if isinstance(mine, Ratio) else (mine,)
        goal, met = f"{bounds[0]:g}{unit}", at_least <= value <= at_most
        outcome = "met" if met else "**missed**"
        if any((at_least <= end <= at_most) != met for end in ends):
            outcome += ", within the noise"
    print(f"| {measure} | {' | '.join(cells)} | {goal} | {outcome} |", flush=True)
