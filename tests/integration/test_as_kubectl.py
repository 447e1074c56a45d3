"""For each kubeconfig, the real kubectl and podfinalizer reach one server as one user, or neither.

podfinalizer runs on the image's Python, which is the strictest about certificates.
"""

import base64
import contextlib
import json
import re
import subprocess
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from podfinalizer.sandbox import binaries, wait_for
from podfinalizer.sandbox.control_plane import ControlPlane
from tests.support.proxy import Proxy
from tests.support.shipped import execute, with_kubectl
from tests.support.stage import Stage, token_for
from tests.support.tunnel import Tunnel

ROBOT = "system:serviceaccount:robots:tester"
PREFIX = "/k8s/clusters/c-m-1"
EXEC_API = "client.authentication.k8s.io/v1"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority with no key identifiers, as older EKS and GKE clusters have, and its issue."""
    folder = tmp_path_factory.mktemp("keys")

    def issue(name, subject, *extensions):
        flags = ["-newkey", "rsa:2048", "-nodes", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        flags += [] if name == "ca" else ["-CA", "ca.crt", "-CAkey", "ca.key"]
        for each in ("subjectKeyIdentifier=none", "authorityKeyIdentifier=none", *extensions):
            flags += ["-addext", each]
        openssl = binaries.control_plane() / "openssl"
        execute(
            openssl, "req", "-x509", "-config", "/dev/null", "-subj", subject, *flags, cwd=folder
        )

    issue("ca", "/CN=old", "basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign")
    issue("old", "/CN=server", "subjectAltName=DNS:api.test")
    issue("ada", "/CN=ada/O=system:masters", "extendedKeyUsage=clientAuth")
    return folder


@pytest.fixture(scope="module")
def plane(keys):
    flags = (f"--client-ca-file={keys / 'ca.crt'}", "--disable-admission-plugins=ServiceAccount")
    with ControlPlane(controllers=(), api_flags=flags) as plane:
        yield plane


@pytest.fixture(scope="module")
def robot(plane):
    return Stage(plane, "robots").add_account()


@pytest.fixture
def world(plane, keys, robot, tmp_path):
    """Three ways to the one API server, which tell who came through them."""

    def below_a_path(exchange):
        exchange.path = exchange.path.removeprefix(PREFIX)
        exchange.forward()

    with contextlib.ExitStack() as stack:
        a, b, old = (
            stack.enter_context(contextlib.closing(Proxy(plane, tmp_path / "unused", certificate)))
            for certificate in (None, None, keys / "old.crt")
        )
        b.inject(below_a_path, when=lambda exchange: exchange.path.startswith(PREFIX))
        (tmp_path / "sub").mkdir()
        for file in (*keys.iterdir(), plane.certificate):
            (tmp_path / "sub" / file.name).write_bytes(file.read_bytes())
        (tmp_path / "sub/token").write_text(f"{robot}\n")
        tunnel = stack.enter_context(contextlib.closing(Tunnel()))
        direct = f"https://127.0.0.1:{plane.port}"
        yield SimpleNamespace(**locals(), admin=plane.token, folder=tmp_path / "sub")


def config(w, cluster=(), user=None, name="one", current=True):
    cluster = {"server": w.a.url, "certificate-authority": "apiserver.crt", **dict(cluster)}
    return {
        "current-context": name if current else "",
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": w.admin} if user is None else user}],
    }


def plugin(w, script):
    (w.folder / "plugin").write_text(f"#!/bin/sh\n{script}\n")
    (w.folder / "plugin").chmod(0o755)
    return {"exec": {"apiVersion": EXEC_API, "command": "./plugin", "interactiveMode": "Never"}}


def giving(w, **status):
    answer = {"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}
    (w.folder / "answer.new").write_text(json.dumps(answer))
    (w.folder / "answer.new").replace(w.folder / "answer")
    return f"cat {w.folder}/answer"


def data(w, name):
    return base64.b64encode((w.folder / name).read_bytes()).decode()


def other(w, name="two", **options):
    return config(w, {"server": w.b.url}, {"token": w.robot}, name, **options)


def old(w, **more):
    return {"server": w.old.url, "certificate-authority": "ca.crt", **more}


def far(w):
    """A name that only the tunnel can reach."""
    return old(w, server=w.old.url.replace("127.0.0.1", "api.test"))


ADA = {"client-certificate": "ada.crt", "client-key": "ada.key"}
INSECURE = {"insecure-skip-tls-verify": True}
# The files of KUBECONFIG; and the way and the user, or what podfinalizer's refusal must say.
TABLE = {
    "first current-context": (lambda w: [config(w), other(w)], "a admin"),
    "first that has one": (lambda w: [config(w, current=False), other(w)], f"b {ROBOT}"),
    "first entry of a name": (lambda w: [other(w, "one"), config(w)], f"b {ROBOT}"),
    "empty and missing files": (lambda w: ["", None, config(w)], "a admin"),
    "parts in two files": (
        lambda w: [config(w) | {"users": []}, other(w, "one")],
        f"a {ROBOT}",
    ),
    "tokenFile": (lambda w: [config(w, user={"tokenFile": "token"})], f"a {ROBOT}"),
    "tokenFile over token": (
        lambda w: [config(w, user={"tokenFile": "token", "token": w.admin})],
        f"a {ROBOT}",
    ),
    "client certificate": (lambda w: [config(w, {"server": w.direct}, ADA)], "ada"),
    "embedded certificates": (
        lambda w: [
            config(w, {"server": w.direct}, {f"{k}-data": data(w, v) for k, v in ADA.items()})
        ],
        "ada",
    ),
    "a path": (lambda w: [config(w, {"server": f"{w.b.url}{PREFIX}/"})], "b admin"),
    "old certificates": (
        lambda w: [config(w, old(w, **{"tls-server-name": "api.test"}))],
        "old admin",
    ),
    "insecure": (
        lambda w: [config(w, old(w) | {"certificate-authority": ""} | INSECURE)],
        "old admin",
    ),
    "as": (
        lambda w: [config(w, user={"token": w.admin, "as": "zoë", "as-groups": ["x", "y"]})],
        "a zoë",
    ),
    "exec": (lambda w: [config(w, user=plugin(w, giving(w, token=w.robot)))], f"a {ROBOT}"),
    "exec with a certificate": (
        lambda w: [
            config(
                w,
                {"server": w.direct},
                plugin(
                    w,
                    giving(
                        w,
                        clientCertificateData=(w.folder / "ada.crt").read_text(),
                        clientKeyData=(w.folder / "ada.key").read_text(),
                    ),
                ),
            )
        ],
        "ada",
    ),
    "token over exec": (
        lambda w: [config(w, user=plugin(w, "exit 1") | {"token": w.admin})],
        "a admin",
    ),
    "http proxy": (
        lambda w: [config(w, far(w) | {"proxy-url": w.tunnel.url("http")})],
        "tunnel old admin",
    ),
    "socks proxy": (
        lambda w: [config(w, far(w) | {"proxy-url": w.tunnel.url("socks5")})],
        "tunnel old admin",
    ),
    "proxy-url to loopback": (
        lambda w: [config(w, {"proxy-url": w.tunnel.url("http")})],
        "tunnel a admin",
    ),
    "HTTPS_PROXY": (lambda w: [config(w, far(w))], "tunnel old admin"),
    "refused: wrong name": (lambda w: [config(w, old(w))], "mismatch"),
    "refused: wrong authority": (
        lambda w: [config(w, {"certificate-authority": "ca.crt"})],
        "verify",
    ),
    "refused: insecure and authority": (lambda w: [config(w, INSECURE)], "both"),
    "refused: failing plugin": (
        lambda w: [config(w, user=plugin(w, "echo Please log in again >&2; exit 1"))],
        "Please log in again",
    ),
    "refused: silent plugin": (lambda w: [config(w, user=plugin(w, giving(w)))], "neither"),
    "refused: groups alone": (
        lambda w: [config(w, user={"token": w.admin, "as-groups": ["x"]})],
        "as-groups",
    ),
    "refused: gcp": (lambda w: [config(w, user={"auth-provider": {"name": "gcp"}})], "gcp"),
    "refused: no tokenFile": (lambda w: [config(w, user={"tokenFile": "absent"})], "absent"),
    "refused: no such context": (lambda w: [config(w) | {"current-context": "gone"}], "gone"),
    "refused: proxy's password": (
        lambda w: [config(w, {"proxy-url": w.tunnel.url("http", "s3cret")})],
        "407",
    ),
    "refused: proxy's scheme": (
        lambda w: [config(w, {"proxy-url": "ftp://127.0.0.1:1"})],
        "scheme",
    ),
}


def variables(w, files):
    paths = [w.folder / f"config-{number}" for number in range(len(files))]
    for path, content in zip(paths, files, strict=True):
        if content is not None:
            path.write_text(
                content and json.dumps({"apiVersion": "v1", "kind": "Config", **content})
            )
    # Set throughout: only a name that is not loopback's may go through it.
    proxying = {"HTTPS_PROXY": w.tunnel.url("http"), "NO_PROXY": None, "no_proxy": None}
    return with_kubectl(":".join(map(str, paths)), HOME=w.tmp_path, **proxying)


def attempt(w, env, *command):
    """What it printed, and the ways that it took."""
    result = subprocess.run(command, env=env, input="", capture_output=True, text=True, cwd="/")
    ways = ["tunnel"] * w.tunnel.used + [way for way in ("a", "b", "old") if vars(w)[way].requests]
    w.tunnel.used, w.a.requests, w.b.requests, w.old.requests = False, [], [], []
    return result, ways


@pytest.mark.parametrize("name", TABLE)
def test_it_connects_as_kubectl_does(world, image, name):
    files, expected = TABLE[name]
    env = variables(world, files(world))
    theirs, their_ways = attempt(world, env, "kubectl", "auth", "whoami", "-ojson")
    ours, our_ways = attempt(world, env, image / "podfinalizer", "check", "-n", "robots")
    said = " ".join((ours.stdout + ours.stderr).split())
    assert not re.search(f"Traceback|s3cret|{world.admin}|eyJ", said)
    if name.startswith("refused"):
        assert (theirs.returncode != 0, ours.returncode != 0, our_ways) == (True, True, [])
        assert expected in said
        return
    assert theirs.returncode == 0, theirs.stderr
    user = json.loads(theirs.stdout)["status"]["userInfo"]
    assert [*their_ways, user["username"]] == expected.split()
    assert our_ways == their_ways
    assert f"as {user['username']} (groups: {', '.join(user['groups'])})" in said


def test_run_check_and_release_say_first_where_they_act(world, image):
    env = variables(world, [other(world), config(world)])
    for command in ("check", "run --once --dry-run", "release a --dry-run"):
        words = [image / "podfinalizer", *command.split(), "--context=one"]
        both = subprocess.run(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert re.search(f"{world.a.url}.*context\\W+one", both.stdout.decode().splitlines()[0])


def test_an_exec_token_is_renewed_as_it_expires_and_a_failure_is_never_anonymous(
    world, plane, stage, launch, image
):
    def issue(token, seconds):
        expiry = datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()
        return giving(world, token=token, expirationTimestamp=expiry)

    sent = []
    world.a.inject(lambda e: sent.append(e.headers["Authorization"]) or e.forward())
    files = [config(world, user=plugin(world, issue(world.robot, 3)))]
    command = [image / "podfinalizer", "-n", stage.namespace]
    controller = launch(command, variables(world, files))
    stage.add_single("a")
    stage.await_released("a")
    (world.folder / "answer").unlink()
    wait_for(
        lambda: world.a.cut_watches() or "No such file" in "".join(controller.lines), "it to fail"
    )
    second = token_for(plane.client, "robots", "tester", expirationSeconds=7200)
    issue(second, 3600)
    variables(world, [files[0] | {"current-context": "elsewhere"}])  # which it must not follow
    stage.add_single("b")
    stage.await_released("b")
    assert set(sent) == {f"Bearer {world.robot}", f"Bearer {second}"}
