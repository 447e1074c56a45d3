"""A shared list is as current as a group's own would be."""

import pytest

from podfinalizer.controller.podlists import PodLists
from podfinalizer.kueue.freshness import LIFETIME
from tests.support.builders import group, running

FIRST, SECOND, LATE = (group(running(name, group=name)) for name in ("first", "second", "late"))


@pytest.fixture
def now():
    return [0.0]


@pytest.fixture
def lists(now):
    """The first group has listed for the second too. The third asked while that list ran."""
    queued = []
    lists = PodLists(queued.append, lambda: now[0])
    now[0] = max(lists.ask(FIRST.key), lists.ask(SECOND.key))
    assert lists.ask(FIRST.key) is None

    def list_pods():
        assert lists.ask(LATE.key) is not None
        return FIRST.pods + SECOND.pods + LATE.pods

    assert lists.current_pods(FIRST, list_pods)[0] == FIRST.pods
    assert set(queued) == {SECOND.key, LATE.key}
    return lists


def test_it_serves_a_group_that_asked_before_it_began_and_only_once(lists):
    assert lists.ask(SECOND.key) is None
    assert lists.current_pods(SECOND, list)[0] == SECOND.pods
    assert lists.current_pods(SECOND, list)[0] == ()


def test_it_does_not_serve_a_group_that_asked_later(lists):
    assert lists.ask(LATE.key) is not None


def test_it_does_not_serve_a_group_that_has_changed_since(lists):
    grown = group(*SECOND.pods, running("new", group="second"))
    assert lists.current_pods(grown, lambda: grown.pods)[0] == grown.pods


def test_it_expires(lists, now):
    now[0] += LIFETIME
    assert lists.ask(SECOND.key) is not None
