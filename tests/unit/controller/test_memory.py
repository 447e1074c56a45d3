import json
import math

import pytest

from podfinalizer.controller.memory import cgroup_limit
from podfinalizer.kube.store import Dropped
from podfinalizer.kube.watch import Changed, InSync, Listed, Listing
from podfinalizer.kueue import decode, packing
from tests.support import cases
from tests.support.builders import exited
from tests.support.command import ROOT
from tests.support.rig import rollout


@pytest.mark.parametrize(
    ("own", "files", "limit"),
    [
        ("0::/", {"memory.max": 7}, 7),
        ("0::/", {"memory.max": "max"}, math.inf),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 7}, 7),
        ("4:memory:/kubepods/x\n0::/", {"memory/memory.limit_in_bytes": 7}, 7),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_the_limit_is_the_lowest_that_applies(tmp_path, own, files, limit):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": own} if own else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_limit(tmp_path) == limit


def test_after_a_drop_nothing_is_released_until_everything_has_been_listed_again():
    rig = rollout(exited("a"), exited("b"))
    assert rig.take()
    rig.wiring.cache.drop()
    assert (rig.drain(), len(rig.wiring.cache), rig.wiring.handlers.keys()) == ([], 0, set())
    pods = rig.stores["pods"]
    with pytest.raises(Dropped):
        pods.apply(Listing())
    rig.wiring.cache.reopen()
    for event in (InSync(), Changed(("ml", "b"), exited("b"))):  # from a watch that never noticed
        with pytest.raises(Dropped):
            pods.apply(event)
    for store in rig.stores.values():
        store.apply(Listing())
    rig.put(*(each for name, each in rig.server.items() if name != "a"))
    for store in rig.stores.values():
        assert rig.drain() == []
        store.apply(Listed("2"))
        store.apply(InSync())
        if store is rig.stores["workloads"]:
            break
    assert rig.drain() == ["b"]


def test_packing_loses_nothing():
    forms = {"Pod": (decode.pod, packing.PODS), "Workload": (decode.workload, packing.WORKLOADS)}
    items = [each for path in cases.CASES for each in cases.items(path)]
    items += cases.items(ROOT / "tests/dumps/no-such-priority.yaml")
    for item in (each for each in items if each["kind"] in forms):
        decoder, form = forms[item["kind"]]
        if found := decoder(json.dumps(item, default=str).encode())[1]:
            assert form.unpack((found.namespace, found.name), form.pack(found)) == found


def test_long_texts_take_little_room_and_no_preemptor_is_named():
    def cached(text):
        kinds = ("QuotaReserved", "Evicted", "Requeued", "Preempted", text)
        said = [{"type": k, "status": "False", "reason": "Pending", "message": text} for k in kinds]
        notes = {"kueue.x-k8s.io/role-hash": text, "kueue.x-k8s.io/pod-group-name": text}
        unscheduled = {"type": "PodScheduled", "status": "False", "message": text}
        status = {"phase": "Pending", "conditions": [unscheduled]}
        pod = decode.pod(
            json.dumps({"metadata": {"annotations": notes}, "status": status}).encode()
        )
        its = decode.group_workload(
            json.dumps({"metadata": {}, "status": {"conditions": said}}).encode()
        )
        packed = packing.PODS.pack(pod[1]), packing.WORKLOADS.pack(its[1])
        return [each.common + each.own for each in packed]

    assert sum(map(len, cached("\N{SNOWMAN}" * 100_000))) < 1000
    assert b"rival" not in cached("Preempted to accommodate other-team/rival")[1]
