"""The fourth stage: whether the Workload has been admitted, or can be."""

import difflib
from collections.abc import Sequence

from podfinalizer.explain import admission, preemption
from podfinalizer.explain.cures import NO_SURGE, delete_pods, describe_the_workload
from podfinalizer.explain.diagnosis import Diagnosis, Finding, Severity, trouble_once_long, waiting
from podfinalizer.explain.status import JobStatus, latest
from podfinalizer.explain.waiting import advise as advise_on_waiting
from podfinalizer.explain.wording import (
    WORKLOADS,
    Advice,
    Commands,
    asked_as,
    kueue_says,
    listed,
    owner_of,
    quoted,
    title,
)
from podfinalizer.objects.queues import FlavorResource
from podfinalizer.objects.quota import format_quota, reserved
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.forecast import Cause, Forecast
from podfinalizer.scheduling.line import Absence
from podfinalizer.scheduling.obstacles import LookAt, Obstacle, most_when_idle

_QUEUE_NAME = "kueue.x-k8s.io/queue-name"


# inadmissible


def _find_inadmissible(status: JobStatus) -> Finding[Obstacle | Absence] | None:
    forecast = status.forecast
    if forecast is None:
        return None
    if forecast.obstacle:
        return trouble_once_long(status, forecast.obstacle, status.waiting_since, Severity.YOUNG)
    if admission.is_stranded(status):
        return trouble_once_long(status, Absence.NOT_REQUEUED, status.waiting_since)
    if Absence.CHECK_IN_RETRY in status.absences:
        return trouble_once_long(status, Absence.CHECK_IN_RETRY, status.progress.retry_at)
    return None


def _advise_inadmissible(
    cause: Obstacle | Absence, status: JobStatus, commands: Commands
) -> Advice:
    if isinstance(cause, Obstacle):
        why = cause.why + kueue_says(status.progress, cause.quotes)
        if relabel := _name_another_queue(status, commands):
            return Advice(why, "name a queue that exists:", relabel)
        if cause.look_at:
            return Advice(why, cause.cure, commands.show(cause.look_at))
        return Advice(why, cause.cure, describe_the_workload(status, commands))
    if cause is Absence.NOT_REQUEUED:
        return Advice(
            "Kueue preempted the pod while it was gated, and neither requeues nor deletes it.",
            "delete the pod, and create it again unless its controller does:",
            delete_pods(commands, status.gated),
            "its place in the queue. It never ran.",
        )
    checks = listed(status.progress.awaited_checks)
    return Advice(
        f"An admission check has stayed in Retry past its backoff, so it is not queued: {checks}.",
        "see to the controller of that check:",
        describe_the_workload(status, commands),
    )


def _name_another_queue(status: JobStatus, commands: Commands) -> str:
    """Return a command, if the label can still be changed and only one queue can be meant."""
    workload = status.workloads[0]
    queues = status.backlog.queues
    if queues.local_queue_of(workload) or not queues.has_every("localqueues", workload.namespace):
        return ""
    if not workload.made_for.startswith(("Job/", "StatefulSet/")):
        return ""
    meant = status.backlog.local_queue_names[workload.namespace]
    if workload.queue:
        meant = difflib.get_close_matches(workload.queue, meant, cutoff=0.8)
    if len(meant) != 1:
        return ""
    return commands.kubectl("label", owner_of(workload), f"{_QUEUE_NAME}={meant[0]}", "--overwrite")


INADMISSIBLE = Diagnosis(
    "inadmissible", _find_inadmissible, _advise_inadmissible, symptom=False, of_any_kind=True
)


# blocked


def _find_blocked(status: JobStatus) -> Finding[Workload] | None:
    forecast = status.forecast
    if forecast is None or forecast.cause is not Cause.BLOCKED or forecast.other is None:
        return None
    since = latest([status.waiting_since, forecast.other.created_at or None])
    return trouble_once_long(status, forecast.other, since, Severity.YOUNG)


def _advise_blocked(head: Workload, status: JobStatus, commands: Commands) -> Advice:
    at_the_head = commands.within(head.namespace)
    queue = status.backlog.queues.cluster_queue_name(head)
    return Advice(
        f"The {title(head)} is ahead of it and can never start. The ClusterQueue {queue} is"
        " StrictFIFO, so nothing passes it.",
        "deactivate that Workload, which takes it out of the line:",
        at_the_head.patch([WORKLOADS, head.name], {"spec": {"active": False}}),
        "it stays out until someone sets its spec.active to true. Nothing of it is running.",
        Advice(
            "",
            "see why it cannot start, and fix or delete it:",
            at_the_head.podfinalizer("explain", asked_as(head)),
        ),
    )


BLOCKED = Diagnosis(
    "blocked", _find_blocked, _advise_blocked, symptom=True, of_any_kind=True, in_the_cache=False
)


# waits-on-itself


def _find_deadlock(status: JobStatus) -> Finding[FlavorResource] | None:
    """The evidence is a quota that cannot be borrowed, and that only waiting pods hold."""
    forecast = status.forecast
    if forecast is None or forecast.no_fit is None or not status.gated:
        return None
    rollouts = status.cluster.rollouts
    pod = status.gated[0]
    queue = status.backlog.queues.cluster_queue_of(status.workloads[0])
    if queue is None or not (pod.traits.owning_pod or rollouts.waits_for_gated_pods(pod)):
        return None

    deadlocked = []
    hopeless_flavors = set()
    for shortfall in forecast.no_fit.shortfalls:
        most = most_when_idle(shortfall.quota, forecast.demand, status.backlog, queue)
        can_borrow = most > queue.quotas[shortfall.quota].nominal
        if not can_borrow and rollouts.hold_all_of(queue.name, shortfall.quota):
            deadlocked.append(shortfall.quota)
            hopeless_flavors.add(shortfall.quota.flavor)
        elif shortfall.needed > most:
            hopeless_flavors.add(shortfall.quota.flavor)
    # In each flavor that could ever hold the pod, some resource must be deadlocked.
    flavors = {shortfall.quota.flavor for shortfall in forecast.no_fit.shortfalls}
    if not deadlocked or flavors != hopeless_flavors:
        return None
    return trouble_once_long(status, deadlocked[0], status.waiting_since)


