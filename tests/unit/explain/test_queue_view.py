"""`explain clusterqueue/NAME` and `localqueue/NAME`."""

import json

import pytest

from podfinalizer.explain.rights import Permission, needed_by
from tests.support.worlds import GPU, cluster, first, holding, local, waiting

WORLD = [
    *local(),
    *local("other"),
    *cluster(cohortName="all", used=2),
    *cluster("guest", cohortName="all", quotas={"a": 1}, used=5),
    *cluster("all", kind="Cohort", quotas={}),
    *holding("mine", 2, kind="Job"),
    *holding("theirs", 5, kind="Job", queue="guest"),
    *waiting("w", 4),
    *waiting("urgent", 80, namespace="other", priority=5),
]


def test_a_cluster_queue_shows_its_quota_its_holders_and_its_line(ask):
    [queue] = json.loads(ask(WORLD, "cq/pool", "-ojson"))["queues"]
    amounts = {"nominal": "8", "used": "2", "borrowed": "0", "lent": "4", "available": "2"}
    assert queue["quotas"] == [{"flavor": "a", "resource": GPU, **amounts}]
    assert [(held["owner"], held["clusterQueue"]) for held in queue["holders"]] == [
        ("Job/theirs", "guest"),
        ("Job/mine", "pool"),
    ]
    line = [(entry["place"], entry["owner"], entry["waitsFor"]) for entry in queue["waiting"]]
    assert line == [(1, "Pod/urgent", "inadmissible"), (2, "Pod/w", "quota")]
    assert json.loads(ask(WORLD, "cq/guest", "-ojson"))["queues"][0]["quotas"][0]["borrowed"] == "4"


def test_a_local_queue_shows_its_own_jobs_at_their_places(ask):
    text = ask(WORLD, "localqueue/q", "-n", "ml")
    assert text.startswith("LocalQueue ml/q, in the ClusterQueue pool: BestEffortFIFO")
    assert ("2  pod ml/w" in text, "urgent" in text) == (True, False)


def test_a_long_line_fits_on_one_screen(ask):
    many = [found for number in range(99) for found in waiting(f"w{number}", 1)]
    assert ask(WORLD + many, "clusterqueue/pool").count("\n") <= 24


def test_a_job_is_told_its_place_unless_kueue_orders_by_usage(ask):
    assert "It is number 2 of 2 in line" in first(ask, WORLD)["why"]
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    by_usage = WORLD + cluster(cohortName="all", used=8, admissionScope=scope)
    assert "its place is not known" in first(ask, by_usage)["why"]
    assert "cannot be seen" in " ".join(ask(by_usage, "cq/pool").split())


def test_a_misspelt_queue_gets_a_suggestion(explain, tmp_path):
    (dump := tmp_path / "dump").write_text(json.dumps(WORLD))
    result = explain("-f", dump, "cq/pooll")
    assert (result.exit_code, "'pool'" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command", "needs"),
    [
        ("", []),
        ("podfinalizer check -n ml", []),
        (
            "kubectl describe clusterqueues.kueue.x-k8s.io q",
            [("get", "kueue.x-k8s.io", "clusterqueues", "")],
        ),
        ("kubectl label job.batch/a x=y -n ml", [("patch", "batch", "jobs", "ml")]),
        ("kubectl rollout restart deployment/k -n k", [("patch", "apps", "deployments", "k")]),
        ("kubectl logs deployment/k -n k | grep -F -- ml | tail", [("list", "", "pods", "k")]),
        (
            "kubectl delete pod a -n ml && kubectl wait --for=delete pod/a -n ml",
            [("delete", "", "pods", "ml"), ("get", "", "pods", "ml")],
        ),
        ("podfinalizer release a -n ml", [("patch", "", "pods", "ml")]),
    ],
)
def test_what_a_command_needs(command, needs):
    assert list(needed_by(command)) == [Permission(*need) for need in needs]
