import json

import pytest

from podfinalizer.kueue import decode

FLAVORS = "couldn't assign flavors to pod set "
TOO_LARGE = "insufficient quota for cpu in flavor a, request (9) > maximum capacity (1)"
IN_USE = "insufficient unused quota for cpu in flavor b, 1 more needed"


def progress(*conditions):
    keys = ("type", "status", "reason", "message")
    status = {"conditions": [dict(zip(keys, each, strict=True)) for each in conditions]}
    return decode.workload(json.dumps({"metadata": {}, "status": status}).encode())[1].progress


@pytest.mark.parametrize(
    ("reason", "message", "never"),
    [
        ("Inadmissible", "ClusterQueue a is inactive", True),
        ("NoMatchingFlavor", "", True),
        ("WaitingForQuota", TOO_LARGE, False),
        ("Pending", f"{FLAVORS}x: {TOO_LARGE}, untolerated taint in flavor b", True),
        ("Pending", f"{FLAVORS}x: {TOO_LARGE}, {IN_USE}", False),
        ("Pending", f"{FLAVORS}x: {IN_USE}; {FLAVORS}y: {TOO_LARGE}", True),
        ("Pending", f"{FLAVORS}x: {TOO_LARGE * 20}, {IN_USE}", False),
        ("Pending", "Preempted to accommodate a workload", False),
    ],
)
def test_it_never_fits_only_if_some_pod_set_has_no_flavor_to_wait_for(reason, message, never):
    assert progress(("QuotaReserved", "False", reason, message)).inadmissible == never


@pytest.mark.parametrize(
    ("last", "unready", "expected"),
    [
        ("Exceeded the PodsReady timeout ml/g", "WaitForStart", True),
        ("Exceeded the PodsReady timeout ml/g", "WaitForRecovery", False),
        ("Preempted", "WaitForStart", False),
    ],
)
def test_a_timeout_is_remembered_through_a_readmission(last, unready, expected):
    evicted = ("Evicted", "False", "QuotaReserved", f"Previously: {last}")
    assert progress(evicted, ("PodsReady", "False", unready, "")).timed_out == expected


def test_multikueues_copies_are_known_by_its_label():
    copy = json.dumps({"metadata": {"labels": {"kueue.x-k8s.io/multikueue-origin": "m"}}}).encode()
    assert (decode.pod(copy, True)[1].traits.copied, decode.workload(copy)[1].copied) == (
        True,
        True,
    )


def test_a_pending_pod_has_its_kubelets_reason():
    waiting = {"name": "main", "state": {"waiting": {"reason": "ErrImagePull", "message": "no"}}}
    pod = {"metadata": {}, "status": {"phase": "Pending", "containerStatuses": [waiting]}}
    assert decode.pod(json.dumps(pod).encode(), True)[1].hindrance == "main: ErrImagePull: no"
