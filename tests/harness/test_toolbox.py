"""What can be shown of the kind path without a container engine."""

import shutil
import subprocess

import pytest

from podfinalizer.sandbox import SandboxError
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


def test_kind_is_pinned_and_k8s_picks_its_node(toolbox):
    assert f"v{kind.KIND}." in toolbox("kind", "version").stdout
    assert kind.node_image("1.33").startswith("kindest/node:v1.33.")
    with pytest.raises(SandboxError, match="K8S is one of"):
        kind.node_image("1.20")


@pytest.mark.parametrize(
    ("engine", "ours", "mounted", "owner"),
    [
        ({"OperatingSystem": "Debian"}, kind.SOCKET, kind.SOCKET, "1000:1000"),
        ({"SecurityOptions": ["name=rootless"]}, "/run/user/1/d.sock", "/run/user/1/d.sock", "0:0"),
        ({"OperatingSystem": "Docker Desktop"}, "/home/a/.docker/docker.sock", kind.SOCKET, "0:0"),
    ],
)
def test_each_engine_gets_its_socket_and_the_user_the_logs(
    monkeypatch, engine, ours, mounted, owner
):
    for name in ("getuid", "getgid"):
        monkeypatch.setattr(kind.os, name, lambda: 1000)
    assert (kind.socket_to_mount(engine, ours), kind.owner_of_logs(engine)) == (mounted, owner)
