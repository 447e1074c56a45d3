"""Reads YAML as kubectl writes it, without ever holding a whole list.

PyYAML's loader builds a tree some thirty times the size of its file, and takes plain strings such
as `=` for YAML 1.1 types. This builds from the parser's events instead, with JSON's types.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_MOST_EXPANSION = 100
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def documents(text: str, shrink_item: Callable[[Any], Any]) -> Iterator[Any]:
    """Each document, with each entry of its `items` passed through `shrink_item` as it is read."""
    next_event = yaml.CBaseLoader(text).get_event
    anchors: dict[str, tuple[Any, int]] = {}  # a value, and its length with its aliases expanded
    expanded = 0

    def build(event: Any, top: bool = False, each: Callable[[Any], Any] | None = None) -> Any:
        nonlocal expanded
        value: Any
        start = event.start_mark.index + expanded
        inner = event
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain(event.value)
        elif isinstance(event, yaml.MappingStartEvent):
            value = {}
            while not isinstance(inner := next_event(), yaml.MappingEndEvent):
                if not isinstance(inner, yaml.ScalarEvent):
                    raise _error("a key is not text", inner)
                key = inner.value
                if key in value and top:
                    raise _error(f"{key} comes twice: put a line `---` between dumps", inner)
                value[key] = build(
                    next_event(), each=shrink_item if top and key == "items" else None
                )
            if isinstance(value.get("<<"), dict):
                value = value.pop("<<") | value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(inner := next_event(), yaml.SequenceEndEvent):
                value.append(each(build(inner)) if each else build(inner))
        elif event.anchor in anchors:
            value, length = anchors[event.anchor]
            expanded += length
            if expanded > _MOST_EXPANSION * len(text):
                raise _error("aliases repeat too much", event)
            return value
        else:
            raise _error("an alias has no anchor", event)
        if event.anchor:
            anchors[event.anchor] = value, inner.end_mark.index + expanded - start
        return value

    while event := next_event():
        if isinstance(event, yaml.DocumentStartEvent):
            yield build(next_event(), top=True)


def _plain(text: str) -> object:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    return int(text) if _INTEGER.fullmatch(text) else text


def _error(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
