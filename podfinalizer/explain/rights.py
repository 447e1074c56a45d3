"""Takes out of advice the commands that its reader is known not to be allowed to run."""

import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from podfinalizer.explain.wording import Advice

_VERBS = {  # Kubernetes' verb, by kubectl's
    **dict.fromkeys(("get", "describe", "wait"), "get"),
    **dict.fromkeys(("patch", "label", "annotate", "scale", "rollout"), "patch"),
    "delete": "delete",
}
_APPS = ("deployment", "replicaset", "statefulset")


class Permission(NamedTuple):
    verb: str
    api_group: str
    resource: str
    namespace: str


def within_rights(advice: Advice, may: Callable[[Permission], bool]) -> Advice:
    otherwise = within_rights(advice.otherwise, may) if advice.otherwise else None
    if all(map(may, needed_by(advice.command))):
        return replace(advice, otherwise=otherwise)
    cure = f"{advice.cure.rstrip(':')}. You may not do that yourself, so ask an administrator."
    return replace(advice, cure=cure, command="", otherwise=otherwise)


def needed_by(command: str) -> Iterator[Permission]:
    """Yield what each step of a command needs. `Commands` has formatted it."""
    step: list[str] = []
    for word in [*shlex.split(command), "&&"]:
        if word not in ("&&", "|"):
            step.append(word)
            continue
        is_for_anyone = step[:2] == ["podfinalizer", "check"]
        if step[:1] in (["kubectl"], ["podfinalizer"]) and not is_for_anyone:
            yield _needed_by_step(step)
        step = []


def _needed_by_step(words: list[str]) -> Permission:
    namespace = words[words.index("-n") + 1] if "-n" in words else ""
    program, verb = words[:2]
    if program == "podfinalizer":
        if verb == "explain":
            return Permission("list", "kueue.x-k8s.io", "workloads", namespace)
        return Permission("patch", "", "pods", namespace)
    if verb not in _VERBS:  # `logs` or `events`
        return Permission("list", "", "events" if verb == "events" else "pods", namespace)
    arguments = [word for word in words[2:] if not word.startswith("-")]
    target, _, _ = arguments[1 if verb == "rollout" else 0].partition("/")
    kind, _, api_group = target.split(",")[0].partition(".")
    api_group = "apps" if kind in _APPS else api_group
    return Permission(
        _VERBS[verb], api_group, kind if kind.endswith("s") else f"{kind}s", namespace
    )
