from collections import Counter

import pytest
from msgspec.structs import replace

from podfinalizer.core.policy import Policy
from podfinalizer.explain.job import Job
from podfinalizer.explain.report import Report
from podfinalizer.kube.errors import ApiError
from podfinalizer.monitoring import events, notices
from podfinalizer.monitoring.totals import Totals
from podfinalizer.objects.workloads import ResourceUsage
from tests.support.builders import NOW, exited, failed, group, running, workload

NASTY = "x\x1b[2J\u202e"


def lacking(name="g", namespace="ml", stopped=NOW, **fields):
    pods = running("a", group=name), failed("b", group=name, deleted_at=stopped)
    its = workload(2, holds_quota=True, **fields)
    return group(*(replace(pod, namespace=namespace) for pod in pods), workload=its)


class Passes:
    def __init__(self, wanted=True):
        self.events, self.last = [], set()
        self.notices = notices.Notices(self.events.append, lambda: wanted)

    def at(self, seconds, *groups):
        """The Events of one pass."""
        self.events.clear()
        for key in self.last - {each.key for each in groups}:
            self.notices.consider(key, None)
        for each in groups:
            self.notices.consider(
                each.key, Report.of(Job.of(each, from_cache=True), Policy(), NOW + seconds)
            )
        self.last = {each.key for each in groups}
        self.notices.send(NOW + seconds)
        return self.events[:]


def test_it_comes_once_the_trouble_has_lasted_and_again_before_it_expires():
    passes = Passes()
    told = {t: found for t in range(0, 3700, 10) if (found := passes.at(t, lacking()))}
    assert list(told) == [130, 1930]
    [event] = told[130]
    assert (event.reason, event.warning, event.pod.name) == ("GroupInTrouble", True, "b")
    assert event.note.startswith("no-replacement: The group waits for a pod")
    assert event.note.endswith("podfinalizer explain --group=g -n ml")


def test_a_dry_run_or_a_standby_tells_nobody():
    passes = Passes(wanted=False)
    assert not any(passes.at(seconds, lacking(stopped=0.5)) for seconds in (0, 10, 20))


def test_an_outage_is_told_at_a_bounded_rate_and_namespaces_take_turns():
    groups = [lacking(f"g{n}", stopped=0.5) for n in range(100)] + [lacking("g", "small", 0.5)]
    passes = Passes()
    rounds = [passes.at(seconds, *groups) for seconds in range(0, 100, 10)]
    assert max(map(len, rounds)) == notices.BURST
    assert "small" in {event.pod.namespace for event in rounds[1]}
    assert Counter(e.pod.key for each in rounds for e in each) == Counter(g.key for g in groups)


@pytest.mark.parametrize("still_due", [True, False])
def test_a_refusal_is_told_while_the_pod_is_still_due(still_due):
    pod, passes = exited("b"), Passes()
    passes.notices.refused(pod, ApiError(422, f"ValidatingAdmissionPolicy 'keep' denied {NASTY}"))
    due = group(running("a"), pod, workload=workload(2))
    found = passes.at(0, due) + passes.at(10, *[due] * still_due)
    assert [event.reason for event in found] == ["ReleaseRefused"] * still_due
    notes = [events.body(event, NOW)["note"] for event in found]
    assert all("have keep allow" in note and note.isprintable() for note in notes)


def test_text_from_a_workload_stays_text_in_a_label():
    totals, odd = (
        Totals(),
        lacking(stopped=0.5, usage=(ResourceUsage(NASTY, "1"),), cluster_queue=NASTY),
    )
    totals.put(odd.key, Report.of(Job.of(odd, from_cache=True), Policy(), NOW))
    quota = [series for series in totals.sums if series[0] in ("queue", "namespace")]
    assert ["".join(series).isprintable() for series in quota] == [True] * 2


def test_a_group_over_the_limit_gets_its_turn_once_there_is_room(monkeypatch):
    monkeypatch.setattr(notices, "MOST_TOLD_IN_A_NAMESPACE", 2)
    groups, passes = [lacking(f"g{n}", stopped=0.5) for n in range(3)], Passes()
    assert len(passes.at(0, *groups) + passes.at(10, *groups)) == 2
    assert not passes.notices.has_room_again()
    passes.at(20)
    assert (passes.notices.has_room_again(), passes.notices.has_room_again()) == (True, False)
