"""The second stage, first part: whether the owners create the right number of pods."""

from typing import NamedTuple

from podfinalizer.explain import owners
from podfinalizer.explain.cures import NEEDS_THE_CONTROLLER, NO_SURGE, delete_pods, end_the_group
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, trouble, trouble_once_long
from podfinalizer.explain.job import CreationFailure, JobKind
from podfinalizer.explain.shares import Share
from podfinalizer.explain.stages.pod_places import RECLAIMED_PLACE, lost_roles
from podfinalizer.explain.status import JobStatus, earliest, fills_its_place, latest, stopped_at
from podfinalizer.explain.wording import Advice, Commands, listed, quoted
from podfinalizer.objects.pods import Pod

# not-serving


def _find_not_serving(status: JobStatus) -> Finding[None] | None:
    if not status.lacks_serving:
        return None
    stopped = [pod for pod in status.pods if not pod.live and pod.has_finalizer]
    is_paused = status.workload is not None and not status.active
    if not stopped or is_paused:
        return Finding(Severity.NOTE, None)
    return trouble(None, earliest(map(stopped_at, stopped)))


def _advise_not_serving(_: None, status: JobStatus, commands: Commands) -> Advice:
    why = (
        f"Its pods are those of {listed(share.name for share in status.shares)}, but lack"
        f" {owners.SERVING}. So Kueue counts one that exits as finished work, and lets no pod take"
        " its place."
    )
    if RECLAIMED_PLACE.test(status):
        return Advice(why, "see reclaimed-place: a rollout now would only stop more replicas.")
    return owners.mark_as_serving(status, commands, why)


NOT_SERVING = Diagnosis(
    "not-serving",
    _find_not_serving,
    _advise_not_serving,
    symptom=False,
    of_gated_pods=True,
    cured_by_the_manager=True,
)


# group-of-one


def _find_group_of_one(status: JobStatus) -> Finding[Pod] | None:
    return Finding(Severity.NOTE, status.pods[0]) if status.job.is_a_statefulset_of_one else None


def _advise_group_of_one(pod: Pod, status: JobStatus, commands: Commands) -> Advice:
    return Advice(
        f"{pod.traits.controller} is a pod group of one pod, so its Workload cannot"
        " outlive that pod. The next pod can start under the old Workload, and is stopped when that"
        " is deleted. If the pod exits 0, this can repeat without end.",
        "drop the group name: remove pod-group-name and the other pod-group-* annotations from the"
        " template, and keep queue-name. Kueue then queues the pod by itself. From Kueue 0.18 it"
        " starts once; an older Kueue can still restart it while the garbage collector is late.",
    )


GROUP_OF_ONE = Diagnosis(
    "group-of-one",
    _find_group_of_one,
    _advise_group_of_one,
    symptom=False,
    of_gated_pods=True,
    cured_by_the_manager=True,
)


# surge, and too-many-pods


class _Excess(NamedTuple):
    created: int  # how many pods the owners keep creating
    surging: list[Share]  # the owners whose rollout is the cause; empty if one was scaled up


def _excess(status: JobStatus) -> _Excess | None:
    created = sum(share.creates for share in status.shares)
    if status.prebuilt or not created > status.size > 0:
        return None
    was_scaled_up = (status.wanted or 0) > status.size
    rolling = [share for share in status.shares if share.rolling]
    return _Excess(created, [] if was_scaled_up else rolling)


def _find_surge(status: JobStatus) -> Finding[_Excess] | None:
    excess = _excess(status)
    return trouble(excess) if excess and excess.surging else None


def _advise_surge(excess: _Excess, status: JobStatus, commands: Commands) -> Advice:
    why = (
        f"A rollout wants {excess.created} pods in a group of {status.size}. Kueue deletes each pod"
        " beyond that as excess, so the rollout never ends."
    )
    cure = "set maxSurge: 0, so that an old pod goes before a new one comes"
    if not all(share.editable for share in excess.surging):
        return owners.beyond_reach(status, commands, why, cure)
    command = commands.patch([share.name for share in excess.surging], NO_SURGE)
    cost = f"one replica fewer serves during each rollout. {NEEDS_THE_CONTROLLER}"
    return Advice(why, f"{cure}:", command, cost)


SURGE = Diagnosis(
    "surge",
    _find_surge,
    _advise_surge,
    symptom=False,
    of_gated_pods=True,
    cured_by_the_manager=True,
)


def _find_too_many(status: JobStatus) -> Finding[None] | None:
    excess = _excess(status)
    return trouble(None) if excess and not excess.surging else None


