"""Says of a Workload that waits for its turn what it lacks, who has that, and who is first."""

from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import NamedTuple

from podfinalizer.explain import preemption
from podfinalizer.explain.cures import describe_the_workload
from podfinalizer.explain.status import JobStatus
from podfinalizer.explain.wording import Advice, Commands, asked_as, kueue_says, title
from podfinalizer.objects.queues import ClusterQueue, FlavorResource
from podfinalizer.objects.quota import format_quantity, is_extended
from podfinalizer.objects.workloads import Word, Workload
from podfinalizer.scheduling.backlog import Backlog, Holder
from podfinalizer.scheduling.domains import describe_pinning
from podfinalizer.scheduling.fit import NoFit, Shortfall
from podfinalizer.scheduling.forecast import Cause, Forecast
from podfinalizer.scheduling.needs import Demand
from podfinalizer.scheduling.obstacles import LookAt
from podfinalizer.scheduling.wording import describe_never, describe_no_fit
from podfinalizer.text import age, counted

_MOST_FLAVORS = 2  # whose holders are named
_MOST_NAMED = 3  # of the holders; and as many again of those that are in trouble


class _Reason(NamedTuple):
    text: str
    awaited: Sequence[Workload]  # the Workloads that the text names


def advise(forecast: Forecast, status: JobStatus, commands: Commands) -> Advice:
    workload = status.workloads[0]
    queue = status.backlog.queues.cluster_queue_of(workload)
    other = forecast.other
    waited = _how_long(status)
    if forecast.cause is Cause.ON_HOLD:
        return _on_hold(status, commands, waited)
    if forecast.cause is Cause.UNCLEAR:
        why = f"{waited} Kueue's reason is not understood.{kueue_says(status.progress)}"
        return Advice(why, "see to what it says, if that lasts.")
    if queue is None or forecast.cause is Cause.UNKNOWN:
        return _unknown(status, commands, waited, forecast.doubt)

    match forecast.cause:
        case Cause.QUOTA if forecast.no_fit:
            reason = _lacks_quota(status, forecast.demand, forecast.no_fit, queue)
            until = "enough of that quota is free"
        case Cause.DISPUTED if forecast.no_fit:
            return _disputed(forecast.no_fit, forecast.demand, status, queue, waited)
        case Cause.AHEAD if other:
            reason = _is_behind(status, other, queue)
            until = "those ahead have started"
        case Cause.LENDERS_HEAD if other:
            lender = status.backlog.queues.cluster_queue_name(other)
            reason = _Reason(
                f"The unused quota that it could get is kept for the {_marked(status, other)},"
                f" which is first in the StrictFIFO queue {lender}.",
                [other],
            )
            until = "that Workload has started"
        case Cause.PODS_READY if other:
            reason = _Reason(
                "It would fit now, but under waitForPodsReady.blockAdmission Kueue admits nothing"
                f" until the {_marked(status, other)} is ready.",
                [other],
            )
            until = "that Workload is ready, or Kueue has evicted it"
        case Cause.NODES:
            why = "It has the quota, and waits for nodes: other Workloads use those of its flavor."
            why += describe_pinning(workload) + kueue_says(status.progress)
            why += f" {_who_is_ahead(status, queue)}"
            return Advice(f"{waited} {why}", "wait for them to end. It may not fit even then.")
        case _:
            return Advice(f"{waited} It fits now, and is first.", "ask again in two minutes.")

    why = f"{waited} {reason.text}"
    cure = f"none is needed. It can start once {until}."
    if forecast.doubt:
        why += f" Whether it can ever start is not known: {forecast.doubt}."
        cure = f"ask again once {until}."
    if status.progress.word is Word.UNCLEAR:
        why += kueue_says(status.progress)
    if command := _explain_one_in_trouble(status, reason.awaited, commands):
        return Advice(why, "see to the one that is in trouble:", command)
    return Advice(why, cure)


def _disputed(
    never: NoFit, demand: Demand, status: JobStatus, queue: ClusterQueue, waited: str
) -> Advice:
    why = f"{waited} By Kueue's word it only waits.{kueue_says(status.progress)}"
    busy = (
        FlavorResource(found.flavor, found.resource)
        for found in demand.refusals
        if found.kind == "busy"
    )
    for quota in islice((quota for quota in busy if quota in queue.quotas), 1):
        shortfall = Shortfall(quota, demand.total.get(quota.resource, Decimal()), Decimal())
        holders = _holders(status.backlog, queue, shortfall)
        why += f" {_reserved_by(status, queue, shortfall, holders).text}" if holders else ""
    why += " By the objects it would never fit, so Kueue has a setting that is not followed here,"
    why += " or its message is old. "
    why += describe_never(never, status.workloads[0], demand, status.backlog, queue)
    return Advice(why, "none is known to be needed. Ask again once other Workloads have ended.")


