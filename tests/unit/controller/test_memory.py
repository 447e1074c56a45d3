import json
import math
import threading

import pytest

from podfinalizer.controller.memory import Cgroup, guard
from podfinalizer.kueue import decode, packing
from tests.support import cases
from tests.support.command import ROOT


def cgroup(root, own, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": own} if own else {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return Cgroup(root)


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
    assert cgroup(tmp_path, own, files).limit() == limit


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/",
            {"memory.max": 999, "memory.current": 100, "memory.stat": "anon 1\nactive_file 30"},
        ),
        (
            "4:memory:/kubepods/x",
            {
                "memory/memory.limit_in_bytes": 999,
                "memory/memory.usage_in_bytes": 100,
                "memory/memory.stat": "active_file 1\ntotal_active_file 10\ntotal_inactive_file 20",
            },
        ),
    ],
)
def test_the_usage_is_the_containers_less_its_page_cache(tmp_path, own, files):
    assert cgroup(tmp_path, own, files).usage() == 70


def test_a_limit_that_is_lowered_in_place_is_seen(tmp_path):
    files = {"memory.max": 2**30, "memory.current": 100 << 20, "memory.stat": ""}
    ours, short = cgroup(tmp_path, "0::/", files), []

    class Waits(threading.Event):
        def wait(self, timeout):
            (tmp_path / "sys/fs/cgroup/memory.max").write_text(str(128 << 20))

    guard(ours, Waits(), short.append)
    assert short == [128 << 20]


def test_packing_loses_nothing():
    forms = {
        "Pod": (decode.pod, packing.OF_PODS),
        "Workload": (decode.workload, packing.OF_WORKLOADS),
    }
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
        packed = packing.OF_PODS.pack(pod[1]), packing.OF_WORKLOADS.pack(its[1])
        return sum(len(each.common + each.own) for each in packed), its[1]

    assert cached("".join(map(chr, range(0x4E00, 0x9000))))[0] < 1000
    assert "rival" not in repr(cached("Preempted to accommodate other-team/rival")[1])
