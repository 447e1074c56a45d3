"""Patches a large group in parallel. Helpers take the places of idle workers.

A helper stops as soon as another group needs its place.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence

from msgspec import Struct

from podfinalizer.core.releases import Release
from podfinalizer.kube.workqueue import WorkQueue
from podfinalizer.objects.pods import GroupKey

PATCHES_IN_A_ROW = 16  # after so many, a large group gives its own worker to a group that waits

Join = Callable[[], None]  # waits for a helper to end
Start = Callable[[Callable[[], None]], Join]


def start_a_thread(job: Callable[[], None]) -> Join:
    thread = threading.Thread(target=job, name="helper", daemon=True)
    thread.start()
    return thread.join


class IdleWorkers(Struct, frozen=True):
    queue: WorkQueue[GroupKey]
    start: Start = start_a_thread

    def for_group(self, key: GroupKey) -> "ParallelRunner":
        return ParallelRunner(self.queue, self.start, key)


class ParallelRunner(Struct, frozen=True):
    queue: WorkQueue[GroupKey]
    start: Start
    key: GroupKey

    def for_each(self, patch: Callable[[Release], object], releases: Sequence[Release]) -> None:
        left = deque(releases)
        helpers: list[GroupKey] = []  # one entry for each running helper; a list needs no lock
        joins: list[Join] = []

        def patch_the_next() -> None:
            try:
                release = left.popleft()
            except IndexError:  # another thread was quicker
                return
            patch(release)

        def help_out() -> None:
            try:
                while left and not self.queue.is_crowded:
                    patch_the_next()
            finally:
                helpers.pop()
                self.queue.give_back(self.key)

        while left:
            has_had_its_turn = len(releases) - len(left) >= PATCHES_IN_A_ROW
            if not helpers and has_had_its_turn and self.queue.is_crowded:
                break  # the group is requeued, and gets its next turn after the others
            while len(helpers) < len(left) - 1 and self.queue.borrow(self.key):
                helpers.append(self.key)
                joins.append(self.start(help_out))
            patch_the_next()
        for join in joins:
            join()
