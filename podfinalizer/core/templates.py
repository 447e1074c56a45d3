"""What a role's pods ask for and where they may run, matched as Kubernetes' scheduler does."""

from collections.abc import Container, Iterable, Mapping
from decimal import Decimal

from msgspec import Struct


class Requirement(Struct, frozen=True, gc=False):
    """On a label, as in a node affinity or a label selector."""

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
        return f"{self.key}{self.value and '='}{self.value}:{self.effect}"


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
    count: int  # less the pods that have given their quota back
    least: int  # the count that it would settle for, under partial admission
    requests: tuple[tuple[str, Decimal], ...] | None = None  # of one pod; None if it was left out
    tolerations: tuple[Toleration, ...] = ()
    selector: tuple[Requirement, ...] = ()
    affinity: tuple[tuple[Requirement, ...], ...] = ()  # any one of these terms will do
    wants_topology: bool = False
    set_group: str = ""  # roles that share this name get one flavor

    @property
    def pinned_to(self) -> tuple[str, ...]:
        """The nodes that it names."""
        requirements = [*self.selector, *(each for term in self.affinity for each in term)]
        pins = (r for r in requirements if (r.key, r.operator) == ("kubernetes.io/hostname", "In"))
        return tuple(name for each in pins for name in each.values)

    def untolerated(self, taints: Iterable[Taint], added: Iterable[Toleration]) -> Taint | None:
        tolerations = [*self.tolerations, *added]
        hard = (each for each in taints if each.effect in ("NoSchedule", "NoExecute"))
        return next((t for t in hard if not any(it.tolerates(t) for it in tolerations)), None)

    def unselected(self, labels: Mapping[str, str], keys: Container[str]) -> str | None:
        """The key of a label that rules these nodes out. Kueue looks only at these `keys`."""

        def unmet(term: Iterable[Requirement]) -> str | None:
            return next((r.key for r in term if r.key in keys and not r.is_met_by(labels)), None)

        by_term = list(map(unmet, self.affinity))
        return unmet(self.selector) or (by_term[0] if by_term and all(by_term) else None)


def _compares(value: str, operator: str, bound: str) -> bool:
    try:
        return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    except ValueError:
        return False
