"""What a list keeps between its pages."""

import contextlib
import json
import weakref
from collections import Counter

from podfinalizer.kube.parsing import identity_of
from podfinalizer.kube.watch import Changed, list_all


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
