"""`explain` and the controller read the queues, as far as they may."""

import json

import pytest

from podfinalizer.sandbox import objects, wait_for
from podfinalizer.sandbox.objects import condition
from tests.support.command import podfinalizer, tuned
from tests.support.stage import ALL_RULES, Stage, await_access, token_for

HASTY = tuned(
    explain__status__PATIENCE=0,
    monitoring__notices__SETTLING=0,
    monitoring__inspector__PERIOD=0.2,
    monitoring__inspector__QUEUES_LAST=0.2,
)


def explain(stage, *flags, kubeconfig=None):
    flags = ("explain", "-ojson", "-n", stage.namespace, *flags)
    result = podfinalizer(*flags, KUBECONFIG=kubeconfig or stage.plane.kubeconfig)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def neighbour(stage, plane):
    """Another team in the same queue. Its stuck group reserves quota, and another waits ahead."""
    other = Stage(plane, f"{stage.namespace}-other")
    for each in (stage, other):
        each.add_queue(stage.namespace, gpus=8, queueingStrategy="StrictFIFO")
    other.add_group("a", "b", group="secret-holder", serving=False)
    booked = {"status": {"admission": {"clusterQueue": stage.namespace}}}
    other.client.patch("workloads", other.namespace, "secret-holder", booked, "status")
    other.kubelet.fail(other.namespace, "a", seconds_ago=600)
    used = [{"name": "any", "resources": [{"name": "nvidia.com/gpu", "total": 8}]}]
    full = {"status": {"flavorsReservation": used}}
    other.client.patch("clusterqueues", "", stage.namespace, full, "status")
    other.add_waiting("secret-first", priority=1)
    stage.add_waiting("mine")
    return other


def test_an_administrator_sees_who_is_ahead_and_who_is_stuck_in_other_namespaces(stage, neighbour):
    said = explain(stage)
    [found] = said["diagnoses"]
    assert (found["name"], found["state"], said["waiting"]["groups"]) == ("queued", "waiting", 1)
    assert f"The group {neighbour.namespace}/secret-first is first" in found["why"]
    assert "secret-holder (8, in trouble: no-replacement)" in found["why"]
    assert (
        found["command"] == f"podfinalizer explain --group=secret-holder -n {neighbour.namespace}"
    )


@pytest.mark.usefixtures("neighbour")
def test_a_team_gets_what_it_may_read_and_is_told_what_it_may_not(stage, tmp_path):
    client, name = stage.client, {"metadata": {"name": "team"}}
    client.create("serviceaccounts", stage.namespace, name)
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    client.create("roles", stage.namespace, name | {"rules": [rule]})
    subject = {"kind": "ServiceAccount", "name": "team", "namespace": stage.namespace}
    binding = {"roleRef": {"kind": "Role", "name": "team"}, "subjects": [subject]}
    client.create("rolebindings", stage.namespace, name | binding)
    user = f"system:serviceaccount:{stage.namespace}:team"
    await_access(client, user, stage.namespace, "", "pods", "list", True)
    token = {"token": token_for(client, stage.namespace, "team")}
    said = explain(stage, kubeconfig=stage.plane.write_kubeconfig(tmp_path / "config", token))
    why = said["diagnoses"][0]["why"]
    assert (f"in the ClusterQueue {stage.namespace}" in why, "secret" in str(said)) == (True, False)
    assert "whether it can start is not known" in why
    assert "you may not read ClusterQueues" in str(said["warnings"])


def test_the_requests_do_not_grow_with_the_groups(stage, proxy):
    stage.add_queue(stage.namespace, gpus=8)
    counts = []
    for groups in (range(2), range(2, 20)):
        for number in groups:
            stage.add_waiting(f"g{number}")
            stage.add_orphaned(f"orphan{number}")
        proxy.requests.clear()
        explain(stage, kubeconfig=proxy.kubeconfig)
        counts.append(sum("continue" not in each["query"] for each in proxy.requests))
    assert counts[0] == counts[1]


def test_a_list_of_queues_that_is_not_found_is_no_all_clear(stage, proxy):
    stage.add_queue(stage.namespace, gpus=8)
    stage.add_waiting("g")
    proxy.inject(lambda it: it.answer(404), when=lambda it: "/clusterqueues" in it.path)
    result = podfinalizer("explain", "-n", stage.namespace, KUBECONFIG=proxy.kubeconfig)
    assert (result.returncode, "cannot read ClusterQueues" in result.stderr) == (1, True)
    assert "No group is in trouble" not in result.stdout


@pytest.mark.parametrize("command", [["explain"], ["check"], ["release", "--dry-run", "b"]])
def test_a_list_that_expires_midway_starts_afresh(stage, proxy, command):
    stage.add_single("a", "b")
    proxy.inject(lambda it: it.answer(410), 1, lambda it: "continue" in it.query, resource="pods")
    paged = tuned(kube__watch__PAGE_SIZE=1)
    flags = (*command, "-n", stage.namespace)
    result = podfinalizer(*flags, program=paged, KUBECONFIG=proxy.kubeconfig)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(proxy.seen(resource="pods", query={"limit": "1"})) > 1


@pytest.mark.parametrize("may_read_queues", [True, False])
def test_the_controller_agrees_with_explain_or_else_goes_by_kueues_word(
    stage, run, tmp_path, may_read_queues
):
    stage.add_queue(stage.namespace, gpus=8)
    stage.add_waiting("g")
    stale = condition("QuotaReserved", "Inadmissible", False, 600) | {"message": "is inactive"}
    stage.client.patch(
        "workloads", stage.namespace, "g", {"status": {"conditions": [stale]}}, "status"
    )
    kubeconfig = None if may_read_queues else stage.kubeconfig_with(ALL_RULES, tmp_path)
    controller = run(program=HASTY, kubeconfig=kubeconfig)
    if may_read_queues:
        controller.await_metric("groups_diagnosed", 1, diagnosis="queued")
        assert (controller.metric("groups_in_trouble"), stage.events()) == (0, [])
        stage.client.delete("localqueues", stage.namespace, objects.QUEUE)
    controller.await_metric("groups_in_trouble", 1, diagnosis="inadmissible")
    [event, *_] = wait_for(stage.events, "the Event")
    assert ("does not exist" if may_read_queues else "last message") in event["message"]
