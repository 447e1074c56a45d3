"""What `explain` was asked about."""

from collections.abc import Sequence

from msgspec import Struct

from podfinalizer.commands.names import owner_name
from podfinalizer.core.group import Group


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

    def names(self, group: Group) -> bool:
        return (
            self.covers(group.key.namespace)
            and (self.pod is None or any(pod.name == self.pod for pod in group.pods))
            and (self.owner is None or self.owner in names_of(group))
            and (not self.groups or group.key.group in self.groups)
        )

    def is_on_the_nodes(self, group: Group) -> bool:
        return not self.nodes or any(pod.node in self.nodes for pod in group.pods)


def names_of(group: Group) -> set[str]:
    """Each KIND/NAME by which it can be asked about."""
    names = {name for pod in group.pods for name in (pod.traits.parent, pod.traits.controller)}
    names |= {name for each in group.owners for name in (each.name, each.deployment)}
    names |= {f"workload/{each.name}" for each in group.workloads}
    owners = {each.made_for for each in group.workloads} | {p.traits.owner for p in group.pods}
    return names | {owner_name(each) or "" for each in owners}
