"""Says of a Workload that waits for its turn what it lacks, who has that, and who is first."""

from collections.abc import Iterator, Sequence
from functools import partial

from podfinalizer.explain import preemption
from podfinalizer.explain.census import Census
from podfinalizer.explain.dryrun import wording
from podfinalizer.explain.dryrun.backlog import Backlog, Holder, title
from podfinalizer.explain.dryrun.fit import Misfit, Shortfall
from podfinalizer.explain.dryrun.obstacles import pinning
from podfinalizer.explain.dryrun.outlook import Cause, Outlook
from podfinalizer.explain.wording import Advice, Commands, describe, kueue_says
from podfinalizer.objects import quota
from podfinalizer.objects.queues import ClusterQueue
from podfinalizer.objects.workloads import Workload
from podfinalizer.text import age, counted

_MOST_FLAVORS = 2  # whose holders are named
_MOST_NAMED = 3  # holders; and as many again that are in trouble


def advice(census: Census, outlook: Outlook, commands: Commands) -> Advice:
    backlog, workload, other = census.backlog, census.workloads[0], outlook.other
    queue, waited = backlog.queues.cluster_queue_of(workload), _how_long(census)
    if outlook.cause is Cause.ON_HOLD:
        return _on_hold(census, commands, waited)
    if queue is None or outlook.cause is Cause.UNKNOWN:
        return _unknown(census, commands, waited)
    awaited, until = [other] if other else [], "it has started"
    match outlook.cause:
        case Cause.QUOTA if outlook.misfit:
            why, awaited = _lacks(census, outlook, outlook.misfit, queue)
            until = "enough of that quota is free"
        case Cause.AHEAD if other:
            why = "It would fit now. " * bool(queue.reserved) + _ahead(backlog, workload, queue)
            until = "those ahead have started"
            if (theirs := census.around.dry_run.outlook(other).misfit) is not None:
                for short in _worth_waiting_for(theirs, backlog, queue)[:1]:
                    holders = _holders(backlog, queue, short)
                    booked_by, named = _booked_by(backlog, queue, short, holders)
                    why, awaited = f"{why} That one lacks quota. {booked_by}", awaited + named
        case Cause.LENDERS_HEAD if other:
            lender = backlog.queues.cluster_queue_name(other)
            why = f"The unused quota that it could get is kept for the {_marked(backlog, other)},"
            why += f" which is first in the StrictFIFO queue {lender}."
            until = "that Workload has started"
        case Cause.PODS_READY if other:
            why = "It would fit now, but under waitForPodsReady.blockAdmission Kueue admits nothing"
            why += f" until the {_marked(backlog, other)} is ready."
            until = "that Workload is ready, or Kueue has evicted it"
        case Cause.NODES:
            why = "It has the quota, and waits for nodes: other Workloads book those of its flavor."
            why += pinning(workload) + kueue_says(census)
            return Advice(f"{waited} {why}", "wait for them to end. It may not fit even then.")
        case _:
            return Advice(f"{waited} It fits now, and is first.", "ask again in two minutes.")
    if command := _explain_a_stuck_one(backlog, awaited, commands):
        return Advice(f"{waited} {why}", "see to the one that is in trouble:", command)
    return Advice(f"{waited} {why}", f"none is needed. It can start once {until}.")


def _how_long(census: Census) -> str:
    since, workload = census.waiting_since, census.workloads[0]
    name = census.backlog.queues.cluster_queue_name(workload)
    where = f"ClusterQueue {name}" if name else f"queue {workload.queue}"
    lasted = f"has waited {age(max(0.0, census.now - since))}" if since else "waits"
    preempted = preemption.by_whom(workload, census.backlog)
    return f"{preempted}It {lasted} in the {where}."


def _on_hold(census: Census, commands: Commands, waited: str) -> Advice:
    queues, workload = census.backlog.queues, census.workloads[0]
    cure = "whoever stopped the queue sets its spec.stopPolicy back to None:"
    found = {
        "LocalQueue": queues.local_queue_of(workload),
        "ClusterQueue": queues.cluster_queue_of(workload),
    }
    for kind, each in found.items():
        if each and each.stop_policy:
            why = f"A person has put the {kind} {each.name} on {each.stop_policy}. {waited}"
            return Advice(why, cure, describe(census, commands, (kind.lower(), each.name)))
    why = f"A person has put its queue on HoldAndDrain, by Kueue's last message. {waited}"
    return Advice(why, cure, describe(census, commands, ("localqueue", workload.queue)))


def _unknown(census: Census, commands: Commands, waited: str) -> Advice:
    backlog, workload = census.backlog, census.workloads[0]
    name = backlog.queues.cluster_queue_name(workload)
    unread = "Some of what it depends on" if name in backlog.queues.cluster else "Its queue"
    why = f"{waited} {unread} could not be read, so whether it can start is not known."
    # A queue that runs again leaves its old complaint on the Workloads that it has not reached.
    if census.progress.condition("QuotaReserved").reason not in ("Inadmissible", "Suspended"):
        why += kueue_says(census)
    if command := _explain_a_stuck_one(backlog, backlog.booking(name), commands):
        return Advice(why, "some of the queue's quota is booked in vain; see to that:", command)
    look_at = ("clusterqueue", name) if name else ("localqueue", workload.queue)
    cure = "ask again with all the queues, Cohorts, flavors and Workloads, or look at the queue:"
    return Advice(why, cure, describe(census, commands, look_at))


