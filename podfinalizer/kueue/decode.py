"""Turns API objects into the model's structs.

Any tenant writes these objects. So whatever one holds, the result is small, and one that cannot be
read becomes the value that releases the least, with a complaint.
"""

import contextlib
import math
import re
from collections.abc import Sequence

from msgspec import Raw
from msgspec.structs import replace

from podfinalizer.core.policy import duration
from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity, identity_of
from podfinalizer.kueue import conditions, exits, wire
from podfinalizer.kueue.templates import templates
from podfinalizer.objects.events import PodEvent
from podfinalizer.objects.namespaces import Namespace
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import FINALIZER, Pod, Traits
from podfinalizer.objects.workloads import Progress, ResourceUsage, Workload
from podfinalizer.text import LONGEST_NAME, clipped

Source = Raw | bytes

_MOST_ENTRIES = 64  # of roles, resources and finalizers; Kueue's own limit on roles is far lower
_LONGEST_LABEL = 63  # a longer role is none of Kueue's, and nor is a group that is not ASCII
_UNREADABLE = (ValueError, OverflowError)  # msgspec's errors, and times beyond the calendar
_NO_ANNOTATIONS, _NO_PROGRESS = wire.Annotations(), Progress()
_SPACE = re.compile(r"\s")
_GATE = wire.Named(f"{wire.KUEUE}/admission")


def pod(source: Source, keep_all: bool = False) -> tuple[Identity, Pod | None]:
    """Reads a pod. One that is not Kueue's is None, unless all are to be kept."""
    try:
        raw = parsing.decode(source, wire.Pod)
        meta = raw.metadata
        group = _group(meta)
        wanted = keep_all or group or FINALIZER in (meta.finalizers or ())
        found = _pod(raw, group, keep_all) if wanted else None
        if keep_all and found and (found.failed or found.unready):
            failure, bad_node = exits.last_failure(source)
            found = replace(found, failure=failure, bad_node=bad_node)
        return meta, found
    except _UNREADABLE as error:
        known = identity_of(source)
        member = wire.Membership(known.name, known.namespace)
        with contextlib.suppress(ValueError):
            member = parsing.decode(source, wire.Member).metadata
        return known, _stand_in(member, _complaint(error))


def workload(source: Source, whole: bool = False) -> tuple[Identity, Workload]:
    """If `whole`, with what only `explain` reads."""
    try:
        raw = parsing.decode(source, wire.Workload)
        found = _workload(raw, whole)
        return raw.metadata, _with_details(found, raw) if whole else found
    except _UNREADABLE as error:
        # Dropped, it would look absent, and absence releases pods.
        known, complaint = identity_of(source), _complaint(error)
        return known, Workload(_namespace(known), known.name, readable=False, complaint=complaint)


def group_workload(source: Source) -> tuple[Identity, Workload | None]:
    """As much of a Workload as the rules and the Events read."""
    identity, found = workload(source)
    if found.of_single_pod and found.name.startswith("pod-"):
        return identity, None
    found = replace(found, uid="", progress=conditions.brief(found.progress))
    if found.has_other_owners and not (found.made_for_group or found.owner_uids):
        # A Job's, unless pods call it their prebuilt one. So it keeps all that the rules read.
        found = replace(found, abridged=True, admitted_at=None, usage=(), progress=_NO_PROGRESS)
    return identity, found


def labelled_namespace(source: Source) -> tuple[Identity, Namespace]:
    """With its labels, by which a ClusterQueue selects it."""
    identity, found = namespace(source)
    found = found or Namespace(identity.name)
    with contextlib.suppress(ValueError):
        labels = parsing.decode(source, wire.Labelled).metadata.labels or {}
        found = replace(found, labels=tuple(labels.items()))
    return identity, found


def namespace(source: Source) -> tuple[Identity, Namespace | None]:
    """Reads a Namespace, or None for one that has nothing to say."""
    try:
        meta = parsing.decode(source, wire.Namespace).metadata
    except _UNREADABLE as error:
        known = identity_of(source)
        return known, Namespace(known.name, False, math.inf, False, _complaint(error))
    settings = _settings(meta.annotations or _NO_ANNOTATIONS)
    found = Namespace(meta.name, meta.deletion_timestamp is not None, *settings)
    return meta, None if found == Namespace(meta.name) else found


