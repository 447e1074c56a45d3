"""Kueue's message and the simulation check each other, and neither guesses."""

import copy
import json

import pytest

from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy
from podfinalizer.explain.context import ClusterContext
from podfinalizer.explain.job import Job
from podfinalizer.explain.report import Report
from podfinalizer.kueue import decode, queues
from podfinalizer.objects.queues import Queues
from podfinalizer.scheduling import fit
from podfinalizer.scheduling.backlog import Backlog
from tests.support.worlds import (
    API,
    GPU,
    ROLE,
    cluster,
    configuration,
    first,
    holding,
    kueue,
    local,
    too_large,
    waiting,
)

BUSY = f"{ROLE}insufficient unused quota for {GPU} in flavor a, 1 more needed"
NO_CPU = f"{ROLE}resource cpu unavailable in ClusterQueue"
FULL = local() + cluster(used=8) + holding("old", 8)
IDLE = local() + cluster()


def asking(resources, counted=False, name="w", **fields):
    pod, workload = waiting(name, **fields)
    [role] = workload["spec"]["podSets"]
    role["template"]["spec"]["containers"] = [{"resources": {"requests": resources}}]
    if counted:
        workload["status"]["resourceRequests"] = [{"name": "main", "resources": resources}]
    return [pod, workload]


def edited(queues, at):
    writes = [{"manager": "kubectl", "time": at}]
    return [queue | {"metadata": queue["metadata"] | {"managedFields": writes}} for queue in queues]


@pytest.mark.parametrize(
    ("said", "world", "name", "words"),
    [
        (ROLE + too_large("a", 9, 8), FULL, "inadmissible", "at most 8"),
        (BUSY, FULL, "queued", "By Kueue's word it only waits"),
        (BUSY, local() + edited(cluster(used=8), "2026-01-01T00:00:00Z"), "queued", "Kueue's word"),
        (BUSY, local() + edited(cluster(used=8), "2026-02-01T00:00:00Z"), "inadmissible", "1 more"),
        (BUSY.replace(GPU, "cpu"), FULL, "inadmissible", "unused quota for cpu"),
        (BUSY.replace("flavor a", "flavor z"), FULL, "inadmissible", "flavor z"),
    ],
    ids=["agree", "only waits", "edited before", "edited since", "other resource", "other flavor"],
)
def test_what_can_never_fit_is_checked_against_the_message(ask, said, world, name, words):
    found = first(ask, waiting(gpus=9, said=said) + world)
    assert (found["name"], words in found["why"]) == (name, True), found


@pytest.mark.parametrize(
    ("said", "name"),
    [(BUSY, "kueue-stalled"), (NO_CPU, "inadmissible"), (f"{ROLE}the moon is full", "unexplained")],
)
def test_what_fits_is_checked_against_the_message(ask, said, name):
    found = first(ask, waiting(said=said) + IDLE)
    assert (found["name"], said.removeprefix(ROLE) in found["why"]) == (name, True)
    assert ("restart" in json.dumps(found)) == (name == "kueue-stalled")


@pytest.mark.parametrize(
    ("settings", "name", "is_known"),
    [
        ([], "queued", False),
        (configuration(), "inadmissible", True),
        (configuration(resources={"quotaCheckStrategy": "IgnoreUndeclared"}), "queued", True),
        (configuration(resources={"excludeResourcePrefixes": ["cp"]}), "queued", True),
        (asking({"cpu": 1}, name="other", said=NO_CPU), "inadmissible", True),
    ],
)
def test_a_resource_with_no_quota_counts_only_if_that_is_known(ask, settings, name, is_known):
    found = first(ask, asking({GPU: 1, "cpu": 1}) + FULL + settings)
    assert (found["name"], "is not known" not in found["why"]) == (name, is_known)


def test_a_transformation_is_followed(ask):
    as_gpus = {"input": "slices", "strategy": "Replace", "outputs": {GPU: "500m"}}
    settings = configuration(resources={"transformations": [as_gpus]})
    assert f"needs 9 {GPU}" in first(ask, asking({"slices": 18}) + FULL + settings)["why"]


@pytest.mark.parametrize(
    ("tag", "name"),
    [
        ("v0.16.9", "queued"),
        ("v0.18.4", "queued"),
        ("v0.19.0", "queued"),
        ("main", "queued"),
        ("v0.18.5", "inadmissible"),
        ("v0.19.1", "inadmissible"),
    ],
)
def test_an_output_is_added_to_a_request_only_if_kueue_is_known_to_do_so(ask, tag, name):
    as_gpus = {"input": "slices", "strategy": "Replace", "outputs": {GPU: 2}}
    settings = configuration(resources={"transformations": [as_gpus]})
    found = first(ask, asking({GPU: 3, "slices": 3}) + FULL + settings + kueue(tag))
    assert (found["name"], "is not known" in found["why"]) == (name, name == "queued")


def test_a_limit_range_is_applied_as_kueue_does(ask):
    limits = [{"type": "Container", "defaultRequest": {GPU: 9}}]
    meta = {"name": "gpus", "namespace": "ml"}
    limit_range = [{"kind": "LimitRange", "metadata": meta, "spec": {"limits": limits}}]
    assert f"needs 9 {GPU}" in first(ask, asking({}) + FULL + limit_range)["why"]
    assert "lower limit" in first(ask, waiting(gpus=1) + FULL + limit_range)["why"]


