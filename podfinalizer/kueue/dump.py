"""Reads the pods and Workloads out of saved `kubectl get -o json` or `-o yaml` output."""

import json
import os
import re
from collections.abc import Iterator
from typing import IO

import msgspec
import yaml
from msgspec import Raw, Struct

from podfinalizer.core.model import Namespace, Pod, Workload
from podfinalizer.kube.watch import identity_of
from podfinalizer.kueue import decode, yaml_items

SIZE_LIMIT = 4 << 30  # 28 KB for each of 150,000 pods

_HOW = "save it with `kubectl get pods,workloads -A -o json`"
_TABLE = re.compile(r"\s*(NAMESPACE\s+)?NAME\s+[A-Z]")


class DumpError(Exception):
    """The file cannot be used. The message says why, but does not name it."""


class Unreadable(Struct, frozen=True):
    """A pod that was skipped."""

    why: str


class _Head(Struct, rename="camel"):
    api_version: str = ""
    kind: str | None = None
    items: list[Raw] | None = None


def read(file: IO[bytes], limit: int = SIZE_LIMIT) -> list[Pod | Workload | Namespace | Unreadable]:
    text = _text(file, limit)
    if _TABLE.match(text):
        raise DumpError(f"this is kubectl's table output; {_HOW}")
    try:
        documents = _documents(text)
        if not documents:
            raise DumpError(f"it is empty; {_HOW}")
        return [found for document in documents for found in _objects(document, _Head())]
    except msgspec.ValidationError as error:
        raise DumpError(
            f"it holds something that is no Kubernetes object ({error}); {_HOW}"
        ) from None
    except msgspec.DecodeError as error:
        raise DumpError(f"it is cut short, or is not valid JSON: {error}") from None
    except yaml.YAMLError as error:
        raise DumpError(f"it is cut short, or is not valid YAML: {_problem(error)}") from None
    except RecursionError:
        raise DumpError("it is nested too deeply") from None


def _text(file: IO[bytes], limit: int) -> str:
    data = bytearray()
    too_large = os.fstat(file.fileno()).st_size > limit  # a pipe has no size, and must be read
    while not too_large and (chunk := file.read(1 << 24)):
        data += chunk
        too_large = len(data) > limit
    if too_large:
        raise DumpError(
            f"it is over the limit of {limit / 2**30:g} GiB; dump one namespace at a time"
        )
    try:
        return data.decode(json.detect_encoding(bytes(data[:4])))
    except UnicodeDecodeError as error:
        raise DumpError(f"it is cut short, or is not UTF-8 or UTF-16 text: {error}") from None


def _documents(text: str) -> list[Raw]:
    if re.match(r"\s*[{\[]", text):
        return msgspec.json.Decoder(Raw).decode_lines(text)
    # kubectl writes a list's kind after its items, so they wait as JSON, which is compact.
    documents = yaml_items.documents(text, lambda item: Raw(msgspec.json.encode(item)))
    return [Raw(msgspec.json.encode(document)) for document in documents if document is not None]


def _objects(value: Raw, within: _Head) -> Iterator[Pod | Workload | Namespace | Unreadable]:
    if memoryview(value)[0] == ord("["):  # as jq gives
        head = _Head(kind="List", items=msgspec.json.decode(value, type=list[Raw]))
    else:
        head = msgspec.json.decode(value, type=_Head)
    # The items of the API server's own lists have no kind.
    kind = head.kind or (within.kind or "").removesuffix("List")
    api_version = head.api_version or within.api_version
    if not kind or (head.items and not kind.endswith("List")):
        raise DumpError(f"an object has no `kind`, so it is cut short or is no dump; {_HOW}")
    if kind in ("Status", "Table"):
        raise DumpError(f"it is the API server's {kind}, not a list of objects; {_HOW}")
    if kind.endswith("List"):
        for item in head.items or ():
            yield from _objects(item, head)
    elif kind == "Pod" and api_version in ("v1", ""):
        yield from _pod(value)
    elif kind == "Workload" and api_version.startswith("kueue.x-k8s.io/"):
        _name(value)
        yield decode.workload(value)[1]
    elif kind == "Namespace" and (found := decode.namespace(value)[1]):
        yield found


def _pod(item: Raw) -> Iterator[Pod | Unreadable]:
    name = _name(item)
    try:
        pod = decode.pod(item)[1]
    except msgspec.ValidationError as error:
        yield Unreadable(f"skipped the pod {name}: {error}")
    else:
        if pod:
            yield pod


def _name(item: Raw) -> str:
    identity = identity_of(item)
    if not identity.name:
        raise DumpError("an object has no name, so it is cut short or was edited")
    return f"{identity.namespace or 'default'}/{identity.name}"


def _problem(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]