def _how_long(status: JobStatus) -> str:
    workload = status.workloads[0]
    since = status.waiting_since
    name = status.backlog.queues.cluster_queue_name(workload)
    where = f"ClusterQueue {name}" if name else f"queue {workload.queue}"
    waits = f"has waited {age(max(0.0, status.now - since))}" if since else "waits"
    if not status.job.is_submitted:
        waits = "would wait"
    return f"{preemption.by_whom(workload, status.backlog)}It {waits} in the {where}."


def _on_hold(status: JobStatus, commands: Commands, waited: str) -> Advice:
    workload = status.workloads[0]
    cure = "whoever stopped the queue sets its spec.stopPolicy back to None:"
    queues = {
        "LocalQueue": status.backlog.queues.local_queue_of(workload),
        "ClusterQueue": status.backlog.queues.cluster_queue_of(workload),
    }
    for kind, queue in queues.items():
        if queue and queue.stop_policy:
            why = f"A person has put the {kind} {queue.name} on {queue.stop_policy}. {waited}"
            return Advice(why, cure, commands.show(LookAt(kind.lower(), queue.name)))
    why = f"A person has put its queue on HoldAndDrain, by Kueue's last message. {waited}"
    return Advice(why, cure, commands.show(LookAt("localqueue", workload.queue)))


def _unknown(status: JobStatus, commands: Commands, waited: str, doubt: str) -> Advice:
    backlog = status.backlog
    workload = status.workloads[0]
    name = backlog.queues.cluster_queue_name(workload)
    unread = "Some of what it depends on" if name in backlog.queues.cluster else "Its queue"
    why = f"{waited} {unread} could not be read, so whether it can start is not known."
    if doubt:
        why = f"{waited} Whether it can start is not known: {doubt}."
    # A queue that runs again leaves its old complaint on the Workloads that it has not reached.
    if status.progress.condition("QuotaReserved").reason not in ("Inadmissible", "Suspended"):
        why += kueue_says(status.progress)
    if command := _explain_one_in_trouble(status, backlog.admitted_in(name), commands):
        return Advice(why, "a job in trouble reserves some of the quota; see to that:", command)
    look_at = LookAt("clusterqueue", name) if name else LookAt("localqueue", workload.queue)
    if doubt:
        return Advice(why, "see what Kueue makes of it:", describe_the_workload(status, commands))
    cure = "ask again with all the queues, Cohorts, flavors and Workloads, or look at the queue:"
    return Advice(why, cure, commands.show(look_at))


def _lacks_quota(status: JobStatus, demand: Demand, no_fit: NoFit, queue: ClusterQueue) -> _Reason:
    backlog = status.backlog
    workload = status.workloads[0]
    limits = partial(backlog.today.limits, queue.name)
    sentences = [describe_no_fit(no_fit, workload, demand, limits, when_idle=False)]
    awaited: list[Workload] = []
    for shortfall in _worth_waiting_for(no_fit, backlog, queue):
        holders = _holders(backlog, queue, shortfall)
        reserved_by = _reserved_by(status, queue, shortfall, holders)
        sentences.append(reserved_by.text)
        sentences.append(preemption.why_not(workload, demand, queue, shortfall, holders, backlog))
        awaited += reserved_by.awaited
    sentences.append(_who_is_ahead(status, queue))
    return _Reason(" ".join(filter(None, dict.fromkeys(sentences))), awaited)


def _is_behind(status: JobStatus, head: Workload, queue: ClusterQueue) -> _Reason:
    text = _who_is_ahead(status, queue)
    if queue.reserved:
        text = f"It would fit now. {text}"
    no_fit = status.cluster.simulation.forecast(head).no_fit
    shortfalls = _worth_waiting_for(no_fit, status.backlog, queue) if no_fit else []
    if not shortfalls:
        return _Reason(text, [head])
    holders = _holders(status.backlog, queue, shortfalls[0])
    reserved_by = _reserved_by(status, queue, shortfalls[0], holders)
    return _Reason(f"{text} That one lacks quota. {reserved_by.text}", [head, *reserved_by.awaited])


def _worth_waiting_for(no_fit: NoFit, backlog: Backlog, queue: ClusterQueue) -> list[Shortfall]:
    """Return one shortfall of each flavor that has more to give once other Workloads have ended."""
    when_idle = partial(backlog.idle.available, queue.name)
    shortfalls = no_fit.shortfalls
    in_use = [short for short in shortfalls if short.available < when_idle(short.quota)]
    too_small = {
        short.quota.flavor for short in shortfalls if short.needed > when_idle(short.quota)
    }
    hopeful = [short for short in in_use if short.quota.flavor not in too_small] or in_use
    # Within a flavor an extended resource wins, since the GPUs are what people are waiting for.
    hopeful.sort(key=lambda short: is_extended(short.quota.resource))
    by_flavor = {short.quota.flavor: short for short in hopeful}
    return list(by_flavor.values() or shortfalls)[:_MOST_FLAVORS]


