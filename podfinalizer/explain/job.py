"""A job is what a person has submitted, with the objects that belong to it."""

from collections import Counter
from enum import Enum, auto

from msgspec import Struct

from podfinalizer.core.group import Group
from podfinalizer.core.roles import roles_of
from podfinalizer.objects.events import PodEvent
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import Workload


class JobKind(Enum):
    POD_GROUP = auto()
    SINGLE_POD = auto()
    OTHER_KIND = auto()  # a Job, a JobSet or the like, which Kueue queues as a whole
    LEAKED_WORKLOADS = auto()  # the Workloads of single pods that have vanished
    UNCREATED_PODS = auto()  # the single pods that a Deployment fails to create


class Job(Struct, frozen=True):
    kind: JobKind
    namespace: str
    group: Group | None = None  # of a pod group or a single pod, as the rules see it
    workloads: tuple[Workload, ...] = ()  # all are in one ClusterQueue
    from_cache: bool = False  # the controller's cache has none of the fields below
    may_have_pods: bool = True  # for OTHER_KIND: some pod in the namespace could be its own
    owners: tuple[Owner, ...] = ()
    nodes: tuple[Node, ...] = ()  # of its deleted pods, as far as they are known
    pod_events: tuple[PodEvent, ...] = ()  # on its gated pods, the latest first

    @classmethod
    def of(cls, group: Group, from_cache: bool = False) -> "Job":
        kind = JobKind.POD_GROUP if group.key.group else JobKind.SINGLE_POD
        workloads = (group.workload,) if group.workload else ()
        return cls(kind, group.key.namespace, group, workloads, from_cache)

    @property
    def pods(self) -> tuple[Pod, ...]:
        return self.group.pods if self.group else ()

    @property
    def group_name(self) -> str:
        """The name of a pod group. It is empty for every other kind."""
        return self.group.key.group if self.group else ""

    @property
    def pod_name(self) -> str:
        """The name of a single pod. It is empty for every other kind."""
        return self.group.key.single_pod if self.group else ""

    @property
    def group_workload(self) -> Workload | None:
        return self.workloads[0] if self.kind is JobKind.POD_GROUP and self.workloads else None

    @property
    def other_kind(self) -> Workload | None:
        """The Workload, if the job is of another kind than pods."""
        return self.workloads[0] if self.kind is JobKind.OTHER_KIND else None

    @property
    def is_kueues(self) -> bool:
        """False for pods that only have a group's label, which Kueue ignores."""
        is_marked = any(pod.has_finalizer or pod.gated or pod.traits.managed for pod in self.pods)
        return is_marked or not self.pods or self.group_workload is not None

    @property
    def is_a_statefulset_of_one(self) -> bool:
        """True for such a pod group that its user has named. Kueue's own are prebuilt."""
        if self.kind is not JobKind.POD_GROUP or len(self.pods) != 1:
            return False
        traits = self.pods[0].traits
        is_of_statefulset = traits.controller.startswith("statefulset/")
        return is_of_statefulset and traits.total == 1 and not traits.prebuilt


def runs(pod: Pod) -> bool:
    return pod.live and pod.phase == "Running" and not pod.start_problem


def plainly_runs(job: Job) -> bool:
    """Return True if the job needs no diagnosis. This is quick, and nearly every job passes."""
    workload = job.workloads[0] if job.workloads else None
    if workload and (workload.progress.conditions or not workload.active):
        return False
    if job.other_kind:
        return job.other_kind.admitted_at is not None and job.may_have_pods
    if not job.pods or not all(map(runs, job.pods)):
        return False
    if workload and (not workload.in_use or workload.reclaimed):
        return False
    if job.kind is JobKind.SINGLE_POD:
        return True
    if workload is None or job.is_a_statefulset_of_one:
        return False
    if any(pod.traits.parent and not pod.traits.serving for pod in job.pods):
        return False
    roles = roles_of(job.pods, workload).values()
    if not all(role.pods and len(role.pods) == role.size for role in roles):
        return False
    made = Counter(pod.traits.controller for pod in job.pods)
    return all(owner.replicas == made[owner.name] and not owner.failure for owner in job.owners)
