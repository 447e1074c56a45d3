"""Breaks each rule and each wait in a copy of the source, and fails unless the named tests go red.

The mutants that the simulation must notice also show that each of its checks can fail.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.mutants import conditions, records
from tests.mutants.equivalent import EQUIVALENT
from tests.support.command import ROOT

_A_TEST_FAILED = 1  # any other status of pytest but 0 means that the mutant did not even run


def pytest_status(tests, mutant=None):
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for part in ("podfinalizer", "tests", "docs"):
            shutil.copytree(ROOT / part, copy / part)
        shutil.copy(ROOT / "Dockerfile", copy)
        variables = dict(os.environ)
        if mutant:
            (copy / mutant.file.relative_to(ROOT)).write_text(mutant.source)
            # The simulation stops at its first failure, so a long run costs little and finds more.
            variables["STEPS"] = "3000000"
        command = [sys.executable, "-m", "pytest", "--exitfirst", "--tb=no", *tests.split()]
        options = {"cwd": copy, "env": variables, "capture_output": True, "timeout": 900}
        return subprocess.run(command, **options).returncode


def main(words):
    """Try the mutants that have one of the words in their description, or all if there is none."""
    every = [*records.mutants(), *conditions.mutants()]
    mutants = [found for found in every if not words or any(word in found.what for word in words)]
    with ThreadPoolExecutor(2) as pool:
        suites = {mutant.tests for mutant in mutants}
        assert not any(pool.map(pytest_status, suites)), "the tests fail with nothing broken"
        statuses = list(pool.map(lambda mutant: pytest_status(mutant.tests, mutant), mutants))

    problems = [
        f"explained, but no mutant: {what}"
        for what in EQUIVALENT.keys() - {mutant.what for mutant in every}
    ]
    for mutant, status in zip(mutants, statuses, strict=True):
        if mutant.what in EQUIVALENT and status != 0:
            problems.append(f"called equivalent, but noticed: {mutant.what}")
        elif mutant.what not in EQUIVALENT and status != _A_TEST_FAILED:
            problems.append(f"not noticed (status {status}): {mutant.what}")
    for problem in problems:
        print(problem)
    noticed = statuses.count(_A_TEST_FAILED)
    explained = sum(mutant.what in EQUIVALENT for mutant in mutants)
    print(f"{len(mutants)} mutants: {noticed} noticed, and {explained} explained as equivalent")
    return 1 if problems or not mutants else 0


sys.exit(main(sys.argv[1:]))
