"""`preflight --dump`. The campaign has the real Kueue judge the same answers."""

import json

import pytest
import yaml
from click.testing import CliRunner

from podfinalizer.cli import commands
from tests.campaign.submissions import KINDS, manifest
from tests.support.worlds import API, GPU, cluster, configuration, holding, local, waiting

KUEUE = "kueue.x-k8s.io/"
FLAVORS = [{"apiVersion": API, "kind": "ResourceFlavor", "metadata": {"name": n}} for n in "ab"]
HIGH = {
    "apiVersion": API,
    "kind": "WorkloadPriorityClass",
    "metadata": {"name": "high"},
    "value": 9,
}
IDLE = local() + cluster()
FULL = local() + cluster(used=8) + holding("old", 8, kind="Job")


def job(kind="job", gpus=2, size=1, name="train", **labels):
    spec = {"containers": [{"name": "main", "resources": {"limits": {GPU: gpus}}}]}
    labels = {KUEUE + key.replace("_", "-"): value for key, value in labels.items()}
    return manifest(kind, name, {KUEUE + "queue-name": "q"} | labels, spec, size)


@pytest.fixture
def run(tmp_path):
    def run(text, world=IDLE, *flags):
        (tmp_path / "dump").write_text(json.dumps([*world, *FLAVORS, HIGH]))
        (tmp_path / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        files = ("-f", str(tmp_path / "job.yaml"), "--dump", str(tmp_path / "dump"))
        return CliRunner().invoke(commands, ["preflight", *files, "-n", "ml", *flags])

    return run


@pytest.fixture
def answers(run):
    def answers(objects, world=IDLE):
        result = run(yaml.safe_dump_all(json.loads(json.dumps(objects))), world, "-ojson")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)["answers"]

    return answers


def outcome(answers, objects, world=IDLE):
    [answer] = answers(objects, world)
    return answer["answer"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_starts_waits_or_never_starts(answers, kind):
    [answer] = answers(job(kind, size=2))
    assert (answer["answer"], GPU in str(answer["flavors"])) == ("starts", True)
    [answer] = answers(job(kind, size=2), FULL)
    assert (answer["answer"], "the Job ml/old (8)" in answer["why"]) == ("waits", True)
    assert outcome(answers, job(kind, gpus=9)) == "never"
    assert outcome(answers, job(kind, gpus=5, size=2)) == ("starts" if kind == "pod" else "never")


def test_it_takes_the_first_flavor_with_room(answers):
    world = local() + cluster(used=8, quotas={"a": 8, "b": 8})
    assert answers(job(), world)[0]["flavors"] == {"main": {GPU: "b"}}


def preempting(policy="LowerPriority"):
    holders = holding("old", 4, kind="Job", priority=1) + holding("low", 4, kind="Job")
    return local() + cluster(used=8, preemption={"withinClusterQueue": policy}) + holders


def test_it_names_the_fewest_that_it_preempts(answers):
    [answer] = answers(job(priority_class="high"), preempting())
    assert (answer["answer"], answer["preempts"]) == (
        "preempts",
        [{"namespace": "ml", "workload": "pod-low"}],
    )
    assert outcome(answers, job(priority_class="high"), preempting("Never")) == "waits"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [(configuration(), "preempts"), ([], "unknown"), (configuration(fairSharing={}), "unknown")],
)
def test_reclaiming_is_judged_only_where_fair_sharing_is_known_to_be_off(
    answers, settings, expected
):
    own = cluster(cohortName="all", preemption={"reclaimWithinCohort": "Any"})
    guest = cluster("guest", cohortName="all", quotas={"a": 0}, used=8)
    world = local() + own + guest + holding("old", 8, kind="Job", queue="guest") + settings
    assert outcome(answers, job(), world) == expected


def test_each_job_finds_the_quota_that_those_before_it_have_left(answers):
    sweep = [body for name in "abc" for body in job(gpus=4, name=name)]
    assert [answer["answer"] for answer in answers(sweep)] == ["starts", "starts", "waits"]


def test_it_is_behind_the_head_of_a_strict_queue(answers):
    strict = local() + cluster(queueingStrategy="StrictFIFO", used=4) + holding("old", 4)
    assert outcome(answers, job(), strict + waiting(gpus=8)) == "waits"
    assert outcome(answers, job(), strict + waiting(gpus=80)) == "never"
    assert outcome(answers, job(priority_class="high"), strict + waiting(gpus=8)) == "starts"


