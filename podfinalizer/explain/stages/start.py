"""Whether an admitted group gets going, and whether Kueue takes the steps that it owes."""

from podfinalizer.explain.census import Census, earliest, latest, runs, stopped_at
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, once_long, trouble_if
from podfinalizer.explain.stages.quota import backs_off, is_taken_for_short, owed_admission_since
from podfinalizer.explain.wording import (
    Advice,
    Commands,
    ask_kueue,
    is_or_are,
    listed,
    owner_of,
    quoted,
    workload_of,
)
from podfinalizer.objects.pods import Pod
from podfinalizer.text import age, counted

_TOPOLOGY = "kueue.x-k8s.io/topology"


def _since_admission(census: Census, pods: list[Pod]) -> float | None:
    return latest([census.admitted_at, earliest(pod.created_at for pod in pods)])


def _owed(census: Census) -> tuple[str, float | None] | None:
    """The step that Kueue has yet to take, and since when."""
    workload, pods, progress = census.workload, census.pods, census.progress
    if (since := owed_admission_since(census)) is not None:
        return "admit the Workload, which fits and is first in its queue", since or None
    if workload is None or not pods:
        return None
    evicted_at, stops = progress.since("Evicted"), latest(map(stopped_at, pods))
    batch = not census.shares and not any(pod.traits.serving for pod in pods)
    last_try = not census.group.key.group or not all(pod.traits.retriable for pod in pods)
    done = sum(pod.succeeded for pod in pods) >= census.size > 0
    if batch and (done or (last_try and all(pod.terminated for pod in pods))):
        return "finish the Workload, whose pods have all ended", stops or census.admitted_at
    if census.gated and not workload.remote:
        ungate = f"ungate {counted(len(census.gated), 'pod')}"
        # An eviction leaves a gated pod alone, so one that is older was never let start.
        first = min(pod.created_at for pod in census.gated)
        last = progress.condition("Evicted").since
        outlived = last is not None and first < last and progress.timed_out
        if backs_off(census) and outlived:
            return ungate, first
        if census.admitted:
            return ungate, _since_admission(census, census.gated)
    if census.active and census.gated and is_taken_for_short(census):
        return "see that the group is whole again", latest(pod.created_at for pod in census.gated)
    if census.evicted and any(not pod.gated for pod in census.live):
        return "stop the pods of the evicted Workload", evicted_at
    if census.evicted and census.holds_quota and all(pod.gone or not pod.deleting for pod in pods):
        return "take back the evicted Workload's quota", latest([evicted_at, stops])
    return None


def _is_stalled(census: Census) -> Finding | None:
    owed = _owed(census)
    if owed is None:
        return None
    # After a time-out it has had its two minutes, unless it has only now come to fit.
    again = census.progress.timed_out and census.gated and owed_admission_since(census) is None
    return once_long(census, owed[1], times=0.1 if again else 1)


def _kueue_stalled(census: Census, commands: Commands) -> Advice:
    step, _ = _owed(census) or ("go on", None)
    why = (
        f"Kueue should {step}, and has not done so. It is down, has stalled, or has its patches"
        " refused by a webhook or a policy; the objects do not tell which."
    )
    cure = "read its log. If a patch is denied, mend what denies it, since no restart will help:"
    return ask_kueue(census, commands, why, cure)


def _gates(pod: Pod) -> list[str]:
    # Kueue lifts its topology gate only after its admission gate.
    return [gate for gate in pod.other_gates if not (pod.gated and gate == _TOPOLOGY)]


def _kept_by_gates(census: Census) -> list[Pod]:
    return [pod for pod in census.live if not pod.started and _gates(pod)]


def _has_another_gate(census: Census) -> Finding | None:
    if census.waits_for_quota and census.progress.gated_by:
        return once_long(census, census.waiting_since, Severity.YOUNG)
    if not (pods := _kept_by_gates(census)) or not (census.admitted or backs_off(census)):
        return None
    since = _since_admission(census, pods)
    return trouble_if(census.progress.timed_out, _unready_since(census)) or once_long(census, since)


def _other_gate(census: Census, commands: Commands) -> Advice:
    if census.waits_for_quota and (gates_owner := census.progress.gated_by):
        why = f"The Workload has admission-gated-by: {gates_owner}, so Kueue does not queue it."
        return Advice(why, f"the controller behind {gates_owner} must lift that gate.")
    pods = _kept_by_gates(census)
    gates = sorted({gate for pod in pods for gate in _gates(pod)})
    why = f"Kueue has admitted the group, but the scheduling gate {listed(gates)} is still on"
    why += f" {listed(pod.name for pod in pods)}."
    if _TOPOLOGY not in gates:
        return Advice(why, "the controller that owns that gate must lift it.")
    nodes = listed(census.progress.unhealthy_nodes)
    why += f" The Workload's status.unhealthyNodes has {nodes or 'no node'}."
    cure = "Kueue lifts that gate once it has a place for the pod: mend or replace those nodes."
    return Advice(why, cure, commands.kubectl("describe", *workload_of(census)))


def _unready_since(census: Census) -> float | None:
    return census.progress.since("PodsReady", False)


def _starting(census: Census) -> list[Pod]:
    remote = census.workload is not None and census.workload.remote
    pods = [pod for pod in census.live if remote or not (pod.gated or pod.other_gates)]
    holds_up = bool(census.starts_in_order and census.short)
    return [pod for pod in pods if not runs(pod) or (holds_up and pod.unready)]


def _is_tried_again(census: Census) -> bool:
    """After a time-out. Each eviction makes the pods young again, and mends nothing."""
    restarts = census.admitted and census.progress.timed_out
    again = restarts and bool(census.gated or _starting(census) or census.group.other_kind)
    return census.is_wanted and (backs_off(census) or again)


