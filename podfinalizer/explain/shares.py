"""Divides a group among the Deployments and StatefulSets that create its pods."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from podfinalizer.explain.job import Job
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod


class Share(Struct, frozen=True):
    """The part of a group that one Deployment, StatefulSet or bare ReplicaSet creates."""

    name: str
    pods: Sequence[Pod]
    objects: Sequence[Owner]  # the owner and its ReplicaSets, as far as they were read
    wants: int | None  # how many pods; None if that is not known
    editable: bool  # a cure may change the owner

    @property
    def creates(self) -> int:
        """The least number of pods that its controllers keep creating."""
        of_replica_sets = sum(owner.replicas for owner in self.objects if owner.deployment)
        return max(of_replica_sets, self.wants or 0, sum(pod.live for pod in self.pods))

    @property
    def rolling(self) -> bool:
        controllers = {owner.name for owner in self.objects if owner.deployment}
        controllers |= {pod.traits.controller for pod in self.pods if pod.live}
        return len(controllers) > 1

    @property
    def roles(self) -> set[str]:
        live = [pod for pod in self.pods if pod.live]
        return {pod.traits.role for pod in live or self.pods}


def shares_of(job: Job, pods: Sequence[Pod], is_prebuilt: bool) -> list[Share]:
    pods_by_name = defaultdict(list)
    for pod in pods:
        if pod.group and pod.traits.parent:
            pods_by_name[pod.traits.parent].append(pod)
    objects_by_name = defaultdict(list)
    for owner in job.owners:
        objects_by_name[owner.deployment or owner.name].append(owner)
    return [
        _share(name, pods_by_name[name], objects_by_name[name], job.group_name, is_prebuilt)
        for name in sorted({*pods_by_name, *objects_by_name})
    ]


def _share(
    name: str, pods: Sequence[Pod], objects: Sequence[Owner], group: str, is_prebuilt: bool
) -> Share:
    top = next((owner for owner in objects if owner.name == name), None)
    if top and not top.exists:
        return Share(name, pods, (), wants=0, editable=False)
    # The count of an owner that creates other groups' pods too says nothing of this group.
    if is_prebuilt or any(owner.group != group for owner in objects):
        of_this_group = [owner for owner in objects if owner.group == group]
        return Share(name, pods, of_this_group, wants=None, editable=False)
    wants = top.replicas if top else _count_by_replica_sets(objects)
    return Share(name, pods, objects, wants, not any(owner.controlled for owner in objects))


def _count_by_replica_sets(replica_sets: Sequence[Owner]) -> int | None:
    """Return how many pods a Deployment wants that was not read, if its ReplicaSets tell."""
    noted = {replica_set.deployment_replicas for replica_set in replica_sets}
    if len(noted) == 1 and None not in noted:
        return noted.pop()
    return replica_sets[0].replicas if len(replica_sets) == 1 else None
