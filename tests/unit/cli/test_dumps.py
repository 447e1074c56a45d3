"""Each dump gets the answer at its top."""

import gzip
import json
import re

import pytest
import yaml

from tests.support import cases
from tests.support.command import ROOT

DUMPS = ROOT / "tests/dumps"
LABELLED = [path for path in sorted(DUMPS.rglob("*.yaml")) if "\n# trouble:" in path.read_text()]
ASKED = [path for path in sorted(DUMPS.glob("*.yaml")) if "\n# ask:" in path.read_text()]
*PODS, WORKLOAD = ITEMS = cases.items(cases.case("last-owner"))
META = {"name": "x", "namespace": "ml"}
JOB = {"apiVersion": "batch/v1", "kind": "Job", "metadata": META}
QUEUE = {"apiVersion": WORKLOAD["apiVersion"], "kind": "ClusterQueue", "metadata": {"name": "q"}}
WEB = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": META}


def listing(items, kind="List", **metadata):
    return json.dumps({"kind": kind, "apiVersion": "v1", "metadata": metadata, "items": items})


def snake_case(value):
    if isinstance(value, dict):
        return {re.sub("([A-Z])", r"_\1", k).lower(): snake_case(v) for k, v in value.items()}
    return list(map(snake_case, value)) if isinstance(value, list) else value


@pytest.fixture
def given(explain, tmp_path):
    def given(*contents, flags=()):
        for number, content in enumerate(contents):
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / str(number)).write_bytes(data)
        return explain("-ojson", *flags, *(f"-f{tmp_path / str(n)}" for n in range(len(contents))))

    return given


@pytest.mark.parametrize("path", LABELLED, ids=lambda path: path.stem)
def test_each_gets_its_diagnosis(explain, path):
    answer = dict(re.findall(r"^# (\w+): (.*)", path.read_text(), re.MULTILINE))
    found = json.loads(explain("-f", path, "--no-workloads", "-ojson").stdout)["diagnoses"]

    def is_about(each):
        owner = (each["owner"] or "").rpartition("/")[2]
        names = filter(None, (each["group"], each["pod"], owner, *each["workloads"]))
        return any(name.startswith(answer["about"]) for name in names)

    found = list(filter(is_about, found)) if "about" in answer else found
    assert found or "about" not in answer
    assert not re.search(answer.get("avoids", "(?!)"), json.dumps(found))
    troubles = [each["name"] for each in found if each["inTrouble"]]
    assert "unexplained" not in troubles
    assert troubles if answer["trouble"] == "any" else answer["trouble"] in (troubles or ["none"])
    said = [each for each in found if each["inTrouble"] or not troubles]
    assert answer.get("says", "") in json.dumps(said)
    assert not any(re.search(answer.get("never", "(?!)"), each["command"] or "") for each in found)


@pytest.mark.parametrize("path", ASKED, ids=lambda path: path.stem)
def test_each_question_gets_its_answer(explain, path):
    answer = dict(re.findall(r"^# (\w+): (.*)", path.read_text(), re.MULTILINE))
    text = explain("-f", path, "--no-workloads", *answer["ask"].split()).stdout
    assert answer["says"].lower() in " ".join(text.lower().split())
    assert not re.search(answer["avoids"], text)


def test_a_statefulset_is_scaled_back_up_only_once_its_status_is_at_zero(explain):
    said = explain("-f", DUMPS / "statefulset-out-of-sync.yaml", "-ojson").stdout
    assert re.search(r"--replicas=0.*\{\.status\.replicas\}=0.*--replicas=4", said)


def test_a_reactivation_removes_the_very_condition_that_would_undo_it(explain):
    said = explain("-f", DUMPS / "campaign/deactivated-twice.yaml").stdout
    assert '{"op":"remove","path":"/status/conditions/4"}' in said


def test_abandoned_after_names_the_pod_that_it_waits_for(explain):
    text = explain("-f", DUMPS / "evicted-gang-undeleted.yaml", "--abandoned-after=1h").stdout
    assert "abandoned-after waits for t-1 to be deleted" in " ".join(text.split())


def test_a_replicaset_that_fails_to_delete_pods_does_not_fail_to_create_them(given):
    dump = (DUMPS / "cannot-create.yaml").read_text().replace("FailedCreate", "FailedDelete")
    assert json.loads(given(dump, flags=["--no-workloads"]).stdout)["diagnoses"] == []


def test_a_variant_workload_is_no_group_of_its_own(given):
    parent = {"apiVersion": WORKLOAD["apiVersion"], "kind": "Workload", "name": "g", "uid": "1"}
    meta = WORKLOAD["metadata"] | {"name": "g-variant", "ownerReferences": [parent]}
    booked = {"podSetAssignments": [{"name": "main", "resourceUsage": {"cpu": "1"}}]}
    variant = WORKLOAD | {"metadata": meta, "status": {"admission": booked}}
    assert "g-variant" not in given(listing([*ITEMS, variant])).stdout


