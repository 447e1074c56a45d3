"""The third stage, second part: why Kueue has made no Workload for a job."""

import difflib
from typing import NamedTuple

from msgspec.structs import replace

from podfinalizer.core.roles import roles_of
from podfinalizer.explain import owners
from podfinalizer.explain.cures import ask_kueue, delete_pods
from podfinalizer.explain.diagnosis import (
    Diagnosis,
    Finding,
    Severity,
    lasting_trouble,
    trouble_once_long,
)
from podfinalizer.explain.relabel import relabel
from podfinalizer.explain.status import JobStatus, latest
from podfinalizer.explain.wording import Advice, Commands, is_or_are, listed, pod_names, quoted
from podfinalizer.kueue.job_objects import KINDS, PRIORITY_CLASS, QUEUE_NAME, Kind
from podfinalizer.kueue.queues import RESOURCES
from podfinalizer.objects.job_objects import JobObject
from podfinalizer.scheduling.obstacles import LookAt

_MOST_ROLES = 8  # in a Workload of the oldest Kueue that is supported


class _Priority(NamedTuple):
    """A priority class that the job names, and that was not found."""

    kind: str
    name: str
    is_missing: bool  # if not, the classes could not be read


def _find_not_queued(status: JobStatus) -> Finding[str] | None:
    """The evidence is the message of Kueue's last Event on the job. It may be empty."""
    if not status.workload_known or status.own_workload or status.name_is_taken:
        return None
    owner = status.job.owner_object if status.job.is_suspendable else None
    if not status.gated and not (owner and _awaits_a_workload(owner)):
        return None
    messages = (event.message for event in status.job.events if "kueue" in event.reporter)
    message = next(messages, "")
    since = owner.created_at if owner else latest(pod.created_at for pod in status.gated)
    priority = _doubtful_priority(status)
    if (priority and priority.is_missing) or (owner and _is_left_out(owner, status)):
        return lasting_trouble(status, message, since)
    before = Severity.YOUNG if message or status.disagreement else Severity.PASSING
    return trouble_once_long(status, message, since, before)


def _awaits_a_workload(owner: JobObject) -> bool:
    if owner.kind == "CronJob" or owner.ending or owner.deleting or owner.replicas == 0:
        return False
    return bool(owner.queue or owner.stray_queue_label or owner.suspended)


def _is_unlabelled(owner: JobObject, status: JobStatus) -> bool:
    configuration = status.backlog.snapshot.configuration
    return not owner.queue and not (configuration and configuration.manages_unlabelled)


def _is_switched_off(owner: JobObject, status: JobStatus) -> bool:
    """Return True if Kueue's configuration lacks the integration for the owner's kind."""
    configuration = status.backlog.snapshot.configuration
    if configuration is None or owner.integration in configuration.integrations:
        return False
    # Other kinds can have controllers of their own, and some integrations bring `pod` along.
    return Kind(owner.api_group, owner.kind) in KINDS or owner.api_group == "apps"


def _is_left_out(owner: JobObject, status: JobStatus) -> bool:
    if owner.labels_its_pods and not (owner.queue or owner.suspended):
        return False  # its pods may be about to come, and be queued
    return _is_unlabelled(owner, status) or _is_switched_off(owner, status)


def _doubtful_priority(status: JobStatus) -> _Priority | None:
    owner = status.job.owner_object
    kind = "WorkloadPriorityClass"
    name = owner.priority_class if owner else ""
    if status.gated:
        name = status.gated[0].traits.priority_class
    elif owner and not name:
        kind = "PriorityClass"
        name = owner.pod_priority_class
    queues = status.backlog.queues
    if not name or (kind, name) in queues.priorities:
        return None
    return _Priority(kind, name, is_missing=queues.has_every(RESOURCES[kind]))


def _advise_not_queued(message: str, status: JobStatus, commands: Commands) -> Advice:
    owner = status.job.owner_object
    if owner is None or status.gated:
        return _advise_on_gated_pods(message, status, commands)
    said = quoted("Kueue's Event", message)
    if _is_unlabelled(owner, status):
        return _advise_on_the_label(owner, status, commands)
    has_made = "has made" if status.job.is_submitted else "would make"
    why = f"Kueue {has_made} no Workload for {owner.name}."
    configuration = status.backlog.snapshot.configuration
    if _is_switched_off(owner, status):
        return Advice(
            f"{why} Kueue's integration for its kind is off.",
            f"have an administrator add {owner.integration} to integrations.frameworks in Kueue's"
            " configuration, and restart Kueue. Create the job again then.",
        )
    if priority := _doubtful_priority(status):
        return _advise_on_the_priority(priority, f"{why} It", said, status, commands)
    if said:
        return Advice(
            why + said, "fix what that names:", commands.kubectl("describe", owner.kubectl_name)
        )
    causes = "it is down, or does not manage this namespace"
    if owner.kind != "Job" or not configuration:
        state = "was not running" if configuration else "is off, or was not running"
        causes = f"its integration {owner.integration} {state} when Kueue started; or {causes}"
    return ask_kueue(
        commands, f"{why} The objects do not tell why. Either {causes}.", "read its log:"
    )