def _lacks(
    census: Census, outlook: Outlook, misfit: Misfit, queue: ClusterQueue
) -> tuple[str, list[Workload]]:
    """In words, and the Workloads that it waits for."""
    backlog, workload = census.backlog, census.workloads[0]
    limits = partial(backlog.today.limits, queue.name)
    sentences, awaited = [wording.misfit(misfit, workload, outlook.demand, limits, "now")], []
    for short in _worth_waiting_for(misfit, backlog, queue):
        holders = _holders(backlog, queue, short)
        booked_by, named = _booked_by(backlog, queue, short, holders)
        sentences += [booked_by, preemption.why_not(workload, queue, short, holders, backlog)]
        awaited += named
    sentences.append(_ahead(backlog, workload, queue))
    return " ".join(filter(None, dict.fromkeys(sentences))), awaited


def _worth_waiting_for(misfit: Misfit, backlog: Backlog, queue: ClusterQueue) -> list[Shortfall]:
    """One shortfall of each flavor that has more to give once others have ended."""
    idle = partial(backlog.idle.available, queue.name)
    booked = [each for each in misfit.shortfalls if each.has < idle(each.slot)]
    too_small = {each.slot[0] for each in misfit.shortfalls if each.needs > idle(each.slot)}
    hopeful = [each for each in booked if each.slot[0] not in too_small] or booked
    # The GPUs are what people are waiting for.
    by_flavor = {each.slot[0]: each for each in sorted(hopeful, key=lambda it: "/" in it.slot[1])}
    return list(by_flavor.values() or misfit.shortfalls)[:_MOST_FLAVORS]


def _holders(backlog: Backlog, queue: ClusterQueue, short: Shortfall) -> list[Holder]:
    """Those of its own queue and the borrowers. If it must borrow too, the lenders' own."""
    own, root = backlog.holders(queue.name, short.slot), backlog.idle.root(queue.name)
    within_its_own = short.needs <= queue.quotas[short.slot].nominal
    others = backlog.holders_in_tree(root, short.slot, within_its_own)
    others = [each for each in others if each.workload.cluster_queue != queue.name]
    return sorted([*own, *others], key=lambda each: -each.amount)


def _to_name(backlog: Backlog, holders: Sequence[Holder]) -> Iterator[Holder]:
    """Those that book the most, and then the largest of those that are in trouble."""
    yield from holders[:_MOST_NAMED]
    rest = holders[_MOST_NAMED:]
    stuck = [each for each in rest if backlog.trouble(each.workload.namespace, each.workload.name)]
    yield from stuck[:_MOST_NAMED]


def _booked_by(
    backlog: Backlog, queue: ClusterQueue, short: Shortfall, holders: Sequence[Holder]
) -> tuple[str, list[Workload]]:
    """In words, and those that it names."""
    flavor, resource = short.slot
    named = list(_to_name(backlog, holders))
    if not named:
        return "Whatever books that quota could not be read.", []

    def notes(holder: Holder) -> Iterator[str]:
        yield quota.format_quantity(resource, holder.amount)
        if (its := backlog.queues.cluster[holder.workload.cluster_queue]) is not queue:
            yield f"{'borrowed by' if backlog.borrows(its, short.slot) else 'in'} queue {its.name}"

    names = [f"the {_marked(backlog, each.workload, *notes(each))}" for each in named]
    *others, last = names + ["others"] * (len(holders) > len(named))
    who = f"{', '.join(others)} and {last}" if others else last
    return f"The {resource} of {flavor} is booked by {who}.", [each.workload for each in named]


def _marked(backlog: Backlog, workload: Workload, *notes: str) -> str:
    if trouble := backlog.trouble(workload.namespace, workload.name):
        notes = *notes, f"in trouble: {trouble.name}"
    return title(workload) + (f" ({', '.join(notes)})" if notes else "")


def _ahead(backlog: Backlog, workload: Workload, queue: ClusterQueue) -> str:
    """In a queue of any other kind, whatever fits passes those ahead."""
    place, unseen = backlog.place(workload), backlog.unseen(queue)
    if not queue.strict or not (place or unseen):
        return ""
    if queue.by_usage:
        return "The queue is StrictFIFO, in the order of what each LocalQueue has used."
    more = f" {counted(unseen, 'Workload')} in the queue could not be read." * bool(unseen)
    if not place:
        return f"The queue is StrictFIFO.{more}"
    first = _marked(backlog, backlog.line(queue.name)[0])
    ahead = f"{counted(place, 'Workload')} {'is' if place == 1 else 'are'} ahead of it"
    return f"{ahead}, and the queue is StrictFIFO. The {first} is first.{more}"


def _explain_a_stuck_one(backlog: Backlog, awaited: Sequence[Workload], commands: Commands) -> str:
    for each in awaited:
        if trouble := backlog.trouble(each.namespace, each.name):
            # A pod that has vanished cannot be asked about.
            by_name = trouble.has_pods or each.of_another_kind
            what = asked_as(each) if by_name else "--stuck"
            return commands.within(each.namespace).podfinalizer("explain", what)
    return ""


def asked_as(workload: Workload) -> str:
    """As `explain` takes its name."""
    kind, _, name = workload.made_for.partition("/")
    if workload.of_another_kind:
        return f"{kind.lower()}/{name}" if name else f"workload/{workload.name}"
    return name if kind == "Pod" else f"--group={workload.name}"
