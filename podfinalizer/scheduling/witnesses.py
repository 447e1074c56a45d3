"""Checks the simulation against Kueue's message.

The message can be stale, partial or missing. The simulation is current, and cannot know every
version, gate and setting. docs/troubleshooting.md has the table of what follows where they differ.
"""

from collections.abc import Sequence

from podfinalizer.kueue.refusals import flavors_worth_waiting_for, lasts
from podfinalizer.objects.queues import ClusterQueue
from podfinalizer.objects.workloads import Refusal, Word, Workload
from podfinalizer.scheduling.backlog import Backlog
from podfinalizer.scheduling.fit import NoFit
from podfinalizer.scheduling.needs import Demand


def kueue_disputes(
    never: NoFit, workload: Workload, demand: Demand, backlog: Backlog, queue: ClusterQueue
) -> bool:
    """Return True if Kueue's message shows that what can never fit only waits."""
    if demand.kept:  # Kueue does not see that a slice waits for the quota of its own job
        return False
    return _shows_a_wait(never, demand) and not _has_changed_since(workload, backlog, queue)


def _shows_a_wait(never: NoFit, demand: Demand) -> bool:
    """A message speaks only of what it names. Kueue stops at the first role with no flavor."""
    if not demand.refusals:
        return demand.shape.word is Word.WAITS
    if len(never.roles) > 1 and len(never.flavors) > 1:
        return False  # that each role has a flavor does not show that the search will find them
    role = never.roles[-1]
    of_the_role = [refusal for refusal in demand.refusals if refusal.role == role]
    if not of_the_role:
        roles = [need.role for need in demand.needs]
        later_roles = roles[roles.index(role) + 1 :]
        return any(refusal.role in later_roles for refusal in demand.refusals)

    hopeful = flavors_worth_waiting_for(of_the_role)
    if "" in hopeful:  # it has all of its quota, and lacks only nodes
        return True
    # Of a flavor's resources, too, Kueue names only those up to the first that rules it out.
    busy = {(refusal.flavor, refusal.resource) for refusal in of_the_role if refusal.kind == "busy"}
    too_small = {short.quota.flavor for short in never.shortfalls if short.quota not in busy}
    return bool(hopeful & never.flavors - too_small)


def _has_changed_since(workload: Workload, backlog: Backlog, queue: ClusterQueue) -> bool:
    written_at = workload.progress.since("QuotaReserved", is_true=False)
    edited_at = backlog.last_edit(queue.name)
    return written_at is not None and edited_at is not None and edited_at > written_at


def is_confirmed(demand: Demand, backlog: Backlog) -> bool:
    """Return True if the simulation's "never" is sure enough to stop a job for it."""
    return demand.shape.word is Word.REFUSES or backlog.snapshot.configuration is not None


def rule_out_every_flavor(of_one_role: Sequence[Refusal]) -> bool:
    """Return True if Kueue's refusals prove by themselves that the role can never fit."""
    lasting = [refusal for refusal in of_one_role if lasts(refusal)]
    kinds = {refusal.kind for refusal in lasting}
    if "resource" in kinds:
        return True
    all_ruled_out = {found.flavor for found in lasting} >= {found.flavor for found in of_one_role}
    # A flavor that the message does not name may fit, so a taint or an affinity proves nothing.
    return all_ruled_out and not kinds.isdisjoint({"size", "topology", "level"})
