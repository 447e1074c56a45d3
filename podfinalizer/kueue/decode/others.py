"""Decodes Namespaces, Nodes, Events, and the controllers that keep creating pods."""

import contextlib
import math

from msgspec.structs import replace

from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity, identity_of
from podfinalizer.kueue import conditions, wire
from podfinalizer.kueue.decode.fields import (
    NO_ANNOTATIONS,
    UNREADABLE,
    Source,
    complaint_of,
    group_name,
    namespace_of,
    settings_in,
    short_text,
    small_number,
)
from podfinalizer.objects import quota
from podfinalizer.objects.events import ClusterEvent
from podfinalizer.objects.job_objects import reference
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.text import clipped

_LONGEST_EVENT = 1024


def namespace(source: Source) -> tuple[Identity, Namespace | None]:
    """Read a Namespace. It is None if it is not being deleted and has no setting."""
    try:
        meta = parsing.decode(source, wire.Namespace).metadata
    except UNREADABLE as error:
        identity = identity_of(source)
        return identity, Namespace(
            identity.name, abandoned_after=math.inf, same_name=False, complaint=complaint_of(error)
        )
    settings = settings_in(meta.annotations or NO_ANNOTATIONS)
    found = Namespace(
        meta.name,
        deleting=meta.deletion_timestamp is not None,
        abandoned_after=settings.abandoned_after,
        same_name=settings.same_name,
        complaint=settings.complaint,
    )
    return meta, None if found == Namespace(meta.name) else found


def labelled_namespace(source: Source) -> tuple[Identity, Namespace]:
    """Read a Namespace with its labels, by which a ClusterQueue selects it."""
    identity, found = namespace(source)
    found = found or Namespace(identity.name)
    with contextlib.suppress(ValueError):
        labels = parsing.decode(source, wire.Labelled).metadata.labels or {}
        found = replace(found, labels=tuple(labels.items()))
    return identity, found


def owner(kind: str, source: Source) -> tuple[Identity, Owner | None]:
    """Read a "deployment", a "replicaset" or a "statefulset"."""
    try:
        raw = parsing.decode(source, wire.PodController)
    except UNREADABLE:
        return identity_of(source), None
    meta = raw.metadata
    spec = raw.spec
    annotations = meta.annotations or wire.OwnerNotes()
    above = next((found for found in meta.owner_references or () if found.controller), None)
    deployment = ""
    if above and above.api_version == "apps/v1" and above.kind == "Deployment":
        deployment = short_text(f"deployment/{above.name}")
    first_pod = ""
    if kind == "statefulset":
        first_pod = f"{meta.name}-{(spec.ordinals or wire.Ordinals()).start}"
    reported = raw.status.conditions if raw.status else None
    failure = conditions.find(reported, "ReplicaFailure", "True")
    return meta, Owner(
        namespace_of(meta),
        short_text(f"{kind}/{meta.name}"),
        group=group_name(spec.template.metadata) if spec.template else "",
        replicas=spec.replicas,
        exists=meta.deletion_timestamp is None,
        deployment=deployment,
        deployment_replicas=small_number(annotations.desired),
        revision=annotations.revision if small_number(annotations.revision) else "",
        names_a_queue=bool(meta.labels and meta.labels.queue),
        controller=short_text(reference(f"{above.kind}/{above.name}")) if above else "",
        first_pod=first_pod,
        ordered=kind == "statefulset" and spec.pod_management_policy != "Parallel",
        recreates=(spec.strategy or wire.Strategy()).type == "Recreate",
        failure=conditions.kept(failure) if failure and failure.reason != "FailedDelete" else None,
    )


def node(source: Source) -> tuple[Identity, Node | None]:
    try:
        raw = parsing.decode(source, wire.Node)
    except UNREADABLE:
        return identity_of(source), None
    reported = (raw.status.conditions or ()) if raw.status else ()
    statuses = (condition.status for condition in reported if condition.type == "Ready")
    ready = next(statuses, "True")  # a Node that has reported nothing is not known to be down
    quantities = (raw.status.allocatable if raw.status else None) or {}
    amounts = {name: quota.read(str(text)) for name, text in quantities.items()}
    allocatable = {name: amount for name, amount in amounts.items() if amount is not None}
    return raw.metadata, Node(
        raw.metadata.name,
        short_text(ready),
        labels=raw.metadata.labels or {},
        taints=(raw.spec.taints or ()) if raw.spec else (),
        allocatable=allocatable if len(allocatable) == len(amounts) else {},
    )


def event(source: Source) -> tuple[Identity, ClusterEvent | None]:
    try:
        raw = parsing.decode(source, wire.Event)
    except UNREADABLE:
        return identity_of(source), None
    about = raw.involved_object or raw.regarding or wire.Owner()
    reporter = raw.reporting_component or raw.reporting_controller
    repeated = raw.series.last_observed_time if raw.series else None
    return raw.metadata, ClusterEvent(
        namespace_of(raw.metadata),
        raw.metadata.name,
        about=short_text(reference(f"{about.kind}/{about.name}")),
        about_uid=about.uid,
        reporter=reporter or (raw.source or wire.Source()).component,
        reason=short_text(raw.reason),
        message=clipped(raw.message or raw.note, _LONGEST_EVENT),
        time=raw.event_time or raw.last_timestamp,
        first_at=conditions.moment(raw.first_timestamp or raw.event_time or raw.last_timestamp),
        last_at=conditions.moment(repeated or raw.last_timestamp or raw.event_time),
    )
