"""Finds the API server and the credentials: in a kubeconfig, or in the pod that we run in.

The official client loads the credentials. What is here closes its differences from kubectl.
"""

import base64
import json
import math
import os
import re
import ssl
import time
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config import incluster_config, kube_config
from kubernetes.config.config_exception import ConfigException
from msgspec import Struct

from podfinalizer.kube import exec_plugin, kubeconfig, transport
from podfinalizer.kube.kubeconfig import Entry, Refused

TOKEN_KEPT_FOR = 60.0  # as kubectl reads a token file again
_EARLY = 1.0  # so that a token does not expire on its way
_ONE_VALUE = (("as", "User"), ("as-uid", "Uid"))


class ConfigError(Exception):
    """The configuration cannot be used. The message is one line, and holds no secret."""


class Target(Struct, frozen=True):
    """Where a process acts, and as whom. It keeps that for life, and it holds no secret."""

    host: str
    context: str | None  # None in a pod
    namespace: str  # our own: the pod's, or the context's
    user: str = ""  # the name of the kubeconfig's entry
    acting_as: tuple[tuple[str, str], ...] = ()  # the headers of impersonation


class Connection(Struct, frozen=True):
    target: Target
    headers: tuple[tuple[str, str], ...]  # who we are, and whom we act as
    route: transport.Route
    expires_at: float  # by the wall clock; load it again then


def load(explicit: str | None, context: str | None) -> Connection:
    listed = explicit or os.environ.get("KUBECONFIG")
    names = [explicit] if explicit else (listed or "~/.kube/config").split(os.pathsep)
    source = f"the kubeconfig {os.pathsep.join(names)}"
    try:
        found = (_existing(name, asked_for=bool(listed)) for name in names if name)
        paths = [path for path in found if path]
        if paths:
            return _from_kubeconfig(kubeconfig.choose(paths, context))
        if listed or context or "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise Refused("no such file; name one with --kubeconfig or KUBECONFIG")
        source = "the pod's service account"
        return _from_pod()
    except Exception as error:  # the client reports a malformed file by any exception at all
        raise ConfigError(f"cannot use {source}: {_cause(error)}") from None


def load_again(explicit: str | None, target: Target) -> Connection:
    """Load fresh credentials for the target, wherever the kubeconfig's current context now is."""
    connection = load(explicit, target.context)
    found = connection.target
    if (found.host, found.context) != (target.host, target.context):
        raise ConfigError("the kubeconfig names another server now; restart to use that")
    if (found.user, found.acting_as) != (target.user, target.acting_as):
        raise ConfigError("the kubeconfig names another user now; restart to act as that user")
    return connection


def _existing(name: str, asked_for: bool) -> Path | None:
    try:
        path = Path(name).expanduser()
        return path if path.exists() else None
    except (OSError, RuntimeError):
        if asked_for:  # passing it over could lead to another cluster
            raise
        return None  # a pod's user may have no home, or one that it cannot enter


def _from_pod() -> Connection:
    configuration = Configuration(proxy="")
    incluster_config.load_incluster_config(configuration, try_refresh_token=False)
    namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace").read_text()
    target = Target(configuration.host, None, namespace.strip())
    return _connection(configuration, target, time.time() + TOKEN_KEPT_FOR)


def _from_kubeconfig(choice: kubeconfig.Choice) -> Connection:
    server = choice.cluster.get("server", "")
    if not re.match(r"https?://[^/\s]+", server):
        raise Refused("its cluster has no server that starts with https:// or http://")
    # Like kubectl, it sends no credentials in the clear.
    user, expires_at = _credentials(choice) if server.startswith("https") else ({}, math.inf)
    flat = {
        "contexts": [{"name": "-", "context": {"cluster": "-", "user": "-"}}],
        "clusters": [{"name": "-", "cluster": choice.cluster}],
        "users": [{"name": "-", "user": user}],
    }
    configuration = Configuration(host="", proxy="")
    kube_config.KubeConfigLoader(flat, "-").load_and_set(configuration)
    acting_as = tuple(_impersonation(choice.user))
    target = Target(
        configuration.host, choice.context, choice.namespace, choice.user_name, acting_as
    )
    return _connection(configuration, target, expires_at)


