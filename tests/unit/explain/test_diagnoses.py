import re

import pytest

from podfinalizer.core.policy import Policy
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.cures import HOLD_THE_LAUNCHER, end_the_group
from podfinalizer.explain.job import Job, JobKind, plainly_runs
from podfinalizer.explain.report import Report, diagnose
from podfinalizer.explain.stages import DIAGNOSES
from podfinalizer.explain.wording import Commands
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.nodes import Node
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.workloads import Progress, ResourceUsage
from tests.support.builders import (
    NOW,
    exited,
    failed,
    job,
    running,
    stopping,
    succeeded,
    workload,
)
from tests.support.command import ROOT

LONG_AGO = NOW - 3600
GPUS = (ResourceUsage("nvidia.com/gpu", "8"),)
TWO_ROLES = (("main", 1), ("other", 2))


def admitted(size=2, **fields):
    return workload(size, **{"usage": GPUS, "holds_quota": True, "admitted_at": LONG_AGO, **fields})


def says(kind, holds=True, reason="", since=LONG_AGO, **fields):
    return Progress((Condition(kind, holds, reason, since=since),), **fields)


def recovering(since):
    return says("PodsReady", False, "WaitForRecovery", since)


def pending(name, **fields):
    return running(name, **{"phase": "Pending", "node": "", "total": 2, **fields})


def gated(name, **fields):
    return pending(name, **{"gated": True, **fields})


def replica(build, name, controller="replicaset/web-1", **fields):
    fields = {"serving": True, "total": 2, "has_controller": True, **fields}
    return build(name, controller=controller, parent="deployment/web", **fields)


def ordinal(build, name, **fields):
    owner = dict.fromkeys(("controller", "parent"), "statefulset/db")
    return build(name, **{"serving": True, "total": 2, "of_statefulset": True, **owner, **fields})


def web(wants, *sets, **fields):
    """The Deployment, and a ReplicaSet for each of these counts."""
    made = (
        Owner("ml", f"replicaset/web-{n}", "g", count, deployment="deployment/web", revision=str(n))
        for n, count in enumerate(sets or [wants], 1)
    )
    return Owner("ml", "deployment/web", "g", wants, **fields), *made


def db(wants, group="g", **fields):
    return (Owner("ml", "statefulset/db", group, wants, **fields),)


