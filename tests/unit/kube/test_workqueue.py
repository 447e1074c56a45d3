import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from podfinalizer.kube.backoff import FIRST_BACKOFF, LONGEST_BACKOFF, backoff
from podfinalizer.kube.workqueue import WorkQueue


@pytest.fixture
def now():
    return [0.0]


@pytest.fixture
def queue(now):
    return WorkQueue(lambda: now[0])


def test_keys_come_once_each_in_order(queue):
    for key in "abab":
        queue.add(key)
    assert len(queue) == 2
    assert [queue.poll(), queue.poll(), queue.poll()] == ["a", "b", None]


def test_a_key_added_while_taken_waits_for_its_worker(queue):
    queue.add("a")
    queue.poll()
    queue.add("a")
    assert queue.poll() is None
    queue.done("a")
    assert queue.poll() == "a"


def test_a_taken_key_can_keep_its_place_at_the_front(queue):
    queue.add("a")
    queue.add("b")
    for first, expected in ((True, "a"), (False, "a"), (False, "b")):
        assert queue.poll() == expected
        queue.add(expected, first)
        queue.done(expected)


def test_the_earliest_delay_wins_and_fires_once(queue, now):
    for delay in (5, 2, 9):
        queue.add_at("a", delay)
    now[0] = 1.9
    assert queue.poll() is None
    now[0] = 2
    assert queue.poll() == "a"
    queue.done("a")
    now[0] = 10
    assert queue.poll() is None


def test_a_first_retry_goes_ahead_in_its_lane_and_later_ones_behind(queue):
    queue.retry_at("often", 0, failures=5)
    queue.retry_at("once", 0, failures=1)
    queue.retry_at("later", 1, failures=1)
    queue.add("new")
    taken = list(iter(queue.poll, None))
    assert taken == ["once", "new", "often"]
    assert [queue.claim_retry(key) for key in taken] == [True, False, True]


def test_retries_are_rationed_until_they_succeed(queue, now):
    for key in range(100):
        queue.retry_at(str(key), 0, failures=1)
    assert len(list(iter(queue.poll, None))) == 4
    now[0] = 1
    assert len(list(iter(queue.poll, None))) == 1
    queue.retry_succeeded("0")
    assert len(list(iter(queue.poll, None))) == 2


def test_backoff_has_a_ceiling_and_jitter():
    delays = {backoff(10**6) for _ in range(20)}
    assert len(delays) > 1
    assert backoff(1) <= FIRST_BACKOFF < backoff(2)
    assert max(delays) <= LONGEST_BACKOFF


def test_forgotten_keys_leave_nothing_behind(queue):
    for key in range(1000):
        queue.retry_at(key, 86400, 1)
        queue.add_at(key, 86400)
        queue.forget(key)
    assert (queue._delayed._heap, len(queue._retries)) == ([], 0)


def test_a_waiting_worker_wakes_for_a_delayed_key_and_for_closing():
    queue = WorkQueue()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(queue.get)
        queue.add_at("never", 1e12)
        queue.add_at("a", time.monotonic() + 0.001)
        assert first.result(10) == "a"
        second = pool.submit(queue.get)
        queue.close()
        assert second.result(10) is None


def test_no_two_workers_ever_hold_one_key():
    queue, held, rounds = WorkQueue(), [threading.Lock() for _ in range(3)], iter(range(5000))

    def work():
        clashes = 0
        while (key := queue.get()) is not None:
            alone = held[key].acquire(blocking=False)
            clashes += not alone
            queue.add(key)
            if next(rounds, None) is None:
                queue.close()
            if alone:
                held[key].release()
            queue.done(key)
        return clashes

    for key in range(3):
        queue.add(key)
    with ThreadPoolExecutor(8) as pool:
        assert [worker.result(60) for worker in [pool.submit(work) for _ in range(8)]] == [0] * 8


def test_lanes_take_turns():
    queue = WorkQueue(lane=lambda key: key[0])
    for key in ("a1", "a2", "a3", "b1", "b2"):
        queue.add(key)
    assert list(iter(queue.poll, None)) == ["a1", "b1", "a2", "b2", "a3"]


def test_a_spare_worker_gets_only_a_key_that_the_requests_of_other_lanes_hold_up():
    queue = WorkQueue(lane=lambda key: key[0])
    for key in ("a1", "a2", "b1"):
        queue.add(key)
    queue.request_began(queue.poll())
    assert queue.poll_held_up(workers=2) is None
    assert [queue.poll_held_up(workers=1), queue.poll_held_up(workers=1)] == ["b1", None]