def owner(kind: str, source: Source) -> tuple[Identity, Owner | None]:
    """Reads a "deployment", "replicaset" or "statefulset"."""
    try:
        raw = parsing.decode(source, wire.PodMaker)
    except _UNREADABLE:
        return identity_of(source), None
    meta, spec, notes = raw.metadata, raw.spec, raw.metadata.annotations or wire.OwnerNotes()
    above = next((each for each in meta.owner_references or () if each.controller), None)
    deployment = above and (above.api_version, above.kind) == ("apps/v1", "Deployment")
    failure = conditions.find(
        (raw.status or wire.Conditions()).conditions, "ReplicaFailure", "True"
    )
    first_pod = f"{meta.name}-{(spec.ordinals or wire.Ordinals()).start}" * (kind == "statefulset")
    return meta, Owner(
        _namespace(meta),
        _text(f"{kind}/{meta.name}"),
        group=_group(spec.template.metadata) if spec.template else "",
        replicas=spec.replicas,
        exists=meta.deletion_timestamp is None,
        deployment=_text(f"deployment/{above.name}") if above and deployment else "",
        deployment_replicas=_number(notes.desired),
        revision=notes.revision if _number(notes.revision) else "",
        names_a_queue=bool(meta.labels and meta.labels.queue),
        controlled=above is not None and not deployment,
        first_pod=first_pod,
        ordered=bool(first_pod) and spec.pod_management_policy != "Parallel",
        recreates=(spec.strategy or wire.Strategy()).type == "Recreate",
        failure=conditions.kept(failure) if failure and failure.reason != "FailedDelete" else None,
    )


def node(source: Source) -> tuple[Identity, Node | None]:
    try:
        raw = parsing.decode(source, wire.Node)
    except _UNREADABLE:
        return identity_of(source), None
    reported = (raw.status and raw.status.conditions) or ()
    # One that has reported nothing is not known to be down.
    ready = next((_text(each.status) for each in reported if each.type == "Ready"), "True")
    return raw.metadata, Node(raw.metadata.name, ready)


def pod_event(source: Source) -> tuple[Identity, PodEvent | None]:
    try:
        raw = parsing.decode(source, wire.Event)
    except _UNREADABLE:
        return identity_of(source), None
    meta, about = raw.metadata, raw.involved_object or raw.regarding or wire.Owner()
    reporter = raw.reporting_component or raw.reporting_controller
    reporter = reporter or (raw.source or wire.Source()).component
    message, time = clipped(raw.message or raw.note, 1024), raw.event_time or raw.last_timestamp
    return meta, PodEvent(_namespace(meta), meta.name, about.uid, reporter, message, time)


