"""What a Workload needs, what a flavor can give it, and what `explain` says of that."""

import json
import random
from decimal import Decimal

import pytest

from podfinalizer.kueue import decode
from podfinalizer.objects.queues import UNLIMITED, ClusterQueue, Cohort, FlavorQuota, Queues
from podfinalizer.scheduling.tree import Tree
from tests.support.worlds import (
    AFFINITY,
    API,
    BUSY,
    GPU,
    ROLE,
    cluster,
    condition,
    first,
    holding,
    kueue,
    local,
    waiting,
)

COHORT = cluster("c", "Cohort", quotas={})
STRICT = {"queueingStrategy": "StrictFIFO"}
EARLIER = "2026-01-05T09:00:00Z"


def flavor(name="a", **spec):
    return [{"apiVersion": API, "kind": "ResourceFlavor", "metadata": {"name": name}, "spec": spec}]


def with_pod_spec(items, **fields):
    items[1]["spec"]["podSets"][0]["template"]["spec"].update(fields)
    return items


def asks(cpu, **fields):
    return {"resources": {"requests": {"cpu": cpu}}, **fields}


def terms(*each):
    expressions = [{"matchExpressions": list(term)} for term in each]
    required = {"nodeSelectorTerms": expressions}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    }


def rule(operator, *values, key="gpu"):
    return {"key": key, "operator": operator, "values": list(values)}


@pytest.mark.parametrize(
    ("pod", "cpu"),
    [
        ({"containers": [asks(1), asks("500m")]}, "1.5"),
        ({"containers": [{"resources": {"limits": {"cpu": 4}, "requests": {"cpu": 1}}}]}, "1"),
        ({"containers": [asks(1)], "initContainers": [asks(3), asks(2)]}, "3"),
        ({"containers": [asks(2)], "initContainers": [asks(1, restartPolicy="Always")]}, "3"),
        (
            {"containers": [asks(1)], "initContainers": [asks(1, restartPolicy="Always"), asks(4)]},
            "5",
        ),
        (
            {"containers": [asks(1)], "initContainers": [asks(4), asks(1, restartPolicy="Always")]},
            "4",
        ),
        ({"containers": [asks(1)], "overhead": {"cpu": "250m"}}, "1.25"),
        ({"containers": [asks(1)], **asks(2)}, "2"),
    ],
)
def test_a_template_is_added_up_as_kubernetes_does(pod, cpu):
    raw = {"metadata": {}, "spec": {"podSets": [{"count": 1, "template": {"spec": pod}}]}}
    [role] = decode.workload(json.dumps(raw).encode(), whole=True)[1].progress.templates
    assert role.requests == {"cpu": Decimal(cpu)}


TAINTED = {"nodeTaints": [{"key": "k", "value": "7", "effect": "NoSchedule"}]}
LABELLED = {"nodeLabels": {"gpu": "8"}}


