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
    """As msgspec's, but at any depth: the API server takes 10,000 levels, and Python does not.

    It reads a number in quotes as that number, which only a dump that was edited can have.
    """
    try:
        return msgspec.json.decode(source, type=shape, strict=False)
    except RecursionError:
        return msgspec.json.decode(pruned(bytes(source)), type=shape, strict=False)


def pruned(text: bytes) -> bytes:
    """With null in place of whatever is nested too deeply."""
    parts, depth, kept_from, end = [], 0, 0, 0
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
