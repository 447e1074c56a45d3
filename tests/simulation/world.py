"""A small cluster in which anything that users, kubelets and Kueue can do happens in any order.

It keeps the model's structs as its objects, but reads only their fields, never their predicates.
Each action does nothing if it has nothing to act on.
"""

import functools
import itertools
import math
from dataclasses import dataclass

from msgspec.structs import replace

from podfinalizer.kube.watch import Changed
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import FINALIZER, Pod, Traits
from podfinalizer.objects.versions import KueueVersion
from podfinalizer.objects.workloads import Workload

NAMESPACE = "ml"
OTHER = "example.com/other"
ENDED = ("Succeeded", "Failed")


@dataclass(frozen=True)
class Shape:
    """What one group is like."""

    name: str  # empty for pods in no group
    roles: tuple[tuple[str, int], ...]
    serving: bool
    parent: str  # "", "ReplicaSet" or "StatefulSet"
    prebuilt: bool
    multikueue: str  # "", or whether this cluster is the "manager" or the "worker"

    @property
    def controller(self):
        return self.parent and f"{self.parent.lower()}/{self.name or 'single'}"


def change(resource, name, value):
    return Changed(("" if resource == "namespaces" else NAMESPACE, name), value)


def ended(pod):
    return pod.phase in ENDED


def deleted(pod):
    return pod.deleted_at is not None


def gone(pod):
    return deleted(pod) and (ended(pod) or not pod.node)


def kubelet_is_finishing(pod, now):
    """Its final delete has yet to come, and is not so late that its node must be lost."""
    return pod.in_grace_period and pod.started and now < pod.deleted_at + 300


def nobody_wants(controller, members):
    deleted_owner = controller is not None and not controller.exists
    return deleted_owner and all(deleted(pod) or ended(pod) for pod in members)


def is_dead(pod):
    return pod.phase == "Failed" or (deleted(pod) and not pod.node)


def is_given_up(members, controllers):
    makers = [controllers.get(pod.traits.controller) for pod in members]
    idle = all(each and each.readable and not (each.exists and each.replicas) for each in makers)
    return idle and all(map(gone, members))


def needs(*parts):
    """The action does nothing while one of these parts of the control plane is away."""

    def decorate(action):
        @functools.wraps(action)
        def unless_away(world):
            if all(world.now >= world.away_until[part] for part in parts):
                action(world)

        return unless_away

    return decorate


