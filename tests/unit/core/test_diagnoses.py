import re

import pytest
from podfinalizer.core.diagnoses import Diagnosis
from podfinalizer.core.report import Report
from podfinalizer.explain.findings import finding

from podfinalizer.core.model import Group, GroupKey, Usage
from podfinalizer.core.policy import Policy
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.wording import Context
from tests.support.builders import (
    NOW,
    exited,
    failed,
    group,
    running,
    stopping,
    succeeded,
    workload,
)
from tests.support.command import ROOT

LONG_AGO = NOW - 3600
GPUS = (Usage("nvidia.com/gpu", "8"),)


def admitted(size=2, **fields):
    return workload(size, **{"usage": GPUS, "admitted_at": LONG_AGO, **fields})


def gated(name, **fields):
    return running(name, **{"phase": "Pending", "node": "", "gated": True, "total": 2, **fields})


def replica(build, name, controller="replicaset/web-1", **fields):
    fields = {"serving": True, "total": 2, "has_controller": True, **fields}
    return build(name, controller=controller, parent="deployment/web", **fields)


A, B = running("a", total=2), running("b", total=2)
WEB = replica(running, "a"), replica(running, "b")
BATCH_WEB = replica(running, "a", serving=False), replica(running, "b", serving=False)
GONE = failed("b", deleted_at=NOW)
# A group, whether it is in trouble, and its diagnoses.
SITUATIONS = [
    (group(A, B, workload=admitted()), False, ""),
    (group(*WEB, workload=admitted(), replica_sets=(2,)), False, ""),
    (group(A, succeeded("b"), workload=admitted(reclaimed=(("main", 1),))), False, ""),
    (group(A, succeeded("b", deleted_at=LONG_AGO), workload=admitted()), False, ""),
    (group(A, GONE, looked_up=False), True, "workload-unknown"),
    (group(gated("a"), workload=workload(made_for_group=False)), True, "foreign-workload"),
    (group(*BATCH_WEB, workload=admitted()), False, "not-serving"),
    (
        group(BATCH_WEB[0], replica(exited, "b", serving=False), workload=admitted()),
        True,
        "not-serving",
    ),
    (group(*WEB, workload=admitted(), replica_sets=(2, 1)), True, "surge"),
    (group(*WEB, replica(gated, "c", "replicaset/web-2"), workload=admitted()), True, "surge"),
    (group(*WEB, workload=admitted(), replica_sets=(1, 1)), False, ""),
    (group(*WEB, workload=admitted(), replica_sets=(3,)), True, "too-many-pods"),
    (group(A, gated("b"), workload=admitted(reclaimed=(("main", 1),))), True, "reclaimed-place"),
    (
        group(
            BATCH_WEB[0],
            replica(exited, "b", serving=False),
            workload=admitted(reclaimed=(("main", 1),)),
        ),
        True,
        "not-serving reclaimed-place",
    ),
    (group(gated("a")), True, "too-few-pods"),
    (group(gated("a", created_at=NOW)), False, ""),
    (group(WEB[0], workload=admitted()), True, "too-few-pods"),
    (group(A, workload=admitted()), True, "too-few-pods"),
    (group(A, workload=admitted(admitted_at=NOW)), False, ""),
    (group(gated("a"), gated("b")), True, "not-queued"),
    (group(gated("a", fast_admission=True)), True, "not-queued"),
    (group(A, gated("b"), workload=admitted()), True, "kueue-stalled"),
    (group(succeeded("a"), succeeded("b"), workload=admitted()), True, "kueue-stalled"),
    (group(A, gated("b", created_at=NOW), workload=admitted()), False, ""),
    (group(gated("a"), gated("b"), workload=admitted(admitted_at=NOW)), False, ""),
    (group(gated("a"), gated("b"), workload=admitted(remote=True)), False, ""),
    (group(WEB[0], replica(exited, "b"), replica(gated, "c"), workload=admitted()), False, ""),
    (group(workload=admitted()), True, "no-pods"),
    (group(workload=admitted(finished=True)), False, ""),
    (Group(GroupKey("ml", ""), (), single_workloads=(admitted(),)), True, "vanished-pods"),
    (group(A, GONE, workload=admitted()), True, "no-replacement"),
    (group(A, exited("b", deleted_at=LONG_AGO), workload=admitted()), True, "unreleased"),
    (group(A, exited("b"), workload=admitted()), False, ""),
    (group(A, stopping("b", deleted_at=LONG_AGO), workload=admitted()), True, "silent-node"),
    (group(A, exited("b", other_finalizers=("x",)), workload=admitted()), False, "other-finalizer"),
    (group(gated("a"), GONE, workload=workload(2, active=False)), False, "deactivated"),
    (group(stopping("a"), GONE, workload=admitted(eviction="Preempted")), False, "evicted"),
    (group(gated("a"), gated("b"), workload=workload(2)), False, "queued"),
]


def words(situation):
    """All that is said of a group, by diagnosis and by pod."""
    report = Report.of(situation, Policy(), NOW)
    adviser = Adviser(report, Context())
    said = {name: finding(name, adviser) for name in report.diagnoses}
    return said | {v.pod.name: adviser.on(v, [v.pod.name]) for v in report.verdicts}


@pytest.mark.parametrize(("situation", "in_trouble", "names"), SITUATIONS)
def test_each_situation_has_its_diagnosis_and_a_cure(situation, in_trouble, names):
    report = Report.of(situation, Policy(), NOW)
    assert (report.in_trouble, list(report.diagnoses)) == (in_trouble, names.split())
    assert all(words(situation)[name].cure for name in names.split())
    assert in_trouble or not report.booked
    assert not re.search(r"workloads?(?!\.kueue\.x-k8s\.io)\b(?![-])", _commands(situation))


def _commands(situation):
    said = words(situation).values()
    return " ".join(each.command for advice in said for each in (advice, advice.otherwise) if each)


def test_each_diagnosis_has_a_situation_and_a_row_in_the_manual():
    rows = re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    assert (
        {name for *_, names in SITUATIONS for name in names.split()} == set(Diagnosis) <= set(rows)
    )


@pytest.mark.parametrize(
    "situation",
    [
        group(A, succeeded("b"), workload=admitted()),
        group(A, succeeded("b", deleted_at=LONG_AGO), workload=admitted()),
        group(stopping("a"), GONE, workload=admitted(eviction="Preempted")),
        group(BATCH_WEB[0], replica(exited, "b", serving=False), workload=admitted()),
        group(BATCH_WEB[0], replica(failed, "b", serving=False), workload=admitted()),
        group(gated("a"), GONE, workload=workload(made_for_group=False)),
    ],
)
def test_no_cure_ends_a_healthy_group_a_service_or_another_job(situation):
    assert "delete workloads" not in _commands(situation)


def test_a_lost_nodes_cure_says_what_follows():
    for serving, follows in ((False, "held as awaiting-replacement"), (True, "released as serv")):
        pod = stopping("b", deleted_at=LONG_AGO, serving=serving, has_controller=serving)
        assert follows in words(group(A, pod, workload=admitted()))["silent-node"].cure


def test_a_serving_group_is_never_said_to_end_by_itself():
    pod = failed("b", retriable=False, serving=True)
    assert "not retriable" not in words(group(A, pod, workload=admitted()))["b"].why
