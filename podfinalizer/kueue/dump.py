"""Reads the objects of interest out of saved `kubectl get -o json` or `-o yaml` output."""

import json
import os
import re
from collections.abc import Collection, Iterator
from typing import IO

import msgspec
import yaml
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from podfinalizer.kube import parsing
from podfinalizer.kueue import decode, deployment, queues, wire, yaml_items
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.queues import ClusterQueue, LocalQueue
from podfinalizer.objects.snapshot import AnyObject, ClusterSnapshot, ReadWarning
from podfinalizer.objects.versions import KUEUE_DEPLOYMENT, UNKNOWN_KUEUE
from podfinalizer.objects.workloads import Workload

SIZE_LIMIT = 4 << 30  # 28 KB for each of 150,000 pods

_CHUNK = 1 << 24
_HOW = "save it with `kubectl get pods,workloads.kueue.x-k8s.io -A -o json > dump.json`"
# What people paste in place of a dump, or around one. Asked only once reading has failed.
_MISTAKES = {
    r"^\s*(```|~~~)": "it is in a Markdown code fence: remove those lines, or",
    r"^(?![#{\[\s]).{0,200}?\b(kubectl|oc|k) +(get|describe|-n) ": (
        "it has a line of a shell's prompt: remove that, or"
    ),
    r"^(Warning:|[EW][0-9]{4} )": "it has a warning from kubectl's standard error: remove that, or",
    r"^Name: +\S+\s+Namespace: ": "this is `kubectl describe` output, which leaves out too much;",
    r"^\s*(NAMESPACE +)?NAME +[A-Z]": "this is kubectl's table output;",
}
_APIS = {  # of the kinds that are read
    **dict.fromkeys(("Pod", "Namespace", "Node"), ("core",)),
    "Event": ("core", "events.k8s.io"),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet"), ("apps",)),
    **dict.fromkeys(("Workload", *queues.KINDS), (wire.KUEUE,)),
}
_BY_LOWER_CASE = {kind.lower(): kind for kind in _APIS}
_SHAPES: dict[str, type[Struct]] = {"Node": wire.Node, "Event": wire.Event}


class DumpError(Exception):
    """The file cannot be used. The message says why, but does not name it."""


class _Head(Struct, rename="camel"):
    api_version: str = ""
    kind: str | None = None
    items: list[Raw] | None = None
    metadata: Raw = Raw()
    snake_case: Raw = field(default=Raw(), name="api_version")
    object: Raw = Raw()


class _Page(Struct, rename={"version": "resourceVersion", "next_page": "continue"}):
    version: str | int | None = None
    next_page: str | None = None


class _Spec(Struct):
    containers: Raw = Raw()


class _Status(Struct):
    phase: Raw = Raw()


class _Whole(Struct):
    """What every pod from a server has. Text in its place is what a person wrote for the rest."""

    spec: _Spec | str | list[Raw] | None = None
    status: _Status | str | list[Raw] | None = None


