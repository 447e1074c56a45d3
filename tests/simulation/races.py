"""Fails a patch that does not wait for what Kueue, by all that was seen, is about to do.

Each of these did harm beside a real Kueue. The world's Kueue takes no measurable time, so it is
the haste that is judged, and by the world's own record of when each pod stopped.
"""

from tests.simulation.world import deleted, ended, gone, is_dead, is_given_up, kubelet_is_finishing

_KUEUE_NEEDS = 5  # seconds
_A_READMISSION_NEEDS = _A_REPLACEMENT_NEEDS = 300


def _crowded(pod, seen, workload):
    peers = [each for each in seen if each.traits.role == pod.traits.role]
    return len(peers) > dict(workload.roles if workload else ()).get(pod.traits.role, len(peers))


def assert_no_haste(world, release, seen):
    """`seen` are the group's pods at the decision."""
    pod, workload, now = release.pod, release.workload, world.now
    others = [each for each in seen if each.uid != pod.uid]
    waited = now - world.stopped_at[pod.uid]
    if workload and waited < _KUEUE_NEEDS:
        _assert_kueue_had_no_other_choice(seen, workload)
        assert workload.holds_quota or not workload.finished, "an admission could undo the finish"
    frees_a_name = pod.traits.of_statefulset or release.rule == "same-name"
    if frees_a_name and workload and workload.in_use and _is_doomed(seen):
        running = [p for p in others if p.node and not (ended(p) or gone(p)) and now < p.deleted_at]
        early = running or waited < _KUEUE_NEEDS
        assert not early, "Kueue would finish the group, and strip the successor"
    if frees_a_name and workload and workload.in_use and _is_unretriable(seen):
        assert waited >= _KUEUE_NEEDS, "Kueue could finish the group just as the successor comes"
    if not (workload and pod.traits.of_statefulset):
        return
    if is_dead(pod) and _crowded(pod, seen, workload):
        assert waited >= _KUEUE_NEEDS, "Kueue's own release, by name, could strip the successor"
    stopped = workload.in_use and (workload.eviction or not workload.holds_quota)
    # An older Kueue readmits an active group whether or not this pod keeps its place vacant.
    is_kept_out = world.kueue.number == (0, 19, 2) or not workload.active
    if pod.phase == "Failed" and stopped and is_kept_out and waited < _A_READMISSION_NEEDS:
        successes = [p for p in others if p.phase == "Succeeded" and not p.traits.serving]
        remembered = workload.reclaimed or any(map(deleted, successes))
        assert not remembered, "Kueue would readmit the group with its successes, and for good"


def _assert_kueue_had_no_other_choice(seen, workload):
    """It keeps as many dead pods as a role has places, and they need not be those that we keep."""
    dead = list(filter(is_dead, seen))
    owners = [p for p in seen if p.has_finalizer and p.uid in workload.owners]
    at_stake = not (workload.finished or workload.deleting or workload.has_other_owners)
    if at_stake and owners and set(owners) <= set(dead):
        crowded = any(_crowded(each, dead, workload) for each in dead)
        assert not crowded, "Kueue could be releasing the owner that was counted on"


def _is_doomed(seen):
    """Kueue finishes a batch group that is not retriable once none of its pods runs."""
    return _is_unretriable(seen) and all(deleted(each) or ended(each) for each in seen)


def _is_unretriable(seen):
    return any(not (each.traits.retriable or each.traits.serving) for each in seen)


def _assert_names_were_free(pod, others, now):
    for each in (pod, *others):
        stopping = deleted(each) and each.node and not ended(each) and now < each.deleted_at
        finishing = ended(each) and kubelet_is_finishing(each, now)
        taken = stopping or finishing
        assert not taken, "gave up a Workload before any name was free"
    for each in others:
        recent = gone(each) and each.started and now < each.deleted_at + _KUEUE_NEEDS
        assert not recent, "lost a Workload just as an heir had stopped"


def assert_no_replacement_was_coming(
    world, release, seen, sent, controllers, needs_name, abandoned, asked
):
    """Of a release that costs the Workload. `sent` are the UIDs that have had a patch.

    `asked` is false if the read of its maker has failed.
    """
    pod, workload, roles = release.pod, release.workload, dict(release.workload.roles)
    others = [each for each in seen if each.uid != pod.uid]
    live = [each for each in others if not (deleted(each) or ended(each))]
    if workload.reclaimed and workload.holds_quota and is_given_up(seen, controllers):
        return  # kept, it could never be evicted again
    if workload.size == 1 and (needs_name or not is_dead(pod)):
        return  # no room for a replacement
    if live and not any(each.traits.role in roles for each in live):
        return  # Kueue ignores them all
    _assert_names_were_free(pod, others, world.now)
    controller = controllers.get(pod.traits.controller)
    waited, can_ask = world.now - world.stopped_at[pod.uid], controller and controller.readable
    wants = can_ask and controller.exists and controller.replicas and controller.group == pod.group
    # Kueue alone would keep the Workload with such a pod, for as long as it takes.
    if pod.started and pod.phase == "Failed" and not (needs_name or abandoned):
        assert not (wants and asked), "gave up on a maker"
        may_come = not can_ask or (controller.exists and controller.group == pod.group)
        assert waited >= _A_REPLACEMENT_NEEDS or not may_come, "gave a launcher too little time"
    if waited >= _A_REPLACEMENT_NEEDS:
        return
    for each in others:
        unreleased = each.uid in workload.owners and each.has_finalizer and each.uid not in sent
        assert not unreleased, "lost a Workload before its other owners had made room"
    active = [each for each in seen if not is_dead(each)]
    for each in (each for each in live if each.has_finalizer and each.uid not in workload.owners):
        fits = each.traits.role in roles and not _crowded(each, active, workload)
        assert not fits, "lost a Workload whose replacement was waiting for Kueue"
    on_its_way = wants and not (controller.ordered and pod.name == controller.first_pod)
    assert not on_its_way, "lost a Workload while a replacement was on its way"
