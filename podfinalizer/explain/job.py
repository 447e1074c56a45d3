"""A job is what a person has submitted, with the objects that belong to it."""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from podfinalizer.core.group import Group
from podfinalizer.core.roles import roles_of
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.job_objects import JobObject, reference
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import Workload


class JobKind(Enum):
    POD_GROUP = auto()
    SINGLE_POD = auto()
    OWNER = auto()  # a Job, a JobSet or the like, which Kueue suspends and resumes as a whole
    LEAKED_WORKLOADS = auto()  # the Workloads of single pods that have vanished
    UNCREATED_PODS = auto()  # the single pods that a Deployment fails to create


class CreationFailure(NamedTuple):
    owner: str  # as "statefulset/db"
    message: str
    since: float | None


class Job(Struct, frozen=True):
    """A job has an owner, Workloads and pods. Any of the three can be missing."""

    kind: JobKind
    namespace: str
    pods: tuple[Pod, ...] = ()
    workloads: tuple[Workload, ...] = ()  # all are in one ClusterQueue
    group: Group | None = None  # the same pods as the rules see them, if Kueue gates them
    from_cache: bool = False  # the controller's cache has none of the fields below
    owner: str = ""  # what Kueue queues it as, such as "Job/train"; empty for bare pods
    names: frozenset[str] = frozenset()  # each object that leads to it, as "job/train"
    objects: tuple[JobObject, ...] = ()  # that owner and those above it, as far as they were read
    owners: tuple[Owner, ...] = ()  # its Deployments, ReplicaSets and StatefulSets
    failures: tuple[CreationFailure, ...] = ()  # the nearest to its pods comes last
    nodes: tuple[Node, ...] = ()  # of its deleted pods, as far as they are known
    events: tuple[ClusterEvent, ...] = ()  # on its pods, Workloads and owner, the latest first
    may_have_other_pods: bool = False  # some pod that was not read, or not traced, could be its own
    is_submitted: bool = True  # if not, it is in a manifest, and no command can act on it
    only_if_asked: bool = False  # nothing shows that it is meant for Kueue

    @classmethod
    def of(cls, group: Group, from_cache: bool = False) -> "Job":
        kind = JobKind.POD_GROUP if group.key.group else JobKind.SINGLE_POD
        workloads = (group.workload,) if group.workload else ()
        return cls(kind, group.key.namespace, group.pods, workloads, group, from_cache)

    @property
    def is_suspendable(self) -> bool:
        """True if Kueue acts on its owner. Its pods then exist only while it is admitted."""
        return self.kind is JobKind.OWNER

    @property
    def owner_object(self) -> JobObject | None:
        return next((found for found in self.objects if found.name == reference(self.owner)), None)

    @property
    def cron_job(self) -> JobObject | None:
        """The CronJob from whose template it was made."""
        return next((found for found in self.objects if found.kind == "CronJob"), None)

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
    def is_kueues(self) -> bool:
        """False for pods that only have a group's label, which Kueue ignores."""
        is_marked = any(pod.has_finalizer or pod.gated or pod.traits.managed for pod in self.pods)
        return is_marked or self.group is None or not self.pods or self.group_workload is not None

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
    if job.failures:
        return False
    if job.is_suspendable:
        is_admitted = workload is not None and workload.admitted_at is not None
        unfinished = [pod for pod in job.pods if pod.deleting or not pod.terminated]
        is_resumed = job.owner_object is None or not job.owner_object.suspended
        has_pods = bool(unfinished) or (job.may_have_other_pods and not job.pods)
        return is_admitted and is_resumed and has_pods and all(map(runs, unfinished))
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
    return all(owner.replicas == made[owner.name] for owner in job.owners)
