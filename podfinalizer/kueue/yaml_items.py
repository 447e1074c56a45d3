"""Reads YAML as kubectl writes it, without ever holding a whole list.

PyYAML's loader builds a tree some thirty times the size of its file, and takes plain strings such
as `=` for YAML 1.1 types. This builds from the parser's events instead, with JSON's types.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_LEAST_EXPANSION = 1 << 20  # aliases may add this much, or as much as the file has
_DEEPEST = 100
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_NUMBER_OR_SWITCH = re.compile(r"[-+]?[.0-9][.0-9a-fx]{0,17}|yes|no|on|off", re.IGNORECASE)


def documents(text: str, shrink_item: Callable[[Any], Any]) -> Iterator[Any]:
    """Yield each document. Each entry of its `items` goes through `shrink_item` as it is read."""
    builder = _Builder(text, shrink_item, _plain)
    while event := builder.next_event():
        if isinstance(event, yaml.DocumentStartEvent):
            yield builder.build(builder.next_event(), depth=0)


def manifests(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each document with its first line. People write these, so they have YAML's types."""
    builder = _Builder(text, lambda item: item, _as_kubectl_reads)
    while event := builder.next_event():
        if isinstance(event, yaml.DocumentStartEvent):
            first = builder.next_event()
            yield first.start_mark.line + 1, builder.build(first, depth=0)


class _Anchored(NamedTuple):
    value: Any
    length: int  # of its text, with its aliases expanded


class _Builder:
    def __init__(
        self, text: str, shrink_item: Callable[[Any], Any], plain: Callable[[str], object]
    ) -> None:
        self._plain = plain
        self.next_event: Callable[[], Any] = yaml.CBaseLoader(text).get_event
        self._shrink_item = shrink_item
        self._anchors: dict[str, _Anchored] = {}
        self._expanded = 0  # how many characters the aliases have added
        self._most_expanded = max(_LEAST_EXPANSION, len(text))

    def build(self, event: Any, depth: int, is_items: bool = False) -> Any:
        """Return the value that begins with this event."""
        if isinstance(event, yaml.AliasEvent):
            return self._expand(event)
        start = event.start_mark.index + self._expanded
        value: Any
        last_event: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else self._plain(event.value)
            last_event = event
        elif depth > _DEEPEST:  # no field that is read lies this deep
            value = None
            last_event = self._skip_collection()
        elif isinstance(event, yaml.MappingStartEvent):
            value, last_event = self._mapping(depth)
        else:
            value, last_event = self._sequence(depth, is_items)
        if event.anchor:
            length = last_event.end_mark.index + self._expanded - start
            self._anchors[event.anchor] = _Anchored(value, length)
        return value

    def _mapping(self, depth: int) -> tuple[dict[str, Any], Any]:
        mapping: dict[str, Any] = {}
        while True:
            event = self.next_event()
            if isinstance(event, yaml.MappingEndEvent):
                break
            if not isinstance(event, yaml.ScalarEvent):
                raise _error("a key is not text", event)
            key = event.value
            if depth == 0 and key in mapping:
                raise _error(f"{key} comes twice: put a line `---` between objects", event)
            mapping[key] = self.build(self.next_event(), depth + 1, depth == 0 and key == "items")
        if isinstance(mapping.get("<<"), dict):
            mapping = mapping.pop("<<") | mapping
        return mapping, event

    def _sequence(self, depth: int, is_items: bool) -> tuple[list[Any], Any]:
        entries: list[Any] = []
        while True:
            event = self.next_event()
            if isinstance(event, yaml.SequenceEndEvent):
                return entries, event
            entry = self.build(event, depth + 1)
            entries.append(self._shrink_item(entry) if is_items else entry)

    def _skip_collection(self) -> Any:
        unclosed = 1
        while unclosed:
            event = self.next_event()
            if isinstance(event, yaml.CollectionStartEvent):
                unclosed += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                unclosed -= 1
        return event

    def _expand(self, alias: Any) -> Any:
        if alias.anchor not in self._anchors:
            raise _error("an alias has no anchor", alias)
        anchored = self._anchors[alias.anchor]
        self._expanded += anchored.length
        if self._expanded > self._most_expanded:
            raise _error("aliases repeat too much", alias)
        return anchored.value


def _plain(text: str) -> object:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    return int(text) if _INTEGER.fullmatch(text) else text


def _as_kubectl_reads(text: str) -> object:
    if _NUMBER_OR_SWITCH.fullmatch(text):
        with contextlib.suppress(yaml.YAMLError, ValueError):
            value = yaml.safe_load(text)
            if isinstance(value, bool | int | float):
                return value
    return _plain(text)


def _error(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