def test_brief_has_a_line_for_each_group_and_the_most_quota_first(explain):
    names = ("waits-for-quota", "missing-queue", "reclaimed", "name-is-taken")
    text = explain("--brief", *(f"-f{DUMPS / name}.yaml" for name in names)).stdout
    rows = [line.split(maxsplit=5) for line in text.splitlines()[1:]]
    assert [(*row[2:4], row[5]) for row in rows] == [
        ("trouble", "no-replacement", "16 nvidia.com/gpu"),
        ("trouble", "no-replacement", "8 nvidia.com/gpu"),
        ("trouble", "inadmissible", "-"),
        ("waiting", "queued", "0.03 cpu"),
    ]
    assert (rows[0][:2], rows[0][4][-1] in "hd") == (["lab", "finetune"], True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            listing(PODS, "PodList", **{"continue": "x", "resourceVersion": "7"}),
            "metadata.continue",
        ),
        (json.dumps(snake_case(json.loads(listing(PODS, "PodList")))), "snake_case"),
        (listing(snake_case(PODS)), "snake_case"),
        (listing([JOB]), "no pod and no Workload, only Job"),
        (listing([{"apiVersion": "v1", "kind": "Node", "metadata": META}]), "only Node"),
        (listing([PODS[0] | {"status": {"phase": 7}}]), r"Pod last-owner/failed .*\.status\.phase"),
        (listing([WORKLOAD | {"spec": {"active": "maybe"}}]), r"Workload .*\.spec\.active"),
        (listing([*ITEMS, QUEUE | {"spec": {"cohortName": 7}}]), r"ClusterQueue q .*cohortName"),
        (listing([*ITEMS, WEB | {"spec": {"replicas": "two"}}]), r"Deployment ml/x .*replicas"),
        (listing([{"metadata": META}], "PartialObjectMetadataList"), "only the objects' metadata"),
        (listing([*PODS, WORKLOAD | {"spec": None, "status": None}]), "only its metadata"),
        (gzip.compress(listing(ITEMS).encode()), "gzip"),
        (f"Warning: v1beta1 is deprecated\n{listing(ITEMS)}", "warning from kubectl"),
        ("\n".join(json.dumps({"type": "ADDED", "object": pod}) for pod in PODS), "watch events"),
        (f"{listing(PODS)}\n==== START logs for container a of pod ml/a ====\n", "cluster-info"),
        (yaml.safe_dump(PODS[0] | {"metadata": {"generateName": "a-"}}), "manifest"),
    ],
    ids=lambda value: value[:20] if len(value) < 40 else "",
)
def test_what_cannot_be_used_is_refused_with_its_true_cause(given, content, cause):
    result = given(content)
    assert (result.exit_code, bool(re.search(cause, result.stderr))) == (2, True), result.stderr
    assert "it is cut short:" not in result.stderr


def test_all_the_pages_of_a_list_and_files_joined_with_their_marks_are_the_clean_dump(given):
    clean = cases.given(json.loads(given(listing(ITEMS)).stdout))
    first = listing(PODS[:1], "PodList", **{"continue": "x", "resourceVersion": "7"})
    pages = first, listing(PODS[1:], "PodList", resourceVersion="7"), listing([WORKLOAD])
    joined = [b"".join(page.encode(form) for page in pages) for form in ("utf-8-sig", "utf-16")]
    for contents in (pages, joined[:1], joined[1:]):
        assert cases.given(json.loads(given(*contents).stdout)) == clean


@pytest.mark.parametrize(
    ("pattern", "edit"),
    [
        (r"(?m)^(\W*kind: )(Pod|Workload|\w+Queue|List)$", lambda it: it[1] + it[2].lower()),
        (r"(?m)^(\W*kind: (Pod|Workload))$", r"\1s"),
        (r"(?m)(: )(\d+)$", r'\1"\2"'),
        (r"(?m)(: )(true|false)$", r'\1"\2"'),
        (r"apiVersion: kueue\.x-k8s\.io/", "apiVersion: "),
    ],
    ids=["lower case", "plural", "quoted numbers", "quoted truths", "no API group"],
)
@pytest.mark.parametrize("name", ["succeeded-pod-starts-eviction-clock", "head-job-never-fits"])
def test_a_dump_that_was_typed_loosely_is_read_as_meant(given, name, pattern, edit):
    def meant(text):
        result = given(text)
        found = json.loads(result.stdout)["diagnoses"]
        return result.stderr, [(each["name"], each["why"], each["workloads"]) for each in found]

    *_, clean = parts = (DUMPS / f"{name}.yaml").read_text().partition("\nitems:")
    # Only the objects' own kinds, and not those in their references.
    lines = (
        re.sub(pattern, edit, it) if "  kind" not in it[2:] else it for it in clean.split("\n")
    )
    loose = "".join(parts[:2]) + "\n".join(lines)
    assert loose != "".join(parts)
    assert meant(loose) == meant("".join(parts))


def test_the_workloads_of_another_namespace_prove_nothing(given):
    dump = listing([*PODS, WORKLOAD | {"metadata": WORKLOAD["metadata"] | {"namespace": "other"}}])
    result = given(dump)
    assert cases.given(json.loads(result.stdout))["failed"] == "hold workload-unknown"
    assert "none of the namespace last-owner" in result.stderr
    complete = json.loads(given(dump, flags=["--no-workloads"]).stdout)
    assert cases.given(complete)["failed"] == "release no-workload"
