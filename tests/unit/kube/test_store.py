import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from podfinalizer.kube.store import Store
from podfinalizer.kube.watch import Changed, InSync, Interrupted, Listed, Listing

A, B = ("ns", "a"), ("ns", "b")


@pytest.fixture
def changes():
    return []


@pytest.fixture
def store(changes):
    store = Store(threading.RLock(), index=lambda value: value[0])
    store.listeners.append(lambda old, new: changes.append((old, new)))
    return store


def feed(store, *events):
    for event in events:
        store.apply(event)


def test_the_index_follows_an_object_and_keeps_no_empty_entry(store):
    feed(store, Changed(A, "x1"), Changed(B, "x2"), Changed(A, "y1"))
    assert (store.indexed("ns", "x"), store.indexed("ns", "y")) == (("x2",), ("y1",))
    feed(store, Changed(A, None), Changed(B, None))
    assert (len(store), store._index) == (0, {})


def test_an_event_that_changes_nothing_is_dropped(store, changes):
    feed(store, Changed(A, "x1"), Changed(A, "x1"), Changed(B, None))
    assert changes == [(None, "x1")]


def test_a_list_notices_what_was_deleted_meanwhile(store, changes):
    feed(store, Changed(A, "x1"), Changed(B, "x2"), Listing(), Changed(B, "x2"), Listed("9"))
    assert changes[2:] == [("x1", None)]


def test_after_a_list_in_any_order_the_store_has_just_what_was_listed(store):
    dice = Random(0)
    names = [(namespace, str(number)) for namespace in "abc" for number in range(12)]
    for _ in range(300):
        listed = dice.sample(names, dice.randint(0, len(names)))
        feed(store, Listing(), *(Changed(name, "x") for name in listed), Listed("1"))
        assert {name for name in names if store.get(name)} == set(listed)


def test_a_list_that_is_cut_short_deletes_nothing_and_the_next_starts_over(store):
    feed(store, Changed(A, "x1"), Changed(B, "x2"), Listing(), Changed(A, "x1"), Interrupted())
    assert len(store) == 2
    feed(store, Listing(), Changed(B, "x2"), Listed("9"))
    assert (len(store), store.get(A) or store.get(B)) == (1, "x2")


def test_it_is_in_sync_only_on_the_informers_word(store):
    states = []
    for event in (Listing(), Listed("1"), InSync(), Interrupted(), InSync(), Listing()):
        store.apply(event)
        states.append(store.synced)
    assert states == [False, False, True, False, True, False]


def test_a_change_is_told_before_any_reader_can_see_it(store):
    def lock_is_free():
        with ThreadPoolExecutor(1) as other:
            return other.submit(store.lock.acquire, blocking=False).result()

    free = []
    store.listeners.append(lambda old, new: free.append(lock_is_free()))
    feed(store, Changed(A, "x1"))
    assert free == [False]


def test_a_large_entry_of_the_index_grows_and_shrinks_like_a_small_one(store):
    names = [("ns", str(number)) for number in range(100)]
    for count, name in enumerate(names, 1):
        feed(store, Changed(name, f"x{name}"))
        assert len(set(store.indexed("ns", "x"))) == count
    for count, name in enumerate(names, 1):
        feed(store, Changed(name, None))
        assert len(store.indexed("ns", "x")) == 100 - count
    assert store._index == {}
