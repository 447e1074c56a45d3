"""The last stage, first part: whether Kueue takes the steps that it owes a job."""

from typing import NamedTuple

from podfinalizer.explain import admission
from podfinalizer.explain.cures import ask_kueue, describe_the_workload
from podfinalizer.explain.diagnosis import Diagnosis, Finding, trouble_once_long
from podfinalizer.explain.job import JobKind
from podfinalizer.explain.stages import checks
from podfinalizer.explain.status import JobStatus, latest, stopped_at
from podfinalizer.explain.wording import (
    Advice,
    Commands,
    kueue_says,
    quoted,
)
from podfinalizer.kueue.refusals import POD_SET
from podfinalizer.text import counted


class _OwedStep(NamedTuple):
    what: str
    since: float | None


def _find_kueue_stalled(status: JobStatus) -> Finding[str] | None:
    fits_since = admission.owed_admission_since(status)
    if fits_since is not None:
        what = "admit the Workload, which fits and is first in its queue"
        return trouble_once_long(status, what, fits_since or None)
    if ready_since := checks.ready_since(status):
        return trouble_once_long(status, "admit the Workload, whose checks are Ready", ready_since)
    step = _owed_to_the_pods(status)
    if step is None:
        return None
    # After a time-out, Kueue has already had its two minutes.
    is_repeated = status.progress.timed_out and status.gated
    return trouble_once_long(status, step.what, step.since, times=0.1 if is_repeated else 1)


def _owed_to_the_pods(status: JobStatus) -> _OwedStep | None:
    workload = status.workload
    if workload is None or not status.is_wanted:
        return None
    evicted_at = status.progress.since("Evicted")
    last_stop = latest(map(stopped_at, status.pods))
    owner = status.job.owner_object if status.job.is_suspendable else None
    if owner and owner.ending:
        return _OwedStep(f"finish the Workload, since {owner.name} has ended", owner.ending.since)
    if _should_be_finished(status):
        since = last_stop or status.admitted_at
        return _OwedStep("finish the Workload, whose pods have all ended", since)

    if status.gated and not workload.remote:
        ungate = f"ungate {counted(len(status.gated), 'pod')}"
        # An eviction leaves a gated pod alone, so Kueue never ungated a pod that is older than it.
        first_pod = min(pod.created_at for pod in status.gated)
        last_eviction = status.progress.condition("Evicted").since
        if admission.backs_off(status) and last_eviction is not None and first_pod < last_eviction:
            return _OwedStep(ungate, first_pod)
        if status.admitted:
            return _OwedStep(ungate, admission.since_admission(status, status.gated))
    if status.active and status.gated and admission.is_taken_for_short(status):
        since = latest(pod.created_at for pod in status.gated)
        return _OwedStep("see that the group is whole again", since)

    if status.keeps_running:
        return _OwedStep("stop the pods of the evicted Workload, which still run", evicted_at)
    is_stopping = any(pod.deleting and not pod.gone for pod in status.pods)
    is_stopping = is_stopping or status.job.may_have_other_pods
    if status.evicted and status.holds_quota and not is_stopping:
        return _OwedStep("take back the evicted Workload's quota", latest([evicted_at, last_stop]))
    return None


def _should_be_finished(status: JobStatus) -> bool:
    pods = status.pods
    if status.job.is_suspendable or status.shares or any(pod.traits.serving for pod in pods):
        return False
    if sum(pod.succeeded for pod in pods) >= status.size > 0:
        return True
    is_retriable = status.job.kind is JobKind.POD_GROUP and all(
        pod.traits.retriable for pod in pods
    )
    return not is_retriable and all(pod.terminated for pod in pods)


def _advise_kueue_stalled(step: str, status: JobStatus, commands: Commands) -> Advice:
    why = f"Kueue should {step}, and has not done so."
    failed_passes = (event for event in status.job.events if event.reason == "SecondPassFailed")
    failed_pass = next(failed_passes, None)
    if failed_pass and checks.ready_since(status):
        why += " Its second pass, which assigns the nodes, fails."
        why += quoted("Kueue", POD_SET.sub("", failed_pass.message))
        return Advice(why, "fix what that names:", describe_the_workload(status, commands))
    owner = status.job.owner_object
    if status.keeps_running and status.job.is_suspendable:
        if owner and owner.suspended:
            why = f"Kueue has suspended {owner.name}, and its pods still run."
            return Advice(
                why,
                "see to the controller of its kind:",
                commands.kubectl("describe", owner.kubectl_name),
            )
        why += " It stops them by suspending their owner, which the CRD of that kind must allow."
    if status.waits_for_quota and status.progress.refusals:
        why += f" What it last said no longer holds.{kueue_says(status.progress)}"
    return ask_kueue(
        commands,
        f"{why} It is down, has stalled, or has its patches refused by a webhook or a policy; the"
        " objects do not tell which.",
        "read its log. If a patch is denied, fix what denies it, since no restart will help:",
    )


KUEUE_STALLED = Diagnosis("kueue-stalled", _find_kueue_stalled, _advise_kueue_stalled, symptom=True)
