"""Breaks each rule and each wait in a copy of the source, and fails unless the named tests go red.

Those that the simulation must notice also show that each of its checks can fail.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.mutants import records
from tests.support.command import ROOT


def pytest_status(tests, file=None, text=""):
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for part in ("podfinalizer", "tests", "docs"):
            shutil.copytree(ROOT / part, copy / part)
        shutil.copy(ROOT / "Dockerfile", copy)
        if file:
            (copy / "podfinalizer" / file).write_text(text)
        command = [sys.executable, "-m", "pytest", "--exitfirst", "--tb=no", *tests.split()]
        # The simulation stops at its first failure, so a long run costs little and finds more.
        variables = os.environ | {"STEPS": "3000000"} if file else None
        options = {"cwd": copy, "env": variables, "capture_output": True, "timeout": 900}
        return subprocess.run(command, **options).returncode


def main(words):
    """Given words, it tries only the mutants that have one of them in their description."""
    mutants = list(records.mutants())
    mutants = [m for m in mutants if not words or any(word in str(m[:3]) for word in words)]
    with ThreadPoolExecutor(2) as pool:
        suites = {tests for tests, *_ in mutants}
        assert not any(pool.map(pytest_status, suites)), "the tests fail with nothing broken"
        statuses = list(pool.map(lambda m: pytest_status(m[0], m[1], m[3]), mutants))
    # 1 is a failed test; any other status means that the mutant did not even run.
    survivors = [mutant for mutant, status in zip(mutants, statuses, strict=True) if status != 1]
    for tests, file, what, _ in survivors:
        print(f"not noticed in {file}: {what} ({tests.split()[0]})")
    print(f"{len(mutants) - len(survivors)} of {len(mutants)} broken guards were noticed")
    return 1 if survivors or not mutants else 0


sys.exit(main(sys.argv[1:]))