@pytest.mark.parametrize(
    ("spec", "pod", "accepts"),
    [
        (TAINTED, {}, False),
        (TAINTED, {"tolerations": [{"key": "k", "value": "7"}]}, True),
        (TAINTED, {"tolerations": [{"key": "k", "value": "8"}]}, False),
        (TAINTED, {"tolerations": [{"operator": "Exists"}]}, True),
        (TAINTED, {"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, False),
        (TAINTED, {"tolerations": [{"key": "k", "operator": "Gt", "value": "6"}]}, True),
        (TAINTED | {"tolerations": [{"key": "k", "operator": "Exists"}]}, {}, True),
        ({"nodeTaints": [{"key": "k", "effect": "PreferNoSchedule"}]}, {}, True),
        (LABELLED, {"nodeSelector": {"gpu": "9"}}, False),
        (LABELLED, {"nodeSelector": {"gpu": "8", "zone": "x"}}, True),
        (LABELLED, terms([rule("NotIn", "8")]), False),
        (LABELLED, terms([rule("DoesNotExist")]), False),
        (LABELLED, terms([rule("Exists"), rule("Lt", "8")]), False),
        (LABELLED, terms([rule("In", "9")], [rule("Gt", "7")]), True),
        (LABELLED, terms([rule("In", "9")], [rule("In", "x", key="zone")]), True),
    ],
)
def test_a_flavor_accepts_a_role_as_the_scheduler_would(ask, spec, pod, accepts):
    items = with_pod_spec(waiting(), **pod) + local() + cluster(used=8) + flavor(**spec)
    assert first(ask, items)["name"] == ("queued" if accepts else "inadmissible")


def test_the_flavor_counts_for_more_than_an_old_message(ask):
    said = f"{ROLE}untolerated taint {{k v NoSchedule <nil>}} in flavor a"
    items = waiting(said=said) + local() + cluster(used=8)
    assert first(ask, items)["name"] == "inadmissible"
    assert first(ask, items + flavor())["name"] == "queued"


@pytest.mark.parametrize("seed", range(30))
def test_a_queue_can_take_exactly_what_is_available(seed):
    """By another method: a usage is possible if no subtree takes more from above than it may."""
    dice, slot = random.Random(seed), ("a", GPU)

    def quotas():
        limits = (dice.choice([UNLIMITED, Decimal(dice.randrange(5))]) for _ in "bl")
        return {slot: FlavorQuota(Decimal(dice.randrange(6)), *limits)}

    parents = {f"c{n}": f"c{dice.randrange(n)}" if n else "" for n in range(4)}
    parents |= {f"q{n}": f"c{dice.randrange(4)}" for n in range(5)}
    own = {name: quotas() for name in parents}
    nodes = [
        (Cohort if "c" in n else ClusterQueue)(n, p, quotas=own[n]) for n, p in parents.items()
    ]
    queues, usage = Queues.among(nodes, ()), dict.fromkeys(parents, 0)

    def balance(name):
        below = (min(balance(n), own[n][slot].lending_limit) for n in parents if parents[n] == name)
        return own[name][slot].nominal - usage[name] + sum(below)

    for name in dice.choices(list(queues.cluster), k=12):
        most = Tree(queues, {n: {slot: Decimal(usage[n])} for n in usage}).available(name, slot)
        for more in (most + 1, most):
            usage[name] += more
            floors = {n: -own[n][slot].borrowing_limit if parents[n] else 0 for n in parents}
            assert all(balance(n) >= floor for n, floor in floors.items()) == (more == most)
            usage[name] -= more
        usage[name] += dice.randint(0, int(most))


@pytest.mark.parametrize("is_active", [True, False])  # the cycle came after the queue, or before it
def test_a_cycle_of_cohorts_admits_nothing(ask, is_active):
    cycle = cluster("c", "Cohort", parentName="d", limits={"lendingLimit": 1}) + cluster(
        "d", "Cohort", parentName="c"
    )
    queue = cluster(cohortName="c", active=(is_active, "Ready"))
    found = first(ask, waiting() + local() + queue + cycle)
    assert "and then restart Kueue" in found["cure"]
    assert (found["name"], "Cohort d is its own" in found["why"]) == ("inadmissible", True)


def test_a_queue_that_stays_inactive_after_its_cycle_needs_a_restart(ask):
    found = first(ask, waiting() + local() + cluster(cohortName="c", active=(False, "Ready")))
    assert (found["name"], "restart Kueue" in found["cure"]) == ("inadmissible", True)


@pytest.mark.parametrize(
    ("selector", "labels", "name"),
    [
        ({"matchLabels": {"team": "a"}}, {"team": "a"}, "queued"),
        ({"matchLabels": {"team": "a"}}, {"team": "b"}, "inadmissible"),
        ({"matchLabels": {"team": "a"}}, None, "queued"),
        ({"matchLabels": {"kubernetes.io/metadata.name": "other"}}, None, "inadmissible"),
    ],
)
def test_a_queue_must_select_the_namespace(ask, selector, labels, name):
    items = waiting() + local() + cluster(used=8, namespaceSelector=selector)
    namespace = {"kind": "Namespace", "metadata": {"name": "ml", "labels": labels}}
    assert first(ask, items + [namespace] * bool(labels))["name"] == name


def test_partial_admission_and_reclaimed_pods_need_less(ask):
    for spec, status, name in (
        ({}, {}, "inadmissible"),
        ({"minCount": 2}, {}, "queued"),
        ({}, {"reclaimablePods": [{"name": "main", "count": 2}]}, "queued"),
    ):
        items = waiting(gpus=4) + local() + cluster(used=8)
        items[1]["spec"]["podSets"][0] |= {"count": 4, **spec}
        items[1]["status"] |= status
        assert first(ask, items)["name"] == name


@pytest.mark.parametrize(
    ("roles", "quotas", "name"),
    [
        ((4, 8), {"a": 8, "b": 4}, "queued"),
        pytest.param((2, 3, 4), {"a": 4, "b": 5}, "inadmissible", id="a fit that Kueue misses"),
        ((4, 2, 3), {"a": 4, "b": 5}, "queued"),
        ((4, 4, 4), {"a": 7, "b": 7}, "inadmissible"),
    ],
)
def test_several_roles_fit_if_kueues_search_finds_how(ask, roles, quotas, name):
    items = waiting() + local() + cluster(quotas=quotas, used=quotas["a"])
    sets = (waiting(gpus=gpus)[1]["spec"]["podSets"][0] for gpus in roles)
    items[1]["spec"]["podSets"] = [each | {"name": f"r{n}"} for n, each in enumerate(sets)]
    assert first(ask, items)["name"] == name


def test_a_resource_that_kueue_is_seen_to_ignore_is_no_obstacle(ask):
    scratch = {"overhead": {"ephemeral-storage": "1Gi"}}
    items = with_pod_spec(waiting(), **scratch) + local() + cluster(used=8)
    assert "ephemeral-storage" in first(ask, items)["why"]
    assert first(ask, items + with_pod_spec(holding("h", 8), **scratch))["name"] == "queued"


def test_a_resource_that_kueue_may_have_transformed_is_not_taken_for_ignored(ask):
    fpga = {"overhead": {"example.com/fpga": 1}}
    items = with_pod_spec(waiting(), **fpga) + local() + cluster(used=8)
    holder = with_pod_spec(holding("h", 6), **fpga)
    holder[1]["status"]["admission"]["podSetAssignments"][0]["resourceUsage"][GPU] = 8
    assert "is not known: it asks for example.com/fpga" in first(ask, items + holder)["why"]


def test_a_count_from_before_the_workload_was_changed_is_not_used(ask):
    items = waiting(gpus=4, said=ROLE + BUSY) + local() + cluster(used=8)
    items[1]["status"]["resourceRequests"] = [{"name": "main", "resources": {GPU: 80}}]
    items[1]["status"]["conditions"][0]["observedGeneration"] = 1
    for generation, name in ((1, "inadmissible"), (2, "queued")):
        items[1]["metadata"]["generation"] = generation
        assert first(ask, items)["name"] == name


@pytest.mark.parametrize(
    ("head", "queue", "name"),
    [
        ({"gpus": 80}, STRICT, "blocked"),
        ({"gpus": 80}, {}, "queued"),
        ({"gpus": 80, "active": False}, STRICT, "queued"),
        ({"gpus": 80, "priority": -1}, STRICT, "queued"),
        ({"gpus": 80, "namespace": "other"}, STRICT, "queued"),
        ({"gpus": 8}, STRICT, "queued"),
        ({"gpus": 1, "said": "resources didn't satisfy LimitRange constraints"}, STRICT, "blocked"),
    ],
)
def test_only_a_head_that_kueue_keeps_trying_blocks_the_line(ask, head, queue, name):
    only_ml = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ml"}}}
    items = waiting(gpus=2) + waiting("head", at=EARLIER, **head) + local() + local("other")
    assert first(ask, items + cluster(used=8, **queue, **only_ml))["name"] == name


def lender(**spec):
    """It has 8, runs 4, and has a head that needs all 8. The queue of `w` has nothing."""
    theirs = waiting("head", namespace="them") + holding("h", 4, queue="lender", namespace="them")
    theirs += local("them", clusterQueue="lender") + cluster(
        "lender", cohortName="c", used=4, **spec
    )
    return waiting(gpus=2) + local() + cluster(quotas={"a": 0}, cohortName="c") + theirs + COHORT


@pytest.mark.parametrize(
    ("spec", "name", "words"),
    [
        (STRICT, "queued", "kept for the pod them/head"),
        (STRICT | {"preemption": {"reclaimWithinCohort": "Any"}}, "kueue-stalled", "admit"),
        ({}, "kueue-stalled", "admit"),
        ({"limits": {"lendingLimit": 1}}, "inadmissible", "lender has a lendingLimit of 1"),
    ],
)
def test_unused_quota_of_a_lender(ask, spec, name, words):
    found = first(ask, lender(**spec))
    assert (found["name"], words in found["why"]) == (name, True), found["why"]


def test_a_borrowing_limit_is_named(ask):
    ours = cluster(cohortName="c", used=8, limits={"borrowingLimit": 1})
    items = waiting(gpus=2) + holding("h", 8) + local() + ours + cluster("o", cohortName="c")
    assert "pool has a borrowingLimit of 1" in first(ask, items)["why"]


def test_a_borrowing_limit_is_named_even_if_the_lenders_were_not_read(ask):
    items = waiting(gpus=12) + local() + cluster(cohortName="c", limits={"borrowingLimit": 1})
    assert "pool has a borrowingLimit of 1" in first(ask, items)["why"]


def test_a_queue_that_does_not_say_what_is_reserved_proves_no_stall(ask):
    items = waiting() + local() + [cluster()[0] | {"status": {}}]
    assert "is not known" in first(ask, items)["why"]


def test_kueue_is_not_called_stalled_just_after_room_was_made(ask):
    items = waiting() + local() + cluster()
    assert first(ask, items)["name"] == "kueue-stalled"
    items[-1]["metadata"]["managedFields"] = [{"time": "2999-01-01T00:00:00Z"}]
    assert first(ask, items)["name"] == "queued"


def test_block_admission_is_believed_only_while_someone_is_unready(ask):
    items = waiting(gpus=1) + waiting("told", 1, "waiting for all", "Waiting") + holding("slow", 1)
    items += local() + cluster(used=1)
    assert "until the pod ml/slow is ready" in first(ask, items)["why"]
    items[5]["status"]["conditions"].append(condition("PodsReady", True))
    assert first(ask, items)["name"] == "kueue-stalled"


def test_no_room_for_a_topology_passes_only_if_someone_books_those_nodes(ask):
    items = waiting(gpus=2, said=f'{ROLE}topology "t" allows to fit only 1 out of 2') + local()
    assert first(ask, items + cluster())["name"] == "inadmissible"
    assert "waits for nodes" in first(ask, items + holding("h", 1) + cluster(used=1))["why"]


def test_a_flavor_with_no_ready_node_gets_no_room_when_others_end(ask):
    said = f"{ROLE}no topology domains at level: kubernetes.io/hostname"
    found = first(ask, waiting(gpus=2, said=said) + local() + holding("h", 1) + cluster(used=1))
    assert (found["name"], "no node that is ready" in found["why"]) == ("inadmissible", True)


LOWER = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "LowerPriority"}


@pytest.mark.parametrize(
    ("own", "borrowed", "gpus", "policy", "words"),
    [
        ({1: 8}, {}, 4, {}, "outranks the pod ml/h1, but the ClusterQueue has preemption.withinC"),
        ({9: 8}, {}, 4, LOWER, "no holder in its queue has a priority below its own, 5"),
        ({1: 2, 9: 6}, {}, 4, LOWER, "would free only 2"),
        (
            {},
            {1: 16},
            4,
            {},
            "lent, but the ClusterQueue has preemption.reclaimWithinCohort: Never",
        ),
        ({}, {9: 16}, 4, LOWER, "no borrower has a lower priority"),
        ({1: 8}, {}, 12, LOWER, "would free only 8"),
        ({}, {1: 16}, 12, LOWER, "borrowWithinCohort.policy: Never"),
    ],
)
def test_it_says_why_a_high_priority_does_not_preempt(ask, own, borrowed, gpus, policy, words):
    items = waiting(gpus=gpus, priority=5) + local() + COHORT
    for queue, holders in (("pool", own), ("other", borrowed or {9: 8})):
        used = sum(holders.values())
        items += cluster(queue, cohortName="c", used=used, preemption=policy)
        for priority, amount in holders.items():
            name = f"{'h' if queue == 'pool' else 'o'}{priority}"
            items += holding(name, amount, queue=queue, priority=priority)
    assert words in first(ask, items)["why"]


def test_it_says_who_preempted_it(ask):
    items = waiting() + holding("urgent", 8) + local() + cluster(used=8)
    said = "Preempted to accommodate a workload (UID: urgent, JobUID: x) due to prioritization"
    items[1]["status"]["conditions"] = [condition("Evicted", True, "Preempted", said)]
    assert "Kueue preempted it for the pod ml/urgent." in first(ask, items)["why"]


@pytest.mark.parametrize(
    ("tag", "said", "diagnosis"),
    [
        ("v0.16.9", None, "inadmissible"),
        ("v0.18.1", None, "inadmissible"),
        ("v0.18.2", ROLE + AFFINITY, "queued"),
        ("main", None, "queued"),
        ("main", ROLE + AFFINITY, "inadmissible"),
    ],
)
def test_an_older_kueue_refuses_a_flavor_that_lacks_a_label_of_another(ask, tag, said, diagnosis):
    items = with_pod_spec(waiting(said=said), nodeSelector={"gpu": "9"})
    items += local() + cluster(quotas={"a": 8, "b": 8}) + flavor(**LABELLED) + flavor("b")
    items[3]["status"]["flavorsReservation"][0] = {
        "name": "b",
        "resources": [{"name": GPU, "total": 8}],
    }
    assert first(ask, items + kueue(tag))["name"] == diagnosis
