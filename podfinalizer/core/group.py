"""A pod group at one moment: its pods, its Workload, and all else that a decision reads."""

from collections.abc import Callable, Iterable
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import GroupKey, Pod
from podfinalizer.objects.versions import UNKNOWN_KUEUE, KueueVersion
from podfinalizer.objects.workloads import Workload


class Group(Struct, frozen=True):
    key: GroupKey
    pods: tuple[Pod, ...]
    workload_by_name: Workload | None = None  # the Workload of the group's name; it may be foreign
    looked_up: bool = True  # if not, a missing Workload proves nothing
    patched: frozenset[str] = frozenset()  # UIDs whose patch was sent, whatever the pod shows
    maybe_patched: frozenset[str] = frozenset()  # UIDs whose patch failed, or lost its reply
    namespace: Namespace | None = None
    namespace_known: bool = True
    controllers: tuple[Owner, ...] = ()  # the owners of its pods that have been read
    kueue: KueueVersion = UNKNOWN_KUEUE
    may_be_counted_elsewhere: bool = False  # see `with_labelled_groups`
    has_another_controller: bool = False  # a second podfinalizer may be releasing its pods

    @property
    def namespace_deleting(self) -> bool:
        return self.namespace_known and self.namespace is not None and self.namespace.deleting

    @property
    def workload_known(self) -> bool:
        """True if the group is known to have its Workload, or known to have none."""
        if not self.key.group:
            return True
        is_readable = self.workload_by_name is None or self.workload_by_name.readable
        return self.looked_up and is_readable and not self.may_be_counted_elsewhere

    @property
    def workload(self) -> Workload | None:
        """The group's own Workload. None if it is missing, unknown or foreign."""
        workload = self.workload_by_name
        if workload is None or not self.workload_known:
            return None
        if workload.made_for_group or any(pod.traits.prebuilt for pod in self.pods):
            return workload
        owners = workload.owners
        is_owned_by_the_group = any(pod.uid in owners for pod in self.pods)
        return workload if is_owned_by_the_group else None

    def with_labelled_groups(self, read_workload: Callable[[GroupKey], Workload | None]) -> "Group":
        """Return the group, noting whether an older Kueue may count a pod into another Workload.

        Such a Kueue goes by a pod's label, even if the pod's annotation names another group.
        """
        with_two_names = [pod for pod in self.pods if pod.traits.labelled_group]
        if not with_two_names or self.kueue.reads_group_annotation:
            return self
        owners = self.workload_by_name.owners if self.workload_by_name else set()
        names = {pod.traits.labelled_group for pod in with_two_names if pod.uid not in owners}
        exists = any(read_workload(GroupKey(self.key.namespace, name)) for name in names)
        return replace(self, may_be_counted_elsewhere=exists)

    def carries_finalizer(self, pod: Pod) -> bool:
        return pod.has_finalizer and pod.uid not in self.patched

    def surely_carries_finalizer(self, pod: Pod) -> bool:
        return self.carries_finalizer(pod) and pod.uid not in self.maybe_patched

    @property
    def replaces_exited_pods(self) -> bool:
        """True if Kueue would adopt a new pod in the place of a serving pod that exited 0.

        If the version is not known, this goes by whether Kueue says that it awaits a new pod.
        """
        by_version = self.kueue.replaces_exited_pods
        if by_version is not None:
            return by_version
        return self.workload_by_name is not None and self.workload_by_name.awaits_replacement

    def is_inactive_to_kueue(self, pod: Pod) -> bool:
        """Return True if Kueue counts the pod's place as vacant."""
        return pod.failed or pod.withdrawn or (pod.exited and self.replaces_exited_pods)

    def controller_of(self, pod: Pod) -> Owner | None:
        """Return the pod's ReplicaSet or StatefulSet, if it has one and that has been read."""
        return self._owner_named(pod.traits.controller)

    def replacing_owner_of(self, pod: Pod) -> Owner | None:
        """Return the owner that would create the pod's replacement, if that has been read.

        That is the pod's controller, or its Deployment once its ReplicaSet wants no pods.
        """
        return self._owner_named(self._replacing_owners_name(pod))

    def next_owner_to_read(self, pods: Iterable[Pod]) -> str:
        """Return the name of a replacing owner of these pods that has not been read, or ""."""
        for pod in pods:
            name = self._replacing_owners_name(pod)
            if name and not self._owner_named(name):
                return name
        return ""

    def with_owner(self, owner: Owner) -> "Group":
        return replace(self, controllers=(*self.controllers, owner))

    def _replacing_owners_name(self, pod: Pod) -> str:
        controller = self.controller_of(pod)
        if controller and controller.wants_no_pods:
            return controller.deployment or pod.traits.parent or controller.name
        return pod.traits.controller

    def _owner_named(self, name: str) -> Owner | None:
        return next((owner for owner in self.controllers if owner.name == name), None)


class GroupSource(Protocol):
    """Where groups come from: the controller's cache, or a snapshot of a cluster or a dump."""

    @property
    def kueue(self) -> KueueVersion: ...
    def members(self, key: GroupKey) -> tuple[Pod, ...]: ...
    def workload_by_name(self, key: GroupKey) -> Workload | None: ...
    def namespace(self, name: str) -> Namespace | None: ...
    def knows(self, resource: str, namespace: str) -> bool: ...


def group_of(source: GroupSource, key: GroupKey) -> Group:
    if key.single_pod:  # the rules for a single pod read nothing but the pod
        return Group(key, source.members(key))
    group = Group(
        key,
        source.members(key),
        source.workload_by_name(key),
        looked_up=source.knows("workloads", key.namespace),
        namespace=source.namespace(key.namespace),
        namespace_known=source.knows("namespaces", key.namespace),
        kueue=source.kueue,
    )
    return group.with_labelled_groups(source.workload_by_name)