def _lost_readiness(census: Census) -> bool:
    return census.progress.timeout_cause == "WaitForRecovery" and not census.group.other_kind


def _does_not_start(census: Census) -> Finding | None:
    if _is_tried_again(census):
        return trouble_if(not _lost_readiness(census), _unready_since(census))
    if census.group.other_kind and census.admitted and (since := _unready_since(census)):
        return once_long(census, latest([since, census.admitted_at]), times=5)
    if not (census.admitted and (pods := _starting(census))):
        return None
    young = Severity.YOUNG if any(pod.start_problem for pod in pods) else Severity.PASSING
    return once_long(census, _since_admission(census, pods), young, times=5)


def _last_failure(pod: Pod) -> str:
    return pod.failure and f" It last failed so: {pod.failure}."


def _where_to_look(pods: list[Pod]) -> tuple[str, ...]:
    return ("describe", "pod", pods[0].name) if pods else ("events", "--types=Warning")


def _not_starting(census: Census, commands: Commands) -> Advice:
    pods = sorted(_starting(census), key=lambda pod: not pod.start_problem)
    why = f"{listed(pod.name for pod in pods)} {is_or_are(pods)} not starting." if pods else ""
    for pod in pods[:1]:
        why += quoted("Its kubelet" if pod.node else "The scheduler", pod.start_problem)
        why += _last_failure(pod)
    look = _where_to_look(pods)
    if other := census.group.other_kind:
        why = "Kueue has admitted it, and its pods are not all ready." * census.admitted
        look = "describe", owner_of(other)
    if census.progress.timed_out:
        why += " Kueue has evicted it for not being ready in time, and tries it again."
    if census.workload and census.workload.remote:
        why += (
            f" MultiKueue runs it on {census.workload.cluster_name or 'a worker'}, so look there."
        )
    cure = "fix what its Events, the scheduler or the kubelet say:"
    return Advice(why.strip(), cure, commands.kubectl(*look))


def _unready(census: Census) -> list[Pod]:
    """Kueue takes a Succeeded pod for unready too. Those come first."""
    pods = (pod for pod in census.pods if not pod.deleting and (pod.succeeded or pod.unready))
    return sorted(pods, key=lambda pod: not pod.succeeded)


def _is_not_ready(census: Census) -> Finding | None:
    since = _unready_since(census)
    if _is_tried_again(census):
        return trouble_if(_lost_readiness(census), since)
    recovers = census.progress.condition("PodsReady").reason == "WaitForRecovery"
    if not (recovers and since and census.admitted and census.live and (pods := _unready(census))):
        return None
    return trouble_if(pods[0].succeeded, since) or once_long(census, since, Severity.YOUNG)


def _not_ready(census: Census, commands: Commands) -> Advice:
    timeout, pods = "waitForPodsReady.recoveryTimeout", _unready(census)
    longer = f"have an administrator raise {timeout} in Kueue's configuration; 0s switches it off."
    if _is_tried_again(census):
        why = f"It was ready and then was not, so Kueue evicted it after {timeout}."
    else:
        lasted = age(max(0.0, census.now - (_unready_since(census) or 0.0)))
        why = f"It has not been ready for {lasted}. Kueue evicts the group once {timeout} has"
        why += " passed, unless that is switched off."
    if done := [pod.name for pod in pods if pod.succeeded]:
        why = f"{listed(done)} succeeded, and Kueue takes a Succeeded pod for unready. {why}"
        return Advice(why, f"{longer} Do not delete a Succeeded pod: its place stays empty.")
    look = _where_to_look(pods)
    for pod in pods[:1]:
        failure = _last_failure(pod)
        why = f"{listed(each.name for each in pods)} {is_or_are(pods)} not ready.{failure} {why}"
    cure = "fix what makes the pod unready:"
    return Advice(why, cure, commands.kubectl(*look), otherwise=Advice("", longer))


def _is_unexplained(census: Census) -> Finding | None:
    """`report` asks this only if nothing else accounts for the group."""
    is_well = (
        census.admitted or not census.workload if census.group.other_kind else census.runs_whole
    )
    if is_well or (census.pods and census.has_ended) or not census.is_wanted:
        return None
    changes = (t for pod in census.pods for t in (pod.created_at, stopped_at(pod)))
    noted = (each.since for each in census.progress.conditions)
    return once_long(census, latest([census.admitted_at, *changes, *noted]))


def _unexplained(census: Census, commands: Commands) -> Advice:
    said = "; ".join(
        f"{each.type}={each.is_true} ({': '.join(filter(None, (each.reason, each.message)))})"
        for each in census.progress.conditions
    )
    state = "It is not admitted" if census.group.other_kind else "Not all of its pods are running"
    why = f"{state}, and no known cause fits.{quoted('Kueue', said)}"
    what = workload_of(census) if census.own_workload else ("pod", census.pods[0].name)
    return Advice(
        why, "start from Kueue's conditions and Events:", commands.kubectl("describe", *what)
    )


UNEXPLAINED = Diagnosis(
    "unexplained", _is_unexplained, _unexplained, symptom=True, of_any_kind=True
)
DIAGNOSES = (
    Diagnosis("kueue-stalled", _is_stalled, _kueue_stalled, symptom=True, of_any_kind=True),
    Diagnosis("other-gate", _has_another_gate, _other_gate, symptom=True, of_any_kind=True),
    Diagnosis("not-starting", _does_not_start, _not_starting, symptom=True, of_any_kind=True),
    Diagnosis("not-ready", _is_not_ready, _not_ready, symptom=True),
    UNEXPLAINED,
)