A, B = running("a", total=2), running("b", total=2)
GATED = gated("a"), gated("b")
WEB = replica(running, "a"), replica(running, "b")
BATCH_WEB = replica(running, "a", serving=False), replica(running, "b", serving=False)
GONE, LONG_GONE = failed("b", deleted_at=NOW), failed("b", deleted_at=LONG_AGO)
HANGS = stopping("b", deleted_at=LONG_AGO)
RESIZED = WEB[0], replica(gated, "c", "replicaset/web-2", role="bigger")
MIXED = ordinal(running, "db-0"), *(replica(running, name, role="other") for name in "ab")
RECLAIMED = admitted(reclaimed=(("main", 1),))
REFUSAL = Condition("ReplicaFailure", True, "FailedCreate", "exceeded quota", LONG_AGO)
JUST_EVICTED = {"eviction": "Preempted", "progress": says("Evicted", since=NOW)}
LONG_EVICTED = {"eviction": "Preempted", "progress": says("Evicted")}
UNREADY = running("b", total=2, unready=True)
REMADE = gated("a", created_at=NOW), gated("b", created_at=NOW)
LOST_READINESS = {
    "eviction": "PodsReadyTimeout",
    "progress": says("Evicted", timed_out=True, timeout_cause="WaitForRecovery"),
}
NAMES_TAKEN = ordinal(running, "db-0"), ordinal(failed, "db-1", failed_at=LONG_AGO, deleted_at=NOW)
# Each is a group and its diagnoses, with a ! for each that is trouble.
SITUATIONS = {
    "a batch group that runs": (job(A, B, workload=admitted()), ""),
    "a Deployment that runs": (job(*WEB, workload=admitted(), owners=web(2)), ""),
    "a success that gave its quota back": (job(A, succeeded("b"), workload=RECLAIMED), ""),
    "a deleted success that still counts": (
        job(A, succeeded("b", deleted_at=LONG_AGO), workload=admitted()),
        "",
    ),
    "a finished group": (
        job(succeeded("a", has_finalizer=False), workload=admitted(1, finished=True)),
        "",
    ),
    "an exited pod that nobody has released": (
        job(A, exited("b", deleted_at=LONG_AGO), workload=admitted()),
        "unreleased!",
    ),
    "a pod that has just exited": (job(A, exited("b"), workload=admitted()), ""),
    "a pod in its grace period": (job(A, stopping("b"), workload=admitted()), ""),
    "a stopping pod on a node that is not Ready": (
        job(A, stopping("b"), workload=admitted(), nodes=(Node("node-1", "Unknown"),)),
        "silent-node!",
    ),
    "a stopping pod on a missing node": (
        job(A, HANGS, workload=admitted(), nodes=(Node("node-1"),)),
        "silent-node!",
    ),
    "a pod that hangs on a Ready node": (
        job(A, HANGS, workload=admitted(), nodes=(Node("node-1", "True"),)),
        "will-not-stop!",
    ),
    "a pod that hangs on an unread node": (job(A, HANGS, workload=admitted()), "will-not-stop!"),
    "an exited pod with another finalizer": (
        job(A, exited("b", other_finalizers=("x",)), workload=admitted()),
        "other-finalizer",
    ),
    "a running Deployment that is not marked serving": (
        job(*BATCH_WEB, workload=admitted()),
        "not-serving",
    ),
    "such a Deployment with a Failed pod": (
        job(BATCH_WEB[0], replica(failed, "b", serving=False), workload=admitted()),
        "not-serving!",
    ),
    "a StatefulSet of one": (
        job(ordinal(running, "db-0", total=1), workload=admitted(1)),
        "group-of-one",
    ),
    "a prebuilt StatefulSet of one": (
        job(ordinal(running, "db-0", total=1, prebuilt=True), workload=admitted(1)),
        "",
    ),
    "a Deployment of one": (job(replica(running, "a", total=1), workload=admitted(1)), ""),
    "a surge that its ReplicaSets show": (
        job(*WEB, workload=admitted(), owners=web(2, 2, 1)),
        "surge!",
    ),
    "a surge that its pods show": (
        job(*WEB, replica(gated, "c", "replicaset/web-2"), workload=admitted()),
        "surge!",
    ),
    "a rollout with no surge": (
        job(
            WEB[0],
            replica(running, "b", "replicaset/web-2"),
            workload=admitted(),
            owners=web(2, 1, 1),
        ),
        "",
    ),
    "a Deployment that was scaled up": (
        job(*WEB, workload=admitted(), owners=web(3)),
        "too-many-pods!",
    ),
    "half a group, for long": (job(gated("a")), "too-few-pods!"),
    "half a group, just created": (job(gated("a", created_at=NOW)), "too-few-pods"),
    "a Deployment that was scaled down": (
        job(WEB[0], workload=admitted(), owners=web(1)),
        "too-few-pods!",
    ),
    "an admitted group that has long lacked a pod": (job(A, workload=admitted()), "too-few-pods!"),
    "a group that was just admitted and lacks a pod": (
        job(A, workload=admitted(admitted_at=NOW)),
        "",
    ),
    "the first pod under fast admission": (
        job(ordinal(gated, "db-0", fast_admission=True), workload=workload(2)),
        "queued",
    ),
    "the first pod of a prebuilt group": (
        job(ordinal(pending, "db-0", prebuilt=True), workload=admitted(admitted_at=NOW - 300)),
        "",
    ),
    "a Deployment that can create no pod": (job(owners=web(2, failure=REFUSAL)), "cannot-create!"),
    "a Deployment that can create only one pod": (
        job(WEB[0], workload=admitted(), owners=web(2, failure=REFUSAL)),
        "cannot-create!",
    ),
    "a rollout to another role": (
        job(*RESIZED, workload=admitted(), owners=web(2, 1, 1)),
        "role-mismatch!",
    ),
    "a new role under a deactivated Workload": (
        job(
            ordinal(gated, "db-0", role="bigger"),
            ordinal(failed, "db-1", deleted_at=LONG_AGO),
            workload=workload(2, "db-1", active=False),
            owners=db(2),
        ),
        "deactivated",
    ),
    "owners that want other counts by role": (
        job(*MIXED[:2], workload=admitted(roles=TWO_ROLES), owners=db(2) + web(1)),
        "role-mismatch!",
    ),
    "a Workload that was made in mid-rollout": (
        job(
            WEB[0],
            replica(gated, "c", "replicaset/web-2", role="other"),
            workload=admitted(roles=TWO_ROLES),
            owners=web(3, 2, 1),
        ),
        "role-mismatch!",
    ),
    "a deactivated Deployment that is not marked serving": (
        job(replica(failed, "b", serving=False), workload=workload(active=False)),
        "not-serving deactivated",
    ),
    "a reclaimed pod that has vanished": (
        job(A, gated("b"), workload=RECLAIMED),
        "reclaimed-place!",
    ),
    "a reclaimed pod whose name is needed": (
        job(A, succeeded("b", deleted_at=NOW, same_name=True), workload=RECLAIMED),
        "reclaimed-place!",
    ),
    "a reclaimed replica": (
        job(BATCH_WEB[0], replica(exited, "b", serving=False), workload=RECLAIMED),
        "not-serving! reclaimed-place!",
    ),
    "a pod that has just failed": (job(A, GONE, workload=admitted()), "no-replacement"),
    "a pod that failed long ago": (job(A, LONG_GONE, workload=admitted()), "no-replacement!"),
    "an evicted group that got no new pods": (
        job(failed("a"), LONG_GONE, workload=workload(2, **LONG_EVICTED)),
        "no-replacement!",
    ),
    "a Deployment that lacks a pod": (
        job(WEB[0], workload=admitted(), owners=web(2)),
        "no-replacement!",
    ),
    "a Succeeded replica that blocks its place": (
        job(WEB[0], replica(succeeded, "b"), replica(gated, "c"), workload=admitted()),
        "no-replacement!",
    ),
    "a MultiKueue copy that has no pods yet": (job(workload=workload(copied=True)), "queued"),
    "a gone pod whose Workload is unknown": (job(A, GONE, looked_up=False), "workload-unknown!"),
    "gated pods whose Workload is unknown": (job(*GATED, looked_up=False), "workload-unknown!"),
    "another job's Workload of the group's name": (
        job(gated("a"), workload=workload(made_for_group=False)),
        "foreign-workload!",
    ),
    "an admitted Workload with no pods": (job(workload=admitted()), "no-pods!"),
    "a finished Workload with no pods": (job(workload=admitted(finished=True)), ""),
    "a StatefulSet's Workload at no replicas": (job(workload=workload(has_other_owners=True)), ""),
    "the Workload of a single pod that has vanished": (
        Job(JobKind.LEAKED_WORKLOADS, "ml", workloads=(admitted(),)),
        "vanished-pods!",
    ),
    "gated pods with no Workload": (job(*GATED), "not-queued!"),
    "a fast-admission pod with no Workload": (job(gated("a", fast_admission=True)), "not-queued!"),
    "a single pod with no Workload": (job(gated("a", group=""), from_cache=False), "not-queued!"),
    "a single pod in the controller's cache": (job(gated("a", group="")), ""),
    "gated pods under a finished Workload": (
        job(*GATED, workload=workload(2, finished=True)),
        "finished-workload!",
    ),
    "a deleted Workload that keeps its finalizer": (
        job(
            workload=workload(deleting=True, progress=Progress(deleted_at=LONG_AGO, in_use_index=1))
        ),
        "leftover-workload!",
    ),
    "a group that a person has deactivated": (
        job(gated("a"), LONG_GONE, workload=workload(2, active=False)),
        "deactivated",
    ),
    "a group that Kueue has deactivated": (
        job(
            *GATED,
            workload=workload(2, active=False, progress=says("Evicted", True, "DeactivatedDueToX")),
        ),
        "deactivated!",
    ),
    "a group that Kueue calls inadmissible": (
        job(*GATED, workload=workload(2, progress=says("QuotaReserved", False, "Inadmissible"))),
        "inadmissible!",
    ),
    "a group that waits": (job(*GATED, workload=workload(2)), "queued"),
    "an evicted group that waits again": (
        job(*GATED, workload=workload(2, **LONG_EVICTED)),
        "queued",
    ),
    "a group that is being evicted": (
        job(stopping("a"), GONE, workload=admitted(**JUST_EVICTED)),
        "evicted",
    ),
    "a group that awaits a check": (
        job(*GATED, workload=admitted(admitted_at=None, progress=Progress(awaited_checks=("c",)))),
        "admission-check",
    ),
    "an admitted pod that stays gated": (job(A, gated("b"), workload=admitted()), "kueue-stalled!"),
    "successes whose Workload does not finish": (
        job(succeeded("a"), succeeded("b"), workload=admitted()),
        "kueue-stalled!",
    ),
    "running pods under an evicted Workload": (
        job(A, B, workload=admitted(**LONG_EVICTED)),
        "kueue-stalled!",
    ),
    "an evicted Workload that keeps its quota": (
        job(*GATED, workload=admitted(**LONG_EVICTED)),
        "kueue-stalled!",
    ),
    "a whole group that Kueue takes for short": (
        job(*GATED, workload=workload(2, progress=says("WaitingForReplacementPods"))),
        "kueue-stalled!",
    ),
    "a new pod that is still gated": (job(A, gated("b", created_at=NOW), workload=admitted()), ""),
    "a group that was just admitted": (job(*GATED, workload=admitted(admitted_at=NOW)), ""),
    "a group that runs on a MultiKueue worker": (
        job(*(running(n, gated=True, started=True) for n in "ab"), workload=admitted(remote=True)),
        "",
    ),
    "a group that does not start on a MultiKueue worker": (
        job(*GATED, workload=admitted(remote=True)),
        "not-starting!",
    ),
    "a pod behind another gate": (
        job(A, pending("b", other_gates=("a.b/c",)), workload=admitted()),
        "other-gate!",
    ),
    "a pod that has long been Pending": (
        job(A, pending("b"), workload=admitted()),
        "not-starting!",
    ),
    "a pod that has been Pending for five minutes": (
        job(A, pending("b", created_at=NOW - 300), workload=admitted()),
        "",
    ),
    "a pod in the phase Unknown": (
        job(A, running("b", phase="Unknown"), workload=admitted(roles=(("main", None),))),
        "not-starting!",
    ),
    "a success that Kueue takes for unready": (
        job(A, succeeded("b"), workload=admitted(progress=recovering(NOW))),
        "not-ready!",
    ),
    "a pod that has just become unready": (
        job(A, UNREADY, workload=admitted(progress=recovering(NOW))),
        "not-ready",
    ),
    "a pod that has long been unready": (
        job(A, UNREADY, workload=admitted(progress=recovering(LONG_AGO))),
        "not-ready!",
    ),
    "an unready pod that Kueue does not mind": (job(A, UNREADY, workload=admitted()), ""),
    "a group that was evicted for losing readiness": (
        job(*REMADE, workload=workload(2, **LOST_READINESS)),
        "not-ready!",
    ),
    "a stuck pod that keeps its successor's name": (
        job(*NAMES_TAKEN, workload=admitted(progress=says("WaitingForReplacementPods"))),
        "",
    ),
    "ungated pods with no Workload": (job(pending("a"), pending("b")), "unexplained!"),
}


