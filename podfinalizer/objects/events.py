"""An Event that was read from the cluster."""

from msgspec import Struct


class ClusterEvent(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    about: str  # its object, as "statefulset/db"
    about_uid: str
    reporter: str
    reason: str
    message: str
    time: str | None  # as it was written, for showing
    first_at: float | None = None
    last_at: float | None = None  # when it was last repeated
