"""The package installs outside the checkout, and the parts that need Docker are well formed."""

import inspect
import json
import os
import shutil
import subprocess
import sys

import pytest
from testcontainers.core.container import DockerContainer

from podfinalizer import __version__
from podfinalizer.sandbox.stories import Cast
from tests.e2e import kind
from tests.e2e.real_cast import RealCast
from tests.support import cases, shipped
from tests.support.command import ROOT, environment
from tests.support.shipped import execute


def test_the_wheel_is_a_kubectl_plugin_that_does_not_start_by_itself(image, tmp_path):
    variables = environment(PATH=f"{image}{os.pathsep}{shipped.tools()}")
    plugin, path = ("kubectl", "podfinalizer"), cases.case("cancelled")
    explained = execute(*plugin, "explain", "-f", path, "-o", "json", env=variables, cwd=tmp_path)
    assert cases.given(json.loads(explained)) == cases.answers(path)
    assert "Usage: kubectl podfinalizer" in execute(*plugin, env=variables, cwd=tmp_path)


def test_the_lock_satisfies_the_package_and_holds_no_test_or_sandbox_package(image):
    pip = (sys.executable, "-m", "pip", "--python", image / "python")
    execute(*pip, "check")
    installed = {
        entry["name"].lower() for entry in json.loads(execute(*pip, "list", "--format=json"))
    }
    assert "kubernetes" in installed
    assert not installed & {"py-rattler", "pytest", "hypothesis", "testcontainers", "kopf", "pip"}


def test_it_installs_from_a_git_url(image, tmp_path):
    repository, target = tmp_path / "repository", tmp_path / "target"
    shutil.copytree(ROOT / "podfinalizer", repository / "podfinalizer")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Copy"]):
        execute(*git, *step)
    url = f"git+{repository.as_uri()}"
    execute(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, url)
    assert (target / "podfinalizer/sandbox/stories.py").exists()
    assert __version__ in execute(image / "python", "-m", "podfinalizer", "--version", cwd=target)


@pytest.mark.parametrize("step", kind.KIND)
def test_kind_accepts_each_command_as_far_as_needing_docker(step, tmp_path):
    (tmp_path / "docker").write_text('#!/bin/sh\necho "$@" >> "$HOME/asked"\nexit 1\n')
    (tmp_path / "docker").chmod(0o755)
    command = [shipped.tools() / "kind", *kind.KIND[step], "--name=podfinalizer-0"]
    variables = {
        "PATH": str(tmp_path),
        "HOME": str(tmp_path),
        "KIND_EXPERIMENTAL_PROVIDER": "docker",
    }
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (tmp_path / "asked").exists(), result.stderr


def test_the_toolbox_uses_only_testcontainers_own_parameters():
    # Anything else would be passed on to Docker unchecked.
    assert set(kind.toolbox_arguments()) <= set(inspect.signature(DockerContainer).parameters)


def test_the_real_cast_takes_the_same_calls_as_the_stand_in():
    methods = [name for name in vars(Cast) if not name.startswith("_")]
    assert methods
    for name in methods:
        wanted, given = (inspect.signature(getattr(cast, name)) for cast in (Cast, RealCast))
        assert list(given.parameters) == list(wanted.parameters)


def test_without_docker_make_e2e_names_the_sandbox_in_one_line(tmp_path):
    command = [shutil.which("make"), "e2e"]
    result = subprocess.run(
        command, cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    [line] = (result.stdout + result.stderr).splitlines()
    assert (result.returncode, "make e2e CLUSTER=sandbox" in line) == (2, True)


def test_the_workflow_passes_actionlint():
    assert execute(shipped.tools() / "actionlint", ROOT / ".github/workflows/test.yaml") == ""
