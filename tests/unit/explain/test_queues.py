"""What the queues prove of a group that has no quota, and whom it waits behind."""

import json

import pytest

from tests.support import cases
from tests.support.command import ROOT
from tests.support.worlds import (
    AFFINITY,
    BUSY,
    GPU,
    LONG_AGO,
    ROLE,
    TAINT,
    cluster,
    condition,
    first,
    holding,
    local,
    too_large,
    waiting,
)

SMALL, TWO = {"quotas": {"a": 4}}, {"quotas": {"a": 8, "b": 8}}
IN_COHORT = {"cohortName": "c", **SMALL}
COHORT = cluster("c", "Cohort", quotas={})
UNSELECTED = "workload namespace doesn't match ClusterQueue selector"
INACTIVE = (False, "ClusterQueueIsInactive")


@pytest.mark.parametrize(
    ("queues", "said", "never"),
    [
        (cluster(), None, False),
        (cluster(**SMALL), None, True),
        (cluster(quotas={"a": 4, "b": 4}), None, True),
        (cluster(quotas={"a": 4, "b": 8}), ROLE + too_large("a"), False),
        pytest.param(cluster(), ROLE + too_large("a"), False, id="the quota has grown since"),
        (cluster(**TWO), ROLE + TAINT, False),
        (cluster(**TWO), f"{ROLE}{TAINT}, {BUSY}", False),
        (cluster(**TWO), f"{ROLE}{AFFINITY}, {TAINT}", True),
        (cluster(quotas={"a": 4, "b": 8}), ROLE + AFFINITY, True),
        (cluster(), ROLE + "resource cpu unavailable in ClusterQueue", True),
        (cluster(), f"{ROLE}resource {GPU} unavailable in ClusterQueue", False),
        (cluster(), UNSELECTED, False),
        (cluster(namespaceSelector={"matchLabels": {"team": "a"}}), UNSELECTED, True),
        pytest.param(cluster(**IN_COHORT), None, False, id="lenders that were not read"),
        (cluster(**IN_COHORT), ROLE + too_large("a"), True),
        (cluster(**IN_COHORT, limits={"borrowingLimit": 3}), None, True),
        (cluster(**IN_COHORT) + cluster("other", **IN_COHORT), ROLE + too_large("a"), False),
        (cluster(**IN_COHORT) + cluster("other", **IN_COHORT) + COHORT, None, False),
        (cluster(**IN_COHORT) + cluster("c", "Cohort", **SMALL), None, False),
        (cluster(**IN_COHORT) + cluster("other", **SMALL) + COHORT, None, True),
        (
            cluster(**IN_COHORT) + cluster("o", **IN_COHORT, limits={"lendingLimit": 3}) + COHORT,
            None,
            True,
        ),
        (
            cluster(**IN_COHORT)
            + cluster("c", "Cohort", quotas={}, parentName="top")
            + cluster("other", cohortName="top"),
            None,
            False,
        ),
        (cluster(active=(False, "FlavorNotFound")), None, True),
        (cluster(active=(False, "Stopped"), stopPolicy="HoldAndDrain"), None, False),
        ([], ROLE + too_large("a"), True),
        ([], f"{ROLE}{too_large('a')}, {AFFINITY}", True),
        ([], f"{ROLE}{too_large('a')}, {BUSY}", False),
        ([], f"{ROLE}{AFFINITY}, {TAINT}", False),
        ([], "Preempted to accommodate a workload", False),
    ],
)
def test_it_never_fits_only_if_that_is_proved(ask, queues, said, never):
    found = first(ask, waiting(said=said) + local() + queues)
    assert found["name"] in (["inadmissible"] if never else ["queued", "kueue-stalled"])
    assert queues or "could not be read" in found["why"]
    assert queues or "none is needed" not in found["cure"]


@pytest.mark.parametrize(
    ("queues", "reason", "state", "words"),
    [
        (local(name="other"), "Pending", "trouble", "LocalQueue q does not exist"),
        (local(active=(False, "ClusterQueueDoesNotExist")), "Pending", "trouble", "pool, which"),
        (local(active=INACTIVE), "Inadmissible", "trouble", "either on Hold or broken"),
        (local(active=INACTIVE), "Suspended", "trouble", "either on Hold or broken"),
        (local(stopPolicy="Hold"), "Inadmissible", "waiting", "LocalQueue q on Hold"),
        (local(), "Inadmissible", "waiting", "is not known"),
        ([], "Inadmissible", "trouble", "last message"),
        ([], "ExceedsMaxQuota", "trouble", "last message"),
        ([], "Suspended", "trouble", "on Hold or broken"),
    ],
)
def test_the_queue_itself_says_whether_it_runs(ask, queues, reason, state, words):
    found = first(ask, waiting(said="", reason=reason) + queues)
    assert (found["state"], words in found["why"]) == (state, True)


