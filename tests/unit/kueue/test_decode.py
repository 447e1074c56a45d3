import json
import math

import pytest
from msgspec.structs import replace

from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy
from podfinalizer.core.verdicts import decide
from podfinalizer.kueue import decode, packing
from podfinalizer.objects.pods import FINALIZER
from tests.support import cases

K = "kueue.x-k8s.io/"


def pod(status=None, **metadata):
    meta = {"name": "a", "uid": "u", "finalizers": [FINALIZER], **metadata}
    return decode.pod(json.dumps({"metadata": meta, "status": status}).encode())[1]


def workload(spec=None, status=None, **metadata):
    body = {"metadata": {"name": "g", **metadata}, "spec": spec, "status": status}
    return decode.workload(json.dumps(body).encode())[1]


def test_a_pod_is_kept_only_for_its_finalizer_or_its_group():
    assert pod(finalizers=["example.com/other"], labels={K + "managed": "true"}) is None
    assert pod(finalizers=None, labels={K + "pod-group-name": "g"}).group == "g"
    assert pod().has_finalizer


def test_the_annotation_names_the_group_before_the_label():
    named = pod(labels={K + "pod-group-name": "label"}, annotations={K + "pod-group-name": "note"})
    assert named.group == "note"


@pytest.mark.parametrize(
    ("version", "controller", "expected"),
    [("apps/v1", True, True), ("apps/v1", None, False), ("apps.kruise.io/v1beta1", True, False)],
)
def test_only_an_apps_statefulset_as_controller_counts(version, controller, expected):
    owner = {"apiVersion": version, "kind": "StatefulSet", "controller": controller}
    assert pod(ownerReferences=[owner]).traits.of_statefulset is expected


@pytest.mark.parametrize(
    ("status", "reason", "expected"),
    [
        ("True", "WorkloadEvictedDueToPreempted", (True, True)),
        ("True", "WorkloadDeleted", (True, False)),
        ("False", "WorkloadEvicted", (False, False)),
    ],
)
def test_a_termination_target_is_an_eviction_only_by_its_reason(status, reason, expected):
    found = pod({"conditions": [{"type": "TerminationTarget", "status": status, "reason": reason}]})
    assert (found.termination_reason is not None, found.marked_evicted) == expected


@pytest.mark.parametrize(
    ("reason", "time", "expected"),
    [
        ("PodFailed", "1970-01-01T00:01:00Z", 60),
        ("PodFailed", None, None),
        ("PodFailed", "0000-01-01T00:00:00Z", None),
        ("ContainersNotReady", "1970-01-01T00:01:00Z", None),
    ],
)
def test_the_time_of_failure(reason, time, expected):
    unready = {"type": "ContainersReady", "status": "False", "reason": reason}
    assert pod({"conditions": [{**unready, "lastTransitionTime": time}]}).failed_at == expected


@pytest.mark.parametrize("count", ["2.5", "two", None, True, 1.5, -1, [2]])
def test_a_count_that_is_no_number_spoils_only_its_role(count):
    roles = [{"name": "odd", "count": count}, {"name": "fine", "count": 2}]
    assert workload({"podSets": roles}).roles == (("odd", None), ("fine", 2))


def test_a_workload_of_the_wrong_shape_is_unreadable_rather_than_missing():
    found = workload({"active": "no"})
    assert (found.name, found.readable) == ("g", False)


def test_a_bare_workload_is_active_and_a_false_condition_does_not_count():
    found = workload(status={"conditions": [{"type": "Finished", "status": "False"}]})
    assert (found.active, found.finished) == (True, False)


def test_pods_are_told_from_other_owners():
    owners = [{"apiVersion": "v1", "kind": "Pod", "uid": "u"}, {"kind": "Job", "uid": "j"}]
    found = workload(ownerReferences=owners)
    assert (found.owners, found.has_other_owners) == ({"u"}, True)


@pytest.mark.parametrize("uid", ["a b", " a", "a\n", "a\x1fb", "a\u2003b"])
def test_an_owners_uid_with_a_space_in_it_is_one_owner_and_no_pod(uid):
    (owner,) = workload(ownerReferences=[{"apiVersion": "v1", "kind": "Pod", "uid": uid}]).owners
    assert owner not in ("a", "b")


def test_pods_that_are_alike_share_most_of_their_bytes_in_the_cache():
    first, second = (pod(annotations={K + "role-hash": "4b0469f7"}) for _ in range(2))
    assert (
        packing.OF_PODS.pack(first).common is packing.OF_PODS.pack(replace(second, uid="b")).common
    )


@pytest.mark.parametrize(
    ("after", "same", "expected"),
    [
        ("10m", "true", (600, True, False)),
        ("never", "false", (math.inf, False, False)),
        ("10", "true", (math.inf, True, True)),
        ("0", "True", (0, False, True)),
        ("", "", (math.inf, False, True)),
    ],
)
def test_a_setting_that_is_not_valid_gets_the_safe_value_and_a_complaint(after, same, expected):
    notes = {"podfinalizer/abandoned-after": after, "podfinalizer/same-name": same}
    namespace = json.dumps({"metadata": {"name": "ml", "annotations": notes}}).encode()
    of_pod, of_namespace = pod(annotations=notes), decode.namespace(namespace)[1]
    for settings, found in ((of_pod.traits, of_pod), (of_namespace, of_namespace)):
        assert (settings.abandoned_after, settings.same_name, bool(found.complaint)) == expected


@pytest.mark.parametrize("reason", ["EvictionByEvictionAPI", "PreemptionByScheduler"])
def test_only_the_eviction_api_is_a_drain(reason):
    found = pod({"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]})
    assert found.drained is (reason == "EvictionByEvictionAPI")


def test_the_cache_judges_a_prebuilt_workload_of_another_owner_as_explain_does():
    *pods, workload = cases.items(cases.case("replaced-earliest-first"))
    workload["metadata"] |= {"annotations": {}, "ownerReferences": [{"kind": "Job", "uid": "j"}]}
    for each in pods:
        each["metadata"]["labels"]["kueue.x-k8s.io/prebuilt-workload-name"] = "g"
    members = tuple(decode.pod(json.dumps(each).encode())[1] for each in pods)

    def reasons(decoder):
        group = Group(members[0].key, members, decoder(json.dumps(workload).encode())[1])
        return [verdict.reason for verdict in decide(group, Policy(), 0)]

    assert "replaced" in reasons(decode.workload)
    assert reasons(decode.group_workload) == reasons(decode.workload)