def _pod(raw: wire.Pod, group: str, whole: bool) -> Pod:
    """Unless `whole`, it keeps little of what only `explain` shows."""
    meta, spec, status = raw.metadata, raw.spec or wire.PodSpec(), raw.status or wire.PodStatus()
    labels, notes = meta.labels or _NO_ANNOTATIONS, meta.annotations or _NO_ANNOTATIONS
    finalizers, gates = meta.finalizers or (), spec.scheduling_gates
    has_finalizer, others = FINALIZER in finalizers, finalizers[: _MOST_ENTRIES if whole else 3]
    if len(finalizers) == has_finalizer:
        others = ()
    owner, termination_reason, drained, failed_at, unready = None, None, False, None, None
    owning_pod = ""
    for each in meta.owner_references or ():
        owner = each if each.controller else owner
        owning_pod = _text(each.name) if each.kind == "Pod" else owning_pod
    # One pass, and few calls: this runs for each event of each of Kueue's pods.
    for it in status.conditions or ():
        if it.type == "TerminationTarget" and it.status == "True":
            termination_reason = _text(it.reason)
        elif it.type == "DisruptionTarget" and it.status == "True":
            drained = it.reason == "EvictionByEvictionAPI"
        elif it.reason == "PodFailed" and (it.type, it.status) == ("ContainersReady", "False"):
            failed_at = conditions.since(it)
        elif it.type == "Ready" and it.status == "False":
            unready = it
    terminated = status.phase in ("Succeeded", "Failed")
    live = not terminated and meta.deletion_timestamp is None
    gated, waits = bool(gates and _GATE in gates), live and (status.phase == "Pending" or unready)
    controller, parent = _parents(owner, labels) if owner else ("", "")
    abandoned_after, same_name, complaint = _settings(notes)
    traits = Traits(
        role=_role(notes.role),
        queue=labels.queue[:LONGEST_NAME],
        total=_number(str(notes.total)) or 0,
        fast_admission=notes.fast_admission == "true",
        serving=notes.serving == "true",
        prebuilt=bool(notes.prebuilt or labels.prebuilt),
        copied=bool(labels.origin),
        retriable=notes.retriable != "false",
        has_controller=owner is not None,
        controller=controller,
        parent=parent,
        of_statefulset=notes.parent == "statefulset" or controller.startswith("statefulset/"),
        abandoned_after=abandoned_after,
        same_name=same_name,
        labelled_group="" if labels.group == group else _text(labels.group),
        managed=labels.managed == "true",
        priority_class=_text(labels.priority_class),
        owning_pod=owning_pod,
        owner=_text(f"{owner.kind}/{owner.name}") if whole and owner else "",
    )
    return Pod(
        namespace=_namespace(meta),
        name=meta.name,
        uid=meta.uid or meta.name,  # only a file can leave it out
        group=group,
        traits=traits,
        phase=_text(status.phase),
        node=_text(spec.node_name),
        gated=gated,
        has_finalizer=has_finalizer,
        other_finalizers=others and tuple(clipped(name) for name in others if name != FINALIZER),
        termination_reason=termination_reason,
        drained=drained,
        started=status.start_time is not None,
        in_grace_period=(meta.deletion_grace_period_seconds or 0) > 0,
        created_at=meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0.0,
        failed_at=failed_at,
        deleted_at=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        complaint=complaint,
        other_gates=_other_gates(gates)[: 8 if whole else 3] if live and gates else (),
        unready=live and unready is not None,
        start_problem=conditions.start_problem(status, whole) if waits and not gates else "",
        ended_at=conditions.since(unready) if terminated else None,
    )


def _other_gates(gates: tuple[wire.Named, ...]) -> tuple[str, ...]:
    return tuple(_text(gate.name) for gate in gates if gate != _GATE)


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _stand_in(meta: wire.Membership, complaint: str) -> Pod:
    """Dropped, a pod would leave a group that looks all gone. So it stays, as if it were live."""
    prebuilt = any(each and each.prebuilt for each in (meta.labels, meta.annotations))
    uid, traits = meta.uid or meta.name, Traits(prebuilt=prebuilt)
    return Pod(_namespace(meta), meta.name, uid, _group(meta), traits, complaint=complaint)


def _group(meta: wire.Membership) -> str:
    labels, notes = meta.labels or _NO_ANNOTATIONS, meta.annotations or _NO_ANNOTATIONS
    name = notes.group or labels.group
    return _text(name if name.isascii() else clipped(name, _LONGEST_LABEL))


def _role(name: str) -> str:
    return clipped(name, _LONGEST_LABEL)


def _parents(owner: wire.Owner, labels: wire.Labels) -> tuple[str, str]:
    """As kubectl names them: a controller that never stops making pods, and what to edit."""
    if owner.api_version[:5] != "apps/" or owner.kind not in ("ReplicaSet", "StatefulSet"):
        return "", ""
    controller, suffix = _text(f"{owner.kind.lower()}/{owner.name}"), f"-{labels.template_hash}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return controller, _text(f"deployment/{owner.name.removesuffix(suffix)}")
    return controller, controller


def _workload(raw: wire.Workload, whole: bool) -> Workload:
    meta, spec = raw.metadata, raw.spec or wire.WorkloadSpec()
    status = raw.status or wire.WorkloadStatus()
    admission, owners = status.admission or wire.Admission(), meta.owner_references or ()
    pods = [owner for owner in owners if (owner.api_version, owner.kind) == ("v1", "Pod")]
    made_for_group = (meta.annotations or _NO_ANNOTATIONS).group_workload == "true"
    sizes = _counts(spec.pod_sets)
    reclaimed = {role: count for role, count in _counts(status.reclaimable_pods).items() if count}
    usage = [
        each
        for assignment in admission.pod_set_assignments or ()
        for each in _usage(
            assignment, sizes.get(assignment.name), reclaimed.get(assignment.name, 0), whole
        )
    ]
    return Workload(
        namespace=_namespace(meta),
        name=meta.name,
        uid=meta.uid,
        roles=tuple(sizes.items()),
        owner_uids=" ".join(_one_word(owner.uid) for owner in pods),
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
        queue=_text(spec.queue_name),
        cluster_queue=_text(admission.cluster_queue),
        admitted_at=conditions.since(conditions.find(status.conditions, "Admitted", "True")),
        usage=tuple(usage[:_MOST_ENTRIES]),
        reclaimed=tuple(reclaimed.items()),
        progress=conditions.progress(meta, status),
    )


