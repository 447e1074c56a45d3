"""A job that is in a manifest, and not yet in the cluster."""

from msgspec import Struct

from podfinalizer.objects.job_objects import JobObject
from podfinalizer.objects.workloads import Workload


class Submission(Struct, frozen=True):
    namespace: str
    owner: str  # as "Job/train", or "Group/train" for a pod group
    about: JobObject | None = None  # its queue and its priority classes
    workload: Workload | None = None  # as Kueue would make it, but for its priority
    copies: int = 1  # Kueue makes one Workload for each replica of some kinds
    knows_its_order: bool = True  # Kueue orders a group's roles by hashes that only it works out
    fault: str = ""  # why it would never be queued, whatever the queues are
    doubt: str = ""  # why it cannot be judged
    warnings: tuple[str, ...] = ()
