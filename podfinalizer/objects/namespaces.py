"""A Namespace, with podfinalizer's settings on it."""

from msgspec import Struct


class Namespace(Struct, frozen=True, gc=False):
    """The cache keeps a Namespace only if it is being deleted, or has a setting."""

    name: str
    deleting: bool = False
    abandoned_after: float | None = None
    same_name: bool | None = None
    complaint: str = ""  # which of its fields could not be read
    labels: tuple[tuple[str, str], ...] | None = None  # only `explain` reads the labels
