"""Sorts a group's pods into their roles. Every count by role starts here."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from podfinalizer.objects.pods import Pod
from podfinalizer.objects.workloads import Workload


class Role(Struct, frozen=True):
    """The pods of one role, beside what the Workload says of that role."""

    name: str
    pods: Sequence[Pod]
    in_workload: bool
    size: int | None  # None if the Workload lacks the role, or has no number for it
    reclaimed: int  # how many pods have given their quota back, as the Workload lists them

    @property
    def places(self) -> int:
        return self.size or 0

    @property
    def spare_pods(self) -> int:
        """How many pods the role has beyond its size. 0 if its size is not known."""
        if not self.name or self.size is None:
            return 0
        return max(0, len(self.pods) - self.size)

    def count(self, matches: Callable[[Pod], object]) -> int:
        return sum(1 for pod in self.pods if matches(pod))


def roles_of(pods: Iterable[Pod], workload: Workload | None) -> dict[str, Role]:
    """Return each role that the Workload or some pod names, the Workload's roles first."""
    sizes = dict(workload.roles) if workload else {}
    reclaimed = dict(workload.reclaimed) if workload else {}
    members: dict[str, list[Pod]] = {name: [] for name in (*sizes, *reclaimed)}
    for pod in pods:
        members.setdefault(pod.traits.role, []).append(pod)
    return {
        name: Role(name, its_pods, name in sizes, sizes.get(name), reclaimed.get(name, 0))
        for name, its_pods in members.items()
    }
