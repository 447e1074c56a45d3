import pytest
import structlog

from podfinalizer.cli import logs
from podfinalizer.kube.errors import ApiError, log_failure


def test_repeated_trouble_is_counted_and_other_lines_pass():
    now = [0.0]
    repeats = logs.RepeatFilter(lambda: now[0])
    trouble = {"event": "cannot release a pod", "code": 500}
    assert repeats(None, "warning", trouble) == trouble
    for pod in "abc":
        with pytest.raises(structlog.DropEvent):
            repeats(None, "warning", {**trouble, "pod": pod})
        assert repeats(None, "info", {"event": "released"})
    assert repeats(None, "warning", {**trouble, "code": 403})
    now[0] = 60
    assert repeats(None, "warning", trouble)["repeats"] == 3


@pytest.mark.parametrize("log_format", ["json", "console"])
def test_text_from_the_cluster_stays_one_inert_line(capsys, log_format):
    logs.configure(log_format, "info")
    try:
        log_failure("failed", ApiError(500, "a\nb\x1b[2J"), group="\x1b]0;title\x07")
        log_failure("crashed", ValueError("c\nd"))
    finally:
        structlog.reset_defaults()
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 2
    assert all(line.isprintable() for line in lines)