def _advise_too_many(_: None, status: JobStatus, commands: Commands) -> Advice:
    wants = listed(f"{share.name} wants {share.creates}" for share in status.shares)
    why = f"In a group of {status.size}, {wants}. Kueue deletes each pod beyond that as excess."
    cure = "scale it back; a group of another size needs another name and count in the template:"
    return owners.scale_to_fit(status, commands, why, cure, "none: the extra pods never ran.")


TOO_MANY_PODS = Diagnosis(
    "too-many-pods",
    _find_too_many,
    _advise_too_many,
    symptom=False,
    of_gated_pods=True,
    cured_by_the_manager=True,
)


# too-few-pods


class _Lack(NamedTuple):
    has: int
    needs: int


def _find_too_few(status: JobStatus) -> Finding[_Lack] | None:
    if status.prebuilt or status.job.failures or status.wanted == 0 or not status.pods:
        return None
    if status.workload is None:
        return _too_few_for_a_workload(status)
    if not status.active:
        return None
    lack = _Lack(len(status.pods), status.size)
    if status.wanted is not None:
        was_scaled_down = status.wanted < status.size
        since = status.short_since if status.short else None
        return trouble(lack, since) if was_scaled_down else None
    if status.starts_in_order or lost_roles(status) or lack.has >= lack.needs:
        return None
    if all(verdict.releases for verdict in status.verdicts):
        return None  # every pod is leaving, so the group is ending and not waiting
    if status.progress.timed_out:
        return trouble(lack, status.short_since)
    return trouble_once_long(status, lack, status.short_since)


def _too_few_for_a_workload(status: JobStatus) -> Finding[_Lack] | None:
    """Kueue makes a group's Workload only once all its pods exist."""
    if status.job.kind is not JobKind.POD_GROUP or status.starts_in_order:
        return None
    if not status.workload_known or status.name_is_taken or not status.gated or status.disagreement:
        return None
    lack = _Lack(sum(status.filled.values()), status.declared)
    if lack.has >= lack.needs:
        return None
    since = latest(pod.created_at for pod in status.gated)
    return trouble_once_long(status, lack, since, Severity.YOUNG)


def _advise_too_few(lack: _Lack, status: JobStatus, commands: Commands) -> Advice:
    if status.workload:
        why = f"The Workload is for {lack.needs} pods, and the group has {lack.has}."
    else:
        why = f"It has {lack.has} of the {lack.needs} pods of its pod-group-total-count,"
        why += " and Kueue makes no Workload before all exist."
    smaller = "a smaller group needs new pods with another name and count"
    if not status.shares:
        if status.workload:
            otherwise = end_the_group(status, commands)
        else:
            delete = delete_pods(commands, status.gated)
            cure = "if the rest will not come, delete these:"
            otherwise = Advice("", cure, delete, "none: they never ran.")
        return Advice(why, f"create the missing pods; {smaller}.", otherwise=otherwise)
    if (status.wanted or 0) < status.size:
        cost = "the missing pods run on the group's quota."
        return owners.scale_to_fit(status, commands, why, f"scale it back up ({smaller}):", cost)
    if ordered := [owner.name for owner in status.job.owners if owner.ordered]:
        why += f" {listed(ordered)} makes a pod only once the last one is ready."
        return Advice(why, "create it again with podManagementPolicy: Parallel.")
    return owners.ask_the_owners(status, commands, why)


TOO_FEW_PODS = Diagnosis(
    "too-few-pods",
    _find_too_few,
    _advise_too_few,
    symptom=True,
    of_gated_pods=True,
    cured_by_the_manager=True,
)


# cannot-create


def _find_cannot_create(status: JobStatus) -> Finding[CreationFailure] | None:
    failures = status.job.failures
    if not failures or not _lacks_pods(status):
        return None
    since = earliest(failure.since for failure in failures)
    return trouble_once_long(status, failures[-1], since, Severity.YOUNG)


def _lacks_pods(status: JobStatus) -> bool:
    if status.job.is_suspendable:
        return status.admitted and sum(map(fills_its_place, status.pods)) < status.size
    if status.prebuilt:  # its owner may be failing to create the pods of another group
        return bool(status.short)
    return not status.runs_whole


def _advise_cannot_create(
    failure: CreationFailure, status: JobStatus, commands: Commands
) -> Advice:
    said = quoted("Its controller", failure.message)
    cure = "fix what that names. The controller tries again by itself, within 17 minutes."
    return Advice(f"{failure.owner} fails to create its pods.{said}", cure)


CANNOT_CREATE = Diagnosis(
    "cannot-create",
    _find_cannot_create,
    _advise_cannot_create,
    symptom=False,
    cured_by_the_manager=True,
    in_the_cache=False,
)
