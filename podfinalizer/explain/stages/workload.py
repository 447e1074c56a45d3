"""Whether the group has a Workload that Kueue works on."""

from collections.abc import Sequence

from msgspec.structs import replace

from podfinalizer.core.policy import has_same_name
from podfinalizer.core.verdicts import Hold
from podfinalizer.explain import owners
from podfinalizer.explain.census import Census, earliest, latest
from podfinalizer.explain.diagnosis import (
    Diagnosis,
    Finding,
    Severity,
    once_long,
    trouble_if,
    waiting_if,
)
from podfinalizer.explain.wording import (
    WORKLOADS,
    Advice,
    Commands,
    ask_kueue,
    end_the_group,
    is_or_are,
    listed,
    owner_of,
    quoted,
    workload_of,
)
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.workloads import IN_USE, Workload

_BY_KUEUE = "DeactivatedDueTo"
_MOST_ROLES = 8  # in older Kueues
# v1beta2 and v1beta1 spell this field differently. Clearing a field that is absent changes nothing.
_TIME_USED = ("accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds")


def _is_unknown(census: Census) -> Finding | None:
    if census.workload_known:
        return None
    if any(verdict.hold is Hold.WORKLOAD_UNKNOWN for verdict in census.verdicts):
        return trouble_if(True)
    waits = census.live and not census.runs_whole
    return once_long(census, latest(pod.created_at for pod in census.live)) if waits else None


def _workload_unknown(census: Census, commands: Commands) -> Advice:
    if census.group.may_be_counted_elsewhere:
        return Advice(
            "A pod names one group in its annotation pod-group-name, and another in its label."
            " The label's group has a Workload. Kueue goes by the label before 0.18, and is not"
            " known to be that new.",
            "give new pods one group name. `podfinalizer release` frees the old ones.",
        )
    if census.group.looked_up:
        why = "Its Workload holds a field that cannot be read, so no pod can be judged."
        command = commands.kubectl("get", WORKLOADS, census.group.key.group, "-o", "yaml")
        return Advice(why, "mend that Workload:", command)
    if commands.from_files:
        return Advice(
            "The dump has no Workload of this namespace, so they may have been left out.",
            "pass --no-workloads if there are none, or save a dump that has them:",
            commands.kubectl("get", f"pods,{WORKLOADS}", "-o", "yaml"),
        )
    why = "Workloads cannot be read, so no pod can be judged."
    cure = "get access to them; this says what is missing:"
    return Advice(why, cure, commands.podfinalizer("check"))


def _is_foreign(census: Census) -> Finding | None:
    foreign = census.workload_known and census.group.workload_by_name and not census.own_workload
    return trouble_if(foreign and census.live, earliest(pod.created_at for pod in census.live))


def _foreign_workload(census: Census, commands: Commands) -> Advice:
    return Advice(
        f"Another job's Workload is named {census.group.key.group}, so Kueue cannot make this"
        " group's.",
        "create the pods again under another pod-group-name, or wait until that job has gone.",
        cost="none for the other job, whose Workload must be left alone.",
    )


def _has_no_pods(census: Census) -> Finding | None:
    own = census.own_workload
    if census.pods or own is None or own.finished:
        return None
    if census.group.other_kind:
        is_idle = census.admitted and not (own.remote or census.group.may_have_pods)
        return once_long(census, census.admitted_at) if is_idle else None
    if not own.usage and (own.has_other_owners or own.copied or own.deleting):
        return None  # such as that of a StatefulSet at no replicas, which books nothing
    return once_long(census, latest([census.admitted_at, census.progress.created_at]))


def _no_pods(census: Census, commands: Commands) -> Advice:
    if other := census.group.other_kind:
        return _idle_owner(other, commands)
    books = "books quota" if census.workloads[0].usage else "waits for quota"
    why = f"Workload {census.group.key.group} {books} and has no pods."
    return _clear(commands, why, census.workloads)


def _idle_owner(workload: Workload, commands: Commands) -> Advice:
    where = "the dump" if commands.from_files else "its namespace"
    why = f"It is admitted and books quota, but {where} has no pod that could be its own."
    pause = Advice(
        "",
        "to free the quota meanwhile, deactivate its Workload:",
        commands.patch([WORKLOADS, workload.name], {"spec": {"active": False}}),
        "Kueue suspends it, and it stays out of the queue until spec.active is true again.",
    )
    cure = "its status and Events say why it makes no pods:"
    return Advice(why, cure, commands.kubectl("describe", owner_of(workload)), otherwise=pause)


def _has_vanished(census: Census) -> Finding | None:
    left = () if census.pods else census.group.single_workloads
    since = earliest(each.admitted_at for each in left if each.usage and not each.finished)
    return trouble_if(census.is_long(since), since)


def _vanished_pods(census: Census, commands: Commands) -> Advice:
    names = listed(sorted(workload.name for workload in census.workloads))
    why = f"These Workloads book quota for pods that have vanished: {names}."
    return _clear(commands, why, census.workloads)


