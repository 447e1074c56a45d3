"""Gathers one look at a cluster, or at dumps, into groups. It sees more than the cache keeps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.group import Group, group_of
from podfinalizer.objects.events import PodEvent
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.queues import QueueObject, Queues
from podfinalizer.objects.scopes import includes
from podfinalizer.objects.versions import UNKNOWN_KUEUE, KueueVersion
from podfinalizer.objects.workloads import Workload

Found = Pod | Workload | Namespace | Owner | Node | PodEvent | QueueObject
T = TypeVar("T", Pod, Workload, Owner)


class Gap(Struct, frozen=True):
    """What a look lacks, in words."""

    text: str
    failed: bool = False  # a read has failed, and not because it is forbidden


class Survey(Struct, frozen=True, dict=True):
    """Of two objects with one name, the later counts."""

    objects: Sequence[Found]  # every pod is among them, Kueue's or not
    # Each resource that could not be read, with the namespace; empty for all of them.
    unknown: frozenset[tuple[str, str]] = frozenset()
    gaps: Sequence[Gap] = ()
    # Likewise each of which it has them all, so that what it lacks does not exist.
    complete: frozenset[tuple[str, str]] = frozenset()
    kueue: KueueVersion = UNKNOWN_KUEUE

    def __add__(self, later: "Survey") -> "Survey":
        return Survey(
            [*self.objects, *later.objects],
            self.unknown | later.unknown,
            [*self.gaps, *later.gaps],
            self.complete | later.complete,
            later.kueue if later.kueue.number else self.kueue,
        )

    @cached_property
    def queues(self) -> Queues:
        return Queues.among(self.objects, self.complete)

    @cached_property
    def pods(self) -> list[Pod]:
        return list(self.named(Pod).values())

    @property
    def workloads(self) -> list[Workload]:
        return list(self._workloads.values())

    def complaints(self, namespaces: Sequence[str] = ()) -> Iterator[str]:
        for found in self.objects:
            wanted = not namespaces or getattr(found, "namespace", found.name) in namespaces
            if wanted and (complaint := getattr(found, "complaint", "")):
                where = f"{found.namespace}/" if isinstance(found, Pod | Workload) else ""
                yield f"{type(found).__name__} {where}{found.name}: {complaint}"

    def named(self, kind: type[T]) -> dict[tuple[str, str], T]:
        return {(o.namespace, o.name): o for o in self.objects if isinstance(o, kind)}

    def groups(self, settled_before: float) -> list[Group]:
        """A Workload that changed later than that may be of a pod that came after their list."""
        workloads = [each for each in self.workloads if not each.variant]
        workloads = [each for each in workloads if self.knows("pods", each.namespace)]
        of_pod = {each.owner_uids: each for each in workloads if each.of_single_pod}

        def group(key: GroupKey) -> Group:
            found = group_of(self, key)
            own = of_pod.get(found.pods[0].uid) if key.single_pod else None
            return replace(
                found,
                looked_up=self.knows("workloads", key.namespace),
                surveyed=True,
                single_workloads=(own,) if own else (),
                controllers=tuple(self._controllers_of(found)),
                owners=self._owners_of(found) if key.group else (),
                nodes=self._nodes_of(found),
                pod_events=tuple(
                    r for pod in found.pods for r in self._pod_events.get(pod.uid, ())
                ),
            )

        keys = {*self._members, *(each.key for each in workloads if each.made_for_group)}
        keys |= {key for key, owners in self._makers.items() if any(o.failure for o in owners)}
        present = {pod.uid for pod in self.pods}
        left = (each for uid, each in of_pod.items() if uid not in present)
        groups = [each for each in map(group, sorted(keys)) if each.is_kueues]
        prebuilt = {each.key for each in groups if each.workload}
        others = (w for w in self.workloads if w.of_another_kind and w.key not in prebuilt)
        return [
            *groups,
            *_leaks(left, settled_before),
            *_unmade(self._owners.values()),
            *map(self._of_another_kind, sorted(others, key=lambda each: each.key)),
        ]

    def members(self, key: GroupKey) -> tuple[Pod, ...]:
        return tuple(self._members.get(key, ()))

    def workload_by_name(self, key: GroupKey) -> Workload | None:
        return self._workloads.get((key.namespace, key.group))

    def namespace(self, name: str) -> Namespace | None:
        return self._namespaces.get(name)

    def node(self, name: str) -> Node | None:
        """None if nothing is known of it."""
        return self._nodes.get(name, Node(name) if self.has_every("nodes") else None)

    def has_every(self, resource: str, namespace: str = "") -> bool:
        return includes(self.complete, resource, namespace)

    def knows(self, resource: str, namespace: str) -> bool:
        return not includes(self.unknown, resource, namespace)

    def _of_another_kind(self, workload: Workload) -> Group:
        """Any other kind can make its pods through objects that are not read, as a RayJob does."""
        namespace, owner = workload.namespace, workload.made_for
        has_pods = (namespace, owner) in self._pods_owners or not self.knows("pods", namespace)
        has_pods |= namespace in self._with_unclaimed_pods and not owner.startswith("Job/")
        # A dump can have been saved without pods, though Kueue says that they are ready.
        listed = namespace in self._with_pods or self.has_every("pods", namespace)
        has_pods |= workload.pods_ready and not listed
        key = GroupKey(namespace, "")
        return Group(key, (), surveyed=True, other_kind=workload, may_have_pods=has_pods)

    @cached_property
    def _with_pods(self) -> set[str]:
        return {pod.namespace for pod in self.pods}

    @cached_property
    def _pods_owners(self) -> set[tuple[str, str]]:
        return {(pod.namespace, pod.traits.owner) for pod in self.pods if pod.traits.owner}

    @cached_property
    def _with_unclaimed_pods(self) -> set[str]:
        """The namespaces that have a pod which is not known to be some Workload's."""
        owners = {(each.namespace, each.made_for) for each in self.workloads if each.made_for}
        uids = {uid for each in self.workloads for uid in each.owners}
        pods = (pod for pod in self.pods if pod.uid not in uids)
        return {pod.namespace for pod in pods if (pod.namespace, pod.traits.owner) not in owners}

    def _owners_of(self, group: Group) -> tuple[Owner, ...]:
        """Those whose template names the group, those of its pods, and their Deployments."""
        makers = self._makers.get(group.key, ())
        names = {name for each in makers for name in (each.name, each.deployment)}
        names |= {name for pod in group.pods for name in (pod.traits.controller, pod.traits.parent)}
        found = (self._owners.get((group.key.namespace, name)) for name in sorted(names))
        return tuple(filter(None, found))

    def _controllers_of(self, group: Group) -> Iterator[Owner]:
        namespace = group.key.namespace
        traits = {pod.traits for pod in group.pods if not pod.live}
        names = {name for each in traits for name in (each.controller, each.parent)}
        above = (self._every_owner.get((namespace, name)) for name in names)
        for name in names | {each.deployment for each in above if each}:
            if found := self._every_owner.get((namespace, name)):
                yield found
            elif (f"{name.partition('/')[0]}s", namespace) in self.complete:
                yield Owner(namespace, name, exists=False)

    def _nodes_of(self, group: Group) -> tuple[Node, ...]:
        names = sorted({pod.node for pod in group.pods if pod.deleting and pod.node})
        return tuple(filter(None, map(self.node, names)))

    @cached_property
    def _every_owner(self) -> dict[tuple[str, str], Owner]:
        return self.named(Owner)

    @cached_property
    def _owners(self) -> dict[tuple[str, str], Owner]:
        return {name: each for name, each in self._every_owner.items() if not each.is_past_revision}

    @cached_property
    def _makers(self) -> dict[GroupKey, list[Owner]]:
        makers = defaultdict(list)
        for each in self._owners.values():
            if each.group:
                makers[GroupKey(each.namespace, each.group)].append(each)
        return makers

    @cached_property
    def _pod_events(self) -> dict[str, list[PodEvent]]:
        found, pod_events = defaultdict(list), (o for o in self.objects if isinstance(o, PodEvent))
        for each in sorted(pod_events, key=lambda each: each.time or "", reverse=True):
            found[each.pod_uid].append(each)
        return found

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {each.name: each for each in self.objects if isinstance(each, Node)}

    @cached_property
    def _members(self) -> dict[GroupKey, list[Pod]]:
        members = defaultdict(list)
        have_workloads = {each.owner_uids for each in self.workloads if each.of_single_pod}
        for pod in self.pods:
            queued = pod.traits.managed and (pod.traits.queue or pod.uid in have_workloads)
            if pod.group or pod.has_finalizer or pod.gated or queued:
                members[pod.key].append(pod)
        return members

    @cached_property
    def _workloads(self) -> dict[tuple[str, str], Workload]:
        return self.named(Workload)

    @cached_property
    def _namespaces(self) -> dict[str, Namespace]:
        return {each.name: each for each in self.objects if isinstance(each, Namespace)}


def _unmade(owners: Iterable[Owner]) -> Iterator[Group]:
    """The single pods that a Deployment fails to create, as a group with no name and no pods."""
    failing = defaultdict(list)
    for each in sorted(owners, key=lambda each: (each.namespace, each.name)):
        if each.lacks_single_pods:
            failing[each.namespace, each.deployment or each.name].append(each)
    for (namespace, _), alike in failing.items():
        yield Group(GroupKey(namespace, ""), (), surveyed=True, owners=tuple(alike))


def _leaks(workloads: Iterable[Workload], settled_before: float) -> Iterator[Group]:
    """Those that have one cure come together, as a group with no name and no pods."""
    alike = defaultdict(list)
    for each in workloads:
        progress = each.progress
        books = each.admitted_at if each.usage and not each.finished else None
        kept = progress.kept_since
        signs = [since is not None and since <= settled_before for since in (books, kept)]
        if any(signs):
            cure = (each.deleting, (each.deleting and progress.in_use_index) or 0, *signs)
            alike[each.namespace, each.cluster_queue, *cure].append(each)
    for _, leaked in sorted(alike.items()):
        yield Group(
            GroupKey(leaked[0].namespace, ""), (), surveyed=True, single_workloads=tuple(leaked)
        )