def named(situation):
    report = Report.of(situation, Policy(), NOW)
    return " ".join(name + "!" * (name in report.troubles) for name in report.diagnoses)


def words(situation):
    """All that is said of a group, by diagnosis and by pod."""
    report = Report.of(situation, Policy(), NOW)
    adviser = Adviser(report, Commands())
    said = {name: report.advice(name, Commands()) for name in report.diagnoses}
    return said | {v.pod.name: adviser.on(v, [v.pod.name]) for v in report.verdicts}


@pytest.mark.parametrize(("situation", "names"), SITUATIONS.values(), ids=SITUATIONS)
def test_each_situation_has_its_diagnosis_and_a_cure(situation, names):
    assert named(situation) == names
    assert all(words(situation)[name.rstrip("!")].cure for name in names.split())
    report = Report.of(situation, Policy(), NOW)
    assert "!" in names or not report.stuck_quota
    assert (report.state == "trouble") == ("!" in names)
    is_over = report.status.has_ended or not report.status.sees_the_workload
    assert report.state != "fine" or report.status.runs_whole or is_over
    assert (
        report.state == "trouble"
        or "delete workloads" not in _commands(situation)
        or not report.status.active
    )
    assert not (plainly_runs(situation) and diagnose(report.status))
    assert not re.search(r"workloads?(?!\.kueue\.x-k8s\.io)\b(?![-])", _commands(situation))


