"""A Node."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct

from podfinalizer.objects.templates import Taint


class Node(Struct, frozen=True):
    name: str
    ready: str = ""  # the status of the condition Ready; empty if there is no such Node
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    allocatable: Mapping[str, Decimal] = {}  # empty if it is not known
