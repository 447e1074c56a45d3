"""Fails a patch that does not wait for what Kueue, by all that was seen, is about to do.

Each of these did harm beside a real Kueue. The world's Kueue takes no measurable time, so it is
the haste that is judged, and by the world's own record of when each pod stopped.
"""

from tests.simulation.world import deleted, ended, gone, kubelet_is_finishing

_KUEUE_NEEDS = 5  # seconds
_A_LAGGING_KUEUE_NEEDS = 30
_A_READMISSION_NEEDS = 300


def _crowded(pod, seen, workload):
    peers = [each for each in seen if each.traits.role == pod.traits.role]
    return len(peers) > dict(workload.roles if workload else ()).get(pod.traits.role, len(peers))


def assert_no_haste(world, release, seen, sent):
    """`seen` are the group's pods at the decision, and `sent` the UIDs that have had a patch."""
    pod, workload, now = release.pod, release.workload, world.now
    others = [each for each in seen if each.uid != pod.uid]
    waited = now - world.stopped_at[pod.uid]
    if release.last_owner and (others or pod.started):
        _assert_names_were_free(pod, others, now)
    if release.last_owner and pod.started and waited < _A_LAGGING_KUEUE_NEEDS:
        _assert_no_heir_was_near(pod, others, workload, sent)
    if workload and waited < _KUEUE_NEEDS:
        _assert_kueue_had_no_other_choice(seen, workload)
        assert workload.holds_quota or not workload.finished, "an admission could undo the finish"
    frees_a_name = pod.traits.of_statefulset or release.rule == "same-name"
    if frees_a_name and workload and workload.in_use and _is_doomed(seen):
        running = [p for p in others if p.node and not (ended(p) or gone(p)) and now < p.deleted_at]
        early = running or waited < _KUEUE_NEEDS
        assert not early, "Kueue would finish the group, and strip the successor"
    if not (workload and pod.traits.of_statefulset):
        return
    if pod.phase != "Succeeded" and _crowded(pod, seen, workload):
        assert waited >= _KUEUE_NEEDS, "Kueue's own release, by name, could strip the successor"
    if _awaited_success(pod, workload) and pod.traits.role in dict(workload.reclaimed):
        early = now < pod.deleted_at + _A_READMISSION_NEEDS
        assert not early or all(map(gone, others)), "a readmission would jam the group"


def _assert_kueue_had_no_other_choice(seen, workload):
    """It keeps as many dead pods as a role has places, and they need not be those that we keep."""
    dead = [p for p in seen if (not p.node and deleted(p)) or p.phase == "Failed"]
    owners = [p for p in seen if p.has_finalizer and p.uid in workload.owners]
    at_stake = not (workload.finished or workload.deleting or workload.has_other_owners)
    if at_stake and owners and set(owners) <= set(dead):
        crowded = any(_crowded(each, dead, workload) for each in dead)
        assert not crowded, "Kueue could be releasing the owner that was counted on"


def _is_doomed(seen):
    """Kueue finishes a batch group that is not retriable once none of its pods runs."""
    unretriable = any(not (each.traits.retriable or each.traits.serving) for each in seen)
    return unretriable and all(deleted(each) or ended(each) for each in seen)


def _awaited_success(pod, workload):
    counted = pod.phase == "Succeeded" and deleted(pod) and not pod.traits.serving
    return counted and workload.active and not (workload.finished or workload.deleting)


def _assert_names_were_free(pod, others, now):
    for each in (pod, *others):
        stopping = deleted(each) and each.node and not ended(each) and now < each.deleted_at
        finishing = ended(each) and kubelet_is_finishing(each, now)
        taken = stopping or finishing
        assert not taken, "gave up a Workload before any name was free"
    for each in others:
        recent = gone(each) and each.started and now < each.deleted_at + _KUEUE_NEEDS
        assert not recent, "lost a Workload just as an heir had stopped"


def _may_succeed(pod):
    unfinished = not (gone(pod) or ended(pod))
    return not pod.traits.serving and (pod.phase == "Succeeded" or unfinished)


def _assert_no_heir_was_near(pod, others, workload, sent):
    stopped = [each for each in (pod, *others) if deleted(each) or ended(each)]
    if workload.reclaimed or any(map(_may_succeed, stopped)):
        return  # kept, it could never be evicted again
    if not others and workload.size == 1:
        return  # no room for an heir, perhaps not even for its name
    present = {each.uid: each for each in (pod, *others)}
    assert workload.owners <= present.keys(), "lost a Workload to a lagging garbage collector"
    for each in others:
        if each.uid in workload.owners:
            unreleased = each.has_finalizer and each.uid not in sent
            assert not unreleased, "lost a Workload before its other owners had made room"
        elif each.has_finalizer and each not in stopped:
            active = [
                p for p in present.values() if p.phase != "Failed" and (p.node or not gone(p))
            ]
            fits = each.traits.role in dict(workload.roles) and not _crowded(each, active, workload)
            assert not fits, "lost a Workload whose heir was waiting for Kueue"
