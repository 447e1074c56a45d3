"""`podfinalizer demo`."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from podfinalizer.cli import page

if TYPE_CHECKING:
    from podfinalizer.sandbox.stories import Scene

_PROGRAM = (sys.executable, "-m", "podfinalizer")


@click.command(short_help="Get pods stuck on a local control plane, and free them.")
def demo() -> None:
    """Play three stories of stuck pods on a real local control plane.

    It touches no other cluster. Exits 1 if a story does not come true.
    """
    from podfinalizer.kube.errors import ApiError

    try:
        from podfinalizer.sandbox import SandboxError
    except ImportError:
        raise click.UsageError("the image has no sandbox: run `make demo` in a clone") from None

    try:
        _play()
    except (SandboxError, ApiError) as error:
        raise click.ClickException(str(error)) from None


def _play() -> None:
    from podfinalizer.sandbox.control_plane import ControlPlane
    from podfinalizer.sandbox.kubelet import KubeletStandIn
    from podfinalizer.sandbox.kueue import KueueStandIn
    from podfinalizer.sandbox.stories import STORIES
    from podfinalizer.sandbox.tenant import Tenant

    page.say(
        "Starting a real etcd, kube-apiserver and kube-controller-manager on this machine. There"
        " is no kubelet and no Kueue: the demo writes what they would write."
    )
    with ControlPlane() as plane:
        kueue = KueueStandIn(plane.client)
        kubelet = KubeletStandIn(plane.client)
        kubelet.register_node()
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PODFINALIZER_")
        }
        environment["KUBECONFIG"] = str(plane.kubeconfig)
        for number, (name, story) in enumerate(STORIES.items(), 1):
            _heading(f"== Story {number}: {name}")
            page.say(" ".join((story.__doc__ or "").split()))
            tenant = Tenant(plane.client, kueue, kubelet, namespace=name)
            tenant.open_namespace()
            _tell(story(tenant), environment)
        _heading("== At the end: podfinalizer explain")
        if subprocess.run([*_PROGRAM, "explain"], env=environment).returncode:
            raise click.ClickException("explain failed")
    _heading("All three stories came true.")


def _tell(scene: "Scene", environment: dict[str, str]) -> None:
    scene.insist_on_stuck()
    _heading("Before podfinalizer:")
    _show_pods(scene, dict.fromkeys(scene.freed, "stuck") | scene.held)
    with _controller(scene.tenant.namespace, environment):
        scene.await_freed()
        _heading("podfinalizer runs:")
        for name, rule in scene.freed.items():
            page.say(f"released {name}, by the rule {rule}", indent=2, color="green")
        _heading("After:")
        page.say(scene.epilogue(), indent=2)
        if finale := scene.finale():
            page.say(finale, indent=2)
    page.say()
    _show_pods(scene, {})


def _show_pods(scene: "Scene", remarks: dict[str, str]) -> None:
    page.verbatim(f"  {'NAME':9}STATUS")
    for pod in scene.tenant.client.items("pods", scene.tenant.namespace):
        meta = pod["metadata"]
        status = "Terminating" if "deletionTimestamp" in meta else pod["status"]["phase"]
        remark = f"<- {remarks[meta['name']]}" if meta["name"] in remarks else ""
        page.verbatim(f"  {meta['name']:9}{status:13}{remark}".rstrip())


def _heading(title: str) -> None:
    page.say()
    page.say(title, color="bold")


@contextlib.contextmanager
def _controller(namespace: str, environment: dict[str, str]) -> Iterator[None]:
    from podfinalizer.sandbox.control_plane import spawn, stop

    flags = ("-n", namespace, "--log-format=console", "--log-level=warning")
    process = spawn([*_PROGRAM, *flags], env=environment)
    try:
        yield
    finally:
        stop(process)
