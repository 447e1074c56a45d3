"""How the campaign tells a harm from a race of Kueue's own."""

import pytest

from tests.campaign.harms import Ending, verdict
from tests.campaign.lives import life_of


def plays(total, *bad):
    """Each of `bad` is one play's faults. The other plays end well."""
    faults = [frozenset(each.split()) for each in bad] + [frozenset()] * (total - len(bad))
    return [Ending(life_of(1), each, each, restarts=1) for each in faults]


@pytest.mark.parametrize(
    ("fault", "ours", "alone", "harmed"),
    [
        ("down", plays(1, "down"), plays(1, "down"), False),
        ("down", plays(1, "down"), plays(1), None),
        ("down", plays(5, *["down"] * 5), plays(5), True),
        ("down", plays(5, *["down"] * 4), plays(5), None),
        ("down", plays(17, "down"), plays(17), True),
        ("down", plays(17, *["down"] * 3), plays(17, "down"), False),
        ("down", plays(17, *["down"] * 9), plays(17, "down"), True),
        ("down", plays(5, "down stalled-by-itself"), plays(5), False),
        ("down", plays(17, *["down stalled-by-itself"] * 6), plays(17), True),
        ("lost-workload", plays(1, "lost-workload"), plays(1, "down"), False),
        ("lost-workload", plays(1, "lost-workload"), plays(1, "down-once-active"), False),
        ("lost-workload", plays(5, *["lost-workload"] * 5), plays(5), True),
        ("unevictable", plays(5, *["down unevictable"] * 5), plays(5, *["down"] * 5), True),
    ],
)
def test_a_fault_is_a_harm_if_kueue_alone_fares_better(fault, ours, alone, harmed):
    assert verdict(fault, ours, alone) is harmed


@pytest.mark.parametrize(("restarts_alone", "harmed"), [(1, True), (2, False)])
def test_more_restarts_than_with_kueue_alone_are_a_harm(restarts_alone, harmed):
    def restarted(times):
        return [Ending(life_of(1), frozenset({"restarted"}), restarts=times)] * 5

    assert verdict("restarted", restarted(2), restarted(restarts_alone)) is harmed
