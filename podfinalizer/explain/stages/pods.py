"""Whether the group has the right pods, in each role."""

import math
from collections import Counter
from collections.abc import Iterable

from podfinalizer.core.policy import abandoned_after, needs_its_name
from podfinalizer.core.verdicts import Hold
from podfinalizer.explain import owners
from podfinalizer.explain.census import (
    Census,
    earliest,
    fills_its_place,
    is_a_statefulset_of_one,
    latest,
    stopped_at,
)
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, once_long, trouble_if
from podfinalizer.explain.wording import (
    NEEDS_THE_CONTROLLER,
    NO_SURGE,
    Advice,
    Commands,
    end_the_group,
    listed,
    quoted,
    workload_of,
)
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod
from podfinalizer.text import counted

_TIMED_OUT = {  # by the cause that Kueue has noted
    "WaitForStart": " They never became ready (PodsReadyTimeout), and new ones may do no better.",
    "WaitForRecovery": " The group had been ready, and then was not for longer than"
    " waitForPodsReady.recoveryTimeout. A Failed or Succeeded pod counts as not ready.",
    "": " They were not ready in time (PodsReadyTimeout), and new ones may do no better.",
}


def _is_not_serving(census: Census) -> Finding | None:
    if not census.lacks_serving:
        return None
    stopped = [pod for pod in census.pods if not pod.live and pod.has_finalizer]
    paused = census.workload is not None and not census.active
    return trouble_if(stopped and not paused, earliest(map(stopped_at, stopped))) or Finding(
        Severity.NOTE
    )


def _not_serving(census: Census, commands: Commands) -> Advice:
    why = (
        f"Its pods are those of {listed(share.name for share in census.shares)}, but lack"
        f" {owners.SERVING}. So Kueue counts one that exits as finished work, and lets no pod take"
        " its place."
    )
    if _has_a_reclaimed_place(census):
        return Advice(why, "see reclaimed-place: a rollout now would only stop more replicas.")
    return owners.mark_as_serving(census, commands, why)


def _is_a_group_of_one(census: Census) -> Finding | None:
    return Finding(Severity.NOTE) if is_a_statefulset_of_one(census.group) else None


def _group_of_one(census: Census, commands: Commands) -> Advice:
    why = (
        f"{census.pods[0].traits.controller} is a pod group of one pod, so its Workload cannot"
        " outlive that pod. The next pod can start under the old Workload, and is stopped when that"
        " is deleted. If the pod exits 0, this can repeat without end."
    )
    cure = (
        "drop the group name: remove pod-group-name and the other pod-group-* annotations from the"
        " template, and keep queue-name. Kueue then queues the pod by itself. From Kueue 0.18 it"
        " starts once; an older Kueue can still restart it while the garbage collector is late."
    )
    return Advice(why, cure)


def _made(census: Census) -> int:
    return sum(share.makes for share in census.shares)


def _has_too_many(census: Census, surging: bool) -> Finding | None:
    if census.prebuilt or not _made(census) > census.size > 0:
        return None
    scaled = (census.wanted or 0) > census.size
    return trouble_if(surging == (not scaled and any(share.rolling for share in census.shares)))


def _surge(census: Census, commands: Commands) -> Advice:
    why = (
        f"A rollout wants {_made(census)} pods in a group of {census.size}. Kueue deletes each pod"
        " beyond that as excess, so the rollout never ends."
    )
    cure = "set maxSurge: 0, so that an old pod goes before a new one comes"
    rolling = [share for share in census.shares if share.rolling]
    if not all(share.editable for share in rolling):
        return owners.beyond_reach(census, commands, why, cure)
    command = commands.patch([share.name for share in rolling], NO_SURGE)
    cost = f"one replica fewer serves during each rollout. {NEEDS_THE_CONTROLLER}"
    return Advice(why, f"{cure}:", command, cost)


