from pathlib import Path
from typing import NamedTuple

from tests.support.command import ROOT

CORE = ROOT / "podfinalizer/core"
UNIT = "tests/unit/core tests/unit/controller/test_reconcile.py tests/unit/cli/test_cases.py"
SIMULATION = "tests/simulation"


class Mutant(NamedTuple):
    what: str  # what is broken
    file: Path
    source: str  # the file's new text
    tests: str  # those that must notice
