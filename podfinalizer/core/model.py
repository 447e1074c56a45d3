"""What the rules know of pods and Workloads, and the words that they use for it.

Times are seconds since the epoch. The cache keeps pods and Workloads as bytes, which is why their
parts are `array_like`.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.core.templates import Template
from podfinalizer.core.versions import UNKNOWN_KUEUE, KueueVersion

FINALIZER = "kueue.x-k8s.io/managed"
IN_USE = "kueue.x-k8s.io/resource-in-use"  # Kueue's finalizer on a Workload


class GroupKey(Struct, frozen=True, order=True, gc=False):
    """Names the pods that are decided together: a group, or one pod that is in none."""

    namespace: str
    group: str
    single_pod: str = ""


class Traits(Struct, frozen=True, gc=False, array_like=True):
    """What a pod has from its template and its owner. Pods that are alike share one copy."""

    role: str = ""
    queue: str = ""
    total: int = 0  # the size of its group, as the pod declares it
    fast_admission: bool = False
    serving: bool = False
    prebuilt: bool = False
    copied: bool = False  # to this worker cluster, by MultiKueue
    retriable: bool = True
    has_controller: bool = False
    controller: str = ""  # "replicaset/NAME" or "statefulset/NAME", if it is one of those
    parent: str = ""  # the same, or the Deployment above it
    of_statefulset: bool = False
    abandoned_after: float | None = None
    same_name: bool | None = None
    labelled_group: str = ""  # only if its annotation names another group
    # No rule reads the rest.
    managed: bool = False  # it has Kueue's label of that name
    priority_class: str = ""
    owning_pod: str = ""  # as a Spark driver owns its executors
    owner: str = ""  # its controller of any kind, as "Job/NAME"; the cache leaves it out


class Pod(Struct, frozen=True, gc=False, array_like=True):
    namespace: str
    name: str
    uid: str
    group: str = ""
    traits: Traits = Traits()
    phase: str = ""
    node: str = ""
    gated: bool = False
    has_finalizer: bool = False
    other_finalizers: tuple[str, ...] = ()
    termination_reason: str | None = None  # set by Kueue before it deletes the pod
    drained: bool = False  # through the eviction API
    started: bool = False  # here, or with MultiKueue on another cluster
    in_grace_period: bool = False
    created_at: float = 0.0
    failed_at: float | None = None
    deleted_at: float | None = None  # the end of the grace period: it can lie in the future
    complaint: str = ""  # what in it could not be read
    # No rule reads these. The first three are kept only while it is live.
    other_gates: tuple[str, ...] = ()
    unready: bool = False
    hindrance: str = ""  # why it is Pending or crashes in a loop, in others' words
    ended_at: float | None = None
    # The cache leaves these out.
    failure: str = ""  # how it or a container of it last failed, in others' words
    bad_node: str = ""  # over which Kueue has failed it

    @property
    def key(self) -> GroupKey:
        return GroupKey(self.namespace, self.group, "" if self.group else self.name)

    @property
    def deleting(self) -> bool:
        return self.deleted_at is not None

    @property
    def marked_evicted(self) -> bool:
        return (self.termination_reason or "").startswith("WorkloadEvicted")

    @property
    def succeeded(self) -> bool:
        return self.phase == "Succeeded"

    @property
    def failed(self) -> bool:
        return self.phase == "Failed"

    @property
    def terminated(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def live(self) -> bool:
        return not self.deleting and not self.terminated

    @property
    def withdrawn(self) -> bool:
        """Deleted before it was bound to a node."""
        return self.deleting and not self.node

    @property
    def gone(self) -> bool:
        """It will never run again."""
        return self.withdrawn or (self.deleting and self.terminated)

    @property
    def inactive(self) -> bool:
        """It no longer fills a place in its role."""
        return self.failed or self.withdrawn or (self.traits.serving and self.gone)

    @property
    def exited(self) -> bool:
        """It is a serving pod that was deleted, and exited 0."""
        return self.traits.serving and self.deleting and self.succeeded

    @property
    def replaceable(self) -> bool:
        """Never a batch success, though one under MultiKueue has no node and so looks inactive."""
        return self.inactive and (self.traits.serving or not self.succeeded)

    @property
    def prevents_a_rerun(self) -> bool:
        """If this pod vanished from a worker, MultiKueue would copy it there and run it again."""
        traits = self.traits
        return traits.copied and bool(self.group) and not (traits.serving or self.withdrawn)

    @property
    def deciding_fields(self) -> object:
        """The fields that a release can rest on. A change of any other field cancels none."""
        if not self.live:
            return replace(self, other_finalizers=(), complaint="", ended_at=None)
        traits = self.traits
        return self.has_finalizer, traits.role, traits.prebuilt, traits.retriable

    @property
    def counts_as_success(self) -> bool:
        """It is a batch pod that has succeeded, or may yet."""
        return not self.traits.serving and (self.succeeded or not (self.failed or self.gone))


def stuck_for(pod: Pod, now: float) -> float | None:
    """For how long the pod has been Terminating with nothing left of its grace period."""
    if pod.deleted_at is None or (pod.deleted_at > now and not pod.gone):
        return None
    return max(0.0, now - pod.deleted_at)


class Usage(NamedTuple):
    """One resource of one role, with the pods that it was admitted for and is still booked for."""

    resource: str
    quantity: str
    admitted: int = 1
    still_booked: int = 1
    flavor: str = ""  # the cache leaves it out


class Condition(Struct, frozen=True, gc=False, array_like=True):
    type: str
    holds: bool = False
    reason: str = ""
    message: str = ""
    since: float | None = None


class Request(NamedTuple):
    """What all the pods of a role ask for, as Kueue has counted it."""

    role: str
    resource: str
    quantity: str


class Refusal(Struct, frozen=True, gc=False, array_like=True):
    """One reason that Kueue's scheduler gave for not assigning a flavor to a role."""

    kind: str  # `kueue/refusals.py` has them
    role: str = ""
    flavor: str = ""
    resource: str = ""
    amount: str = ""  # for its size: what the role asks for
    most: str = ""  # and what the flavor could give at the most


