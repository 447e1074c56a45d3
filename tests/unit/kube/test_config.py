import json

import pytest

from podfinalizer.kube import config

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
        (kubeconfig(context={"user": "u", "note": SECRET}), "Expected key cluster"),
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
    assert (found.configuration.host, found.namespace) == ("https://127.0.0.1:1", "ops")
