"""Reads how a pod or one of its containers last failed. Only `explain` shows that."""

from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.kueue import conditions, wire
from podfinalizer.text import clipped

_LONGEST = 300


class _Terminated(Struct, rename="camel"):
    exit_code: int = 0
    reason: str = ""


class _State(Struct):
    terminated: _Terminated | None = None


class _Container(wire.Named, rename="camel"):
    state: _State | None = None
    last_state: _State | None = None


class _Status(Struct, rename="camel"):
    reason: str = ""
    message: str = ""
    conditions: tuple[wire.Condition, ...] | None = None
    init_container_statuses: tuple[_Container, ...] | None = None
    container_statuses: tuple[_Container, ...] | None = None


class _Spec(Struct, rename="camel"):
    node_name: str | None = None
    node_selector: dict[str, str] | None = None


class _Pod(Struct):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def last_failure(source: Raw | bytes) -> tuple[str, str]:
    """In words; and the node that Kueue had assigned, if Kueue failed the pod over that node."""
    pod = parsing.decode(source, _Pod)
    spec, status = pod.spec, pod.status
    if by_kueue := conditions.find(status.conditions, "TerminatedByKueue", "True"):
        node = spec.node_name or (spec.node_selector or {}).get("kubernetes.io/hostname", "")
        return _words(by_kueue.type, by_kueue.reason, by_kueue.message), clipped(node)
    if status.reason:  # such as Evicted, or DeadlineExceeded
        return _words(status.reason, status.message), ""
    if disrupted := conditions.find(status.conditions, "DisruptionTarget", "True"):
        return _words(disrupted.reason, disrupted.message), ""
    for each in (*(status.init_container_statuses or ()), *(status.container_statuses or ())):
        ended = next(
            filter(None, (it and it.terminated for it in (each.state, each.last_state))), None
        )
        if ended and ended.exit_code:
            return _words(
                f"container {each.name}", ended.reason, f"exit code {ended.exit_code}"
            ), ""
    return "", ""


def _words(*parts: str | None) -> str:
    return clipped(", ".join(filter(None, parts)), _LONGEST)