class Progress(Struct, frozen=True, gc=False, array_like=True):
    """What Kueue says of a Workload that is not plainly admitted. No rule reads it."""

    conditions: tuple[Condition, ...] = ()
    created_at: float | None = None
    deleted_at: float | None = None
    in_use_index: int | None = None  # where Kueue's finalizer is among its finalizers
    requests: tuple[Request, ...] = ()  # while it has no quota, if Kueue has looked at it
    templates: tuple[Template, ...] = ()  # while it has no quota; the cache leaves them out
    refusals: tuple[Refusal, ...] = ()
    gated_by: str = ""  # whoever keeps it out of the queue
    retry_at: float | None = None  # when the backoff of a check that is in Retry ends
    tried_again: bool = False  # the scheduler has looked at it since its last eviction
    timed_out: bool = False  # its last eviction was by waitForPodsReady, and it is not ready since
    timeout_cause: str = ""  # WaitForStart or WaitForRecovery, if all its time-outs had one cause
    awaited_checks: tuple[str, ...] = ()
    unhealthy_nodes: tuple[str, ...] = ()

    @property
    def kept_since(self) -> float | None:
        """Since when it is deleted, if Kueue's finalizer still keeps it."""
        return None if self.in_use_index is None else self.deleted_at

    def condition(self, kind: str) -> Condition:
        return next((each for each in self.conditions if each.type == kind), Condition(kind))

    def since(self, kind: str, holds: bool = True) -> float | None:
        found = self.condition(kind)
        return found.since if found.holds == holds else None


class Workload(Struct, frozen=True, gc=False, array_like=True):
    namespace: str
    name: str
    uid: str = ""
    readable: bool = True  # if not, no field below is known
    abridged: bool = False  # of a Job, so the cache has only what the rules read
    roles: tuple[tuple[str, int | None], ...] = ()  # name and size; None if it is no number
    owner_uids: str = ""  # joined by spaces, so that a large group has one string and not thousands
    has_other_owners: bool = False
    made_for_group: bool = False
    of_single_pod: bool = False  # its one owner is a pod in no group
    variant: bool = False  # of another Workload, under concurrent admission
    active: bool = True
    eviction: str | None = None  # the reason, while it is evicted
    finished: bool = False
    deleting: bool = False
    remote: bool = False  # MultiKueue runs it on another cluster
    copied: bool = False  # and this is that cluster
    holds_quota: bool = False
    awaits_replacement: bool = False  # Kueue says that a place in the group is vacant
    queue: str = ""
    cluster_queue: str = ""
    admitted_at: float | None = None
    usage: tuple[Usage, ...] = ()
    reclaimed: tuple[tuple[str, int], ...] = ()  # for each role, the pods that gave quota back
    complaint: str = ""
    progress: Progress = Progress()
    # The cache leaves out the rest.
    priority: int = 0
    created_at: float = 0.0
    pods_ready: bool = False
    cluster_name: str = ""  # where MultiKueue runs it
    made_for: str = ""  # "Pod/NAME" or "Job/NAME", unless only a group's pods own it
    owners_api: str = ""  # the API group of that kind
    uncounted: tuple[str, ...] = ()  # resources of its templates that Kueue has left out

    @property
    def key(self) -> GroupKey:
        return GroupKey(self.namespace, self.name)

    @property
    def owners(self) -> set[str]:
        """The UIDs of the pods among its owners."""
        return set(self.owner_uids.split())

    @property
    def size(self) -> int:
        return sum(count or 0 for _, count in self.roles)

    @property
    def evicted(self) -> bool:
        return self.eviction is not None

    @property
    def in_use(self) -> bool:
        return not (self.finished or self.deleting)

    @property
    def of_another_kind(self) -> bool:
        """Such as a Job's. Pods can still claim it as their prebuilt one."""
        return self.readable and not (self.made_for_group or self.owner_uids or self.variant)

    @property
    def needs_an_owner(self) -> bool:
        """It would be garbage collected if its pods vanished."""
        return self.in_use and not self.has_other_owners


