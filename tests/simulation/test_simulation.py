"""Seeded runs of the real controller's core against the world. STEPS sets how many steps in all."""

import os
from collections import Counter
from functools import partial
from random import Random

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from podfinalizer.controller.changes import Changes
from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy
from podfinalizer.core.rules import RULES
from podfinalizer.core.verdicts import decide
from tests.simulation import replica, world
from tests.simulation.judge import Judge
from tests.simulation.replica import Replica
from tests.simulation.world import Shape, World, deleted, ended, nobody_wants
from tests.support.wiring import Bug

STEPS = int(os.environ.get("STEPS", 400_000))
SEED = int(os.environ.get("SEED", 1))
RUN_LENGTH = 1000
TROUBLE = {action.__name__: action for action in [*world.SOMETIMES, *replica.SOMETIMES]}


SMALL = [(("a", 1),), (("a", 2),), (("a", 3),), (("a", 1), ("b", 2))]
LARGE = [(("a", 70),)]


def shapes(name, sizes=SMALL):
    parents = st.sampled_from(["", "", "ReplicaSet", "StatefulSet"])
    side = st.sampled_from(["", "", "", "", "manager", "worker"])
    roles = st.sampled_from(sizes)
    return st.builds(Shape, st.just(name), roles, st.booleans(), parents, st.booleans(), side)


_ANY_RUN = {
    "luck": st.integers(0, 2**32),
    "groups": st.one_of(st.tuples(shapes("g")), st.tuples(shapes("g"), shapes("h"), shapes(""))),
    # By how much each kind of trouble is multiplied.
    "trouble": st.fixed_dictionaries(dict.fromkeys(TROUBLE, st.integers(0, 1))),
    "tempo": st.sampled_from([1, 1, 1, 0.01]),
    "pauses": st.sampled_from([(0,), (0, 0, 3), (0, 10, 30)]),  # steps in a wait or a read
    "watch_speeds": st.tuples(*[st.sampled_from([12, 3, 0.5])] * 2),
    "replicas": st.sampled_from([1, 1, 1, 2]),
    "head_start": st.sampled_from([0, 5]),
    "skew": st.sampled_from([0, 600, -600]),
    "policy": st.builds(
        Policy, st.frozensets(st.sampled_from(list(RULES)), max_size=1), st.sampled_from([None, 60])
    ),
}
# A large group fills, dies and has its Workload changed, all within a few of its rests.
_HECTIC = dict.fromkeys(TROUBLE, 0) | dict.fromkeys(
    ["fill_group", "delete_group", "deactivate", "reactivate", "delete_workload"], 4
)
_LARGE_RUN = {
    "groups": st.tuples(shapes("g", LARGE)),
    "trouble": st.just(_HECTIC),
    "tempo": st.just(0.0002),
    "watch_speeds": st.just((100, 30)),
}
runs = st.integers(0, 9).flatmap(
    lambda n: st.fixed_dictionaries(_ANY_RUN | (_LARGE_RUN if n == 5 else {}))
)


def play(luck, groups, trouble, tempo, pauses, watch_speeds, replicas, head_start, skew, policy):
    cluster = World(Random(luck), groups, tempo)
    judge = Judge(cluster, sole_controller=replicas == 1, patient=head_start > 0)
    controllers = [Replica(cluster, judge, policy, head_start, skew) for _ in range(replicas)]
    watches = dict(zip([Replica.see_pods, Replica.see_workloads], watch_speeds, strict=True))
    actors = [(cluster, world.ALWAYS | world.SOMETIMES)]
    actors += [(each, replica.ALWAYS | replica.SOMETIMES | watches) for each in controllers]
    actions = {
        partial(action, actor): weight * trouble.get(action.__name__, 1)
        for actor, weights in actors
        for action, weight in weights.items()
    }
    steps = cluster.random.choices(list(actions), list(actions.values()), k=RUN_LENGTH)
    depth = 0

    def take(count):
        """Other workers move too while one waits, but a process cannot restart inside itself."""
        nonlocal depth
        depth += 1
        while steps and count > 0 and depth < 4:
            count, step = count - 1, steps.pop()
            if depth == 1 or step.func is not Replica.restart:
                step()
        depth -= 1

    for controller in controllers:
        controller.meanwhile = lambda: take(cluster.random.choice(pauses))
    take(RUN_LENGTH)
    assert_catches_up(cluster, controllers, policy)
    # One change at a time to a still world: no later event can make up for a missed one.
    for action in cluster.random.choices(list(world.ALWAYS | world.SOMETIMES), k=8):
        action(cluster)
        assert_catches_up(cluster, controllers, policy)
    assert_forgets(cluster, controllers)
    return judge.releases


