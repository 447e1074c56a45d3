"""The fourth stage, second part: a Workload that has its quota, and waits for admission checks."""

from podfinalizer.explain.diagnosis import Diagnosis, Finding, trouble, waiting
from podfinalizer.explain.status import JobStatus, latest
from podfinalizer.explain.wording import Advice, Commands, listed, quoted
from podfinalizer.objects.quota import format_quota, reserved
from podfinalizer.objects.workloads import CheckState
from podfinalizer.scheduling.line import Absence
from podfinalizer.scheduling.obstacles import LookAt, Obstacle
from podfinalizer.text import age

_MULTIKUEUE = "kueue.x-k8s.io/multikueue"
_RESET_BY_KUEUE = "Reset to Pending"  # how its message starts after an eviction


def awaits_admission(status: JobStatus) -> bool:
    has_quota = status.is_wanted and status.active and status.holds_quota
    return has_quota and not status.admitted and not status.evicted


def broken_check(status: JobStatus) -> Obstacle | None:
    """Return what is wrong with an awaited check that nobody will answer."""
    queues = status.backlog.queues
    for state in _pending_checks(status):
        check = queues.checks.get(state.name)
        why = f"It reserves quota, and waits for the admission check {state.name}, which"
        if check is None and queues.has_every("admissionchecks"):
            cure = "have an administrator create it, or take it off the ClusterQueue:"
            return Obstacle(f"{why} does not exist.", cure, LookAt("admissioncheck"))
        if check and check.active and not check.active.is_true:
            why += f" is inactive.{quoted('Its controller', check.active.message)}"
            cure = "have an administrator fix that check:"
            return Obstacle(why, cure, LookAt("admissioncheck", check.name))
    return None


def ready_since(status: JobStatus) -> float | None:
    """Return since when all checks have been Ready, if Kueue has not admitted the Workload."""
    checks = status.workloads[0].checks if awaits_admission(status) else ()
    if not checks or any(check.state != "Ready" or check.since is None for check in checks):
        return None
    return latest([status.progress.since("QuotaReserved"), *(check.since for check in checks)])


def _pending_checks(status: JobStatus) -> list[CheckState]:
    checks = status.workloads[0].checks if awaits_admission(status) else ()
    return [check for check in checks if check.state == "Pending"]


def _is_unanswered(state: CheckState, status: JobStatus) -> bool:
    """A controller that has written a message may be waiting for days, as for new nodes."""
    if state.message and not state.message.startswith(_RESET_BY_KUEUE):
        return False
    # MultiKueue writes nothing until some worker cluster has room.
    if check := status.backlog.queues.checks.get(state.name):
        return check.controller != _MULTIKUEUE
    workload = status.workloads[0]
    return not (workload.is_nominated or workload.remote or "multikueue" in state.name.lower())


def _find_admission_check(status: JobStatus) -> Finding[CheckState | None] | None:
    """The evidence is a check whose controller has written nothing, if there is one."""
    if status.waits_for_quota and Absence.CHECK_IN_RETRY in status.absences:
        is_overdue = status.is_long(status.progress.retry_at)
        return None if is_overdue else waiting(None, status.waiting_since)
    if not awaits_admission(status) or status.is_long(ready_since(status)):
        return None
    reserved_at = status.progress.since("QuotaReserved")
    for check in _pending_checks(status):
        since = latest([reserved_at, check.since])
        if _is_unanswered(check, status) and status.is_long(since, times=5):
            return trouble(check, since)
    return waiting(None, reserved_at)


def _advise_admission_check(
    unanswered: CheckState | None, status: JobStatus, commands: Commands
) -> Advice:
    checks = listed(status.progress.awaited_checks)
    if not status.holds_quota:
        why = f"An admission check asks for a retry: {checks}."
        return Advice(why, "none is needed. Kueue queues it again after that check's backoff.")
    amounts = format_quota(reserved(status.workloads[0])) or "its quota"
    since = status.progress.since("QuotaReserved")
    waits = f"has waited {age(max(0.0, status.now - since))}" if since else "waits"
    if unanswered:
        check = status.backlog.queues.checks.get(unanswered.name)
        controller = f"Its controller, {check.controller}," if check else "Its controller"
        return Advice(
            f"It reserves {amounts}, and {waits} for the admission check {unanswered.name}."
            f" {controller} has written nothing.",
            "have an administrator see whether that controller runs:",
            commands.show(LookAt("admissioncheck", unanswered.name)),
        )
    if checks:
        why = f"It reserves {amounts}, and {waits} for an admission check: {checks}."
        return Advice(why, "none is needed, unless the controller of that check is down.")
    why = f"It reserves {amounts}, and Kueue waits for new nodes before it admits it."
    why += quoted("Kueue", status.progress.condition("Admitted").message)
    return Advice(why, "none is needed, unless the autoscaler fails to add the nodes.")


ADMISSION_CHECK = Diagnosis(
    "admission-check", _find_admission_check, _advise_admission_check, symptom=True
)