class Namespace(Struct, frozen=True, gc=False):
    """The cache keeps it only if it is deleting or has a setting."""

    name: str
    deleting: bool = False
    abandoned_after: float | None = None
    same_name: bool | None = None
    complaint: str = ""
    labels: tuple[tuple[str, str], ...] | None = None  # only `explain` reads them


class Owner(Struct, frozen=True, gc=False):
    """A Deployment, a ReplicaSet or a StatefulSet."""

    namespace: str
    name: str  # as kubectl spells it: "deployment/web"
    group: str = ""  # that its template names
    replicas: int = 0
    exists: bool = True  # and is not being deleted
    readable: bool = True  # if not, reading it is forbidden, and no other field is known
    deployment: str = ""  # above a ReplicaSet
    deployment_replicas: int | None = None  # as that ReplicaSet has noted them
    revision: str = ""
    names_a_queue: bool = False  # itself, so that Kueue's own integration manages it
    controlled: bool = False  # by anything else, which would undo a change
    first_pod: str = ""  # of a StatefulSet: the one with the lowest ordinal
    ordered: bool = False  # an OrderedReady StatefulSet
    recreates: bool = False  # a Deployment with that strategy
    failure: Condition | None = None  # to create pods

    @property
    def wants_no_pods(self) -> bool:
        return self.readable and not (self.exists and self.replicas)

    @property
    def is_past_revision(self) -> bool:
        return bool(self.deployment) and not self.replicas

    @property
    def lacks_single_pods(self) -> bool:
        """It fails to create pods that Kueue would queue one by one."""
        return self.failure is not None and self.names_a_queue and not self.group


class Node(Struct, frozen=True, gc=False):
    name: str
    ready: str = ""  # the status of that condition; empty if there is no such Node


class PodEvent(Struct, frozen=True, gc=False):
    """An Event on a pod."""

    namespace: str
    name: str
    pod_uid: str
    reporter: str
    message: str
    time: str | None


