"""Reads how a pod or one of its containers last failed. Only `explain` shows that."""

from typing import NamedTuple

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


class Failure(NamedTuple):
    text: str = ""
    bad_node: str = ""  # the node that Kueue had assigned, if Kueue failed the pod because of it


def last_failure(source: Raw | bytes) -> Failure:
    pod = parsing.decode(source, _Pod)
    status = pod.status
    if by_kueue := conditions.find(status.conditions, "TerminatedByKueue", "True"):
        selected = (pod.spec.node_selector or {}).get("kubernetes.io/hostname", "")
        text = _words(by_kueue.type, by_kueue.reason, by_kueue.message)
        return Failure(text, clipped(pod.spec.node_name or selected))
    if status.reason:  # such as Evicted, or DeadlineExceeded
        return Failure(_words(status.reason, status.message))
    if disrupted := conditions.find(status.conditions, "DisruptionTarget", "True"):
        return Failure(_words(disrupted.reason, disrupted.message))
    for container in (*(status.init_container_statuses or ()), *(status.container_statuses or ())):
        ended = _last_end(container)
        if ended and ended.exit_code:
            code = f"exit code {ended.exit_code}"
            return Failure(_words(f"container {container.name}", ended.reason, code))
    return Failure()


def _last_end(container: _Container) -> _Terminated | None:
    for state in (container.state, container.last_state):
        if state and state.terminated:
            return state.terminated
    return None


def _words(*parts: str | None) -> str:
    return clipped(", ".join(filter(None, parts)), _LONGEST)
