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
            and (self.pod is None or any(pod.name == self.pod for pod in job.pods))
            and (self.owner is None or self.owner in job.names)
            and (not self.groups or job.group_name in self.groups)
        )

    def is_on_the_nodes(self, job: Job) -> bool:
        return not self.nodes or any(pod.node in self.nodes for pod in job.pods)