def _too_many_pods(census: Census, commands: Commands) -> Advice:
    wants = listed(f"{share.name} wants {share.makes}" for share in census.shares)
    why = f"In a group of {census.size}, {wants}. Kueue deletes each pod beyond that as excess."
    cure = "scale it back; a group of another size needs another name and count in the template:"
    return owners.scale_to_fit(census, commands, why, cure, "none: the extra pods never ran.")


def _has_too_few(census: Census) -> Finding | None:
    if census.prebuilt or _failing(census) or census.wanted == 0 or not census.pods:
        return None
    scaled_down = census.wanted is not None and census.wanted < census.size
    if census.workload is None:
        absent = (
            census.workload_known
            and not census.group.workload_by_name
            and not census.starts_in_order
        )
        if (
            absent
            and census.group.key.group
            and census.gated
            and not census.disagreement
            and census.filled.total() < census.declared
        ):
            return once_long(census, latest(pod.created_at for pod in census.gated), Severity.YOUNG)
        return None
    if scaled_down and census.active:
        return trouble_if(True, census.short_since if census.short else None)
    # While all that are left are leaving, the group is ending and not waiting.
    stays = any(not verdict.releases for verdict in census.verdicts)
    plain = census.wanted is None and not (census.starts_in_order or _lost_roles(census))
    if plain and stays and census.active and len(census.pods) < census.size:
        since = census.short_since
        return trouble_if(census.progress.timed_out, since) or once_long(census, since)
    return None


def _too_few_pods(census: Census, commands: Commands) -> Advice:
    if census.workload:
        why = f"The Workload is for {census.size} pods, and the group has {len(census.pods)}."
    else:
        why = f"It has {census.filled.total()} of the {census.declared} pods of its"
        why += " pod-group-total-count, and Kueue makes no Workload before all exist."
    smaller = "a smaller group needs new pods with another name and count"
    if not census.shares:
        dearer = end_the_group(census, commands) if census.workload else _withdraw(census, commands)
        return Advice(why, f"create the missing pods; {smaller}.", otherwise=dearer)
    if (census.wanted or 0) < census.size:
        cure, cost = f"scale it back up ({smaller}):", "the missing pods run on the group's quota."
        return owners.scale_to_fit(census, commands, why, cure, cost)
    if ordered := [each.name for each in census.group.owners if each.ordered]:
        why += f" {listed(ordered)} makes a pod only once the last one is ready."
        return Advice(why, "create it again with podManagementPolicy: Parallel.")
    return _ask_the_owners(census, commands, why)


def _withdraw(census: Census, commands: Commands) -> Advice:
    command = commands.kubectl("delete", "pod", *(pod.name for pod in census.gated), "--wait=false")
    return Advice("", "if the rest will not come, delete these:", command, "none: they never ran.")


def _ask_the_owners(census: Census, commands: Commands, why: str) -> Advice:
    names = [share.name for share in census.shares if share.wants != 0]
    cure = "its owners should make the pods; their Events say why they do not:"
    return Advice(why, cure, commands.kubectl("describe", *names))


def _failing(census: Census) -> list[Owner]:
    return [each for each in census.group.owners if each.failure and each.replicas]


def _fails_to_create(census: Census) -> Finding | None:
    if not _failing(census) or census.runs_whole:
        return None
    since = earliest(each.failure.since for each in _failing(census) if each.failure)
    return once_long(census, since, Severity.YOUNG)


def _cannot_create(census: Census, commands: Commands) -> Advice:
    first = _failing(census)[-1]
    said = quoted("Its controller", first.failure.message if first.failure else "")
    cure = "mend what that names. The controller tries again by itself, within 17 minutes."
    return Advice(f"{first.name} fails to create its pods.{said}", cure)


def _strangers(census: Census) -> list[Pod]:
    """The live pods whose role the Workload lacks."""
    roles = census.booked.keys() | {""}
    return [pod for pod in census.live if pod.traits.role not in roles]


