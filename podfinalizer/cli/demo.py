"""`podfinalizer demo`."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

import click

from podfinalizer.cli import page


@click.command()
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
        "Starting the sandbox: a real etcd, kube-apiserver and kube-controller-manager, on "
        "loopback. It has no kubelet and no Kueue: the demo writes what they would write."
    )
    with ControlPlane() as plane:
        players = KueueStandIn(plane.client), KubeletStandIn(plane.client)
        scenes = []
        for name, story in STORIES.items():
            _act(f"Story: {name}")
            page.say(" ".join((story.__doc__ or "").split()))
            tenant = Tenant(plane.client, *players, namespace=name)
            tenant.open_namespace()
            scenes.append(story(tenant))
            scenes[-1].insist_on_stuck()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PODFINALIZER_")}
        environment["KUBECONFIG"] = str(plane.kubeconfig)
        _explain("Before: podfinalizer explain", environment)
        _act("podfinalizer run")
        with _controller(environment):
            for scene in scenes:
                scene.await_freed()
            _explain("After: podfinalizer explain", environment)
            _act("And then")
            for scene in scenes:
                page.say(scene.epilogue(), color="green")
    _act("All three stories came true.")


def _act(title: str) -> None:
    page.say()
    page.say(f"== {title}", color="bold")


def _explain(title: str, environment: dict[str, str]) -> None:
    _act(title)
    if subprocess.run(
        [sys.executable, "-m", "podfinalizer", "explain"], env=environment
    ).returncode:
        raise click.ClickException("explain failed")


@contextlib.contextmanager
def _controller(environment: dict[str, str]) -> Iterator[None]:
    from podfinalizer.sandbox.control_plane import spawn, stop

    command = [sys.executable, "-m", "podfinalizer", "--log-format=console"]
    process = spawn(command, env=environment)
    try:
        yield
    finally:
        stop(process)
