"""The objects that people submit, other than pods and their Deployments and StatefulSets."""

from msgspec import Struct

from podfinalizer.objects.conditions import Condition


def reference(kind_and_name: str) -> str:
    """Return "job/train" for "Job/train", as kubectl writes it."""
    kind, slash, name = kind_and_name.partition("/")
    return f"{kind.lower()}{slash}{name}"


class JobObject(Struct, frozen=True):
    """A Job, a CronJob, a JobSet, a LeaderWorkerSet or the like."""

    namespace: str
    kind: str
    own_name: str
    api_group: str = ""
    controller: str = ""  # as "cronjob/nightly"
    queue: str = ""
    stray_queue_label: str = ""  # says in words where a misspelt or misplaced label is
    labels_its_pods: bool = False  # Kueue may then queue its pods one by one
    priority_class: str = ""  # a WorkloadPriorityClass
    pod_priority_class: str = ""
    suspended: bool = False
    created_at: float | None = None
    deleting: bool = False
    ending: Condition | None = None  # the condition by which it has succeeded or failed
    replicas: int | None = None
    is_surging: bool = False  # its rollout has added replicas, which are to start first

    @property
    def name(self) -> str:
        return f"{self.kind.lower()}/{self.own_name}"

    @property
    def kubectl_name(self) -> str:
        return f"{self.kind.lower()}.{self.api_group}/{self.own_name}"

    @property
    def integration(self) -> str:
        """Its kind's name in Kueue's configuration."""
        if self.api_group in ("", "apps"):
            return self.kind.lower()
        return f"{self.api_group}/{self.kind.lower()}"