class Group(Struct, frozen=True):
    """A snapshot of all that one decision rests on."""

    key: GroupKey
    pods: tuple[Pod, ...]
    workload_by_name: Workload | None = None  # it may be foreign
    looked_up: bool = True  # if not, its absence says nothing
    patched: frozenset[str] = frozenset()  # UIDs whose patch was sent, whatever the pod shows
    maybe_patched: frozenset[str] = frozenset()  # UIDs whose patch failed, or lost its reply
    namespace: Namespace | None = None
    namespace_known: bool = True
    controllers: tuple[Owner, ...] = ()  # those of its pods' owners that have been read
    kueue: KueueVersion = UNKNOWN_KUEUE
    may_be_counted_elsewhere: bool = False  # `with_labelled_groups` says when
    has_another_controller: bool = False  # a second podfinalizer may be releasing its pods
    # No rule reads the rest, and the controller's cache has none of it.
    surveyed: bool = False
    single_workloads: tuple[Workload, ...] = ()  # of pods in no group
    other_kind: Workload | None = None  # such as a Job's, which stands for a group with no pods
    may_have_pods: bool = True  # of that Workload: some pod in its namespace could be its own
    owners: tuple[Owner, ...] = ()
    nodes: tuple[Node, ...] = ()  # of its deleted pods, where known
    pod_events: tuple[PodEvent, ...] = ()  # on its gated pods, the latest first

    @property
    def namespace_deleting(self) -> bool:
        return self.namespace_known and self.namespace is not None and self.namespace.deleting

    @property
    def workload_known(self) -> bool:
        if not self.key.group:
            return True
        readable = self.workload_by_name is None or self.workload_by_name.readable
        return self.looked_up and readable and not self.may_be_counted_elsewhere

    def with_labelled_groups(self, read_workload: Callable[[GroupKey], Workload | None]) -> "Group":
        """Notes whether an older Kueue may count one of the pods into another Workload.

        Such a Kueue goes by a pod's label, even if the pod's annotation names another group.
        """
        in_doubt = [pod for pod in self.pods if pod.traits.labelled_group]
        if not in_doubt or self.kueue.reads_group_annotation:
            return self
        owners = self.workload_by_name.owners if self.workload_by_name else set()
        names = {pod.traits.labelled_group for pod in in_doubt if pod.uid not in owners}
        exists = any(read_workload(GroupKey(self.key.namespace, name)) for name in names)
        return replace(self, may_be_counted_elsewhere=exists)

    @property
    def replaces_exited_pods(self) -> bool:
        """Whether Kueue would adopt a new pod in the place of a serving pod that exited 0.

        If the version is not known, this goes by whether Kueue says that it awaits a new pod.
        """
        if (by_version := self.kueue.replaces_exited_pods) is not None:
            return by_version
        return self.workload_by_name is not None and self.workload_by_name.awaits_replacement

    def is_inactive_to_kueue(self, pod: Pod) -> bool:
        """Whether Kueue counts the pod's place as vacant."""
        return pod.failed or pod.withdrawn or (pod.exited and self.replaces_exited_pods)

    @property
    def workload(self) -> Workload | None:
        """The group's own Workload, if it is known to have one."""
        found = self.workload_by_name
        if found is None or not self.workload_known:
            return None
        if found.made_for_group or any(pod.traits.prebuilt for pod in self.pods):
            return found
        owners = found.owners
        return found if any(pod.uid in owners for pod in self.pods) else None  # else it is foreign

    @property
    def workloads(self) -> tuple[Workload, ...]:
        return (own,) if (own := self.workload or self.other_kind) else self.single_workloads

    @property
    def is_kueues(self) -> bool:
        """Kueue ignores a pod that only has a group's label."""
        marked = any(pod.has_finalizer or pod.gated or pod.traits.managed for pod in self.pods)
        return marked or not self.pods or self.workload is not None

    def controller_of(self, pod: Pod) -> Owner | None:
        return self._owner_named(pod.traits.controller)

    def maker_of(self, pod: Pod) -> Owner | None:
        """Who would make its replacement. None if there is nobody, or that has not been read."""
        return self._owner_named(self.makers_name(pod))

    def makers_name(self, pod: Pod) -> str:
        """Its controller's, or its Deployment's once its ReplicaSet is known to want no pods."""
        controller = self.controller_of(pod)
        if controller and controller.wants_no_pods:
            return controller.deployment or pod.traits.parent or controller.name
        return pod.traits.controller

    def unread_maker(self, pods: Iterable[Pod]) -> str:
        """The next owner to read, if any, before these pods' makers are known."""
        return next((n for n in map(self.makers_name, pods) if n and not self._owner_named(n)), "")

    def with_owner(self, owner: Owner) -> "Group":
        return replace(self, controllers=(*self.controllers, owner))

    def _owner_named(self, name: str) -> Owner | None:
        return next((each for each in self.controllers if each.name == name), None)

    def carries_finalizer(self, pod: Pod) -> bool:
        return pod.has_finalizer and pod.uid not in self.patched

    def surely_carries_finalizer(self, pod: Pod) -> bool:
        return self.carries_finalizer(pod) and pod.uid not in self.maybe_patched


class Source(Protocol):
    """Where groups come from: the controller's cache, or one look at a cluster or a dump."""

    @property
    def kueue(self) -> KueueVersion: ...
    def members(self, key: GroupKey) -> tuple[Pod, ...]: ...
    def workload_by_name(self, key: GroupKey) -> Workload | None: ...
    def namespace(self, name: str) -> Namespace | None: ...
    def knows(self, resource: str, namespace: str) -> bool: ...


def group_of(source: Source, key: GroupKey) -> Group:
    if key.single_pod:  # whose rules read nothing else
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
