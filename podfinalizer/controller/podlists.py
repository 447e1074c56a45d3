"""Lists a namespace's pods once for all the groups that wait for them.

An annotation can name a group, so no selector finds its pods. A list serves only the groups that
asked before it began, and each of them once, so it is as current as a list of their own.
"""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from podfinalizer.core.model import GroupKey, Pod
from podfinalizer.kube.workqueue import WorkQueue

_GATHER = 0.1  # seconds for others to ask too
_BETWEEN_LISTS = 1.0


class Listed(Struct, frozen=True):
    pods: tuple[Pod, ...]
    asked_at: float
    answered_at: float


@dataclass
class _Namespace:
    asking: set[GroupKey] = field(default_factory=set)
    lister: GroupKey | None = None  # the group whose worker is listing for all
    next_list_at: float = -math.inf
    answers: dict[GroupKey, Listed] = field(default_factory=dict)


class PodLists:
    def __init__(self, queue: WorkQueue[GroupKey], clock: Callable[[], float]) -> None:
        self._queue, self._clock = queue, clock
        self._lock = threading.Lock()
        self._namespaces: dict[str, _Namespace] = {}

    def __len__(self) -> int:
        return sum(len(each.asking) + len(each.answers) for each in self._namespaces.values())

    def may_go_on(self, key: GroupKey, is_fresh: Callable[[Listed], bool]) -> bool:
        """Whether it has a list, or is to read the next. If not, it will be queued again."""
        with self._lock:
            state, now = self._namespaces.setdefault(key.namespace, _Namespace()), self._clock()
            if key in state.answers and is_fresh(state.answers[key]):
                return True
            state.answers.pop(key, None)
            if not state.asking:
                state.next_list_at = max(state.next_list_at, now + _GATHER)
            is_new = key not in state.asking
            state.asking.add(key)
            if state.lister:
                return False
            if is_new or now < state.next_list_at:
                self._queue.add_at(key, state.next_list_at)  # and so behind all who wait now
                return False
            state.lister = key
            return True

    def take(self, key: GroupKey) -> Listed | None:
        with self._lock:
            state = self._namespaces.get(key.namespace)
            return state.answers.pop(key, None) if state else None

    def read(self, key: GroupKey, list_pods: Callable[[], Iterable[Pod]]) -> Listed:
        """Raises what `list_pods` does."""
        with self._lock:
            state = self._namespaces.get(key.namespace)
            shared = state if state and state.lister == key else None
            found: dict[GroupKey, list[Pod]] = {k: [] for k in (shared.asking if shared else [key])}
        asked_at = self._clock()
        for pod in list_pods():
            if pod.key in found:
                found[pod.key].append(pod)
        now = self._clock()
        answers = {each: Listed(tuple(pods), asked_at, now) for each, pods in found.items()}
        with self._lock:
            if shared:
                for each in answers.keys() & shared.asking - {key}:
                    shared.answers[each] = answers[each]
                    self._queue.add(each)
                shared.asking -= answers.keys()
        return answers[key]

    def leave(self, key: GroupKey) -> None:
        """The group needs no list any more. If it was the one to read it, another will."""
        with self._lock:
            if (state := self._namespaces.get(key.namespace)) is None:
                return
            state.asking.discard(key)
            state.answers.pop(key, None)
            if state.lister == key:
                state.lister, state.next_list_at = None, self._clock() + _BETWEEN_LISTS
                for each in state.asking:
                    self._queue.add(each)
            if not (state.asking or state.answers or state.lister):
                del self._namespaces[key.namespace]
