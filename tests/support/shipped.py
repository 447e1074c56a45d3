"""The product as it ships: the manifests through kubectl, and the package as the image holds it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from podfinalizer.sandbox import binaries
from tests.support.command import ROOT, environment
from tests.support.stage import token_for

MANIFESTS = ROOT / "manifests"
CHART = ROOT / "charts/podfinalizer"
KUEUE_FILE = ROOT / "tests/support/kueue.yaml"
[(PYTHON_IMAGE, PYTHON_VERSION)] = set(
    re.findall(r"^FROM (python:([0-9.]+)\S*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
)

# A pod's credentials lie at a fixed path, and its root is read-only. This stands in for both
# without the privilege to mount anything.
_IN_A_POD = """
import errno, os, sys
from kubernetes.config import incluster_config

incluster_config.SERVICE_TOKEN_FILENAME = os.environ["SECRETS"] + "/token"
incluster_config.SERVICE_CERT_FILENAME = os.environ["SECRETS"] + "/ca.crt"

def refuse_writes(event, args):
    if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
        raise OSError(errno.EROFS, "Read-only file system", args[0])

sys.addaudithook(refuse_writes)
"""


def execute(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result.stdout


def tools():
    return binaries.fetch(f"kubernetes-client {binaries.NEWEST}.*", "kubernetes-helm", "actionlint")


def with_kubectl(kubeconfig, **variables):
    """An environment in which kubectl is found, and reaches this cluster."""
    path = f"{tools()}{os.pathsep}{os.environ['PATH']}"
    return environment(KUBECONFIG=kubeconfig, PATH=path, **variables)


def kubectl(kubeconfig, *args, stdin=None):
    return execute("kubectl", *args, env=with_kubectl(kubeconfig), input=stdin)


def run_printed(kubeconfig, command):
    """Runs a command that `explain` has printed, as a person would paste it."""
    variables = with_kubectl(kubeconfig)
    variables["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
    return execute("sh", "-c", command, env=variables)


def helm(kubeconfig, *args):
    return execute("helm", *args, env=with_kubectl(kubeconfig))


def render(directory):
    return list(yaml.safe_load_all(kubectl("/nonexistent", "kustomize", directory)))


def documented(page, holding):
    """The block of the manual that has these words."""
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    [block] = [block for block in blocks if holding in block]
    return block


def kueue_with_component(directory, kueue=None, more="", acts=False):
    """What the manual's kustomization of Kueue and our component gives."""
    text = documented("install.md", "components:") + more
    text = text.replace('value: "true"', 'value: "false"') if acts else text
    return in_a_clone(directory, text, **{"kueue.yaml": kueue or KUEUE_FILE.read_text()})


def in_a_clone(directory, kustomization, **files):
    """Renders it where the manual puts it."""
    shutil.copytree(MANIFESTS, directory / "manifests")
    (folder := directory / "my-install").mkdir()
    for name, text in {"kustomization.yaml": kustomization, **files}.items():
        (folder / name).write_text(text)
    return render(folder)


def sidecars_arguments():
    patch = yaml.safe_load((MANIFESTS / "sidecar/patch.yaml").read_text())
    return patch["spec"]["template"]["spec"]["containers"][-1]["args"]


def apply(kubeconfig, objects):
    flags = ("--server-side", "--validate=strict", "--warnings-as-errors", "--filename=-")
    kubectl(kubeconfig, "apply", *flags, stdin=yaml.safe_dump_all(objects))


def one(objects, kind):
    [found] = [candidate for candidate in objects if candidate["kind"] == kind]
    return found


def image_python():
    return binaries.fetch(f"python {PYTHON_VERSION}.*", "pip")


def install_as_in_the_image(directory):
    """The Dockerfile's steps: the locked dependencies, then a wheel that lacks the sandbox."""
    source, prefix = directory / "src", directory / "opt"
    left_out = shutil.ignore_patterns("sandbox", "__pycache__")
    shutil.copytree(ROOT / "podfinalizer", source / "podfinalizer", ignore=left_out)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = (sys.executable, "-m", "pip")
    install = (*pip, "--python", prefix / "bin/python", "install")
    execute(image_python() / "python", "-m", "venv", "--without-pip", prefix)
    execute(*install, "--require-hashes", "-r", ROOT / "requirements.lock")
    execute(*pip, "wheel", "--no-deps", "--wheel-dir", source / "dist", source)
    execute(*install, "--no-deps", *(source / "dist").glob("*.whl"))
    return prefix / "bin"


def as_a_pod(plane, deployment, image, secrets):
    """The command and the environment that a kubelet would give this Deployment's podfinalizer."""
    namespace, pod = deployment["metadata"]["namespace"], deployment["spec"]["template"]["spec"]
    [container] = [each for each in pod["containers"] if each["name"] == "podfinalizer"]
    (secrets / "token").write_text(token_for(plane.client, namespace, pod["serviceAccountName"]))
    (secrets / "namespace").write_text(namespace)
    (secrets / "sitecustomize.py").write_text(_IN_A_POD)
    shutil.copy(plane.certificate, secrets / "ca.crt")
    fields = {"metadata.namespace": namespace}
    variables = {
        entry["name"]: entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        for entry in container["env"]
    }
    variables |= {
        "PATH": str(image),
        "HOME": str(secrets),  # never the developer's, whose kubeconfig would come first
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(plane.port),
        "PYTHONPATH": str(secrets),
        "SECRETS": str(secrets),
    }
    return container["command"] + container["args"], variables
