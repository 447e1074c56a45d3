"""Names that were typed and not found. Each is BadInput, with what was likely meant."""

import difflib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from podfinalizer.commands.errors import BadInput, Failed
from podfinalizer.core.survey import OTHER_KINDS

if TYPE_CHECKING:
    from podfinalizer.kueue.cluster import Cluster


_OWNERS = {"deploy": "deployment", "sts": "statefulset", "rs": "replicaset"}
_OWNERS |= {spelling: kind for kind in _OWNERS.values() for spelling in (kind, f"{kind}s")}


def owner_name(argument: str) -> str | None:
    kind, _, name = argument.partition("/")
    kind = kind.lower().removesuffix(".apps")
    if name and kind.partition(".")[0].removesuffix("s") in ("job", "jobset", "cronjob"):
        raise BadInput(f"{OTHER_KINDS}; try `kubectl describe {argument}`")
    return f"{_OWNERS[kind]}/{name}" if name and kind in _OWNERS else None


def pod_name(argument: str) -> str:
    kind, slash, name = argument.rpartition("/")
    if kind in ("pod", "pods", "po"):
        return name
    if argument.endswith((".json", ".yaml", ".yml")) and (slash or Path(argument).is_file()):
        raise BadInput(f"{argument!r} is a file; `explain -f {argument}` reads a dump")
    if slash:
        meant = f"`-n {kind} {name}`, or for a group `-n {kind} --group {name}`"
        raise BadInput(f"{argument!r} is not `name` or `pod/name`; did you mean {meant}?")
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