def _advise_on_the_label(owner: JobObject, status: JobStatus, commands: Commands) -> Advice:
    cause = owner.stray_queue_label or f"it is suspended, and has no label {QUEUE_NAME}"
    why = f"Kueue does not queue {owner.name}: {cause}."
    if not owner.suspended:
        why += " So it runs outside any quota."
    where = (
        f"the jobTemplate of {status.job.cron_job.name}"
        if status.job.cron_job
        else "its own metadata"
    )
    cure = f"create it again with the label {QUEUE_NAME} in {where}, naming one of these:"
    return Advice(why, cure, commands.show(LookAt("localqueue")))


def _advise_on_the_priority(
    priority: _Priority, subject: str, said: str, status: JobStatus, commands: Commands
) -> Advice:
    resource = RESOURCES[priority.kind]
    if priority.kind == "WorkloadPriorityClass":
        resource += ".kueue.x-k8s.io"
    why = f"{subject} names the {priority.kind} {priority.name}, which"
    if not priority.is_missing:
        return Advice(
            f"{why} may not exist.{said}",
            "create that class if this does not find it, or name another in a new job:",
            commands.cluster_wide("get", resource, priority.name),
            otherwise=ask_kueue(commands, "", "if it exists, read Kueue's log:"),
        )
    why += " does not exist."
    existing = [name for kind, name in status.backlog.queues.priorities if kind == priority.kind]
    meant = difflib.get_close_matches(priority.name, existing, cutoff=0.7)
    is_a_typo = len(meant) == 1 and priority.kind == "WorkloadPriorityClass"
    advice = relabel(status.job, PRIORITY_CLASS, meant[0], commands) if is_a_typo else None
    if advice:
        return replace(advice, why=why)
    cure = "have an administrator create that class, or create the job again with one of these:"
    return Advice(why, cure, commands.cluster_wide("get", resource))


def _advise_on_gated_pods(message: str, status: JobStatus, commands: Commands) -> Advice:
    gated = status.gated
    why = f"{pod_names(gated)} {is_or_are(gated)} gated, and Kueue has made no Workload."
    said = quoted("Kueue's Event", message)
    describe = commands.kubectl("describe", "pod", gated[0].name)
    if status.prebuilt:
        why += " The pods name a prebuilt Workload, which is missing."
        if owner := status.kueues_statefulset:
            return owners.scale_to_zero_and_back(status, commands, why + said, owner)
        cure = "see to whatever should make it. The pod shows its name:"
        return Advice(why + said, cure, describe)
    if status.disagreement:
        setting, values = status.disagreement
        why += f" The pods disagree on their {setting}: {listed(sorted(values))}."
        return Advice(why, "create the odd ones again, with the same value as the others.")
    roles = len(roles_of(status.live, None))
    if roles > _MOST_ROLES:
        why += f" The pods are of {roles} kinds, and a Workload takes 18, or 8 to 10 before"
        why += " Kueue 0.19."
        cure = "create them again with fewer differences in resources, selectors and tolerations."
        return Advice(why + said, cure)
    if running := [pod for pod in status.live if pod.phase == "Running"]:
        return Advice(
            f"{why} It makes none while a pod of the group runs, and {pod_names(running)}"
            f" {is_or_are(running)} running, with no quota.",
            "delete the pods that run:",
            delete_pods(commands, running),
            "they stop, logs and all, and new pods must take their places. One that exits 0"
            " is counted into the new Workload.",
        )
    if priority := _doubtful_priority(status):
        return _advise_on_the_priority(priority, f"{why} The pod", said, status, commands)
    return Advice(
        why + (said or " Kueue is down, has stalled, or refuses the pods."),
        "fix what Kueue's Events on the pod name:",
        describe,
        otherwise=ask_kueue(commands, "", "if there are none, read Kueue's log:"),
    )


NOT_QUEUED = Diagnosis("not-queued", _find_not_queued, _advise_not_queued, symptom=True)
