"""Says of a group that waits for quota how long it has, what it lacks, and behind whom it is."""

from decimal import Decimal

from podfinalizer.core import quota
from podfinalizer.core.model import Workload
from podfinalizer.explain.backlog import title
from podfinalizer.explain.census import Census
from podfinalizer.explain.diagnosis import Diagnosis
from podfinalizer.explain.wording import Commands
from podfinalizer.text import age, counted

MOST_HOLDERS = 3
_MOST_LOOKED_AT = 50  # of the holders, for one that is in trouble


def why_it_waits(census: Census) -> str:
    sentences = how_long(census), _needs(census), _ahead(census), _holders(census), _gap(census)
    return " ".join(filter(None, sentences))


def queue_name(census: Census) -> str:
    return census.backlog.queues.cluster_queue_name(census.workloads[0])


def how_long(census: Census) -> str:
    since, name = census.waiting_since, queue_name(census)
    where = f"ClusterQueue {name}" if name else f"queue {census.workloads[0].queue}"
    lasted = f"has waited {age(max(0.0, census.now - since))}" if since else "waits"
    return f"It {lasted} for quota in the {where}."


def lacking(census: Census) -> list[str]:
    """The resources of which its own ClusterQueue has too little free."""
    queue, needs = census.cluster_queue, quota.requested(census.workloads[0])
    if queue is None:
        return []
    return [each for each, n in needs.items() if queue.flavors_of(each) and n > queue.free(each)]


def explain_a_stuck_holder(census: Census, commands: Commands) -> str:
    for holder, _, trouble in _shown_holders(census):
        if trouble:
            kind, _, name = holder.made_for.partition("/")
            what = name if kind == "Pod" else f"--group={holder.name}"
            # A pod that has vanished cannot be asked about.
            what = what if trouble.has_pods else "--stuck"
            return commands.within(holder.namespace).podfinalizer("explain", what)
    return ""


def _needs(census: Census) -> str:
    queue, needs = census.cluster_queue, quota.requested(census.workloads[0])
    if not needs:
        return ""
    if queue is None:
        return f"It needs {quota.spelled(needs)}."
    free = {each: queue.free(each) for each in needs if queue.flavors_of(each)}
    several = any(len(queue.flavors_of(each)) > 1 for each in free)
    loans = f", and may borrow from the cohort {queue.cohort}" if queue.cohort else ""
    has = f"{quota.spelled(free) or 'none of that'} free{' in one flavor' * several}{loans}"
    return f"It needs {quota.spelled(needs)}; the queue has {has}."


def _ahead(census: Census) -> str:
    backlog, queue = census.backlog, census.cluster_queue
    if (place := backlog.place(census.workloads[0])) is None:
        return ""
    if queue and queue.by_usage:
        return "The queue goes by what each LocalQueue has used, so its place cannot be told."
    if not place:
        return "No Workload is ahead of it."
    first = title(backlog.line(queue_name(census))[0])
    ahead = f"{counted(place, 'Workload')} {'is' if place == 1 else 'are'} ahead of it"
    if queue is None:
        return f"{ahead}, and the {first} is first."
    passing = "is StrictFIFO, so none passes it" if queue.strict else "lets those that fit pass it"
    return f"{ahead}. The {first} is first, and the queue {passing}."


def _scarce_resource(census: Census) -> str:
    """What the group lacks, or else the first of what it, or its queue, has a use for."""
    covered = (
        (resource for _, resource in census.cluster_queue.shares) if census.cluster_queue else ()
    )
    known = quota.requested(census.workloads[0]) or quota.total((r, Decimal(1)) for r in covered)
    return next(iter(lacking(census) or known), "")


def _shown_holders(census: Census) -> list[tuple[Workload, Decimal, Diagnosis | None]]:
    """Those that book the most, and then the largest of those that are in trouble."""
    backlog, shown = census.backlog, list[tuple[Workload, Decimal, Diagnosis | None]]()
    for holder, amount in backlog.holders(queue_name(census), _scarce_resource(census))[
        :_MOST_LOOKED_AT
    ]:
        trouble = backlog.trouble(holder.namespace, holder.name)
        if len(shown) < MOST_HOLDERS * (2 if trouble else 1):
            shown.append((holder, amount, trouble))
    return shown


def _holders(census: Census) -> str:
    resource = _scarce_resource(census)
    named = [
        f"the {title(holder)} ({quota.quantity(resource, amount)}"
        + (f", in trouble: {trouble.name})" if trouble else ")")
        for holder, amount, trouble in _shown_holders(census)
    ]
    return f"The most {resource} is booked by {', '.join(named)}." if named else ""


def _gap(census: Census) -> str:
    backlog, queue, name = census.backlog, census.cluster_queue, queue_name(census)
    if not name:
        return "Its LocalQueue could not be read, so who is ahead of it cannot be told."
    if queue is None:
        seen = "" if backlog.sees_every_namespace else ", and other namespaces are not counted"
        return f"The ClusterQueue could not be read, so what is free cannot be told{seen}."
    if backlog.sees_every_namespace:
        return ""
    unseen = (queue.pending or 0) - len(backlog.line(name))
    more = f"; the queue has {unseen} more waiting" if unseen > 0 else ""
    return f"Only the Workloads that could be read are counted{more}."
