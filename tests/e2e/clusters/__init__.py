"""The three clusters of the suite. Each is a context manager that gives a `Cluster`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from podfinalizer.sandbox.client import Client
from tests.support.command import ROOT

LOGS = ROOT / "build/e2e-logs"


@dataclass(frozen=True)
class Cluster:
    kubeconfig: Path
    client: Client
    load: Callable[[str, Path], None]  # builds a directory's Dockerfile, and names the image
    trouble: Callable[[], str | None] = lambda: None  # what is wrong with the cluster itself
