"""Debian's packages, unpacked into the cache and never installed."""

import tempfile
from pathlib import Path

from podfinalizer.sandbox import binaries
from tests.support.shipped import execute


def unpacked(*packages):
    def fill(directory):
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch) / "lists/partial").mkdir(parents=True)
            # Lists of its own, so that the machine's stay as they are.
            own = (f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}")
            execute("apt-get", *own, "update", cwd=scratch)
            execute("apt-get", *own, "download", *packages, cwd=scratch)
            for package in Path(scratch).glob("*.deb"):
                execute("dpkg-deb", "--extract", package, directory)

    return binaries.cached(" ".join(["debian", *packages]), fill)
