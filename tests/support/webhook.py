"""A real admission webhook on loopback, for pod updates in one namespace."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from podfinalizer.sandbox import wait_for
from podfinalizer.sandbox.control_plane import free_ports

NAME = "guard.example.com"


@contextlib.contextmanager
def webhook(stage, probe, review=None):
    """`review(pod)` gives the response's fields; with none, the webhook is down.

    It is in force once it has refused a patch of the pod `probe`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = asked.pop("request")
            response = {"uid": request["uid"], **review(request["object"])}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({**asked, "response": response}).encode())

        def log_message(self, *_):
            pass

    certificate = stage.plane.certificate
    [port] = free_ports(1)
    hook = {
        "name": NAME,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stage.namespace}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["pods"],
                "operations": ["UPDATE"],
            }
        ],
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/",
            "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
        },
    }
    with contextlib.ExitStack() as stack:
        if review:
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", port), Handler))
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.shutdown)
        kind = "mutatingwebhookconfigurations"
        stage.client.create(kind, "", {"metadata": {"name": stage.namespace}, "webhooks": [hook]})
        stack.callback(stage.client.delete, kind, "", stage.namespace)
        wait_for(lambda: stage.patch_is_refused(probe), "the webhook to take effect")
        yield


def refusing(name, code=422):
    refusal = {"allowed": False, "status": {"code": code, "message": "not this one"}}
    return lambda pod: refusal if pod["metadata"]["name"] == name else {"allowed": True}


def policy(namespace, expression):
    """A ValidatingAdmissionPolicy, named as the namespace, that its pods' updates must pass."""
    about = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    pods = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["pods"],
    }
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    rule = {
        "matchConstraints": {"resourceRules": [pods], **here},
        "validations": [{"expression": expression}],
    }
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    items = [
        about | {"kind": "ValidatingAdmissionPolicy", "spec": rule},
        about | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}