def _clear(commands: Commands, why: str, workloads: Sequence[Workload]) -> Advice:
    cost = "none: no pod is left to use the quota."
    if commands.from_files:
        cost = "none, if the dump has every pod of the namespace. A pod that it lacks is stopped."
    lift = _lift(commands, workloads)
    if all(workload.deleting for workload in workloads):
        return Advice(why, "lift Kueue's finalizer, which is all that keeps them:", lift, cost)
    names = sorted(workload.name for workload in workloads)
    stays = Advice("", "if they stay after that, lift Kueue's finalizer from them:", lift)
    delete = commands.kubectl("delete", WORKLOADS, *names, "--wait=false")
    return Advice(why, "delete them:", delete, cost, stays)


def _lift(commands: Commands, workloads: Sequence[Workload]) -> str:
    entry = f"/metadata/finalizers/{workloads[0].progress.in_use_index or 0}"
    steps = [{"op": "test", "path": entry, "value": IN_USE}, {"op": "remove", "path": entry}]
    return commands.patch([WORKLOADS, *sorted(each.name for each in workloads)], steps, "json")


def _is_not_queued(census: Census) -> Finding | None:
    if (
        census.workload_known
        and census.gated
        and not (census.own_workload or census.group.workload_by_name)
    ):
        known = census.disagreement or _kueues_event(census)
        since = latest(pod.created_at for pod in census.gated)
        return once_long(census, since, Severity.YOUNG if known else Severity.PASSING)
    return None


def _kueues_event(census: Census) -> str:
    return next((each.message for each in census.group.pod_events if "kueue" in each.reporter), "")


def _not_queued(census: Census, commands: Commands) -> Advice:
    names, pod = [pod.name for pod in census.gated], census.gated[0]
    why = f"{listed(names)} {is_or_are(names)} gated, and Kueue has made no Workload."
    said = quoted("Kueue's Event", _kueues_event(census))
    look = commands.kubectl("describe", "pod", pod.name)
    if census.prebuilt:
        why += " The pods name a prebuilt Workload, which is missing."
        return Advice(why + said, "see to whatever should make it. The pod shows its name:", look)
    if census.disagreement:
        what, values = census.disagreement
        why += f" The pods disagree on their {what}: {listed(sorted(values))}."
        return Advice(why, "create the odd ones again, with the same value as the others.")
    if (roles := len({each.traits.role for each in census.live})) > _MOST_ROLES:
        why += f" The pods are of {roles} kinds, and a Workload takes 18, or 8 to 10 before"
        why += " Kueue 0.19."
        cure = "create them again with fewer differences in resources, selectors and tolerations."
        return Advice(why + said, cure)
    if running := [each.name for each in census.live if each.phase == "Running"]:
        why += f" It makes none while a pod of the group runs, and {listed(running)}"
        why += f" {is_or_are(running)} running, with no quota."
        delete = commands.kubectl("delete", "pod", *running, "--wait=false")
        cost = "they stop, logs and all, and new pods must take their places. One that exits 0"
        cost += " is counted into the new Workload."
        return Advice(why, "delete the pods that run:", delete, cost)
    if name := pod.traits.priority_class:
        why += f" The pod names the WorkloadPriorityClass {name}, which may not exist."
        exists = commands.spell("kubectl", "get", "workloadpriorityclasses.kueue.x-k8s.io", name)
        silent = ask_kueue(census, commands, "", "if it exists, read Kueue's log:")
        cure = "create that class if this does not find it, or name another in new pods:"
        return Advice(why + said, cure, exists, otherwise=silent)
    why += said or " Kueue is down, has stalled, or refuses the pods."
    silent = ask_kueue(census, commands, "", "if there are none, read Kueue's log:")
    return Advice(why, "mend what Kueue's Events on the pod name:", look, otherwise=silent)


def _is_finished(census: Census) -> Finding | None:
    if (
        not (census.own_workload and census.own_workload.finished and census.gated)
        or census.own_workload.deleting
    ):
        return None
    first = min(pod.created_at for pod in census.gated)
    return once_long(census, latest([census.progress.since("Finished"), first]))


def _finished_workload(census: Census, commands: Commands) -> Advice:
    finished, gated = census.progress.condition("Finished"), listed(p.name for p in census.gated)
    why = f"The Workload has finished, so Kueue will never start {gated}."
    why += quoted("Kueue", finished.reason, finished.message)
    if (owner := census.kueues_statefulset) and owner.replicas:
        return owners.scale_to_zero_and_back(census, commands, why, owner)
    # Without the annotation, a new Workload would finish in the same way.
    if census.lacks_serving and all(share.editable and share.wants for share in census.shares):
        return owners.start_afresh(
            census, commands, why, "have a new one made, for a serving group."
        )
    cure = "give the new pods another group name, or delete that Workload:"
    delete = end_the_group(census, commands, cure if census.group.key.group else "delete it:")
    cost = "Kueue queues the pods anew or deletes them, the finished ones and their logs too."
    command = delete.command
    if counted := [pod.name for pod in census.pods if pod.terminated and pod.group]:
        why += f" A new Workload would count {listed(counted)} again."
        first = commands.kubectl("delete", "pod", *counted, "--ignore-not-found", "--wait=false")
        command = f"{first} && {command}"
    return replace(delete, why=why, command=command, cost=cost)