def test_it_names_the_queues_in_which_it_would_start(answers):
    others = local(name="free", clusterQueue="spare") + local(name="same") + cluster("spare")
    assert answers(job(), FULL + others)[0]["otherQueues"] == ["free"]


def namespaced(kind, **spec):
    return [
        {
            "apiVersion": "v1",
            "kind": kind,
            "metadata": {"name": "x", "namespace": "ml"},
            "spec": spec,
        }
    ]


MISSPELT = [job()[0] | {"metadata": {"name": "train", "labels": {KUEUE + "queuename": "q"}}}]


@pytest.mark.parametrize(
    ("objects", "more", "words"),
    [
        (job(queue_name="qq"), [], "LocalQueue qq does not exist"),
        (job(priority_class="hihg"), [], "set its label kueue.x-k8s.io/priority-class to high"),
        (MISSPELT, [], "queuename is misspelt"),
        (job("jobset"), configuration(), "integration for its kind is off"),
        (
            job(),
            namespaced("LimitRange", limits=[{"type": "Container", "max": {GPU: 1}}]),
            "LimitRange x",
        ),
        (job(size=3), namespaced("ResourceQuota", hard={"pods": 2}), "need 3 pods"),
        (job(), namespaced("ResourceQuota", hard={f"requests.{GPU}": 1}), "allows 1"),
        (job(), namespaced("ResourceQuota", hard={"cpu": 1}), "no requests.cpu"),
        (job("group", size=3)[:2], [], "2 pods, and pod-group-total-count is 3"),
    ],
)
def test_what_makes_a_job_sit_for_ever_is_named_with_no_command_on_the_job(
    answers, objects, more, words
):
    [answer] = answers(objects, IDLE + more)
    assert (answer["answer"], words in json.dumps(answer)) == ("never", True), answer
    assert "train" not in (answer["command"] or "")


def test_a_serving_group_with_a_surge_is_warned_of(answers):
    [deployment] = job("deployment", size=2)
    about_pods = deployment["spec"]["template"]["metadata"]
    about_pods["labels"] |= deployment["metadata"].pop("labels") | {KUEUE + "pod-group-name": "web"}
    about_pods["annotations"] = {KUEUE + "pod-group-total-count": "2"}
    [answer] = answers([deployment])
    assert (answer["owner"], answer["answer"]) == ("Group/web", "starts")
    assert ["pod-group-serving" in text or "maxSurge" in text for text in answer["warnings"]] == [
        True,
        True,
    ]


def test_the_default_queue_counts(answers):
    unlabelled = [job()[0] | {"metadata": {"generateName": "train-"}}]
    [answer] = answers(unlabelled, local(name="default") + cluster(used=8))
    assert (answer["owner"], answer["queue"], answer["answer"]) == (
        "Job/train-",
        "default",
        "waits",
    )
    assert outcome(answers, unlabelled) == "unknown"


def test_another_kind_with_a_queue_is_unknown_and_the_rest_is_passed_over(answers):
    ray = job()[0] | {"apiVersion": "ray.io/v1", "kind": "RayJob"}
    web = job("deployment")[0] | {"metadata": {"name": "web"}}
    [answer] = answers([*namespaced("Service"), web, ray])
    assert (answer["owner"], answer["answer"]) == ("RayJob/train", "unknown")


def test_queues_with_no_status_prove_only_what_can_never_fit(answers):
    pasted = [{key: value for key, value in queue.items() if key != "status"} for queue in IDLE]
    assert [outcome(answers, job(gpus=gpus), pasted) for gpus in (2, 9)] == ["unknown", "never"]


CLEAN = yaml.safe_dump(job()[0])
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": job()}


