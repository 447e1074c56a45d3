"""Lists a namespace's pods once for all the groups that wait for a list.

An annotation can name a group, so no selector finds its pods. A list serves only the groups that
asked before it began, and each of them once. So it is as current as a list of their own.
"""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from podfinalizer.core.group import Group
from podfinalizer.kueue.freshness import good_until
from podfinalizer.objects.pods import GroupKey, Pod

_GATHER = 0.1  # seconds in which other groups can ask too
_BETWEEN_LISTS = 1.0


class ListedPods(NamedTuple):
    pods: tuple[Pod, ...]  # of one group
    good_until: float  # no release may depend on them after this


@dataclass
class _Namespace:
    asking: set[GroupKey] = field(default_factory=set)
    lister: GroupKey | None = None  # the group whose worker is listing for all
    next_list_at: float = -math.inf
    answers: dict[GroupKey, ListedPods] = field(default_factory=dict)


class PodLists:
    def __init__(self, enqueue: Callable[[GroupKey], None], clock: Callable[[], float]) -> None:
        """When a list ends, `enqueue` is called for each group that waits for it."""
        self._enqueue = enqueue
        self._clock = clock
        self._lock = threading.Lock()
        self.namespaces: dict[str, _Namespace] = {}

    def ask(self, key: GroupKey) -> float | None:
        """Return when to ask again, or None if the group may call `current_pods` now."""
        with self._lock:
            state = self.namespaces.setdefault(key.namespace, _Namespace())
            now = self._clock()
            if key in state.answers and now < state.answers[key].good_until:
                return None
            state.answers.pop(key, None)
            if not state.asking:
                state.next_list_at = max(state.next_list_at, now + _GATHER)
            is_new = key not in state.asking
            state.asking.add(key)
            if state.lister:
                return math.inf  # the end of that list queues this group
            if is_new or now < state.next_list_at:
                return state.next_list_at
            state.lister = key
            return None

    def current_pods(self, group: Group, list_pods: Callable[[], Iterable[Pod]]) -> ListedPods:
        """Return the group's pods from another group's list, or else from a new list."""
        with self._lock:
            state = self.namespaces.get(group.key.namespace, _Namespace())
            answer = state.answers.pop(group.key, None)
            # Another group's list began before our snapshot, so it must show all that we have seen.
            if answer and set(answer.pods) == set(group.pods):
                return answer
            served = state.asking if state.lister == group.key else [group.key]
            members: dict[GroupKey, list[Pod]] = {key: [] for key in served}

        asked_at = self._clock()
        for pod in list_pods():
            if pod.key in members:
                members[pod.key].append(pod)
        until = good_until(asked_at, self._clock())

        own = ListedPods(tuple(members.pop(group.key)), until)
        with self._lock:
            for key in members.keys() & state.asking:
                state.answers[key] = ListedPods(tuple(members[key]), until)
        self.leave(group.key)
        return own

    def leave(self, key: GroupKey) -> None:
        """Note that the group needs no list any more. If it was to list, queue the other groups."""
        with self._lock:
            state = self.namespaces.get(key.namespace)
            if state is None:
                return
            state.asking.discard(key)
            state.answers.pop(key, None)
            if state.lister == key:
                state.lister = None
                state.next_list_at = self._clock() + _BETWEEN_LISTS
                for waiting in state.asking:
                    self._enqueue(waiting)
                state.asking -= state.answers.keys()
            if not (state.asking or state.answers or state.lister):
                del self.namespaces[key.namespace]
