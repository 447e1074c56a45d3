"""What a job's diagnoses know of all the other jobs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from podfinalizer.explain.job import Job, JobKind
from podfinalizer.explain.rollouts import Rollouts
from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.forecast import Simulation


class Trouble(NamedTuple):
    """The first diagnosis of another job that is in trouble."""

    name: str
    has_pods: bool  # so that `explain` can be asked about the job by name


class ClusterContext:
    def __init__(
        self,
        backlog: Backlog,
        jobs: Sequence[Job] = (),
        find_trouble: Callable[[Job], Trouble | None] = lambda job: None,
    ) -> None:
        self.backlog = backlog
        self.simulation = Simulation(backlog)
        self._job_by_workload = {workload.key: job for job in jobs for workload in job.workloads}
        self.rollouts = Rollouts(backlog, jobs, self._job_by_workload)
        self._find_trouble = find_trouble
        self._troubles: dict[GroupKey, Trouble | None] = {}

    def trouble_of(self, workload: Workload) -> Trouble | None:
        """Return the trouble of another job's Workload. Only advice asks, so this cannot recur."""
        if workload.key not in self._troubles:
            job = self._job_by_workload.get(workload.key)
            if job is None and workload.of_another_kind:  # its namespace was not read
                job = Job(
                    JobKind.OWNER, workload.namespace, (), (workload,), may_have_other_pods=True
                )
            self._troubles[workload.key] = self._find_trouble(job) if job else None
        return self._troubles[workload.key]
