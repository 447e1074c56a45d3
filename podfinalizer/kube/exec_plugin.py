"""Runs a kubeconfig's exec plugin, as kubectl does.

The official client hides the plugin's prompt when standard output is piped, waits for it for ever,
and goes on anonymously if it fails.
"""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

from podfinalizer.kube.kubeconfig import Entry, Refused

TIMEOUT = 300.0  # there is none on a terminal, where a person may be logging in
_OF_THE_CLUSTER = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")


def run(plugin: Entry, cluster: Entry) -> Entry:
    """Return the status of the plugin's ExecCredential. The plugin writes to our standard error."""
    mode = plugin.get("interactiveMode")
    name = f"its exec plugin {plugin.get('command')}"
    interactive = mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if mode == "Always" and not interactive:
        raise Refused("its exec plugin has interactiveMode: Always, and there is no terminal")
    asked = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential"}
    spec = {"cluster": _described(cluster)} if plugin.get("provideClusterInfo") else {}
    variables = {entry["name"]: entry["value"] for entry in plugin.get("env") or ()}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(
        asked | {"spec": spec | {"interactive": interactive}}
    )
    try:
        output = subprocess.run(
            [plugin["command"], *(plugin.get("args") or ())],
            env=os.environ | variables,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=None if interactive else TIMEOUT,
            check=True,
        ).stdout
        answer = json.loads(output)
    except FileNotFoundError:
        raise Refused(f"{name} failed: it was not found. {plugin.get('installHint', '')}") from None
    except subprocess.CalledProcessError as error:
        raise Refused(f"{name} failed with the exit status {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise Refused(f"{name} did not answer within {TIMEOUT:g} s") from None
    except ValueError:
        raise Refused(f"{name} failed: it printed no JSON") from None
    if not (isinstance(answer, dict) and asked.items() <= answer.items()):
        raise Refused(f"{name} failed: it gave no ExecCredential of {asked['apiVersion']}")
    return dict(answer.get("status") or {})


def _described(cluster: Entry) -> Entry:
    found = {
        key: cluster[key]
        for key in (*_OF_THE_CLUSTER, "certificate-authority-data")
        if key in cluster
    }
    if file := cluster.get("certificate-authority"):
        found["certificate-authority-data"] = base64.b64encode(Path(file).read_bytes()).decode()
    for extension in cluster.get("extensions", ()):
        if extension.get("name") == "client.authentication.k8s.io/exec":
            found["config"] = extension.get("extension")
    return found
