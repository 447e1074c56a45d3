"""A pod, and the words that docs/rules.md uses for its state."""

from msgspec import Struct
from msgspec.structs import replace

FINALIZER = "kueue.x-k8s.io/managed"


class GroupKey(Struct, frozen=True, order=True, gc=False):
    """Names the pods that are decided together: a group, or one pod that is in no group."""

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
    copied: bool = False  # MultiKueue has copied the pod to this worker cluster
    retriable: bool = True
    has_controller: bool = False
    controller: str = ""  # "replicaset/NAME" or "statefulset/NAME", if it is one of those
    parent: str = ""  # the same, or the Deployment above the ReplicaSet
    of_statefulset: bool = False
    abandoned_after: float | None = None
    same_name: bool | None = None
    labelled_group: str = ""  # the label's group, only if the annotation names another group
    # No rule reads the remaining fields.
    managed: bool = False  # the pod has Kueue's label of that name
    priority_class: str = ""
    owning_pod: str = ""  # as a Spark driver owns its executors
    # The cache leaves these out.
    owner: str = ""  # its controller of any kind, as "Job/NAME"
    workload: str = ""  # the Workload under which Kueue has started it, if Kueue has noted that
    jobset: str = ""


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
    termination_reason: str | None = None  # Kueue sets this before it deletes the pod
    drained: bool = False  # it was deleted through the eviction API
    started: bool = False  # on this cluster, or with MultiKueue on another
    in_grace_period: bool = False
    created_at: float = 0.0
    failed_at: float | None = None
    deleted_at: float | None = None  # the end of the grace period, which can lie in the future
    complaint: str = ""  # which of its fields could not be read
    # No rule reads these four. The first three are kept only while the pod is live.
    other_gates: tuple[str, ...] = ()
    unready: bool = False
    start_problem: str = ""  # why it is Pending or crashes, as the scheduler or the kubelet says
    ended_at: float | None = None
    # The cache leaves these out.
    failure: str = ""  # how the pod or one of its containers last failed
    bad_node: str = ""  # the node because of which Kueue has failed the pod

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
        """True if the pod was deleted before it was bound to a node."""
        return self.deleting and not self.node

    @property
    def gone(self) -> bool:
        """True if the pod is deleted and will never run again."""
        return self.withdrawn or (self.deleting and self.terminated)

    @property
    def inactive(self) -> bool:
        """True if the pod no longer fills a place in its role."""
        return self.failed or self.withdrawn or (self.traits.serving and self.gone)

    @property
    def exited(self) -> bool:
        """True for a serving pod that was deleted and exited 0."""
        return self.traits.serving and self.deleting and self.succeeded

    @property
    def replaceable(self) -> bool:
        """True if a new pod can take this pod's place.

        A Succeeded batch pod is never replaced. Under MultiKueue it has no node, and so it would
        look inactive.
        """
        return self.inactive and (self.traits.serving or not self.succeeded)

    @property
    def prevents_a_rerun(self) -> bool:
        """True if MultiKueue would copy the pod to this worker and run it again, were it gone."""
        is_batch_copy = self.traits.copied and bool(self.group) and not self.traits.serving
        return is_batch_copy and not self.withdrawn

    @property
    def counts_as_success(self) -> bool:
        """True for a batch pod that has succeeded, or that may yet succeed."""
        may_yet_succeed = not self.failed and not self.gone
        return not self.traits.serving and (self.succeeded or may_yet_succeed)

    @property
    def deciding_fields(self) -> object:
        """The fields that a release can depend on. A change of any other field cancels nothing."""
        if not self.live:
            return replace(self, other_finalizers=(), complaint="", ended_at=None)
        return self.has_finalizer, self.traits.role, self.traits.prebuilt, self.traits.retriable


def stuck_for(pod: Pod, now: float) -> float | None:
    """Return how long the pod has been Terminating past its grace period, or None if it is not."""
    if pod.deleted_at is None:
        return None
    if pod.deleted_at > now and not pod.gone:
        return None
    return max(0.0, now - pod.deleted_at)