def test_a_check_that_stays_in_retry_is_trouble_only_past_its_backoff(ask):
    for seconds, name in ((60, "inadmissible"), (10**9, "admission-check")):
        items = waiting() + local() + cluster()
        check = {"name": "c", "state": "Retry", "lastTransitionTime": LONG_AGO}
        items[1]["status"]["admissionChecks"] = [check | {"requeueAfterSeconds": seconds}]
        assert first(ask, items)["name"] == name


def test_the_line_is_in_kueues_order_across_namespaces(ask):
    def at(minute):
        return f"2026-01-05T10:0{minute}:00Z"

    timed_out = waiting("timed-out", at=at(0))
    timed_out[1]["status"]["conditions"] = [
        condition("Evicted", True, "PodsReadyTimeout", at=at(9))
    ]
    items = [
        *waiting("w", at=at(5)),
        *waiting("older", at=at(1), namespace="other"),
        *waiting("urgent", at=at(8), priority=10, namespace="other"),
        *waiting("younger", at=at(6)),
        *waiting("paused", at=at(0), active=False),
        *timed_out,
        *local(),
        *local("other"),
        *cluster(queueingStrategy="StrictFIFO", used=8),
    ]
    why = first(ask, items, "w", "-nml")["why"]
    assert (
        "2 Workloads are ahead of it, and the queue is StrictFIFO. The pod other/urgent is" in why
    )
    assert "ahead" not in first(ask, items, "urgent")["why"]
    summary = json.loads(ask(items, "-ojson", "-nother"))["waiting"]
    assert summary == {"groups": 2, "quota": {GPU: "16"}}
    assert f"2 groups are waiting, for 16 {GPU}." in ask(items, "-nother")


def test_those_that_book_the_most_are_named_and_the_stuck_are_marked(ask):
    holders = [each for n in range(4) for each in holding(f"fine-{n}", 3)]
    holders += holding("train", 4, kind="Job") + holding("stuck", 1, "Pending")
    found = first(ask, waiting() + holders + local() + cluster(quotas={"a": 20}, used=17))
    assert f"It needs 8 {GPU} of the flavor a, and the queue can get 3 now." in found["why"]
    assert "reserved by the Job ml/train (4), the pod ml/fine-0 (3), " in found["why"]
    assert "the pod ml/stuck (1, in trouble: not-starting)" in found["why"]
    assert found["command"] == "podfinalizer explain stuck -n ml"


@pytest.mark.parametrize(
    ("others", "queue", "name"),
    [
        ([], {}, "waits-on-itself"),
        (holding("bystander", 1), {}, "queued"),
        ([], {"cohortName": "c"}, "queued"),
        pytest.param([], {"used": 9}, "queued", id="a holder that is not seen"),
    ],
)
def test_an_executor_waits_on_its_driver_only_if_nobody_else_can_make_room(
    ask, others, queue, name
):
    executor = waiting(gpus=1)
    executor[0]["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": "driver"}]
    items = executor + holding("driver", 8) + others + local() + cluster(**{"used": 8, **queue})
    assert first(ask, items)["name"] == name


def test_a_pod_with_no_workload_shows_kueues_event_and_is_named(ask):
    def event(reporter, message):
        found = {"kind": "Event", "metadata": {"name": message, "namespace": "ml"}}
        return found | {
            "involvedObject": {"uid": "w"},
            "message": message,
            "source": {"component": reporter},
        }

    items = [waiting()[0], event("pod-kueue-controller", "no such class"), event("other", "noise")]
    text = " ".join(ask(items).split())
    assert ("Pod ml/w: in trouble" in text, "no such class" in text, "noise" in text) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(("restarts", "state"), [(1, "fine"), (9, "trouble")])
def test_a_pod_that_crashes_in_a_loop_is_not_starting(ask, restarts, state):
    items = holding("w", 1)
    crashing = {"restartCount": restarts, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    items[0]["status"] |= {
        "conditions": [condition("Ready", False)],
        "containerStatuses": [crashing],
    }
    assert json.loads(ask(items, "-ojson"))["pods"][0]["state"] == state


def test_an_owner_can_be_asked_about(ask):
    items = cases.items(ROOT / "tests/dumps/statefulset-out-of-sync.yaml")
    assert "statefulset-store" in ask(items, "sts/store")
    assert "statefulset-store" not in ask(items, "deploy/web")


def test_a_row_agrees_with_its_groups_diagnosis(explain):
    text = explain("-f", ROOT / "tests/dumps/will-not-stop.yaml", "--no-workloads").stdout
    assert ("wait for its kubelet" in text, "see will-not-stop above" in text) == (False, True)
