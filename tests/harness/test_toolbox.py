"""What can be shown of the kind path without a container engine."""

import shutil
import subprocess

import pytest

from tests.e2e.clusters import debian, kind


@pytest.fixture(scope="module")
def toolbox(tmp_path_factory):
    """Runs a command in a root that has the tools, and of Debian only its libc."""
    root = tmp_path_factory.mktemp("toolbox")
    shutil.copytree(debian.unpacked("libc6", "libgcc-s1"), root, symlinks=True, dirs_exist_ok=True)
    shutil.copytree(kind.tools(), root / kind.PREFIX[1:], symlinks=True)
    for folder in ("tmp", "dev"):
        (root / folder).mkdir()
    (root / "dev/null").touch()

    def run(*command):
        variables = {"PATH": f"{kind.PREFIX}/bin", "KIND_EXPERIMENTAL_PROVIDER": "docker"}
        chroot = [shutil.which("chroot"), root, *command]
        return subprocess.run(chroot, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("step", kind.STEPS)
def test_each_step_runs_in_the_toolbox_as_far_as_needing_the_engine(toolbox, step):
    assert kind.TOOLBOX.startswith("debian:")
    image = ["an-image"] if step == "load" else []
    result = toolbox("kind", *kind.STEPS[step], *image, "--name=podfinalizer-0")
    assert "docker.sock" in result.stderr or "not present locally" in result.stderr, result.stderr
