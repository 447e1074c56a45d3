"""Puts each diagnosis into words: its cause, its cheapest cure, and what that costs."""

from collections.abc import Callable

from msgspec.structs import replace

from podfinalizer.core.diagnoses import Diagnosis
from podfinalizer.core.model import Workload
from podfinalizer.core.verdicts import Hold, decide
from podfinalizer.explain.wording import WORKLOADS, Advice, Speaker, listed
from podfinalizer.text import counted

_SERVING = "kueue.x-k8s.io/pod-group-serving"
_IN_USE = "kueue.x-k8s.io/resource-in-use"
_KUEUE = ("deployment/kueue-controller-manager", "-n", "kueue-system")


def finding(diagnosis: Diagnosis, speaker: Speaker) -> Advice:
    return _WORDS[diagnosis](speaker)


def _workload_unknown(say: Speaker) -> Advice:
    if say.facts.group.looked_up:
        why = "Its Workload holds a field that cannot be read, so no pod can be judged."
        command = say.kubectl("get", WORKLOADS, say.key.group, "-o", "yaml")
        return Advice(why, "mend that Workload:", command)
    if say.context.from_files:
        return Advice(
            "The dump has no Workload at all, so they may have been left out.",
            "pass --no-workloads if there are none, or save a dump that has them:",
            say.kubectl("get", f"pods,{WORKLOADS}", "-o", "yaml"),
        )
    why = "Workloads cannot be read, so no pod can be judged."
    return Advice(why, "get access to them; this says what is missing:", say.podfinalizer("check"))


def _foreign_workload(say: Speaker) -> Advice:
    return Advice(
        f"Another job's Workload is named {say.key.group}, so Kueue cannot make this group's.",
        "create the pods again under another pod-group-name, or wait until that job has gone.",
        cost="none for the other job, whose Workload must be left alone.",
    )


def _not_serving(say: Speaker) -> Advice:
    why = (
        f"Its pods are those of {say.facts.parent}, but lack {_SERVING}. So Kueue counts one that"
        " exits as finished work, and lets no pod take its place."
    )
    if say.facts.admitted and say.facts.workload and say.facts.workload.reclaimed:
        return Advice(why, "see reclaimed-place: a rollout now would only stop more replicas.")
    cost = "the pods are replaced one by one, as at any change of the template."
    command = " && ".join([*_annotate(say), _serving_template(say)])
    return Advice(why, "mark its pods and their template as serving:", command, cost)


def _annotate(say: Speaker) -> list[str]:
    # A ReplicaSet's gated pod may be excess, and gone before the command is typed.
    lasting = (
        pod for pod in say.facts.pods if pod.traits.of_statefulset or not (pod.gated and pod.live)
    )
    names = [pod.name for pod in lasting if pod.has_finalizer and not pod.traits.serving]
    return [say.kubectl("annotate", "--overwrite", "pod", *names, f"{_SERVING}=true")] * bool(names)


def _serving_template(say: Speaker) -> str:
    template = {"spec": {"template": {"metadata": {"annotations": {_SERVING: "true"}}}}}
    return say.patch([say.facts.parent], template)


def _surge(say: Speaker) -> Advice:
    facts = say.facts
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    return Advice(
        f"A rollout wants {facts.wanted} pods in a group of {facts.declared}. Kueue deletes each"
        " pod beyond that as excess, so the rollout never ends.",
        "set maxSurge: 0, so that an old pod goes before a new one comes:",
        say.patch([facts.parent], {"spec": {"strategy": rolling}}),
        "one replica fewer serves during each rollout.",
    )


def _too_many_pods(say: Speaker) -> Advice:
    facts = say.facts
    return Advice(
        f"{facts.parent} wants {facts.wanted} pods in a group of {facts.declared}, and Kueue"
        " deletes each pod beyond that as excess.",
        "scale it back; a group of another size needs another name and count in the template:",
        _scale(say),
        "none: the extra pods never ran.",
    )


