"""The floor: a bare client that already knows which pods to patch."""

import http.client
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

from podfinalizer.core.model import Pod
from podfinalizer.kube.api import STRATEGIC_MERGE
from podfinalizer.kueue.cluster import release_patch

CONNECTIONS = 8  # as many as podfinalizer has workers by default


class Floor:
    def __init__(self, plane):
        self._plane = plane
        self._tls = ssl.create_default_context(cafile=plane.certificate)
        self._local = threading.local()

    def release(self, namespace, name, uid):
        if not hasattr(self._local, "connection"):
            address = ("127.0.0.1", self._plane.port)
            self._local.connection = http.client.HTTPSConnection(*address, context=self._tls)
        headers = {"Authorization": f"Bearer {self._plane.token}", "Content-Type": STRATEGIC_MERGE}
        body = json.dumps(release_patch(Pod(namespace, name, uid))).encode()
        connection = self._local.connection
        connection.request("PATCH", f"/api/v1/namespaces/{namespace}/pods/{name}", body, headers)
        reply = connection.getresponse()
        answer = reply.read()
        assert reply.status == 200, answer

    def release_all(self, namespace, uids):
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(lambda name: self.release(namespace, name, uids[name]), uids))