def _commands(situation):
    said = words(situation).values()
    return " ".join(each.command for advice in said for each in (advice, advice.otherwise) if each)


def test_each_diagnosis_has_a_situation_and_its_row_in_the_manual():
    rows = re.findall(
        r"^\|[^|]*\| `([\w-]+)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M
    )
    assert rows == list(DIAGNOSES)
    seen = {name.rstrip("!") for _, names in SITUATIONS.values() for name in names.split()}
    assert seen | {"waits-on-itself", "blocked"} == set(rows)  # see test_queues.py for those


@pytest.mark.parametrize(
    ("pods", "name"),
    [
        ([pending(name, created_at=NOW) for name in "ab"], "not-starting!"),
        ([pending(name, created_at=NOW, other_gates=("a.b/c",)) for name in "ab"], "other-gate!"),
        (GATED, "kueue-stalled!"),
        (RESIZED, "role-mismatch!"),
        ([failed("a", deleted_at=NOW), LONG_GONE], "no-replacement!"),
    ],
)
def test_trouble_keeps_its_name_through_an_eviction_and_a_readmission(pods, name):
    evicted = says("Evicted", True, "PodsReadyTimeout", NOW, timed_out=True)
    readmitted = says("Evicted", False, since=NOW - 20, timed_out=True)
    assert (
        named(job(*pods, workload=workload(2, eviction="PodsReadyTimeout", progress=evicted)))
        == name
    )
    assert named(job(*pods, workload=admitted(admitted_at=NOW - 20, progress=readmitted))) == name


