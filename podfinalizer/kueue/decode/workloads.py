"""Decodes a Workload."""

import re
from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity, identity_of
from podfinalizer.kueue import conditions, wire
from podfinalizer.kueue.decode.fields import (
    MOST_ENTRIES,
    NO_ANNOTATIONS,
    UNREADABLE,
    Source,
    complaint_of,
    namespace_of,
    role_name,
    short_text,
)
from podfinalizer.kueue.templates import templates
from podfinalizer.objects import quota
from podfinalizer.objects.templates import Template
from podfinalizer.objects.workloads import CheckState, Progress, Request, ResourceUsage, Workload
from podfinalizer.text import clipped

_NO_PROGRESS = Progress()
_SPACE = re.compile(r"\s")


def workload(source: Source, whole: bool = False) -> tuple[Identity, Workload]:
    """Read a Workload. `whole` also keeps the fields that only `explain` reads."""
    try:
        raw = parsing.decode(source, wire.Workload)
        found = _workload(raw, whole)
        return raw.metadata, _with_details(found, raw) if whole else found
    except UNREADABLE as error:
        # If it were dropped it would look missing, and a missing Workload releases pods.
        identity = identity_of(source)
        unreadable = Workload(
            namespace_of(identity), identity.name, readable=False, complaint=complaint_of(error)
        )
        return identity, unreadable


def group_workload(source: Source) -> tuple[Identity, Workload | None]:
    """Read as much of a Workload as the rules and the Events need, for the cache."""
    identity, found = workload(source)
    if found.of_single_pod and found.name.startswith("pod-"):
        return identity, None
    found = replace(found, uid="", progress=conditions.brief(found.progress))
    if found.has_other_owners and not (found.made_for_group or found.owner_uids):
        # It is a Job's, but pods may name it as prebuilt. So it keeps all that the rules read.
        found = replace(found, abridged=True, admitted_at=None, usage=(), progress=_NO_PROGRESS)
    return identity, found


def _workload(raw: wire.Workload, whole: bool) -> Workload:
    meta = raw.metadata
    spec = raw.spec or wire.WorkloadSpec()
    status = raw.status or wire.WorkloadStatus()
    admission = status.admission or wire.Admission()
    owners = meta.owner_references or ()
    pods = [owner for owner in owners if owner.api_version == "v1" and owner.kind == "Pod"]
    made_for_group = (meta.annotations or NO_ANNOTATIONS).group_workload == "true"
    sizes = _counts(spec.pod_sets)
    reclaimed = {role: count for role, count in _counts(status.reclaimable_pods).items() if count}
    usage: list[ResourceUsage] = []
    for assignment in admission.pod_set_assignments or ():
        role = assignment.name
        usage += _usage(assignment, sizes.get(role), reclaimed.get(role, 0), whole)
    return Workload(
        namespace=namespace_of(meta),
        name=meta.name,
        uid=meta.uid,
        roles=tuple(sizes.items()),
        owner_uids=" ".join(_as_one_word(owner.uid) for owner in pods),
        has_other_owners=len(pods) < len(owners),
        made_for_group=made_for_group,
        of_single_pod=not made_for_group and len(pods) == 1 and bool(pods[0].controller),
        variant=any(owner.kind == "Workload" for owner in owners),
        active=spec.active is not False,
        eviction=_reason(status.conditions, "Evicted"),
        finished=_reason(status.conditions, "Finished") is not None,
        deleting=meta.deletion_timestamp is not None,
        remote=bool(status.cluster_name),
        copied=bool(meta.labels and meta.labels.origin),
        holds_quota=status.admission is not None,
        awaits_replacement=_reason(status.conditions, "WaitingForReplacementPods") is not None,
        queue=short_text(spec.queue_name),
        cluster_queue=short_text(admission.cluster_queue),
        admitted_at=conditions.since(conditions.find(status.conditions, "Admitted", "True")),
        usage=tuple(usage) if whole or len(usage) <= MOST_ENTRIES else _added_up(usage),
        reclaimed=tuple(reclaimed.items()),
        progress=conditions.progress(meta, status),
    )


