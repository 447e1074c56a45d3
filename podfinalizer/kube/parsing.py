"""Decodes JSON that other people have had a hand in."""

import re
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

T = TypeVar("T")

_DEEPEST = 64  # far below the stack's limit, and far above any field that is read
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+[\[\]{}]')


class Identity(Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Object(Struct):
    metadata: Identity


def identity_of(source: Raw | bytes) -> Identity:
    return decode(source, _Object).metadata


def decode(source: Raw | bytes | bytearray, shape: type[T]) -> T:
    """Decode JSON of any depth. The API server accepts 10,000 levels, and Python does not.

    A number in quotes is read as that number. Only a dump that was edited can have one.
    """
    try:
        return msgspec.json.decode(source, type=shape, strict=False)
    except RecursionError:
        return msgspec.json.decode(pruned(bytes(source)), type=shape, strict=False)


def pruned(text: bytes) -> bytes:
    """Return the JSON with null in place of whatever is nested too deeply."""
    parts = []
    depth = 0
    kept_from = 0
    end = 0
    while found := _NEXT_BRACKET.match(text, end):
        end = found.end()
        opens = text[end - 1] in b"[{"
        depth += 1 if opens else -1
        if opens and depth == _DEEPEST:
            parts += [text[kept_from : end - 1], b"null"]
            kept_from = len(text)
        elif not opens and depth == _DEEPEST - 1:
            kept_from = end
    return b"".join([*parts, text[kept_from:]])
