"""Fetches programs from conda-forge on first use, and keeps them in the user's cache."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from podfinalizer.sandbox import SandboxError

NEWEST = "1.34"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "podfinalizer"


def control_plane(version: str | None = None) -> Path:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SandboxError(
            "a local control plane needs Linux on x86-64: use such a virtual machine, "
            "or play the stories on kind with Docker and `make e2e CLUSTER=kind`"
        )
    version = version or os.environ.get("K8S") or NEWEST
    if not re.fullmatch(r"1\.[0-9]+", version):
        raise SandboxError(f"K8S={version!r} is not a Kubernetes version such as {NEWEST}")
    return fetch(f"kubernetes-server {version}.*", "etcd", "openssl")


def fetch(*specs: str, subdir: str | None = None) -> Path:
    """Return the directory of these packages' programs, for this platform or conda's `subdir`."""
    name = " ".join([*specs, subdir or ""]).replace(".*", "").strip()
    return cached(name, lambda prefix: _install(specs, subdir, prefix)) / "bin"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return a directory of the cache, which `fill` has filled once."""
    directory = CACHE / re.sub(r"[^\w.]+", "-", name)
    complete = directory / ".complete"
    if not complete.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(directory, ignore_errors=True)  # an interrupted try
                directory.mkdir()
                fill(directory)
                complete.touch()
    return directory


def _install(specs: tuple[str, ...], subdir: str | None, prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise SandboxError("the sandbox needs an extra: pip install '.[sandbox]'") from None

    async def install() -> None:
        system: list[Any] = rattler.VirtualPackage.detect()
        if subdir:  # for a container, whose system is not this one's
            build = rattler.BuildString("0")
            system = [
                rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(at), build)
                for name, at in {"__unix": "0", "__linux": "5", "__glibc": "2.28"}.items()
            ]
        subdirs: Any = subdir and [subdir, "noarch"]
        records = await rattler.solve(
            ["conda-forge"], specs, platforms=subdirs, virtual_packages=system
        )
        await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=True)

    print(f"Fetching {', '.join(specs)} from conda-forge into {prefix}", file=sys.stderr)
    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(f"cannot fetch {', '.join(specs)} from conda-forge: {error}") from None
