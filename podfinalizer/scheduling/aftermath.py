"""The cluster as a new Workload would leave it, for the next job of the same manifest."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.objects.workloads import ResourceUsage, Workload
from podfinalizer.scheduling.cycle import Admission
from podfinalizer.scheduling.needs import reserved_by_flavor


def after(
    snapshot: ClusterSnapshot, workload: Workload, admissions: Sequence[Admission], waits: bool
) -> ClusterSnapshot:
    """Return the snapshot with these copies admitted, and with one more in line if it `waits`."""
    queues = dict(snapshot.queues.cluster)
    changed: list[Workload] = []

    def count(holder: Workload, sign: int) -> None:
        reserved = dict(queues[holder.cluster_queue].reserved)
        for quota, amount in reserved_by_flavor(holder).items():
            reserved[quota] = reserved.get(quota, Decimal()) + sign * amount
        queues[holder.cluster_queue] = replace(queues[holder.cluster_queue], reserved=reserved)

    def new_copy() -> Workload:
        # Two jobs can have the same generateName.
        name = f"{workload.name} {len(snapshot.objects) + len(changed)}"
        return replace(workload, name=name, uid=name)

    for admission in admissions:
        admitted = _admitted(new_copy(), snapshot.queues.cluster_queue_name(workload), admission)
        count(admitted, 1)
        changed.append(admitted)
        for victim in admission.victims:
            count(victim, -1)
            changed.append(replace(victim, finished=True))
    if waits:
        changed.append(new_copy())
    return snapshot + ClusterSnapshot([*changed, *queues.values()])


def _admitted(workload: Workload, cluster_queue: str, admission: Admission) -> Workload:
    usage = (
        ResourceUsage(quota.resource, f"{amount:f}", flavor=quota.flavor)
        for quota, amount in admission.usage.items()
    )
    return replace(
        workload,
        holds_quota=True,
        cluster_queue=cluster_queue,
        admitted_at=workload.created_at,
        pods_ready=True,
        usage=tuple(usage),
    )
