import json
import re
import shlex

import pytest

from tests.support import cases
from tests.support.cases import case
from tests.support.command import ROOT

DUMPS = ROOT / "tests/dumps"
K = "kueue.x-k8s.io/"


@pytest.fixture
def save(tmp_path):
    def write(items, name="dump.json"):
        (tmp_path / name).write_text(json.dumps({"kind": "List", "items": items}))
        return tmp_path / name

    return write


def flat(result):
    return " ".join(result.stdout.split())


def booking(name, **usage):
    items = cases.items(case(name))
    assignments = [{"name": role, "resourceUsage": usage} for role in ("one", "two")]
    items[-1]["status"]["admission"] = {"clusterQueue": "gpus", "podSetAssignments": assignments}
    return items


def test_a_hold_has_the_groups_numbers_a_command_and_its_cost(explain):
    text = flat(explain("-f", case("replaced-earliest-first")))
    assert "its role has 2 of 3 pods" in text
    assert (
        "kubectl delete workloads.kueue.x-k8s.io g --wait=false -n replaced-earliest-first" in text
    )
    assert "Cost: the group ends, Kueue deletes its 2 live pods" in text


def test_live_pods_are_one_count_unless_asked_for(explain):
    assert "  live" not in explain("-f", case("last-owner")).stdout
    assert "and 1 live pod" in explain("-f", case("last-owner")).stdout


@pytest.mark.parametrize("argument", ["replacement", "pod/replacement"])
def test_one_pod_is_shown_with_its_group(explain, argument):
    text = explain(argument, "-f", case("last-owner"), "-f", case("cancelled")).stdout
    assert "held: last-owner" in text
    assert "  live" in text
    assert "cancelled" not in text


@pytest.mark.parametrize(
    ("argument", "cause"), [("nobody", "no pod 'nobody'"), ("job/a", "no Workload")]
)
def test_a_pod_that_is_not_there_is_an_input_error(explain, argument, cause):
    result = explain(argument, "-f", case("cancelled"))
    assert result.exit_code == 2
    assert cause in result.stderr


def test_namespaces_narrow_a_dump(explain):
    result = explain("-f", case("last-owner"), "-f", case("cancelled"), "-n", "cancelled", "-ojson")
    assert cases.given(json.loads(result.stdout)) == cases.answers(case("cancelled"))


def test_quota_is_totalled_over_stuck_groups_but_not_finished_ones(explain, save):
    gpus = {"nvidia.com/gpu": "4"}
    items = booking("abandoned-default", **gpus, cpu="250m", memory="512Mi")
    items += booking("last-owner", **gpus, cpu="no quantity", pods="1e999999999")
    items += booking("workload-finished", **gpus)
    text = explain("-f", save(items)).stdout
    assert "16 nvidia.com/gpu held by 2 stuck groups\n" in text
    assert "(queue team, ClusterQueue gpus)" in " ".join(text.split())
    total = json.loads(explain("-f", save(items), "-o", "json").stdout)["quota"]
    assert total == {"nvidia.com/gpu": "16", "cpu": "0.5", "memory": "1Gi"}


def test_a_running_group_with_a_finished_pod_wastes_no_quota(explain, save):
    items = booking("last-owner", cpu="1")
    del items[0]["metadata"]["deletionTimestamp"]
    items[0]["status"]["phase"] = "Succeeded"
    items[1]["spec"].pop("schedulingGates", None)
    items[1]["status"]["phase"] = "Running"
    items[-1]["spec"]["podSets"][0]["count"] = 2
    assert json.loads(explain("-f", save(items), "-o", "json").stdout)["quota"] == {}


def test_it_points_out_what_it_cannot_mend(explain, save):
    assert "another finalizer: example.com/a, example.com/b" in flat(
        explain("-f", case("single-pods"))
    )
    assert "kubectl describe node node-1" in flat(explain("-f", case("evicted-serving")))
    alone = explain("-f", save(booking("last-owner", cpu="1")[-1:]))
    assert "reserves quota and has no pods" in flat(alone)
    assert "left out" in alone.stderr


def test_no_cure_deletes_a_foreign_workload(explain, save):
    text = flat(explain("-f", save(booking("foreign-workload", cpu="1"))))
    assert "kubectl delete pod done" in text
    assert "workloads.kueue" not in text
    assert "cpu" not in text


def test_a_pod_that_cannot_be_replaced_is_not_told_to_wait_for_one(explain, save):
    items = cases.items(case("name-in-annotation"))
    items[0]["metadata"]["annotations"][K + "role-hash"] = "odd"
    text = flat(explain("-f", save(items)))
    assert "no pod can replace" in text
    assert "new pod" not in text


