"""What `explain` was asked about."""

from collections.abc import Sequence

from msgspec import Struct

from podfinalizer.explain.job import Job


class Focus(Struct, frozen=True, kw_only=True):
    namespaces: Sequence[str]
    pod: str | None
    owner: str | None  # as "deployment/web", "job/train" or "workload/NAME"
    typed: str = ""  # that name, as it was given
    groups: Sequence[str]
    nodes: Sequence[str]
    stuck: bool
    show_live: bool

    @property
    def is_by_name(self) -> bool:
        return bool(self.pod or self.owner or self.groups)

    def covers(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces

    def includes(self, job: Job) -> bool:
        return (
            self.covers(job.namespace)
            and (self.owner is not None or not job.only_if_asked)
            and (self.pod is None or _has_pod(job, self.pod))
            and (self.owner is None or self.owner in job.names)
            and (not self.groups or not group_names(job).isdisjoint(self.groups))
        )

    def is_on_the_nodes(self, job: Job) -> bool:
        return not self.nodes or any(pod.node in self.nodes for pod in job.pods)


def _has_pod(job: Job, name: str) -> bool:
    # If the pods could not be read, a single pod still shows as the owner of its Workload.
    return any(pod.name == name for pod in job.pods) or (
        not job.pods and job.is_suspendable and job.owner == f"Pod/{name}"
    )


def group_names(job: Job) -> set[str]:
    return {job.group_name, *(found.name for found in job.workloads if found.made_for_group)}
