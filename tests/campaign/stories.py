"""The stories that podfinalizer is for, with it and without: does this Kueue need it?"""

from concurrent.futures import ThreadPoolExecutor
from random import Random

from podfinalizer.objects.pods import FINALIZER
from tests.campaign import events
from tests.campaign.lives import Life
from tests.campaign.mirror import name, uid
from tests.campaign.play import Play

PLAIN = {"size": 2, "serving": False, "retriable": True, "abandoned_after": False, "undone": True}
PLAIN |= {"exit_codes": (0,), "exit_delays": (0,), "final_delays": (1,)}
PLAIN |= {"events": (), "ending": "stays", "obstacle": "", "late": ""}
_FAILS, _SERVES = {"exit_codes": (143,)}, {"serving": True}
_TRIES = 2


def _withdrawn(play):
    play.do(
        play.client.patch, "clusterqueues", "", play.namespace, {"spec": {"stopPolicy": "Hold"}}
    )
    play.start()
    assert play.until(play.workloads, 60)
    play.removed = True
    play.remove()
    return play.settle()


def _drained(play):
    assert play.live()
    play.launcher.stopped, pod = True, play.pods()[0]
    events.evict(play, pod)
    return play.until(lambda: uid(pod) not in map(uid, play.pods()), 20)


def _with_an_old_finalizer(play):
    assert play.live()
    for pod in play.pods():
        change = {"metadata": {"finalizers": [FINALIZER]}}
        play.do(play.client.patch, "pods", play.namespace, name(pod), change)
    events.delete(play, Random(0))
    play.until(lambda: not play.judge.is_well(), 10)
    return play.settle()


# What happens, the life, and how it is played if not in the usual way.
STORIES = {
    "serving Deployment, preempted, exits 0": ("deployment", "preempt", _SERVES),
    "serving Deployment, preempted, exits 143": ("deployment", "preempt", _SERVES | _FAILS),
    "serving Deployment, rolled out, exits 0": ("deployment", "rollout", _SERVES),
    "serving StatefulSet, preempted": ("statefulset", "preempt", _SERVES),
    "serving StatefulSet, pod deleted": ("statefulset", "delete", _SERVES),
    "batch group, pod fails and is replaced": ("gang", "crash", {"ending": "finishes"}),
    "batch group, pod recreated under its name": ("same-name", "crash", {}),
    "batch group, deleted while queued": ("gang", _withdrawn, {}),
    "batch group, pod drained and not replaced": ("gang", _drained, _FAILS),
    "batch group, Namespace deleted": ("gang", None, _FAILS | {"ending": "namespace-deleted"}),
    "batch group, given up": (
        "gang",
        None,
        _FAILS | {"ending": "removed", "abandoned_after": True},
    ),
    "batch group, Workload deleted": ("gang", "delete-workload", _FAILS),
    "single pod, deleted": ("single", "delete", _FAILS),
    "Kueue's own Deployment, preempted": ("kueue-deployment", "preempt", _SERVES),
    "Kueue's own StatefulSet, preempted": ("kueue-statefulset", "preempt", _SERVES),
    "Kueue's own StatefulSet, pod deleted": ("kueue-statefulset", "delete", _SERVES),
    "the same, with an old finalizer": ("kueue-statefulset", _with_an_old_finalizer, _SERVES),
}


def _ends_well(arena, number, story):
    shape, how, fields = STORIES[story]
    happenings = {"events": (how,)} if isinstance(how, str) else {}
    life = Life(number, shape, **PLAIN | fields | happenings)
    with Play(arena, life, f"story-{number}-{arena.way}") as play:
        well = how(play) if callable(how) else play.live()
    (arena.directory / f"story-{number}-{arena.way}.txt").write_text(
        "\n".join([story, *play.story])
    )
    return well


def tell(arena):
    """Prints the table. Gives whether all end well with podfinalizer."""
    told, stuck = list(STORIES) * _TRIES, {}
    for way in ("alone", "podfinalizer"):
        arena.prepare(way)
        with ThreadPoolExecutor(len(told)) as pool:
            endings = pool.map(_ends_well, [arena] * len(told), range(len(told)), told)
        stuck[way] = [story for story, well in zip(told, endings, strict=True) if not well]
    print(f"Stuck, of {_TRIES}: with Kueue alone, and with podfinalizer")
    for story in STORIES:
        print(f"{stuck['alone'].count(story)}  {stuck['podfinalizer'].count(story)}  {story}")
    return not stuck["podfinalizer"]