def _advise_deadlock(quota: FlavorResource, status: JobStatus, commands: Commands) -> Advice:
    pod = status.gated[0]
    queue = status.backlog.queues.cluster_queue_name(status.workloads[0])
    all_of_it = f"All the {quota.resource} of the ClusterQueue {queue} is reserved by"
    describe = commands.show(LookAt("clusterqueue", queue))
    if driver := pod.traits.owning_pod:
        why = f"{all_of_it} pods that wait for gated pods of their own, as {driver} does."
        cure = "give the queue more quota, or end one of the pods that reserve it:"
        return Advice(why, cure, describe)

    why = f"{all_of_it} the old pods of a rollout. Those of {pod.traits.parent} stay until"
    why += f" {pod.name} is ready, and {pod.name} waits for their quota."
    deployment = pod.namespace, pod.traits.parent
    owner = status.backlog.snapshot.owners.get(deployment)
    if owner and owner.replicas > status.cluster.rollouts.ungated_pods[deployment]:
        cure = f"give the queue the quota for all {owner.replicas} replicas, and set maxSurge: 0."
        return Advice(why, cure, describe)
    cure = "set maxSurge: 0, so that an old pod goes before a new one comes"
    if owner and owner.controlled:
        return Advice(why, f"{cure}. Do so through whatever made {owner.name}.")
    command = commands.patch([pod.traits.parent], NO_SURGE)
    return Advice(why, f"{cure}:", command, "one replica fewer serves during each rollout.")


WAITS_ON_ITSELF = Diagnosis(
    "waits-on-itself", _find_deadlock, _advise_deadlock, symptom=True, in_the_cache=False
)


# queued


def _find_queued(status: JobStatus) -> Finding[Forecast] | None:
    forecast = status.forecast
    if forecast is None or forecast.cause in (Cause.NEVER, Cause.BLOCKED):
        return None
    if not admission.needs_only_quota(status):
        return None
    if status.is_long(admission.owed_admission_since(status)):
        return None  # that is `kueue-stalled`
    return waiting(forecast, status.waiting_since)


QUEUED = Diagnosis(
    "queued", _find_queued, advise_on_waiting, symptom=True, of_any_kind=True, routine=True
)


# evicted


def _find_evicted(status: JobStatus) -> Finding[Workload] | None:
    workload = status.workload
    if workload is None or not status.active or not status.evicted or admission.backs_off(status):
        return None
    is_back_in_line = not status.holds_quota and not status.waits_for(Cause.NOT_IN_LINE)
    if is_back_in_line and admission.has_its_new_pods(status):
        return None
    since = status.progress.since("Evicted")
    has_lasted = status.is_long(latest([since, *(pod.deleted_at for pod in status.pods)]))
    is_stopping = any(pod.deleting and not pod.gone for pod in status.pods)
    return waiting(workload, since) if is_stopping or not has_lasted else None


def _advise_evicted(workload: Workload, status: JobStatus, commands: Commands) -> Advice:
    how = preemption.by_whom(workload, status.backlog)
    how = how or f"Kueue evicted it ({workload.eviction or 'no reason given'}). "
    until = "there is quota"
    if not status.job.other_kind:
        creators = listed(share.name for share in status.shares) or "whoever launched it"
        until += f" and {creators} has made new pods"
    cure = f"none is needed: it can start again once {until}."
    return Advice(f"{how}Its pods are being stopped.", cure)


EVICTED = Diagnosis("evicted", _find_evicted, _advise_evicted, symptom=True, of_any_kind=True)


# admission-check


def _find_admission_check(status: JobStatus) -> Finding[Sequence[str]] | None:
    checks = status.progress.awaited_checks
    if status.waits_for_quota and Absence.CHECK_IN_RETRY in status.absences:
        is_overdue = status.is_long(status.progress.retry_at)
        return None if is_overdue else waiting(checks, status.waiting_since)
    has_quota = status.is_wanted and status.active and status.holds_quota
    if not has_quota or status.admitted or status.evicted:
        return None
    return waiting(checks, status.progress.since("QuotaReserved"))


def _advise_admission_check(checks: Sequence[str], status: JobStatus, commands: Commands) -> Advice:
    if not status.holds_quota:
        why = f"An admission check asks for a retry: {listed(checks)}."
        return Advice(why, "none is needed. Kueue queues it again after that check's backoff.")
    amounts = format_quota(reserved(status.workloads[0])) or "its quota"
    if listed(checks):
        why = f"It reserves {amounts}, and waits for an admission check: {listed(checks)}."
        return Advice(why, "none is needed, unless the controller of that check is down.")
    why = f"It reserves {amounts}, and Kueue waits for new nodes before it admits it."
    why += quoted("Kueue", status.progress.condition("Admitted").message)
    return Advice(why, "none is needed, unless the autoscaler fails to add the nodes.")


ADMISSION_CHECK = Diagnosis(
    "admission-check",
    _find_admission_check,
    _advise_admission_check,
    symptom=True,
    of_any_kind=True,
)