def _with_details(found: Workload, raw: wire.Workload) -> Workload:
    spec = raw.spec or wire.WorkloadSpec()
    status = raw.status or wire.WorkloadStatus()
    created = raw.metadata.creation_timestamp
    owner = _main_owner(raw.metadata.owner_references or ())
    roles = () if found.finished else tuple(templates(spec, dict(found.reclaimed)))
    priority = str(spec.priority)
    _, _, replaces = (raw.metadata.annotations or NO_ANNOTATIONS).replaces.rpartition("/")
    return replace(
        found,
        progress=found.progress if status.admission else replace(found.progress, templates=roles),
        priority=int(priority) if re.fullmatch(r"-?[0-9]{1,10}", priority) else 0,
        created_at=created.timestamp() if created else 0.0,
        pods_ready=conditions.find(status.conditions, "PodsReady", "True") is not None,
        cluster_name=short_text(status.cluster_name),
        made_for=short_text(f"{owner.kind}/{owner.name}") if owner.kind else "",
        owners_api=short_text(owner.api_group),
        uncounted=_uncounted(found, roles),
        replaces=short_text(replaces),
        checks=() if found.admitted_at else tuple(map(_check, status.admission_checks or ())),
        is_nominated=b'"' in bytes(status.nominated_cluster_names),
    )


def _check(check: wire.Check) -> CheckState:
    return CheckState(
        short_text(check.name), check.state, short_text(check.message), conditions.since(check)
    )


def _added_up(usage: Sequence[ResourceUsage]) -> tuple[ResourceUsage, ...]:
    """Return one entry for each resource, in place of one for each role and resource."""
    sums = quota.total((entry.resource, quota.still_reserved(entry)) for entry in usage)
    added_up = (ResourceUsage(resource, f"{amount:f}") for resource, amount in sums.items())
    return tuple(islice(added_up, MOST_ENTRIES))


def _main_owner(owners: Sequence[wire.Owner]) -> wire.Owner:
    """Return the controller, or else the first owner that is not a pod, or else an empty owner."""
    controllers = [owner for owner in owners if owner.controller]
    not_pods = [owner for owner in owners if owner.kind != "Pod"]
    return next(iter(controllers or not_pods), wire.Owner())


def _uncounted(found: Workload, roles: Sequence[Template]) -> tuple[str, ...]:
    """Return the resources that the templates ask for, and that Kueue plainly ignores."""
    # A resource that got no flavor is not counted.
    entries: Sequence[ResourceUsage | Request] = [usage for usage in found.usage if usage.flavor]
    entries = entries or found.usage or found.progress.requests
    if not entries:
        return ()
    counted = {entry.resource for entry in entries}
    asked = [
        (name, amount * role.count) for role in roles for name, amount in role.requests.items()
    ]
    left_out = {name for name, amount in asked if amount} - counted
    if not left_out:
        return ()
    # If Kueue counts more of another resource, it may have transformed these into that one.
    by_the_templates = quota.total(asked)
    by_kueue = quota.total((entry.resource, quota.parse(entry.quantity)) for entry in entries)
    by_kueue.pop("pods", None)
    has_added = any(amount > by_the_templates.get(name, 0) for name, amount in by_kueue.items())
    return () if has_added else tuple(left_out)


def _usage(
    assignment: wire.Assignment, size: int | None, reclaimed: int, whole: bool
) -> list[ResourceUsage]:
    admitted = wire.count(assignment.count) or size or 1
    still_reserved = min(admitted, max(0, (size or admitted) - reclaimed))
    flavors = (assignment.flavors or {}) if whole else {}
    return [
        ResourceUsage(
            short_text(resource),
            short_text(str(quantity)),
            admitted,
            still_reserved,
            str(flavors.get(resource, "")),
        )
        for resource, quantity in (assignment.resource_usage or {}).items()
        if isinstance(quantity, str | int | float)
    ]


def _as_one_word(uid: str) -> str:
    # An owner's UID is any text that a tenant wrote. It must not pass for a pod's UID, or for two.
    return _SPACE.sub("?", clipped(uid))


def _reason(reported: conditions.Reported, kind: str) -> str | None:
    """Return why the condition is true, or None if it is not true."""
    condition = conditions.find(reported, kind, "True")
    return None if condition is None else short_text(condition.reason)


def _counts(entries: Sequence[wire.Count] | None) -> dict[str, int | None]:
    kept = (entries or ())[:MOST_ENTRIES]
    return {role_name(entry.name): wire.count(entry.count) for entry in kept}