def _is_left_over(census: Census) -> Finding | None:
    if (since := earliest(each.progress.kept_since for each in census.workloads)) is None:
        return None
    stopping = (pod.deleted_at for pod in census.pods if pod.deleting and not pod.gone)
    return once_long(census, latest([since, *stopping]))


def _leftover_workload(census: Census, commands: Commands) -> Advice:
    names = listed(sorted(workload.name for workload in census.workloads))
    may_run = census.live or census.group.other_kind
    cost = "any live pod is left as it is, outside any quota." if may_run else "none."
    return Advice(
        f"Kueue has not lifted its finalizer {IN_USE} from the deleted Workload {names}.",
        "bring Kueue back, which lifts it. If Kueue was removed for good, lift it yourself:",
        _lift(commands, census.workloads),
        cost,
    )


def _is_deactivated(census: Census) -> Finding | None:
    blocked = _blocks_requeuing(census.progress.condition("Requeued"))
    if census.workload is None or (census.active and not blocked):
        return None
    since = census.progress.since("Evicted")
    if census.copied:  # as the manager evicts it, until the manager deletes it
        return once_long(census, since)
    return trouble_if(_kueues_reason(census), since) or waiting_if(True, since)


def _blocks_requeuing(it: Condition) -> bool:
    """Kueue requeues a reactivated Workload only after the plain reason Deactivated."""
    return it.type == "Requeued" and not it.is_true and it.reason.startswith(_BY_KUEUE)


def _kueues_reason(census: Census) -> str:
    for each in map(census.progress.condition, ("Evicted", "Requeued")):
        if each.reason.startswith(_BY_KUEUE):
            return quoted("Kueue", each.reason, each.message)
    return ""


def _can_run_again(census: Census) -> bool:
    """It has a pod that could start, or something that would make one."""
    # The launcher can make its only pod once the old one has gone, which waits for reactivation.
    in_the_way = census.size == 1 and any(has_same_name(pod, census.group) for pod in census.pods)
    is_wanted = in_the_way or any(share.wants != 0 for share in census.shares)
    return bool(census.live or census.group.other_kind or is_wanted)


def _deactivated(census: Census, commands: Commands) -> Advice:
    reason = _kueues_reason(census)
    why = f"The Workload is deactivated{', by Kueue' if reason else ''}, so no pod starts.{reason}"
    if not _can_run_again(census):
        cure = "to run it again, create new pods, and ask again for the next step. Else end it:"
        ending = end_the_group(census, commands, cure)
        return replace(ending, why=f"{why} No pod is left that could start.")
    cure = "mend what kept it from running, and" if reason else "if it should run,"
    status, steps, edits = [*workload_of(census), "--subresource=status"], [], []
    if "MaximumExecutionTimeExceeded" in reason:
        why += " The time that it has used must be cleared, or Kueue deactivates it again at once."
        steps.append(commands.patch(status, {"status": dict.fromkeys(_TIME_USED)}))
        cure = "if it may run for as long again,"
    # From the end of the list, so that a removal moves no entry that is still to be edited.
    for index, each in reversed(list(enumerate(census.progress.conditions))):
        entry = f"/status/conditions/{index}"
        check = {"op": "test", "path": f"{entry}/type", "value": each.type}
        if _blocks_requeuing(each):
            why += " Kueue does not requeue it while its Requeued condition gives that reason."
            edits += [check, {"op": "replace", "path": f"{entry}/reason", "value": "Deactivated"}]
        elif (
            each.type == "DeactivationTarget" and each.is_true
        ):  # Kueue can set it twice, in a race
            why += " Its DeactivationTarget condition would deactivate it again, and must go."
            edits += [check, {"op": "remove", "path": entry}]
    if edits:
        steps.append(commands.patch(status, edits, "json"))
    steps.append(commands.patch(workload_of(census), {"spec": {"active": True}}))
    return Advice(why, f"{cure} reactivate it:", " && ".join(steps), "it queues for quota again.")


DIAGNOSES = (
    Diagnosis("workload-unknown", _is_unknown, _workload_unknown, symptom=False),
    Diagnosis("foreign-workload", _is_foreign, _foreign_workload, symptom=False),
    Diagnosis(
        "no-pods", _has_no_pods, _no_pods, symptom=True, cured_by_the_manager=True, of_any_kind=True
    ),
    Diagnosis(
        "vanished-pods",
        _has_vanished,
        _vanished_pods,
        symptom=False,
        in_the_cache=False,
        has_pods=False,
    ),
    Diagnosis("not-queued", _is_not_queued, _not_queued, symptom=True),
    Diagnosis(
        "finished-workload",
        _is_finished,
        _finished_workload,
        symptom=False,
        cured_by_the_manager=True,
    ),
    Diagnosis(
        "leftover-workload",
        _is_left_over,
        _leftover_workload,
        symptom=False,
        has_pods=False,
        of_any_kind=True,
    ),
    Diagnosis(
        "deactivated",
        _is_deactivated,
        _deactivated,
        symptom=False,
        cured_by_the_manager=True,
        of_any_kind=True,
    ),
)