@pytest.mark.parametrize(
    ("owners", "pods", "command"),
    [
        (db(1) + web(3), MIXED, "kubectl scale deployment/web --replicas=2 -n ml"),
        (db(3) + web(2), MIXED, "kubectl scale statefulset/db --replicas=1 -n ml"),
        (db(1) + web(1), MIXED[:2], "kubectl scale deployment/web --replicas=2 -n ml"),
        (db(0) + web(2), MIXED[1:], "kubectl scale statefulset/db --replicas=1 -n ml"),
    ],
)
def test_the_owner_that_has_strayed_gets_its_own_count_back(owners, pods, command):
    [advice, *_] = words(job(*pods, workload=admitted(roles=TWO_ROLES), owners=owners)).values()
    assert advice.command == command


def test_a_rollback_names_the_revision_that_fits_and_a_restart_keeps_each_count():
    advice = words(job(*RESIZED, workload=admitted(), owners=web(2, 1, 1)))["role-mismatch"]
    assert advice.command == "kubectl rollout undo deployment/web --to-revision=1 -n ml"
    assert re.findall(r"replicas=(\d)", advice.otherwise.command) == ["0", "2"]
    evicted = job(replica(gated, "a"), RESIZED[1], workload=workload(2), owners=web(2, 1, 1))
    assert "undo" not in _commands(evicted)


@pytest.mark.parametrize(
    ("owners", "traits"),
    [((), {}), (db(3, controller="app/db"), {}), (db(3, "other"), {}), (db(3), {"prebuilt": True})],
    ids=["count unknown", "has a controller", "makes other groups", "prebuilt"],
)
@pytest.mark.parametrize("last", [{}, {"role": "bigger"}, None])
def test_no_cure_scales_an_owner_that_is_not_the_groups_own_to_change(owners, traits, last):
    pods = [ordinal(running, "db-0", **traits)]
    pods += [] if last is None else [ordinal(gated, f"db-{n}", **traits, **last) for n in (1, 2)]
    situation = job(*pods, workload=admitted(), owners=owners)
    assert "!" in named(situation)
    assert not re.search("kubectl (scale|patch|rollout undo)", _commands(situation))


