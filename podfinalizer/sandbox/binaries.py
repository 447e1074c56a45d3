"""Fetches programs from conda-forge on first use, and keeps them in the user's cache."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from podfinalizer.sandbox import SandboxError

NEWEST = "1.34"


def control_plane(version: str | None = None) -> Path:
    version = version or os.environ.get("K8S") or NEWEST
    if not re.fullmatch(r"1\.[0-9]+", version):
        raise SandboxError(f"K8S={version!r} is not a Kubernetes version such as {NEWEST}")
    return fetch(f"kubernetes-server {version}.*", "etcd", "openssl")


def fetch(*specs: str) -> Path:
    """The directory that holds these packages' programs."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SandboxError("the sandbox needs Linux on x86-64; elsewhere, use kind: `make e2e`")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "podfinalizer"
    prefix = cache / re.sub(r"[^\w.]+", "-", " ".join(specs).replace(".*", ""))
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # an interrupted install
                _install(specs, prefix, cache / "packages")
                complete.touch()
    return prefix / "bin"


def _install(specs: tuple[str, ...], prefix: Path, packages: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise SandboxError("the sandbox needs an extra: pip install '.[sandbox]'") from None

    async def install() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
        await rattler.install(records, prefix, cache_dir=packages, show_progress=True)

    print(f"Fetching {', '.join(specs)} from conda-forge into {prefix}", file=sys.stderr)
    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(f"cannot fetch {', '.join(specs)} from conda-forge: {error}") from None
