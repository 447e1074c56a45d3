import pytest

from podfinalizer.kube.rate_limiter import RateLimiter


@pytest.fixture
def waits():
    return []


def limiter(per_second, waits, idle=()):
    return RateLimiter(per_second, waits.append, lambda: sum(waits) + sum(idle))


def test_turns_are_evenly_spaced_and_idle_time_earns_no_burst(waits):
    idle = []
    limited = limiter(4, waits, idle)
    for pause in (0, 0, 0, 100, 0):
        idle.append(pause)
        limited.wait()
    assert waits == [0.25, 0.25, 0.25]


def test_extra_requests_are_paid_for_and_a_turn_that_is_too_late_is_not_booked(waits):
    limited = limiter(4, waits)
    assert limited.wait()
    limited.take_without_waiting()
    limited.take_without_waiting()
    assert (limited.wait(until=0.75), limited.wait(), waits) == (False, True, [0.75])


def test_no_limit_waits_only_for_a_pause(waits):
    unlimited = limiter(0, waits)
    unlimited.wait()
    unlimited.pause(3)
    unlimited.wait()
    assert waits == [3]