@pytest.mark.parametrize(
    "text",
    [
        f"---\n# Source: off.yaml\n---\n# Source: job.yaml\n{CLEAN}",
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        yaml.safe_dump(AS_LIST),
        json.dumps(AS_LIST, indent="\t"),
        json.dumps(namespaced("Service")[0]) + "\n" + json.dumps(job()[0]),
    ],
    ids=["helm", "utf-16", "byte order mark", "List", "JSON", "joined JSON"],
)
def test_a_manifest_in_any_form_gets_the_same_answer(run, text):
    assert run(text).stdout == run(CLEAN).stdout
    assert f"It gets 2 {GPU} of the flavor a." in run(text).stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: b\n c: d\n\n", "line 2"),
        ('{"kind":\n "Job",}', "not valid JSON: line 2"),
        (f"# a\n---\n{CLEAN}".replace("parallelism: 1", "parallelism: two"), "line 3 is not valid"),
        (CLEAN.replace("queue-name: q", "queue-name: 7"), "Expected `str`, got `int`"),
        ("kind: Job\n", "apiVersion"),
        ("kind: {{ .Values.kind }}\n", "helm template"),
        ("", "no object at all"),
        (yaml.safe_dump(namespaced("Service")[0]), "only Service"),
    ],
)
def test_a_bad_file_gets_its_line_and_its_cause(run, text, words):
    result = run(text)
    assert (result.exit_code, words in " ".join(result.stderr.split())) == (2, True), result.stderr


def test_explain_points_from_a_manifest_to_preflight(explain, tmp_path):
    for kind in ("job", "pod", "deployment"):
        (file := tmp_path / kind).write_text(json.dumps(job(kind)))
        assert "podfinalizer preflight -f" in " ".join(explain("-f", file).stderr.split())


def test_the_keys_of_an_answer_are_public(answers):
    about = "namespace owner answer queue flavors flavorsByReplica preempts otherQueues warnings"
    assert set(answers(job())[0]) == {*about.split(), "why", "cure", "command", "cost", "otherwise"}


def test_one_unseen_workload_in_a_strict_queue_may_be_ahead(answers):
    [queue] = cluster(queueingStrategy="StrictFIFO")
    queue["status"]["pendingWorkloads"] = 1
    assert outcome(answers, job(), [*local(), queue]) == "unknown"


def test_a_queue_whose_flavor_has_just_been_created_is_not_broken(answers):
    assert outcome(answers, job(), local() + cluster(active=(False, "FlavorNotFound"))) == "starts"


def test_a_job_that_labels_only_its_pods_has_them_queued_if_kueue_queues_pods(answers):
    [body] = job(gpus=8, size=2)
    body["spec"]["template"]["metadata"]["labels"] = body["metadata"].pop("labels")
    assert outcome(answers, [body]) == "starts"
    only_jobs = configuration(integrations={"frameworks": ["batch/job"]})
    assert outcome(answers, [body], IDLE + only_jobs) == "never"


def in_a_runtime_class(kind="job", gpus=2):
    spec = {"containers": [{"resources": {"limits": {GPU: gpus}}}], "runtimeClassName": "kata"}
    return manifest(kind, "train", {KUEUE + "queue-name": "q"}, spec, 1)


def runtime_class(name="kata", **fields):
    metadata = {"name": name}
    return [{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": metadata} | fields]


@pytest.mark.parametrize("kind", KINDS)
def test_the_overhead_of_a_runtime_class_counts(answers, kind):
    kata = runtime_class(overhead={"podFixed": {GPU: 3}})
    half_full = local() + cluster(used=4) + holding("old", 4, kind="Job")
    assert outcome(answers, in_a_runtime_class(kind), half_full + runtime_class()) == "starts"
    assert outcome(answers, in_a_runtime_class(kind), half_full + kata) == "waits"
    assert outcome(answers, kata + in_a_runtime_class(kind), half_full) == "waits"
    assert outcome(answers, in_a_runtime_class(kind, gpus=6), IDLE + kata) == "never"


def test_a_runtime_class_that_is_missing_is_told_from_one_that_was_not_read(answers):
    assert outcome(answers, in_a_runtime_class(), IDLE + runtime_class("other")) == "never"
    assert outcome(answers, in_a_runtime_class()) == "unknown"
    assert outcome(answers, in_a_runtime_class(gpus=9)) == "never"


@pytest.mark.parametrize(("kind", "expected"), [("deployment", "starts"), ("job", "never")])
def test_a_runtime_classes_toleration_reaches_kueue_only_through_a_pod(answers, kind, expected):
    taint = {"key": "kata", "effect": "NoSchedule"}
    spot = {"apiVersion": API, "kind": "ResourceFlavor", "metadata": {"name": "spot"}}
    [queue] = cluster(quotas={"spot": 8})
    world = [*local(), queue, spot | {"spec": {"nodeTaints": [taint]}}]
    world += runtime_class(scheduling={"tolerations": [taint | {"operator": "Exists"}]})
    assert outcome(answers, in_a_runtime_class(kind), world) == expected