def _holders(backlog: Backlog, queue: ClusterQueue, shortfall: Shortfall) -> list[Holder]:
    """Return the holders in its own queue and the borrowers, or all if it must borrow too."""
    quota = shortfall.quota
    only_borrowers = shortfall.needed <= queue.quotas[quota].nominal
    in_tree = backlog.largest_holders_in_tree(backlog.idle.root(queue.name), quota, only_borrowers)
    others = [holder for holder in in_tree if holder.workload.cluster_queue != queue.name]
    own = backlog.largest_holders(queue.name, quota)
    return sorted([*own, *others], key=lambda holder: -holder.amount)


def _reserved_by(
    status: JobStatus, queue: ClusterQueue, shortfall: Shortfall, holders: Sequence[Holder]
) -> _Reason:
    """Name the largest holders, and then the largest of those that are in trouble."""
    if not holders:
        return _Reason("The Workloads that reserve that quota could not be read.", [])
    holders = _by_job(holders)
    smaller = holders[_MOST_NAMED:]
    in_trouble = [holder for holder in smaller if status.cluster.trouble_of(holder.workload)]
    named = [*holders[:_MOST_NAMED], *in_trouble[:_MOST_NAMED]]
    flavor, resource = shortfall.quota

    names = []
    for holder in named:
        notes = [format_quantity(resource, holder.amount)]
        its_queue = status.backlog.queues.cluster[holder.workload.cluster_queue]
        if its_queue is not queue:
            borrows = status.backlog.borrows(its_queue, shortfall.quota)
            notes.append(f"{'borrowed by' if borrows else 'in'} queue {its_queue.name}")
        names.append(f"the {_marked(status, holder.workload, *notes)}")
    if len(holders) > len(named):
        names.append("others")
    who = f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
    text = f"The {resource} of {flavor} is reserved by {who}."
    return _Reason(text, [holder.workload for holder in named])


def _by_job(holders: Sequence[Holder]) -> list[Holder]:
    """Add up the holders that go by one name, such as the groups of a LeaderWorkerSet."""
    by_title: dict[str, Holder] = {}
    for holder in holders:
        first = by_title.get(title(holder.workload), Holder(holder.workload, Decimal()))
        by_title[title(holder.workload)] = Holder(first.workload, first.amount + holder.amount)
    return sorted(by_title.values(), key=lambda holder: -holder.amount)


def _marked(status: JobStatus, workload: Workload, *notes: str) -> str:
    """Return another Workload's title, with these notes and with its trouble."""
    if trouble := status.cluster.trouble_of(workload):
        notes = *notes, f"in trouble: {trouble.name}"
    return f"{title(workload)} ({', '.join(notes)})" if notes else title(workload)


def _who_is_ahead(status: JobStatus, queue: ClusterQueue) -> str:
    place = status.backlog.place(status.workloads[0])
    unseen = status.backlog.unseen(queue)
    if queue.by_usage:
        return (
            f"The queue is {queue.strategy}, in the order of what each LocalQueue has used."
            " That cannot be seen from here, so its place is not known."
        )
    if not queue.strict or not (place or unseen):
        return _place_in_line(place or 0, len(status.backlog.line(queue.name)), unseen)
    text = "The queue is StrictFIFO."
    if place:
        ahead = f"{counted(place, 'Workload')} {'is' if place == 1 else 'are'} ahead of it"
        first = _marked(status, status.backlog.line(queue.name)[0])
        text = f"{ahead}, and the queue is StrictFIFO. The {first} is first."
    if unseen:
        text += f" {counted(unseen, 'Workload')} in the queue could not be read."
    return text


def _place_in_line(ahead: int, seen: int, unseen: int) -> str:
    if unseen:
        return f"Its place is not known: {counted(unseen, 'Workload')} could not be read."
    if not ahead:
        return "It is first in line."
    return (
        f"It is number {ahead + 1} of {seen} in line, and whatever fits passes those ahead of it."
    )


def _explain_one_in_trouble(
    status: JobStatus, awaited: Sequence[Workload], commands: Commands
) -> str:
    """Return the command that explains the first of the Workloads that is in trouble, if any is."""
    for workload in awaited:
        if trouble := status.cluster.trouble_of(workload):
            # A pod that has vanished cannot be asked about by name.
            has_a_name = trouble.has_pods or workload.of_another_kind
            argument = asked_as(workload) if has_a_name else "--stuck"
            return commands.within(workload.namespace).podfinalizer("explain", argument)
    return ""