def _connection(configuration: Configuration, target: Target, expires_at: float) -> Connection:
    headers = target.acting_as
    # A token file may end in a newline, which no header can hold.
    if token := configuration.api_key.get("BearerToken", "").strip():
        if not (token.isascii() and token.isprintable()):  # http.client would quote it
            raise Refused("the token holds characters that no token has")
        headers = (("Authorization", token), *headers)
    route = transport.route(configuration)
    return Connection(target, headers, route, expires_at)


def _credentials(choice: kubeconfig.Choice) -> tuple[Entry, float]:
    """Return the user with only the credentials that kubectl would send, and when they expire."""
    user = dict(choice.user)
    soon = time.time() + TOKEN_KEPT_FOR
    plugin = user.pop("exec", None)
    if provider := user.pop("auth-provider", None):
        saved, expires_at = _saved_id_token(provider)
        return saved | user, expires_at
    if "tokenFile" in user and ("token" not in user or Path(user["tokenFile"]).exists()):
        token = Path(user.pop("tokenFile")).read_text().strip()
        if not token:
            raise Refused("its tokenFile is empty")
        return user | {"token": token}, soon
    given = user.keys() & {"token", "username", "client-certificate", "client-certificate-data"}
    if plugin is None or given:
        return user, math.inf
    status = exec_plugin.run(plugin, choice.cluster)
    expiry = status.get("expirationTimestamp")
    if status.get("token"):
        user["token"] = status["token"]
    if status.get("clientCertificateData"):
        for key, name in (("client-certificate", "Certificate"), ("client-key", "Key")):
            user[f"{key}-data"] = base64.b64encode(status[f"client{name}Data"].encode()).decode()
    elif "token" not in user:
        raise Refused("its exec plugin gave neither a token nor a certificate")
    return user, datetime.fromisoformat(expiry).timestamp() - _EARLY if expiry else math.inf


def _saved_id_token(provider: Entry) -> tuple[Entry, float]:
    """Return the saved OIDC token. Refreshing it could use up kubectl's refresh token."""
    name = provider.get("name")
    if name != "oidc":
        raise Refused(f"the auth-provider {name!r} is not supported: use its exec plugin")
    token = (provider.get("config") or {}).get("id-token") or ""
    try:
        _header, payload, *_ = token.split(".")
        expires_at = json.loads(base64.urlsafe_b64decode(payload + "=="))["exp"] - _EARLY
    except (KeyError, TypeError, ValueError):
        expires_at = 0.0
    if expires_at <= time.time():
        raise Refused("its oidc id-token is missing or has expired: run any kubectl command first")
    return {"token": token}, min(expires_at, time.time() + TOKEN_KEPT_FOR)


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = [(f"Impersonate-{name}", user[key]) for key, name in _ONE_VALUE if key in user]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if headers and "as" not in user:
        raise Refused("as-groups, as-uid and as-user-extra need `as`")
    # A header holds bytes, and the server reads them as UTF-8.
    return [(name, value.encode().decode("latin-1")) for name, value in headers]


def _cause(error: Exception) -> str:
    # Parsers quote the text that they stumble on, and the client quotes whole entries.
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"it is not valid YAML at line {error.problem_mark.line + 1}"
    if isinstance(error, ssl.SSLError):
        return "a certificate or key in it is not valid"
    if isinstance(error, Refused):
        return " ".join(str(error).split())
    if isinstance(error, ConfigException | OSError):
        return str(error).partition("/{")[0].removeprefix("Invalid kube-config file. ")
    return f"it is not a valid kubeconfig ({type(error).__name__})"
