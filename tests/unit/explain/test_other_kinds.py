"""A Job's Workload, or that of any other kind, is judged from itself and its queues."""

import json

import pytest

from tests.support.worlds import API, cluster, condition, first, holding, local, waiting

QUEUES = local() + cluster(used=8)


def job(kind="Job", api="batch/v1", **fields):
    _, workload = waiting("train", **fields)
    workload["metadata"] |= {"name": "wl-train"}
    workload["metadata"]["ownerReferences"][0] |= {"kind": kind, "apiVersion": api}
    return workload


def admitted(*conditions, kind="Job", pods=True, **status):
    pod, workload = holding("train", 8, kind=kind)
    workload["status"]["conditions"] += conditions
    workload["status"] |= status
    return [pod] * pods + [workload]


def named(ask, items):
    found = json.loads(ask(items + QUEUES, "-ojson"))["diagnoses"]
    return " ".join(each["name"] + "!" * each["inTrouble"] for each in found)


@pytest.mark.parametrize(
    ("kind", "typed"),
    [
        ("Job", "job/train"),
        ("Job", "jobs.batch/train"),
        ("Job", "workload/wl-train"),
        ("Job", "workloads.kueue.x-k8s.io/wl-train"),
        ("RayJob", "RayJob/train"),
        ("LeaderWorkerSet", "lws/train"),
        ("SomethingNew", "somethingnews/train"),
    ],
)
def test_it_is_asked_about_by_its_owner(ask, kind, typed):
    items = [job(kind, gpus=80), *waiting("bystander", 80), *QUEUES]
    assert ask(items, typed).startswith(f"{kind} ml/train: in trouble")
    said = json.loads(ask(items, typed, "-ojson"))
    assert [(each["name"], each["owner"]) for each in said["workloads"]] == [
        ("wl-train", f"{kind}/train")
    ]
    assert (said["groups"], said["pods"], len(said["diagnoses"])) == ([], [], 1)


@pytest.mark.parametrize(
    ("typed", "words"),
    [("job/trian", "did you mean 'job/train'"), ("rayjob/x", "no Workload"), ("ml/x", "-n ml x")],
)
def test_a_name_that_is_not_there_is_an_input_error(explain, tmp_path, typed, words):
    (dump := tmp_path / "dump").write_text(json.dumps([job()]))
    result = explain("-f", dump, typed)
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


def test_a_jobs_pod_leads_to_the_job(ask):
    assert ask(admitted(), "train-x") == ask(admitted(), "job/train")


UNREADY, READY = condition("PodsReady", False, "WaitForStart"), condition("PodsReady", True)
STRANGER = {"kind": "Pod", "metadata": {"name": "x", "namespace": "ml"}}
TIMED_OUT = condition("Evicted", True, "PodsReadyTimeout")


def with_status(workload, *conditions):
    return [workload | {"status": {"conditions": list(conditions)}}]


@pytest.mark.parametrize(
    ("items", "names"),
    [
        ([job()], "queued"),
        ([job(gpus=80)], "inadmissible!"),
        ([job(active=False)], "deactivated"),
        (
            with_status(job(active=False), condition("Evicted", True, "DeactivatedDueToX")),
            "deactivated!",
        ),
        (with_status(job(), condition("Finished", True)), ""),
        (with_status(job(), TIMED_OUT, UNREADY), "not-starting!"),
        (with_status(job(), condition("Requeued", False, "Unheard")), "unexplained!"),
        (admitted(), ""),
        (admitted(UNREADY), "not-starting!"),
        (admitted(UNREADY | {"lastTransitionTime": "2999-01-01T00:00:00Z"}), ""),
        (admitted(pods=False), "no-pods!"),
        (admitted(pods=False, clusterName="worker"), ""),
        pytest.param(admitted(READY, pods=False), "", id="a dump of Workloads alone"),
        ([*admitted(READY, pods=False), STRANGER], "no-pods!"),
        ([*admitted(kind="RayJob", pods=False), STRANGER], ""),
        (admitted(kind="RayJob", pods=False) + holding("other", 1), "no-pods!"),
    ],
)
def test_each_state_has_its_diagnosis(ask, items, names):
    assert named(ask, items) == names


def test_an_admitted_one_says_whether_its_pods_were_judged(ask):
    assert "1 pod is running" in ask(admitted(), "job/train")
    untraced = [*admitted(kind="RayJob", pods=False), STRANGER]
    assert "none was judged" in " ".join(ask(untraced, "rayjob/train").split())


def test_a_holder_that_is_in_trouble_is_marked(ask):
    found = first(ask, waiting() + admitted(UNREADY) + QUEUES)
    assert "the Job ml/train (8, in trouble: not-starting)" in found["why"]
    assert found["command"] == "podfinalizer explain job/train -n ml"


@pytest.mark.parametrize(
    ("kind", "names", "command"),
    [
        ("Job", ["gpu"], "kubectl label job.batch/train kueue.x-k8s.io/queue-name=gpu --overwrite"),
        ("Job", ["gpu", "gpus2"], "kubectl get localqueues"),
        ("Job", ["cpu"], "kubectl get localqueues"),
        ("RayJob", ["gpu"], "kubectl get localqueues"),
    ],
)
def test_a_queue_is_named_for_it_only_if_there_is_no_doubt(ask, kind, names, command):
    items = [job(kind, queueName="gpus"), *(local(name=name)[0] for name in names)]
    assert first(ask, items, f"{kind}/train")["command"].startswith(command)


def test_a_prebuilt_workload_is_its_groups_and_not_a_second_subject(ask):
    pod, workload = waiting("g")
    pod["metadata"]["labels"] = dict.fromkeys(
        ("kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/prebuilt-workload-name"), "g"
    )
    owner = {"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "name": "l"}
    workload |= {
        "apiVersion": API,
        "metadata": {"name": "g", "namespace": "ml", "ownerReferences": [owner]},
    }
    found = json.loads(ask([pod, workload, *QUEUES], "-ojson", "lws/l"))
    assert ([each["group"] for each in found["diagnoses"]], found["workloads"]) == (["g"], [])
