"""Reads YAML as kubectl writes it, without ever holding a whole list.

PyYAML's loader builds a tree some thirty times the size of its file, and takes plain strings such
as `=` for YAML 1.1 types. This builds from the parser's events instead, with JSON's types.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_LEAST_EXPANSION = 1 << 20  # aliases may add this much, or as much as the file has
_DEEPEST = 100
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def documents(text: str, shrink_item: Callable[[Any], Any]) -> Iterator[Any]:
    """Each document, with each entry of its `items` passed through `shrink_item` as it is read."""
    next_event = yaml.CBaseLoader(text).get_event
    anchors: dict[str, tuple[Any, int]] = {}  # a value, and its length with its aliases expanded
    expanded = 0

    def build(event: Any, depth: int, each: Callable[[Any], Any] | None = None) -> Any:
        nonlocal expanded
        value: Any
        top = depth == 0
        start = event.start_mark.index + expanded
        inner = event
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain(event.value)
        elif isinstance(event, yaml.CollectionStartEvent) and depth > _DEEPEST:
            value, unclosed = None, 1  # no field that is read lies this deep
            while unclosed:
                inner = next_event()
                unclosed += isinstance(inner, yaml.CollectionStartEvent)
                unclosed -= isinstance(inner, yaml.CollectionEndEvent)
        elif isinstance(event, yaml.MappingStartEvent):
            value = {}
            while not isinstance(inner := next_event(), yaml.MappingEndEvent):
                if not isinstance(inner, yaml.ScalarEvent):
                    raise _error("a key is not text", inner)
                key = inner.value
                if key in value and top:
                    raise _error(f"{key} comes twice: put a line `---` between dumps", inner)
                value[key] = build(
                    next_event(), depth + 1, each=shrink_item if top and key == "items" else None
                )
            if isinstance(value.get("<<"), dict):
                value = value.pop("<<") | value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(inner := next_event(), yaml.SequenceEndEvent):
                entry = build(inner, depth + 1)
                value.append(each(entry) if each else entry)
        elif event.anchor in anchors:
            value, length = anchors[event.anchor]
            expanded += length
            if expanded > max(_LEAST_EXPANSION, len(text)):
                raise _error("aliases repeat too much", event)
            return value
        else:
            raise _error("an alias has no anchor", event)
        if event.anchor:
            anchors[event.anchor] = value, inner.end_mark.index + expanded - start
        return value

    while event := next_event():
        if isinstance(event, yaml.DocumentStartEvent):
            yield build(next_event(), depth=0)


def _plain(text: str) -> object:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    return int(text) if _INTEGER.fullmatch(text) else text


def _error(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
