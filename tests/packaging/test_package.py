"""The package installs outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

from podfinalizer import __version__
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


def test_without_docker_make_e2e_names_the_sandbox_in_one_line(tmp_path):
    command = [shutil.which("make"), "e2e"]
    result = subprocess.run(
        command, cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    [line] = (result.stdout + result.stderr).splitlines()
    assert (result.returncode, "make e2e CLUSTER=sandbox" in line) == (2, True)


def test_the_workflows_pass_actionlint():
    assert execute(shipped.tools() / "actionlint", *(ROOT / ".github/workflows").iterdir()) == ""
