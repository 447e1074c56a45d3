"""An Event that was read from the cluster."""

from msgspec import Struct


class PodEvent(Struct, frozen=True, gc=False):
    """An Event on a pod."""

    namespace: str
    name: str
    pod_uid: str
    reporter: str
    message: str
    time: str | None
