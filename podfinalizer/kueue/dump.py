"""Reads the objects of interest out of saved `kubectl get -o json` or `-o yaml` output."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import IO

import msgspec
import yaml
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from podfinalizer.kube import parsing
from podfinalizer.kueue import (
    configuration,
    decode,
    deployment,
    job_objects,
    limits,
    queues,
    wire,
    yaml_items,
)
from podfinalizer.kueue.files import FileError, text_of, yaml_problem
from podfinalizer.objects.configuration import Configuration
from podfinalizer.objects.job_objects import JobObject
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.queues import ClusterQueue, LocalQueue
from podfinalizer.objects.scopes import ALL_NAMESPACES
from podfinalizer.objects.snapshot import AnyObject, ClusterSnapshot, ReadWarning
from podfinalizer.objects.versions import KUEUE_DEPLOYMENT, UNKNOWN_KUEUE
from podfinalizer.objects.workloads import Workload

SIZE_LIMIT = 4 << 30  # 28 KB for each of 150,000 pods

_HOW = "save it with `kubectl get pods,workloads.kueue.x-k8s.io -A -o json > dump.json`"
_PREFLIGHT = "for a job that is not submitted yet, use `podfinalizer preflight -f`"
# What people paste in place of a dump, or around one. These are tried once reading has failed.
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
    **dict.fromkeys(("Pod", "Namespace", "Node", "LimitRange", "ResourceQuota"), ("core",)),
    "Event": ("core", "events.k8s.io"),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet"), ("apps",)),
    **dict.fromkeys(("Workload", *queues.RESOURCES), (wire.KUEUE,)),
    "PriorityClass": ("scheduling.k8s.io",),
    "RuntimeClass": ("node.k8s.io",),
}
_JOB_KINDS = {kind.name: kind for kind in job_objects.KINDS}
_DECODERS: dict[str, Callable[[Raw], tuple[parsing.Identity, AnyObject | None]]] = {
    "Pod": partial(decode.pod, keep_all=True),
    "Workload": partial(decode.workload, whole=True),
    "Namespace": decode.labelled_namespace,
    "Node": decode.node,
    "LimitRange": limits.limit_range,
    "ResourceQuota": limits.resource_quota,
    "RuntimeClass": limits.runtime_class,
    "Event": decode.event,
    "Deployment": partial(decode.owner, "deployment"),
    "ReplicaSet": partial(decode.owner, "replicaset"),
    "StatefulSet": partial(decode.owner, "statefulset"),
    **{kind: partial(queues.decode, kind) for kind in queues.RESOURCES},
}
_BY_LOWER_CASE = {kind.lower(): kind for kind in (*_APIS, *_JOB_KINDS)}
_SHAPES: dict[str, type[Struct]] = {"Node": wire.Node, "Event": wire.Event}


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
    """The parts that every pod from a server has. A person may have put text in their place."""

    spec: _Spec | str | list[Raw] | None = None
    status: _Status | str | list[Raw] | None = None


class Dump:
    """One or more files, taken together."""

    def __init__(self, kueue_deployment: tuple[str, str] = KUEUE_DEPLOYMENT) -> None:
        self.objects: list[AnyObject] = []
        namespace, name = kueue_deployment
        self._kueue_deployment = (namespace, f"deployment/{name}")
        self._kueue = UNKNOWN_KUEUE
        self._configuration: Configuration | None = None
        self._kinds: set[str] = set()
        self._paged: set[tuple[str, str]] = (
            set()
        )  # the lists that have a next page, by kind and version
        self._ended: set[tuple[str, str]] = set()

    def read(self, file: IO[bytes], limit: int = SIZE_LIMIT) -> None:
        text = text_of(file, limit, _HOW, "dump one namespace at a time")
        try:
            self._read(text)
        except FileError:
            for pattern, mistake in _MISTAKES.items():
                if re.search(pattern, text[:4096], re.MULTILINE):
                    raise FileError(f"{mistake} {_HOW}") from None
            if "\n==== START logs for container " in text:
                cause = "this is `kubectl cluster-info dump`, which has logs and no Workloads"
                raise FileError(f"{cause}; {_HOW}") from None
            raise

    def snapshot(
        self, namespaces: Collection[str], no_workloads: bool, needs_jobs: bool = True
    ) -> ClusterSnapshot:
        """Return what was read. With `no_workloads`, a namespace that has none here has none."""
        if unfinished := self._paged - self._ended:
            kind, _ = min(unfinished)
            raise FileError(f"it has only some pages of a {kind} (metadata.continue); {_HOW}")
        if needs_jobs and self._kinds and not any(map(_tells_of_pods, self.objects)):
            kinds = ", ".join(sorted(self._kinds))
            has_a_job = not self._kinds.isdisjoint([*_JOB_KINDS, "Deployment", "StatefulSet"])
            cure = f"{_PREFLIGHT}; else {_HOW}" if has_a_job else _HOW
            raise FileError(f"it has no pod and no Workload, only {kinds}; {cure}")

        pods = [found for found in self.objects if isinstance(found, Pod)]
        workloads = [found for found in self.objects if isinstance(found, Workload)]
        with_workloads = {workload.namespace for workload in workloads}
        expecting = {pod.namespace for pod in pods if pod.group or pod.gated}
        submitted = (found for found in self.objects if isinstance(found, JobObject))
        expecting |= {found.namespace for found in submitted if found.queue and not found.ending}
        lacking = set() if no_workloads else expecting - with_workloads
        lacking_and_asked = lacking & set(namespaces) if namespaces else lacking

        warnings = []
        if lacking_and_asked and workloads:
            names = ", ".join(sorted(lacking_and_asked))
            warnings.append(
                f"the dump has Workloads, but none of the namespace {names}; were they left out?"
                " If there are none, pass --no-workloads"
            )
        expects_pods = any(workload.usage or not workload.of_another_kind for workload in workloads)
        if expects_pods and "Pod" not in self._kinds:
            warnings.append("the dump has Workloads but no pods; were they left out?")
        # If some namespace has both pods and Workloads, then kubectl was asked for both.
        has_both = any(pod.namespace in with_workloads for pod in pods)
        return ClusterSnapshot(
            self.objects,
            frozenset() if has_both else frozenset(("workloads", name) for name in lacking),
            [ReadWarning(text) for text in warnings],
            frozenset(self._complete()),
            self._kueue,
            self._configuration,
        )

    def _complete(self) -> Iterator[tuple[str, str]]:
        """Yield the lists of which kubectl gives either all or nothing."""
        if "Node" in self._kinds:
            yield "nodes", ALL_NAMESPACES
        if "RuntimeClass" in self._kinds:
            yield "runtimeclasses", ALL_NAMESPACES
        for kind in self._kinds & {
            "Cohort",
            "AdmissionCheck",
            "WorkloadPriorityClass",
            "PriorityClass",
        }:
            yield queues.RESOURCES[kind], ALL_NAMESPACES
        # One ClusterQueue is often saved alone.
        cluster_queues = sum(isinstance(found, ClusterQueue) for found in self.objects)
        if "Cohort" in self._kinds or cluster_queues > 1:
            yield "clusterqueues", ALL_NAMESPACES
        for found in self.objects:
            if isinstance(found, Owner):
                kind, _, _ = found.name.partition("/")
                yield f"{kind}s", found.namespace
            elif isinstance(found, JobObject):
                yield f"{found.kind.lower()}s", found.namespace
            elif isinstance(found, LocalQueue):
                yield "localqueues", found.namespace

    def _read(self, text: str) -> None:
        try:
            documents = _documents(text)
            if not documents:
                raise FileError(f"it is empty; {_HOW}")
            for document in documents:
                self._add(document, _Head())
        except msgspec.ValidationError as error:
            cause = f"it holds something that is no Kubernetes object ({error})"
            raise FileError(f"{cause}; {_HOW}") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            cause = "cut short" if "truncated" in str(error) else "not valid JSON"
            raise FileError(f"it is {cause}: {error}") from None
        except yaml.YAMLError as error:
            raise FileError(yaml_problem(error, text)) from None
        except RecursionError:
            raise FileError("it is nested too deeply") from None

    def _add(self, value: Raw, within: _Head) -> None:
        if memoryview(value)[0] == ord("["):  # as jq gives
            head = _Head(kind="List", items=parsing.decode(value, list[Raw]))
        else:
            head = parsing.decode(value, _Head)
        # The items of the API server's own lists have no kind.
        kind = _canonical_kind(head.kind or (within.kind or "").removesuffix("List"))
        if cause := _unusable(head, kind):
            raise FileError(f"{cause}; {_HOW}")
        if kind.endswith("List"):
            self._add_list(replace(head, kind=kind))
            return
        self._kinds.add(kind)
        api_group, _, _ = (head.api_version or within.api_version).lower().rpartition("/")
        if kind == "ConfigMap":
            self._add_config_map(value)
        elif kind not in _APIS and (api_group or kind in _JOB_KINDS):
            self._add_job_object(
                value, job_objects.Kind(api_group or _JOB_KINDS[kind].api_group, kind)
            )
        # An object of another API can share the kind's name, as a Workload does from 1.35.
        if kind not in _APIS or api_group not in ("", *_APIS[kind]):
            return
        found = _object(value, kind)
        if not found.name:
            cause = "it is a manifest, as with generateName, and not what the cluster holds"
            raise FileError(f"a {kind} has no name, so {cause}; {_PREFLIGHT}; else {_HOW}")
        self.objects.append(found)
        if isinstance(found, Owner) and (found.namespace, found.name) == self._kueue_deployment:
            self._kueue = deployment.decode(value).version

    def _add_config_map(self, value: Raw) -> None:
        try:
            self._configuration = configuration.decode(value) or self._configuration
        except ValueError as error:
            name = parsing.identity_of(value).name
            raise FileError(
                f"Kueue's configuration in the ConfigMap {name} cannot be read: {error}"
            ) from None

    def _add_job_object(self, value: Raw, kind: job_objects.Kind) -> None:
        """Keep an object of a kind that Kueue may queue, unless it is only a manifest."""
        if kind not in job_objects.KINDS and job_objects.QUEUE_NAME.encode() not in bytes(value):
            return
        _, found = job_objects.decode(kind, value)
        if found and found.created_at and (kind in job_objects.KINDS or found.queue):
            self.objects.append(found)

    def _add_list(self, head: _Head) -> None:
        if bytes(head.metadata).startswith(b"{"):
            page = parsing.decode(head.metadata, _Page)
            lists = self._paged if page.next_page else self._ended
            lists.add((head.kind or "", str(page.version)))
        for item in head.items or ():
            self._add(item, head)


def _canonical_kind(kind: str) -> str:
    """Return the server's name for a kind, from any form that kubectl takes."""
    if kind.lower().endswith("list"):
        return f"{_canonical_kind(kind[: -len('list')])}List"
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
    return isinstance(found, Pod | Workload | JobObject)


