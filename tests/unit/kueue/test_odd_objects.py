"""Whatever a tenant puts into an object, it is read into something small."""

import json
from copy import deepcopy

import msgspec
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from podfinalizer.core.policy import Policy
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.gather import jobs_in
from podfinalizer.explain.report import Report
from podfinalizer.explain.wording import Commands
from podfinalizer.kube import parsing
from podfinalizer.kueue import decode
from podfinalizer.objects.snapshot import ClusterSnapshot
from tests.support import cases
from tests.support.command import ROOT

DUMPS = [
    cases.items(path)
    for path in (
        *map(cases.case, ["same-name", "drained"]),
        *map((ROOT / "tests/dumps").joinpath, ["reclaimed.yaml", "requeue-limit.yaml"]),
    )
]
DEEP = "@deep"
_TEXTS = ['"]}[{\\', "x" * 250_000, "9" * 5000, "²", "1e999", "0001-01-01T00:00:00Z", "true", DEEP]
odd = st.one_of(
    st.sampled_from([*_TEXTS, "9999-12-31T23:59:59-23:59", None, [], {}, [{}] * 500]),
    st.text(st.characters(exclude_categories=["Cs"])),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
)
_SERVERS_OWN = ("metadata", "name", "namespace", "uid")  # it lets nobody make these odd


def places(value, depth=0):
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    for key, inner in entries:
        if key != "kind" and not (key in _SERVERS_OWN and depth < 2):
            yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner, depth + 1)


@seed(1)
@settings(
    max_examples=400, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
@given(
    st.sampled_from(DUMPS), st.lists(st.tuples(st.integers(0, 999), odd), min_size=1, max_size=4)
)
def test_odd_objects_are_decoded_small_and_explained(items, changes):
    items = deepcopy(items)
    spots = [spot for item in items for spot in places(item)]
    for where, value in changes:
        container, key = spots[where % len(spots)]
        container[key] = value
    objects = []
    for item in items:
        text = json.dumps(item).replace(f'"{DEEP}"', "[" * 5000 + "]" * 5000)
        identity, found = getattr(decode, item["kind"].lower())(text.encode())
        assert identity.name == item["metadata"]["name"]
        assert len(msgspec.json.encode(found)) < 5000
        objects += [found] if found else []
    for job in jobs_in(ClusterSnapshot(objects), 2e9):
        report = Report.of(job, Policy(), 2e9)
        adviser = Adviser(report, Commands())
        assert all(report.advice(name, Commands()).why for name in report.diagnoses)
        assert all(adviser.on(verdict, ["pod"]).why for verdict in report.verdicts)
        assert all(amount > 0 for amount in report.stuck_quota.values())
        assert not any(v.releases and v.pod.complaint.startswith("it") for v in report.verdicts)


def test_pruning_is_not_misled_by_brackets_in_text():
    deep = '{"x":"]}\\"[{","y":' * 3000 + "1" + "}" * 3000
    text = f'{{"before":"[[","deep":{deep},"after":["]"]}}'
    found = parsing.decode(text.encode(), dict)
    assert (found["before"], found["after"], found["deep"]["x"]) == ("[[", ["]"], ']}"[{')
