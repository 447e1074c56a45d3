"""The fourth stage, first part: whether the Workload has its quota, or can get it."""

import difflib

from msgspec.structs import replace

from podfinalizer.explain import admission, preemption
from podfinalizer.explain.cures import NO_SURGE, delete_pods, describe_the_workload
from podfinalizer.explain.diagnosis import (
    Diagnosis,
    Finding,
    lasting_trouble,
    trouble_once_long,
    waiting,
)
from podfinalizer.explain.relabel import relabel
from podfinalizer.explain.stages.checks import broken_check
from podfinalizer.explain.status import JobStatus, latest
from podfinalizer.explain.waiting import advise as advise_on_waiting
from podfinalizer.explain.wording import (
    WORKLOADS,
    Advice,
    Commands,
    asked_as,
    kueue_says,
    listed,
    title,
)
from podfinalizer.kueue.job_objects import QUEUE_NAME
from podfinalizer.objects.job_objects import JobObject
from podfinalizer.objects.queues import FlavorResource
from podfinalizer.objects.workloads import Workload
from podfinalizer.scheduling.forecast import Cause, Forecast
from podfinalizer.scheduling.line import Absence
from podfinalizer.scheduling.obstacles import LookAt, Obstacle
from podfinalizer.text import counted

# inadmissible


def _find_inadmissible(status: JobStatus) -> Finding[Obstacle | Absence] | None:
    forecast = status.forecast
    if obstacle := broken_check(status):
        return lasting_trouble(status, obstacle, status.progress.since("QuotaReserved"))
    if forecast is None:
        return None
    if forecast.obstacle:
        return lasting_trouble(status, forecast.obstacle, status.waiting_since)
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
        evaluated = status.backlog.evaluated(status.workloads[0])
        if cause.quotes == "QuotaReserved" and evaluated is not status.workloads[0]:
            why = (
                f"{cause.why} That goes by an equivalent Workload.{kueue_says(evaluated.progress)}"
            )
        if advice := _name_another_queue(status, commands):
            return replace(advice, why=why)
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


def _name_another_queue(status: JobStatus, commands: Commands) -> Advice | None:
    """Return a cure, if the label can still be changed and only one queue can be meant."""
    workload = status.workloads[0]
    queues = status.backlog.queues
    if queues.local_queue_of(workload) or not queues.has_every("localqueues", workload.namespace):
        return None
    meant = status.backlog.local_queue_names[workload.namespace]
    if workload.queue:
        meant = difflib.get_close_matches(workload.queue, meant, cutoff=0.8)
    return relabel(status.job, QUEUE_NAME, meant[0], commands) if len(meant) == 1 else None


INADMISSIBLE = Diagnosis("inadmissible", _find_inadmissible, _advise_inadmissible, symptom=False)


# blocked


def _find_blocked(status: JobStatus) -> Finding[Workload] | None:
    forecast = status.forecast
    if forecast is None or forecast.cause is not Cause.BLOCKED or forecast.other is None:
        return None
    since = latest([status.waiting_since, forecast.other.created_at or None])
    return lasting_trouble(status, forecast.other, since)


def _advise_blocked(head: Workload, status: JobStatus, commands: Commands) -> Advice:
    at_the_head = commands.within(head.namespace)
    queue = status.backlog.queues.cluster_queue_name(head)
    why = f"The {title(head)} is ahead of it and can never start. The ClusterQueue {queue} is"
    why += " StrictFIFO, so nothing passes it."
    ask = at_the_head.podfinalizer("explain", asked_as(head))
    obstacle = status.cluster.simulation.forecast(head).obstacle
    if running := status.backlog.running_slice(head):
        why += f" That job runs with {counted(running.size, 'pod')}; only its growth is stuck."
        return Advice(why, "scale that job back. This says what it lacks:", ask)
    if obstacle is None or not obstacle.is_confirmed:
        why += " Kueue has not said so itself, and its configuration is not known."
        return Advice(why, "see why it cannot start, and fix or delete it:", ask)
    return Advice(
        why,
        "deactivate that Workload, which takes it out of the line:",
        at_the_head.patch([WORKLOADS, head.name], {"spec": {"active": False}}),
        "it stays out until someone sets its spec.active to true. Nothing of it is running.",
        Advice("", "see why it cannot start, and fix or delete it:", ask),
    )


BLOCKED = Diagnosis("blocked", _find_blocked, _advise_blocked, symptom=True, in_the_cache=False)


# waits-on-itself


def _find_deadlock(status: JobStatus) -> Finding[FlavorResource] | None:
    """The evidence is a quota that cannot be borrowed, and that only waiting pods hold."""
    forecast = status.forecast
    if (
        forecast is None
        or forecast.cause is not Cause.QUOTA
        or not (forecast.no_fit and status.gated)
    ):
        return None
    rollouts = status.cluster.rollouts
    pod = status.gated[0]
    queue = status.backlog.queues.cluster_queue_of(status.workloads[0])
    if queue is None or not (pod.traits.owning_pod or rollouts.is_awaited(pod, status.job)):
        return None

    deadlocked = []
    hopeless_flavors = set()
    for shortfall in forecast.no_fit.shortfalls:
        most = status.backlog.most_when_idle(forecast.demand, queue, shortfall.quota)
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
    owner_object = status.job.owner_object
    if owner_object and owner_object.is_surging:
        return _advise_no_surge(owner_object, all_of_it, commands)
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


def _advise_no_surge(owner: JobObject, all_of_it: str, commands: Commands) -> Advice:
    why = f"{all_of_it} the old groups of a rollout. Those of {owner.name} stay until this new"
    why += " group is ready, and it waits for their quota."
    cure = "set maxSurge: 0, so that an old group goes before a new one comes"
    if owner.controller:
        return Advice(why, f"{cure}. Do so through whatever made {owner.name}.")
    no_surge = {"rollingUpdateConfiguration": {"maxSurge": 0, "maxUnavailable": 1}}
    command = commands.patch([owner.kubectl_name], {"spec": {"rolloutStrategy": no_surge}})
    return Advice(why, f"{cure}:", command, "one group fewer serves during each rollout.")


WAITS_ON_ITSELF = Diagnosis(
    "waits-on-itself", _find_deadlock, _advise_deadlock, symptom=True, in_the_cache=False
)


# queued


def _find_queued(status: JobStatus) -> Finding[Forecast] | None:
    forecast = status.forecast
    if forecast is None or forecast.cause in (Cause.NEVER, Cause.BLOCKED):
        return None
    if forecast.cause is Cause.UNCLEAR and status.is_long(status.waiting_since):
        return None  # that is `unexplained`
    if not admission.needs_only_quota(status):
        return None
    if status.is_long(admission.owed_admission_since(status)):
        return None  # that is `kueue-stalled`
    return waiting(forecast, status.waiting_since)


QUEUED = Diagnosis("queued", _find_queued, advise_on_waiting, symptom=True, routine=True)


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
    if not status.job.is_suspendable:
        creators = listed(share.name for share in status.shares) or "whoever launched it"
        until += f" and {creators} has made new pods"
    cure = f"none is needed: it can start again once {until}."
    return Advice(f"{how}Its pods are being stopped.", cure)


EVICTED = Diagnosis("evicted", _find_evicted, _advise_evicted, symptom=True)
