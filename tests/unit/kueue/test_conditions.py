import json

import pytest

from podfinalizer.kueue import decode


def progress(*conditions):
    keys = ("type", "status", "reason", "message")
    status = {"conditions": [dict(zip(keys, each, strict=True)) for each in conditions]}
    return decode.workload(json.dumps({"metadata": {}, "status": status}).encode())[1].progress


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
    assert decode.pod(json.dumps(pod).encode(), True)[1].start_problem == "main: ErrImagePull: no"