@pytest.mark.parametrize("situation", [job(*GATED), job(*GATED, workload=admitted())])
def test_a_kueue_that_owes_a_step_is_restarted_only_after_a_look_at_its_log(situation):
    [advice, *_] = words(situation).values()
    while advice.otherwise.otherwise:
        advice = advice.otherwise
    assert advice.command.startswith("kubectl logs deployment/kueue-controller-manager")
    assert advice.otherwise.command.startswith("kubectl rollout restart deployment/kueue-")


def test_a_prebuilt_groups_template_is_not_patched():
    situation = job(
        ordinal(running, "db-0", serving=False, prebuilt=True), workload=admitted(1), owners=db(1)
    )
    assert (named(situation), "patch" in _commands(situation)) == ("not-serving", False)


@pytest.mark.parametrize("ready", ["True", "False", "Unknown", "", None])
def test_only_a_node_that_is_silent_is_first_offered_for_deletion(ready):
    nodes = () if ready is None else (Node("node-1", ready),)
    [advice, *_] = words(job(A, HANGS, workload=admitted(), nodes=nodes)).values()
    assert ("delete node" in advice.command) == (ready == "Unknown")


@pytest.mark.parametrize("active", [True, False])
def test_what_kueue_has_deactivated_needs_more_than_spec_active(active):
    progress = says("Requeued", False, "DeactivatedDueToRequeuingLimitExceeded")
    situation = job(*GATED, workload=workload(2, active=active, progress=progress))
    assert named(situation) == "deactivated!"
    assert re.search('status.*conditions/0/reason.*&&.*"active":true', _commands(situation))


def test_on_a_multikueue_worker_the_cure_is_the_managers():
    situation = job(*GATED, workload=workload(2, finished=True, copied=True))
    assert (
        _commands(situation).strip(),
        "manager" in words(situation)["finished-workload"].cure,
    ) == ("", True)


def test_the_sweep_that_is_advised_keeps_the_flags_that_were_explained():
    situation = job(A, exited("b", deleted_at=LONG_AGO), workload=admitted())
    report = Report.of(situation, Policy(frozenset({"drained"}), 90), NOW)
    command = report.advice("unreleased", Commands()).command
    assert command == "podfinalizer --once --disable-rule=drained --abandoned-after=90s -n ml"


@pytest.mark.parametrize(
    "situation",
    [
        job(A, succeeded("b"), workload=admitted()),
        job(A, succeeded("b", deleted_at=LONG_AGO), workload=admitted()),
        job(stopping("a"), GONE, workload=admitted(**JUST_EVICTED)),
        job(BATCH_WEB[0], replica(failed, "b", serving=False), workload=admitted()),
        job(gated("a"), GONE, workload=workload(made_for_group=False)),
    ],
)
def test_no_cure_ends_a_healthy_group_a_service_or_another_job(situation):
    assert "delete workloads" not in _commands(situation)


def test_a_lost_nodes_cure_says_what_follows():
    for serving, follows in ((False, "held as awaiting-replacement"), (True, "released as serv")):
        pod = stopping("b", deleted_at=LONG_AGO, serving=serving, has_controller=serving)
        situation = job(A, pod, workload=admitted(), nodes=(Node("node-1", "Unknown"),))
        assert follows in words(situation)["silent-node"].cure


def test_a_serving_group_is_never_said_to_end_by_itself():
    pod = failed("b", retriable=False, serving=True)
    assert "not retriable" not in words(job(A, pod, workload=admitted()))["b"].why


@pytest.mark.parametrize(
    ("pod", "warned"),
    [
        (running("a"), True),
        (succeeded("a", deleted_at=NOW, in_grace_period=True), True),
        (succeeded("a"), False),
        (running("a", serving=True), True),
        (succeeded("a", serving=True, deleted_at=NOW, in_grace_period=True), True),
        (failed("a", serving=True, deleted_at=NOW, in_grace_period=True), False),
        (gated("a"), False),
    ],
)
def test_ending_a_group_warns_of_a_pod_that_could_linger_into_the_next(pod, warned):
    status = Report.of(job(pod, workload=admitted()), Policy(), NOW).status
    assert (HOLD_THE_LAUNCHER in end_the_group(status, Commands()).cost) == warned
