"""Reads the objects of interest out of saved `kubectl get -o json` or `-o yaml` output."""

import json
import os
import re
from collections.abc import Iterator
from typing import IO

import msgspec
import yaml
from msgspec import Raw, Struct

from podfinalizer.core.survey import Found
from podfinalizer.kube import parsing
from podfinalizer.kueue import decode, yaml_items

SIZE_LIMIT = 4 << 30  # 28 KB for each of 150,000 pods

_CHUNK = 1 << 24
_HOW = "save it with `kubectl get pods,workloads.kueue.x-k8s.io -A -o json > dump.json`"
# What people paste in place of a dump, or around one. Asked only once reading has failed.
_MISTAKES = {
    r"^\s*(```|~~~)": "it is in a Markdown code fence: remove those lines, or",
    r"^(?![#{\[\s]).{0,200}?\b(kubectl|oc|k) +(get|describe|-n) ": (
        "it has a line of a shell's prompt: remove that, or"
    ),
    r"^Name: +\S+\s+Namespace: ": "this is `kubectl describe` output, which leaves out too much;",
    r"^\s*(NAMESPACE +)?NAME +[A-Z]": "this is kubectl's table output;",
}


class DumpError(Exception):
    """The file cannot be used. The message says why, but does not name it."""


class _Head(Struct, rename="camel"):
    api_version: str = ""
    kind: str | None = None
    items: list[Raw] | None = None


class _Spec(Struct):
    containers: Raw = Raw()


class _Status(Struct):
    phase: Raw = Raw()


class _Whole(Struct):
    """What every pod from a server has. Text in its place is what a person wrote for the rest."""

    spec: _Spec | str | list[Raw] | None = None
    status: _Status | str | list[Raw] | None = None


def read(file: IO[bytes], limit: int = SIZE_LIMIT) -> list[Found]:
    text = _text(file, limit)
    try:
        return _read(text)
    except DumpError:
        for pattern, mistake in _MISTAKES.items():
            if re.search(pattern, text[:4096], re.MULTILINE):
                raise DumpError(f"{mistake} {_HOW}") from None
        raise


def _read(text: str) -> list[Found]:
    try:
        documents = _documents(text)
        if not documents:
            raise DumpError(f"it is empty; {_HOW}")
        return [found for document in documents for found in _objects(document, _Head())]
    except msgspec.ValidationError as error:
        raise DumpError(
            f"it holds something that is no Kubernetes object ({error}); {_HOW}"
        ) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise DumpError(f"it is cut short, or is not valid JSON: {error}") from None
    except yaml.YAMLError as error:
        raise DumpError(f"it is cut short, or is not valid YAML: {_problem(error)}") from None
    except RecursionError:
        raise DumpError("it is nested too deeply") from None


def _text(file: IO[bytes], limit: int) -> str:
    data = bytearray()
    too_large = os.fstat(file.fileno()).st_size > limit  # a pipe has no size, and must be read
    while not too_large and (chunk := file.read(_CHUNK)):
        # No object is this long, so an endless stream of anything else ends here.
        if len(chunk) == _CHUNK and not re.search(rb"m\0?e\0?t\0?a\0?d\0?a\0?t\0?a", chunk):
            raise DumpError(f"it has {_CHUNK >> 20} MiB with no Kubernetes object; {_HOW}")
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
        try:
            return msgspec.json.Decoder(Raw).decode_lines(text)
        except RecursionError:
            return msgspec.json.Decoder(Raw).decode_lines(parsing.pruned(text.encode()))
    # kubectl writes a list's kind after its items, so they wait as JSON, which is compact.
    documents = yaml_items.documents(text, lambda item: Raw(msgspec.json.encode(item)))
    return [Raw(msgspec.json.encode(document)) for document in documents if document is not None]


def _objects(value: Raw, within: _Head) -> Iterator[Found]:
    if memoryview(value)[0] == ord("["):  # as jq gives
        head = _Head(kind="List", items=parsing.decode(value, list[Raw]))
    else:
        head = parsing.decode(value, _Head)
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
    elif found := _object(value, kind, api_version.rpartition("/")[0]):
        if not found.name:
            raise DumpError("an object has no name, so it is cut short or was edited")
        yield found


def _object(value: Raw, kind: str, api_group: str) -> Found | None:
    match api_group, kind:
        case "", "Pod":
            return _whole_pod(value)
        case "", "Namespace":
            return decode.namespace(value)[1]
        case "apps", "ReplicaSet":
            return decode.replica_set(value)[1]
        case "kueue.x-k8s.io", "Workload":
            return decode.workload(value)[1]
    return None


def _whole_pod(value: Raw) -> Found | None:
    """A pod with no spec would pass for one that has no node, and that releases it."""
    pod = decode.pod(value, keep_all=True)[1]
    if pod and pod.name and (pod.has_finalizer or pod.group or pod.complaint):
        whole = parsing.decode(value, _Whole)
        for part, needed in (("spec", "containers"), ("status", "phase")):
            found = getattr(whole, part)
            if not getattr(found, needed, None):
                lacks = f"{part}.{needed}" if isinstance(found, Struct) else part
                about = f"the pod {pod.namespace}/{pod.name} has no `{lacks}`"
                raise DumpError(f"{about}, so it is cut short or was edited; {_HOW}")
    return pod


def _problem(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]