def _reclaimed_place(say: Speaker) -> Advice:
    ending = say.end_the_group(
        "Kueue has given back the quota of a Succeeded pod that is gone or going, and refuses to"
        " book it again. So its successor will stay gated until the Workload is deleted."
    )
    if not say.facts.parent:
        return ending
    # With any pod about that is not serving, the next Workload would reclaim that one in turn.
    steps = [
        say.kubectl("scale", say.facts.parent, "--replicas=0"),
        *[_serving_template(say)] * say.facts.lacks_serving,
        say.kubectl("delete", WORKLOADS, say.key.group, "--ignore-not-found"),
        _scale(say),
    ]
    return Advice(
        ending.why,
        "only a new Workload, as a serving group, brings that replica back. The others serve on"
        " until you choose the moment:",
        " && ".join([*_annotate(say), *steps]),
        "every replica restarts, once the group has queued for quota anew.",
    )


def _too_few_pods(say: Speaker) -> Advice:
    facts = say.facts
    if facts.workload:
        why = (
            f"The Workload books quota for {facts.size} pods, and the group has {len(facts.pods)}."
        )
    else:
        members = sum(not pod.inactive for pod in facts.pods)
        why = f"It has {members} of the {facts.declared} pods of its pod-group-total-count, and"
        why += " Kueue makes no Workload before all exist."
    smaller = "a smaller group needs new pods with another name and count"
    if facts.parent:
        cost = "the missing pods run again, on the group's quota."
        return Advice(why, f"scale it back up ({smaller}):", _scale(say), cost)
    dearer = say.end_the_group() if facts.workload else None
    return Advice(why, f"create the missing pods; {smaller}.", otherwise=dearer)


def _not_queued(say: Speaker) -> Advice:
    return Advice(
        "All its pods have long been there, and Kueue has made no Workload. Kueue may be down, the"
        " pods may disagree on their queue or count, or a prebuilt Workload may be missing.",
        "mend what Kueue's Events on a pod name; if there are none, look at Kueue:",
        say.kubectl("describe", "pod", say.facts.gated[0].name),
    )


def _kueue_stalled(say: Speaker) -> Advice:
    gated = counted(len(say.facts.gated), "pod")
    sign = f"it has yet to ungate {gated}" if say.facts.gated else "all its pods have succeeded"
    return Advice(
        f"Kueue admitted the Workload long ago and has stopped working on the group: {sign}. Its"
        ' log may say "waiting to observe previous operations on pods".',
        "restart Kueue, since that state is in its memory:",
        say.context.command("kubectl", "rollout", "restart", *_KUEUE),
        "admissions pause for some seconds. Running pods are not touched.",
    )


def _no_pods(say: Speaker) -> Advice:
    why = f"Workload {say.key.group} books quota and has no pods."
    return _clear(say, why, [say.facts.own] if say.facts.own else [])


def _vanished_pods(say: Speaker) -> Advice:
    workloads = sorted(say.facts.group.single_workloads, key=lambda workload: workload.name)
    names = listed([workload.name for workload in workloads])
    return _clear(
        say, f"These Workloads book quota for pods that have vanished: {names}.", workloads
    )


def _clear(say: Speaker, why: str, workloads: list[Workload]) -> Advice:
    target = [WORKLOADS, *(workload.name for workload in workloads)]
    first = "/metadata/finalizers/0"
    steps = [{"op": "test", "path": first, "value": _IN_USE}, {"op": "remove", "path": first}]
    cost = "none: no pod is left to use the quota."
    if say.context.from_files:
        cost = "none, if the dump has every pod of the namespace. A pod that it lacks is stopped."
    lift = say.patch(target, steps, "json")
    if all(workload.deleting for workload in workloads):
        return Advice(why, "lift Kueue's finalizer, which is all that keeps them:", lift, cost)
    stays = Advice("", "if they stay after that, lift Kueue's finalizer from them:", lift)
    return Advice(why, "delete them:", say.kubectl("delete", *target, "--wait=false"), cost, stays)


def _no_replacement(say: Speaker) -> Advice:
    kinds = (Hold.AWAITING_REPLACEMENT, Hold.LAST_OWNER, Hold.UNDELETED)
    names = listed([v.pod.name for v in say.facts.verdicts if v.reason in kinds])
    return Advice(f"The group waits for a pod to take the place of {names}.", "see each pod below.")


