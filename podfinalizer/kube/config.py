"""Finds the API server and the credentials: in a kubeconfig, or in the pod that we run in."""

import os
import re
import ssl
from pathlib import Path

import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config import incluster_config, kube_config
from kubernetes.config.config_exception import ConfigException
from msgspec import Struct


class ConfigError(Exception):
    """The configuration cannot be used. The message is one line, and holds no secret."""


class Connection(Struct, frozen=True):
    configuration: Configuration
    namespace: str  # our own: the pod's, or the context's


def load(kubeconfig: str | None, context: str | None) -> Connection:
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    in_cluster = not paths and not context and "KUBERNETES_SERVICE_HOST" in os.environ
    paths = paths or "~/.kube/config"
    source = "the pod's service account" if in_cluster else f"the kubeconfig {paths}"
    try:
        connection = _from_pod() if in_cluster else _from_kubeconfig(paths, context)
        _verify(connection.configuration)
    except Exception as error:  # the client reports a malformed file by any exception at all
        raise ConfigError(f"cannot use {source}: {_cause(error)}") from None
    return connection


def _from_pod() -> Connection:
    configuration = Configuration()
    incluster_config.load_incluster_config(configuration)
    namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
    return Connection(configuration, namespace.read_text().strip())


def _from_kubeconfig(paths: str, context: str | None) -> Connection:
    if not any(Path(path).expanduser().exists() for path in paths.split(os.pathsep)):
        raise ConfigException("no such file; name one with --kubeconfig or KUBECONFIG")
    merged = kube_config.KubeConfigMerger(paths).config
    loader = kube_config.KubeConfigLoader(merged, context, config_base_path=None)
    configuration = Configuration(host="")
    loader.load_and_set(configuration)
    return Connection(configuration, loader.current_context["context"].get("namespace", "default"))


def _verify(configuration: Configuration) -> None:
    """Finds now what would otherwise look like an outage for ever."""
    if not re.match(r"https?://[^/\s]+", configuration.host):
        raise ConfigException("its cluster has no server that starts with https:// or http://")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if configuration.ssl_ca_cert:
        tls.load_verify_locations(configuration.ssl_ca_cert)
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)


def _cause(error: Exception) -> str:
    # Parsers quote the text that they stumble on, and the client quotes whole entries.
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"it is not valid YAML at line {error.problem_mark.line + 1}"
    if isinstance(error, ssl.SSLError):
        return "a certificate or key in it is not valid"
    if isinstance(error, ConfigException | OSError):
        return str(error).partition("/{")[0].removeprefix("Invalid kube-config file. ")
    return f"it is not a valid kubeconfig ({type(error).__name__})"