class Dump:
    """One or more files, taken together."""

    def __init__(self, kueue_deployment: tuple[str, str] = KUEUE_DEPLOYMENT) -> None:
        self.objects: list[AnyObject] = []
        namespace, name = kueue_deployment
        self._kueue_deployment = (namespace, f"deployment/{name}")
        self._kueue = UNKNOWN_KUEUE
        self._kinds: set[str] = set()
        self._paged: set[tuple[str, str]] = set()  # lists, by kind and version, that go on
        self._ended: set[tuple[str, str]] = set()

    def read(self, file: IO[bytes], limit: int = SIZE_LIMIT) -> None:
        text = _text(file, limit)
        try:
            self._read(text)
        except DumpError:
            for pattern, mistake in _MISTAKES.items():
                if re.search(pattern, text[:4096], re.MULTILINE):
                    raise DumpError(f"{mistake} {_HOW}") from None
            if "\n==== START logs for container " in text:
                cause = "this is `kubectl cluster-info dump`, which has logs and no Workloads"
                raise DumpError(f"{cause}; {_HOW}") from None
            raise

    def snapshot(self, namespaces: Collection[str], no_workloads: bool) -> ClusterSnapshot:
        """With `no_workloads`, a namespace that has none in the dump has none."""
        for kind, _ in sorted(self._paged - self._ended):
            raise DumpError(f"it has only some pages of a {kind} (metadata.continue); {_HOW}")
        if self._kinds and not any(map(_tells_of_pods, self.objects)):
            raise DumpError(
                f"it has no pod and no Workload, only {', '.join(sorted(self._kinds))}; {_HOW}"
            )
        of_pods = {o.namespace for o in self.objects if isinstance(o, Pod) and (o.group or o.gated)}
        of_workloads = {o.namespace for o in self.objects if isinstance(o, Workload)}
        lacking = set() if no_workloads else of_pods - of_workloads
        unknown, lacking = lacking, lacking & set(namespaces or lacking)
        warnings = []
        if lacking and of_workloads:
            names = ", ".join(sorted(lacking))
            warnings.append(
                f"the dump has Workloads, but none of the namespace {names}; were they left out?"
                " If there are none, pass --no-workloads"
            )
        workloads = (each for each in self.objects if isinstance(each, Workload))
        if "Pod" not in self._kinds and any(w.usage or not w.of_another_kind for w in workloads):
            warnings.append("the dump has Workloads but no pods; were they left out?")
        # Pods and Workloads of one namespace at least: then both were asked for alike.
        alike = any(isinstance(o, Pod) and o.namespace in of_workloads for o in self.objects)
        return ClusterSnapshot(
            self.objects,
            frozenset(() if alike else (("workloads", each) for each in unknown)),
            list(map(ReadWarning, warnings)),
            frozenset(self._complete()),
            self._kueue,
        )

    def _complete(self) -> Iterator[tuple[str, str]]:
        """What kubectl gives all of or none of. One ClusterQueue is often saved alone."""
        yield from [("nodes", "")] * ("Node" in self._kinds)
        yield from [("cohorts", ""), ("clusterqueues", "")] * ("Cohort" in self._kinds)
        yield from [("clusterqueues", "")] * (
            sum(type(o) is ClusterQueue for o in self.objects) > 1
        )
        for each in self.objects:
            if isinstance(each, Owner):
                yield f"{each.name.partition('/')[0]}s", each.namespace
            elif isinstance(each, LocalQueue):
                yield "localqueues", each.namespace

    def _read(self, text: str) -> None:
        try:
            documents = _documents(text)
            if not documents:
                raise DumpError(f"it is empty; {_HOW}")
            for document in documents:
                self._add(document, _Head())
        except msgspec.ValidationError as error:
            cause = f"it holds something that is no Kubernetes object ({error})"
            raise DumpError(f"{cause}; {_HOW}") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            cause = "cut short" if "truncated" in str(error) else "not valid JSON"
            raise DumpError(f"it is {cause}: {error}") from None
        except yaml.YAMLError as error:
            raise DumpError(_problem(error, text)) from None
        except RecursionError:
            raise DumpError("it is nested too deeply") from None

    def _add(self, value: Raw, within: _Head) -> None:
        if memoryview(value)[0] == ord("["):  # as jq gives
            head = _Head(kind="List", items=parsing.decode(value, list[Raw]))
        else:
            head = parsing.decode(value, _Head)
        # The items of the API server's own lists have no kind.
        kind = _spelled(head.kind or (within.kind or "").removesuffix("List"))
        if cause := _unusable(head, kind):
            raise DumpError(f"{cause}; {_HOW}")
        if kind.endswith("List"):
            if bytes(head.metadata).startswith(b"{"):
                page = parsing.decode(head.metadata, _Page)
                (self._paged if page.next_page else self._ended).add((kind, str(page.version)))
            for item in head.items or ():
                self._add(item, replace(head, kind=kind))
            return
        self._kinds.add(kind)
        api_group = (head.api_version or within.api_version).rpartition("/")[0].lower()
        # An object of another API can share the kind's name, as a Workload does from 1.35.
        if kind in _APIS and api_group in ("", *_APIS[kind]) and (found := _object(value, kind)):
            if not found.name:
                cause = "it is a manifest, as with generateName, and not what the cluster holds"
                raise DumpError(f"a {kind} has no name, so {cause}; {_HOW}")
            self.objects.append(found)
            if isinstance(found, Owner) and (found.namespace, found.name) == self._kueue_deployment:
                self._kueue = deployment.decode(value).version


def _spelled(kind: str) -> str:
    """As the server spells it, from any spelling that kubectl takes."""
    if kind.lower().endswith("list"):
        return f"{_spelled(kind[:-4])}List"
    return _BY_LOWER_CASE.get(kind.lower().removesuffix("s"), kind)


