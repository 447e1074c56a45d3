"""The controllers that keep creating pods."""

from msgspec import Struct

from podfinalizer.objects.conditions import Condition


class Owner(Struct, frozen=True, gc=False):
    """A Deployment, a ReplicaSet or a StatefulSet."""

    namespace: str
    name: str  # as kubectl writes it: "deployment/web"
    group: str = ""  # the pod group that its template names
    replicas: int = 0
    exists: bool = True  # False if it is missing, or is being deleted
    readable: bool = True  # if not, reading it is forbidden, and no other field is known
    deployment: str = ""  # for a ReplicaSet: the Deployment above it
    deployment_replicas: int | None = None  # that Deployment's count, as the ReplicaSet notes it
    revision: str = ""
    names_a_queue: bool = False  # it has the queue label itself, so Kueue's integration manages it
    controller: str = ""  # of any kind, as "leaderworkerset/llm"
    first_pod: str = ""  # for a StatefulSet: the pod with the lowest ordinal
    ordered: bool = False  # it is an OrderedReady StatefulSet
    recreates: bool = False  # it is a Deployment with the strategy Recreate
    failure: Condition | None = None  # why it fails to create pods

    @property
    def controlled(self) -> bool:
        """True if it has a controller of another kind, which would undo a change."""
        return bool(self.controller) and not self.deployment

    @property
    def wants_no_pods(self) -> bool:
        return self.readable and not (self.exists and self.replicas)

    @property
    def is_past_revision(self) -> bool:
        return bool(self.deployment) and not self.replicas

    @property
    def lacks_single_pods(self) -> bool:
        """True if it fails to create pods that Kueue would queue one by one."""
        return self.failure is not None and self.names_a_queue and not self.group
