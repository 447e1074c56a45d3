"""A condition in an object's status."""

from msgspec import Struct


class Condition(Struct, frozen=True, gc=False, array_like=True):
    type: str
    is_true: bool = False
    reason: str = ""
    message: str = ""
    since: float | None = None