def _documents(text: str) -> list[Raw]:
    if re.match(r"\s*[{\[]", text):
        try:
            return msgspec.json.Decoder(Raw).decode_lines(text)
        except RecursionError:
            return msgspec.json.Decoder(Raw).decode_lines(parsing.pruned(text.encode()))
    # kubectl writes a list's kind after its items, so they wait as JSON, which is compact.
    documents = yaml_items.documents(text, lambda item: Raw(msgspec.json.encode(item)))
    return [Raw(msgspec.json.encode(document)) for document in documents if document is not None]


def _object(value: Raw, kind: str) -> AnyObject:
    """Decode an object. A field of the wrong type is an error, since skipping it would mislead."""
    try:
        _, found = _DECODERS[kind](value)
        if found is None:  # decode it again, for the error
            parsing.decode(value, _SHAPES.get(kind, wire.PodController))
        elif isinstance(found, Pod):
            _insist_on_a_whole_pod(found, value)
        elif isinstance(found, Workload):
            _insist_on_a_whole_workload(found, value)
        problem = getattr(found, "complaint", "").removeprefix("it cannot be read: ")
    except msgspec.ValidationError as error:
        found = None
        problem = str(error)
    if found is None or problem.startswith("Expected `"):
        identity = parsing.identity_of(value)
        name = "/".join(filter(None, (identity.namespace, identity.name)))
        raise FileError(
            f"the {kind} {name} has a field of the wrong type: {problem}; correct it, or {_HOW}"
        )
    return found


def _insist_on_a_whole_pod(pod: Pod, value: Raw) -> None:
    # A pod with no spec would pass for a pod that has no node, and that would release it.
    is_to_be_queued = pod.traits.queue and not pod.created_at and not pod.phase
    if not pod.name or not (pod.has_finalizer or pod.group or is_to_be_queued or pod.complaint):
        return
    whole = parsing.decode(value, _Whole)
    for part, needed in (("spec", "containers"), ("status", "phase")):
        content = getattr(whole, part)
        if not getattr(content, needed, None):
            lacks = f"{part}.{needed}" if isinstance(content, Struct) else part
            about = f"the pod {pod.namespace}/{pod.name} has no `{lacks}`"
            cause = f"{about}, so it is a manifest, or was cut short"
            raise FileError(f"{cause}; {_PREFLIGHT}; else {_HOW}")


def _insist_on_a_whole_workload(workload: Workload, value: Raw) -> None:
    if workload.name and not parsing.decode(value, _Whole).spec:
        about = f"the Workload {workload.namespace}/{workload.name} has no `spec`"
        raise FileError(f"{about}, so it is cut short or has only its metadata; {_HOW}")