def _with_details(found: Workload, raw: wire.Workload) -> Workload:
    spec, status = raw.spec or wire.WorkloadSpec(), raw.status or wire.WorkloadStatus()
    owners = sorted(raw.metadata.owner_references or (), key=lambda each: not each.controller)
    above = next((each for each in owners if each.controller or each.kind != "Pod"), wire.Owner())
    roles = () if found.finished else tuple(templates(spec, dict(found.reclaimed)))
    asked = {name for each in roles for name, amount in each.requests or () if amount * each.count}
    counted = {it.resource for it in found.usage} | {it.resource for it in found.progress.requests}
    if any(each.flavor for each in found.usage):  # a resource that got no flavor is not counted
        counted = {each.resource for each in found.usage if each.flavor}
    priority = str(spec.priority)
    return replace(
        found,
        progress=found.progress if status.admission else replace(found.progress, templates=roles),
        priority=int(priority) if re.fullmatch(r"-?[0-9]{1,10}", priority) else 0,
        created_at=made.timestamp() if (made := raw.metadata.creation_timestamp) else 0.0,
        pods_ready=conditions.find(status.conditions, "PodsReady", "True") is not None,
        cluster_name=_text(status.cluster_name),
        made_for=above.kind and _text(f"{above.kind}/{above.name}"),
        owners_api=_text(above.api_version.rpartition("/")[0]),
        uncounted=tuple(asked - counted) if counted else (),
    )


def _usage(
    assignment: wire.Assignment, size: int | None, reclaimed: int, whole: bool
) -> list[ResourceUsage]:
    admitted = wire.count(assignment.count) or size or 1
    flavors = assignment.flavors or {} if whole else {}
    still_reserved = min(admitted, max(0, (size or admitted) - reclaimed))
    return [
        ResourceUsage(
            _text(name), _text(str(quantity)), admitted, still_reserved, str(flavors.get(name, ""))
        )
        for name, quantity in (assignment.resource_usage or {}).items()
        if isinstance(quantity, str | int | float)
    ]


def _settings(notes: wire.Annotations) -> tuple[float | None, bool | None, str]:
    """`abandoned-after`, `same-name`, and a complaint. A bad value gets the safe one."""
    if notes.abandoned_after is None and notes.same_name is None:
        return None, None, ""
    after, complaints = None, []
    if (text := notes.abandoned_after) is not None:
        try:
            after = math.inf if text == "never" else duration(clipped(text))
        except ValueError:
            after = math.inf
            complaints.append("podfinalizer/abandoned-after is no duration, so it counts as never")
    if notes.same_name not in (None, "true", "false"):
        complaints.append("podfinalizer/same-name is not true or false, so it counts as false")
    same_name = None if notes.same_name is None else notes.same_name == "true"
    return after, same_name, "; ".join(complaints)


def _one_word(uid: str) -> str:
    """An owner's UID is any text that a tenant wrote, and must not pass for a pod's, or for two."""
    return _SPACE.sub("?", clipped(uid))


def _complaint(error: Exception) -> str:
    return clipped(f"it cannot be read: {error}")


def _namespace(meta: Identity) -> str:
    return _text(meta.namespace or "default")  # only a file can leave it out


def _text(text: str | None) -> str:
    return clipped(text) if text else ""


def _reason(among: conditions.Reported, kind: str) -> str | None:
    """Why this condition is true, or None if it is not."""
    found = conditions.find(among, kind, "True")
    return None if found is None else _text(found.reason)


def _counts(entries: Sequence[wire.Count] | None) -> dict[str, int | None]:
    return {_role(entry.name): wire.count(entry.count) for entry in (entries or ())[:_MOST_ENTRIES]}
