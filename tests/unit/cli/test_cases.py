import json

import pytest

from tests.support import cases


def test_the_cases_are_all_there():
    assert len(cases.CASES) >= 20


@pytest.mark.parametrize("path", cases.CASES, ids=lambda path: path.stem)
def test_each_case_gets_its_answers(explain, path):
    result = explain("-f", path, "--no-workloads", "-o", "json", *cases.flags(path))
    assert cases.given(json.loads(result.stdout)) == cases.answers(path)


@pytest.mark.parametrize("path", cases.CASES, ids=lambda path: path.stem)
def test_each_case_reads_well_at_80_columns(explain, path):
    text = explain("-f", path, "--no-workloads", "--show-live", *cases.flags(path)).stdout
    for name, answer in cases.answers(path).items():
        said = (
            answer.replace("hold live", "live")
            .replace("hold", "held:")
            .replace("release", "to release:", 1)
        )
        assert any(line.split()[:1] == [name] and said in line for line in text.splitlines())
    assert (
        max(len(line) for line in text.splitlines() if " -n " not in line and "kubectl" not in line)
        <= 80
    )
