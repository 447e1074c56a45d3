"""The second stage, second part: whether each place in the Workload has a pod that fits it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from podfinalizer.core.policy import abandoned_after, needs_its_name
from podfinalizer.core.roles import roles_of
from podfinalizer.core.verdicts import Hold
from podfinalizer.explain import owners
from podfinalizer.explain.cures import delete_pods, end_the_group, workload_of
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, trouble, trouble_once_long
from podfinalizer.explain.status import JobStatus, earliest, fills_its_place, latest, stopped_at
from podfinalizer.explain.wording import Advice, Commands, pod_names
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.text import counted

_TIMED_OUT = {  # by the cause that Kueue has noted
    "WaitForStart": " They never became ready (PodsReadyTimeout), and new ones may do no better.",
    "WaitForRecovery": " The group had been ready, and then was not for longer than"
    " waitForPodsReady.recoveryTimeout. A Failed or Succeeded pod counts as not ready.",
}
_TIMED_OUT_SOMEHOW = (
    " They were not ready in time (PodsReadyTimeout), and new ones may do no better."
)


# role-mismatch


class _Mismatch(NamedTuple):
    """If neither field is set, the owners want other counts by role than the Workload has."""

    ignored_pods: Sequence[Pod] = ()  # the live pods whose role the Workload lacks
    resized: Owner | None = None  # Kueue's own StatefulSet, which is smaller than its Workload


def _find_role_mismatch(status: JobStatus) -> Finding[_Mismatch] | None:
    if not status.workload or not status.workload_roles:
        return None
    if status.prebuilt:
        # Kueue's own StatefulSet keeps its Workload, and so its count, while it is scaled to 0.
        owner = status.kueues_statefulset
        if owner is None or not status.live or not 0 < owner.replicas < status.size:
            return None
        since = latest(pod.created_at for pod in status.live)
        return trouble_once_long(status, _Mismatch(resized=owner), since, Severity.YOUNG)

    with_a_role = (pod for pod in status.live if pod.traits.role)
    if ignored := [pod for pod in with_a_role if pod.traits.role not in status.workload_roles]:
        # Only its deactivation may be keeping a Workload that no live pod fits. Once it is
        # active, its last owner can go, and Kueue then makes a Workload with the new roles.
        if not status.active and len(ignored) == len(status.live):
            return None
        since = earliest(pod.created_at for pod in ignored)
        return trouble_once_long(status, _Mismatch(ignored), since, Severity.YOUNG)

    if not _is_miscounted(status):
        return None
    if status.progress.timed_out:
        return trouble(_Mismatch(), status.short_since)
    return trouble_once_long(status, _Mismatch(), status.short_since)


def _is_miscounted(status: JobStatus) -> bool:
    """Return True if the group has its size, but one role has the places that another lacks."""
    if pools := owners.pools_of(status):
        return status.wanted == status.size and any(pool.lacking for pool in pools)
    roles = status.workload_roles
    is_overfull = any(status.filled[name] > role.places for name, role in roles.items())
    # A Workload that was made in the middle of a rollout has the old role and the new role.
    is_mid_rollout = any(share.rolling and len(share.roles) > 1 for share in status.shares)
    return bool(status.shares and status.short) and (is_overfull or is_mid_rollout)


def _advise_role_mismatch(mismatch: _Mismatch, status: JobStatus, commands: Commands) -> Advice:
    if owner := mismatch.resized:
        return Advice(
            f"{owner.name} wants {counted(owner.replicas, 'pod')}, but its Workload still reserves"
            f" the quota of {status.size}. Only a new Workload has the right count.",
            "delete the Workload, and Kueue makes a new one:",
            commands.kubectl("delete", *workload_of(status), "--wait=false"),
            "Kueue deletes the pods, logs and all, and the new ones queue for quota again.",
        )
    roles = status.workload_roles.values()
    places = " and ".join(f"{counted(role.places, 'pod')} of one role" for role in roles)
    if not mismatch.ignored_pods:
        why = f"The Workload is for {places}, and the owners want other counts. Kueue deletes the"
        why += " pods of one role as excess, and waits for those of another."
        return owners.start_afresh(status, commands, why, "only a new Workload has other counts.")

    why = (
        f"Kueue ignores {pod_names(mismatch.ignored_pods)}: the Workload is for {places}, and lacks"
        " their role. Other resources, node selectors, affinities or tolerations make another role."
    )
    if not status.shares:
        cure = "delete those pods, and create them as the group's first pods were."
        return Advice(why, cure, otherwise=end_the_group(status, commands))
    roll_back = _roll_back(status, commands, mismatch.ignored_pods)
    if not roll_back:
        cure = "have a new Workload made; roll the change back first if it was a mistake."
        return owners.start_afresh(status, commands, why, cure)
    return Advice(
        why,
        "roll the change back:",
        roll_back,
        "the change is undone, and so is any later one. The pods that run are not touched.",
        owners.start_afresh(status, commands, "", "keep the change, under a new Workload."),
    )


def _roll_back(status: JobStatus, commands: Commands, ignored: Sequence[Pod]) -> str:
    """Return a command that rolls back to revisions that fit the Workload, if those are known."""
    ignored_by_owner = Counter(pod.traits.parent for pod in ignored)
    if "" in ignored_by_owner:  # a bare pod has no revision
        return ""
    steps = []
    for share in status.shares:
        if share.name not in ignored_by_owner:
            continue
        fitting = [pod for pod in share.pods if pod.traits.role in status.workload_roles]
        replica_sets = {pod.traits.controller for pod in fitting}
        revisions = [
            int(owner.revision)
            for owner in share.objects
            if owner.name in replica_sets and owner.revision
        ]
        # A Deployment gives up no old pod while too few are available, so it would not get there.
        available = sum(pod.live and pod.phase == "Running" and not pod.unready for pod in fitting)
        is_whole = available + ignored_by_owner[share.name] == share.wants
        if not (share.editable and revisions and is_whole):
            return ""
        to_revision = f"--to-revision={max(revisions)}"
        steps.append(commands.kubectl("rollout", "undo", share.name, to_revision))
    return " && ".join(steps)


ROLE_MISMATCH = Diagnosis(
    "role-mismatch",
    _find_role_mismatch,
    _advise_role_mismatch,
    symptom=False,
    of_gated_pods=True,
    cured_by_the_manager=True,
)


# reclaimed-place


class _ReclaimedPlace(NamedTuple):
    lost_roles: list[str]
    in_the_way: list[Pod]  # the reclaimed pods whose successors are wanted, and cannot come


def lost_roles(status: JobStatus) -> list[str]:
    """Return the roles that have lost a reclaimed pod.

    Kueue counts reclaimablePods from the pods, and its own webhook refuses to lower the number.
    """
    if not status.holds_quota:
        return []
    leaving = {verdict.pod.uid for verdict in status.verdicts if verdict.releases}

    def stays_succeeded(pod: Pod) -> bool:
        return pod.succeeded and pod.uid not in leaving

    roles = roles_of(status.pods, status.workload).values()
    return [role.name for role in roles if role.reclaimed > role.count(stays_succeeded)]


def _find_reclaimed_place(status: JobStatus) -> Finding[_ReclaimedPlace] | None:
    group = status.job.group
    if group is None or not status.pods or status.wanted == 0 or not status.holds_quota:
        return None
    if not status.shares and all(pod.gone for pod in status.pods):
        return None

    def has_a_successor(pod: Pod) -> bool:
        return bool(pod.traits.parent) or (pod.gone and needs_its_name(pod, group))

    held = (verdict.pod for verdict in status.verdicts if verdict.hold is Hold.COUNTED)
    place = _ReclaimedPlace(
        lost_roles(status), [pod for pod in held if pod.group and has_a_successor(pod)]
    )
    if not place.lost_roles and not place.in_the_way:
        return None
    return trouble(place, earliest(map(stopped_at, place.in_the_way)))


def _advise_reclaimed_place(
    place: _ReclaimedPlace, status: JobStatus, commands: Commands
) -> Advice:
    if place.lost_roles:
        why = (
            "Kueue has given back the quota of a Succeeded pod that has gone, and refuses to"
            " reserve it again. So it starts no successor, and can neither evict nor preempt the"
            " group."
        )
        wait = "wait: this passes when another pod of that role succeeds."
    else:
        why = (
            f"A replacement is waiting behind {pod_names(place.in_the_way)}. Kueue has given back"
            " the quota of each pod that succeeded, and cannot reserve it again. If such a pod"
            " vanished, Kueue could neither evict nor preempt the group."
        )
        wait = "wait: it goes when the rest of the group has finished."
    if status.shares:
        cure = "only a new Workload, as a serving group, brings that replica back. The others"
        return owners.start_afresh(status, commands, why, f"{cure} serve on until you choose.")
    return Advice(why, wait, otherwise=end_the_group(status, commands, "have a new Workload made:"))


RECLAIMED_PLACE = Diagnosis(
    "reclaimed-place",
    _find_reclaimed_place,
    _advise_reclaimed_place,
    symptom=False,
    of_gated_pods=True,
    cured_by_the_manager=True,
    answers=Hold.COUNTED,
)


# no-replacement


def _find_no_replacement(status: JobStatus) -> Finding[list[Pod]] | None:
    """The evidence is the held pods that wait for their replacements. There may be none."""
    if not (status.active and status.pods and status.short) or status.runs_whole:
        return None
    if _stuck_pods_keep_the_names(status):
        return None  # that is `unreleased`
    held = [verdict.pod for verdict in status.verdicts if not verdict.releases]
    to_replace = [pod for pod in held if not fills_its_place(pod)]

    if status.starts_in_order and all(map(fills_its_place, status.pods)):
        if not all(pod.phase == "Running" and not pod.unready for pod in status.live):
            return None  # the next pod comes once these are ready
        since = latest([status.short_since, *(pod.created_at for pod in status.pods)])
        return trouble_once_long(status, to_replace, since, times=5)

    holds = {verdict.hold for verdict in status.verdicts} - {None, Hold.LIVE, Hold.STOPPING}
    before = Severity.YOUNG if holds and not status.evicted else Severity.PASSING
    return trouble_once_long(status, to_replace, status.short_since, before)


def _stuck_pods_keep_the_names(status: JobStatus) -> bool:
    """Return True if the missing pods cannot be created until pods that are due are released."""
    group = status.job.group
    if group is None:
        return False
    due = (found.pod for found in status.verdicts if found.releases or found.hold is Hold.DISABLED)
    stuck = [pod for pod in due if pod.deleting and needs_its_name(pod, group)]
    # An ordered StatefulSet creates no later pod either.
    is_ordered = any(owner.ordered for owner in status.job.owners)
    return len(stuck) >= (1 if is_ordered else sum(status.short.values()))


def _advise_no_replacement(to_replace: list[Pod], status: JobStatus, commands: Commands) -> Advice:
    if to_replace:
        why = f"The group waits for a pod to take the place of {pod_names(to_replace)}."
    else:
        why = f"The group lacks {counted(sum(status.short.values()), 'pod')}."
    why += _how_a_pod_failed(status.pods) + _why_kueue_stopped_them(status)

    if bad_nodes := [pod.bad_node for pod in to_replace if pod.bad_node]:
        return Advice(
            why,
            "fix that node or remove its taint, and then create a new pod:",
            commands.cluster_wide("describe", "node", bad_nodes[0]),
            otherwise=end_the_group(status, commands),
        )
    undeleted = [pod for pod in status.pods if not pod.deleting]
    group = status.job.group
    if group and undeleted and not status.live and abandoned_after(group, status.policy) < math.inf:
        why += f" abandoned-after waits for {pod_names(undeleted)} to be deleted."
        delete = delete_pods(commands, undeleted)
        return Advice(why, "if the group was given up:", delete, "their logs go with them.")
    if to_replace and all(pod.gone for pod in status.pods) and not status.wanted:
        return Advice(
            why,
            "new pods. If it was given up, release them all:",
            commands.podfinalizer("release", f"--group={status.job.group_name}"),
            "the group ends: its pods and their logs go, and so do its Workload and its quota.",
        )
    if to_replace and all(status.roles[pod.traits.role].places for pod in to_replace):
        return Advice(why, "create the new pods, or see each pod below.")
    if to_replace:
        return Advice(why, "see each pod below.")
    if status.shares and status.wanted != 0:
        return owners.ask_the_owners(status, commands, why)
    return Advice(why, "create the missing pods.", otherwise=end_the_group(status, commands))


def _how_a_pod_failed(pods: Iterable[Pod]) -> str:
    # A pod that Kueue has stopped shows only that it was stopped.
    failed = [pod for pod in pods if pod.failed and pod.failure and not pod.termination_reason]
    if not failed:
        return ""
    pod = min(failed, key=lambda pod: (not pod.bad_node, stopped_at(pod) or 0.0))
    text = f" {pod.name} failed: {pod.failure.removesuffix('.')}."
    if pod.bad_node:
        text += (
            f" Kueue had assigned it to the node {pod.bad_node}, and a new pod can fare the same."
        )
    return text


def _why_kueue_stopped_them(status: JobStatus) -> str:
    # A readmission clears the Workload's reason, but the pods keep theirs.
    reasons = [pod.termination_reason for pod in status.pods if not fills_its_place(pod)]
    reasons.append(status.workload.eviction if status.workload else None)
    reason = next(filter(None, reasons), "")
    if not reason and not status.evicted:
        return ""
    text = f" Kueue stopped its pods ({reason or 'evicted'}), and it cannot run without new ones."
    if status.progress.timed_out:
        text += _TIMED_OUT.get(status.progress.timeout_cause, _TIMED_OUT_SOMEHOW)
    return text


NO_REPLACEMENT = Diagnosis(
    "no-replacement",
    _find_no_replacement,
    _advise_no_replacement,
    symptom=True,
    of_gated_pods=True,
    cured_by_the_manager=True,
)
