"""What a role's pods ask for and where they may run, matched as Kubernetes' scheduler does."""

from collections.abc import Container, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from itertools import chain

from msgspec import Struct

from podfinalizer.objects.resources import PodResources


class Requirement(Struct, frozen=True, gc=False):
    """A requirement on one label, as in a node affinity or a label selector."""

    key: str = ""
    operator: str = "In"
    values: tuple[str, ...] = ()

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return len(self.values) == 1 and _compares(value or "", self.operator, self.values[0])


class Taint(Struct, frozen=True, gc=False):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        if self.value:
            return f"{self.key}={self.value}:{self.effect}"
        return f"{self.key}:{self.effect}"


class Toleration(Struct, frozen=True, gc=False):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("", "Equal"):
            return self.value == taint.value
        return self.operator == "Exists" or _compares(taint.value, self.operator, self.value)


class Template(Struct, frozen=True, gc=False):
    """One role of a Workload that has no quota."""

    role: str
    count: int  # without the pods that have given their quota back
    least: int  # the count that it would settle for, under partial admission
    resources: PodResources | None = None  # None if a dump has left the template out
    tolerations: tuple[Toleration, ...] = ()
    selector: tuple[Requirement, ...] = ()
    affinity: tuple[tuple[Requirement, ...], ...] = ()  # a node must meet one of these terms
    wants_topology: bool = False
    levels: tuple[str, ...] = ()  # of a topology, all that it names
    required_level: str = ""  # all of its pods must be in one domain of this level
    runtime_class: str = ""
    priority_class: str = ""  # its pods' PriorityClass, and not the Workload's
    has_deadline: bool = False  # its pods have activeDeadlineSeconds
    other_shape: str = ""  # what else can make Kueue treat two roles differently
    unread: str = ""  # a request that could not be read or counted, and is not among `resources`
    set_group: str = ""  # roles that share this name get one flavor

    @property
    def requests(self) -> dict[str, Decimal]:
        """What one pod asks for."""
        return dict(_requests(self.resources)) if self.resources else {}

    @property
    def requirements(self) -> Iterable[Requirement]:
        return chain(self.selector, *self.affinity)

    @property
    def pinned_to(self) -> list[str]:
        """The names of the nodes that the template selects by kubernetes.io/hostname."""
        nodes: list[str] = []
        for requirement in self.requirements:
            if requirement.key == "kubernetes.io/hostname" and requirement.operator == "In":
                nodes += requirement.values
        return nodes

    def untolerated(self, taints: Iterable[Taint], added: Iterable[Toleration]) -> Taint | None:
        """Return a taint that keeps the pods away, even with the `added` tolerations."""
        tolerations = [*self.tolerations, *added]
        for taint in taints:
            is_binding = taint.effect in ("NoSchedule", "NoExecute")
            if is_binding and not any(toleration.tolerates(taint) for toleration in tolerations):
                return taint
        return None

    def unselected(self, labels: Mapping[str, str], keys: Container[str]) -> str | None:
        """Return the key of a label that rules such nodes out. Kueue looks only at these `keys`."""

        def unmet_key(requirements: Iterable[Requirement]) -> str | None:
            for requirement in requirements:
                if requirement.key in keys and not requirement.is_met_by(labels):
                    return requirement.key
            return None

        if key := unmet_key(self.selector):
            return key
        unmet_by_term = [unmet_key(term) for term in self.affinity]
        return unmet_by_term[0] if unmet_by_term and all(unmet_by_term) else None


_requests = lru_cache(maxsize=256)(PodResources.requests)


def _compares(value: str, operator: str, bound: str) -> bool:
    try:
        return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    except ValueError:
        return False
