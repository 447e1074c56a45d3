"""Lists a namespace's pods once for all the groups that wait for them.

An annotation can name a group, so no selector finds its pods. A list serves only the groups that
asked before it began, and each of them once, so it is as current as a list of their own.
"""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from podfinalizer.core.model import Group, GroupKey, Pod
from podfinalizer.kueue.freshness import good_until

_GATHER = 0.1  # seconds for others to ask too
_BETWEEN_LISTS = 1.0

Answer = tuple[tuple[Pod, ...], float]  # a group's pods, and until when a release may rest on them


@dataclass
class _Namespace:
    asking: set[GroupKey] = field(default_factory=set)
    lister: GroupKey | None = None  # the group whose worker is listing for all
    next_list_at: float = -math.inf
    answers: dict[GroupKey, Answer] = field(default_factory=dict)


class PodLists:
    def __init__(self, enqueue: Callable[[GroupKey], None], clock: Callable[[], float]) -> None:
        """The end of a list is an event like any other, and queues the groups that wait for it."""
        self._enqueue, self._clock, self._lock = enqueue, clock, threading.Lock()
        self.namespaces: dict[str, _Namespace] = {}

    def ask(self, key: GroupKey) -> float | None:
        """When to ask again. None if the group has its answer, or is to read the next list."""
        with self._lock:
            state, now = self.namespaces.setdefault(key.namespace, _Namespace()), self._clock()
            if key in state.answers and now < state.answers[key][1]:
                return None
            state.answers.pop(key, None)
            if not state.asking:
                state.next_list_at = max(state.next_list_at, now + _GATHER)
            is_new = key not in state.asking
            state.asking.add(key)
            if state.lister or is_new or now < state.next_list_at:
                return math.inf if state.lister else state.next_list_at
            state.lister = key
            return None

    def current_pods(self, group: Group, list_pods: Callable[[], Iterable[Pod]]) -> Answer:
        with self._lock:
            state = self.namespaces.get(group.key.namespace, _Namespace())
            # Another's list began before the snapshot, so it must show all that the cache does.
            if (answer := state.answers.pop(group.key, None)) and set(answer[0]) == set(group.pods):
                return answer
            served = state.asking if state.lister == group.key else [group.key]
            found: dict[GroupKey, list[Pod]] = {key: [] for key in served}
        asked_at = self._clock()
        for pod in list_pods():
            found.get(pod.key, []).append(pod)
        until, own = good_until(asked_at, self._clock()), found.pop(group.key)
        with self._lock:
            state.answers |= {k: (tuple(found[k]), until) for k in found.keys() & state.asking}
        self.leave(group.key)
        return tuple(own), until

    def leave(self, key: GroupKey) -> None:
        """The group needs no list any more. If it was the one to read it, the others go on."""
        with self._lock:
            if state := self.namespaces.get(key.namespace):
                state.asking.discard(key)
                state.answers.pop(key, None)
                if state.lister == key:
                    state.lister, state.next_list_at = None, self._clock() + _BETWEEN_LISTS
                    for each in state.asking:
                        self._enqueue(each)
                    state.asking -= state.answers.keys()
                if not (state.asking or state.answers or state.lister):
                    del self.namespaces[key.namespace]
