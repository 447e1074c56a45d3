"""A job is found from any of its objects, and is judged with no Workload and once admitted."""

import json

import pytest

from tests.support.worlds import LONG_AGO, cluster, condition, configuration, holding, local

QUEUE = {"kueue.x-k8s.io/queue-name": "q"}
APIS = {"Job": "batch/v1", "CronJob": "batch/v1", "JobSet": "jobset.x-k8s.io/v1alpha2"}


def owner(kind, name, labels=(), above=None, status=None, **spec):
    meta = {"name": name, "namespace": "ml", "creationTimestamp": LONG_AGO, "labels": dict(labels)}
    if above:
        its_kind, _, its_name = above.partition("/")
        meta["ownerReferences"] = [{"kind": its_kind, "name": its_name, "controller": True}]
    return {
        "apiVersion": APIS[kind],
        "kind": kind,
        "metadata": meta,
        "spec": spec,
        "status": status,
    }


def names(ask, items, *subject):
    found = json.loads(ask(items, "-ojson", "--no-workloads", *subject))["diagnoses"]
    return " ".join(entry["name"] + "!" * entry["inTrouble"] for entry in found)


def jobset(phase="Running"):
    pod, workload = holding("set", 8, phase, kind="JobSet")
    pod["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "set-w-0", "controller": True}]
    return [
        pod,
        workload,
        owner("Job", "set-w-0", above="JobSet/set"),
        owner("JobSet", "set", QUEUE),
    ]


@pytest.mark.parametrize("subject", ["set-x", "job/set-w-0", "workload/pod-set"])
def test_each_object_leads_to_the_same_answer(ask, subject):
    assert ask(jobset("Pending"), subject) == ask(jobset("Pending"), "jobset/set")
    assert ask(jobset("Pending"), subject).startswith("JobSet ml/set: in trouble")


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (owner("Job", "j", {"kueue.x-k8s.io/queuename": "q"}), "misspelt. So it runs outside"),
        (owner("Job", "j", suspend=True, template={"metadata": {"labels": QUEUE}}), "pod template"),
        (owner("Job", "j", QUEUE | {"kueue.x-k8s.io/priority-class": "top"}), "top, which may not"),
        (owner("JobSet", "j", QUEUE), "integration for its kind is off"),
    ],
)
def test_an_owner_with_no_workload_is_told_why(ask, job, words):
    text = " ".join(ask([job, *configuration()], "--no-workloads").split())
    assert ("not-queued" in text, words in text) == (True, True), text


def test_an_owner_with_no_label_is_judged_only_when_it_is_asked_about(ask):
    other_queue = {"scheduling.volcano.sh/queue-name": "q"}
    items = [owner("Job", "paused", suspend=True), owner("Job", "plain", other_queue)]
    assert (names(ask, items), names(ask, items, "job/paused")) == ("", "not-queued!")
    assert "Kueue does not queue it" in ask(items, "job/plain")


def test_an_owner_that_has_ended_needs_no_workload(ask):
    status = {"conditions": [condition("Failed", True, "DeadlineExceeded")]}
    items = [owner("Job", "j", QUEUE, status=status)]
    assert "ml/j" not in ask(items)
    assert ask(items, "job/j").startswith("Job ml/j: failed\n  It has failed: DeadlineExceeded.")


def test_a_cron_job_stands_for_its_jobs_that_have_not_ended(ask):
    done = owner("Job", "n-1", QUEUE, "CronJob/n", {"conditions": [condition("Complete", True)]})
    items = [owner("CronJob", "n"), done]
    assert "no Job that has yet to end" in ask(items, "cj/n")
    text = ask([*items, owner("Job", "n-2", QUEUE, "CronJob/n")], "cj/n", "--no-workloads")
    assert ("ml/n-2: in trouble" in text, "n-1" in text) == (True, False)


@pytest.mark.parametrize(("pod_made", "expected"), [("09", "cannot-create!"), ("11", "")])
def test_a_failure_to_create_counts_until_a_pod_has_been_made_since(ask, pod_made, expected):
    pod, workload, *owners = jobset()
    pod["metadata"]["creationTimestamp"] = f"2026-01-05T{pod_made}:00:00Z"
    workload["spec"]["podSets"][0]["count"] = 2
    event = {
        "kind": "Event",
        "metadata": {"name": "e", "namespace": "ml"},
        "involvedObject": {"kind": "Job", "name": "set-w-0"},
        "reason": "FailedCreate",
        "lastTimestamp": LONG_AGO,
    }
    assert names(ask, [pod, workload, event, *owners]) == expected


def test_a_circle_of_owners_ends(ask):
    items = [owner("Job", "a", QUEUE, "JobSet/b"), owner("JobSet", "b", QUEUE, "Job/a"), *jobset()]
    assert names(ask, items) == ""


def test_an_admitted_job_is_told_its_flavors(ask):
    text = " ".join(ask([*jobset(), *local(), *cluster()], "jobset/set").split())
    assert "It has 8 nvidia.com/gpu of the flavor a, in the ClusterQueue pool." in text
