"""The floor: a bare `http.client` that already knows which pods to patch."""

import http.client
import json
import threading
from urllib.parse import urlsplit

from podfinalizer.kube import config
from podfinalizer.kube.api import STRATEGIC_MERGE
from podfinalizer.kueue.cluster import release_patch
from podfinalizer.objects.pods import Pod


class Floor:
    """Each thread has a connection of its own, which it keeps alive."""

    def __init__(self, kubeconfig):
        self.reads = None  # a path to get before each patch, as the safety read does
        self._server = config.load(str(kubeconfig), None)
        self._headers = {**dict(self._server.headers), "Content-Type": STRATEGIC_MERGE}
        self._local = threading.local()

    def release(self, namespace, name, uid):
        if self.reads:
            self.send("GET", self.reads).read()
        body = json.dumps(release_patch(Pod(namespace, name, uid))).encode()
        self.send("PATCH", f"/api/v1/namespaces/{namespace}/pods/{name}", body).read()

    def send(self, method, path, body=None):
        if not hasattr(self._local, "connection"):
            address, tls = urlsplit(self._server.target.host).netloc, self._server.route.tls
            self._local.connection = http.client.HTTPSConnection(address, context=tls)
        self._local.connection.request(method, path, body, self._headers)
        reply = self._local.connection.getresponse()
        assert reply.status == 200, reply.read()
        return reply
