"""Reads the names that were typed, and says what was likely meant by one that is not found."""

import difflib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from podfinalizer.commands.errors import BadInput, Failed

if TYPE_CHECKING:
    from podfinalizer.kueue.cluster import Cluster


_SHORT = {"deploy": "deployment", "sts": "statefulset", "rs": "replicaset"}
_SHORT |= {"lws": "leaderworkerset", "wl": "workload", "kwl": "workload", "cj": "cronjob"}
_SHORT |= {"cq": "clusterqueue", "lq": "localqueue"}
_FILES = (".json", ".yaml", ".yml")


def owner_name(argument: str) -> str | None:
    """Return a name like "job/train" for any KIND/NAME that kubectl takes, or None for a pod."""
    kind, _, name = argument.partition("/")
    kind, _, _ = kind.lower().partition(".")
    if not (kind and name) or kind in ("pod", "pods", "po") or argument.endswith(_FILES):
        return None
    return f"{_SHORT.get(kind) or kind.removesuffix('s')}/{name}"


def no_owner(argument: str, owners: Collection[str], namespaces: Collection[str]) -> str:
    first_part, _, _ = argument.partition("/")
    if first_part in namespaces:
        return _no_such_form(argument)
    nearest = _nearest(owner_name(argument) or argument, owners)
    why = "; Kueue makes a Workload only for the topmost owner, and only if that names a queue"
    return f"found no Workload or pod of {argument} that Kueue manages{nearest or why}"


def _no_such_form(argument: str) -> str:
    namespace, _, name = argument.rpartition("/")
    meant = f"`-n {namespace} {name}`, or for a group `-n {namespace} --group {name}`"
    return f"{argument!r} names no pod; did you mean {meant}?"


def pod_name(argument: str) -> str:
    kind, slash, name = argument.rpartition("/")
    if kind in ("pod", "pods", "po"):
        return name
    if argument.endswith(_FILES) and (slash or Path(argument).is_file()):
        raise BadInput(f"{argument!r} is a file; `explain -f {argument}` reads a dump")
    if slash:
        raise BadInput(_no_such_form(argument))
    return name


def no_pod(name: str, pods: Collection[str], groups: Collection[str]) -> str:
    if name in groups:
        return f"found no pod {name!r}, but a group of that name; did you mean `--group {name}`?"
    return f"found no pod {name!r}{_nearest(name, pods)}"


def no_group(name: str, pods: Collection[str], groups: Collection[str]) -> str:
    namespace, slash, group = name.partition("/")
    if slash:
        return f"found no group {name!r}; did you mean `-n {namespace} --group {group}`?"
    if name in pods:
        return f"found no group {name!r}, but a pod of that name; leave `--group` out"
    return f"found no group {name!r}{_nearest(name, groups)}"


def no_queue(asked: str, known: Collection[str]) -> str:
    _, _, name = asked.partition("/")
    return f"found no {asked} among the queues that could be read{_nearest(name, known)}"


def no_namespace(names: Sequence[str]) -> str:
    return f"found no namespace {', '.join(map(repr, names))}; `kubectl get namespaces` lists them"


def insist_on_namespaces(cluster: "Cluster", namespaces: Sequence[str]) -> None:
    from podfinalizer.kube.errors import ApiError

    try:
        missing = [name for name in namespaces if cluster.lacks_namespace(name)]
    except ApiError as error:
        cause = f"cannot tell whether the namespace exists: {error}; {error.cure}"
        raise Failed(cause) from None
    if missing:
        raise BadInput(no_namespace(missing))


def _nearest(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    return f"; did you mean {close[0]!r}?" if close else ""
