"""`explain -f` ends in one line and exit 2, whatever it is given to read from or to write to."""

import shlex
import subprocess

import pytest

from tests.support.cases import case
from tests.support.command import MODULE, environment

EXPLAIN = f"{shlex.join(MODULE)} explain -f"
DUMP = shlex.quote(str(case("cancelled")))


def shell(script, **options):
    command = ["bash", "-c", f"ulimit -v 1000000; {script}"]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{EXPLAIN} aliases.yaml", "aliases"),
        (f"{EXPLAIN} /dev/zero", "no Kubernetes object"),
        (f"yes 2>&- | {EXPLAIN} -", "no Kubernetes object"),
        (f"yes metadata: 2>&- | {EXPLAIN} -", "out of memory"),
        (f"{EXPLAIN} - <&-", "standard input is closed"),
        (f"{EXPLAIN} {DUMP} >&-", "standard output is closed"),
        (f"{EXPLAIN} {DUMP} >/dev/full", "No space left"),
    ],
    ids=lambda value: value[-20:],
)
def test_one_line_and_exit_2(tmp_path, script, cause):
    aliases = f"big: &big {'x' * 8_000_000}\nitems: [{'*big, ' * 99}]\n"
    (tmp_path / "aliases.yaml").write_text(aliases)
    result = shell(script, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("flags", ["", "-ojson", "--brief", "--help"])
def test_it_ends_quietly_when_its_reader_has_seen_enough(flags):
    result = shell(f"exec 3> >(:); wait $!; {EXPLAIN} {DUMP} {flags} >&3")
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.parametrize("stderr", ["2>&-", "2>/dev/full"])
def test_with_nowhere_to_complain_the_status_still_tells(stderr):
    assert shell(f"{EXPLAIN} /none {stderr}").returncode == 2
