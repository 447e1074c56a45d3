import base64
import json
import os
import pty
import select
import socket
import subprocess
import sys
import time

import pytest

from podfinalizer.kube import config, transport

SECRET = "s3cr3t-t0ken"


def kubeconfig(cluster=None, context=None):
    return json.dumps(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": context or {"cluster": "k", "user": "u"}}],
            "clusters": [{"name": "k", "cluster": cluster or {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "u", "user": {"token": SECRET}}],
        }
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("just words", "not a valid kubeconfig"),
        (f"users:\n- user: {{token: {SECRET}: [", "not valid YAML at line 2"),
        (kubeconfig({"tls-server-name": "x"}), "no server"),
        (kubeconfig(context={"user": "u", "note": SECRET}), "names no cluster"),
        (kubeconfig({"server": "https://127.0.0.1:1", "certificate-authority": "/none"}), "/none"),
        (
            kubeconfig({"server": "https://127.0.0.1:1", "certificate-authority-data": "eA=="}),
            "certif",
        ),
    ],
)
def test_a_bad_kubeconfig_is_one_line_that_names_it_and_holds_no_secret(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(config.ConfigError, match=cause) as caught:
        config.load(str(tmp_path / "config"), None)
    message = str(caught.value)
    assert str(tmp_path) in message
    assert SECRET not in message
    assert "\n" not in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_variable_wins_over_the_pod_and_the_context_gives_the_namespace(
    tmp_path, monkeypatch, encoding
):
    text = kubeconfig(context={"cluster": "k", "user": "u", "namespace": "ops"})
    (tmp_path / "config").write_text(text + "\r\n", encoding)
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/missing:{tmp_path}/config")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.2")
    found = config.load(None, None)
    assert (found.target.host, found.target.namespace) == ("https://127.0.0.1:1", "ops")


def test_in_a_pod_a_kubeconfig_in_the_home_folder_comes_first(tmp_path, monkeypatch):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(kubeconfig())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.2")
    assert config.load(None, None).target.context == "c"


@pytest.mark.parametrize(
    ("host", "variables", "proxy"),
    [
        ("https://api.example", {"HTTPS_PROXY": "p:1", "https_proxy": "q:1"}, "http://p:1"),
        ("https://api.example", {"HTTP_PROXY": "p:1", "ALL_PROXY": "p:1"}, ""),
        ("https://api.example", {"https_proxy": "p:1", "NO_PROXY": "a, *.example"}, ""),
        ("https://192.0.2.1:443", {"HTTPS_PROXY": "p:1", "no_proxy": "192.0.2.0/24"}, ""),
        ("https://[::1]:6443", {"HTTPS_PROXY": "p:1"}, ""),
    ],
)
def test_the_environments_proxy_is_chosen_by_gos_rules(monkeypatch, host, variables, proxy):
    monkeypatch.setattr(transport.os, "environ", variables)
    assert transport.proxy_from_environment(host) == proxy


def test_a_home_that_cannot_be_searched_does_not_keep_a_pod_from_its_account(monkeypatch):
    monkeypatch.setenv("HOME", "/" + "x" * 300)  # which fails for root too
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.2")
    monkeypatch.setattr(config, "_from_pod", lambda: "the pod's")
    assert config.load(None, None) == "the pod's"
    monkeypatch.setenv("KUBECONFIG", "~/config")
    with pytest.raises(config.ConfigError, match="too long"):
        config.load(None, None)


def with_user(tmp_path, user):
    content = json.loads(kubeconfig())
    content["users"][0]["user"] = user
    (tmp_path / "config").write_text(json.dumps(content))
    return str(tmp_path / "config")


@pytest.mark.parametrize("seconds_left", [600, 30, -5])
def test_an_oidc_token_is_used_while_it_lasts_and_never_refreshed(tmp_path, seconds_left):
    claims = json.dumps({"exp": time.time() + seconds_left}).encode()
    token = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.{SECRET}"
    with socket.create_server(("127.0.0.1", 0)) as issuer:
        url = f"http://127.0.0.1:{issuer.getsockname()[1]}"
        saved = {"id-token": token, "refresh-token": "once", "idp-issuer-url": url}
        saved |= {"client-id": "a", "client-secret": "b"}
        path = with_user(tmp_path, {"auth-provider": {"name": "oidc", "config": saved}})
        if seconds_left > 0:
            found = config.load(path, None)
            assert dict(found.headers) == {"Authorization": f"Bearer {token}"}
            assert found.expires_at < time.time() + seconds_left
        else:
            with pytest.raises(config.ConfigError, match="run any kubectl command first"):
                config.load(path, None)
        assert not select.select([issuer], [], [], 0)[0]


def test_an_exec_plugin_asks_on_the_terminal_though_the_output_is_piped(tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps(
        {"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}}
    )
    script = f"echo Password: $KUBERNETES_EXEC_INFO >&2; read typed; printf '{answer}' $typed"
    plugin = {
        "apiVersion": version,
        "command": "sh",
        "args": ["-c", script],
        "provideClusterInfo": True,
    }
    path = with_user(tmp_path, {"exec": plugin})
    load = f"from podfinalizer.kube import config; print(config.load({path!r}, None))"
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"typed-in\n")
    result = subprocess.run(
        [sys.executable, "-c", load], stdin=terminal, capture_output=True, text=True, timeout=60
    )
    for each in (keyboard, terminal):
        os.close(each)
    told = json.loads(result.stderr.removeprefix("Password:"))["spec"]
    assert told == {"interactive": True, "cluster": {"server": "https://127.0.0.1:1"}}
    assert "Bearer typed-in" in result.stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("127.0.0.1:1", "127.0.0.1:2", "another server"),
        ('"u"', '"root"', "another user"),
        ('"token"', '"as": "root", "token"', "another user"),
        (SECRET, "rotated", None),
    ],
)
def test_a_kubeconfig_that_is_read_again_may_change_only_the_credentials(tmp_path, old, new, cause):
    file = tmp_path / "config"
    file.write_text(kubeconfig())
    target = config.load(str(file), None).target
    file.write_text(kubeconfig().replace(old, new))
    if cause is None:
        assert config.load_again(str(file), target).headers == (("Authorization", f"Bearer {new}"),)
        return
    with pytest.raises(config.ConfigError, match=cause):
        config.load_again(str(file), target)