def _unusable(head: _Head, kind: str) -> str | None:
    if head.snake_case:
        return "its keys are in snake_case, as the Python client's to_dict() writes them"
    if head.object and not head.kind:
        return "it holds watch events, as --output-watch-events writes them"
    if kind.startswith("PartialObjectMetadata"):
        return "it has only the objects' metadata, with no spec and no status"
    if kind in ("Status", "Table"):
        return f"it is the API server's {kind}, not a list of objects"
    if not kind or (head.items and not kind.endswith("List")):
        return "an object has no `kind`, so it is cut short or is no dump"
    return None


def _tells_of_pods(found: AnyObject) -> bool:
    if isinstance(found, Owner):
        return bool(found.group) or found.lacks_single_pods
    return isinstance(found, Pod | Workload)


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
        # Files that were joined have a byte order mark each.
        return data.decode(json.detect_encoding(bytes(data[:4]))).replace("\ufeff", "")
    except UnicodeDecodeError as error:
        cause = "not UTF-8 or UTF-16 text; if it is compressed, as by gzip, unpack it first"
        raise DumpError(
            f"it is {'cut short' if error.end >= len(error.object) else cause} ({error})"
        ) from None


def _documents(text: str) -> list[Raw]:
    if re.match(r"\s*[{\[]", text):
        try:
            return msgspec.json.Decoder(Raw).decode_lines(text)
        except RecursionError:
            return msgspec.json.Decoder(Raw).decode_lines(parsing.pruned(text.encode()))
    # kubectl writes a list's kind after its items, so they wait as JSON, which is compact.
    documents = yaml_items.documents(text, lambda item: Raw(msgspec.json.encode(item)))
    return [Raw(msgspec.json.encode(document)) for document in documents if document is not None]


def _object(value: Raw, kind: str) -> AnyObject | None:
    """No server writes a field with the wrong type. Skipping such an object would mislead."""
    try:
        found = _decoded(value, kind)
        if found is None:
            parsing.decode(value, _SHAPES.get(kind, wire.PodMaker))
        problem = getattr(found, "complaint", "").removeprefix("it cannot be read: ")
    except msgspec.ValidationError as error:
        found, problem = None, str(error)
    if found is None or problem.startswith("Expected `"):
        it = parsing.identity_of(value)
        about = f"the {kind} {it.namespace}{it.namespace and '/'}{it.name}"
        raise DumpError(f"{about} has a field of the wrong type: {problem}; correct it, or {_HOW}")
    return found


def _decoded(value: Raw, kind: str) -> AnyObject | None:
    match kind:
        case "Pod":
            return _whole_pod(value)
        case "Workload":
            return _whole_workload(value)
        case "Namespace":
            return decode.labelled_namespace(value)[1]
        case "Node":
            return decode.node(value)[1]
        case "Event":
            return decode.pod_event(value)[1]
        case "Deployment" | "ReplicaSet" | "StatefulSet":
            return decode.owner(kind.lower(), value)[1]
    return queues.decode(kind, value)[1]


def _whole_pod(value: Raw) -> AnyObject | None:
    """A pod with no spec would pass for one that has no node, and that releases it."""
    pod = decode.pod(value, keep_all=True)[1]
    if pod and pod.name and (pod.has_finalizer or pod.group or pod.complaint):
        whole = parsing.decode(value, _Whole)
        for part, needed in (("spec", "containers"), ("status", "phase")):
            found = getattr(whole, part)
            if not getattr(found, needed, None):
                lacks = f"{part}.{needed}" if isinstance(found, Struct) else part
                about = f"the pod {pod.namespace}/{pod.name} has no `{lacks}`"
                raise DumpError(f"{about}, so it is a manifest, or was cut short; {_HOW}")
    return pod


def _whole_workload(value: Raw) -> AnyObject:
    workload = decode.workload(value, whole=True)[1]
    if workload.name and not parsing.decode(value, _Whole).spec:
        about = f"the Workload {workload.namespace}/{workload.name} has no `spec`"
        raise DumpError(f"{about}, so it is cut short or has only its metadata; {_HOW}")
    return workload


def _problem(error: yaml.YAMLError, text: str) -> str:
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        return f"it is not valid YAML: {str(error).splitlines()[0]}"
    at_the_end = error.problem_mark.line >= text.count("\n")
    cause = "cut short" if at_the_end else "not valid YAML"
    return f"it is {cause}: line {error.problem_mark.line + 1}: {error.problem}"
