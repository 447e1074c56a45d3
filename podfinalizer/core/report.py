"""One group's verdicts, with how long it has been stuck and the quota that this costs."""

from msgspec import Struct

from podfinalizer.core import quota
from podfinalizer.core.model import Group, Pod
from podfinalizer.core.policy import Policy
from podfinalizer.core.rules import Verdict, decide


def stuck_for(pod: Pod, now: float) -> float | None:
    """For how long the pod has been Terminating with nothing left of its grace period."""
    if pod.deleted_at is None or (pod.deleted_at > now and not pod.gone):
        return None
    return max(0.0, now - pod.deleted_at)


class Report(Struct, frozen=True):
    group: Group
    verdicts: list[Verdict]
    now: float
    stuck_for: float | None  # the longest among the pods that carry the finalizer
    booked: quota.Quota  # empty unless the group is stuck, or has no live pod
    cluster_queue: str

    @classmethod
    def of(cls, group: Group, policy: Policy, now: float) -> "Report":
        verdicts = decide(group, policy, now)
        ages = (stuck_for(verdict.pod, now) for verdict in verdicts)
        longest = max((age for age in ages if age is not None), default=None)
        wasteful = longest is not None or not any(pod.live for pod in group.pods)
        workload = group.workload
        # A finished Workload keeps status.admission, but Kueue has given its quota back.
        if workload is None or workload.finished or not wasteful:
            return cls(group, verdicts, now, longest, {}, "")
        return cls(
            group, verdicts, now, longest, quota.total(workload.usage), workload.cluster_queue
        )


def total_booked(reports: list[Report]) -> quota.Quota:
    return quota.total(amount for report in reports for amount in report.booked.items())
