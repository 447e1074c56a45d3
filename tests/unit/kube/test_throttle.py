from podfinalizer.kube.throttle import Throttle


def test_turns_are_evenly_spaced_and_idle_time_earns_no_burst():
    now, waits = [0.0], []
    throttle = Throttle(4, waits.append, lambda: now[0])
    for now[0] in (0, 0, 0, 100, 100):
        throttle.wait()
    assert waits == [0.25, 0.5, 0.25]


def test_no_limit_waits_only_for_a_pause():
    waits = []
    throttle = Throttle(0, waits.append, lambda: 0.0)
    throttle.wait()
    throttle.wait()
    throttle.pause(3)
    throttle.wait()
    assert waits == [3]
