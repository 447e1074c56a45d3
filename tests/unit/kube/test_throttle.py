import pytest

from podfinalizer.kube.throttle import Throttle


@pytest.fixture
def waits():
    return []


def throttle(per_second, waits, idle=()):
    return Throttle(per_second, waits.append, lambda: sum(waits) + sum(idle))


def test_turns_are_evenly_spaced_and_idle_time_earns_no_burst(waits):
    idle = []
    limited = throttle(4, waits, idle)
    for pause in (0, 0, 0, 100, 0):
        idle.append(pause)
        limited.wait()
        limited.spend()
    assert waits == [0.25, 0.25, 0.25]


def test_waiting_books_nothing_and_extra_requests_are_paid_for(waits):
    limited = throttle(4, waits)
    limited.wait()
    limited.wait()
    limited.spend(3)
    limited.wait()
    assert waits == [0.75]


def test_no_limit_waits_only_for_a_pause(waits):
    unlimited = throttle(0, waits)
    unlimited.spend()
    unlimited.wait()
    unlimited.pause(3)
    unlimited.wait()
    assert waits == [3]
