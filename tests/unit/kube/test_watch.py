"""What a list keeps between its pages, and when it asks for them."""

import contextlib
import json
import threading
import weakref
from collections import Counter

import pytest

from podfinalizer.kube.parsing import identity_of
from podfinalizer.kube.watch import Changed, list_all, list_quickly


class Decoded:
    pass


class Pages:
    def __init__(self, *continues):
        self._continues = iter(continues)

    def request(self, *_, **__):
        metadata = {"resourceVersion": "1", "continue": next(self._continues)}
        items = [{"metadata": {"name": name}} for name in "abc"]
        return json.dumps({"metadata": metadata, "items": items}).encode()


def test_a_list_that_waits_for_its_turn_keeps_no_page():
    alive, kept = weakref.WeakSet(), []

    def decode(raw):
        alive.add(value := Decoded())
        return identity_of(raw), value

    class Gate(contextlib.nullcontext):
        def __enter__(self):
            kept.append(len(alive))

    events = list_all(Pages("2", "3", ""), "/pods", {}, decode, gate=Gate())
    assert Counter(map(type, events))[Changed] == 9
    assert kept == [0, 0, 0]


def test_a_quick_list_asks_for_a_page_while_it_decodes_the_one_before():
    has_asked_again = threading.Event()

    class Watched(Pages):
        def request(self, verb, path, query, **_):
            if "continue" in query:
                has_asked_again.set()
            return super().request()

    def decode(raw):
        assert has_asked_again.wait(60)
        name = identity_of(raw).name
        return identity_of(raw), None if name == "b" else name

    assert list_quickly(Watched("2", "3", ""), "/pods", {}, decode) == list("acacac")


def test_a_quick_list_raises_what_the_decoder_raises_on_an_early_page():
    answers = iter([None, *"abcdef"])

    def decode(raw):
        if next(answers) is None:
            raise ValueError("the first object")
        return identity_of(raw), 1

    with pytest.raises(ValueError, match="the first object"):
        list_quickly(Pages("2", ""), "/pods", {}, decode)
