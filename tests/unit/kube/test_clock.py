import time
from email.utils import formatdate

import pytest

from podfinalizer.kube.clock import ServerClock

HOURS = 7200


def hear(clock, *leads):
    """Replies that each come in another second."""
    for number, lead in enumerate(leads):
        clock.heard(formatdate(time.time() + lead + number % 2, usegmt=True))


def lead_of(clock):
    return round((clock.now() - time.time()) / 100) * 100


@pytest.mark.parametrize("wrong", [[HOURS] * 5, [-HOURS] * 3, [HOURS, -HOURS] * 2])
def test_a_few_wrong_dates_move_nothing(wrong):
    clock, jumps = ServerClock(), []
    hear(clock, *[0] * 9)
    clock.on_jump = lambda: jumps.append(lead_of(clock))
    hear(clock, *wrong, *[0] * 9)
    assert (jumps, lead_of(clock)) == ([], 0)


@pytest.mark.parametrize("wrong", [HOURS, -HOURS])
def test_it_follows_a_date_that_lasts_and_says_so_each_time(wrong):
    clock, jumps = ServerClock(), []
    clock.on_jump = lambda: jumps.append(lead_of(clock))
    hear(clock, *[wrong] * 9, *[0] * 6)
    assert jumps == [wrong, 0]


@pytest.mark.parametrize("date", ["", "soon", f"Mon, 01 Jan {'9' * 20} 00:00:00 GMT"])
def test_what_is_no_date_is_ignored(date):
    (clock := ServerClock()).heard(date)
    assert lead_of(clock) == 0
