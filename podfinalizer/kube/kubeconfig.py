"""Picks a cluster and a user out of kubeconfig files, exactly as kubectl does.

The official client merges files in the opposite order, and takes much that kubectl refuses.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

Entry = dict[str, Any]

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_EITHER_OR = [
    ("certificate-authority", "certificate-authority-data"),
    ("certificate-authority", "insecure-skip-tls-verify"),
    ("certificate-authority-data", "insecure-skip-tls-verify"),
    ("client-certificate", "client-certificate-data"),
    ("client-key", "client-key-data"),
    ("token", "username"),
    ("exec", "auth-provider"),
]


class Refused(Exception):
    """A kubeconfig cannot be used. The message holds no secret."""


class Choice(Struct, frozen=True):
    """The chosen entries. Their paths are absolute, and keys with empty values are left out."""

    context: str
    namespace: str
    cluster: Entry
    user: Entry
    user_name: str


def choose(paths: Sequence[Path], context: str | None) -> Choice:
    """Pick the context's entries. For each name, the first file that has it wins."""
    files = {path: yaml.load(path.read_bytes(), yaml.CSafeLoader) or {} for path in paths}
    if not any(files.values()):
        raise Refused("it is empty")
    current = (content.get("current-context") for content in files.values())
    name = context or next(filter(None, current), None)
    if not name:
        raise Refused("it has no current-context; choose one with --context")
    chosen = _find(files, "context", name)
    cluster = _find(files, "cluster", chosen.get("cluster"))
    user = _find(files, "user", chosen["user"]) if "user" in chosen else {}
    for one, other in _EITHER_OR:
        if {one, other} <= {*cluster, *user}:
            raise Refused(f"it has both {one} and {other}, which kubectl refuses too")
    namespace = str(chosen.get("namespace", "default"))
    return Choice(str(name), namespace, cluster, user, str(chosen.get("user", "")))


def _find(files: dict[Path, Entry], kind: str, name: object) -> Entry:
    for path, content in files.items():
        found = [entry for entry in content.get(f"{kind}s") or () if entry.get("name") == name]
        if len(found) > 1:
            raise Refused(f"it has two {kind}s named {name!r}")
        if found:
            return _resolved(found[0].get(kind) or {}, path.absolute().parent)
    raise Refused(f"it has no {kind} named {name!r}" if name else f"its context names no {kind}")


def _resolved(entry: Entry, folder: Path) -> Entry:
    entry = {key: value for key, value in entry.items() if value}
    for key in entry.keys() & _PATHS:
        entry[key] = str(folder / entry[key])
    command = entry.get("exec", {}).get("command", "")
    if os.sep in command:  # else it is looked for on PATH
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry
