import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from podfinalizer.kube.backoff import FIRST_BACKOFF, LONGEST_BACKOFF, backoff
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.sandbox import wait_for


@pytest.fixture
def now():
    return [0.0]


@pytest.fixture
def queue(now):
    return WorkQueue(clock=lambda: now[0])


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


def test_a_key_that_is_added_while_taken_goes_to_the_back(queue):
    queue.add("a")
    queue.add("b")
    queue.add(queue.poll())
    queue.done("a")
    assert list(iter(queue.poll, None)) == ["b", "a"]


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
    queue.add_rate_limited("often", 0, failures=5)
    queue.add_rate_limited("once", 0, failures=1)
    queue.add_rate_limited("later", 1, failures=1)
    queue.add("new")
    taken = list(iter(queue.poll, None))
    assert taken == ["once", "new", "often"]
    assert [queue.is_rate_limited(key) for key in ("once", "often", "later")] == [
        False,
        False,
        True,
    ]


def test_retries_are_rationed_until_they_succeed(queue, now):
    for key in range(100):
        queue.add_rate_limited(str(key), 0, failures=1)
    assert len(list(iter(queue.poll, None))) == 4
    now[0] = 1
    assert len(list(iter(queue.poll, None))) == 1
    queue.succeeded("0", retries=1)
    assert len(list(iter(queue.poll, None))) == 2


def test_backoff_has_a_ceiling_and_jitter():
    delays = {backoff(10**6) for _ in range(20)}
    assert len(delays) > 1
    assert backoff(1) <= FIRST_BACKOFF < backoff(2)
    assert max(delays) <= LONGEST_BACKOFF


def test_forgotten_keys_leave_nothing_behind(queue):
    for key in range(1000):
        queue.add_rate_limited(key, 86400, 1)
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
        queue.shut_down()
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
                queue.shut_down()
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


def test_while_every_worker_is_busy_only_a_lane_that_has_none_is_served():
    queue = WorkQueue(workers=2, lane=lambda key: key[0])
    for key in ("a1", "a2", "a3"):
        queue.add(key)
    assert (list(iter(queue.poll, None)), queue.is_crowded) == (["a1", "a2"], True)
    queue.add("b1")
    queue.add("b2")
    assert list(iter(queue.poll, None)) == ["b1"]


def test_a_spare_worker_is_woken_for_a_lane_whose_worker_has_turned_to_another():
    queue = WorkQueue(workers=2, lane=lambda key: key[0])
    for key in ("a1", "b1", "a2", "b2"):
        queue.add(key)
    assert list(iter(queue.poll, None)) == ["a1", "b1"]
    with ThreadPoolExecutor(1) as pool:
        spare = pool.submit(queue.get)
        wait_for(lambda: queue._changed._waiters, "the spare to sleep")
        queue.done("b1")
        assert (queue.get(), spare.result(10)) == ("a2", "b2")


def test_only_idle_workers_can_be_borrowed():
    queue = WorkQueue(workers=2)
    queue.add("a")
    assert (queue.poll(), queue.borrow("a"), queue.borrow("a")) == ("a", True, False)
    queue.add("b")
    assert queue.poll() is None
    queue.give_back("a")
    assert (queue.borrow("a"), queue.poll()) == (False, "b")
