"""The last stage, second part: whether an admitted job gets going."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from podfinalizer.explain import admission
from podfinalizer.explain.cures import describe_the_workload, workload_of
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, trouble, trouble_once_long
from podfinalizer.explain.job import runs
from podfinalizer.explain.status import JobStatus, earliest, latest, stopped_at
from podfinalizer.explain.wording import (
    Advice,
    Commands,
    is_or_are,
    listed,
    owner_of,
    pod_names,
    quoted,
)
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.pods import Pod
from podfinalizer.scheduling.forecast import Cause
from podfinalizer.scheduling.line import Absence
from podfinalizer.text import age

_TOPOLOGY_GATE = "kueue.x-k8s.io/topology"
_RECOVERY_TIMEOUT = "waitForPodsReady.recoveryTimeout"


def _unready_since(status: JobStatus) -> float | None:
    return status.progress.since("PodsReady", is_true=False)


# other-gate


def _other_gates(pod: Pod) -> list[str]:
    # Kueue removes its topology gate only after its admission gate.
    return [gate for gate in pod.other_gates if not (pod.gated and gate == _TOPOLOGY_GATE)]


def _find_other_gate(status: JobStatus) -> Finding[list[Pod]] | None:
    """The evidence is the pods that have another gate. It is empty if the Workload is gated."""
    if status.waits_for_quota and Absence.GATED in status.absences:
        return trouble_once_long(status, [], status.waiting_since, Severity.YOUNG)
    pods = [pod for pod in status.live if not pod.started and _other_gates(pod)]
    if not pods or not (status.admitted or admission.backs_off(status)):
        return None
    if status.progress.timed_out:
        return trouble(pods, _unready_since(status))
    return trouble_once_long(status, pods, admission.since_admission(status, pods))


def _advise_other_gate(pods: list[Pod], status: JobStatus, commands: Commands) -> Advice:
    if not pods:
        owner = status.progress.gated_by
        why = f"The Workload has admission-gated-by: {owner}, so Kueue does not queue it."
        return Advice(why, f"the controller behind {owner} must remove that gate.")
    gates = sorted({gate for pod in pods for gate in _other_gates(pod)})
    why = f"Kueue has admitted it, but the scheduling gate {listed(gates)} is still on"
    why += f" {pod_names(pods)}."
    if _TOPOLOGY_GATE not in gates:
        return Advice(why, "the controller that owns that gate must remove it.")
    nodes = listed(status.progress.unhealthy_nodes) or "no node"
    return Advice(
        f"{why} The Workload's status.unhealthyNodes has {nodes}.",
        "Kueue removes that gate once it has a place for the pod: fix or replace those nodes.",
        describe_the_workload(status, commands),
    )


OTHER_GATE = Diagnosis("other-gate", _find_other_gate, _advise_other_gate, symptom=True)


# not-starting


def _starting_pods(status: JobStatus) -> list[Pod]:
    """Return the pods that are free to run, and do not."""
    is_remote = status.workload is not None and status.workload.remote
    ungated = [pod for pod in status.live if is_remote or not (pod.gated or pod.other_gates)]
    # In an ordered start, a pod that is not ready holds up the next pod.
    must_be_ready = bool(status.starts_in_order and status.short)
    return [pod for pod in ungated if not runs(pod) or (must_be_ready and pod.unready)]


def _pods_that_keep_failing(status: JobStatus) -> list[Pod]:
    """Return the last failed pods, the latest first, of an owner that is between two tries."""
    if not status.job.is_suspendable or status.live or status.job.may_have_other_pods:
        return []
    ended = sorted(status.pods, key=lambda pod: stopped_at(pod) or pod.created_at, reverse=True)
    return list(takewhile(lambda pod: pod.failed and not pod.deleting, ended))


def _is_tried_again(status: JobStatus) -> bool:
    """Return True after a time-out. Each eviction makes the pods young again, and fixes nothing."""
    if not status.is_wanted:
        return False
    if admission.backs_off(status):
        return True
    is_starting = bool(status.gated or _starting_pods(status) or status.job.is_suspendable)
    return status.admitted and status.progress.timed_out and is_starting


def _had_been_ready(status: JobStatus) -> bool:
    return status.progress.timeout_cause == "WaitForRecovery"


def _find_not_starting(status: JobStatus) -> Finding[list[Pod]] | None:
    pods = _starting_pods(status)
    unready_since = _unready_since(status)
    if _is_tried_again(status):
        return None if _had_been_ready(status) else trouble(pods, unready_since)
    if not status.admitted:
        return None
    pods = pods or _pods_that_keep_failing(status)
    since = admission.since_admission(status, pods)
    # An owner replaces its pods, and a new pod does not make the trouble young again.
    is_first_start = status.progress.condition("PodsReady").reason != "WaitForRecovery"
    if status.job.is_suspendable and unready_since and is_first_start:
        pods = pods or [pod for pod in status.live if pod.unready]
        since = latest([unready_since, status.admitted_at])
    elif not pods:
        return None
    elif pods[0].failed:
        since = earliest(map(stopped_at, pods))
    has_a_cause = any(pod.start_problem or pod.failure for pod in pods)
    before = Severity.YOUNG if has_a_cause else Severity.PASSING
    return trouble_once_long(status, pods, since, before, times=5)


def _advise_not_starting(pods: list[Pod], status: JobStatus, commands: Commands) -> Advice:
    pods = sorted(pods, key=lambda pod: not pod.start_problem)
    why = ""
    command = _where_to_look(pods, commands)
    if pods:
        first = pods[0]
        why = f"{pod_names(pods)} {is_or_are(pods)} not starting."
        if first.failed:
            why = f"{pod_names(pods)} failed, and no pod runs."
        why += quoted("Its kubelet" if first.node else "The scheduler", first.start_problem)
        why += _last_failure(first)
    elif status.job.is_suspendable:
        why = "Kueue has admitted it, and its pods are not all ready." if status.admitted else ""
        command = commands.kubectl("describe", owner_of(status.workloads[0]))
    if status.progress.timed_out:
        why += " Kueue has evicted it for not being ready in time, and tries it again."
    if status.workload and status.workload.remote:
        worker = status.workload.cluster_name or "a worker"
        why += f" MultiKueue runs it on {worker}, so look there."
    return Advice(why.strip(), "fix what its Events, the scheduler or the kubelet say:", command)


def _last_failure(pod: Pod) -> str:
    return f" Its last failure: {pod.failure}." if pod.failure else ""


def _where_to_look(pods: list[Pod], commands: Commands) -> str:
    if pods:
        return commands.kubectl("describe", "pod", pods[0].name)
    return commands.kubectl("events", "--types=Warning")


NOT_STARTING = Diagnosis("not-starting", _find_not_starting, _advise_not_starting, symptom=True)


# not-ready


class _Unready(NamedTuple):
    pods: list[Pod]  # the Succeeded pods come first, since Kueue takes those for unready too
    was_evicted: bool


def _find_not_ready(status: JobStatus) -> Finding[_Unready] | None:
    since = _unready_since(status)
    # Only of the pods that it gates does Kueue take a Succeeded one for unready.
    candidates = status.live if status.job.is_suspendable else status.pods
    pods = [pod for pod in candidates if not pod.deleting and (pod.succeeded or pod.unready)]
    pods.sort(key=lambda pod: not pod.succeeded)
    if _is_tried_again(status):
        return trouble(_Unready(pods, was_evicted=True), since) if _had_been_ready(status) else None
    is_recovering = status.progress.condition("PodsReady").reason == "WaitForRecovery"
    if not (is_recovering and since and status.admitted and status.live and pods):
        return None
    unready = _Unready(pods, was_evicted=False)
    if pods[0].succeeded:
        return trouble(unready, since)
    return trouble_once_long(status, unready, since, Severity.YOUNG)


def _advise_not_ready(unready: _Unready, status: JobStatus, commands: Commands) -> Advice:
    pods = unready.pods
    longer = f"have an administrator raise {_RECOVERY_TIMEOUT} in Kueue's configuration;"
    longer += " 0s switches it off."
    if unready.was_evicted:
        why = f"It was ready and then was not, so Kueue evicted it after {_RECOVERY_TIMEOUT}."
    else:
        lasted = age(max(0.0, status.now - (_unready_since(status) or 0.0)))
        why = f"It has not been ready for {lasted}. Kueue evicts it once"
        why += f" {_RECOVERY_TIMEOUT} has passed, unless that is switched off."
    if succeeded := [pod for pod in pods if pod.succeeded]:
        return Advice(
            f"{pod_names(succeeded)} succeeded, and Kueue takes a Succeeded pod for unready. {why}",
            f"{longer} Do not delete a Succeeded pod: its place stays empty.",
        )
    if pods:
        why = f"{pod_names(pods)} {is_or_are(pods)} not ready.{_last_failure(pods[0])} {why}"
    cure = "fix what makes the pod unready:"
    return Advice(why, cure, _where_to_look(pods, commands), otherwise=Advice("", longer))


NOT_READY = Diagnosis("not-ready", _find_not_ready, _advise_not_ready, symptom=True)


# unexplained


def _find_unexplained(status: JobStatus) -> Finding[Sequence[Condition]] | None:
    """`report` asks this only if no other diagnosis accounts for the job."""
    if status.waits_for(Cause.UNCLEAR):
        return trouble_once_long(status, status.progress.conditions, status.waiting_since)
    if status.job.is_suspendable:
        is_well = status.admitted or status.workload is None
    else:
        is_well = not status.pods or status.runs_whole or status.has_ended
    if is_well:
        return None
    conditions = status.progress.conditions
    changes = [status.admitted_at, *(condition.since for condition in conditions)]
    for pod in status.pods:
        changes += [pod.created_at, stopped_at(pod)]
    return trouble_once_long(status, conditions, latest(changes))


def _advise_unexplained(
    conditions: Sequence[Condition], status: JobStatus, commands: Commands
) -> Advice:
    said = "; ".join(map(_format_condition, conditions))
    state = "It is not admitted" if status.job.is_suspendable else "Not all of its pods are running"
    what = workload_of(status) if status.own_workload else ("pod", status.pods[0].name)
    return Advice(
        f"{state}, and no known cause fits.{quoted('Kueue', said)}",
        "start from Kueue's conditions and Events:",
        commands.kubectl("describe", *what),
    )


def _format_condition(condition: Condition) -> str:
    words = ": ".join(filter(None, (condition.reason, condition.message)))
    return f"{condition.type}={condition.is_true} ({words})"


UNEXPLAINED = Diagnosis("unexplained", _find_unexplained, _advise_unexplained, symptom=True)