class World:
    def __init__(self, random, shapes, tempo):
        self.tempo = tempo  # below 1, much happens within one plan's life or one rest
        self.random = random
        self.shapes = {shape.name: shape for shape in shapes}
        self.now = 1000.0
        self.kueue = KueueVersion(random.choice((None, (0, 16, 9), (0, 19, 2), (0, 19, 2))))
        self.pods, self.workloads, self.namespaces = {}, {}, {}
        self.feeds = {"pods": [], "workloads": [], "namespaces": []}  # the open watches
        self.stopped_at = {}  # by UID: when it was first deleted or terminated
        self.on_finalizer_lost = lambda pod: None
        self._numbers = itertools.count()
        self.away_until = {"manager": 0, "kueue": 0}
        self.controllers = {}  # the ReplicaSets and StatefulSets, as a read would give them
        for shape in shapes:
            if shape.parent:
                self._apply_controller(shape, replicas=2)

    # The API server

    def store_pod(self, pod):
        old = self.pods.get(pod.name)
        vanishes = deleted(pod) and not (
            pod.in_grace_period or pod.has_finalizer or pod.other_finalizers
        )
        if deleted(pod) or ended(pod):
            self.stopped_at.setdefault(pod.uid, self.now)
        self._store("pods", pod.name, None if vanishes else pod)
        if old and old.has_finalizer and not pod.has_finalizer:
            self.on_finalizer_lost(old)

    def _store(self, resource, name, value):
        objects = getattr(self, resource)
        objects.pop(name, None)
        if value:
            objects[name] = value
        for feed in self.feeds[resource]:
            feed.append(change(resource, name, value))

    def patch(self, name, patch):
        """Applies a strategic merge patch of a pod's finalizers."""
        pod, meta = self.pods.get(name), patch["metadata"]
        if pod is None or meta.get("uid", pod.uid) != pod.uid:
            return
        before = [FINALIZER] * pod.has_finalizer + list(pod.other_finalizers)
        kept = before if meta.get("finalizers", ()) is not None else []
        after = [f for f in kept if f not in meta.get("$deleteFromPrimitiveList/finalizers", ())]
        others = tuple(f for f in after if f != FINALIZER)
        self.store_pod(replace(pod, has_finalizer=FINALIZER in after, other_finalizers=others))

    def _delete(self, pod, **marks):
        grace = bool(pod.node) and not ended(pod)
        self.store_pod(
            replace(pod, deleted_at=self.now + 30 * grace, in_grace_period=grace, **marks)
        )

    def _a_pod(self, fits):
        found = [pod for pod in self.pods.values() if fits(pod)]
        return self.random.sample(found, min(1, len(found)))

    def _change_workload(self, fits, **changes):
        found = [workload for workload in self.workloads.values() if fits(workload)]
        if found:
            workload = self.random.choice(found)
            self._store("workloads", workload.name, replace(workload, **changes))

    def _apply_controller(self, shape, **fields):
        ordered = shape.parent == "StatefulSet" and self.random.random() < 0.5
        found = Owner(NAMESPACE, shape.controller, shape.name, **fields)
        first = f"{shape.name}-0" * (shape.parent == "StatefulSet")
        self.controllers[found.name] = replace(found, first_pod=first, ordered=ordered)

    def members(self, group):
        return [pod for pod in self.pods.values() if pod.group == group]

    # Users, and the controllers that make pods

    def change_controller(self):
        """It is scaled, or deleted, or we may no longer read it."""
        shape = self.random.choice(list(self.shapes.values()))
        changes = ({"replicas": 2}, {"replicas": 0}, {"exists": False}, {"readable": False})
        if shape.parent:
            self._apply_controller(shape, **self.random.choice(changes))

    def go_away(self):
        """The controller manager changes leader or is rate limited, or Kueue restarts."""
        part = self.random.choice(list(self.away_until))
        self.away_until[part] = self.now + self.tempo * self.random.choice((2, 8, 45))

    @needs("manager", "kueue")  # whose webhook every new pod passes
    def create_pod(self):
        shape = self.random.choice(list(self.shapes.values()))
        room = sum(size for _, size in shape.roles) + 2
        name = f"{shape.name or 'single'}-{self.random.randrange(room)}"
        if name not in self.pods:
            traits = Traits(
                role=self.random.choice(shape.roles)[0] if self.random.random() < 0.97 else "odd",
                serving=shape.serving,
                prebuilt=shape.prebuilt,
                copied=shape.multikueue == "worker" and not shape.parent,
                has_controller=bool(shape.parent),
                controller=shape.controller,
                of_statefulset=shape.parent == "StatefulSet",
                retriable=self.random.random() < 0.8,
                same_name=self.random.choice([None] * 20 + [True, False]),
                abandoned_after=self.random.choice([None] * 20 + [0.0, math.inf]),
            )
            pod = Pod(
                NAMESPACE,
                name,
                uid=f"uid-{next(self._numbers)}",
                group=shape.name,
                traits=traits,
                phase="Pending",
                has_finalizer=True,
                created_at=self.now,
            )
            self.store_pod(pod)

    def fill_group(self):
        """Many changes at once, which is how a large group comes to have all its pods."""
        for _ in range(2 * max(size for shape in self.shapes.values() for _, size in shape.roles)):
            self.create_pod()
            self.start_pod()

    def delete_group(self):
        """Every pod of a group is deleted, and exits."""
        for member in self._a_pod(lambda pod: pod.group):
            for pod in self.members(member.group):
                self._delete(replace(pod, phase="Succeeded") if pod.phase == "Running" else pod)

    def delete_pod(self):
        for pod in self._a_pod(lambda pod: not deleted(pod)):
            self._delete(pod)

    def drain_pod(self):
        for pod in self._a_pod(lambda pod: pod.node and not deleted(pod)):
            self._delete(pod, drained=True)

    def change_namespace(self):
        """Its settings change, or it is deleted, or one of the same name has taken its place."""
        odds = self.random.choice
        settings = odds([None, None, 0.0, math.inf]), odds([None, None, True, False])
        changed = Namespace(NAMESPACE, odds([False, False, True]), *settings)
        self._store("namespaces", NAMESPACE, odds([None, changed]))

    def move_pod(self):
        for pod in self._a_pod(lambda pod: not deleted(pod) and not ended(pod)):
            shape = self.random.choice(list(self.shapes.values()))
            traits = replace(pod.traits, serving=shape.serving, prebuilt=shape.prebuilt)
            self.store_pod(replace(pod, group=shape.name, traits=traits))

    def toggle_other_finalizer(self):
        for pod in self._a_pod(lambda pod: pod.other_finalizers or not deleted(pod)):
            self.store_pod(replace(pod, other_finalizers=() if pod.other_finalizers else (OTHER,)))

    def deactivate(self):
        self._change_workload(
            lambda workload: workload.active, active=False, eviction="Deactivated"
        )

    def reactivate(self):
        self._change_workload(lambda workload: not workload.active, active=True)

    def delete_workload(self):
        self._change_workload(lambda workload: True, deleting=True)

    # The scheduler and the kubelet

    def start_pod(self):
        for pod in self._a_pod(lambda pod: not pod.started and not deleted(pod)):
            node = "" if self.shapes[pod.group].multikueue == "manager" else "node-1"
            self.store_pod(replace(pod, node=node, phase="Running", started=True))

    def end_pod(self):
        for pod in self._a_pod(lambda pod: pod.phase == "Running"):
            phase = self.random.choice(ENDED)
            self.store_pod(
                replace(pod, phase=phase, failed_at=self.now if phase == "Failed" else None)
            )

    def final_delete(self):
        for pod in self._a_pod(lambda pod: pod.in_grace_period and ended(pod)):
            self._delete(pod)

    # Kueue

    @needs("kueue")
    def create_workload(self):
        shape = self.random.choice(list(self.shapes.values()))
        owners = tuple(pod.uid for pod in self.members(shape.name) if pod.phase != "Failed")
        if shape.name and shape.name not in self.workloads and owners:
            foreign = not shape.prebuilt and self.random.random() < 0.1
            controlled = (foreign or shape.prebuilt) and self.random.random() < 0.4
            owners = () if foreign else owners[: self.random.choice((1, 2, 3, 4, 99))]
            workload = Workload(
                NAMESPACE,
                shape.name,
                uid=f"uid-{next(self._numbers)}",
                roles=shape.roles,
                owner_uids=" ".join(owners),
                has_other_owners=controlled,
                made_for_group=not foreign and not shape.prebuilt,
                holds_quota=self.random.random() < 0.7,
                remote=shape.multikueue == "manager" and self.random.random() < 0.7,
            )
            self._store("workloads", shape.name, workload)

    @needs("kueue")
    def adopt(self):
        for pod in self._a_pod(lambda pod: pod.group in self.workloads and pod.phase != "Failed"):
            workload = self.workloads[pod.group]
            if pod.uid not in workload.owners and (workload.made_for_group or pod.traits.prebuilt):
                owners = f"{workload.owner_uids} {pod.uid}"
                self._store("workloads", pod.group, replace(workload, owner_uids=owners))

    @needs("kueue")
    def reclaim(self):
        for pod in self._a_pod(lambda p: p.phase == "Succeeded" and not p.traits.serving):
            if workload := self.workloads.get(pod.group):
                reclaimed = ((pod.traits.role, 1),)
                self._store("workloads", pod.group, replace(workload, reclaimed=reclaimed))

    @needs("kueue")
    def evict(self):
        self._change_workload(lambda workload: True, eviction="Preempted")

    @needs("kueue")
    def readmit(self):
        self._change_workload(lambda workload: workload.active, eviction=None, holds_quota=True)

    @needs("kueue")
    def take_quota_back(self):
        self._change_workload(lambda workload: workload.eviction, holds_quota=False)

    @needs("kueue")
    def stop_evicted_pod(self):
        evicted = {name for name, workload in self.workloads.items() if workload.eviction}
        for pod in self._a_pod(
            lambda p: p.group in evicted and p.phase == "Running" and not deleted(p)
        ):
            self._delete(pod, termination_reason="WorkloadEvicted")

    @needs("kueue")
    def finish_workload(self):
        self._change_workload(lambda workload: True, finished=True)

    @needs("kueue")
    def delete_excess_pod(self):
        for pod in self._a_pod(lambda pod: pod.group and not deleted(pod) and not ended(pod)):
            self._delete(pod, has_finalizer=False)

    @needs("kueue")
    def lift_finalizer(self):
        for pod in self._a_pod(lambda pod: pod.has_finalizer and (deleted(pod) or ended(pod))):
            self.store_pod(replace(pod, has_finalizer=False))

    @needs("kueue")
    def remove_deleted_workload(self):
        for name in [name for name, workload in self.workloads.items() if workload.deleting][:1]:
            self._store("workloads", name, None)

    # The garbage collector, and time

    @needs("manager")
    def collect_garbage(self):
        present = {pod.uid for pod in self.pods.values()}
        for name, workload in list(self.workloads.items()):
            owners = workload.owners & present
            if owners != workload.owners:
                orphaned = not owners and not workload.has_other_owners
                deleting = workload.deleting or orphaned
                changed = replace(workload, owner_uids=" ".join(sorted(owners)), deleting=deleting)
                self._store("workloads", name, changed)

    def tick(self):
        self.now += self.tempo * self.random.choice((0.1, 1, 1, 6, 40))


# How often each action is tried.
ALWAYS = {
    World.create_pod: 8,
    World.start_pod: 6,
    World.end_pod: 6,
    World.delete_pod: 4,
    World.final_delete: 5,
    World.create_workload: 3,
    World.adopt: 4,
    World.remove_deleted_workload: 3,
    World.collect_garbage: 2,
    World.tick: 5,
}
# A run uses only some of these: trouble that one causes is often hidden by another.
SOMETIMES = {
    World.fill_group: 0.5,
    World.delete_group: 0.5,
    World.change_controller: 1,
    World.go_away: 0.5,
    World.drain_pod: 2,
    World.change_namespace: 0.5,
    World.move_pod: 1,
    World.toggle_other_finalizer: 1,
    World.deactivate: 1,
    World.reactivate: 1,
    World.delete_workload: 1,
    World.reclaim: 2,
    World.evict: 1,
    World.readmit: 1,
    World.take_quota_back: 1,
    World.stop_evicted_pod: 4,
    World.finish_workload: 1,
    World.delete_excess_pod: 1,
    World.lift_finalizer: 2,
}