def _unreleased(say: Speaker) -> Advice:
    overdue = say.facts.overdue()
    why = (
        f"A rule frees {listed([verdict.pod.name for verdict in overdue])}, but nothing has acted."
    )
    if not any(verdict.releases for verdict in overdue):
        return Advice(why, "switch that rule on.")
    cure = "install podfinalizer, or if it runs, ask `podfinalizer check`. For one sweep now:"
    return Advice(why, cure, say.podfinalizer("--once"), "only what is said of each pod below.")


def _silent_node(say: Speaker) -> Advice:
    facts, silent = say.facts, say.facts.silent()
    # The pod garbage collector fails the pods of a Node that is gone.
    pods = tuple(replace(pod, phase="Failed") if pod in silent else pod for pod in facts.pods)
    then = [
        v
        for v in decide(replace(facts.group, pods=pods), say.policy, facts.now)
        if v.pod.uid == silent[0].uid
    ]
    follows = "vanishes"
    if then:
        follows = f"is {'released' if then[0].releases else 'held'} as {then[0].reason}"
    nodes = sorted({pod.node for pod in silent})
    return Advice(
        f"Long past the grace period of {listed([pod.name for pod in silent])}, nothing is heard"
        f" from {listed(nodes)}.",
        "bring the node back. Only if it is really shut down, delete it; within about a minute"
        f" {silent[0].name} is then marked Failed, and {follows}:",
        say.context.command("kubectl", "delete", "node", *nodes),
        "every pod on that node is failed, and if it still runs, its work may run twice.",
    )


def _other_finalizer(say: Speaker) -> Advice:
    pods = say.facts.kept_by_others()
    names = listed(sorted({name for pod in pods for name in pod.other_finalizers}))
    why = f"{listed([pod.name for pod in pods])} will also be kept by another finalizer: {names}."
    return Advice(why, "the controller that owns that finalizer must lift it.")


def _deactivated(say: Speaker) -> Advice:
    why = "The Workload is deactivated, by a person or by Kueue, so Kueue starts none of its pods."
    if not say.facts.live and not say.facts.parent:
        ending = say.end_the_group(f"{why} No pod is left that could start.")
        again = "to run it again, create new pods and then set spec.active to true. Else "
        return replace(ending, cure=again + ending.cure)
    command = say.patch([WORKLOADS, say.key.group], {"spec": {"active": True}})
    return Advice(why, "if it should run, reactivate it:", command, "it queues for quota again.")


def _evicted(say: Speaker) -> Advice:
    reason = (say.facts.workload and say.facts.workload.eviction) or "no reason given"
    how = "preempted the group" if reason == "Preempted" else f"evicted the group ({reason})"
    makes = say.facts.parent or "whoever launched it"
    cure = f"none is needed: it starts again once there is quota and {makes} has made new pods."
    return Advice(f"Kueue has {how}, and stops its pods.", cure)


def _queued(say: Speaker) -> Advice:
    command = say.kubectl("describe", WORKLOADS, say.key.group)
    return Advice("It waits for quota.", "none is needed. Kueue says what is lacking:", command)


def _scale(say: Speaker) -> str:
    return say.kubectl("scale", say.facts.parent, f"--replicas={say.facts.declared}")


_WORDS: dict[Diagnosis, Callable[[Speaker], Advice]] = {
    Diagnosis.WORKLOAD_UNKNOWN: _workload_unknown,
    Diagnosis.FOREIGN_WORKLOAD: _foreign_workload,
    Diagnosis.NOT_SERVING: _not_serving,
    Diagnosis.SURGE: _surge,
    Diagnosis.TOO_MANY_PODS: _too_many_pods,
    Diagnosis.RECLAIMED_PLACE: _reclaimed_place,
    Diagnosis.TOO_FEW_PODS: _too_few_pods,
    Diagnosis.NOT_QUEUED: _not_queued,
    Diagnosis.KUEUE_STALLED: _kueue_stalled,
    Diagnosis.NO_PODS: _no_pods,
    Diagnosis.VANISHED_PODS: _vanished_pods,
    Diagnosis.NO_REPLACEMENT: _no_replacement,
    Diagnosis.UNRELEASED: _unreleased,
    Diagnosis.SILENT_NODE: _silent_node,
    Diagnosis.OTHER_FINALIZER: _other_finalizer,
    Diagnosis.DEACTIVATED: _deactivated,
    Diagnosis.EVICTED: _evicted,
    Diagnosis.QUEUED: _queued,
}
