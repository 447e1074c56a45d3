"""What a seed stands for: a group's shape, how its pods stop, and what happens to it."""

from dataclasses import dataclass, replace
from random import Random

LAUNCHED = ("gang", "same-name", "single")  # by a launcher; the others by Kubernetes' controllers
KUEUES_OWN = ("kueue-statefulset", "kueue-deployment")  # the queue is named on the parent
SHAPES = {"gang": 5, "same-name": 3, "single": 1, "statefulset": 5, "deployment": 5, "several": 2}
SHAPES |= dict.fromkeys(KUEUES_OWN, 1)

GRACE = 10
_ANY = {"delete": 6, "force-delete": 2, "drain": 3, "lose-node": 1, "preempt": 4, "stop-queue": 2}
_ANY |= {"drain-queue": 3, "deactivate": 3, "time-out": 1, "delete-workload": 2}
_ANY |= {"restart-kueue": 0.6, "restart-podfinalizer": 0.6}
_OF_LAUNCHED = {"crash": 3, "succeed": 2}
_OF_OWNED = {"rollout": 3, "resize": 1, "scale": 2}
OBSTACLES = ("missing-queue", "stopped-queue", "too-large", "resource-quota", "foreign-gate")
OBSTACLES += ("admission-check", "refused-ungating", "no-node", "requeue-limit", "kueue-removed")
OBSTACLES += ("blocking-head", "restarted-queue", "busy-flavor", "no-flavor-fits", "full-rollout")
OBSTACLES += ("time-limit", "statefulset-grown", "statefulset-shrunk")
_ONLY_OF = {"resource-quota": "deployment", "full-rollout": "kueue-deployment"}
_ONLY_OF |= dict.fromkeys(("statefulset-grown", "statefulset-shrunk"), "kueue-statefulset")
LATE = {"": 15, "manager-away": 2, "manager-slow": 1, "kueue-away": 1, "clock-fast": 0.5}
LATE |= {"clock-slow": 0.5, "collector-late": 2}
_NAMES = ("api", "db", "web", "zoo", "gateway", "store")


@dataclass(frozen=True)
class Life:
    seed: int
    shape: str
    size: int
    serving: bool
    retriable: bool
    abandoned_after: bool
    exit_codes: tuple[int, ...]  # each of these three is cycled through, pod by pod
    exit_delays: tuple[float, ...]
    final_delays: tuple[float, ...]  # from the exit to the kubelet's final delete
    events: tuple[str, ...]
    undone: bool  # whether a deactivation, a scaling or a node's loss is put right afterwards
    ending: str  # stays, finishes, removed or namespace-deleted
    obstacle: str = ""
    late: str = ""  # what is wrong with the control plane while the events happen
    names: tuple[str, str] = ("a", "b")  # of its owners
    ordered: bool = False  # its StatefulSet is OrderedReady
    first_ordinal: int = 0
    recreate: bool = False  # its Deployment's strategy
    launch_delay: float = 0  # from a place falling vacant to its launcher filling it
    refused_for: float = 0  # from the first event on, a ResourceQuota refuses new pods

    @property
    def in_one_group(self):
        return self.shape not in ("single", "single-statefulset", "kueue-deployment")


def life_of(seed):
    random = Random(seed)

    def weighted(weights, count=1):
        return random.choices(list(weights), list(weights.values()), k=count)

    def for_each_pod(*choices):
        return tuple(random.choices(choices, k=random.choice((1, 1, 3))))

    [shape] = weighted(SHAPES)
    # Every tenth life meets one obstacle, and nothing else happens to it.
    obstacle = "" if seed % 10 else OBSTACLES[seed // 10 % len(OBSTACLES)]
    # A single pod's Workload ends with its first eviction.
    alone = obstacle in ("requeue-limit", "time-limit") and shape in ("single", *KUEUES_OWN)
    # The Workload of Kueue's own StatefulSet seldom has the finalizer, so it is not left over.
    vanishes = (obstacle, shape) == ("kueue-removed", "kueue-statefulset")
    shape = "deployment" if alone or vanishes else _ONLY_OF.get(obstacle, shape)
    launched = shape in LAUNCHED
    serving = shape in KUEUES_OWN or random.random() < (0.3 if launched else 0.8)
    serving &= shape != "single"
    events = _ANY | (_OF_LAUNCHED if launched else _OF_OWNED)
    if serving:
        events.pop("succeed", None)
    if shape in KUEUES_OWN:  # its webhook refuses that
        del events["resize"]
    endings = {"stays": 6, "removed": 2, "namespace-deleted": 1}
    [ending] = weighted(endings | {"finishes": 5 * (launched and not serving)})
    life = Life(
        seed,
        shape,
        size=random.choice((2, 3, 4) if shape == "several" else (1, 2, 2, 3, 3, 4)),
        serving=serving,
        retriable=not launched or random.random() < 0.8,
        abandoned_after=ending == "removed" and random.random() < 0.5,
        exit_codes=for_each_pod(0, 0, 143),
        exit_delays=for_each_pod(0, 0, 3),
        final_delays=for_each_pod(0.3, 0.3, 7, GRACE + 1),
        events=tuple(weighted(events, random.randint(1, 4))),
        undone=random.random() < 0.75,
        ending=ending,
    )
    if obstacle:
        life = replace(life, exit_codes=(143,))  # or an eviction would finish its work
        # A group of one that reuses its name loses its Workload, and the count of requeues with it.
        needs_two = obstacle in ("statefulset-shrunk", "requeue-limit")
        life = replace(life, size=life.size + needs_two)
        serving |= not launched
        return replace(
            life, obstacle=obstacle, events=(), ending="stays", serving=serving, retriable=True
        )
    # These settings reach every life that is being played, so a life has only one of them.
    special = any(event == "time-out" or "restart" in event for event in life.events)
    return _varied(life if special else replace(life, late=weighted(LATE)[0]), random)


def _varied(life, random):
    def sometimes(odds):
        return random.random() < odds

    if life.shape not in KUEUES_OWN and sometimes(0.04):
        # Prompt kubelets, or a rollout of so many would take minutes.
        life = replace(life, size=random.choice((11, 12)), exit_delays=(0,), final_delays=(0.3,))
    if life.size > 1 and sometimes(0.25):
        codes = [0, 143, *random.choices((0, 0, 143), k=life.size - 2)]
        life = replace(life, exit_codes=tuple(random.sample(codes, life.size)))
    # Beside a Deployment there is no fast admission, so a second pod would never be made.
    may_be_ordered = life.shape == "statefulset" or (life.shape == "several" and life.size < 4)
    may_be_slow = "time-out" not in life.events  # or Kueue would deactivate it for being unready
    life = replace(
        life,
        names=tuple(random.sample(_NAMES, 2)),
        ordered=may_be_ordered and sometimes(0.35),
        first_ordinal=random.choice((0, 0, 0, 1, 8, 9)) * (life.shape not in KUEUES_OWN),
        recreate=life.shape == "deployment" and sometimes(0.1),
        launch_delay=random.randint(10, 60)
        * (may_be_slow and life.shape in LAUNCHED and sometimes(0.25)),
        refused_for=random.randint(10, 40) * (may_be_slow and sometimes(0.08)),
    )
    if (life.launch_delay or life.refused_for) and sometimes(0.5):
        # Kueue alone ends these well however slow the new pods are, so there is most to lose.
        serving = life.serving or (life.shape == "gang" and "succeed" not in life.events)
        ending = "stays" if life.ending == "finishes" and serving else life.ending
        life = replace(life, exit_codes=(143,), serving=serving, ending=ending)
    return life