def test_a_dump_with_no_workload_at_all_is_not_taken_at_its_word(explain):
    text = flat(explain("-f", case("statefulset-orphan")))
    assert "held: workload-unknown" in text
    assert "--no-workloads" in text
    assert "kubectl get pods,workloads" in text


def test_commands_are_quoted_and_name_the_chosen_context(explain):
    result = explain("-f", case("deactivated"), "--context", "prod; x", "-o", "json")
    words = shlex.split(json.loads(result.stdout)["pods"][1]["command"])
    assert words[:2] == ["podfinalizer", "release"]
    assert words[-3:] == ["-n", "deactivated", "--context=prod; x"]


@pytest.mark.parametrize("output", ["table", "json"])
def test_text_from_the_cluster_is_neither_markup_nor_an_escape(explain, save, output):
    items = cases.items(case("name-in-annotation"))
    nasty = "[red]x[/]\x1b[2J\n\x9b\u202e"
    items[0]["metadata"]["annotations"][K + "role-hash"] = nasty
    items[0]["metadata"]["name"] = nasty
    text = explain("-f", save(items), "-o", output, color=True, env={"NO_COLOR": "1"}).stdout
    assert "[red]x[/]" in text
    assert text.replace("\n", "").isprintable()


def test_color_is_for_terminals_only(explain):
    assert "\x1b[" in explain("-f", case("cancelled"), color=True, env={"NO_COLOR": None}).stdout
    assert "\x1b[" not in explain("-f", case("cancelled")).stdout


def test_a_pod_without_the_finalizer_is_not_said_to_be_like_all_others(explain, save):
    items = cases.items(case("last-owner"))
    for pod in items[:2]:
        del pod["metadata"]["finalizers"]
    text = flat(explain("failed", "-f", save(items), "-f", case("cancelled")))
    assert "Pod failed does not have Kueue's finalizer" in text
    assert "No pod has" not in text


def test_a_group_or_a_node_narrows_the_answer(explain, save):
    items = cases.items(case("drained"))
    for pod in items[:-1]:
        pod["spec"]["nodeName"] = "draining"
    files = ("-f", save(items), "-f", case("single-pods"))
    for flags in (["--node", "draining"], ["--group", "g"]):
        found = json.loads(explain(*files, *flags, "-ojson").stdout)
        assert cases.given(found) == cases.answers(case("drained"))
    deleting = sorted(i["metadata"]["name"] for i in items if "deletionTimestamp" in i["metadata"])
    assert f"finalizer on {', '.join(deleting)}." in flat(explain(*files, "--node=draining"))
    assert "no pod at all" in explain(*files, "--node=misspelt").stderr
    assert explain(*files, "--group=misspelt").exit_code == 2


def test_stuck_leaves_out_what_is_held_and_fine(explain):
    files = ("-f", DUMPS / "deactivated-batch.yaml", "-f", DUMPS / "name-is-taken.yaml")
    assert "lab/lone: waiting" in explain(*files).stdout
    text = explain(*files, "--stuck").stdout
    assert ("lab/finetune: in trouble" in text, "lab/lone" in text) == (True, False)


@pytest.mark.parametrize(
    ("name", "in_order", "never"),
    [
        ("deactivated-batch", ["Workload is deactivated", "create new pods"], "reactivate"),
        (
            "name-is-taken",
            ["podfinalizer/same-name", "podfinalizer release", "delete work"],
            "abandoned",
        ),
        ("not-retriable", ["not retriable", "a new pod like it"], "no pod can"),
        ("reclaimed", ["8 nvidia.com/gpu held"], "32"),
        ("single-finished", ["its Workload has finished"], "yet to finish"),
        (
            "statefulset-reclaimed",
            ["not-serving", "reclaimed-place", "held: counted"],
            "1 pod to rel",
        ),
        ("vanished-pods", ["5 nvidia.com/gpu", *(f"7d9-{n}" for n in range(5)), "delete"], "7d9-z"),
    ],
)
def test_each_dump_gets_the_answer_at_its_top(explain, name, in_order, never):
    result = explain("-f", DUMPS / f"{name}.yaml")
    assert re.search(".*".join(map(re.escape, in_order)), flat(result))
    assert (never in flat(result), result.stderr) == (False, "")


def test_pods_that_were_pasted_without_their_spec_are_refused(explain):
    result = explain("-f", DUMPS / "cut-after-metadata.yaml")
    assert (result.exit_code, "lab/solve-1 has no `spec`" in result.stderr) == (2, True)