def let_time_pass(cluster, controllers):
    """Enough for each block in turn, of one pod after another."""
    for _ in range(8):
        for seconds in (0, 2, 50, 2, 350, 2, 6, 2, 2, 150, 2, 6, 2, 2):
            cluster.now += seconds
            for controller in controllers * 2:
                controller.catch_up()
        if not any(controller.wiring.reconciler.memos for controller in controllers):
            break


def assert_catches_up(cluster, controllers, policy):
    let_time_pass(cluster, controllers)
    for key in {pod.key for pod in cluster.pods.values()}:
        pods = tuple(pod for pod in cluster.pods.values() if pod.key == key)
        by_name, namespace = cluster.workloads.get(key.group), cluster.namespaces.get("ml")
        controllers_read = tuple(cluster.controllers.values())
        group = Group(key, pods, by_name, namespace=namespace, controllers=controllers_read)
        verdicts = decide(group, policy, cluster.now)
        stuck = [verdict for verdict in verdicts if verdict.releases]
        assert not stuck, f"left a pod stuck: {stuck}"
    if not policy.disabled:
        assert not [pod for pod in cluster.pods.values() if blocks_a_service(cluster, pod)]

    def sent():  # a held last owner's controller is not watched, so it is read now and then
        return [each.requests - each.controller_reads for each in controllers]

    before = sent()
    let_time_pass(cluster, controllers)
    assert sent() == before, "sent requests when idle"


def blocks_a_service(cluster, pod):
    """The harm that the controller exists to end, told without asking `decide`."""
    workload = cluster.workloads.get(pod.group)
    unwanted = nobody_wants(
        cluster.controllers.get(pod.traits.controller), cluster.members(pod.group)
    )
    deactivated = workload and not workload.active and not unwanted
    if not (pod.has_finalizer and deleted(pod)) or deactivated:
        return False
    if pod.traits.of_statefulset:
        return pod.traits.serving or pod.phase == "Failed"
    return pod.traits.serving and ended(pod) and pod.traits.has_controller


def assert_forgets(cluster, controllers):
    for name in list(cluster.pods):
        cluster._store("pods", name, None)
    let_time_pass(cluster, controllers)
    for controller in controllers:
        handlers = controller.wiring.handlers
        assert not any([controller.wiring.remembers(), handlers.keys(), handlers._expectations])


def play_many():
    released, played = Counter(), []

    @seed(SEED)
    @settings(
        max_examples=-(-STEPS // RUN_LENGTH),
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=["generate"],  # a run is no simpler for having another `luck`
        suppress_health_check=list(HealthCheck),
    )
    @given(runs)
    def each_run(run):
        released.update(play(**run))
        played.append(RUN_LENGTH)

    each_run()
    return released, sum(played)


def test_it_does_no_harm_and_always_catches_up():
    released, steps = play_many()
    print(f"{steps:,} steps, {released.total():,} releases")
    assert steps >= STEPS
    assert set(released) == set(RULES), "the world never gave some rule a chance"


def test_it_goes_red_without_the_check_before_a_patch(monkeypatch):
    monkeypatch.setattr(Changes, "allow", lambda changes, release: True)
    with pytest.raises(Bug) as raised:
        play_many()
    assert isinstance(raised.value.__cause__, AssertionError)
