import json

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
    assert (found.host, found.namespace) == ("https://127.0.0.1:1", "ops")


def test_in_a_pod_a_kubeconfig_in_the_home_folder_comes_first(tmp_path, monkeypatch):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(kubeconfig())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.2")
    assert config.load(None, None).context == "c"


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