def _is_miscounted(census: Census) -> bool:
    """The group has its size, and one role has places that another lacks."""
    if pools := owners.by_role(census):
        uneven = any(room != sum(share.wants or 0 for share in shares) for room, shares in pools)
        return uneven and census.wanted == census.size
    overfull = any(census.filled[role] > (size or 0) for role, size in census.booked.items())
    # A Workload that was made in mid-rollout has the old role and the new.
    mid_rollout = any(share.rolling and len(share.roles) > 1 for share in census.shares)
    return bool(census.shares and census.short) and (overfull or mid_rollout)


def _was_resized(census: Census) -> bool:
    """Kueue's own StatefulSet keeps its Workload, and so its count, while it is scaled to 0."""
    owner = census.kueues_statefulset
    return owner is not None and bool(census.live) and 0 < owner.replicas < census.size


def _has_other_roles(census: Census) -> Finding | None:
    if not (census.workload and census.booked):
        return None
    if census.prebuilt:
        since = latest(pod.created_at for pod in census.live)
        return once_long(census, since, Severity.YOUNG) if _was_resized(census) else None
    if strangers := _strangers(census):
        # Only its deactivation may be keeping a Workload that no live pod fits. Once it is
        # active, its last owner can go, and Kueue then makes one with the new roles.
        if not census.active and len(strangers) == len(census.live):
            return None
        return once_long(census, earliest(pod.created_at for pod in strangers), Severity.YOUNG)
    if _is_miscounted(census):
        since = census.short_since
        return trouble_if(census.progress.timed_out, since) or once_long(census, since)
    return None


def _role_mismatch(census: Census, commands: Commands) -> Advice:
    if owner := census.kueues_statefulset:
        why = f"{owner.name} wants {counted(owner.replicas, 'pod')}, but its Workload still books"
        why += f" the quota of {census.size}. Only a new Workload has the right count."
        delete = commands.kubectl("delete", *workload_of(census), "--wait=false")
        cost = "Kueue deletes the pods, logs and all, and the new ones queue for quota again."
        return Advice(why, "delete the Workload, and Kueue makes a new one:", delete, cost)
    booked = " and ".join(f"{counted(n or 0, 'pod')} of one role" for n in census.booked.values())
    if not (strangers := _strangers(census)):
        why = f"The Workload is for {booked}, and the owners want other counts. Kueue deletes the"
        why += " pods of one role as excess, and waits for those of another."
        return owners.start_afresh(census, commands, why, "only a new Workload has other counts.")
    why = (
        f"Kueue ignores {listed(pod.name for pod in strangers)}: the Workload is for {booked}, and"
        f" lacks their role. Other resources, node selectors, affinities or"
        " tolerations make another role."
    )
    if not census.shares:
        cure = "delete those pods, and create them as the group's first pods were."
        return Advice(why, cure, otherwise=end_the_group(census, commands))
    if not (steps := _roll_back(census, commands, strangers)):
        cure = "have a new Workload made; roll the change back first if it was a mistake."
        return owners.start_afresh(census, commands, why, cure)
    cost = "the change is undone, and so is any later one. The pods that run are not touched."
    return Advice(
        why,
        "roll the change back:",
        steps,
        cost,
        owners.start_afresh(census, commands, "", "keep the change, under a new Workload."),
    )


def _roll_back(census: Census, commands: Commands, strangers: list[Pod]) -> str:
    """Only to a revision that is known to have a role of the Workload."""
    steps, changed = [], {pod.traits.parent for pod in strangers}
    for share in (share for share in census.shares if share.name in changed):
        fitting = {pod.traits.controller for pod in share.pods if pod.traits.role in census.booked}
        revisions = [int(o.revision) for o in share.objects if o.name in fitting and o.revision]
        # A Deployment gives up no old pod while too few are available, so it would not get there.
        rest = (pod for pod in share.pods if pod.live and pod.traits.role in census.booked)
        available = sum(pod.phase == "Running" and not pod.unready for pod in rest)
        whole = available + sum(pod.traits.parent == share.name for pod in strangers) == share.wants
        if not (share.editable and revisions and whole):
            return ""
        steps.append(
            commands.kubectl("rollout", "undo", share.name, f"--to-revision={max(revisions)}")
        )
    return "" if "" in changed else " && ".join(steps)


