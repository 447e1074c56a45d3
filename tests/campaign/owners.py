"""Times what follows when the owners of serving groups are late, deleted, scaled or restarted."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.campaign import events
from tests.campaign.lives import Life
from tests.campaign.mirror import deleted, name, runs, uid
from tests.campaign.play import Play
from tests.campaign.stories import PLAIN

_GROUPS = 12
_BOTH = ("statefulset", "deployment")


def _seconds_until(play, condition, most=40):
    began = time.monotonic()
    return time.monotonic() - began if play.until(condition, most) else float("inf")


def _is_back(play, old_pods):
    return lambda: play.judge.runs_whole() and old_pods.isdisjoint(map(uid, play.pods()))


def pods_deleted_while_the_manager_is_away(play, together):
    """Gives how long it takes once the manager is back, if the Workload is kept."""
    old, [workload] = set(map(uid, play.pods())), play.workloads()
    together(lambda: play.arena.begin_outage("manager-away", 45))
    for pod in play.pods():
        play.do(play.client.delete, "pods", play.namespace, name(pod))
    time.sleep(45)
    seconds = _seconds_until(play, _is_back(play, old))
    kept = [uid(each) for each in play.workloads() if not deleted(each)] == [uid(workload)]
    return seconds if kept else float("inf")


def owners_deleted(play, together):
    play.remove()
    return _seconds_until(play, lambda: not play.pods())


def deactivated_and_then_owners_deleted(play, together):
    play.deactivated |= play.set_active(False)
    assert play.settle()
    time.sleep(10)
    together(lambda: None)
    return owners_deleted(play, together)


def scaled_to_zero(play, together):
    resource, owner, *_ = play.owners[0]
    play.do(play.change, resource, owner, {"spec": {"replicas": 0}})
    return _seconds_until(play, lambda: not play.pods())


def restarted_under_recreate(play, together):
    old, (resource, owner, *_) = set(map(uid, play.pods())), play.owners[0]
    strategy = {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}
    play.do(play.client.patch, resource, play.namespace, owner, strategy)
    events.rollout(play, Random(0))
    return _seconds_until(play, _is_back(play, old))


def a_group_of_one_evicted(play, together):
    old = set(map(uid, play.pods()))
    for policy in ("HoldAndDrain", "None"):
        change = {"spec": {"stopPolicy": policy}}
        play.do(play.client.patch, "clusterqueues", "", play.namespace, change)
        assert play.until(lambda: not any(map(runs, play.pods())), 10)
    return _seconds_until(play, _is_back(play, old))


# For each: the groups' shapes, their size, how many are played at once, and the seconds allowed.
_ROWS = {
    pods_deleted_while_the_manager_is_away: (_BOTH, 3, _GROUPS, 40),
    deactivated_and_then_owners_deleted: (_BOTH, 3, _GROUPS, 15),
    owners_deleted: (_BOTH, 3, _GROUPS, 15),
    scaled_to_zero: (_BOTH, 3, _GROUPS, 15),
    restarted_under_recreate: (["deployment"], 3, _GROUPS, 15),
    a_group_of_one_evicted: (["deployment"], 1, 1, 3.5),
}


def _play(arena, story, number, barrier):
    def together(step):
        if barrier.wait(200) == 0:
            step()
        barrier.wait(200)

    shapes, size, *_ = _ROWS[story]
    fields = PLAIN | {"shape": shapes[number % len(shapes)], "size": size, "serving": True}
    namespace = f"{story.__name__.replace('_', '-')}-{number}"
    with Play(arena, Life(number, **fields), namespace) as play:
        assert play.live()
        together(lambda: None)
        seconds = story(play, together)
    (arena.directory / f"{namespace}.txt").write_text("\n".join(play.whole_story()))
    return seconds


def tell(arena):
    """Prints the table. Gives whether every group was in time."""
    arena.prepare("podfinalizer")
    late = 0
    for story, (*_, groups, allowed) in _ROWS.items():
        barrier = threading.Barrier(groups)
        with ThreadPoolExecutor(groups) as pool:
            playing = [pool.submit(_play, arena, story, n, barrier) for n in range(groups)]
        seconds = [each.result() for each in playing]
        late += (failed := sum(each > allowed for each in seconds))
        print(f"{story.__name__:40} {failed} of {groups} failed; the slowest {max(seconds):.1f} s")
    return not late