@pytest.mark.parametrize(
    "items",
    [
        asking({GPU: "64 Gi"}) + IDLE,
        asking({GPU: "64 Gi"}, counted=True) + IDLE,
        waiting() + local() + cluster(quotas={"a": "64 Gi"}),
    ],
    ids=["template", "count", "quota"],
)
def test_a_quantity_that_cannot_be_read_is_not_known(ask, items):
    found = first(ask, items)
    assert (found["name"], "not known" in found["why"], "64 Gi" in found["why"]) == (
        "queued",
        True,
        True,
    )


def test_a_search_that_reaches_its_limit_is_not_known(ask, monkeypatch):
    monkeypatch.setattr(fit, "MOST_PASSES", 1)
    pod, workload = waiting(gpus=5)
    [role] = workload["spec"]["podSets"]
    workload["spec"]["podSets"] = [role | {"name": name} for name in "xyz"]
    found = first(ask, [pod, workload, *local(), *cluster(quotas={"a": 8, "b": 8})])
    assert (found["name"], "had not ended" in found["why"]) == ("queued", True)


@pytest.mark.parametrize(
    ("said", "settings", "stops_it"),
    [(None, [], False), (None, configuration(), True), (ROLE + too_large("a", 9, 8), [], True)],
)
def test_a_head_is_stopped_only_on_two_witnesses_or_the_configuration(
    ask, said, settings, stops_it
):
    head = waiting("head", 9, said, priority=1)
    found = first(
        ask, waiting() + head + local() + cluster(queueingStrategy="StrictFIFO") + settings
    )
    assert (found["name"], '"active":false' in found["command"]) == ("blocked", stops_it)


def test_what_cannot_pass_is_trouble_at_once(ask):
    assert first(ask, waiting(gpus=9, at="2999-01-01T00:00:00Z") + IDLE)["inTrouble"]


def test_jobs_behind_one_head_share_a_paragraph(ask):
    behind = [found for number in range(50) for found in waiting(f"w{number}", 1)]
    text = ask(
        waiting("head", 9, priority=1) + behind + local() + cluster(queueingStrategy="StrictFIFO")
    )
    assert ("50 jobs: in trouble" in text, text.count("blocked:"), text.count("\n") < 25) == (
        True,
        1,
        True,
    )


@pytest.mark.parametrize(
    ("said", "troubles"), [(BUSY, []), (NO_CPU, ["inadmissible"]), ("new", ["unexplained"])]
)
def test_the_controller_follows_the_same_table(said, troubles):
    pod, workload = copy.deepcopy(asking({GPU: 1, "cpu": 1}, counted=True, said=said))
    pod["metadata"]["labels"] = {"kueue.x-k8s.io/pod-group-name": "pod-w"}
    pod["metadata"]["annotations"] = {"kueue.x-k8s.io/role-hash": "main"}
    workload["metadata"]["annotations"] = {"kueue.x-k8s.io/is-group-workload": "true"}
    _, cached_pod = decode.pod(json.dumps(pod).encode())
    _, cached = decode.group_workload(json.dumps(workload).encode())
    known = [queues.decode(queue["kind"], json.dumps(queue).encode())[1] for queue in IDLE]
    context = ClusterContext(Backlog.for_the_controller(Queues.among(known, ())))
    job = Job.of(Group(cached_pod.key, (cached_pod,), cached), from_cache=True)
    assert Report.of(job, Policy(), 2e9, context).troubles == troubles


def test_no_domain_is_large_enough(ask):
    def node(name, rack):
        meta = {"name": name, "labels": {"rack": rack, "pool": "a"}}
        return {"kind": "Node", "metadata": meta, "status": {"allocatable": {GPU: 3}}}

    pod, workload = waiting(gpus=2, said=BUSY)
    workload["spec"]["podSets"][0] |= {"count": 3, "topologyRequest": {"required": "rack"}}
    flavor = {"apiVersion": API, "kind": "ResourceFlavor", "metadata": {"name": "a"}}
    items = [
        pod,
        workload,
        flavor | {"spec": {"topologyName": "t", "nodeLabels": {"pool": "a"}}},
        *FULL,
    ]
    nodes = [node("a", "1"), node("b", "1"), {"kind": "Node", "metadata": {"name": "other"}}]
    assert "can hold at most 2" in first(ask, [*items, *nodes, node("c", "2")])["why"]
    assert first(ask, [*items, *nodes, node("c", "1")])["name"] == "queued"


def test_an_equivalent_workloads_message_is_quoted_for_one_that_has_none(ask):
    twin = waiting("twin", said="resources validation failed: too odd", priority=1)
    assert "equivalent Workload. Kueue says" in first(ask, waiting() + twin + IDLE)["why"]


def test_a_level_that_the_topology_lacks_needs_no_message(ask):
    def of_kueue(kind, name, **spec):
        return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}

    pod, workload = waiting()
    workload["spec"]["podSets"][0]["topologyRequest"] = {"preferred": "hall"}
    items = [pod, workload, of_kueue("ResourceFlavor", "a", topologyName="t"), *FULL]
    assert first(ask, items)["name"] == "queued"
    topology = of_kueue("Topology", "t", levels=[{"nodeLabel": "rack"}])
    assert "lacks the requested level of topology, hall" in first(ask, [*items, topology])["why"]