def _lost_roles(census: Census) -> list[str]:
    """Kueue counts reclaimablePods from the pods, and its own webhook refuses to lower them."""
    if not (census.workload and census.holds_quota and census.workload.reclaimed):
        return []
    leaving = {verdict.pod.uid for verdict in census.verdicts if verdict.releases}
    left = Counter(p.traits.role for p in census.pods if p.succeeded and p.uid not in leaving)
    return [role for role, count in census.workload.reclaimed if count > left[role]]


def _in_the_way(census: Census) -> list[Pod]:
    """The reclaimed pods whose successors are wanted, and cannot come."""
    held = (v.pod for v in census.verdicts if v.hold is Hold.COUNTED and census.holds_quota)
    return [
        pod
        for pod in held
        if pod.group and (pod.traits.parent or (pod.gone and needs_its_name(pod, census.group)))
    ]


def _has_a_reclaimed_place(census: Census) -> Finding | None:
    if census.wanted == 0 or (all(pod.gone for pod in census.pods) and not census.shares):
        return None
    pods = _in_the_way(census)
    return trouble_if(
        census.pods and (pods or _lost_roles(census)), earliest(map(stopped_at, pods))
    )


def _reclaimed_place(census: Census, commands: Commands) -> Advice:
    if _lost_roles(census):
        why = "Kueue has given back the quota of a Succeeded pod that has"
        why += " gone, and refuses to book it again. So it starts no successor, and can neither"
        why += " evict nor preempt the group."
        wait = "wait: it mends itself when another pod of that role succeeds."
    else:
        why = f"A replacement is waiting behind {listed(pod.name for pod in _in_the_way(census))}."
        why += (
            " Kueue has given back the quota of each pod that succeeded, and cannot book it again."
        )
        why += " If such a pod vanished, Kueue could neither evict nor preempt the group."
        wait = "wait: it goes when the rest of the group has finished."
    if census.shares:
        cure = "only a new Workload, as a serving group, brings that replica back. The others"
        return owners.start_afresh(census, commands, why, f"{cure} serve on until you choose.")
    return Advice(why, wait, otherwise=end_the_group(census, commands, "have a new Workload made:"))


def _names_are_taken(census: Census) -> bool:
    """By pods that a rule frees, so the missing pods cannot be made until those are released."""
    due = (v for v in census.verdicts if v.releases or v.hold is Hold.DISABLED)
    stuck = [v for v in due if v.pod.deleting and needs_its_name(v.pod, census.group)]
    # An ordered StatefulSet makes no later pod either.
    is_ordered = any(each.ordered for each in census.group.owners)
    return len(stuck) >= (1 if is_ordered else sum(census.short.values()))


def _lacks_a_pod(census: Census) -> Finding | None:
    if not (census.active and census.pods and census.short) or census.runs_whole:
        return None
    if _names_are_taken(census):
        return None
    whole_so_far = all(map(fills_its_place, census.pods))
    if census.starts_in_order and whole_so_far:
        if not all(pod.phase == "Running" and not pod.unready for pod in census.live):
            return None  # the next pod comes once these are ready
        newest = max(pod.created_at for pod in census.pods)
        return once_long(census, latest([census.short_since, newest]), times=5)
    held = any(verdict.hold not in (None, Hold.LIVE, Hold.STOPPING) for verdict in census.verdicts)
    young = Severity.YOUNG if held and not census.evicted else Severity.PASSING
    return once_long(census, census.short_since, young)


def _why_kueue_stopped_them(census: Census) -> str:
    """A readmission clears the Workload's reason, and the pods keep theirs."""
    stopped = (pod.termination_reason for pod in census.pods if not fills_its_place(pod))
    reason = next(filter(None, stopped), None) or (census.workload and census.workload.eviction)
    if not (reason or census.evicted):
        return ""
    why = f" Kueue stopped its pods ({reason or 'evicted'}), and it cannot run without new ones."
    return (
        why
        + _TIMED_OUT.get(census.progress.timeout_cause, _TIMED_OUT[""]) * census.progress.timed_out
    )


