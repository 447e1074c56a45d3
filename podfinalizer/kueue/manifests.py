"""Reads the objects of a manifest, in any form that `kubectl apply -f` takes."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import msgspec
import yaml
from msgspec import Struct, field

from podfinalizer.kueue import yaml_items
from podfinalizer.kueue.files import FileError, text_of, yaml_problem

SIZE_LIMIT = 16 << 20
_NOT_SPACE = re.compile(r"\S")


class Metadata(Struct, rename="camel"):
    name: str = ""
    generate_name: str = ""
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Head(Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: Metadata = field(default_factory=Metadata)


class Manifest(Struct, frozen=True):
    """One object of a manifest."""

    place: str  # its file and line, for an error
    api_version: str
    kind: str
    name: str  # or its generateName
    namespace: str
    body: dict[str, Any]

    @property
    def api_group(self) -> str:
        group, _, _ = self.api_version.rpartition("/")
        return group


class DryRun(NamedTuple):
    """What the API server would make of an object."""

    body: dict[str, Any]  # as it would be stored, or else as it was given
    refusal: str = ""
    was_asked: bool = True


def read(file: IO[bytes], file_name: str, namespace: str) -> list[Manifest]:
    """Return the objects. Those that name no namespace get this one."""
    text = text_of(file, SIZE_LIMIT, "pass a manifest", "ask about fewer jobs at a time")
    try:
        documents = list(
            _json_documents(text)
            if re.match(r'\s*(\{\s*"|\[)', text)
            else yaml_items.manifests(text)
        )
    except json.JSONDecodeError as error:
        raise FileError(f"it is not valid JSON: line {error.lineno}: {error.msg}") from None
    except yaml.YAMLError as error:
        is_a_template = "{{" in text
        hint = (
            "; if it is a Helm template, pass the output of `helm template`"
            if is_a_template
            else ""
        )
        raise FileError(yaml_problem(error, text) + hint) from None
    except RecursionError:
        raise FileError("it is nested too deeply") from None
    return [
        _manifest(body, line, file_name, namespace)
        for line, document in documents
        for body in _items(document)
    ]


def _json_documents(text: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder()
    end = 0
    line = 1
    start = 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        document, end = decoder.raw_decode(text, start)
        yield line, document


def _items(document: Any) -> list[Any]:
    """Return a List's items. Helm leaves an empty document for a template that is switched off."""
    if (
        isinstance(document, dict)
        and str(document.get("kind")).endswith("List")
        and "items" in document
    ):
        document = document["items"]
    if isinstance(document, list):
        return [body for item in document for body in _items(item)]
    return [] if document is None else [document]


def _manifest(body: Any, line: int, file_name: str, namespace: str) -> Manifest:
    try:
        head = msgspec.convert(body, _Head)
    except msgspec.ValidationError as error:
        raise FileError(f"the object at line {line} is not valid: {error}") from None
    meta = head.metadata
    place = f"{file_name}: the {head.kind} at line {line}"
    name = meta.name or meta.generate_name
    return Manifest(place, head.api_version, head.kind, name, meta.namespace or namespace, body)
