"""Decodes a pod."""

import contextlib

from msgspec.structs import replace

from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity, identity_of
from podfinalizer.kueue import conditions, exits, wire
from podfinalizer.kueue.decode.fields import (
    MOST_ENTRIES,
    NO_ANNOTATIONS,
    UNREADABLE,
    SettingsOnObject,
    Source,
    complaint_of,
    group_name,
    namespace_of,
    role_name,
    settings_in,
    short_text,
    small_number,
)
from podfinalizer.objects.pods import FINALIZER, Pod, Traits
from podfinalizer.text import LONGEST_NAME, clipped

_GATE = wire.Named(f"{wire.KUEUE}/admission")
_MOST_GATES = 8
_MOST_IN_THE_CACHE = 3  # of a pod's other finalizers, and of its other gates


def pod(source: Source, keep_all: bool = False) -> tuple[Identity, Pod | None]:
    """Read a pod. A pod that is not Kueue's is None, unless `keep_all` is set.

    `keep_all` also keeps the fields that only `explain` shows.
    """
    try:
        raw = parsing.decode(source, wire.Pod)
        meta = raw.metadata
        group = group_name(meta)
        if not (keep_all or group or FINALIZER in (meta.finalizers or ())):
            return meta, None
        found = _pod(raw, group, keep_all)
        if keep_all and (found.failed or found.unready):
            failure = exits.last_failure(source)
            found = replace(found, failure=failure.text, bad_node=failure.bad_node)
        return meta, found
    except UNREADABLE as error:
        identity = identity_of(source)
        member = wire.Membership(identity.name, identity.namespace)
        with contextlib.suppress(ValueError):
            member = parsing.decode(source, wire.Member).metadata
        return identity, _stand_in(member, complaint_of(error))


def _pod(raw: wire.Pod, group: str, whole: bool) -> Pod:
    meta = raw.metadata
    spec = raw.spec or wire.PodSpec()
    status = raw.status or wire.PodStatus()
    settings = settings_in(meta.annotations or NO_ANNOTATIONS)

    # This runs for each event of each of Kueue's pods, so the conditions are read in one pass.
    termination_reason = None
    drained = False
    failed_at = None
    unready = None
    for condition in status.conditions or ():
        if condition.status == "True":
            if condition.type == "TerminationTarget":
                termination_reason = short_text(condition.reason)
            elif condition.type == "DisruptionTarget":
                drained = condition.reason == "EvictionByEvictionAPI"
        elif condition.status == "False":
            if condition.type == "ContainersReady" and condition.reason == "PodFailed":
                failed_at = conditions.since(condition)
            elif condition.type == "Ready":
                unready = condition

    terminated = status.phase in ("Succeeded", "Failed")
    live = not terminated and meta.deletion_timestamp is None
    gates = spec.scheduling_gates or ()
    finalizers = meta.finalizers or ()
    has_finalizer = FINALIZER in finalizers
    has_other_finalizers = len(finalizers) > int(has_finalizer)
    is_held_up = live and not gates and (status.phase == "Pending" or unready is not None)
    return Pod(
        namespace=namespace_of(meta),
        name=meta.name,
        uid=meta.uid or meta.name,  # only a file can leave the UID out
        group=group,
        traits=_traits(meta, group, settings, whole),
        phase=short_text(status.phase),
        node=short_text(spec.node_name),
        gated=_GATE in gates,
        has_finalizer=has_finalizer,
        other_finalizers=_other_finalizers(finalizers, whole) if has_other_finalizers else (),
        termination_reason=termination_reason,
        drained=drained,
        started=status.start_time is not None,
        in_grace_period=(meta.deletion_grace_period_seconds or 0) > 0,
        created_at=meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0.0,
        failed_at=failed_at,
        deleted_at=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        complaint=settings.complaint,
        other_gates=_other_gates(gates, whole) if live and gates else (),
        unready=live and unready is not None,
        start_problem=conditions.start_problem(status, whole) if is_held_up else "",
        ended_at=conditions.since(unready) if terminated else None,
    )


def _traits(meta: wire.Metadata, group: str, settings: SettingsOnObject, whole: bool) -> Traits:
    labels = meta.labels or NO_ANNOTATIONS
    annotations = meta.annotations or NO_ANNOTATIONS
    owner = None
    owning_pod = ""
    for reference in meta.owner_references or ():
        if reference.controller:
            owner = reference
        if reference.kind == "Pod":
            owning_pod = short_text(reference.name)
    controller, parent = _controller_and_parent(owner, labels) if owner else ("", "")
    return Traits(
        role=role_name(annotations.role),
        queue=labels.queue[:LONGEST_NAME],
        total=small_number(str(annotations.total)) or 0,
        fast_admission=annotations.fast_admission == "true",
        serving=annotations.serving == "true",
        prebuilt=bool(annotations.prebuilt or labels.prebuilt),
        copied=bool(labels.origin),
        retriable=annotations.retriable != "false",
        has_controller=owner is not None,
        controller=controller,
        parent=parent,
        of_statefulset=annotations.parent == "statefulset" or controller.startswith("statefulset/"),
        abandoned_after=settings.abandoned_after,
        same_name=settings.same_name,
        labelled_group="" if labels.group == group else short_text(labels.group),
        managed=labels.managed == "true",
        priority_class=short_text(labels.priority_class),
        owning_pod=owning_pod,
        owner=short_text(f"{owner.kind}/{owner.name}") if whole and owner else "",
        workload=short_text(annotations.workload) if whole else "",
        jobset=short_text(labels.jobset) if whole else "",
    )


def _controller_and_parent(owner: wire.Owner, labels: wire.Labels) -> tuple[str, str]:
    """Return kubectl's names for a controller that keeps creating pods, and for what to edit."""
    if not owner.api_version.startswith("apps/") or owner.kind not in ("ReplicaSet", "StatefulSet"):
        return "", ""
    controller = short_text(f"{owner.kind.lower()}/{owner.name}")
    suffix = f"-{labels.template_hash}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return controller, short_text(f"deployment/{owner.name.removesuffix(suffix)}")
    return controller, controller


def _other_finalizers(finalizers: tuple[str, ...], whole: bool) -> tuple[str, ...]:
    kept = finalizers[: MOST_ENTRIES if whole else _MOST_IN_THE_CACHE]
    return tuple(clipped(name) for name in kept if name != FINALIZER)


def _other_gates(gates: tuple[wire.Named, ...], whole: bool) -> tuple[str, ...]:
    names = tuple(short_text(gate.name) for gate in gates if gate != _GATE)
    return names[: _MOST_GATES if whole else _MOST_IN_THE_CACHE]


def _stand_in(meta: wire.Membership, complaint: str) -> Pod:
    """Return a live pod in place of an unreadable one. Without it, its group could look gone."""
    prebuilt = any(source and source.prebuilt for source in (meta.labels, meta.annotations))
    return Pod(
        namespace_of(meta),
        meta.name,
        meta.uid or meta.name,
        group_name(meta),
        Traits(prebuilt=prebuilt),
        complaint=complaint,
    )