def _how_they_failed(pods: Iterable[Pod]) -> str:
    """A pod that Kueue stopped only shows that it was stopped."""
    failed = [pod for pod in pods if pod.failed and pod.failure and not pod.termination_reason]
    for pod in sorted(failed, key=lambda pod: (not pod.bad_node, stopped_at(pod) or 0.0))[:1]:
        pinned = (
            f" Kueue had assigned it to the node {pod.bad_node}, and a new pod can fare the same."
        )
        return f" {pod.name} failed: {pod.failure.removesuffix('.')}.{pinned * bool(pod.bad_node)}"
    return ""


def _no_replacement(census: Census, commands: Commands) -> Advice:
    left = [v.pod for v in census.verdicts if not (v.releases or fills_its_place(v.pod))]
    why = f"The group lacks {counted(sum(census.short.values()), 'pod')}."
    if left:
        why = f"The group waits for a pod to take the place of {listed(p.name for p in left)}."
    why += _how_they_failed(census.pods) + _why_kueue_stopped_them(census)
    if node := next((pod.bad_node for pod in left if pod.bad_node), ""):
        look = commands.spell("kubectl", "describe", "node", node)
        cure = "fix that node or remove its taint, and then create a new pod:"
        return Advice(why, cure, look, otherwise=end_the_group(census, commands))
    undeleted = [pod.name for pod in census.pods if not pod.deleting]
    if undeleted and not census.live and abandoned_after(census.group, census.policy) < math.inf:
        why += f" abandoned-after waits for {listed(undeleted)} to be deleted."
        command = commands.kubectl("delete", "pod", *undeleted, "--wait=false")
        return Advice(why, "if the group was given up:", command, "their logs go with them.")
    given_up = all(pod.gone for pod in census.pods) and not census.wanted
    if left and given_up:
        release = commands.podfinalizer("release", f"--group={census.group.key.group}")
        cost = "the group ends: its pods and their logs go, and so do its Workload and its quota."
        return Advice(why, "new pods. If it was given up, release them all:", release, cost)
    if left:
        replaceable = all(census.booked.get(pod.traits.role) for pod in left)
        return Advice(why, f"{'create the new pods, or ' * replaceable}see each pod below.")
    if census.shares and census.wanted != 0:
        return _ask_the_owners(census, commands, why)
    return Advice(why, "create the missing pods.", otherwise=end_the_group(census, commands))


DIAGNOSES = (
    Diagnosis(
        "not-serving", _is_not_serving, _not_serving, symptom=False, cured_by_the_manager=True
    ),
    Diagnosis(
        "group-of-one", _is_a_group_of_one, _group_of_one, symptom=False, cured_by_the_manager=True
    ),
    Diagnosis(
        "surge",
        lambda it: _has_too_many(it, surging=True),
        _surge,
        symptom=False,
        cured_by_the_manager=True,
    ),
    Diagnosis(
        "too-many-pods",
        lambda it: _has_too_many(it, surging=False),
        _too_many_pods,
        symptom=False,
        cured_by_the_manager=True,
    ),
    Diagnosis("too-few-pods", _has_too_few, _too_few_pods, symptom=True, cured_by_the_manager=True),
    Diagnosis(
        "cannot-create",
        _fails_to_create,
        _cannot_create,
        symptom=False,
        cured_by_the_manager=True,
        in_the_cache=False,
    ),
    Diagnosis(
        "role-mismatch", _has_other_roles, _role_mismatch, symptom=False, cured_by_the_manager=True
    ),
    Diagnosis(
        "reclaimed-place",
        _has_a_reclaimed_place,
        _reclaimed_place,
        symptom=False,
        cured_by_the_manager=True,
        answers=Hold.COUNTED,
    ),
    Diagnosis(
        "no-replacement", _lacks_a_pod, _no_replacement, symptom=True, cured_by_the_manager=True
    ),
)
